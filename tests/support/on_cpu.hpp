// A doctest fixture that makes the CPU the process's device.
#pragma once

#include <ringlet/core/backend.hpp>
#include <ringlet/cpu/backend.hpp>

struct OnCpu {
  std::unique_ptr<ringlet::Backend> device = ringlet::cpu::make_backend({});
  ringlet::BackendScope scope{*device};
};
