#include <algorithm>

#include "ascend/kernel.h"
#include "ascend/passes.h"
#include "ascend/scalar_printer.h"
#include "codegen/prelude.h"
#include "ir/traverse.h"
#include "language/ascend/lanes.h"
#include "support/text.h"

namespace tilewright::ascend {

using namespace ir;
using codegen::call;
using codegen::Code;

namespace {

constexpr std::string_view device_source =
#include "ascend/prelude/device.h.inc"
    ;
constexpr std::string_view helpers_source =
#include "ascend/prelude/helpers.h.inc"
    ;
// The vendor's names that do not start with asc_ or vector_.
constexpr std::string_view vendor_names =
    "half bfloat16_t block_idx threadIdx cce event_t vcvt MODE_ZEROING RS_ENABLE RS_DISABLE PART_EVEN PART_ODD PART_P0 "
    "PART_P1 PART_P2 PART_P3 ASC_IS_AIC ASC_IS_AIV TW_HOST_MODEL";
constexpr char origin_mark = '\1';  // starts a line that numbers the origin of those after it

struct Origin {
  Location where;
  std::optional<Allotment> undefined;  // by the first line
};

class KernelPrinter : public ScalarPrinter {
 public:
  KernelPrinter(const Function& function, const CoreKernel& kernel, std::vector<Origin>& origins)
      : function_(function), kernel_(kernel), origins_(origins) {
    names.reserve(concat(vendor_names, ' ', join(pipe_names), ' ', join(rounding_names), ' ', join(fence_names), ' ',
                         kernel.name));
    for (const Pattern& pattern : patterns) names.reserve(pattern.name);
    for (const Routine& routine : kernel.routines) names.reserve(routine.name);
    for (const Allotment& tile : kernel.tiles) homes[tile.storage] = tile.space;
    watched = possibly_unset_arrays(kernel);
  }

  std::string run() {
    for (const Routine& routine : kernel_.routines) print_routine(routine);
    note(kernel_.where);
    std::vector<std::string> parameters;
    const auto add = [&](const Buffer& tensor, const Var& scalar) {
      parameters.push_back(tensor ? declare(tensor->storage) : declare(scalar));
      if (tensor && kernel_.written.contains(tensor->storage)) uncached.insert(tensor->storage);
    };
    for (const Parameter& parameter : function_.parameters) add(parameter.tensor, parameter.scalar);
    for (const Var& size : function_.sizes) add(nullptr, size);
    for (const Buffer& scratch : function_.scratch) add(scratch, {});

    line(concat("// Launch with ", kernel_.bytes_in(Space::UB), " bytes of UB."));
    open_function(concat("extern \"C\" ", qualifiers(), " void ", kernel_.name), parameters);
    line("asc_init();");
    define(kernel_.block, {"block_idx"});
    if (kernel_.cores.is_mixed()) {
      open("if ASC_IS_AIC");
      block(kernel_.cube_body);
      close();
      open("if ASC_IS_AIV");
      line(concat("const ", type_name(DType::Int32), ' ', names.declare(kernel_.vector_core.get(), "vector_core"),
                  " = asc_get_sub_block_id();"));
      block(kernel_.vector_body);
      close();
    } else {
      block(kernel_.cores.cube ? kernel_.cube_body : kernel_.vector_body);
    }
    note(kernel_.where);
    line("asc_sync();");
    close();
    return take_text();
  }

 private:
  // Blocks meet only in a kernel of the mixed kind, and must then start together.
  std::string qualifiers() const {
    const auto joins_blocks = [](const Stmt& statement) {
      return command_of(statement) == Command::Arrive &&
             decoded<Meeting>(arguments_of(statement)[2]) == Meeting::SameKind;
    };
    const bool meets = contains(kernel_.cube_body, joins_blocks) || contains(kernel_.vector_body, joins_blocks);
    const Cores& cores = kernel_.cores;
    if (!meets && !cores.is_mixed()) return cores.cube ? "__global__ __cube__" : "__global__ __vector__";
    return concat(meets ? "__schedmode__(1) " : "", "__global__ __mix__(",
                  cores.is_mixed() ? "1, 2"
                  : cores.cube     ? "1, 0"
                                   : "0, 1",
                  ')');
  }

  void note(const Location& origin, const std::optional<Allotment>& undefined = {}) {
    where = origin;
    line(concat(origin_mark, origins_.size()));
    origins_.push_back({origin, undefined});
  }

  void mark_undefined(const Allotment& allotment) {
    const Storage& storage = allotment.storage;
    note(where, allotment);
    define({}, call("tw_undefined",
                    {pointer({make_view(storage->name, storage, storage->type, {1}), {0}}, storage->type)}));
  }

