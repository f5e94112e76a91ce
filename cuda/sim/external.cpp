#include <ringlet/cuda/sim/external.hpp>

#include <ringlet/core/error.hpp>
#include <ringlet/cuda/runtime.hpp>
#include <ringlet/cuda/sim/global_memory.hpp>
#include <ringlet/cuda/sim/streams.hpp>

namespace ringlet::sim {
namespace {

using State = GlobalMemory::State;

class Simulator final : public External {
 public:
  void queue(void* stream, std::function<void()> work) override {
    check(submit(static_cast<cudaStream_t>(stream), std::move(work)), "queuing work");
  }

  void queue_collective(void* stream, std::function<bool()> attempt) override {
    check(submit(static_cast<cudaStream_t>(stream),
                 Work{.attempt = std::move(attempt), .involves_peers = true}),
          "queuing a collective");
  }

  void attend_to_peers() override { sim::attend_to_peers(); }
  void synchronize() override { check(finish_all("a library"), "waiting for the device"); }
  bool is_capturing(void* stream) override { return sim::is_capturing(static_cast<cudaStream_t>(stream)); }
  int physical_gpu() override { return sim::physical_gpu(); }

  bool is_device_memory(const void* start, size_t bytes) override {
    const Lock lock = lock_simulator();
    return the<GlobalMemory>().segments().hold(start, bytes);
  }

  void reads(const char* who, const void* start, size_t bytes) override {
    if (state_within_bounds(who, "reads", start, bytes) == State::written) return;
    fail("{} reads {} bytes, some of them unwritten, {}", who, bytes, the<GlobalMemory>().locate(start));
  }

  void writes(const char* who, void* start, size_t bytes) override {
    if (state_within_bounds(who, "writes", start, bytes) == State::written) return;
    the<GlobalMemory>().mark(start, bytes, State::written);
  }

 private:
  State state_within_bounds(const char* who, const char* verb, const void* start, size_t bytes) {
    if (bytes == 0) return State::written;
    if (!is_device_memory(start, bytes)) fail("{} {} {} bytes that are not device memory", who, verb, bytes);
    const State state = the<GlobalMemory>().worst_state(start, bytes);
    if (state != State::unallocated) return state;
    fail("{} {} {} bytes out of bounds, starting {}", who, verb, bytes, the<GlobalMemory>().locate(start));
  }
};

}  // namespace
}  // namespace ringlet::sim

ringlet::sim::External* ringlet_sim_external() { return &ringlet::sim::the<ringlet::sim::Simulator>(); }
