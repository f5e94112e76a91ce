// The CPU Backend. Work runs as it is queued, so streams are empty and each method only calls its kernel.
#include <ringlet/cpu/backend.hpp>

#include <chrono>
#include <cstring>
#include <fstream>

#include <ringlet/core/error.hpp>
#include <ringlet/core/memory_limit.hpp>
#include <ringlet/cpu/kernels/kernels.hpp>
#include <ringlet/cpu/memory.hpp>
#include <ringlet/cpu/products/bf16/engine.hpp>
#include <ringlet/cpu/products/products.hpp>

namespace ringlet::cpu {
namespace {

class ImmediateStream final : public Stream {
 public:
  void wait_for(Stream& /*other*/) override {}
  void synchronize() override {}
  void* handle() override { return nullptr; }
};

class ClockEvent final : public Event {
 public:
  void record(Stream& /*stream*/) override { time_ = std::chrono::steady_clock::now(); }
  void synchronize() override {}
  double seconds_since(const Event& earlier) const override {
    return std::chrono::duration<double>(time_ - static_cast<const ClockEvent&>(earlier).time_).count();
  }

 private:
  std::chrono::steady_clock::time_point time_;
};

std::string processor_name() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "CPU";
}

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(const BackendOptions& options)
      : context_{*this, options.threads},
        vendor_gemm_(options.kernels == Kernels::vendor),
        precision_(options.precision) {}

  Device device() const override { return Device::cpu; }
  Precision precision() const override { return precision_; }
  std::string description() const override {
    return fmt::format(
        "{}, {} thread{}, {} kernels{}{}", processor_name(), context_.threads,
        context_.threads == 1 ? "" : "s", instruction_set(),
        vendor_gemm_ ? " and the GEMM of " + vendor_gemm_name() : "",
        precision_ == Precision::bf16 ? fmt::format(", bf16 products by {}", bf16::engine().name) : "");
  }

  // ---- Memory
  void* allocate(size_t bytes) override { return memory_.allocate(bytes); }
  void release(void* memory) override { memory_.release(memory); }
  void trim() override { memory_.trim(); }
  size_t available_bytes() override { return system_memory().available; }
  std::shared_ptr<void> allocate_pinned(size_t bytes) override {
    static constexpr std::align_val_t kAlignment{64};
    return {operator new(bytes, kAlignment), [](void* memory) { operator delete(memory, kAlignment); }};
  }

  void upload(void* device, const void* host, size_t bytes) override { copy(device, host, bytes); }
  void download(void* host, const void* device, size_t bytes) override { copy(host, device, bytes); }
  void download_later(void* pinned, const void* device, size_t bytes) override {
    copy(pinned, device, bytes);
  }
  void copy(void* to, const void* from, size_t bytes) override {
    if (bytes == 0 || to == from) return;
    const auto total = static_cast<int64_t>(bytes);
    const int parts = threads_for(context_, total / 4, 1);
    if (parts == 1) return static_cast<void>(std::memcpy(to, from, bytes));
    parallel_parts(parts, [=](int part) {
      const auto [begin, end] = share(total, part, parts);
      std::memcpy(static_cast<std::byte*>(to) + begin, static_cast<const std::byte*>(from) + begin,
                  end - begin);
    });
  }

  // ---- Streams
  Stream& compute_stream() override { return stream_; }
  Stream& communication_stream() override { return stream_; }
  std::unique_ptr<Event> make_event() override { return std::make_unique<ClockEvent>(); }
  std::unique_ptr<Graph> capture(const std::function<void()>& /*work*/) override {
    fail("the cpu device cannot capture a graph");
  }

  // ---- Elementwise
  void fill(Reals out, int64_t count, float value) override { kernels::fill(context_, out, count, value); }
  void map(const Map& args) override { kernels::map(context_, args); }
  void dropout(const DropoutMask& mask, ConstReals x, ConstReals residual, Reals y, int64_t rows,
               int64_t pixels, int64_t channels) override {
    kernels::dropout(context_, mask, x, residual, y, rows, pixels, channels);
  }

  // ---- Reductions
  void reduce(const Reduce& args) override { kernels::reduce(context_, args); }
  void bias_backward(ConstReals dy, Activation activation, ConstReals kept, Reals dz, float* dbias,
                     int64_t rows, int64_t columns) override {
    kernels::bias_backward(context_, dy, activation, kept, dz, dbias, rows, columns);
  }

  // ---- Moving data
  void gather_batch(const GatherBatch& args) override { kernels::gather_batch(context_, args); }
  void gather(const Indexing& args, size_t element_bytes, const void* table, void* picked) override {
    kernels::gather(context_, args, element_bytes, table, picked);
  }
  void scatter_add(const Indexing& args, const float* picked, float* table) override {
    kernels::scatter_add(context_, args, picked, table);
  }