  std::string declare(const Var& var) { return concat(type_name(var->type), ' ', names.declare(var.get(), var->name)); }
  std::string declare(const Storage& storage) {
    return concat(pointer_type(storage, storage->type), ' ', names.declare(storage.get(), storage->name));
  }
  void place(const Storage& tile, const Code& offset) {
    constexpr std::string_view macros[] = {"tw_ub", "tw_l1", "tw_l0a", "tw_l0b", "tw_l0c"};
    line(concat(declare(tile), " = ", macros[static_cast<int>(home_of(tile))], '(', type_name(tile->type), ", ", offset,
                ");"));
  }
  void place_version(const Storage& tile, const Expr& offset) {
    place(tile, expression(offset));
    const auto is_its = [&](const Allotment& version) { return version.storage == tile; };
    if (std::count_if(kernel_.tiles.begin(), kernel_.tiles.end(), is_its) > 1) mark_undefined({tile});
  }
  void open_function(const std::string& head, const std::vector<std::string>& parameters) {
    const bool fits = head.size() + join(parameters).size() < 110;
    open(concat(head, fits ? "(" : "(\n    ", join(parameters, fits ? ", " : ",\n    "), ')'));
  }

  void print_routine(const Routine& routine) {
    note(routine.where);
    names.open_scope();
    std::vector<std::string> parameters;
    for (const auto& [outside, inside] : routine.pointers) {
      if (outside->memory == Memory::Shared) homes[inside] = Space::UB;
      parameters.push_back(declare(inside));
    }
    for (const Var& scalar : routine.scalars) parameters.push_back(declare(scalar));
    registers_ = registers_in(routine.body);
    const std::string kind =
        routine.threads > 0 ? concat("__simt_vf__ __launch_bounds__(", routine.threads, ')') : "__simd_vf__";
    open_function(concat(kind, " inline void ", routine.name), parameters);
    if (routine.threads > 0) define(routine.thread, {"threadIdx.x"});
    for (const Allotment& tile : routine.scratch) {
      place(tile.storage, {to_text(tile.offset)});
      mark_undefined(tile);
    }
    block(routine.body);
    close();
    names.close_scope();
    line("");
  }

  void statement(const Stmt& statement) override {
    note(statement->where);
    if (const LaneOp* op = lane_op_of(statement)) return lane_operation(*op, arguments_of(statement));
    if (const std::optional<Command> command = command_of(statement)) return queue(*command, statement);
    if (statement->is<Allocate>()) return allocate(statement);
    const auto* invocation = statement->as<Call>();
    const auto routine = std::find_if(kernel_.routines.begin(), kernel_.routines.end(),
                                      [&](const Routine& each) { return invocation && each.name == invocation->name; });
    if (routine == kernel_.routines.end()) return ScalarPrinter::statement(statement);
    std::vector<Code> arguments;
    if (routine->threads > 0) arguments.push_back({concat("cce::dim3(", routine->threads, ')')});
    for (const Routine::Pointer& each : routine->pointers) arguments.push_back({names.of(each.outside.get())});
    for (const Expr& scalar : invocation->arguments) arguments.push_back(expression(scalar));
    define({}, call(concat("asc_vf_call<", routine->name, '>'), arguments));
  }

  void allocate(const Stmt& statement) {
    const Storage& storage = statement->as<Allocate>()->buffer->storage;
    if (registers_.contains(storage))
      return line(concat("vector_", type_name(storage->type), ' ', names.declare(storage.get(), storage->name), ';'));
    ScalarPrinter::statement(statement);
    if (watched.contains(storage)) mark_undefined({storage, 0, bytes_of(storage)});
  }

  void queue(Command command, const Stmt& statement) {
    const Exprs& x = arguments_of(statement);
    const auto pipe = [&](size_t position) { return Code{std::string(pipe_names[known(x[position])])}; };
    switch (command) {
      case Command::Place: return place_version(x[0]->buffer->storage, x[1]);
      case Command::Load:
      case Command::Store: return transfer(Transfer::of(statement), command == Command::Load);
      case Command::SetFlag:
      case Command::WaitFlag:
        return define({}, call(command == Command::SetFlag ? "asc_sync_notify" : "asc_sync_wait",
                               {pipe(0), pipe(1), call("event_t", {expression(x[2])})}));
      case Command::Lock:
      case Command::Unlock:
        return define({}, call(command == Command::Lock ? "asc_lock" : "asc_unlock", {pipe(0), expression(x[1])}));
      case Command::Drain:
        // The scalar pipe finishes each statement before the next.
        if (pipe(0).text == "PIPE_S") return;
        return line(pipe(0).text == "PIPE_ALL" ? "asc_sync();" : concat("asc_sync_pipe(", pipe(0), ");"));
      case Command::Arrive:
      case Command::AwaitCores: {
        constexpr std::string_view meetings[] = {"inter", "subblock", "block", "", "intra"};
        const std::string name =
            concat("asc_sync_", meetings[known(x[2])], command == Command::Arrive ? "_arrive" : "_wait");
        return define({}, call(name, {pipe(0), expression(x[1])}));
      }
      case Command::ThreadFence: return line("asc_threadfence();");
      default: internal_error("an annotation reached the printer");
    }
  }

