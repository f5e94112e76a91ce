// The entry point of every program: starts or joins the ranks, picks the device, and runs `body` on each.
#pragma once

#include <functional>
#include <optional>

#include <ringlet/launch/world.hpp>
#include <ringlet/train/flags.hpp>

namespace ringlet {

struct LaunchHooks {
  // Runs after parsing, before any rank starts. It may throw an InputError, and may return how many ranks to
  // start when neither --nproc nor a launcher says.
  std::function<std::optional<int>()> after_parsing;
};

// Returns the exit status: 0; 2 for bad flags or input; 1 for any other failure; 128 + n after signal n.
// Each rank is a fresh copy of the program, so whatever `main` does outside `body` happens in all of them.
// When one of several ranks fails, they all exit without returning. A program can launch only once.
int launch(int argc, char** argv, const std::function<void(World&)>& body);

// The same for a program with flags of its own. The launch flags are added to them.
int launch(Flags& flags, int argc, char** argv, const std::function<void(World&)>& body,
           const LaunchHooks& hooks = {});

}  // namespace ringlet
