// Fragments into which the iterations of a parallel loop accumulate.
//
// A fill starts a reducer, updates such as `r[i] += v` accumulate into it, and once finalized it is a plain fragment.
#pragma once

#include "language/memory.h"

namespace tilewright::language {

ir::Combiner combiner_named(std::string_view name);  // "sum", "max", "min", "bitand", "bitor" or "bitxor"
void check_combinable(ir::Combiner combiner, Type type);

ir::Buffer alloc_reducer(const Values& shape, Type type, std::string_view combiner);
void reducer_init(const ir::Buffer& reducer, const Value& initial = {});  // the identity unless given
void reducer_update(const Value& element, const Value& value);
void finalize_reducer(const ir::Buffer& reducer);

// Makes an Accumulate of a store, if it is one.
bool update_reducer(const ir::Element& target, const Value& value);

}  // namespace tilewright::language
