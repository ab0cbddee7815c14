#include "ascend/model/trials.h"

#include <algorithm>

#include "ascend/model/machine.h"
#include "ascend/model/tensors.h"
#include "support/text.h"

namespace tilewright::ascend {
namespace {

// As floats and as signed integers, these lie on both sides of any threshold that a program is likely to have.
constexpr char nan_junk = static_cast<char>(0xff);
constexpr char high_junk = 0x7e;
constexpr char low_junk = static_cast<char>(0xf0);

class Trials {
 public:
  Trials(const Program& program, const Formulas& formulas, const Source& source, const std::vector<tw_entry*>& entries,
         const runtime::Frame& frame)
      : program_(program),
        source_(source),
        entries_(entries),
        blocks_(runtime::compute_all(formulas.blocks, frame.scalars)),
        tensors_(program, formulas, frame, nan_junk) {}

  void run() {
    try {
      run(first_, tensors_);
    } catch (const KernelFault&) {
      runtime::write_output(first_.output);
      throw;
    }
    if (!first_.output.empty()) runtime::write_output(first_.output);

    // Atomics may take another order at another pace, so only a difference at the same pace is a fault.
    std::vector<char> more;
    if (compare_with({Pace::Late, high_junk})) more = {high_junk};
    if (!first_.undefined_reads.empty()) more.insert(more.end(), {0, low_junk});
    for (const char junk : more) {
      if (const std::optional<std::string> fault = compare_with({Pace::Early, junk})) throw KernelFault(*fault);
    }
  }

 private:
  void run(Trial& trial, Tensors& tensors) const {
    trial.traces.resize(source_.origins.size());
    for (size_t index = 0; index < entries_.size(); ++index) {
      const CoreKernel& kernel = program_.kernels[index];
      run_model({kernel, source_, entries_[index], tensors.arguments(), tensors.spans(),
                 static_cast<int>(blocks_[index]), trial});
    }
  }

  // Describes the first difference.
  std::optional<std::string> compare_with(Trial trial) const {
    Tensors copies(tensors_, trial.junk);
    run(trial, copies);
    const auto stray = std::mismatch(first_.traces.begin(), first_.traces.end(), trial.traces.begin()).first;
    if (stray != first_.traces.end())
      return report(stray - first_.traces.begin(),
                    "undefined data decides whether this runs, or which addresses it touches");
    const auto difference = tensors_.difference_from(copies);
    if (!difference) return std::nullopt;
    int line = 0;
    for (const History& history : first_.histories) line = history.last_write_to(difference->address).value_or(line);
    return report(line, concat("what this writes to ", difference->tensor->name, " depends on undefined data"));
  }

  std::string report(int64_t line, std::string_view message) const {
    const Location& where = source_.origins[line];
    return describe(
        where ? where : program_.function.where, "error",
        concat(message, note_on_undefined_reads(first_, source_.origins), help_for_undefined_reads(first_)));
  }

  const Program& program_;
  const Source& source_;
  const std::vector<tw_entry*>& entries_;
  std::vector<int64_t> blocks_;  // of each kernel
  Tensors tensors_;
  Trial first_{Pace::Early, nan_junk};
};

}  // namespace

void run_trials(const Program& program, const Formulas& formulas, const Source& source,
                const std::vector<tw_entry*>& entries, const runtime::Frame& frame) {
  Trials(program, formulas, source, entries, frame).run();
}

}  // namespace tilewright::ascend
