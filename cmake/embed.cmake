# Makes each file in a `prelude` folder available as a string literal, so that the code we put in front of generated
# kernels is kept as ordinary source:
#
#   constexpr std::string_view math =
#   #include "cpu/prelude/math.h.inc"
#       ;
function(embed_preludes target)
  file(GLOB preludes CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/src/*/prelude/*)
  foreach(prelude ${preludes})
    file(READ ${PROJECT_SOURCE_DIR}/src/${prelude} text)
    file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/embedded/${prelude}.inc CONTENT "R\"prelude(@text@)prelude\"" @ONLY)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${prelude})
  endforeach()
  target_include_directories(${target} PRIVATE ${PROJECT_BINARY_DIR}/embedded)
endfunction()
