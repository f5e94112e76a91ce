// Decides whether this process is a rank, or the supervisor that starts this host's ranks.
#pragma once

#include <functional>
#include <optional>

#include <ringlet/launch/options.hpp>
#include <ringlet/launch/world.hpp>

namespace ringlet {

// Returns the exit status. `suggested` ranks start when neither --nproc nor a launcher says how many.
int start_job(LaunchOptions& options, std::optional<int> suggested, const std::function<void(World&)>& body);

}  // namespace ringlet
