// The counters on the small kernels that every CUDA textbook works through.
#include <ringlet/cuda/ptx.hpp>
#include <tests/sim/fixture.hpp>

namespace ringlet::sim::test {
namespace {

template <class T>
__global__ void gather(const T* in, T* out, int stride, int offset) {
  out[threadIdx.x] = in[threadIdx.x * stride + offset];
}

template <class T>
__global__ void read_shared(T* out, int stride) {
  out[threadIdx.x] = dynamic_shared<T>()[threadIdx.x * stride];
}

template <int kPadding>
__global__ void transpose(const float* in, float* out) {
  __shared__ float tile[32][32 + kPadding];
  for (unsigned row = threadIdx.y; row < 32; row += blockDim.y) {
    tile[row][threadIdx.x] = in[row * 32 + threadIdx.x];
  }
  __syncthreads();
  for (unsigned row = threadIdx.y; row < 32; row += blockDim.y) {
    out[blockIdx.x * 1024 + row * 32 + threadIdx.x] = tile[threadIdx.x][row];
  }
}

__global__ void load_fragments(const uint4* in, int row_stride) {
  uint4* rows = dynamic_shared<uint4>();
  cp_async<16>(rows + threadIdx.x * row_stride, in + threadIdx.x);
  cp_async_commit();
  cp_async_wait<0>();
  __syncwarp();
  uint32_t fragments[4];
  ldmatrix(fragments, rows + threadIdx.x * row_stride);
}

template <class T>
GlobalTraffic loads_of_gather(int stride, int offset = 0) {
  const DeviceArray<T> in(2048), out(32);
  return count([&] { launch(gather<T>, 1, 32, 0, nullptr, in, out, stride, offset); }).global_loads;
}

template <class T>
int64_t conflicts_at(int stride) {
  const DeviceArray<T> out(32);
  const Counters counters = count([&] { launch(read_shared<T>, 1, 32, 32 << 10, nullptr, out, stride); });
  CHECK(counters.shared_loads.requests == 1);
  return counters.shared_loads.bank_conflicts;
}

TEST_CASE("sectors per request") {
  CHECK(loads_of_gather<float>(1).requests == 1);
  CHECK(loads_of_gather<float>(1).sectors_per_request() == 4);
  CHECK(loads_of_gather<float>(1).efficiency() == 1);
  CHECK(loads_of_gather<float>(1, 1).sectors == 5);
  CHECK(loads_of_gather<float>(2).sectors == 8);
  CHECK(loads_of_gather<float>(2).efficiency() == 0.5);
  CHECK(loads_of_gather<float>(32).sectors == 32);
  CHECK(loads_of_gather<float>(0).sectors == 1);
  CHECK(loads_of_gather<float>(0).bytes == 4);
  CHECK(loads_of_gather<unsigned char>(1).sectors == 1);
  CHECK(loads_of_gather<float4>(1).requests == 1);
  CHECK(loads_of_gather<float4>(1).bytes_moved() == 512);
}

TEST_CASE("a stride of s words conflicts gcd(s, 32) ways") {
  for (int stride = 1; stride <= 33; ++stride) CHECK(conflicts_at<float>(stride) == std::gcd(stride, 32) - 1);
  CHECK(conflicts_at<float>(0) == 0);  // a broadcast
  CHECK(conflicts_at<unsigned char>(1) == 0);
}

TEST_CASE("wide accesses conflict only within a half or a quarter of the warp") {
  CHECK(conflicts_at<float2>(1) == 0);
  CHECK(conflicts_at<float2>(2) == 2);
  CHECK(conflicts_at<float4>(1) == 0);
  CHECK(conflicts_at<float4>(8) == 4 * 7);
  CHECK(conflicts_at<float4>(9) == 0);
}

TEST_CASE_FIXTURE(Checked, "one column of padding cures the transpose") {
  const DeviceArray in(counting(1024)), out(3 * 1024);
  const Counters plain = count([&] { launch(transpose<0>, 3, {32, 8}, 0, nullptr, in, out); });
  CHECK(plain.launches == 1);
  CHECK(plain.barriers == 3);
  CHECK(plain.global_loads.requests == 3 * 32);
  CHECK(plain.global_loads.bytes_moved() == 3 * 4096);
  CHECK(plain.global_stores.bytes_moved() == 3 * 4096);
  CHECK(plain.shared_stores.bank_conflicts == 0);
  CHECK(plain.shared_loads.bank_conflicts == 3 * 32 * 31);

  const Counters padded = count([&] { launch(transpose<1>, 1, {32, 8}, 0, nullptr, in, out); });
  CHECK(padded.shared_loads.requests == 32);
  CHECK(padded.shared_loads.bank_conflicts == 0);
  CHECK(out.read()[1] == 32);
}

TEST_CASE("cp.async and ldmatrix count as wide accesses") {
  const DeviceArray<uint4> in(32);
  for (const int row_stride : {8, 9}) {
    const Counters counters = count([&] { launch(load_fragments, 1, 32, 8 << 10, nullptr, in, row_stride); });
    CHECK(counters.global_loads.sectors_per_request() == 16);
    CHECK(counters.shared_stores.requests == 1);
    CHECK(counters.shared_loads.requests == 1);
    CHECK(counters.shared_loads.bank_conflicts == (row_stride == 8 ? 4 * 7 : 0));
  }
}

}  // namespace
}  // namespace ringlet::sim::test
