#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tilewright::cuda {

// What ptxas says of one kernel.
struct Resources {
  int registers = 0;
  int stack_bytes = 0;  // local memory for each thread, spills included
  int spill_store_bytes = 0;
  int spill_load_bytes = 0;
  std::vector<std::string> warnings;  // such as C7514, that wgmma instructions were serialised
};

Resources read_resources(std::string_view log, std::string_view kernel);

}  // namespace tilewright::cuda
