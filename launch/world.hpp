// What a rank knows of its job.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include <ringlet/core/options.hpp>
#include <ringlet/core/process_group.hpp>

namespace ringlet {

// Where the supervisor starts the ranks again, it gives them the folder of `World::note_run_folder` in this.
inline constexpr const char* kRunFolderVariable = "RINGLET_RUN_FOLDER";

// Calls marked "collective" must be made by every rank, in the same order.
class World {
 public:
  virtual ~World() = default;

  // The group of all ranks.
  virtual ProcessGroup& group() = 0;
  operator ProcessGroup&() { return group(); }

  int rank() { return group().rank(); }
  int size() { return group().size(); }
  // Rank 0, which alone prints and writes files.
  bool is_main() { return rank() == 0; }
  virtual int local_rank() const = 0;
  virtual int local_size() const = 0;
  // The hosts are numbered in the order of their first ranks.
  virtual int host() const = 0;
  virtual Device device() const = 0;
  virtual int threads() const = 0;

  // Collective: every rank's bytes, in rank order.
  virtual std::vector<std::string> all_gather(const std::string& bytes) = 0;
  // Collective: rank 0's bytes, of any length.
  virtual std::string broadcast(const std::string& bytes) = 0;
  // Collective: throws an InputError that names the first fact on which the ranks differ, with both values.
  virtual void require_same(const std::map<std::string, std::string>& facts) = 0;

  // Runs `work`, such as a save or a download, without the others' wait for it counting toward --timeout.
  virtual void take_time(const std::function<void()>& work) = 0;
  // For the message that the others print if this rank dies or freezes.
  virtual void note_step(int64_t step) = 0;
  // The run that a restart would continue (--max-restarts).
  virtual void note_run_folder(const std::string& folder) = 0;

  // From now on the first signal to stop only sets `stop_signal`; a second still ends the job at once.
  virtual void defer_signals() = 0;
  // The signal that this rank has received, or 0.
  virtual int stop_signal() const = 0;
  // As under Open MPI's mpirun. It is the same on every rank.
  virtual bool is_killed_soon_after_signals() const = 0;
};

// Thrown by every rank together, once they have saved after a signal. `launch` exits with 128 + signal.
struct Interrupted {
  int signal;
};

}  // namespace ringlet