  void transfer(const Transfer& transfer, bool loads) {
    const DType type = transfer.tile->buffer->type;
    const bool pads = transfer.pad.defined();
    const auto bytes = [&](const Expr& elements) { return expression(elements * (bits(type) / 8)); };
    const auto start = [&](const Expr& address) { return pointer(address->element(), pads ? type : DType::UInt8); };
    const Code cache = call(loads ? "asc_load_l2_cache_mode" : "asc_store_l2_cache_mode", {expression(transfer.cache)});
    if (!loads) {
      return define({}, call("asc_copy_ub2gm_align", {start(transfer.tensor), start(transfer.tile),
                                                      expression(transfer.rows), bytes(transfer.length), cache,
                                                      bytes(transfer.tensor_stride), bytes(transfer.tile_stride)}));
    }
    if (pads && bits(type) > 32) refuse(concat("pad_value for ", type));
    if (pads) define({}, call("asc_set_copy_pad_val", {converted(expression(transfer.pad), type)}));
    const Code after = pads ? expression((0 - transfer.length) % (block_bytes * 8 / bits(type))) : Code{"0"};
    define({}, call("asc_copy_gm2ub_align", {start(transfer.tile),
                                             start(transfer.tensor),
                                             expression(transfer.rows),
                                             bytes(transfer.length),
                                             {"0"},
                                             after,
                                             {pads ? "true" : "false"},
                                             cache,
                                             bytes(transfer.tensor_stride),
                                             bytes(transfer.tile_stride)}));
  }

  Code lane_operand(const Expr& operand) {
    if (!operand.is(Op::Address) || !registers_.contains(operand->buffer->storage)) return expression(operand);
    const Buffer& view = operand->buffer;
    const Code name{names.of(view->storage.get())};
    return view->type == view->storage->type ? name
                                             : codegen::prefix(concat("(vector_", type_name(view->type), "&)"), name);
  }

  void lane_operation(const LaneOp& op, const Exprs& x) {
    using Form = LaneOp::Form;
    std::vector<Code> arguments;
    for (const Expr& operand : x) arguments.push_back(lane_operand(operand));
    const auto assign = [&](const Code& value) { line(concat(arguments[0], " = ", value, ';')); };
    if (op.form == Form::Move) return assign(arguments[1]);
    if (op.form == Form::Pattern)
      return assign({concat(op.vendor, arguments[1], '(', patterns[known(x[2])].name, ')')});
    if (op.form == Form::Count) return define({}, call(op.vendor, {arguments[0], arguments[2], arguments[1]}));
    if (op.form == Form::Fence) arguments = {{std::string(fence_names[known(x[0])])}};
    if (op.stores())
      arguments[0] = pointer(x[0]->element(), op.form == Form::StoreMask ? DType::UInt32 : x[1]->buffer->type);
    if (op.form == Form::LoadMask) arguments[1] = pointer(x[1]->element(), DType::UInt32);
    if (op.form == Form::Convert) {
      const DType from = x[1]->buffer->type, to = x[0]->buffer->type;
      const int64_t part = known(x[5]);
      arguments.resize(3);
      for (const char option : std::string(*conversion_options(from, to))) {
        arguments.push_back({option == 'r'                 ? std::string(rounding_names[known(x[3])])
                             : option == 's'               ? (known(x[4]) != 0 ? "RS_ENABLE" : "RS_DISABLE")
                             : bits(from) + bits(to) == 40 ? concat("PART_P", part)
                                                           : (part == 0 ? "PART_EVEN" : "PART_ODD")});
      }
      arguments.push_back({"MODE_ZEROING"});
    }
    const bool rounds_division =
        op.name == "vdiv" && x[0]->buffer->type == DType::Float32 && !function_.options.fast_math;
    define({}, call(rounds_division ? "tw_divide" : op.vendor, arguments));
  }

  const Function& function_;
  const CoreKernel& kernel_;
  std::vector<Origin>& origins_;
  analysis::StorageSet registers_;
};

}  // namespace

Source print(const Program& program) {
  static const codegen::Prelude device({device_source}), helpers({helpers_source});
  std::vector<Origin> origins;
  std::vector<std::string> kernels;
  for (const CoreKernel& kernel : program.kernels)
    kernels.push_back(KernelPrinter(program.function, kernel, origins).run());
  const std::string code = join(kernels, "\n");
  const std::string marked = concat("// Ascend C, for dav-3510.\n#ifndef TW_HOST_MODEL\n", device.needed_by(code),
                                    "#endif\n\n", helpers.needed_by(code), code);

  // A table takes the place of #line marks.
  Source source{.origins = {nullptr}};
  Location origin;
  for (size_t start = 0, end = 0; start < marked.size(); start = end) {
    end = marked.find('\n', start) + 1;
    const std::string_view text = std::string_view(marked).substr(start, end - start);
    if (const size_t mark = text.find(origin_mark); mark != std::string_view::npos) {
      const auto& [where, undefined] = origins[std::stoul(std::string(text.substr(mark + 1)))];
      origin = where;
      if (undefined) source.undefined.emplace(source.origins.size(), *undefined);
    } else if (!text.starts_with("#line")) {
      source.text += text;
      source.origins.push_back(origin);
    }
  }
  return source;
}

}  // namespace tilewright::ascend
