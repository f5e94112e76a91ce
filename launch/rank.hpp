// One rank's life: it meets the others, opens its device and its group, runs the program's body, and leaves.
#pragma once

#include <functional>

#include <ringlet/launch/placement.hpp>
#include <ringlet/launch/world.hpp>

namespace ringlet {

// Returns the exit status. In a job of several ranks, a failure exits the process instead.
int run_rank(const Placement& placement, LaunchOptions& options, const std::function<void(World&)>& body);

}  // namespace ringlet
