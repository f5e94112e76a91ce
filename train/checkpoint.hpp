// All that a resume needs, in one safetensors file with a format version and a checksum.
#pragma once

#include <string>
#include <vector>

#include <ringlet/train/optimizer.hpp>
#include <ringlet/train/progress.hpp>

namespace ringlet {

inline constexpr int kCheckpointFormat = 2;
inline constexpr const char* kFormatKey = "ringlet.checkpoint_format";
inline constexpr const char* kFirstFormatKey = "ringlet.first_format";
// Before the name of each setting that shapes the run, and of each flag that the user gave it.
inline constexpr const char* kSettingPrefix = "ringlet.setting.";
inline constexpr const char* kGivenPrefix = "ringlet.given.";

// As opposed to bare weights.
bool is_checkpoint(const std::string& path);

struct RunTensors {
  const Module& model;
  Optimizer& optimizer;
  std::vector<NamedTensor> average;  // empty without --ema
};

// `gather` gives the whole of the state of which a sharded optimizer has a share, by its name there.
void save_checkpoint(const std::string& path, const RunTensors& run, const Progress& progress,
                     Metadata metadata, const std::function<Tensor(const std::string&)>& gather = {});

// An older format is migrated as it is read.
class Checkpoint {
 public:
  // Reads the whole file to check it. Throws an InputError if it is damaged, or of a later format.
  explicit Checkpoint(const std::string& path);

  const Metadata& metadata() const { return file_.metadata; }
  Progress progress() const { return progress_from(file_.metadata, file_.path); }
  bool has_average() const;
  // Throws an InputError, before anything has changed, if the model does not fit. Optimizer state that the
  // file lacks stays as it is, so a layer may thaw and momentum may begin.
  // A sharded optimizer's shares stay too: their wholes are returned, under the optimizer's names.
  std::map<std::string, StoredTensor> restore(const RunTensors& run) const;

 private:
  TensorFile file_;
  int format_ = 0;
};

}  // namespace ringlet
