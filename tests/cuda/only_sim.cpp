// The suite on the simulator, and the tests that need a GPU of their own making.
#include <cstdlib>

#include <ringlet/core/ops.hpp>
#include <ringlet/cuda/sim/control.hpp>
#include <tests/cuda/support.hpp>

namespace ringlet {

void on_gpu(const std::function<void(Backend&)>& test) { test(*sim::make_backend({.sim_checks = true})); }

TEST_CASE("a GPU without tensor cores refuses their precisions, and takes fp32") {
  sim::set_compute_capability(75);
  for (const Precision precision : {Precision::tf32, Precision::bf16}) {
    const std::string message = message_of<InputError>([&] { sim::make_backend({.precision = precision}); });
    check_mentions(message, "needs the tensor cores of sm_80 or newer, and GPU 0 is sm_75: use fp32");
  }
  check_mentions(sim::make_backend({})->description(), "(sm_75), own kernels, fp32");
  sim::set_compute_capability(90);
}

TEST_CASE("a kernel's fault is thrown by the next wait") {
  on_gpu([](Backend& gpu) {
    const Scratch<float> block(gpu, 10);
    const std::string message = message_of([&] {
      gpu.fill(block.data(), 11, 1);
      gpu.compute_stream().synchronize();
    });
    check_mentions(message, "waiting for the GPU");
    check_mentions(message, "fill_kernel");
  });
}

TEST_CASE("maps and reductions are coalesced in any layout") {
  on_gpu([](Backend& gpu) {
    const BackendScope scope(gpu);
    const Tensor x = Tensor::zeros({3, 128, 96}), y = Tensor::zeros({3, 96, 128}), row = Tensor::zeros({96});
    const Tensor turned = permute(x, {0, 2, 1}), inner = slice(x, 2, 32);
    const std::vector<std::function<Tensor()>> ops = {
        [&] { return contiguous(turned); }, [&] { return y + turned; },
        [&] { return exp(turned); },        [&] { return x * row; },
        [&] { return inner * inner; },      [&] { return sum(x, 1); },
        [&] { return sum(x, 2); },          [&] { return amax(turned, 2); },
        [&] { return sum(inner, {0, 1}); }};
    for (size_t i = 0; i < ops.size(); ++i) {
      CAPTURE(i);
      const sim::Counters counters = sim::count([&] { ops[i](); });
      const auto &loads = counters.global_loads, &stores = counters.global_stores;
      CHECK(loads.bytes + stores.bytes >
            0.9 * static_cast<double>(loads.bytes_moved() + stores.bytes_moved()));
      CHECK(counters.shared_loads.bank_conflicts + counters.shared_stores.bank_conflicts == 0);
    }
  });
}

TEST_CASE("memory goes back to the GPU on trim, and when a graph ends") {
  on_gpu([](Backend& gpu) {
    const auto use_memory = [&] { gpu.release(gpu.allocate(size_t{5} << 20)); };
    const size_t at_first = gpu.available_bytes();
    use_memory();
    CHECK(gpu.available_bytes() < at_first);
    gpu.trim();
    CHECK(gpu.available_bytes() == at_first);

    auto graph = gpu.capture(use_memory);
    gpu.trim();
    CHECK(gpu.available_bytes() < at_first);
    graph.reset();
    CHECK(gpu.available_bytes() == at_first);
  });
}

TEST_CASE("under compute-sanitizer each block is a cudaMalloc of its own") {
  for (const char* name : {"RINGLET_NO_GPU_CACHE", "NV_SANITIZER_INJECTION_PORT_BASE"}) {
    setenv(name, "1", 1);
    on_gpu([](Backend& gpu) {
      const size_t at_first = gpu.available_bytes();
      void* block = gpu.allocate(1000);
      CHECK(at_first - gpu.available_bytes() >= 1000);
      CHECK(at_first - gpu.available_bytes() < 100'000);  // a cache would take 2 MiB
      gpu.release(block);
      CHECK(gpu.available_bytes() == at_first);
    });
    unsetenv(name);
  }
}

}  // namespace ringlet
