// The folder of one run, which one job at a time may hold.
#pragma once

#include <string>

#include <ringlet/launch/world.hpp>
#include <ringlet/train/task.hpp>

namespace ringlet {

class RunFolder {
 public:
  // An empty `path` makes a new folder under runs/. Throws an InputError if another job holds the folder, or
  // if going on would overwrite an earlier run.
  RunFolder(const std::string& path, bool resume);
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;

  const std::string& path() const { return path_; }
  std::string checkpoint() const { return path_ + "/checkpoint.safetensors"; }
  std::string last_weights() const { return path_ + "/model.safetensors"; }
  std::string best_weights() const { return path_ + "/best.safetensors"; }

  // Writes run.json. The values of `settings` are JSON text.
  void describe_run(World& world, const Metadata& settings, const TaskTraits& traits) const;

 private:
  // The kernel lets go of it when the process ends, however it ends.
  class Lock {
   public:
    explicit Lock(const std::string& folder);
    ~Lock();
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;

   private:
    int descriptor_;
  };

  std::string path_;
  Lock lock_;
};

}  // namespace ringlet
