#pragma once

#include <algorithm>
#include <bit>

#include "runtime/formula.h"

namespace tilewright::runtime {

// Most calls have the scalars and sizes of the one before, and need not compute their formulas again. For one thread at
// a time.
class Repeats {
 public:
  // Does `work`, unless it last ran with the same values, and did not throw.
  template <class Work>
  void unless_repeated(Formula::Values values, const Work& work) {
    if (is_done_ && std::equal(values.begin(), values.end(), last_.begin(), last_.end(), have_same_bits)) return;
    is_done_ = false;
    work();
    last_.assign(values.begin(), values.end());
    is_done_ = true;
  }

 private:
  static bool have_same_bits(const ir::Scalar& a, const ir::Scalar& b) {
    return a.integer == b.integer && std::bit_cast<uint64_t>(a.real) == std::bit_cast<uint64_t>(b.real);
  }

  std::vector<ir::Scalar> last_;
  bool is_done_ = false;
};

}  // namespace tilewright::runtime
