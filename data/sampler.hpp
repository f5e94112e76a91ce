// Deals an epoch's samples to steps and ranks.
//
// An epoch is one permutation, from (seed, epoch). A step takes its next ranks × batch × accumulation
// entries, and rank r takes entries r, r + ranks, and so on. Nothing is padded, so a rank may get no
// sample at all. With shards, it is shard s that takes entries s, s + shards, and so on, and rank r gets
// shards r, r + ranks, and so on as its batches.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include <ringlet/core/batch_scope.hpp>
#include <ringlet/core/global_count.hpp>
#include <ringlet/core/process_group.hpp>

namespace ringlet {

// What becomes of the samples that do not fill an epoch's last step.
enum class LastStep {
  keep,  // they make a smaller step
  even,  // if that would be under half full, the last two steps share evenly: BatchNorm needs a real batch
  drop,
};

struct SamplerOptions {
  int64_t batch_size = 32;  // per rank
  int grad_accum = 1;       // batches to a step
  bool shuffle = true;
  uint64_t seed = 0;
  LastStep last_step = LastStep::keep;
  // The samples of a step, which the ranks need not divide. With 0 it is ranks × batch size × accumulation.
  int64_t global_batch = 0;
  // If not, a shuffled order is another, which is computed a step at a time and so takes no memory.
  bool stores_order = true;
  // If set, they take the place of the ranks in all of this, and each is one batch.
  int shards = 0;

  int64_t step_size(int ranks) const {
    return global_batch > 0 ? global_batch : (shards > 0 ? shards : ranks) * batch_size * grad_accum;
  }
  int64_t steps_per_epoch(int64_t samples, int ranks) const;
};

// Where a batch stands in its epoch.
struct BatchPlace {
  GlobalCount global_count;  // the samples of the whole step, on all ranks
  int64_t step_end = 0;      // the epoch's position once the step is done
  bool ends_step = true;
  bool full = false;  // it has the usual size on every rank
  Share share;        // of the step's samples that it holds
};

class Sampler {
 public:
  struct Draw {
    BatchPlace place;
    std::vector<int32_t> samples;           // this rank's
    std::span<const int32_t> step_samples;  // the whole step's; valid until the next `seek` or step
  };

  Sampler(int64_t sample_count, const ProcessGroup& group, const SamplerOptions& options);

  // The next batch starts a step at `position` in `epoch`.
  void seek(int64_t epoch, int64_t position = 0);
  // Empty at the end of the epoch. Every rank gets the same number of batches.
  std::optional<Draw> next();
  // A guess at the sample that this row of the next batch will hold, good for fetching it early.
  std::optional<int32_t> coming(int64_t row) const {
    const int64_t entry = position_ + first_shard_ + rank_ + row * parts_;
    return options_.stores_order && entry < std::ssize(order_) ? std::optional(order_[entry]) : std::nullopt;
  }
  // The key of a sample's random numbers in this epoch, whichever rank holds it.
  uint32_t key_of(int32_t sample) const;

 private:
  int64_t sample_count_;
  int rank_, ranks_;
  int parts_;            // the shards, or else the ranks
  int first_shard_ = 0;  // of those that the ranks take next
  SamplerOptions options_;
  std::vector<int32_t> order_;  // the epoch's, or the step's where that is not stored
  uint32_t epoch_key_ = 0;
  int64_t step_start_ = 0, position_ = 0;
};

}  // namespace ringlet
