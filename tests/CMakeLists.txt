find_package(GTest REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(tilewright_tests ${sources})
target_include_directories(tilewright_tests PRIVATE ${PROJECT_SOURCE_DIR}/src .)
target_compile_options(tilewright_tests PRIVATE ${TILEWRIGHT_WARNINGS} -O0)
target_link_libraries(tilewright_tests PRIVATE tilewright GTest::gtest_main)
add_test(NAME tilewright_tests COMMAND tilewright_tests)
