// Recording work as a graph, and the memory that a graph owns.
#include <optional>
#include <stdexcept>

#include <ringlet/cuda/streams.hpp>
#include <tests/cuda/support.hpp>

namespace ringlet::RINGLET_GPU {
namespace {

constexpr size_t kCount = 300;

// Zeros on the device, which the tests' graphs add to.
class Total : public Scratch<float> {
 public:
  explicit Total(Backend& gpu) : Scratch(gpu, kCount), gpu_(gpu) { gpu.fill(data(), kCount, 0); }

  void add(const float* values) const {
    gpu_.map(Map::over_row(kCount, data(), Formula::add, Strided::row(data()), Strided::row(values)));
  }
  void add_through_temporary(float value) const {
    const Scratch<float> temporary(gpu_, kCount);
    gpu_.fill(temporary.data(), kCount, value);
    add(temporary.data());
  }
  bool is(float value) const { return read_back(gpu_, data(), kCount) == Floats(kCount, value); }

 private:
  Backend& gpu_;
};

TEST_CASE("a graph runs only when replayed, and reads device memory as it is then") {
  on_gpu([](Backend& gpu) {
    const Total total(gpu);
    const Scratch<float> factor(gpu, 1);
    const auto graph = gpu.capture([&] {
      const Scratch<float> step(gpu, kCount);
      gpu.map(Map::over_row(kCount, step.data(), Formula::multiply, {factor.data()}, Strided::constant(10)));
      total.add(step.data());
    });
    CHECK(total.is(0));
    for (const float value : {1.0F, 2.0F, 4.0F}) {
      gpu.upload(factor.data(), &value, sizeof value);
      graph->replay();
    }
    CHECK(total.is(70));
  });
}

TEST_CASE("a replay leaves alone what was allocated after the capture") {
  on_gpu([](Backend& gpu) {
    const Total total(gpu);
    const auto ones = gpu.capture([&] { total.add_through_temporary(1); });
    const auto tens = gpu.capture([&] { total.add_through_temporary(10); });
    const Total later(gpu);
    ones->replay();
    total.add_through_temporary(100);
    tens->replay();
    ones->replay();
    CHECK(total.is(112));
    CHECK(later.is(0));
  });
}

TEST_CASE("an older block that is released during the capture stays the graph's") {
  on_gpu([](Backend& gpu) {
    const Total total(gpu);
    std::optional<Scratch<float>> older(std::in_place, gpu, kCount);
    const float* address = older->data();
    gpu.fill(older->data(), kCount, 7);
    auto graph = gpu.capture([&] {
      total.add(address);
      older.reset();
    });
    const Total later(gpu);
    graph->replay();
    CHECK(total.is(7));

    graph.reset();
    CHECK(Scratch<float>(gpu, kCount).data() == address);
  });
}

TEST_CASE("a result made in the capture outlives its graph, even with a replay in flight") {
  on_gpu([](Backend& gpu) {
    std::optional<Total> result;
    auto graph = gpu.capture([&] { result.emplace(gpu).add_through_temporary(3); });
    graph->replay();
    graph.reset();
    gpu.trim();
    CHECK(result->is(3));
  });
}

TEST_CASE("a graph holds the communication stream's work, and ends only after it") {
  on_gpu([](Backend& gpu) {
    const Total total(gpu), received(gpu);
    const auto graph = gpu.capture([&] {
      total.add_through_temporary(1);
      gpu.communication_stream().wait_for(gpu.compute_stream());
      check(cudaMemcpyAsync(received.data(), total.data(), kCount * sizeof(float), cudaMemcpyDeviceToDevice,
                            native(gpu.communication_stream())),
            "copying");
    });
    graph->replay();
    graph->replay();
    CHECK(received.is(2));
  });
}

TEST_CASE("a graph of nothing replays") {
  on_gpu([](Backend& gpu) {
    const Total total(gpu);
    gpu.capture([&] { gpu.fill(total.data(), 0, 1); })->replay();
    CHECK(total.is(0));
  });
}

TEST_CASE("a capture that fails runs nothing, says why, and leaves the GPU fit for use") {
  on_gpu([](Backend& gpu) {
    const Total total(gpu);
    const auto failure_of = [&](const std::function<void()>& fault) {
      return message_of<std::exception>([&] {
        gpu.capture([&] {
          total.add_through_temporary(100);
          fault();
        });
      });
    };
    float host = 0;
    check_mentions(failure_of([&] { gpu.upload(total.data(), &host, sizeof host); }), "an upload cannot");
    check_mentions(failure_of([&] { gpu.download(&host, total.data(), sizeof host); }), "a download cannot");
    check_mentions(failure_of([&] { gpu.capture([] {}); }), "another capture cannot");
    check_mentions(failure_of([&] { gpu.compute_stream().synchronize(); }), "waiting for the GPU");
    check_mentions(failure_of([&] { gpu.allocate(size_t{1} << 42); }), "--no-graph");
    check_mentions(failure_of([] { throw std::logic_error("the user's own"); }), "the user's own");

    total.add_through_temporary(1);
    gpu.capture([&] { total.add_through_temporary(2); })->replay();
    gpu.communication_stream().synchronize();
    CHECK(total.is(3));
  });
}

}  // namespace
}  // namespace ringlet::RINGLET_GPU
