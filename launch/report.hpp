// How errors reach the user: straight to stderr, or through the supervisor, which prints each once.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>

#include <ringlet/comm/control/peers.hpp>

namespace ringlet {

// A rank's entry on the board, which is memory that it shares with the supervisor. Zeros are a fresh one.
struct BoardEntry {
  enum class State { running, finished, failed, bystander };

  std::atomic<State> state;
  std::atomic<int64_t> step_plus_one;
  bool is_loss;  // as in comm::Failure
  char text[8192];
  // Two, so that a kill never leaves half a name.
  char run_folders[2][4096];
  std::atomic<int> latest_folder;

  void post(const comm::Failure& failure);
  void post_run_folder(const std::string& folder);
  std::string run_folder() const { return run_folders[latest_folder]; }
};

// Prints one line to stderr behind the program's name, with control codes escaped.
void tell_user(const std::string& text);

// The status and the text for the exception that is being handled.
comm::Failure current_failure();

}  // namespace ringlet
