#include "cuda/ptxas.h"

#include <algorithm>
#include <cstdio>

#include "support/text.h"

namespace tilewright::cuda {

// ptxas info    : Compiling entry function 'twice' for 'sm_90a'
// ptxas info    : Function properties for twice
// ptxas         .     0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads
// ptxas info    : Used 10 registers, used 0 barriers
Resources read_resources(std::string_view log, std::string_view kernel) {
  const std::string quoted = concat('\'', kernel, '\'');
  const std::string heading = concat("Function properties for ", kernel);
  Resources resources;
  bool inside = false;
  while (!log.empty()) {
    const std::string line(log.substr(0, log.find('\n')));
    log.remove_prefix(std::min(line.size() + 1, log.size()));
    const auto has = [&](std::string_view part) { return line.find(part) != std::string::npos; };

    if (has("Function properties for ")) inside = line.ends_with(heading);
    if (inside && has("bytes stack frame")) {
      std::sscanf(line.c_str(), "%*[^0-9]%d bytes stack frame, %d bytes spill stores, %d", &resources.stack_bytes,
                  &resources.spill_store_bytes, &resources.spill_load_bytes);
    }
    if (inside && has(": Used ")) std::sscanf(line.c_str(), "%*[^0-9]%d", &resources.registers);
    // Some warnings do not say which function they are about.
    const bool about_another = has("function '") && !has(quoted);
    if ((has("(C75") || line.starts_with("ptxas warning")) && !about_another) {
      resources.warnings.push_back(line.substr(line.find(": ") + 2));
    }
  }
  return resources;
}

}  // namespace tilewright::cuda
