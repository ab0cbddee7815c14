cmake_minimum_required(VERSION 3.25)
project(tilewright VERSION 0.1.0 LANGUAGES CXX)

option(TILEWRIGHT_PYTHON "Build the Python extension" OFF)
option(TILEWRIGHT_TESTS "Build the C++ tests" OFF)
option(TILEWRIGHT_UNITY "Compile each folder as one unit" OFF)
option(TILEWRIGHT_SANITIZE "Build under AddressSanitizer and UBSan" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(TILEWRIGHT_WARNINGS -Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare)
if(TILEWRIGHT_SANITIZE)
  include(cmake/sanitize.cmake)
endif()

include(CheckCXXSourceCompiles)
check_cxx_source_compiles("#include <source_location>\nint main() { std::source_location::current(); }" HAS_CXX20)
if(NOT HAS_CXX20)
  unset(HAS_CXX20 CACHE)
  message(FATAL_ERROR "${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION} lacks parts of C++20. "
                      "Set CXX to a newer compiler, such as g++ 12 or Clang 19.")
endif()

find_package(Threads REQUIRED)
include(cmake/embed.cmake)
include(cmake/unity.cmake)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER sources EXCLUDE REGEX /main\\.cpp$)
add_library(tilewright SHARED ${sources})
add_library(tilewright::tilewright ALIAS tilewright)
target_include_directories(tilewright PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> PRIVATE src)
target_compile_features(tilewright PUBLIC cxx_std_20)
target_compile_options(tilewright PRIVATE ${TILEWRIGHT_WARNINGS} -fno-semantic-interposition)
# macOS declares ucontext only on request.
target_compile_definitions(tilewright PRIVATE "$<$<PLATFORM_ID:Darwin>:_XOPEN_SOURCE=700;_DARWIN_C_SOURCE>")
target_link_libraries(tilewright PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
embed_preludes(tilewright)
compile_by_folder(tilewright src/sim/compile.cpp src/sim/legality.cpp)

# The library looks for this program in its own folder.
add_executable(tilewright-nvrtc src/cuda/nvrtc_runner/main.cpp)
target_compile_options(tilewright-nvrtc PRIVATE ${TILEWRIGHT_WARNINGS})
target_link_libraries(tilewright-nvrtc PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
add_dependencies(tilewright tilewright-nvrtc)

include(cmake/install.cmake)

if(TILEWRIGHT_PYTHON)
  add_subdirectory(bindings)
endif()
if(TILEWRIGHT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
