// Kernels, branches and loops. Each `begin_` opens a scope, which lasts until `end`.
#pragma once

#include "ir/stmt.h"
#include "language/value.h"
#include "support/function_ref.h"

namespace tilewright::language {

void end();

// Returns the block's coordinates.
Values begin_kernel(const Values& grid, const Values& threads, std::string prelude = {});
Value thread_index(int axis = 0);
Value linear_thread_index();
Value block_index(int axis = 0);
int thread_extent(int axis = 0);
Value block_extent(int axis = 0);

void begin_if(const Value& condition);
void begin_else();  // in place of the `end` of a begin_if
// Only these groups of 128 threads run the body.
void begin_warp_groups(std::vector<int> groups);

// A conditional expression. Whatever statements an arm adds run only if it is taken.
Value choose(const Value& condition, FunctionRef<Value()> a, FunctionRef<Value()> b);
// As in Python, these give one of their operands, and evaluate the second only if they need it.
Value logical_and(const Value& a, FunctionRef<Value()> b);
Value logical_or(const Value& a, FunctionRef<Value()> b);

// These return the loop's variables.
Value begin_for(const Value& start, const Value& stop, const Value& step = 1, ir::LoopKind kind = ir::LoopKind::Serial,
                int stages = 0);
// `hints` gives the loop's fields other than its variables, extents and body.
Values begin_parallel(const Values& extents, ir::Parallel hints = {});
// Visits tiles index, index + wave_size, ... of `domain`, numbered within strips `group` wide.
Values begin_persistent(const Values& domain, const Value& wave_size, const Value& index, const Value& group,
                        int stages = 0);

// Computes `condition` at the top of each round.
void begin_while(FunctionRef<Value()> condition);

// A loop that the front end runs itself, with a scope for each round.
void begin_unrolled();
void begin_round();

// Break or continue. Returns true if the loop is an unrolled one and the jump is certain: the front end must then take
// it itself, and the scopes that it leaves have been ended.
bool jump(ir::Jump::Kind kind);

// The number of open scopes, and a way back to it for a `return`, which may leave only unrolled loops.
int depth();
void return_to(int depth);

// Names the value that an expression has now. Constants, and what is bound outside a kernel, stand for themselves.
Value bind(std::string_view name, const Value& value);

// A front end's own variables change while the program is recorded, not while it runs. So it warns of one that is set
// again under a run-time branch or loop that has opened since the scope in which it was last set.
int scope_serial();
bool is_conditional_since(int serial);
void warn(std::string_view message);

}  // namespace tilewright::language
