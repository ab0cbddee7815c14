find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
# Optimised for size, the call path would copy each tensor's description with a slow string instruction.
nanobind_add_module(_core NB_SUPPRESS_WARNINGS NOMINSIZE ${sources})
target_compile_options(_core PRIVATE $<$<CONFIG:Release>:-O2>)
target_include_directories(_core PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(_core PRIVATE ${TILEWRIGHT_WARNINGS})
target_link_libraries(_core PRIVATE tilewright)
compile_by_folder(_core language.cpp language_types.cpp)

# In the wheel, the extension finds the library in the folder `lib` beside itself.
set_target_properties(_core PROPERTIES INSTALL_RPATH $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>/lib)
if(SKBUILD)
  install(TARGETS _core LIBRARY DESTINATION tilewright)
endif()
