#include <apps/kernel_bench/workload.hpp>

#include <algorithm>
#include <cmath>

#include <ringlet/core/error.hpp>

namespace ringlet::bench {
namespace {

// Floats behind the result that no kernel may touch.
constexpr int64_t kFence = 256;

}  // namespace

Workload::Workload(Backend& backend, const Case& the_case) : backend_(backend), case_(the_case) {
  // First, so that a case that is too large for the device fails before it fills the host's memory.
  const auto [first_size, second_size, result_size] = case_.sizes();
  const double needed = 4.0 * static_cast<double>(first_size + second_size + result_size);
  backend.trim();
  if (const auto available = static_cast<double>(backend.available_bytes()); needed > available) {
    fail<OutOfMemory>("it needs {:.1f} GB, and the device has {:.1f} GB free", needed / 1e9, available / 1e9);
  }

  const Inputs inputs(case_);
  first = upload(inputs.first);
  second = upload(inputs.second);
  bias = upload(inputs.bias);
  addend_ = upload(inputs.addend);
  targets_ = upload(inputs.targets);
  if (bias != nullptr) activation = Activation::relu;
  result = allocate(result_size + kFence);
  expected_ = expected_results(case_, inputs);
}

float* Workload::allocate(int64_t count) {
  const int shift = case_.unaligned ? 1 : 0;
  return arrays_.emplace_back(backend_, count + shift).data() + shift;
}

template <class T>
const T* Workload::upload(const std::vector<T>& values) {
  static_assert(sizeof(T) == sizeof(float));
  if (values.empty()) return nullptr;
  void* array = allocate(std::ssize(values));
  backend_.upload(array, values.data(), values.size() * sizeof(T));
  return static_cast<const T*>(array);
}

void Workload::restore_inputs() const {
  const auto restore = [&]<class T>(const T* array, const std::vector<T>& values) {
    if (array != nullptr) backend_.upload(const_cast<T*>(array), values.data(), values.size() * sizeof(T));
  };
  const Inputs inputs(case_);
  restore(first, inputs.first);
  restore(second, inputs.second);
  restore(bias, inputs.bias);
  restore(addend_, inputs.addend);
  restore(targets_, inputs.targets);
}

Gemm Workload::gemm() const {
  Gemm args = case_.product;
  args.a = first;
  args.b = second;
  args.c = result;
  args.bias = bias;
  args.activation = activation;
  args.addend = addend_;
  return args;
}

CrossEntropy Workload::cross_entropy() const {
  return {.rows = case_.rows,
          .classes = case_.classes,
          .logits = case_.fused ? result : first,
          .targets = targets_,
          .losses = result + case_.rows * case_.classes,
          .gradient = result,
          .scale = kGradientScale};
}

std::vector<float> Workload::download() const {
  std::vector<float> values(case_.sizes()[2]);
  backend_.download(values.data(), result, values.size() * sizeof(float));
  return values;
}

Verdict Workload::check(const Contender& contender) const {
  const auto [first_size, second_size, result_size] = case_.sizes();
  backend_.fill(result, result_size + kFence, NAN);
  if (case_.op == Op::cross_entropy && case_.fused) backend_.copy(result, first, first_size * sizeof(float));
  contender.run();
  backend_.compute_stream().synchronize();

  const std::vector<float> values = download();
  float fence[kFence];
  backend_.download(fence, result + result_size, sizeof fence);
  if (!std::ranges::all_of(fence, [](float value) { return std::isnan(value); })) {
    return {INFINITY, "it wrote past the end of its result"};
  }
  const auto bad = std::ranges::find_if(values, [](float value) { return !std::isfinite(value); });
  if (bad != values.end()) {
    return {INFINITY, fmt::format("element {} is {}, or was never written", bad - values.begin(), *bad)};
  }

  // cuDNN may use Winograd's or Fourier's transform, which mix the rounding of neighbouring results.
  const bool may_transform = contender.rung == Contender::kVendor && !case_.is_product();
  const double slack = may_transform ? 2e-4 * std::sqrt(static_cast<double>(case_.terms())) : 1e-30;
  const double share = tolerance(case_, contender.operands) + contender.algorithm().error;
  Verdict verdict;
  for (const auto& [index, value, size] : expected_) {
    const double error = std::abs(values[index] - value) / (share * size + slack);
    if (error <= verdict.error) continue;
    verdict.error = error;
    if (error > 1) {
      verdict.problem =
          fmt::format("element {} is {:.8g}, and should be {:.8g}", index, values[index], value);
    }
  }
  return verdict;
}

}  // namespace ringlet::bench
