// All that a resume needs, in one safetensors file with a format version and a checksum.
#pragma once

#include <cstdint>
#include <string>

#include <ringlet/train/optimizers.hpp>
#include <ringlet/train/task.hpp>

namespace ringlet {

// How far a run has come. Shuffling, dropout and augmentation follow from the seed and this position.
struct Progress {
  int64_t step = 0, epoch = 0;
  // The samples of this epoch that are done. It stays at all of them until the epoch has been evaluated.
  int64_t position = 0;
  Score epoch_so_far;
  int64_t best_step = -1;  // -1 before the first evaluation
  double best_merit = 0;   // the accuracy, or else minus the loss
  int64_t evaluated_step = -1;
  int64_t metrics_bytes = 0;  // the length of metrics.jsonl at this step
};

// As opposed to bare weights.
bool is_checkpoint(const std::string& path);

// `settings` are those that shape the run, as text. `metadata` is what the weights are saved with.
void save_checkpoint(const std::string& path, const Module& model, const Optimizer& optimizer,
                     Progress progress, const Metadata& settings, Metadata metadata);

class Checkpoint {
 public:
  // Reads the whole file to check it. Throws an InputError if it is damaged, or of a later format.
  explicit Checkpoint(const std::string& path);

  Progress progress() const;
  Metadata settings() const;
  // Throws an InputError, before anything has changed, if the tensors do not fit.
  void restore(const Module& model, const Optimizer& optimizer) const;

 private:
  TensorFile file_;
};

}  // namespace ringlet
