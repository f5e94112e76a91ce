// What views promise of memory, and what ops say of wrong shapes. tests/ops has their numbers.
#include <doctest/doctest.h>

#include <cmath>

#include <ringlet/core/autograd.hpp>
#include <ringlet/core/batch_scope.hpp>
#include <ringlet/core/flat_buffers.hpp>
#include <ringlet/core/print.hpp>
#include <ringlet/layers/functional.hpp>
#include <tests/support/on_cpu.hpp>

using namespace ringlet;
using doctest::Contains;
using Floats = std::vector<float>;
using Ints = std::vector<int32_t>;

namespace {

Tensor counting(const Shape& shape) { return reshape(to(arange(shape.count()), DType::f32), shape).clone(); }
Floats memory_of(const Tensor& x) { return {x.data(), x.data() + x.count()}; }

}  // namespace

TEST_CASE_FIXTURE(OnCpu,
                  "a write through a view reaches its source, and spoils a backward pass that needs it") {
  const Tensor x = counting({2, 3}), weight = ones({2, 3}).set_requires_grad(true);
  const Tensor loss = sum(x * weight);
  slice(transpose(x, 0, 1), 0, 0, kEnd, 2).assign(Floats{10, 11, 12, 13});
  CHECK(x.values() == Floats{10, 1, 12, 11, 4, 13});
  CHECK_THROWS_WITH(loss.backward(), Contains("overwritten"));
  CHECK_THROWS_WITH(expand(x, {2, 2, 3}).copy_from(zeros({2, 2, 3})), Contains("was expanded"));
}

TEST_CASE_FIXTURE(OnCpu, "a copy between views that overlap reads before it writes") {
  const Tensor x = counting({70, 70});
  const Floats turned = transpose(x, 0, 1).values();
  x.copy_from(transpose(x, 0, 1));
  CHECK(x.values() == turned);
}

TEST_CASE_FIXTURE(OnCpu,
                  "data() gives the default layout of any result, and refuses a view that lies otherwise") {
  const Floats channels_last = {0, 3, 1, 4, 2, 5};
  const Tensor picture = reshape(counting({6}), {1, 2, 1, 3});
  CHECK(memory_of(relu(picture)) == channels_last);
  CHECK(memory_of(picture) == channels_last);
  CHECK(memory_of(flatten(picture)) == Floats{0, 1, 2, 3, 4, 5});
  const Tensor turned = transpose(counting({2, 3}), 0, 1);
  CHECK_THROWS_WITH(turned.data(), Contains("contiguous"));
  CHECK(memory_of(contiguous(turned)) == channels_last);
  CHECK(memory_of(turned + 0) == channels_last);
}

TEST_CASE_FIXTURE(OnCpu, "a closure reads its gradient in the default layout, however it was made") {
  const Tensor x = zeros({1, 2, 1, 3}).set_requires_grad(true), y = x.detach();
  Floats seen;
  record("look", y, {x}, [&](const Tensor& dy) { seen = memory_of(dy); });
  SUBCASE("permuted") {
    sum(transpose(y, 1, 3) * transpose(counting(y.shape()), 1, 3)).backward();
    CHECK(seen == Floats{0, 3, 1, 4, 2, 5});
  }
  SUBCASE("expanded") {
    sum(y).backward();
    CHECK(seen == Floats(6, 1));
  }
}

TEST_CASE_FIXTURE(OnCpu, "views follow a parameter into a flat buffer, and their gradients land there") {
  const Tensor weight = counting({2, 2}).set_requires_grad(true), column = select(weight.detach(), 1, 1);
  FlatBuffers::gather({weight});
  weight.assign(Floats{5, 6, 7, 8});
  CHECK(column.values() == Floats{6, 8});
  (sum(select(weight, 0, 1)) + sum(transpose(weight, 0, 1) * counting({2, 2})) + sum(slice(weight, 1, 1)))
      .backward();
  CHECK(memory_of(weight.grad()) == Floats{0, 3, 2, 5});
}

TEST_CASE_FIXTURE(OnCpu, "a gradient that two tensors share is not changed for one of them") {
  const Tensor a = zeros({2}).set_requires_grad(true), b = zeros({2}).set_requires_grad(true);
  const Tensor early = select(a, 0, 0);
  (early + sum((a + b) * counting({2}))).backward();
  CHECK(a.grad().values() == Floats{1, 1});
  CHECK(b.grad().values() == Floats{0, 1});
}

TEST_CASE_FIXTURE(OnCpu, "integers stay exact, and a float or a division makes floats") {
  const Tensor large = Tensor::from(Ints{16'777'217, 16'777'216}, {2});
  CHECK((large + 2).values<int32_t>() == Ints{16'777'219, 16'777'218});
  CHECK((large == 16'777'217).values<uint8_t>() == std::vector<uint8_t>{1, 0});
  CHECK(flip(large, 0).values<int32_t>() == Ints{16'777'216, 16'777'217});
  CHECK(((large < 0) - 1).values<int32_t>() == Ints{-1, -1});
  CHECK((arange(5, 0, -2) / 2).values() == Floats{2.5F, 1.5F, 0.5F});
  CHECK((arange(2) * 1.0).dtype() == DType::f32);
}

