// Random chains of views, broadcasts and ops, against float64 twins that know nothing of strides.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>

#include <ringlet/core/random.hpp>
#include <tests/ops/check.hpp>

namespace ringlet::table {
namespace {

Dims place_of(const Shape& shape, int64_t element) {
  Dims place = shape;
  for (int dim = shape.rank() - 1; dim >= 0; element /= shape[dim--]) place[dim] = element % shape[dim];
  return place;
}

// It broadcasts: `place` may have more dimensions than `x`, and run past those of size 1.
double at(const Array& x, const Dims& place) {
  int64_t element = 0;
  for (int dim = 0; dim < x.shape.rank(); ++dim) {
    element = element * x.shape[dim] + (x.shape[dim] == 1 ? 0 : place[place.size() - x.shape.rank() + dim]);
  }
  return x[element];
}

Array tabulate(const Shape& shape, const std::function<double(Dims)>& element) {
  Array y(shape);
  for (int64_t i = 0; i < y.count(); ++i) y[i] = element(place_of(shape, i));
  return y;
}

// Each link takes the chain so far and the chain's inputs.
struct Link {
  std::string name;
  Shape shape;  // of its result
  std::function<Tensor(const Tensor&, const Tensors&)> op;
  std::function<Array(const Array&, const Arrays&)> twin;
};

class Chain {
 public:
  explicit Chain(uint64_t seed) : random_({seed}) {
    Dims sizes;
    for (int64_t rank = random_.below(6); rank > 0; --rank) sizes.push_back(any_size());
    shape_ = inputs[add_input(Shape(sizes))].shape;
    name = shape_.str();
    while (links_.size() < 7) {
      const std::optional<Link> link =
          shape_.rank() == 0 || random_.below(3) == 0 ? on_any_shape() : along_a_dimension();
      if (!link || link->shape.count() > 4000) continue;
      shape_ = link->shape;
      name += " → " + link->name + " " + shape_.str();
      links_.push_back(*link);
    }
  }

  Tensor run(const Tensors& in) const {
    Tensor x = in[0];
    for (const Link& link : links_) x = link.op(x, in);
    return x;
  }
  Array run(const Arrays& in) const {
    Array x = in[0];
    for (const Link& link : links_) x = link.twin(x, in);
    return x;
  }

  std::string name;
  Arrays inputs;

 private:
  int64_t any_size() {
    constexpr int64_t kSizes[] = {1, 1, 2, 2, 3, 3, 4, 4, 5, 8, 9, 36};
    const int64_t size = random_.below(30) == 0 ? 0 : kSizes[random_.below(std::size(kSizes))];
    return size > 5 && std::exchange(long_sizes_, long_sizes_ + 1) >= 2 ? 2 : size;
  }

  size_t add_input(const Shape& shape) {
    inputs.push_back(
        tabulate(shape, [&](const Dims&) { return static_cast<float>(random_.uniform(-1, 1)); }));
    return inputs.size() - 1;
  }

  // A link that only moves elements: `source` turns a place in the result into one in its input.
  static Link moving(const std::string& title, const Dims& sizes,
                     const std::function<Tensor(const Tensor&)>& op,
                     const std::function<Dims(Dims)>& source) {
    const Shape shape(sizes);
    return {title, shape, [=](const Tensor& x, const Tensors&) { return op(x); },
            [=](const Array& x, const Arrays&) {
              return tabulate(shape, [&](const Dims& place) { return at(x, source(place)); });
            }};
  }

  Link reshaping() {
    Dims sizes = shape_.count() == 0 ? Dims{0} : Dims();
    int64_t left = std::max<int64_t>(shape_.count(), 1);
    for (int64_t factor = 1; factor <= 9 && sizes.size() < 6; ++factor) {
      if (left % factor != 0 || random_.below(2) == 0) continue;
      sizes.insert(static_cast<int>(random_.below(sizes.size() + 1)), factor);
      left /= factor;
    }
    const int open = static_cast<int>(random_.below(sizes.size() + 1));
    Dims given = sizes;
    sizes.insert(open, left);
    given.insert(open, shape_.count() > 0 ? -1 : left);
    return {"reshape", Shape(sizes), [=](const Tensor& x, const Tensors&) { return reshape(x, given); },
            [=](Array x, const Arrays&) { return x.shape = Shape(sizes), x; }};
  }

