include(FetchContent)
set(BUILD_GMOCK OFF CACHE BOOL "")
set(INSTALL_GTEST OFF CACHE BOOL "")
# Named as its package is, so that GTest_ROOT can say where an installed one lies.
FetchContent_Declare(GTest URL https://github.com/google/googletest/archive/refs/tags/v1.15.2.tar.gz
                     FIND_PACKAGE_ARGS CONFIG)
FetchContent_MakeAvailable(GTest)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(tilewright_tests ${sources})
target_include_directories(tilewright_tests PRIVATE ${PROJECT_SOURCE_DIR}/src .)
target_compile_options(tilewright_tests PRIVATE ${TILEWRIGHT_WARNINGS} -O0)
target_link_libraries(tilewright_tests PRIVATE tilewright GTest::gtest_main)
add_test(NAME tilewright_tests COMMAND tilewright_tests)
