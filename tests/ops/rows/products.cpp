// Rows for matrix products.
#include <algorithm>
#include <cmath>

#include <ringlet/core/fused/residual_product.hpp>
#include <tests/ops/rows/matrices.hpp>

namespace ringlet::table {
namespace {

enum class Addend { none, separate, in_place };

struct GemmOptions {
  bool transpose_a = false, transpose_b = false, bias = false;
  Activation activation = Activation::none;
  Addend addend = Addend::none;
  bool preactivation = false;
  bool padded = false, wide_c = false;  // they make a difference only in bf16
};

Row gemm_row(const Sizes& sizes, const GemmOptions& options) {
  const int64_t m = sizes.m, n = sizes.n, k = sizes.k;
  const bool in_place = options.addend == Addend::in_place;
  const auto op = [=](const Tensors& in) -> Tensors {
    const bool padded = options.padded && in[0].dtype() == DType::bf16;
    const auto like_c = [&](const Tensor& each) {
      return with_padding(options.wide_c && each.defined() ? to(each, DType::f32) : each, padded);
    };
    const Tensor a = with_padding(in[0], padded), c = like_c(in[4]), addend = in_place ? c : like_c(in[3]);
    const Tensor preactivation = like_c(in[5]);
    backend().gemm({.m = m,
                    .n = n,
                    .k = k,
                    .a = reals_of(a),
                    .transpose_a = options.transpose_a,
                    .b = reals_of(in[1]),
                    .transpose_b = options.transpose_b,
                    .c = reals_of(c),
                    .bias = reals_of(in[2]),
                    .activation = options.activation,
                    .addend = reals_of(addend),
                    .preactivation = reals_of(preactivation),
                    .a_padding = a.size(1) - in[0].size(1),
                    .c_padding = c.size(1) - n});
    return {without_padding(c, n), without_padding(preactivation, n)};
  };
  const auto reference = [=](const Arrays& in) -> Arrays {
    Array c = multiply(sizes, in[0], options.transpose_a, in[1], options.transpose_b, in[2]);
    const Array preactivation = options.preactivation ? c : Array();
    for (int64_t i = 0; i < c.count(); ++i) {
      c[i] = apply(options.activation, c[i]) + in[in_place ? 4 : 3].or_zero(i);
    }
    return {c, preactivation};
  };
  return {.name = fmt::format("gemm {}{} m={} n={} k={}{}{}{}{}", options.transpose_a ? 'T' : 'N',
                              options.transpose_b ? 'T' : 'N', m, n, k, label(options.activation),
                              in_place ? " + c" : "", options.padded ? ", padded" : "",
                              options.wide_c ? ", into f32" : ""),
          .inputs = {normal(options.transpose_a ? Shape{k, m} : Shape{m, k}),
                     normal(options.transpose_b ? Shape{n, k} : Shape{k, n}, deviation_for(k)),
                     normal({n}).only_if(options.bias),
                     normal({m, n}).only_if(options.addend == Addend::separate),
                     in_place ? normal({m, n}) : blank({m, n}), blank({m, n}).only_if(options.preactivation)},
          .op = op,
          .reference = reference,
          .terms = k,
          .is_product = true,
          .forward_only = true};
}

// How one operand of a batch is stored: the floats to spare after each row and after each matrix.
struct Storing {
  bool transposed = false;
  int64_t row_gap = 0, matrix_gap = 0;
  bool shared = false;  // one matrix serves the batch
};

Row batched_row(int64_t batch, const Sizes& sizes, const Storing& a_storing, const Storing& b_storing) {
  const int64_t m = sizes.m, n = sizes.n, k = sizes.k;
  const auto lay_out = [&](const Storing& storing, int64_t rows, int64_t columns) {
    if (storing.transposed) std::swap(rows, columns);
    const int64_t pitch = columns + storing.row_gap, floats = rows * pitch + storing.matrix_gap;
    return std::pair(Matrices{nullptr, storing.shared ? 0 : floats, pitch, storing.transposed},
                     Shape{1, storing.shared ? floats : batch * floats});
  };
  const auto a = lay_out(a_storing, m, k), b = lay_out(b_storing, k, n);
  const auto op = [=](const Tensors& in) -> Tensors {
    BatchedGemm args{batch, m, n, k, a.first, b.first, reals_of(in[2])};
    args.a.data = reals_of(in[0]);
    args.b.data = reals_of(in[1]);
    backend().batched_gemm(args);
    return {in[2]};
  };
  const auto reference = [=](const Arrays& in) -> Arrays {
    const auto place = [](const Matrices& of, int64_t index, int64_t row, int64_t column) {
      return index * of.batch_stride + (of.transposed ? column * of.pitch + row : row * of.pitch + column);
    };
    Array c({batch, m, n});
    for (int64_t i = 0; i < c.count(); ++i) {
      const int64_t index = i / (m * n), row = i / n % m, column = i % n;
      for (int64_t p = 0; p < k; ++p) {
        c[i] += in[0][place(a.first, index, row, p)] * in[1][place(b.first, index, p, column)];
      }
    }
    return {c};
  };
  return {.name = fmt::format("batched_gemm {}{} m={} n={} k={}", a_storing.transposed ? 'T' : 'N',
                              b_storing.transposed ? 'T' : 'N', m, n, k),
          .inputs = {normal(a.second), normal(b.second, deviation_for(k)), blank({batch, m, n})},
          .op = op,
          .reference = reference,
          .terms = k,
          .is_product = true,
          .forward_only = true};
}

// `linear` takes its weight as [out, in] and `matmul` as [in, out].
Row layer_row(bool is_linear, const Shape& x, int64_t n, bool bias, Activation activation) {
  const int64_t k = x[-1];
  const int64_t m = x.with(-1, 1).count();
  return {.name = (is_linear ? "linear" : "matmul") + label(activation),
          .inputs = {normal(x), normal(is_linear ? Shape{n, k} : Shape{k, n}, deviation_for(k)),
                     normal({n}, 0.5).only_if(bias)},
          .op = [=](const Tensors& in) -> Tensors {
            return {is_linear ? linear(in[0], in[1], in[2], activation)
                              : matmul(in[0], in[1], in[2], activation)};
          },
          .reference = [=](const Arrays& in) -> Arrays {
            Array y = multiply({m, n, k}, in[0], false, in[1], is_linear, in[2]);
            y.shape = x.with(-1, n);
            return {y};
          },
          .activation = activation,
          .terms = std::max({m, n, k}),
          .multiplies = m * n * k,
          .is_product = true};
}

Row residual_row(const Sizes& sizes, float probability) {
  const Mask mask(sizes.m, probability);
  return {.name = fmt::format("residual_product, dropout {}", probability),
          .inputs = {normal({sizes.m, sizes.k}), normal({sizes.k, sizes.n}, deviation_for(sizes.k)),
                     normal({sizes.n}), normal({sizes.m, sizes.n})},
          .op = [=](const Tensors& in) -> Tensors {
            const BatchScope scope({}, tensor_of(mask.keys));
            return {residual_product(in[0], in[1], in[2], probability, in[3])};
          },
          .reference = [=](const Arrays& in) -> Arrays {
            Array y = multiply(sizes, in[0], false, in[1], false, in[2]);
            for (int64_t i = 0; i < y.count(); ++i)
              y[i] = y[i] * mask.factor(i / sizes.n, i % sizes.n) + in[3][i];
            return {y};
          },
          .terms = std::max({sizes.m, sizes.n, sizes.k}),
          .multiplies = sizes.m * sizes.n * sizes.k,
          .is_product = true};
}

}  // namespace

Rows gemm_rows() {
  Rows rows;
  for (const bool a : {false, true}) {
    for (const bool b : {false, true}) {
      const GemmOptions plain{a, b};
      const GemmOptions fused{a, b, true, Activation::relu, Addend::separate};
      const GemmOptions accumulating{a, b, false, Activation::none, Addend::in_place};
      const GemmOptions keeping{a, b, true, Activation::gelu, Addend::none, true};
      GemmOptions padded = fused, wide = accumulating, padded_wide = keeping;
      padded.padded = wide.wide_c = padded_wide.padded = padded_wide.wide_c = true;
      rows.insert(rows.end(), {
                                  gemm_row({0, 5, 3}, fused),
                                  gemm_row({3, 0, 3}, plain),
                                  gemm_row({3, 5, 0}, plain),
                                  gemm_row({3, 5, 0}, fused),
                                  gemm_row({1, 1, 1}, plain),
                                  gemm_row({1, 67, 131}, fused),
                                  gemm_row({67, 1, 29}, accumulating),
                                  gemm_row({7, 13, 5}, fused),
                                  gemm_row({32, 10, 784}, plain),
                                  gemm_row({131, 137, 19}, fused),
                                  gemm_row({132, 136, 40}, accumulating),
                                  gemm_row({8, 12, 2052}, fused),
                                  gemm_row({24, 40, 72}, keeping),
                                  gemm_row({8, 16, 520}, keeping),
                                  gemm_row({7, 13, 5}, keeping),
                                  gemm_row({21, 77, 43}, padded),
                                  gemm_row({13, 16, 517}, padded),
                                  gemm_row({69, 24, 19}, padded_wide),
                                  gemm_row({40, 72, 24}, wide),
                                  gemm_row({9, 8, 600}, wide),
                                  gemm_row({5, 7, 1031}, accumulating),
                                  gemm_row({20, 68, 36}, fused).unaligned(),
                                  gemm_row({9, 20, 33}, fused).with_nan(0, 100),
                                  gemm_row({9, 20, 33}, plain).with_nan(1, 659),
                                  gemm_row({150, 200, 530}, a == b ? fused : accumulating).large(),
                                  batched_row(0, {3, 5, 2}, {a}, {b}),
                                  batched_row(2, {0, 5, 2}, {a}, {b}),
                                  batched_row(2, {3, 0, 2}, {a}, {b}),
                                  batched_row(2, {3, 5, 0}, {a}, {b}),
                                  batched_row(1, {1, 1, 1}, {a}, {b}),
                                  batched_row(3, {65, 20, 33}, {a}, {b, 3, 1}),
                                  batched_row(2, {8, 68, 12}, {a, 4, 8}, {b, 8, 0, true}),
                                  batched_row(2, {7, 5, 9}, {a, 1, 0},
                                              {b, 3, 0}),  // some pitches suit quads, and no length does
                                  batched_row(3, {8, 12, 16}, {a, 0, 2}, {b, 0, 1}),
                                  batched_row(3, {16, 72, 40}, {a, 8, 16}, {b}),
                                  batched_row(3, {12, 8, 16}, {a, 0, 0, true}, {b}).unaligned(),
                                  batched_row(2, {4, 9, 1100}, {a, 4}, {b, 1}),
                                  batched_row(5, {150, 270, 130}, {a, 894}, {b, 7}).large(),
                                  batched_row(1, {20, 24, 9000}, {a, 2}, {b, 5}).large(),
                              });
    }
  }
  for (const Activation activation : {Activation::gelu, Activation::gelu_tanh, Activation::sigmoid}) {
    rows.push_back(gemm_row({13, 70, 24}, {.bias = true, .activation = activation}));
    rows.push_back(gemm_row({4, 9, 1100}, {.activation = activation, .addend = Addend::separate}));
  }
  rows.push_back(gemm_row({1540, 1560, 4}, {.transpose_b = true, .bias = true}).large());
  return rows;
}

Rows linear_rows() {
  Rows rows = {residual_row({0, 8, 8}, 0.25F),
               residual_row({9, 7, 5}, 0),
               residual_row({9, 7, 5}, 0.25F),
               residual_row({70, 136, 72}, 0.25F),
               residual_row({140, 264, 128}, 0.5F).frozen(0).frozen(1).frozen(2),
               residual_row({5, 16, 600}, 0.25F),
               residual_row({3, 5, 2100}, 0.25F).frozen(2)};
  for (const bool is_linear : {true, false}) {
    rows.insert(rows.end(), {
                                layer_row(is_linear, {0, 7}, 3, true, Activation::relu),
                                layer_row(is_linear, {1, 1}, 1, true, Activation::none),
                                layer_row(is_linear, {5}, 3, true, Activation::none),
                                layer_row(is_linear, {5, 7}, 3, false, Activation::none),
                                layer_row(is_linear, {2, 3, 11}, 5, true, Activation::sigmoid),
                                layer_row(is_linear, {32, 64}, 48, true, Activation::relu),
                                layer_row(is_linear, {37, 67}, 71, true, Activation::gelu),
                                layer_row(is_linear, {300, 8}, 64, true, Activation::gelu_tanh),
                                layer_row(is_linear, {37, 67}, 71, true, Activation::gelu_tanh),
                                layer_row(is_linear, {8, 20}, 36, true, Activation::relu).unaligned(),
                                layer_row(is_linear, {9, 33}, 10, true, Activation::relu).frozen(0),
                                layer_row(is_linear, {9, 33}, 17, true, Activation::gelu).frozen(1).frozen(2),
                                layer_row(is_linear, {9, 33}, 17, true, Activation::relu).frozen(0).frozen(1),
                                layer_row(is_linear, {4, 6}, 5, true, Activation::relu).with_nan(2, 4),
                            });
  }
  return rows;
}

}  // namespace ringlet::table
