// What the tests of the GPU Backend share.
#pragma once

#include <doctest/doctest.h>

#include <functional>
#include <string>
#include <vector>

#include <ringlet/core/error.hpp>
#include <ringlet/core/scratch.hpp>
#include <ringlet/cuda/devices.hpp>

namespace ringlet {

using Floats = std::vector<float>;

// Runs `test` on a new backend of the suite's device, if the machine has one.
void on_gpu(const std::function<void(Backend&)>& test);

inline Floats read_back(Backend& gpu, const float* device, size_t count) {
  Floats values(count);
  gpu.download(values.data(), device, count * sizeof(float));
  return values;
}

// The message of the `Kind` that `work` throws, or nothing if it returns.
template <class Kind = Error>
std::string message_of(const std::function<void()>& work) {
  try {
    work();
  } catch (const Kind& error) {
    return error.what();
  }
  return "";
}

inline void check_mentions(const std::string& message, const std::string& part) {
  CHECK_MESSAGE(message.find(part) != std::string::npos, "'", message, "' lacks '", part, "'");
}

}  // namespace ringlet
