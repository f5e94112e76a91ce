#include <ringlet/core/random.hpp>

#include <cmath>
#include <numbers>
#include <numeric>
#include <utility>

namespace ringlet {
namespace {

int this_rank = 0;

}  // namespace

Random::Random(std::initializer_list<uint64_t> key) {
  for (const uint64_t part : key) {
    counter_ ^= part;
    counter_ = bits();
  }
}

// SplitMix64: a counter, scrambled.
uint64_t Random::bits() {
  counter_ += 0x9e3779b97f4a7c15U;
  uint64_t x = counter_ ^ (lane_ * 0xd1342543de82ef95U);
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9U;
  x = (x ^ (x >> 27)) * 0x94d049bb133111ebU;
  return x ^ (x >> 31);
}

int64_t Random::below(int64_t bound) {
  return static_cast<int64_t>((static_cast<__uint128_t>(bits()) * static_cast<uint64_t>(bound)) >> 64);
}

double Random::uniform(double low, double high) {
  return low + (high - low) * static_cast<double>(static_cast<int64_t>(bits() >> 11)) * 0x1p-53;
}

double Random::normal() {
  const double radius = std::sqrt(-2 * std::log(1 - uniform()));
  return radius * std::cos(2 * std::numbers::pi * uniform());
}

std::vector<int32_t> Random::permutation(int64_t count) {
  std::vector<int32_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  for (int64_t last = count - 1; last > 0; --last) std::swap(order[last], order[below(last + 1)]);
  return order;
}

// Both make the tensor first, so that a size beyond the machine is reported as the device's OutOfMemory.
Tensor Random::uniform_tensor(const Shape& shape, double low, double high) {
  Tensor tensor = Tensor::empty(shape);
  std::vector<float> values(shape.count());
  for (float& value : values) value = static_cast<float>(uniform(low, high));
  tensor.assign(values);
  return tensor;
}

Tensor Random::normal_tensor(const Shape& shape, double deviation) {
  Tensor tensor = Tensor::empty(shape);
  std::vector<float> values(shape.count());
  for (float& value : values) value = static_cast<float>(deviation * normal());
  tensor.assign(values);
  return tensor;
}

uint64_t Random::set_lane(uint64_t lane) { return std::exchange(lane_, lane); }

Random& default_random() {
  static Random random({0});
  return random;
}

// The key has four parts, since shorter ones name an epoch's order and its samples.
StepRandomness::StepRandomness(uint64_t seed, int64_t step)
    : outer_(std::exchange(default_random(), Random({seed, static_cast<uint64_t>(step),
                                                     static_cast<uint64_t>(this_rank), 0}))) {}

StepRandomness::~StepRandomness() { default_random() = outer_; }

int noise_rank() { return this_rank; }

void set_noise_rank(int rank) {
  this_rank = rank;
  default_random().set_lane(rank);
}

}  // namespace ringlet
