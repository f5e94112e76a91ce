// Kernels with one fault each, which the simulator has to name, beside correct versions that it has to pass.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include <ringlet/cuda/ptx.hpp>
#include <tests/sim/fixture.hpp>

namespace ringlet::sim::test {
namespace {

__global__ void write_at(float* out, int shift) { out[static_cast<int>(threadIdx.x) + shift] = 1; }

__global__ void copy_one(const float* in, float* out) { out[threadIdx.x] = in[threadIdx.x]; }

__global__ void copy_four(const float* in, float* out) {
  reinterpret_cast<float4*>(out)[threadIdx.x] = reinterpret_cast<const float4*>(in)[threadIdx.x];
}

__global__ void reverse_block(float* values, bool with_barrier) {
  __shared__ float tile[64];
  tile[threadIdx.x] = values[threadIdx.x];
  if (with_barrier) __syncthreads();
  values[threadIdx.x] = tile[63 - threadIdx.x];
}

__global__ void rotate_twice(float* values, bool with_second_barrier) {
  __shared__ float tile[64];
  for (int pass = 0; pass < 2; ++pass) {
    tile[threadIdx.x] = values[threadIdx.x];
    __syncthreads();
    values[threadIdx.x] = tile[(threadIdx.x + 32) % 64];
    if (with_second_barrier) __syncthreads();
  }
}

__global__ void swap_with_partner(float* values, unsigned partner, bool with_warp_barrier) {
  float* tile = dynamic_shared<float>();
  tile[threadIdx.x] = values[threadIdx.x];
  if (with_warp_barrier) __syncwarp();
  values[threadIdx.x] = tile[threadIdx.x ^ partner];
}

__global__ void all_write_one_word(float* out) {
  __shared__ float winner;
  winner = static_cast<float>(threadIdx.x);
  __syncthreads();
  out[threadIdx.x] = winner;
}

__global__ void share_words(int* out) {
  __shared__ unsigned char bytes[32];
  __shared__ int total;
  bytes[threadIdx.x] = 2;
  if (threadIdx.x == 0) total = 0;
  __syncthreads();
  atomicAdd(&total, bytes[31 - threadIdx.x]);
  __syncthreads();
  if (threadIdx.x == 0) *out = total;
}

__global__ void first_block_fills(float* out, unsigned index) {
  __shared__ float tile[33];
  if (blockIdx.x == 0) tile[threadIdx.x] = 1;
  __syncthreads();
  out[blockIdx.x * blockDim.x + threadIdx.x] = tile[index];
}

__global__ void split_barrier(float* out) {
  if (threadIdx.x < 32) {
    __syncthreads();
    *out = 1;
  } else {
    __syncthreads();
  }
}

__global__ void half_shuffle(float* out, unsigned mask) {
  if (threadIdx.x < 16) out[threadIdx.x] = __shfl_down_sync(mask, 1.0F, 1);
  __syncthreads();
}

template <int kPending>
__global__ void stage_two_groups(const float* in, float* out) {
  __shared__ __align__(16) float tile[8];
  for (int group = 0; group < 2; ++group) {
    cp_async<16>(tile + 4 * group, in + 4 * group);
    cp_async_commit();
  }
  cp_async_wait<kPending>();
  *out = tile[3] + tile[7];
}

__global__ void round_to_tf32(uint32_t* out) { out[threadIdx.x] = to_tf32(1); }

__global__ void last_writer(unsigned* out) { *out = blockIdx.x * blockDim.x + threadIdx.x; }

TEST_CASE_FIXTURE(Checked, "a write out of bounds is caught") {
  const DeviceArray out(100);
  CHECK(fault_of(write_at, 100, out, 0) == "");
  CHECK(fault_of(write_at, 100, out, 1) ==
        "write_at (planted_faults_test.cu:13), block (0, 0, 0): thread (99, 0, 0) writes 4 bytes out of "
        "bounds, 0 bytes past the end of an "
        "allocation of 400 bytes");
  check_says(fault_of(write_at, 100, out, -2),
             {"thread (0, 0, 0)", "8 bytes before an allocation of 400 bytes"});
}

TEST_CASE_FIXTURE(Checked, "an allocator's blocks have bounds and lifetimes of their own") {
  const DeviceArray segment(1024);
  annotate_allocated(segment, 40, nullptr);
  CHECK(fault_of(write_at, 10, segment, 0) == "");
  check_says(fault_of(write_at, 11, segment, 0), {"past the end of an allocation of 40 bytes"});
  annotate_released(segment, nullptr);
  check_says(fault_of(write_at, 1, segment, 0), {"freed or was never allocated"});
  annotate_allocated(segment, 40, nullptr);
  check_says(fault_of(copy_one, 1, segment, segment), {"unwritten"});
}

TEST_CASE_FIXTURE(Checked, "a misaligned vector load is caught") {
  const DeviceArray in(counting(16)), out(16);
  CHECK(fault_of(copy_four, 2, in + 4, out) == "");
  check_says(fault_of(copy_four, 2, in + 2, out), {"copy_four", "reads 16 bytes at a misaligned address"});
  check_says(fault_of(copy_four, 2, in, out + 1), {"writes 16 bytes at a misaligned address"});
}

TEST_CASE_FIXTURE(Checked, "a read of unwritten memory is caught, even after a copy") {
  const DeviceArray in(8), copy(8), out(8);
  CHECK(fault_of(write_at, 7, in, 0) == "");
  must(cudaMemcpy(copy, in, 32, cudaMemcpyDeviceToDevice));
  CHECK(fault_of(copy_one, 7, copy, out) == "");
  check_says(fault_of(copy_one, 8, copy, out),
             {"thread (7, 0, 0) reads 4 bytes of unwritten memory, at offset 28"});
}

TEST_CASE("without checks, unwritten memory is NaN and a wild address is still a fault") {
  const DeviceArray in(4), out(counting(4));
  CHECK(fault_of(copy_one, 4, in, out) == "");
  for (const float value : out.read()) CHECK(std::isnan(value));
  check_says(fault_of(write_at, 1, nullptr, 0), {"write_at (planted_faults_test.cu:13)", "illegal address"});
  CHECK(fault_of(write_at, 4, out, 0) == "");
}

TEST_CASE_FIXTURE(Checked, "a kernel that touches host memory is caught") {
  std::vector<float> host(4);
  check_says(fault_of(write_at, 4, host.data(), 0), {"not device memory"});
}

TEST_CASE_FIXTURE(Checked, "a missing barrier is a race between two named threads") {
  const DeviceArray values(counting(64));
  CHECK(fault_of(reverse_block, 64, values, true) == "");
  CHECK(values.read()[1] == 62);
  CHECK(fault_of(reverse_block, 64, values, false) ==
        "reverse_block (planted_faults_test.cu:23), block (0, 0, 0): thread (32, 0, 0) writes offset 128 of "
        "shared `tile` (256 bytes), "
        "which thread (31, 0, 0) read (planted_faults_test.cu:25) with no barrier between them: a race");

  for (const bool reversed : {false, true}) {
    reverse_order(reversed);
    CHECK(fault_of(rotate_twice, 64, values, true) == "");
    check_says(fault_of(rotate_twice, 64, values, false), {"rotate_twice", "a race"});
  }
}

TEST_CASE("without checks, a missing barrier gives a wrong answer") {
  const DeviceArray values(counting(64));
  CHECK(fault_of(swap_with_partner, 64, values, 32, true) == "");
  CHECK(std::isnan(values.read()[0]));
}

TEST_CASE_FIXTURE(Checked, "__syncwarp orders the lanes of one warp, and no others") {
  const DeviceArray values(counting(64));
  CHECK(fault_of(swap_with_partner, 64, values, 1, true) == "");
  check_says(fault_of(swap_with_partner, 64, values, 1, false),
             {"thread (1, 0, 0)", "thread (0, 0, 0)", "a race"});
  check_says(fault_of(swap_with_partner, 64, values, 32, true),
             {"thread (32, 0, 0)", "dynamic shared", "a race"});
}

TEST_CASE_FIXTURE(Checked, "two writes race, but atomics and the bytes of one word do not") {
  const DeviceArray out(2);
  check_says(fault_of(all_write_one_word, 2, out),
             {"thread (1, 0, 0) writes", "`winner`", "thread (0, 0, 0) wrote"});
  const DeviceArray<int> total(1);
  CHECK(fault_of(share_words, 32, total) == "");
  CHECK(total.read()[0] == 64);
}

TEST_CASE_FIXTURE(Checked, "shared memory has bounds, and each block finds it unwritten") {
  const DeviceArray out(counting(128));
  CHECK(fault_of(first_block_fills, 32, out, 31) == "");
  check_says(fault_of(first_block_fills, 32, out, 32), {"unwritten memory at offset 128 of shared `tile`"});
  check_says(fault_of(first_block_fills, 34, out, 0), {"thread (33, 0, 0)", "out of bounds"});
  check_says(fault_of(swap_with_partner, 65, out, 0, true),
             {"offset 256 of 256 bytes of dynamic shared memory"});
  launch(first_block_fills, 2, 32, 0, nullptr, out, 0);
  check_says(fault(), {"block (1, 0, 0)", "unwritten"});
}

TEST_CASE("threads that part ways at a barrier or a shuffle are caught") {
  const DeviceArray out(16);
  check_says(fault_of(split_barrier, 64, out), {"thread (32, 0, 0) waits at the barrier of line"});
  check_says(
      fault_of(half_shuffle, 32, out, 0xffffffff),
      {"half_shuffle (planted_faults_test.cu:80)", "thread (16, 0, 0) never reaches a warp intrinsic"});
  check_says(fault_of(half_shuffle, 32, out, 0xff), {"thread (8, 0, 0) is not in the mask"});
  CHECK(fault_of(half_shuffle, 32, out, 0xffff) == "");
  CHECK(out.read()[14] == 1);
  CHECK(std::isnan(out.read()[15]));  // its source took no part
}

TEST_CASE_FIXTURE(Checked, "cp.async has to be waited for, and aligned") {
  const DeviceArray in(counting(12)), out(1);
  CHECK(fault_of(stage_two_groups<0>, 1, in, out) == "");
  CHECK(out.read()[0] == 10);
  check_says(fault_of(stage_two_groups<1>, 1, in, out), {"unwritten memory at offset 28"});
  check_says(fault_of(stage_two_groups<0>, 1, in + 1, out), {"misaligned"});
  check_says(fault_of(stage_two_groups<0>, 1, in + 8, out), {"out of bounds"});
  enable_checks(false);
  CHECK(fault_of(stage_two_groups<1>, 1, in, out) == "");
  CHECK(std::isnan(out.read()[0]));
}

TEST_CASE_FIXTURE(Checked, "on sm_75, cp_async is the ordinary copy that such a GPU runs") {
  set_compute_capability(75);
  const DeviceArray in(counting(12)), out(1);
  CHECK(fault_of(stage_two_groups<1>, 1, in, out) == "");
  CHECK(out.read()[0] == 10);
  check_says(fault_of(stage_two_groups<0>, 1, in + 1, out),
             {"(ptx.hpp:", "reads 16 bytes at a misaligned address"});
}

TEST_CASE_FIXTURE(Checked, "launches keep to the limits of the architecture") {
  const DeviceArray<uint32_t> out(1024);
  const auto try_launch = [&](dim3 grid, dim3 block, size_t shared_bytes) {
    launch(round_to_tf32, grid, block, shared_bytes, nullptr, out);
  };
  CHECK_THROWS_WITH(try_launch(1, {32, 33}, 0), doctest::Contains("a block of (32, 33, 1)"));
  CHECK_THROWS_WITH(try_launch({1, 65536}, 1, 0), doctest::Contains("a grid of (1, 65536, 1)"));
  CHECK(queue_kernel(round_to_tf32, 1, 1, 49 << 10, nullptr, out) == cudaErrorInvalidValue);
  try_launch(1, 1024, 100 << 10);
  CHECK(fault() == "");

  set_compute_capability(75);
  CHECK_THROWS_WITH(try_launch(1, 1, 101 << 10), doctest::Contains("sm_75 has 65536"));
  check_says(fault_of(round_to_tf32, 1, out), {"which sm_75 lacks"});
}

TEST_CASE_FIXTURE(Checked, "without checks, reversing the order shows a race in global memory") {
  enable_checks(false);
  const DeviceArray<unsigned> out(1);
  for (const bool reversed : {false, true}) {
    reverse_order(reversed);
    launch(last_writer, 3, 70, 0, nullptr, out);
    CHECK(out.read()[0] == (reversed ? 0 : 209));
  }
}

TEST_CASE("a host read of device memory ends the process, and says why") {
  int ends[2];
  REQUIRE(pipe(ends) == 0);
  const pid_t child = fork();
  if (child == 0) {
    dup2(ends[1], STDERR_FILENO);
    std::signal(SIGSEGV, [](int signal) { _exit(signal); });
    const DeviceArray values(counting(4));
    _exit(static_cast<int>(static_cast<const volatile float*>(values)[0]));
  }
  close(ends[1]);
  std::string said(200, ' ');
  CHECK(read(ends[0], said.data(), said.size()) > 0);
  close(ends[0]);
  int status = 0;
  waitpid(child, &status, 0);
  CHECK(WEXITSTATUS(status) == SIGSEGV);
  check_says(said, {"host code touched device memory"});
}

}  // namespace
}  // namespace ringlet::sim::test
