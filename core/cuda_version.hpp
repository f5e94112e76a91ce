// Which CUDA the driver supports, and which one a library was built for. NCCL and cuDNN have one file name
// for CUDA 12 and 13, and the newer build loads under an older driver, only to fail at its first real call.
#pragma once

#include <string>

#include <ringlet/core/shared_library.hpp>

namespace ringlet {

// Each is a major version, as 13, or 0 if it cannot be told. Within a major version, any driver will do.
int cuda_of_driver();
int cuda_of_nccl(const SharedLibrary& library);
int cuda_of_cudnn(const SharedLibrary& library);

// Why the driver cannot run a library that was built for this CUDA; empty if it can.
std::string driver_objection(int cuda);

// As in "nvidia-nccl-cu12": the wheel of `library` that suits the driver.
std::string wheel_of(const std::string& library);

}  // namespace ringlet
