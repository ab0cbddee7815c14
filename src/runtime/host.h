// What the program that hosts us, such as Python, provides to running kernels.
#pragma once

#include <string_view>

namespace tilewright::runtime {

struct Host {
  void (*write_output)(std::string_view text);
  void (*check_interrupt)();
};

// Call it before any kernel runs. Without it, output goes to the C library's stdout and nothing interrupts.
void set_host(Host host);

}  // namespace tilewright::runtime
