// A case on a device: its arrays, and the check of what a kernel made of them.
#pragma once

#include <functional>
#include <list>
#include <optional>
#include <string>

#include <apps/kernel_bench/reference.hpp>
#include <ringlet/core/scratch.hpp>

namespace ringlet::bench {

struct Algorithm {
  std::string name;
  // What it really does, where that is not the definition's count. 0 if nobody knows.
  std::optional<double> operations;
  double error = 0;  // that its transforms add to the tolerance
};

// One way to compute a workload.
struct Contender {
  static constexpr const char* kVendor = "vendor";

  std::string rung;
  Precision setting = Precision::fp32;   // the --precision under which it competes
  Precision operands = Precision::fp32;  // what it rounds them to, which may be finer
  bool chosen = false;                   // training would use it
  std::function<void()> run;
  // A function, since the vendor's library is opened only when asked. Empty where the rung's name says it
  // all.
  std::function<Algorithm()> algorithm = [] { return Algorithm{}; };
  std::string instruction_set;  // on the CPU

  // The arithmetic units whose peak bounds it.
  std::string unit() const { return instruction_set.empty() ? name_of(operands) : instruction_set; }
};

struct Verdict {
  double error = 0;     // the largest, as a share of what is allowed
  std::string problem;  // empty if the result is right
};

class Workload {
 public:
  Workload(Backend& backend, const Case& the_case);

  const Case& the_case() const { return case_; }

  // The arguments of the case's op. A convolution's are in the order of the Backend's call.
  Gemm gemm() const;
  CrossEntropy cross_entropy() const;
  const float *first = nullptr, *second = nullptr, *bias = nullptr;
  Activation activation = Activation::none;
  float* result = nullptr;

  // Calls the op of a Backend, or of anything with the same products and convolutions.
  template <class Kernels>
  void multiply_with(Kernels& kernels) const {
    if (case_.op == Op::gemm) kernels.gemm(gemm());
    if (case_.op == Op::conv_forward) kernels.conv(case_.conv, first, second, bias, activation, result);
    if (case_.op == Op::conv_backward_data) kernels.conv_backward_data(case_.conv, first, second, result);
    if (case_.op == Op::conv_backward_weight) kernels.conv_backward_weight(case_.conv, first, second, result);
  }

  // Runs it once. Every result must be finite, the expected ones close, and the memory behind them untouched.
  Verdict check(const Contender& contender) const;
  // For after a kernel that may have written to them.
  void restore_inputs() const;
  // The results of the last run.
  std::vector<float> download() const;

 private:
  float* allocate(int64_t count);
  template <class T>
  const T* upload(const std::vector<T>& values);

  Backend& backend_;
  Case case_;
  std::list<Scratch<>> arrays_;
  const float* addend_ = nullptr;
  const int32_t* targets_ = nullptr;
  std::vector<Expected> expected_;
};

}  // namespace ringlet::bench
