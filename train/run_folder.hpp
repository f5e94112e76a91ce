// The folder of one run, which one job at a time may hold. It is known by its descriptor, not by its name.
#pragma once

#include <string>

namespace ringlet {

inline constexpr const char *kCheckpointName = "checkpoint.safetensors",
                            *kLastWeightsName = "model.safetensors", *kBestWeightsName = "best.safetensors",
                            *kMetricsName = "metrics.jsonl", *kDescriptionName = "run.json",
                            *kTraceName = "trace.json", *kReportName = "report.html";

class RunFolder {
 public:
  // An empty `path` makes a new folder under runs/. Throws an InputError if another job holds the folder, or
  // if going on would overwrite an earlier run or another tool's files.
  RunFolder(const std::string& path, bool resume);
  ~RunFolder();
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;

  // As of the last `follow`.
  const std::string& path() const { return path_; }

  enum class Change { none, renamed, replaced };
  // Finds the folder under its present name. If it has been deleted, a new and empty one takes its place.
  Change follow();

  // Removes what killed saves have left.
  void remove_partial_files() const;

 private:
  bool is_at(const std::string& path) const;

  std::string path_;
  int descriptor_;  // it holds the lock, which the kernel lets go of however the process ends
};

}  // namespace ringlet