  Link broadcasting() {
    Dims result = shape_, sizes;
    if (result.size() < kMaxRank && random_.below(4) == 0) result.insert(0, any_size());
    const bool grew = result.size() > shape_.rank();
    for (int dim = grew ? 0 : static_cast<int>(random_.below(result.size() + 1)); dim < result.size();
         ++dim) {
      const bool stretches = result[dim] == 1 && random_.below(2) == 0;
      if (stretches) result[dim] = random_.below(4);
      sizes.push_back(stretches || (grew && dim == 0) || random_.below(3) > 0 ? result[dim] : 1);
    }
    const size_t other = add_input(Shape(sizes));
    const int64_t kind = random_.below(4);
    const auto combine = [=](const auto& a, const auto& b, const auto& choose) {
      if (kind == 0) return b - a;
      if (kind == 1) return a * b;
      return kind == 2 ? a / (2 + b) : choose(b > 0, a, b);
    };
    const Shape shape(result);
    return {fmt::format("arithmetic {} with {}", kind, sizes.str()), shape,
            [=](const Tensor& x, const Tensors& in) { return combine(x, in[other], where); },
            [=](const Array& x, const Arrays& in) {
              const auto choose = [](bool condition, double yes, double no) { return condition ? yes : no; };
              return tabulate(shape, [&](const Dims& place) {
                return combine(at(x, place), at(in[other], place), choose);
              });
            }};
  }

  Link reducing() {
    Dims dims, kept = shape_;
    for (int dim = 0; dim < shape_.rank(); ++dim) {
      if (random_.below(2) == 0 && (dims.size() > 0 || dim + 1 < shape_.rank())) continue;
      dims.push_back(dim - random_.below(2) * shape_.rank());
      kept[dim] = 1;
    }
    const bool keepdim = random_.below(2) == 0, takes_maximum = shape_.count() > 0 && random_.below(3) == 0;
    Dims sizes = kept;
    for (int i = dims.size() - 1; i >= 0 && !keepdim; --i) sizes.erase(shape_.place_of(dims[i]));
    return {(takes_maximum ? "logsumexp " : "mean ") + dims.str(), Shape(sizes),
            [=](const Tensor& x, const Tensors&) {
              return takes_maximum ? logsumexp(x, dims, keepdim) : mean(x, dims, keepdim);
            },
            [=](const Array& x, const Arrays&) {
              Array y{Shape(sizes)};
              Array numbers{Shape(kept)};
              for (int64_t i = 0; i < numbers.count(); ++i) numbers[i] = static_cast<double>(i);
              const double share = static_cast<double>(y.count()) / static_cast<double>(x.count());
              for (int64_t i = 0; i < x.count(); ++i) {
                y[static_cast<int64_t>(at(numbers, place_of(x.shape, i)))] +=
                    takes_maximum ? std::exp(x[i]) : x[i] * share;
              }
              for (double& value : y.values) value = takes_maximum ? std::log(value) : value;
              return y;
            }};
  }

  std::optional<Link> on_any_shape() {
    const int64_t kind = random_.below(8);
    if (kind < 2) return reshaping();
    if (kind < 5) return broadcasting();
    if (kind == 5) return reducing();
    if (kind == 6) return moving("contiguous", shape_, contiguous, [](const Dims& place) { return place; });
    return Link{"x + tanh(x)", shape_, [](const Tensor& x, const Tensors&) { return x + tanh(x); },
                [](Array x, const Arrays&) {
                  for (double& value : x.values) value += std::tanh(value);
                  return x;
                }};
  }

  Link permuting() {
    const std::vector<int32_t> drawn = random_.permutation(shape_.rank());
    const Dims order(std::vector<int64_t>(drawn.begin(), drawn.end()));
    Dims sizes;
    for (const int64_t dim : order) sizes.push_back(shape_[dim]);
    return moving(
        "permute " + order.str(), sizes, [=](const Tensor& x) { return permute(x, order); },
        [=](const Dims& place) {
          Dims source = place;
          for (int dim = 0; dim < order.size(); ++dim) source[order[dim]] = place[dim];
          return source;
        });
  }

  std::optional<Link> multiplying() {
    if (shape_.rank() < 2) return {};
    Dims sizes;
    for (int dim = static_cast<int>(random_.below(shape_.rank() - 1)); dim < shape_.rank() - 2; ++dim) {
      sizes.push_back(random_.below(2) == 0 ? shape_[dim] : 1);
    }
    const int64_t depth = shape_[-1];
    const Shape shape = shape_.with(-1, any_size());
    sizes.push_back(shape[-1]);
    sizes.push_back(depth);
    const size_t other = add_input(Shape(sizes));
    const float scale = 1 / std::sqrt(static_cast<float>(depth + 1));
    return Link{
        "matmul with the transpose of " + sizes.str(), shape,
        [=](const Tensor& x, const Tensors& in) { return matmul(x, transpose(in[other], -1, -2)) * scale; },
        [=](const Array& x, const Arrays& in) {
          return tabulate(shape, [&](const Dims& place) {
            const int last = place.size() - 1;
            Dims left = place, right = place;
            right[last - 1] = place[last];
            double total = 0;
            for (left[last] = right[last] = 0; left[last] < depth; right[last] = ++left[last])
              total += at(x, left) * at(in[other], right);
            return total * scale;
          });
        }};
  }

