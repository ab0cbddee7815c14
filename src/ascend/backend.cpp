#include "ascend/backend.h"

#include <algorithm>
#include <mutex>

#include "ascend/launch.h"
#include "ascend/model/trials.h"
#include "runtime/npu.h"
#include "support/text.h"

namespace tilewright::ascend {
namespace {

constexpr std::string_view host_source =
#include "ascend/prelude/host.h.inc"
    ;
constexpr std::string_view core_source =
#include "ascend/prelude/model_core.h.inc"
    ;
constexpr std::string_view lanes_source =
#include "ascend/prelude/model_lanes.h.inc"
#include "ascend/prelude/model_moves.h.inc"
    ;
constexpr std::string_view cube_source =
#include "ascend/prelude/model_cube.h.inc"
    ;

class Emitted : public runtime::Executable {
 public:
  Emitted(const ir::Function& function, HostCompiler compile)
      : program_(lower(function)), source_(print(program_)), compile_(compile) {}

  std::string source() const override { return source_.text; }

  void run(const runtime::Frame& frame) const override {
    runtime::is_npu(frame.device) ? on_npu().run(frame) : run_on_host(frame);
  }

 private:
  const runtime::Executable& on_npu() const {
    const std::scoped_lock lock(mutex_);
    if (!on_npu_) on_npu_ = build_for_npu(program_, formulas_, source_.text);
    return *on_npu_;
  }

  void run_on_host(const runtime::Frame& frame) const {
    const std::scoped_lock lock(mutex_);
    if (!library_) library_.emplace(compile_(host_version()));
    std::vector<tw_entry*> entries;
    for (const CoreKernel& kernel : program_.kernels)
      entries.push_back(library_->symbol<tw_entry>(concat("tw_run_", kernel.name).c_str()));
    run_trials(program_, formulas_, source_, entries, frame);
  }

  // The emitted source, unchanged, between our version of the vendor's headers and a way in.
  std::string host_version() const {
    const bool has_lanes = source_.text.find("__simd_vf__") != std::string::npos;
    const bool has_cube =
        std::any_of(program_.kernels.begin(), program_.kernels.end(), [](const CoreKernel& k) { return k.cores.cube; });
    std::string text = concat(host_source, core_source, has_lanes ? lanes_source : "", has_cube ? cube_source : "",
                              "#line 1\n", source_.text);
    for (const CoreKernel& kernel : program_.kernels) {
      text += concat("extern \"C\" void tw_run_", kernel.name,
                     "(tw_machine* tw_given, const unsigned long long* tw_arguments) {\n",
                     "  tw_host = tw_given;\n  tw_enter(", kernel.name, ", tw_arguments);\n}\n");
    }
    return text;
  }

  Program program_;
  Formulas formulas_{program_};
  Source source_;
  HostCompiler compile_;
  mutable std::mutex mutex_;  // the library holds the running machine in a global
  mutable std::optional<SharedLibrary> library_;
  mutable std::unique_ptr<runtime::Executable> on_npu_;
};

class Native : public runtime::Executable {
 public:
  Native(ir::Function function, std::unique_ptr<runtime::Executable> code)
      : function_(std::move(function)), code_(std::move(code)) {}

  std::string source() const override { return print(lower(function_)).text; }
  void run(const runtime::Frame& frame) const override { code_->run(frame); }

 private:
  ir::Function function_;
  std::unique_ptr<runtime::Executable> code_;
};

}  // namespace

std::unique_ptr<runtime::Executable> build(const ir::Function& function, HostCompiler compile) {
  return std::make_unique<Emitted>(function, compile);
}

std::unique_ptr<runtime::Executable> with_source_of(const ir::Function& function,
                                                    std::unique_ptr<runtime::Executable> native) {
  return std::make_unique<Native>(function, std::move(native));
}

}  // namespace tilewright::ascend
