// What the rows of products and of losses share.
#pragma once

#include <algorithm>
#include <cmath>

#include <ringlet/core/error.hpp>
#include <tests/ops/table.hpp>

namespace ringlet::table {

struct Sizes {
  int64_t m, n, k;
};

// Of a weight that keeps a sum of k terms near size 1.
inline double deviation_for(int64_t k) { return 1 / std::sqrt(static_cast<double>(std::max<int64_t>(k, 1))); }

inline Array multiply(const Sizes& sizes, const Array& a, bool transpose_a, const Array& b, bool transpose_b,
                      const Array& bias = {}) {
  const auto [m, n, k] = sizes;
  Array c({m, n});
  for (int64_t i = 0; i < m; ++i) {
    for (int64_t j = 0; j < n; ++j) {
      double sum = bias.or_zero(j);
      for (int64_t p = 0; p < k; ++p) {
        sum += a[transpose_a ? p * m + i : i * k + p] * b[transpose_b ? j * k + p : p * n + j];
      }
      c[i * n + j] = sum;
    }
  }
  return c;
}

// `matrix` as the first columns of one whose rows are whole packs. The rest are NaN.
inline Tensor with_padding(const Tensor& matrix, bool wanted) {
  if (!wanted || !matrix.defined()) return matrix;
  const Shape shape{matrix.size(0), matrix.size(1) / 8 * 8 + 8};
  Tensor padded = to(Tensor::full(shape, NAN), matrix.dtype());
  slice(padded, 1, 0, matrix.size(1)).copy_from(matrix);
  return padded;
}

// It throws if anything was written to the padding.
inline Tensor without_padding(const Tensor& padded, int64_t columns) {
  if (!padded.defined() || padded.size(1) == columns) return padded;
  for (const float value : slice(padded, 1, columns).values()) {
    if (!std::isnan(value)) fail("a row's padding was written to");
  }
  return slice(padded, 1, 0, columns);
}

}  // namespace ringlet::table