  // ---- Products
  void gemm(const Gemm& args) override {
    if (args.dropout.keys == nullptr) return (vendor_gemm_ ? vendor_gemm : cpu::gemm)(context_, args);
    Gemm bare = args;
    bare.dropout = {};
    bare.addend = nullptr;
    gemm(bare);
    dropout(args.dropout, args.c, args.addend, args.c, args.m, 1, args.n);
  }
  void batched_gemm(const BatchedGemm& args) override { cpu::batched_gemm(context_, args); }
  void conv(const ConvShape& shape, ConstReals x, ConstReals weight, const float* bias, Activation activation,
            Reals y) override {
    cpu::conv(context_, shape, x, weight, bias, activation, y);
  }
  void conv_backward_data(const ConvShape& shape, ConstReals dy, ConstReals weight, Reals dx) override {
    cpu::conv_backward_data(context_, shape, dy, weight, dx);
  }
  void conv_backward_weight(const ConvShape& shape, ConstReals x, ConstReals dy, float* dweight) override {
    cpu::conv_backward_weight(context_, shape, x, dy, dweight);
  }

  // ---- Pooling
  void max_pool(const PoolShape& shape, ConstReals x, Reals y, uint8_t* winners) override {
    kernels::max_pool(context_, shape, x, y, winners);
  }
  void max_pool_backward(const PoolShape& shape, ConstReals dy, const uint8_t* winners, Reals dx) override {
    kernels::max_pool_backward(context_, shape, dy, winners, dx);
  }
  void average_pool(const PoolShape& shape, ConstReals x, Reals y) override {
    kernels::average_pool(context_, shape, x, y);
  }
  void average_pool_backward(const PoolShape& shape, ConstReals dy, Reals dx) override {
    kernels::average_pool_backward(context_, shape, dy, dx);
  }

  // ---- Normalization
  void channel_moments(ConstReals x, int64_t rows, int channels, float* moments,
                       const RunningMoments& running) override {
    kernels::channel_moments(context_, x, rows, channels, moments, running);
  }
  void merge_moments(const MergeMoments& args) override { kernels::merge_moments(context_, args); }
  void batch_norm(const BatchNorm& args) override { kernels::batch_norm(context_, args); }
  void batch_norm_sums(const BatchNorm& args, ConstReals dy, float* sums, float* dweight,
                       float* dbias) override {
    kernels::batch_norm_sums(context_, args, dy, sums, dweight, dbias);
  }
  void batch_norm_backward(const BatchNorm& args, ConstReals dy, const float* sums, const float* count,
                           Reals dx, Reals dresidual) override {
    kernels::batch_norm_backward(context_, args, dy, sums, count, dx, dresidual);
  }
  void layer_norm(const LayerNormArgs& args, Reals y) override { kernels::layer_norm(context_, args, y); }
  void layer_norm_backward(const LayerNormArgs& args, ConstReals dy, ConstReals addend, Reals dx,
                           float* dweight, float* dbias) override {
    kernels::layer_norm_backward(context_, args, dy, addend, dx, dweight, dbias);
  }

  // ---- Attention
  void attention(const Attention& args) override { kernels::attention(context_, args); }
  void attention_backward(const Attention& args, ConstReals dout,
                          const AttentionGradients& gradients) override {
    kernels::attention_backward(context_, args, dout, gradients);
  }

  // ---- Losses and scores
  void cross_entropy(const CrossEntropy& args) override { kernels::cross_entropy(context_, args); }
  void count_hits(ConstReals logits, const int32_t* targets, int64_t rows, int64_t classes,
                  float* hits) override {
    kernels::count_hits(context_, logits, targets, rows, classes, hits);
  }

  // ---- Optimizers
  void sgd(const SgdUpdate& args) override { kernels::sgd(context_, args); }
  void adam(const AdamUpdate& args) override { kernels::adam(context_, args); }

 private:
  Memory memory_;
  ImmediateStream stream_;
  Context context_;
  bool vendor_gemm_;
  Precision precision_;
};

}  // namespace

bool has_fast_bf16() { return &bf16::engine() != &bf16::kPortable; }

std::unique_ptr<Backend> make_backend(const BackendOptions& options) {
  if (options.precision == Precision::tf32) fail<InputError>("--precision tf32 needs --device cuda or sim");
  if (options.threads < 1) {
    fail<InputError>("the cpu device needs at least 1 thread, not {}", options.threads);
  }
  return std::make_unique<CpuBackend>(options);
}

}  // namespace ringlet::cpu
