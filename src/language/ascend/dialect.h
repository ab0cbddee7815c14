// The operations of the Ascend dialect, which act on the active builder. program.h says what they record.
#pragma once

#include "language/ascend/program.h"
#include "language/memory.h"

namespace tilewright::ascend {

using language::Slice;
using language::Value;
using language::Values;

// Each opens a scope, which lasts until language::end. The first returns the core's index.
Value begin_core(const Value& cores, std::string prelude);
void begin_simt(const Values& threads);
void begin_simd();

enum class Region : uint8_t { Other, Scalar, Simt, Simd };
Region current_region();
// Refuses the operation anywhere else.
void expect_region(Region region, std::string_view operation);

// A transfer between GM and UB. `pad` may be absent, and so may `cache`.
void transfer(const Slice& source, const Slice& target, const Value& pad, const Value& cache);
void annotate_versions(const ir::Buffer& tile, int versions);

// Pipes are named as in "PIPE_MTE2", and events as in "MTE2_V".
void drain(std::string_view pipe);
void flag(bool wait, std::string_view event, const Value& id);
void cross_core_flag(bool wait, int mode, std::string_view pipe, const Value& id);
void thread_fence();

// Registers cross this interface as their addresses. A mask is a register of bools.
Value new_register(DType type);
Value reinterpret_register(const Value& source, DType type);
// An operation of lanes.h, whose mask may be absent. `type` is that of the result, where the operands do not decide it.
Value lane_operation(std::string_view name, Values operands, std::optional<DType> type = {});
Value pattern_mask(int lane_bits, std::string_view pattern);
Value convert_lanes(const Value& source, DType type, const Value& mask, std::string_view rounding, bool saturate,
                    int part);
// `distribution` is as in "UNPK_B16".
Value load_lanes(const Slice& start, std::string_view distribution);
void store_lanes(const Slice& start, const Value& source, const Value& mask, std::string_view distribution);
void memory_fence(std::string_view kind);

}  // namespace tilewright::ascend
