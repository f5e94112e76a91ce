// One rank's place in a group, which is all that a Sampler or a Loader asks of one.
#pragma once

#include <doctest/doctest.h>

#include <ringlet/core/process_group.hpp>

struct Seat : ringlet::ProcessGroup {
  Seat(int rank, int size) : ProcessGroup(rank, size) {}
  const char* name() const override { return "seat"; }
  bool capturable() const override { return false; }
  void start(const Collective& /*collective*/) override { FAIL("a collective"); }
  std::shared_ptr<ProcessGroup> split(const std::vector<int>& /*ranks*/) override { return nullptr; }
};
