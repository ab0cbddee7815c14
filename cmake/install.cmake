# Installs the library, its headers and the package that `find_package(tilewright)` reads. The wheel holds the same
# tree inside its Python package.
include(CMakePackageConfigHelpers)

set(root "")
if(SKBUILD)
  set(root tilewright/)
endif()

install(TARGETS tilewright EXPORT tilewright LIBRARY DESTINATION ${root}lib INCLUDES DESTINATION ${root}include)
install(TARGETS tilewright-nvrtc RUNTIME DESTINATION ${root}lib)
install(DIRECTORY include/tilewright DESTINATION ${root}include)
install(EXPORT tilewright NAMESPACE tilewright:: FILE tilewrightConfig.cmake DESTINATION ${root}lib/cmake/tilewright)
write_basic_package_version_file(tilewrightConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/tilewrightConfigVersion.cmake DESTINATION ${root}lib/cmake/tilewright)
