// The operations of the Ascend dialect, which act on the active builder. program.h says what they record.
#pragma once

#include "language/ascend/program.h"
#include "language/memory.h"

namespace tilewright::ascend {

using language::Slice;
using language::Value;
using language::Values;

// Each opens a scope, which lasts until language::end. The first returns the index of the block and of the vector core
// within it. Without `vector_cores`, what the kernel holds decides which cores it runs on.
Values begin_core(const Value& blocks, std::optional<int> vector_cores, std::string prelude);
void begin_cube();
Value begin_vector(int vector_cores);  // returns the vector core's index
void begin_simt(const Values& threads);
void begin_simd();

enum class Region : uint8_t { Other, Scalar, Simt, Simd };
Region current_region();
// Refuses the operation anywhere else.
void expect_region(Region region, std::string_view operation);

ir::Var vector_core_index();
// Whether this is under `T.Cube()`.
bool in_cube_side();
// The expression simplified, unless that makes it longer by writing out what the user has named.
ir::Expr shortened(const ir::Expr& expr);
// Refuses a program that is sure to break the rule, and checks at run time one that might.
void insist(const ir::Expr& rule, const std::string& message);

// Any of the values may be absent.
struct CopyOptions {
  Value pad;
  Value cache;
  Value vector_core;  // whose UB gets a copy from L0C
  bool transpose = false;
};
// A copy outside vector functions, along any path of hardware.h.
void copy(const Slice& source, const Slice& target, const CopyOptions& options);
// The same, where each vector core takes or supplies one half.
void dual_copy(const Slice& source, const Slice& target, const CopyOptions& options);
// The part of `copy` that goes between GM and UB.
void transfer(const Slice& source, const Slice& target, const Value& pad, const Value& cache);

// Makes the copies to GM that follow combine with what is there, by "add", "max" or "min".
void start_accumulating(std::string_view operation, language::Type type);
void stop_accumulating();
// Moves that mode into the copies of a finished kernel.
ir::Block resolve_accumulation(const ir::Block& body);

ir::Buffer allocate_matrix(Space space, const Values& shape, language::Type type);
void multiply(const Slice& a, const Slice& b, const Slice& c, bool transpose_a, bool transpose_b, const Value& clear);

void annotate_versions(const ir::Buffer& tile, int versions);

// Pipes are named as in "PIPE_MTE2", and events as in "MTE2_V".
void drain(std::string_view pipe);
void flag(bool wait, std::string_view event, const Value& id);
void lock(bool releases, std::string_view pipe, const Value& id);
void cross_core_flag(bool wait, int mode, std::string_view pipe, const Value& id);
void thread_fence();

// Registers cross this interface as their addresses. A mask is a register of bools.
Value new_register(DType type);
Value reinterpret_register(const Value& source, DType type);
// An operation of lanes.h, whose mask may be absent. `type` is that of the result, where the operands do not decide it.
Values lane_operation(std::string_view name, Values operands, std::optional<DType> type = {});
// `name` is vexp, vln or vsqrt.
Value keeping_subnormals(std::string_view name, const Value& x, const Value& mask);
Value pattern_mask(int lane_bits, std::string_view pattern);
Value convert_lanes(const Value& source, DType type, const Value& mask, std::string_view rounding, bool saturate,
                    int part);
// `name` is vld or vld2, and `distribution` is as in "UNPK_B16".
Values load_lanes(std::string_view name, const Slice& start, std::string_view distribution);
void store_lanes(const Slice& start, const Value& source, const Value& mask, std::string_view distribution);
void memory_fence(std::string_view kind);

}  // namespace tilewright::ascend
