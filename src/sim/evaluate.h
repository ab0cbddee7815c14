#pragma once

#include "sim/block.h"

namespace tilewright::sim {

// The node's value in the step's lanes: a variable itself, or else `room`.
const Value& evaluate(const Step& step, const Node& node, Value& room);

// The same for a value that must be known, since it `decides` something, such as "a branch".
const Value& evaluate_known(const Step& step, const Node& node, Value& room, std::string_view decides);

}  // namespace tilewright::sim
