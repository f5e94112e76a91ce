// Records the work of both streams as a CUDA graph, which one call then launches whole.
#pragma once

#include <functional>
#include <memory>

#include <ringlet/core/stream.hpp>
#include <ringlet/cuda/memory.hpp>

namespace ringlet::RINGLET_GPU {

// If `work` throws, nothing that it queued will run, and the streams and the memory are fit for use.
std::unique_ptr<Graph> capture_graph(Stream& compute, Stream& communication, DeviceMemory& memory,
                                     const std::function<void()>& work);

}  // namespace ringlet::RINGLET_GPU
