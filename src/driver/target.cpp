#include "driver/target.h"

#include <algorithm>
#include <charconv>
#include <vector>

#include "runtime/npu.h"
#include "support/environment.h"
#include "support/text.h"
#include "tilewright/errors.h"

namespace tilewright::driver {
namespace {

using Kind = Target::Kind;

// The first name of each kind is its own; the rest are TileLang's.
constexpr std::pair<std::string_view, Kind> kinds[] = {
    {"auto", Kind::Auto}, {"cpu", Kind::Cpu},  {"cuda", Kind::Cuda},    {"sim", Kind::Sim},
    {"c", Kind::Cpu},     {"llvm", Kind::Cpu}, {"cutedsl", Kind::Cuda}, {"ascend", Kind::Ascend},
};

std::vector<std::string_view> words_of(std::string_view text) {
  std::vector<std::string_view> words;
  for (size_t start = 0; (start = text.find_first_not_of(" \t=", start)) != std::string_view::npos;) {
    words.push_back(text.substr(start, text.find_first_of(" \t=", start) - start));
    start += words.back().size();
  }
  return words;
}

gpu::Chip parse_chip(std::string_view name) {
  gpu::Chip chip{.architecture = 0};
  if (name.starts_with("sm_")) std::from_chars(name.data() + 3, name.data() + name.size(), chip.architecture);
  const std::string plain = concat("sm_", chip.architecture);
  if (name != plain && name != plain + 'a' && name != plain + 'f') {
    throw ArgumentValueError(concat('`', name, "` is not a chip; write it as in -arch=sm_90a"));
  }
  return chip;
}

}  // namespace

std::string Target::name() const {
  const auto* entry = std::find_if(std::begin(kinds), std::end(kinds), [&](auto one) { return one.second == kind; });
  return chip ? concat(entry->first, " -arch=", chip->name()) : to_text(entry->first);
}

Kind kind_for(int device) {
  if (device == host_memory) return Kind::Cpu;
  return runtime::is_npu(device) ? Kind::Ascend : Kind::Cuda;
}

Target parse_target(std::string_view text) {
  if (text == "auto") return {};  // each call of an operator asks
  const std::vector<std::string_view> words = words_of(text);
  const auto* entry = std::find_if(std::begin(kinds), std::end(kinds),
                                   [&](auto one) { return !words.empty() && one.first == words[0]; });
  if (entry == std::end(kinds)) {
    throw ArgumentValueError(concat("the target `", text,
                                    "` is not supported; there are auto, cuda, cpu, sim and ascend\n",
                                    "help: `tilewright run --device cpu` runs a program whatever target it names"));
  }
  Target target{.kind = entry->second};
  if (target.kind == Kind::Cpu) return target;  // LLVM's options mean nothing here: kernels suit the machine
  if (target.kind == Kind::Ascend && words.size() > 1) throw ArgumentValueError("the target `ascend` has no options");
  for (size_t index = 1; index < words.size(); index += 2) {
    if ((words[index] != "-arch" && words[index] != "--arch") || index + 1 == words.size()) {
      throw ArgumentValueError(concat("cannot read the target `", text, "`; its one option is as in -arch=sm_80"));
    }
    target.chip = parse_chip(words[index + 1]);
  }
  return target;
}

Target resolve_target(std::string_view text) {
  Target forced = parse_target(environment("TILEWRIGHT_DEVICE").value_or("auto"));
  if (forced.kind == Kind::Auto) return parse_target(text);
  // A program that was written for one chip is simulated as that chip.
  if (forced.kind == Kind::Sim && !forced.chip && (text.starts_with("cuda") || text.starts_with("sim"))) {
    forced.chip = parse_target(text).chip;
  }
  return forced;
}

}  // namespace tilewright::driver
