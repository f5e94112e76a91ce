#include <ringlet/data/sampler.hpp>

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>
#include <utility>

#include <ringlet/core/error.hpp>
#include <ringlet/core/hash.hpp>
#include <ringlet/core/journal.hpp>
#include <ringlet/core/random.hpp>

namespace ringlet {
namespace {

// How many of `left` samples the next step or batch takes, if it has room for `room`.
int64_t portion(int64_t left, int64_t room, LastStep last_step) {
  if (left <= room) return left;
  return last_step == LastStep::even && 2 * (left - room) < room ? (left + 1) / 2 : room;
}

// Entry `place` of the permutation of `count` numbers that `key` names. A Feistel network permutes all
// numbers of an even count of bits, and is applied again to a result that lies beyond `count`.
int32_t permuted(int64_t place, int64_t count, uint32_t key) {
  constexpr uint32_t kRounds = 8;
  const int half = static_cast<int>(std::bit_width(static_cast<uint64_t>(count)) + 1) / 2;
  const uint32_t mask = (1U << half) - 1;
  auto number = static_cast<uint32_t>(place);
  do {
    uint32_t left = number >> half, right = number & mask;
    for (uint32_t round = 0; round < kRounds; ++round) {
      left = std::exchange(right, left ^ (draw(draw(~key, round), right) & mask));
    }
    number = left << half | right;
  } while (number >= count);
  return static_cast<int32_t>(number);
}

}  // namespace

int64_t SamplerOptions::steps_per_epoch(int64_t samples, int ranks) const {
  const int64_t size = step_size(ranks);
  return (samples + (last_step == LastStep::drop ? 0 : size - 1)) / size;
}

Sampler::Sampler(int64_t sample_count, const ProcessGroup& group, const SamplerOptions& options)
    : sample_count_(sample_count),
      rank_(group.rank()),
      ranks_(group.size()),
      parts_(options.shards > 0 ? options.shards : ranks_),
      options_(options) {
  constexpr int64_t kMost = std::numeric_limits<int32_t>::max();
  if (sample_count > kMost) {
    fail<InputError>("a data set holds at most {} samples, not {}", kMost, sample_count);
  }
  if (options.batch_size < 1 || options.grad_accum < 1 ||
      options.batch_size > kMost / options.grad_accum / parts_) {
    fail<InputError>("{} {} × batch size {} × {} accumulated batches must be between 1 and {}", parts_,
                     options.shards > 0 ? "shards" : "ranks", options.batch_size, options.grad_accum, kMost);
  }
  if (options.global_batch < 0 || options.global_batch > kMost) {
    fail<InputError>("a global batch has between 1 and {} samples, not {}", kMost, options.global_batch);
  }
  if (options.shards > 0 && options.step_size(ranks_) > options.shards * options.batch_size) {
    fail<InputError>("{} shards of batch size {} cannot hold a step of {}", options.shards,
                     options.batch_size, options.step_size(ranks_));
  }
  if (options.last_step == LastStep::drop && sample_count > 0 && sample_count < options.step_size(ranks_)) {
    fail<InputError>("{} samples do not fill a step of {}, so dropping the last step would leave none",
                     sample_count, options.step_size(ranks_));
  }
}

void Sampler::seek(int64_t epoch, int64_t position) {
  Random random({options_.seed, static_cast<uint64_t>(epoch)});
  epoch_key_ = static_cast<uint32_t>(random.bits());
  if (!options_.stores_order) {
    order_.resize(std::min(sample_count_, options_.step_size(ranks_)));
  } else if (options_.shuffle) {
    order_ = random.permutation(sample_count_);
  } else {
    order_.resize(sample_count_);
    std::iota(order_.begin(), order_.end(), 0);
  }
  step_start_ = position_ = position;
  first_shard_ = 0;
  Journal::note_epoch();
}

std::optional<Sampler::Draw> Sampler::next() {
  if (order_.empty() || position_ >= sample_count_) return std::nullopt;
  const int64_t step_room = options_.step_size(ranks_);
  const int64_t batch_room = std::min(parts_ * options_.batch_size, step_room);
  const int64_t step_size = portion(sample_count_ - step_start_, step_room, options_.last_step);
  const int64_t batch_end =
      position_ + portion(step_start_ + step_size - position_, batch_room, options_.last_step);
  // Samples that are dropped count as done.
  const bool drops_rest = options_.last_step == LastStep::drop && sample_count_ - step_start_ < 2 * step_room;
  const int64_t step_end = drops_rest ? sample_count_ : step_start_ + step_size;
  const int part = first_shard_ + rank_;
  first_shard_ = first_shard_ + ranks_ < parts_ ? first_shard_ + ranks_ : 0;

  const int64_t first = options_.stores_order ? 0 : step_start_;  // the place of `order_` in the epoch
  if (!options_.stores_order && position_ == step_start_) {
    for (int64_t entry = first; entry < first + step_size; ++entry) {
      order_[entry - first] =
          options_.shuffle ? permuted(entry, sample_count_, epoch_key_) : static_cast<int32_t>(entry);
    }
  }

  Draw dealt{.place = {.global_count = step_size,
                       .step_end = step_end,
                       .ends_step = first_shard_ == 0 && batch_end == step_start_ + step_size,
                       .full = step_size == step_room && batch_end - position_ == batch_room},
             .step_samples = std::span(order_).subspan(step_start_ - first, step_size)};
  dealt.samples.reserve((batch_end - position_) / parts_ + 1);
  for (int64_t entry = position_ + part; part < parts_ && entry < batch_end; entry += parts_) {
    dealt.samples.push_back(order_[entry - first]);
  }
  dealt.place.share = {static_cast<float>(dealt.samples.size()) / static_cast<float>(step_size), parts_};
  Journal::note_batch(dealt.samples, dealt.place.ends_step);

  if (first_shard_ == 0) position_ = batch_end;
  if (dealt.place.ends_step) step_start_ = position_ = step_end;
  return dealt;
}

uint32_t Sampler::key_of(int32_t sample) const { return draw(epoch_key_, static_cast<uint32_t>(sample)); }

}  // namespace ringlet
