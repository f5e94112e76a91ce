// Above four million elements, the CPU's map takes other tiles, fetches ahead and writes past the cache.
#include <doctest/doctest.h>

#include <cstring>
#include <numeric>

#include <ringlet/core/layout.hpp>
#include <ringlet/core/ops.hpp>
#include <ringlet/cpu/backend.hpp>
#include <tests/support/on_cpu.hpp>

namespace ringlet {
namespace {

struct Layout {
  const char* name;
  Shape shape;
  Dims strides;
  int64_t skipped = 0;
};

// In row-major order: where each element lies.
std::vector<float> places_in(const Layout& layout) {
  std::vector<float> places(layout.shape.count());
  float* place = places.data();
  const int64_t rows = layout.shape[1], columns = layout.shape[2], step = layout.strides[2];
  for (int64_t line = 0; line < layout.shape[0] * rows; ++line) {
    const int64_t start = layout.skipped + line / rows * layout.strides[0] + line % rows * layout.strides[1];
    for (int64_t column = 0; column < columns; ++column) *place++ = static_cast<float>(start + column * step);
  }
  return places;
}

bool holds(const Tensor& x, const std::vector<float>& expected) {
  return std::memcmp(x.data(), expected.data(), x.bytes()) == 0;
}

TEST_CASE_FIXTURE(OnCpu, "a map that no cache holds puts every element in its place") {
  const Layout layouts[] = {{"a transpose of whole lines", {1, 2050, 2064}, {0, 1, 2050}},
                            {"a ragged transpose", {3, 1203, 1201}, {1444803, 1, 1203}},
                            {"small transposes", {270, 257, 61}, {15677, 1, 257}},
                            {"small transposes of whole lines", {1100, 61, 64}, {3904, 1, 61}},
                            {"heads put first", {8, 16400, 32}, {32, 256, 1}},
                            {"rows with gaps", {1, 4100, 1040}, {0, 1100, 1}, 7},
                            {"ragged rows with gaps", {2, 7000, 301}, {2170000, 310, 1}}};
  std::vector<float> numbers(4'600'000);
  std::iota(numbers.begin(), numbers.end(), 0.0F);
  const Tensor memory = Tensor::from(numbers, {std::ssize(numbers)});
  for (const Layout& layout : layouts) {
    const Tensor view = restrided(memory, layout.shape, layout.strides, layout.skipped);
    const std::vector<float> expected = places_in(layout);
    const Tensor zeros = Tensor::zeros(layout.shape);
    for (const std::string& set : cpu::instruction_sets()) {
      cpu::use_instruction_set(set);
      const Tensor copy = Tensor::full(layout.shape, -1);
      copy.copy_from(view);
      CHECK_MESSAGE(holds(copy, expected), doctest::String(layout.name), " are copied by ", set);
      CHECK_MESSAGE(holds(zeros + view, expected), doctest::String(layout.name), " are added by ", set);
    }
  }
  cpu::use_instruction_set(cpu::instruction_sets().front());
}

}  // namespace
}  // namespace ringlet
