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
  char text[8192];

  void post(const comm::Failure& failure);
};

// Prints one line to stderr behind the program's name, with control codes escaped.
void tell_user(const std::string& text);

// The status and the text for the exception that is being handled.
comm::Failure current_failure();

}  // namespace ringlet
