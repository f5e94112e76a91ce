// The CPU device: hand-written SIMD kernels, chosen for the processor at run time.
#pragma once

#include <memory>

#include <ringlet/core/backend.hpp>

namespace ringlet::cpu {

std::unique_ptr<Backend> make_backend(const BackendOptions& options);

}  // namespace ringlet::cpu
