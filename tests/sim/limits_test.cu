// What a GPU's compiler records about a kernel, and a launch has to respect.
#include <tests/sim/fixture.hpp>

namespace ringlet::sim::test {
namespace {

template <int kThreads>
__global__ void __launch_bounds__(kThreads, 2) bounded(float* out) {
  out[threadIdx.y * blockDim.x + threadIdx.x] = 1;
}

template <int kBytes>
__device__ float pass_through_shared(float value) {
  __shared__ float staged[kBytes / 4];
  staged[threadIdx.x] = value;
  __syncthreads();
  return staged[0];
}

template <int kOwnBytes, int kCalledBytes = 4>
__global__ void with_static_shared(float* out) {
  __shared__ float first[kOwnBytes / 8], second[kOwnBytes / 8];
  first[threadIdx.x] = second[threadIdx.x] = 1;
  __syncthreads();
  *out = pass_through_shared<kCalledBytes>(first[0] + second[0]);
}

TEST_CASE_FIXTURE(Checked, "a block may not exceed its kernel's __launch_bounds__") {
  const DeviceArray out(1024);
  CHECK(fault_of(bounded<33>, 33, out) == "");
  CHECK(fault_of(bounded<1024>, 1024, out) == "");
  enable_checks(false);
  CHECK_THROWS_WITH(fault_of(bounded<33>, 34, out),
                    "launching a kernel: bounded has __launch_bounds__(33), and gets a block of 34 threads");
  CHECK_THROWS_WITH(launch(bounded<128>, 1, {32, 5}, 0, nullptr, out), doctest::Contains("160 threads"));
}

TEST_CASE_FIXTURE(Checked, "static shared memory counts toward a launch's limit") {
  const DeviceArray out(1);
  enable_checks(false);
  CHECK_THROWS_WITH(fault_of(with_static_shared<(48 << 10) + 8>, 1, out),
                    doctest::Contains("49160 bytes of static shared memory, and any GPU allows 49152"));

  const auto kernel = with_static_shared<(40 << 10)>;
  CHECK(queue_kernel(kernel, 1, 1, 7 << 10, nullptr, out) == cudaSuccess);
  CHECK(queue_kernel(kernel, 1, 1, 9 << 10, nullptr, out) == cudaErrorInvalidValue);
  launch(kernel, 1, 1, 186 << 10, nullptr, out);
  CHECK(out.read()[0] == 2);
  CHECK_THROWS_WITH(
      launch(kernel, 1, 1, 188 << 10, nullptr, out),
      doctest::Contains("192512 bytes of dynamic and 40960 of static shared memory, and sm_90 has 232448"));
}

TEST_CASE_FIXTURE(Checked, "so does that of the functions which a kernel calls") {
  const DeviceArray out(1);
  CHECK(fault_of(with_static_shared<(40 << 10), (8 << 10)>, 1, out) == "");
  check_says(
      fault_of(with_static_shared<(40 << 10), (9 << 10)>, 1, out),
      {"(limits_test.cu:15 from limits_test.cu:25)", "`staged`", "50176 bytes of static shared memory"});
}

TEST_CASE_FIXTURE(Checked, "the simulated GPU has as many multiprocessors as it is given") {
  set_multiprocessors(kManyMultiprocessors);
  cudaDeviceProp properties{};
  must(cudaGetDeviceProperties(&properties, 0));
  CHECK(properties.multiProcessorCount == 132);
}

}  // namespace
}  // namespace ringlet::sim::test
