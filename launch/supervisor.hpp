// Starts this host's ranks as fresh copies of the program, and stays to see them all end, or to
// start them again (--max-restarts).
#pragma once

#include <ringlet/launch/options.hpp>

namespace ringlet {

// --nproc and --node-rank must have been settled. Returns the job's exit status.
int supervise(const LaunchOptions& options);

// Has the calling rank killed when the supervisor ends. One that has ended already leaves no board to open.
void tie_to_supervisor();

}  // namespace ringlet
