#include <ringlet/cuda/sim/state.hpp>

#include <optional>
#include <utility>

namespace ringlet::sim {
namespace {

struct Fault {
  std::optional<std::string> account;
};

// As in CUDA, each host thread has its own.
constinit thread_local cudaError_t last_status = cudaSuccess;

struct Refusal {
  cudaError_t status = cudaSuccess;
  std::string account;
};

}  // namespace

Lock lock_simulator() { return Lock(the<std::recursive_mutex>()); }

cudaError_t refuse(cudaError_t status, std::string account) {
  const Lock lock = lock_simulator();
  the<Refusal>() = {status, std::move(account)};
  return last_status = status;
}

void record_fault(std::string account) {
  if (!has_fault()) the<Fault>().account = std::move(account);
}

bool has_fault() { return the<Fault>().account.has_value(); }

cudaError_t report_fault() {
  return has_fault() ? refuse(cudaErrorLaunchFailure, *the<Fault>().account) : cudaSuccess;
}

const char* cudaGetErrorString(cudaError_t status) {
  const Lock lock = lock_simulator();
  if (status == cudaSuccess) return "no error";
  if (status == cudaErrorNotReady) return "the work has not finished";
  return status == the<Refusal>().status ? the<Refusal>().account.c_str() : "an error of the simulated GPU";
}

cudaError_t cudaGetLastError() {
  const Lock lock = lock_simulator();
  if (last_status == cudaErrorLaunchFailure) the<Fault>().account.reset();
  return std::exchange(last_status, cudaSuccess);
}

}  // namespace ringlet::sim
