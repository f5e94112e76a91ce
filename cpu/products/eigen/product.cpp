// Compiled once for each instruction set, with RINGLET_EIGEN as the name of its function. That also names
// Eigen's namespace, or the linker would keep one copy of each template for all three.
#define RINGLET_JOIN(first, second) first##second
#define RINGLET_NAMESPACE(function) RINGLET_JOIN(function, _templates)
#define Eigen RINGLET_NAMESPACE(RINGLET_EIGEN)
#define EIGEN_DONT_PARALLELIZE  // the threads are ours
#define EIGEN_NO_IO
#include <Eigen/Core>

#include <ringlet/cpu/products/eigen/product.hpp>

namespace ringlet::cpu {
namespace {

// What `c.noalias() += a * b` calls for matrices. Spelled out, it compiles faster.
template <int kOrderOfA, int kOrderOfB>
void multiply(const EigenProduct& p) {
  using namespace Eigen;
  using namespace Eigen::internal;
  gemm_blocking_space<RowMajor, float, float, Dynamic, Dynamic, Dynamic> blocking(p.rows, p.columns, p.depth,
                                                                                  1, true);
  general_matrix_matrix_product<Index, float, kOrderOfA, false, float, kOrderOfB, false, RowMajor, 1>::run(
      p.rows, p.columns, p.depth, p.a, p.a_stride, p.b, p.b_stride, p.c, 1, p.c_stride, 1, blocking);
}

// y += matrix · x, for which Eigen has kernels of their own.
template <int kOrder>
void multiply_vector(const float* matrix, int64_t stride, int64_t rows, int64_t depth, const float* x,
                     float* y) {
  using namespace Eigen;
  using namespace Eigen::internal;
  using Matrix = const_blas_data_mapper<float, Index, kOrder>;
  using Vector = const_blas_data_mapper<float, Index, kOrder == ColMajor ? RowMajor : ColMajor>;
  general_matrix_vector_product<Index, float, Matrix, kOrder, false, float, Vector, false>::run(
      rows, depth, Matrix(matrix, stride), Vector(x, 1), y, 1, 1);
}

}  // namespace

void RINGLET_EIGEN(const EigenProduct& p) {
  using Eigen::ColMajor, Eigen::RowMajor;
  if (p.rows == 1 && (!p.transpose_a || p.a_stride == 1)) {
    const auto by_vector = p.transpose_b ? multiply_vector<RowMajor> : multiply_vector<ColMajor>;
    return by_vector(p.b, p.b_stride, p.columns, p.depth, p.a, p.c);
  }
  if (p.c_stride == 1) {
    const auto by_vector = p.transpose_a ? multiply_vector<ColMajor> : multiply_vector<RowMajor>;
    return by_vector(p.a, p.a_stride, p.rows, p.depth, p.b, p.c);
  }
  if (p.transpose_a && p.transpose_b) return multiply<ColMajor, ColMajor>(p);
  if (p.transpose_a) return multiply<ColMajor, RowMajor>(p);
  if (p.transpose_b) return multiply<RowMajor, ColMajor>(p);
  multiply<RowMajor, RowMajor>(p);
}

}  // namespace ringlet::cpu
