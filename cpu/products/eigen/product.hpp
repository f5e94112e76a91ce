// Eigen's matrix product. Eigen picks its vectors when it is compiled, so there is a copy for each set.
#pragma once

#include <cstdint>

namespace ringlet::cpu {

// c[rows, columns] += a · b, with no size 0. Strides lie between the rows as they are stored.
struct EigenProduct {
  int64_t rows, columns, depth;
  const float *a, *b;
  float* c;
  int64_t a_stride, b_stride, c_stride;
  bool transpose_a, transpose_b;
};

void eigen_portable(const EigenProduct& product);
// On x86-64 only.
void eigen_avx2(const EigenProduct& product);
void eigen_avx512(const EigenProduct& product);

}  // namespace ringlet::cpu
