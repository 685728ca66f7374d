#include <algorithm>
#include <cmath>

#include "reference.h"
#include "reference_math.h"

namespace headway::op_test::reference {

Expected compute(const Memory& host, const ops::AddNormed& op, int rows) {
  const size_t count = static_cast<size_t>(rows) * op.slices;
  Table sum(count, op.width);
  for (const ops::Branch& branch : {op.first, op.second}) {
    if (branch.values == nullptr) continue;
    Table values(host.initial(branch.values), count, op.width);
    for (size_t i = 0; i < count; ++i) normalize(host, branch.norm, values[i]);
    add_scaled(sum.values, 1, values.values);
  }

  const Table base(host.initial(op.base), count, op.width);
  Expected slices(op.slices, Table(rows, op.width));
  for (size_t i = 0; i < count; ++i) {
    normalize(host, op.norm, sum[i]);
    const std::span<double> out = slices[i % op.slices][i / op.slices];
    add_scaled(out, op.base_scale, base[i]);
    add_scaled(out, op.scale, sum[i]);
  }
  return slices;
}

Expected compute(const Memory& host, const ops::SoftCap& op, int rows) {
  Table out(host.initial(op.values), rows, op.width);
  for (double& value : out.values) value = op.cap * std::tanh(value / op.cap);
  return {out};
}

}  // namespace headway::op_test::reference
