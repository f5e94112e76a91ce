// Races in global memory, beside the forms of the same kernels that are right.
#include <tests/sim/fixture.hpp>

namespace ringlet::sim::test {
namespace {

// Split-K: each thread of the grid has a share of one sum.
__global__ void add_share(float* sum, bool atomically) {
  const auto share = static_cast<float>(blockIdx.x * blockDim.x + threadIdx.x + 1);
  if (atomically) {
    atomicAdd(sum, share);
  } else {
    *sum += share;
  }
}

enum class Wait { none, shuffle, warp, block };

__global__ void pass_on(float* values, unsigned distance, Wait wait) {
  const float next = values[threadIdx.x ^ distance];
  if (wait == Wait::shuffle) __shfl_sync(0xffffffff, next, 0);
  if (wait == Wait::warp) __syncwarp();
  if (wait == Wait::block) __syncthreads();
  values[threadIdx.x] = next;
}

__global__ void clear_and_add(float* sum) {
  if (blockIdx.x == 0) *sum = 0;
  atomicAdd(sum, 1.0F);
}

__global__ void add_and_read(float* sum, float* out) {
  atomicAdd(sum, 1.0F);
  if (blockIdx.x == gridDim.x - 1) *out = *sum;
}

__global__ void write_quad_and_byte(float4* quads, int byte) {
  if (blockIdx.x == 0) quads[0] = float4{};
  if (blockIdx.x == 1) reinterpret_cast<char*>(quads)[byte] = 1;
}

// The block that finishes last adds up what all have written.
__global__ void last_block_sums(float* shares, unsigned* finished, float* sum, bool with_fence) {
  shares[blockIdx.x] = static_cast<float>(blockIdx.x);
  if (with_fence) __threadfence();
  if (atomicAdd(finished, 1) + 1 < gridDim.x) return;
  float total = 0;
  for (unsigned block = 0; block < gridDim.x; ++block) total += shares[block];
  *sum = total;
  *finished = 0;
}

__global__ void follow_the_block_before(volatile int* turn, float* sum) {
  while (*turn != static_cast<int>(blockIdx.x)) {
  }
  *sum += 1;
  __threadfence();
  *turn = static_cast<int>(blockIdx.x) + 1;
}

template <class... Params>
std::string fault_of_blocks(void (*kernel)(Params...), unsigned blocks,
                            std::type_identity_t<Params>... args) {
  launch(kernel, blocks, 1, 0, nullptr, args...);
  return fault();
}

TEST_CASE_FIXTURE(Checked, "four blocks that add to one float race, and both threads are named") {
  const DeviceArray sum(std::vector{0.0F});
  CHECK(
      fault_of_blocks(add_share, 4, sum, false) ==
      "add_share (global_races_test.cu:13), block (1, 0, 0): thread (0, 0, 0) reads 4 bytes at offset 0 of "
      "an "
      "allocation of 4 bytes, which thread (0, 0, 0) of block (0, 0, 0) wrote (global_races_test.cu:13), and "
      "blocks run in any order: a race");
}

TEST_CASE_FIXTURE(Checked, "four lanes that add to one float race, and both threads are named") {
  const DeviceArray sum(std::vector{0.0F});
  check_says(fault_of(add_share, 4, sum, false),
             {"thread (1, 0, 0) reads", "thread (0, 0, 0) wrote", "no barrier between them: a race"});
}

TEST_CASE_FIXTURE(Checked, "with atomicAdd they do not, and neither do two launches") {
  const DeviceArray sum(std::vector{0.0F});
  CHECK(fault_of_blocks(add_share, 4, sum, true) == "");
  CHECK(sum.read()[0] == 10);
  CHECK(fault_of(add_share, 4, sum, true) == "");
  CHECK(fault_of(add_share, 1, sum, false) == "");
  CHECK(sum.read()[0] == 21);
}

TEST_CASE_FIXTURE(Checked, "barriers order global memory as they do shared memory") {
  const DeviceArray values(counting(64));
  for (const bool reversed : {false, true}) {
    reverse_order(reversed);
    CHECK(fault_of(pass_on, 64, values, 1, Wait::warp) == "");
    CHECK(fault_of(pass_on, 64, values, 32, Wait::block) == "");
    check_says(fault_of(pass_on, 64, values, 1, Wait::none), {"a race"});
    check_says(fault_of(pass_on, 64, values, 1, Wait::shuffle), {"writes", "read (", "a race"});
    check_says(fault_of(pass_on, 64, values, 32, Wait::warp), {"a race"});
  }
}

TEST_CASE_FIXTURE(Checked, "an atomic races with another thread's plain access") {
  const DeviceArray sum(std::vector{0.0F}), out(1);
  for (const bool reversed : {false, true}) {
    reverse_order(reversed);
    check_says(fault_of_blocks(clear_and_add, 2, sum), {"a race"});
    check_says(fault_of_blocks(add_and_read, 2, sum, out), {"a race"});
  }
}

TEST_CASE_FIXTURE(Checked, "accesses of different sizes race where they overlap") {
  const DeviceArray<float4> quads(2);
  for (const bool reversed : {false, true}) {
    reverse_order(reversed);
    check_says(fault_of_blocks(write_quad_and_byte, 2, quads, 15), {"a race"});
    CHECK(fault_of_blocks(write_quad_and_byte, 2, quads, 16) == "");
  }
}

TEST_CASE_FIXTURE(Checked, "a fence and a flag hand one block's work to another") {
  const DeviceArray shares(5), sum(1);
  const DeviceArray finished(std::vector{0U});
  CHECK(fault_of_blocks(last_block_sums, 5, shares, finished, sum, true) == "");
  CHECK(sum.read()[0] == 10);
  check_says(fault_of_blocks(last_block_sums, 5, shares, finished, sum, false),
             {"block (4, 0, 0): thread", "of block (0, 0, 0) wrote", "a race"});

  const DeviceArray turn(std::vector{0});
  CHECK(fault_of_blocks(follow_the_block_before, 3, turn, sum) == "");
  CHECK(sum.read()[0] == 13);
}

}  // namespace
}  // namespace ringlet::sim::test