  std::optional<Link> along_a_dimension() {
    const int dim = static_cast<int>(random_.below(shape_.rank()));
    const int64_t size = shape_[dim];
    // The result has `count` places along `dim`, and place i comes from source(i).
    const auto along = [&](const char* title, int64_t count, const std::function<Tensor(const Tensor&)>& op,
                           const std::function<int64_t(int64_t)>& source) {
      return moving(fmt::format("{} along {}", title, dim), shape_.with(dim, count), op,
                    [=](Dims place) { return place[dim] = source(place[dim]), place; });
    };
    const int64_t start = random_.below(size / 2 + 1), step = 1 + random_.below(3);
    switch (random_.below(10)) {
      case 0:
        return along(
            "slice", (size - start + step - 1) / step,
            [=](const Tensor& x) { return slice(x, dim, start, kEnd, step); },
            [=](int64_t i) { return start + i * step; });
      case 1:
        return along(
            "flip", size, [=](const Tensor& x) { return flip(x, dim); },
            [=](int64_t i) { return size - 1 - i; });
      case 2:
        return along(
            "cat", 2 * size - start, [=](const Tensor& x) { return cat({slice(x, dim, start), x}, dim); },
            [=](int64_t i) { return (i + start) % size; });
      case 3:
        if (size != 1) return {};
        return along(
            "expand", step + 1, [=](const Tensor& x) { return expand(x, x.shape().with(dim, step + 1)); },
            [](int64_t) { return 0; });
      case 4: {
        std::vector<int32_t> ids(size > 0 ? any_size() : 0);
        for (int32_t& id : ids) id = static_cast<int32_t>(random_.below(size));
        return along(
            "index_select", std::ssize(ids),
            [=](const Tensor& x) { return index_select(x, dim, tensor_of(ids)); },
            [=](int64_t i) { return ids[i]; });
      }
      case 5: {
        const Array ids =
            tabulate(shape_, [&](const Dims&) { return static_cast<double>(random_.below(size)); });
        const std::vector<int32_t> whole(ids.values.begin(), ids.values.end());
        return moving(
            fmt::format("gather along {}", dim), shape_,
            [=](const Tensor& x) { return gather(x, dim, Tensor::from(whole, ids.shape)); },
            [=](Dims place) { return place[dim] = static_cast<int64_t>(at(ids, place)), place; });
      }
      case 6:
        return multiplying();
      default:
        return permuting();
    }
  }

  Random random_;
  Shape shape_;
  std::vector<Link> links_;
  int long_sizes_ = 0;
};

Tensor upload(const Array& x) {
  return Tensor::from(std::vector<float>(x.values.begin(), x.values.end()), x.shape);
}

// Each gradient is checked along a random direction of ±1, in which no wrong element can hide.
void check_chain(uint64_t seed) {
  constexpr double kTolerance = 4e-6, kStep = 1.0 / (1 << 20);
  const Chain chain(seed);
  INFO("seed ", seed, ": ", chain.name);
  Tensors inputs;
  for (const Array& input : chain.inputs) inputs.push_back(upload(input).set_requires_grad(true));
  const Tensor y = chain.run(inputs);
  const Array wanted = chain.run(chain.inputs);
  REQUIRE(y.shape() == wanted.shape);
  const std::vector<float> values = y.values();
  for (int64_t i = 0; i < wanted.count(); ++i)
    REQUIRE(std::abs(values[i] - wanted[i]) <= kTolerance * (1 + std::abs(wanted[i])));

  Random random({seed, 1});
  const auto signs = [&](const Shape& shape) {
    return tabulate(shape, [&](const Dims&) { return random.below(2) == 0 ? 1.0 : -1.0; });
  };
  const Array upstream = signs(wanted.shape);
  sum(y * upload(upstream)).backward();
  for (size_t k = 0; k < inputs.size(); ++k) {
    const Array direction = signs(inputs[k].shape());
    const auto loss_at = [&](double step) {
      Arrays moved = chain.inputs;
      for (int64_t i = 0; i < direction.count(); ++i) moved[k][i] += step * direction[i];
      const Array result = chain.run(moved);
      double total = 0;
      for (int64_t i = 0; i < result.count(); ++i) total += result[i] * upstream[i];
      return total;
    };
    const std::vector<float> gradient =
        inputs[k].grad().defined() ? inputs[k].grad().values() : std::vector<float>();
    double slope = 0, squares = 1 + static_cast<double>(wanted.count());
    for (size_t i = 0; i < gradient.size(); ++i) {
      slope += gradient[i] * direction.values[i];
      squares += gradient[i] * gradient[i];
    }
    INFO("the gradient of input ", k);
    REQUIRE(std::abs(slope - (loss_at(kStep) - loss_at(-kStep)) / (2 * kStep)) <=
            kTolerance * std::sqrt(squares));
  }
}

TEST_CASE("chains") {
  uint64_t seed = 0;
  for (const Setup& setup : setups()) {
    if (setup.only_products || setup.options.precision != Precision::fp32) continue;
    INFO(setup.name);
    const std::unique_ptr<Backend> device = setup.make_backend(setup.options);
    const BackendScope scope(*device);
    for (int chain = 0; chain < 150; ++chain) check_chain(seed++);
  }
}

}  // namespace
}  // namespace ringlet::table
