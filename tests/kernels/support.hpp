// What the suite of each device provides to the tests that both run.
#pragma once

#include <apps/kernel_bench/rig.hpp>

namespace ringlet::bench {

// Null on a machine without the device.
std::unique_ptr<Rig> open_rig(int multiprocessors);
// Called before each of a kernel's two runs, which must give the same bytes.
void before_run(bool second);

// Checks each hand-written rung that `wanted` names, or all of them, at each precision.
void check_rungs(Rig& rig, const std::string& shapes, const std::string& wanted = "");

}  // namespace ringlet::bench
