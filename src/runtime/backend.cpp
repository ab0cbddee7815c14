#include "runtime/backend.h"

#include <cstdio>

#include "runtime/host.h"

namespace tilewright::runtime {
namespace {

Host current_host{
    .write_output = [](std::string_view text) { std::fwrite(text.data(), 1, text.size(), stdout); },
    .check_interrupt = [] {},
};

}  // namespace

void set_host(Host host) { current_host = host; }
void write_output(std::string_view text) { current_host.write_output(text); }
void check_interrupt() { current_host.check_interrupt(); }

}  // namespace tilewright::runtime
