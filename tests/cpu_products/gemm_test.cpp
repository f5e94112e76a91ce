// The matrix product, on shapes that cross its block boundaries.
#include "checks.hpp"

#include <ringlet/cpu/products/skip_zeros.hpp>

namespace ringlet::cpu {
namespace {

Values plain_product(const Gemm& args) {
  Values product(args.m * args.n);
  const int64_t a_step = args.transpose_a ? args.m : 1, b_step = args.transpose_b ? 1 : args.n;
  for (int64_t i = 0; i < args.m; ++i) {
    for (int64_t j = 0; j < args.n; ++j) {
      const int64_t a = args.transpose_a ? i : i * args.k, b = args.transpose_b ? j * args.k : j;
      float sum = 0;
      for (int64_t k = 0; k < args.k; ++k) sum += args.a[a + k * a_step] * args.b[b + k * b_step];
      product[i * args.n + j] = sum;
    }
  }
  return product;
}

// Checks the bare product, then each way of finishing it.
void check_gemm(int m, int n, int k, bool transpose_a, bool transpose_b, decltype(gemm)* multiply = gemm) {
  INFO(m, " x ", n, " x ", k, ", transposed: ", transpose_a, " and ", transpose_b);
  const Values a = integers(m * k), b = integers(k * n), bias = integers(n), addend = integers(m * n);
  const Gemm bare{m, n, k, a.data(), transpose_a, b.data(), transpose_b};
  const Values product = plain_product(bare);

  enum class Addend { none, apart, in_place };
  const auto check_finish = [&](bool has_bias, Activation activation, Addend added) {
    Values expected = product;
    for (size_t i = 0; i < expected.size(); ++i) {
      if (has_bias) expected[i] += bias[i % n];
      if (activation == Activation::relu) expected[i] = std::max(expected[i], 0.0F);
      if (activation == Activation::sigmoid) expected[i] = 1 / (1 + std::exp(-expected[i]));
      if (added != Addend::none) expected[i] += addend[i];
    }
    const Kernel kernel = [&](const Context& context, float* out) {
      Gemm args = bare;
      args.c = out;
      args.activation = activation;
      if (has_bias) args.bias = bias.data();
      if (added == Addend::apart) args.addend = addend.data();
      if (added == Addend::in_place) {
        args.addend = std::copy(addend.begin(), addend.end(), out) - addend.size();
      }
      multiply(context, args);
    };
    check_everywhere(expected, kernel, activation == Activation::sigmoid ? 1e-6F : 0);
  };
  check_finish(false, Activation::none, Addend::none);
  check_finish(true, Activation::relu, Addend::none);
  check_finish(true, Activation::none, Addend::in_place);
  check_finish(true, pick(0, 1) == 0 ? Activation::relu : Activation::sigmoid, Addend::apart);
}

TEST_CASE("gemm: every size of tile") {
  for (int m = 1; m <= 7; ++m) {
    for (const int n : {1, 8, 15, 16, 17, 40, 48, 63, 65}) check_gemm(m, n, pick(1, 9), false, false);
  }
}

TEST_CASE("gemm: random and empty shapes, by hand and by Eigen") {
  for (const auto multiply : {gemm, vendor_gemm}) {
    for (int i = 0; i < 16; ++i) {
      check_gemm(pick(1, 70), pick(1, 90), pick(1, 130), i % 2 == 1, i % 4 >= 2, multiply);
    }
    for (int i = 0; i < 4; ++i) {
      check_gemm(0, 5, 3, i % 2 == 1, i >= 2, multiply);
      check_gemm(5, 0, 3, i % 2 == 1, i >= 2, multiply);
      check_gemm(1, 37, 70, i % 2 == 1, i >= 2, multiply);
      check_gemm(37, 1, 70, i % 2 == 1, i >= 2, multiply);
      check_gemm(7, 19, 0, i % 2 == 1, i >= 2, multiply);
    }
    check_gemm(50, 150, 140, true, false, multiply);
    check_gemm(150, 50, 140, false, true, multiply);
  }
}

TEST_CASE("gemm: several blocks of columns and of depth") {
  check_gemm(43, 301, 1030, false, false);
  check_gemm(43, 301, 790, false, true);
  check_gemm(500, 40, 100, false, true);
}

TEST_CASE("gemm: a transposed a is packed, in several blocks") {
  check_gemm(131, 150, 530, true, false);
  check_gemm(2101, 70, 35, true, true);
  check_gemm(200, 300, 20, true, false);
}

TEST_CASE("gemm: rows of a that would share cache sets are packed") {
  check_gemm(41, 530, 1024, false, false);
  check_gemm(38, 260, 2048, false, true);
}

TEST_CASE("gemm: few rows") {
  check_gemm(11, 333, 170, false, false);
  check_gemm(20, 333, 170, false, false);
  check_gemm(1, 2100, 100, false, false);
}

TEST_CASE("gemm: threads split a long sum") {
  check_gemm(24, 20, 9001, true, false);
  check_gemm(10, 200, 1500, false, false);
}

TEST_CASE("gemm: dot products") {
  check_gemm(19, 101, 1100, false, true);
  check_gemm(301, 10, 787, false, true);
  for (int m = 1; m <= 5; ++m) check_gemm(m, 7, 64 + m, false, true);
}

TEST_CASE("gemm: blank areas are skipped, unless they meet an infinity") {
  for (int i = 0; i < 8; ++i) {
    const bool transpose_a = i % 2 == 1, transpose_b = i % 4 >= 2;
    const int m = pick(64, 150), n = pick(64, 150), k = i < 4 ? pick(64, 200) : pick(800, 1024);
    INFO(m, " x ", n, " x ", k, ", transposed: ", transpose_a, " and ", transpose_b);
    Values a = integers(m * k), b = integers(k * n), c(m * n);
    const Values bias = integers(n);
    Values &sparse = transpose_a ? b : a, &dense = transpose_a ? a : b;
    // Values are few, so a strip often hangs on a single one. One end has none.
    for (size_t at = 0; at < sparse.size(); ++at) {
      if (pick(0, 15) != 0 || at < sparse.size() / 8) sparse[at] = 0;
    }
    Gemm args{m, n, k, a.data(), transpose_a, b.data(), transpose_b, c.data()};
    Values expected = plain_product(args);
    if (!transpose_a) args.bias = bias.data();
    if (i % 3 == 0) args.activation = Activation::relu;
    for (size_t at = 0; at < expected.size(); ++at) {
      if (!transpose_a) expected[at] += bias[at % n];
      if (i % 3 == 0) expected[at] = std::max(expected[at], 0.0F);
    }
    check_everywhere(expected, [&](const Context& context, float* out) {
      Gemm own = args;
      own.c = out;
      CHECK(gemm_by_skipping_zeros(context, own));
    });

    dense[0] = std::numeric_limits<float>::infinity();
    gemm({memory(), 2}, args);
    CHECK(std::isnan(c[0]));
  }
}

}  // namespace
}  // namespace ringlet::cpu
