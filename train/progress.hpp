// How far a run has come. Shuffling, dropout and augmentation follow from the seed and this position.
#pragma once

#include <cstdint>
#include <string>

#include <ringlet/train/task.hpp>

namespace ringlet {

struct Progress {
  int64_t step = 0, epoch = 0;
  // The samples of this epoch that are done. It stays at all of them until the epoch has been evaluated.
  int64_t position = 0;
  Score epoch_so_far;

  int64_t best_step = -1;  // -1 before the first evaluation
  double best_merit = 0;   // the mean of the traits' `best_by`, or else minus the loss
  int64_t evaluated_step = -1;
  int64_t evaluations_since_best = 0;

  int64_t metrics_bytes = 0, board_bytes = 0;  // the lengths of the two logs at this step

  void forget_best() {
    best_step = evaluated_step = -1;
    evaluations_since_best = 0;
  }
};

// Every number reads back exactly. A missing one is an InputError that names `origin`.
Metadata to_metadata(Progress progress);
Progress progress_from(const Metadata& metadata, const std::string& origin);

// The same for a Score, under keys that begin with `prefix`.
Metadata to_metadata(const Score& score, const std::string& prefix);
Score score_from(const Metadata& metadata, const std::string& prefix, const std::string& origin);

// The entries whose keys begin with `prefix`, without it.
Metadata entries_under(const Metadata& metadata, const std::string& prefix);

}  // namespace ringlet
