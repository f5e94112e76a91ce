// The CPU: the contenders are the Backend's kernels under each instruction set, and Eigen.
#include <unistd.h>

#include <algorithm>
#include <chrono>

#include <apps/kernel_bench/rig.hpp>
#include <ringlet/cpu/backend.hpp>

namespace ringlet::bench {
namespace {

using Floats4 = float __attribute__((vector_size(16)));
using Floats8 = float __attribute__((vector_size(32)));
using Floats16 = float __attribute__((vector_size(64)));

// The operations a second of multiply-adds on registers alone, in enough chains to hide their latency.
template <class Vector>
__attribute__((always_inline)) inline double time_multiply_adds() {
  constexpr int kChains = 12, kRounds = 1'000'000;
  volatile float unknown = 0.5F;  // so that the compiler can neither work the loop out nor drop it
  const Vector half = Vector{} + unknown;
  Vector chains[kChains];
  for (Vector& chain : chains) chain = Vector{} + unknown;

  const auto start = std::chrono::steady_clock::now();
  for (int round = 0; round < kRounds; ++round) {
#pragma GCC unroll 12
    for (int i = 0; i < kChains; ++i) chains[i] = chains[i] * half + half;
  }
  for (const Vector& chain : chains) unknown = chain[0];
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  return 2.0 * kRounds * kChains * sizeof(Vector) / sizeof(float) / seconds.count();
}

#ifdef __x86_64__
__attribute__((target("avx512f"))) double time_avx512() { return time_multiply_adds<Floats16>(); }
__attribute__((target("avx2,fma"))) double time_avx2() { return time_multiply_adds<Floats8>(); }
#endif

double time_one_core() {
#ifdef __x86_64__
  const std::string best = cpu::instruction_sets().front();
  if (best == "avx512") return time_avx512();
  if (best == "avx2") return time_avx2();
#endif
  return time_multiply_adds<Floats4>();
}

class CpuRig final : public Rig {
 public:
  explicit CpuRig(const BackendOptions& options)
      : own_(cpu::make_backend(options)),
        eigen_(cpu::make_backend({.threads = options.threads, .kernels = Kernels::vendor})),
        threads_(options.threads) {}

  Backend& backend() override { return *own_; }
  bool has(Precision precision) const override { return precision == Precision::fp32; }

  std::vector<Contender> contenders(const Workload& work, Precision) override {
    const Op op = work.the_case().op;
    std::vector<Contender> contenders;
    if (op == Op::gemm_bf16) return contenders;
    const std::vector<std::string> sets = cpu::instruction_sets();
    for (auto set = sets.rbegin(); set != sets.rend(); ++set) {
      const auto run = [this, &work, op, name = *set] {
        if (cpu::instruction_set() != name) cpu::use_instruction_set(name);
        if (op == Op::cross_entropy) return own_->cross_entropy(work.cross_entropy());
        work.multiply_with(*own_);
      };
      contenders.push_back({.rung = *set, .chosen = *set == sets.front(), .run = run});
    }
    if (op == Op::gemm) {
      contenders.push_back(
          {.rung = Contender::kVendor, .run = [this, &work] { work.multiply_with(*eigen_); }});
    }
    return contenders;
  }

  // One core's best of a few tries, for each thread.
  double peak(Precision) override {
    double best = 0;
    for (int attempt = 0; attempt < 10; ++attempt) best = std::max(best, time_one_core());
    return best * threads_;
  }

  int64_t l2_bytes() const override {
    return std::max<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 1 << 19) * threads_;
  }

 private:
  std::unique_ptr<Backend> own_, eigen_;
  int threads_;
};

}  // namespace

std::unique_ptr<Rig> make_cpu_rig(const BackendOptions& options) { return std::make_unique<CpuRig>(options); }

}  // namespace ringlet::bench
