#include <ringlet/cuda/graph.hpp>

#include <exception>

#include <ringlet/core/error.hpp>
#include <ringlet/cuda/streams.hpp>

namespace ringlet::RINGLET_GPU {
namespace {

class GpuGraph final : public Graph {
 public:
  GpuGraph(Stream& compute, DeviceMemory& memory)
      : compute_(compute), memory_(memory), pool_(memory.begin_capture()) {}

  ~GpuGraph() override {
    if (executable_ != nullptr) cudaGraphExecDestroy(executable_);  // a replay in flight still finishes
    memory_.retire(pool_);
  }

  GpuGraph(const GpuGraph&) = delete;
  GpuGraph& operator=(const GpuGraph&) = delete;

  void record(Stream& communication, const std::function<void()>& work) {
    // The stricter modes forbid cudaMalloc, which the pool needs.
    const cudaError_t began = cudaStreamBeginCapture(native(compute_), cudaStreamCaptureModeRelaxed);
    const std::exception_ptr failure =
        began == cudaSuccess ? run_on_both_streams(communication, work) : nullptr;
    cudaGraph_t graph = nullptr;
    cudaError_t status = began == cudaSuccess ? cudaStreamEndCapture(native(compute_), &graph) : began;
    memory_.end_capture();

    if (status == cudaSuccess && !failure) {
      // Without the flag, the collectives would lose their stream's priority and take the compute stream's.
      status = cudaGraphInstantiateWithFlags(&executable_, graph, cudaGraphInstantiateFlagUseNodePriority);
    }
    if (graph != nullptr) cudaGraphDestroy(graph);
    if (failure) {
      cudaGetLastError();  // a spoiled capture is only the consequence
      std::rethrow_exception(failure);
    }
    check(status, "recording a CUDA graph");
  }

  void replay() override {
    const Waiting waiting;
    check(cudaGraphLaunch(executable_, native(compute_)), "launching a CUDA graph");
  }

 private:
  // A stream enters a capture by waiting for one that is in it, and has to be waited for before the end.
  // Returns the first exception, since the capture must be ended whatever happens.
  std::exception_ptr run_on_both_streams(Stream& communication, const std::function<void()>& work) {
    std::exception_ptr failure;
    try {
      communication.wait_for(compute_);
      work();
    } catch (...) {
      failure = std::current_exception();
    }
    try {
      compute_.wait_for(communication);
    } catch (const Error&) {
      if (!failure) failure = std::current_exception();
    }
    return failure;
  }

  Stream& compute_;
  DeviceMemory& memory_;
  DeviceMemory::Pool& pool_;
  cudaGraphExec_t executable_ = nullptr;
};

}  // namespace

std::unique_ptr<Graph> capture_graph(Stream& compute, Stream& communication, DeviceMemory& memory,
                                     const std::function<void()>& work) {
  // Replays go on the compute stream alone, so it takes over what the other still has to finish.
  compute.wait_for(communication);
  auto graph = std::make_unique<GpuGraph>(compute, memory);
  graph->record(communication, work);
  return graph;
}

}  // namespace ringlet::RINGLET_GPU
