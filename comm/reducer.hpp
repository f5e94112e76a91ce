// Sums gradients over the ranks, a bucket at a time, while the backward pass goes on.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include <ringlet/core/flat_buffers.hpp>
#include <ringlet/core/process_group.hpp>
#include <ringlet/core/tensor_state.hpp>

namespace ringlet {

class Reducer final : GradientObserver {
 public:
  // `parameters` may be frozen, and thaw later. Each sum also gives every rank the f32 `buffers` of rank 0.
  // Without `overlap`, the buckets wait for the end of the backward pass.
  Reducer(std::vector<Tensor> parameters, std::vector<Tensor> buffers, ProcessGroup& group,
          size_t bucket_bytes, bool overlap);
  ~Reducer() override;
  Reducer(const Reducer&) = delete;
  Reducer& operator=(const Reducer&) = delete;

  // While false, gradients only pile up on their own rank.
  bool communicates = true;
  // Whether the last sum made the host wait for the device.
  bool waited = false;
  // The host's time between the ends of backward passes and of their sums, which overlap did not hide.
  std::chrono::duration<double> time_summing{};
  // If set, it runs once, after the next sum.
  std::function<void()> after_next_sum;

  // What a backward pass does, for a rank that ran none through these parameters.
  void reduce();
  // Sixteen floats that travel in the last bucket, and so are summed at no extra cost.
  const Tensor& tally() const { return tally_; }

 private:
  // Neighbours in a flat buffer: parameters [first, end).
  struct Bucket {
    size_t first, end;
    Tensor gradients;
  };

  void backward_begins() override;
  void gradient_ready() override;
  void backward_ends() override;

  void lay_out();
  void make_buckets();
  bool is_ready(const Bucket& bucket) const;
  void send_next_bucket();
  void label_span(size_t bucket) const;
  void fill_header();
  void adopt_gradients();

  std::vector<Tensor> all_parameters_, buffers_;
  ProcessGroup& group_;
  size_t bucket_bytes_;
  bool overlap_;
  std::vector<Tensor> parameters_;  // those that are trainable, or have been
  std::shared_ptr<const FlatBuffers> flat_;
  Tensor tally_;
  Tensor absences_;              // for each parameter, how many ranks have no gradient for it
  std::vector<Bucket> buckets_;  // in the order in which they are sent
  size_t ready_ = 0, sent_ = 0;
  bool holds_sums_ = false;
};

}  // namespace ringlet
