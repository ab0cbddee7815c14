#include "sim/settings.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <string_view>

#include "support/text.h"
#include "tilewright/errors.h"

namespace tilewright::sim {
namespace {

constexpr std::array<std::string_view, 9> check_names = {"races",     "awaits",   "fences",   "bounds",  "alignment",
                                                         "unwritten", "barriers", "division", "overflow"};

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

unsigned checks_named(std::string_view name) {
  if (name.empty()) return 0;
  if (name == "all") return ~0U;
  const auto* found = std::find(check_names.begin(), check_names.end(), name);
  if (found == check_names.end()) {
    throw ArgumentValueError(
        concat("TILEWRIGHT_SIM_SKIP names '", name, "', which is no check; choose from ", join(check_names), ", all"));
  }
  return 1U << (found - check_names.begin());
}

// 0 if the variable is not set.
int64_t positive_number(const char* name) {
  const std::string_view text = variable(name);
  if (text.empty()) return 0;
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || number < 1) {
    throw ArgumentValueError(concat(name, " is '", text, "'; it must be a positive whole number"));
  }
  return number;
}

}  // namespace

Settings Settings::from_environment() {
  Settings settings;
  for (std::string_view rest = variable("TILEWRIGHT_SIM_SKIP"); !rest.empty();) {
    const std::string_view name = rest.substr(0, rest.find_first_of(", "));
    settings.skipped |= checks_named(name);
    rest.remove_prefix(std::min(name.size() + 1, rest.size()));
  }
  settings.sampled_blocks = positive_number("TILEWRIGHT_SIM_BLOCKS");
  settings.omitted_wait = positive_number("TILEWRIGHT_SIM_OMIT");
  return settings;
}

}  // namespace tilewright::sim
