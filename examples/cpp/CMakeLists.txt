# cmake -S examples/cpp -B build/examples -Dtilewright_DIR="$(tilewright config --cmake-dir)"
cmake_minimum_required(VERSION 3.25)
project(tilewright_examples LANGUAGES CXX)

find_package(tilewright REQUIRED)
foreach(example vector_add gemm attention)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE tilewright::tilewright)
endforeach()
