// Streams, events and graphs: late enough to show a missing wait, and as strict as CUDA about captures.
#include <cstdlib>

#include <tests/sim/fixture.hpp>

namespace ringlet::sim::test {
namespace {

__global__ void set(float* out, float value) { *out = value; }
__global__ void add(const float* in, float* out) { *out += *in; }

struct TwoStreams : Checked {
  OwnStream first, second;
  DeviceArray<> source{std::vector{0.0F}}, sum{std::vector{0.0F}};

  void produce(cudaStream_t stream, float value) const { launch(set, 1, 1, 0, stream, source, value); }
  void consume(cudaStream_t stream) const { launch(add, 1, 1, 0, stream, source, sum); }

  void begin_capture() const { must(cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal)); }

  cudaError_t end_capture_and_replay(int times) const {
    cudaGraph_t graph = nullptr;
    if (const cudaError_t status = cudaStreamEndCapture(first, &graph)) return status;
    cudaGraphExec_t executable = nullptr;
    must(cudaGraphInstantiateWithFlags(&executable, graph));
    must(cudaGraphDestroy(graph));
    for (int i = 0; i < times; ++i) must(cudaGraphLaunch(executable, first));
    return cudaGraphExecDestroy(executable);
  }
};

TEST_CASE_FIXTURE(TwoStreams, "a missing stream wait gives a wrong answer") {
  for (const bool whole_device : {false, true}) {
    produce(first, whole_device ? 2 : 1);
    must(cudaMemsetAsync(sum, 0, sizeof(float), second));
    consume(second);
    if (whole_device) must(cudaDeviceSynchronize());
    CHECK(sum.read(second)[0] == (whole_device ? 1 : 0));
    must(cudaDeviceSynchronize());
  }
}

TEST_CASE_FIXTURE(TwoStreams, "a wait covers the work before its event, and no more") {
  produce(first, 1);
  second.wait_for(first);
  produce(first, 2);
  consume(second);
  CHECK(sum.read(second)[0] == 1);
}

TEST_CASE_FIXTURE(TwoStreams, "the default stream takes turns with blocking streams only") {
  cudaStream_t blocking = nullptr;
  must(cudaStreamCreateWithFlags(&blocking, cudaStreamDefault));
  produce(blocking, 1);
  produce(first, 2);
  consume(nullptr);
  consume(blocking);
  CHECK(sum.read(blocking)[0] == 2);
  must(cudaStreamDestroy(blocking));
  CHECK(cudaStreamSynchronize(blocking) == cudaErrorInvalidResourceHandle);
}

TEST_CASE_FIXTURE(TwoStreams, "a copy reads pageable memory at once, and pinned memory late") {
  float pageable = 1, *pinned = nullptr;
  must(cudaMallocHost(&pinned, sizeof(float)));
  for (float* host : {&pageable, pinned}) {
    *host = 1;
    must(cudaMemcpyAsync(source, host, sizeof(float), cudaMemcpyHostToDevice, first));
    *host = 2;
    CHECK(source.read(first)[0] == (host == pinned ? 2 : 1));
  }
  must(cudaMemcpyAsync(pinned, sum, sizeof(float), cudaMemcpyDeviceToHost, first));
  CHECK(*pinned == 2);
  must(cudaStreamSynchronize(first));
  CHECK(*pinned == 0);
  must(cudaFreeHost(pinned));
}

TEST_CASE_FIXTURE(TwoStreams, "bad copies and allocations are refused") {
  float host[2] = {};
  CHECK(cudaMemcpy(source, host, sizeof host, cudaMemcpyHostToDevice) == cudaErrorInvalidValue);
  CHECK(cudaMemcpy(source, host, sizeof(float), cudaMemcpyDeviceToHost) == cudaErrorInvalidValue);
  CHECK(cudaMemsetAsync(host, 0, sizeof host) == cudaErrorInvalidValue);
  CHECK(cudaFree(host) == cudaErrorInvalidValue);
  void* huge = nullptr;
  CHECK(cudaMalloc(&huge, size_t{1} << 40) == cudaErrorMemoryAllocation);
}

TEST_CASE_FIXTURE(TwoStreams, "a fault is reported until it has been taken") {
  launch(set, 1, 1, 0, first, source + 1, 1);
  CHECK(cudaGetLastError() == cudaSuccess);  // it has not run yet
  CHECK(cudaStreamSynchronize(first) == cudaErrorLaunchFailure);
  CHECK(cudaStreamQuery(second) == cudaErrorLaunchFailure);
  CHECK(cudaGetLastError() == cudaErrorLaunchFailure);
  CHECK(cudaDeviceSynchronize() == cudaSuccess);
}

TEST_CASE_FIXTURE(TwoStreams, "a host that never waits loses no work") {
  produce(first, 1);
  for (int i = 0; i < 10'000; ++i) consume(first);
  CHECK(sum.read(first)[0] == 10'000);
}

TEST_CASE_FIXTURE(TwoStreams, "an event has no time until it has been waited for") {
  cudaEvent_t start = nullptr, end = nullptr;
  for (cudaEvent_t* event : {&start, &end}) {
    must(cudaEventCreate(event));
    must(cudaEventRecord(*event, first));
  }
  float milliseconds = -1;
  CHECK(cudaEventElapsedTime(&milliseconds, start, end) == cudaErrorNotReady);
  must(cudaEventSynchronize(end));
  must(cudaEventElapsedTime(&milliseconds, start, end));
  CHECK(milliseconds >= 0);
  for (cudaEvent_t event : {start, end}) must(cudaEventDestroy(event));
}

TEST_CASE_FIXTURE(TwoStreams, "a graph runs only when replayed, with the arguments that it captured") {
  for (const int replays : {0, 3}) {
    begin_capture();
    second.wait_for(first);
    produce(second, 5);
    first.wait_for(second);
    consume(first);
    must(end_capture_and_replay(replays));
    CHECK(sum.read(first)[0] == 5 * replays);
  }
}

TEST_CASE_FIXTURE(TwoStreams, "a wait that is missing inside a graph gives a wrong answer") {
  begin_capture();
  second.wait_for(first);
  produce(second, 5);
  consume(first);
  first.wait_for(second);
  must(end_capture_and_replay(1));
  CHECK(sum.read(first)[0] == 0);
}

TEST_CASE_FIXTURE(TwoStreams, "a capture refuses what CUDA refuses") {
  begin_capture();
  cudaError_t at_the_end = cudaErrorStreamCaptureInvalidated;
  SUBCASE("a stream that is never joined") {
    second.wait_for(first);
    produce(second, 1);
    at_the_end = cudaErrorStreamCaptureUnjoined;
  }
  SUBCASE("a wait by the host") { CHECK(cudaStreamSynchronize(first) == cudaErrorStreamCaptureUnsupported); }
  SUBCASE("a wait for outside work") {
    CHECK_THROWS_WITH(first.wait_for(second), doctest::Contains("outside"));
  }
  SUBCASE("an allocation") { CHECK_THROWS_WITH(DeviceArray<>(1), doctest::Contains("Relaxed")); }
  CHECK(end_capture_and_replay(1) == at_the_end);
  produce(second, 7);
  CHECK(source.read(second)[0] == 7);
}

TEST_CASE("CUDA_VISIBLE_DEVICES picks among eight GPUs") {
  const auto visible = [](const char* list) {
    list != nullptr ? setenv("CUDA_VISIBLE_DEVICES", list, 1) : unsetenv("CUDA_VISIBLE_DEVICES");
    int count = -1;
    cudaGetDeviceCount(&count);
    cudaGetLastError();
    return count;
  };
  CHECK(visible("3, 5,0") == 3);
  CHECK(visible("1,8,2") == 1);
  CHECK(visible("1,") == 1);
  for (const char* none : {"", " ", "-1", "1,1", "x"}) CHECK(visible(none) == 0);
  CHECK(visible(nullptr) == 8);
}

}  // namespace
}  // namespace ringlet::sim::test
