#include <ringlet/data/sampler.hpp>

#include <algorithm>
#include <limits>
#include <numeric>

#include <ringlet/core/error.hpp>
#include <ringlet/core/hash.hpp>
#include <ringlet/core/random.hpp>

namespace ringlet {

Sampler::Sampler(int64_t sample_count, const ProcessGroup& group, const SamplerOptions& options)
    : sample_count_(sample_count), rank_(group.rank()), ranks_(group.size()), options_(options) {
  constexpr int64_t kMost = std::numeric_limits<int32_t>::max();
  if (sample_count > kMost) {
    fail<InputError>("a data set holds at most {} samples, not {}", kMost, sample_count);
  }
  if (options.batch_size < 1 || options.grad_accum < 1 ||
      options.batch_size > kMost / options.grad_accum / ranks_) {
    fail<InputError>("{} ranks × batch size {} × {} accumulated batches must be between 1 and {}", ranks_,
                     options.batch_size, options.grad_accum, kMost);
  }
}

void Sampler::seek(int64_t epoch, int64_t position) {
  Random random({options_.seed, static_cast<uint64_t>(epoch)});
  epoch_key_ = static_cast<uint32_t>(random.bits());
  if (options_.shuffle) {
    order_ = random.permutation(sample_count_);
  } else {
    order_.resize(sample_count_);
    std::iota(order_.begin(), order_.end(), 0);
  }
  step_start_ = position_ = position;
}

std::optional<Sampler::Draw> Sampler::next() {
  if (position_ >= std::ssize(order_)) return std::nullopt;
  const int64_t global_batch = ranks_ * options_.batch_size;
  const int64_t step_end = std::min(step_start_ + global_batch * options_.grad_accum, sample_count_);
  const int64_t batch_end = std::min(position_ + global_batch, step_end);

  Draw dealt{.place = {.global_count = step_end - step_start_,
                       .step_end = step_end,
                       .ends_step = batch_end == step_end,
                       .full = batch_end - position_ == global_batch},
             .step_samples = std::span(order_).subspan(step_start_, step_end - step_start_)};
  dealt.samples.reserve((batch_end - position_) / ranks_ + 1);
  for (int64_t entry = position_ + rank_; entry < batch_end; entry += ranks_) {
    dealt.samples.push_back(order_[entry]);
  }

  position_ = batch_end;
  if (dealt.place.ends_step) step_start_ = step_end;
  return dealt;
}

uint32_t Sampler::key_of(int32_t sample) const { return draw(epoch_key_, static_cast<uint32_t>(sample)); }

}  // namespace ringlet
