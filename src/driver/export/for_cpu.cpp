#include "analysis/stand_ins.h"
#include "cpu/compiler.h"
#include "cpu/program.h"
#include "driver/export/host_printer.h"
#include "support/text.h"

namespace tilewright::driver {
namespace {

constexpr std::string_view interface_source =
#include "cpu/prelude/host.h.inc"
    ;
constexpr std::string_view pool_source =
#include "cpu/prelude/pool.h.inc"
    ;
constexpr std::string_view launch_source =
#include "driver/prelude/cpu.h.inc"
    ;

constexpr std::string_view needs_exact_floats = R"(#if __FINITE_MATH_ONLY__ || defined(__ASSOCIATIVE_MATH__)
#error "this kernel gives wrong results with -ffast-math; add -fno-fast-math"
#endif

)";

class CpuPrinter final : public HostPrinter {
 public:
  CpuPrinter(const runtime::Plan& plan, const std::string& name) : HostPrinter(plan, name, false) {}

 private:
  Target print_launches() override {
    cpu::Program program =
        cpu::lower(analysis::with_stand_ins(function), {.aligned = false, .small = false}, cpu::native_lanes());
    std::vector<std::string> arguments;
    for (const ir::Parameter& parameter : function.parameters) arguments.push_back(name_of(parameter));
    for (const ir::Var& size : function.sizes) arguments.push_back(names.of(size.get()));
    for (const ir::Buffer& buffer : program.function.scratch) {
      declare_scratch(buffer, "tw_memory");
      arguments.push_back(names.of(buffer->storage.get()) + ".data");
    }
    line(concat("const auto tw_arguments = tw_words(", join(arguments), ");"));

    std::string entries;
    line("const std::initializer_list<tw_kernel> tw_kernels{");
    for (size_t index = 0; index < program.kernels.size(); ++index) {
      cpu::Kernel& kernel = program.kernels[index];
      kernel.name = concat(name, "_blocks_", index);  // so that several exports link together
      entries += concat("extern \"C\" tw_entry ", kernel.name, ";\n");
      const char* threads = kernel.syncs || kernel.spins ? "tw_thread_per_block"
                            : kernel.prints              ? "tw_one_thread"
                                                         : "tw_thread_per_core";
      line(concat("    {", kernel.name, ", tw_grid(", join(expressions({kernel.grid.begin(), kernel.grid.end()})),
                  "), ", kernel.arena_bytes, ", ", threads, "},"));
    }
    line("};");
    line("for (const tw_kernel& tw_next : tw_kernels) tw_launch(tw_next, tw_arguments.data()).run();");

    return {
        .notes = concat(
            "It runs on the cores that its caller may use, up to OMP_NUM_THREADS, and returns when it is done. It is\n",
            "right on any processor, and fastest with vectors of ", program.lanes * 32,
            " bits. Build it with GCC or Clang, and keep the\nfirst three flags:\n\n  c++ ",
            join(cpu::required_flags, " "), ' ', join(cpu::speed_flags, " "), " -pthread -c ", name, ".cpp ", name,
            "_blocks.cpp"),
        .support = concat(interface_source, '\n', entries, '\n', pool_source, '\n', launch_source),
        .more_files = {{name + "_blocks.cpp", concat(unused_is_fine, needs_exact_floats, cpu::print(program))}}};
  }
};

}  // namespace

std::vector<HostPrinter::File> export_for_cpu(const runtime::Plan& plan, const std::string& name) {
  return CpuPrinter(plan, name).files();
}

}  // namespace tilewright::driver