TEST_CASE_FIXTURE(OnCpu, "functions are right at their edges") {
  const Tensor x = Tensor::from(Floats{-INFINITY, -1, 0, 88.5F, 1e30F, INFINITY}, {6});
  const auto agrees = [&](const Tensor& y, float (*function)(float)) {
    for (int i = 0; i < 6; ++i) {
      const float got = y.values()[i], wanted = function(x.values()[i]);
      CHECK_MESSAGE(
          (got == wanted || (std::isnan(got) && std::isnan(wanted)) || std::abs(got / wanted - 1) < 1e-6F),
          got, " for ", wanted);
    }
  };
  agrees(exp(x), std::exp);
  agrees(log(x), std::log);
  agrees(tanh(x), std::tanh);
  agrees(sin(x), std::sin);
  agrees(cos(x), std::cos);
  agrees(floor(x), std::floor);
  CHECK(logsumexp(full({3}, -INFINITY), 0).item() == -INFINITY);
  CHECK(argmax(Tensor::from(Floats{INFINITY, NAN, NAN}, {3})).item() == 1);
}

TEST_CASE_FIXTURE(OnCpu, "noise follows its sample, and masks do not follow the layout") {
  const auto under = [](const Ints& keys, const auto& draw) {
    const BatchScope scope({}, Tensor::from(keys, {std::ssize(keys)}));
    return draw(std::ssize(keys));
  };
  const auto noise = [](int64_t rows) { return randn({rows, 4, 50, 50}); };
  const Tensor both = under({7, 8}, noise);
  CHECK(slice(both, 0, 1).values() == under({8}, noise).values());
  CHECK(std::abs(mean(both).item()) < 0.02F);
  CHECK(std::abs(var(both).item() - 1) < 0.03F);
  const Tensor uniform = under({7}, [](int64_t) { return rand({1, 10'000}); });
  CHECK(amin(uniform).item() >= 0);
  CHECK(amax(uniform).item() < 1);
  CHECK(std::abs(mean(uniform).item() - 0.5F) < 0.01F);

  const auto dropped = [&](const Tensor& x) {
    return under({7, 8}, [&](int64_t) { return dropout(x, 0.5F); }).values();
  };
  CHECK(dropped(transpose(ones({2, 5, 4, 3}), 1, 3)) == dropped(ones({2, 3, 4, 5})));
}

TEST_CASE_FIXTURE(OnCpu, "a tensor prints in PyTorch's order, and a large one only its edges") {
  CHECK(fmt::format("{}", transpose(counting({2, 2}) * 5.25F, 0, 1)) ==
        "[[    0,  10.5],\n [ 5.25, 15.75]] (f32 [2, 2])");
  CHECK(to_string(arange(2000)) == "[   0,    1,    2, ..., 1997, 1998, 1999] (i32 [2000])");
  CHECK(to_string(ones({})) == "1 (f32 [])");
  CHECK(to_string(zeros({0, 3})) == "[] (f32 [0, 3])");
}

TEST_CASE_FIXTURE(OnCpu, "an op given wrong shapes names itself and the shapes") {
  const Tensor x = zeros({2, 3}), y = zeros({4, 5});
  CHECK_THROWS_WITH(x + y, "add: shapes [2, 3] and [4, 5] do not broadcast");
  CHECK_THROWS_WITH(matmul(x, y), "matmul: [2, 3] cannot multiply [4, 5]");
  CHECK_THROWS_WITH(reshape(x, {-1, 4}), "reshape: [2, 3] cannot become [-1, 4]");
  CHECK_THROWS_WITH(reshape(x, {-1, -1}), "reshape: [2, 3] cannot become [-1, -1]");
  CHECK_THROWS_WITH(expand(x, {4, 3}), "expand: [2, 3] cannot become [4, 3]");
  CHECK_THROWS_WITH(permute(x, {1, -1}), "permute: [1, -1] names a dimension of [2, 3] twice");
  CHECK_THROWS_WITH(softmax(x, 2), "softmax: [2, 3] has no dimension 2");
  CHECK_THROWS_WITH(cat({x, y}), "cat: f32 [4, 5] and f32 [2, 3] cannot be joined along dimension 0");
  CHECK_THROWS_WITH(amax(zeros({0, 3}), 0), "amax: [0, 3] has nothing along [0]");
  CHECK_THROWS_WITH(index_select(x, 1, arange(4)), Contains("index_select: index 3 is out of range"));
  CHECK_THROWS_WITH(mse_loss(zeros({2, 1}), zeros({2})),
                    Contains("mse_loss: target [2] does not fit [2, 1]"));
  CHECK_THROWS_WITH(conv1d(zeros({1, 3, 5}), zeros({4, 2, 3})),
                    Contains("conv1d: input [1, 3, 5] does not fit weight [4, 2, 3]"));
}
