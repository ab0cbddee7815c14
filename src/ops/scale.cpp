#include <compare>

#include "ops/kernels.h"
#include "tilewright/language.h"

namespace tilewright::ops {
namespace {

namespace T = tile;

struct ScaleForm {
  DType type;
  int64_t columns;
  driver::Target::Kind target = driver::Target::Kind::Cpu;

  auto operator<=>(const ScaleForm&) const = default;
};

Program make_program(const ScaleForm& form) {
  return T::program("scale", [&] {
    constexpr int64_t width = 1024;
    constexpr int64_t height = 8;
    const T::Value rows = T::dynamic("rows");
    const T::Buffer values = T::tensor("values", {rows, form.columns}, form.type);
    const T::Buffer factor = T::tensor("factor", {}, T::float32);
    const T::Buffer scaled = T::tensor("scaled", {rows, form.columns}, form.type);
    T::kernel({T::ceildiv(rows, height), T::ceildiv(form.columns, width)}, 256, [&](T::Value down, T::Value across) {
      const T::Value by("by", factor());
      T::parallel({height, width}, [&](T::Value i, T::Value j) {
        scaled(down * height + i, across * width + j) = values(down * height + i, across * width + j) * by;
      });
    });
  });
}

}  // namespace

void scale(const TensorView& values, const TensorView& factor, const TensorView& scaled, Stream stream,
           std::string_view target) {
  if (values.shape.size() != 2) throw ArgumentValueError("scale: values must be a matrix");
  kernel_for(ScaleForm{values.type, values.shape[1]}, values.device, target)(stream, values, factor, scaled);
}

}  // namespace tilewright::ops
