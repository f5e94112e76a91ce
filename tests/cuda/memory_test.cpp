// Device memory, copies, and the order between the two streams.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <deque>
#include <limits>
#include <numeric>
#include <random>

#include <ringlet/cuda/streams.hpp>
#include <tests/cuda/support.hpp>

namespace ringlet::RINGLET_GPU {
namespace {

constexpr size_t kMiB = size_t{1} << 20;

TEST_CASE("blocks are aligned for the vendor's libraries, and a released one is used again") {
  on_gpu([](Backend& gpu) {
    for (const size_t bytes : {size_t{0}, size_t{1}, size_t{1000}, 3 * kMiB}) {
      void* first = gpu.allocate(bytes);
      void* second = gpu.allocate(bytes);
      CHECK(first != second);
      CHECK(reinterpret_cast<uintptr_t>(second) % 256 == 0);
      gpu.release(second);
      void* third = gpu.allocate(bytes);
      CHECK(third == second);
      gpu.release(third);
      gpu.release(first);
    }
  });
}

TEST_CASE("blocks that come and go while their kernels are still queued keep their values") {
  on_gpu([](Backend& gpu) {
    constexpr int kRounds = 200;
    std::mt19937 random(1);
    const Scratch<float> sums(gpu, kRounds);
    Floats expected;
    std::deque<Scratch<float>> alive;
    for (int round = 0; round < kRounds; ++round) {
      const int64_t count = 1 + random() % 700;
      float* block = alive.emplace_back(gpu, count).data();
      gpu.fill(block, count, round);
      if (random() % 2 == 0 && alive.size() > 1) alive.pop_front();
      gpu.reduce({.x = block, .out = sums.data() + round, .length = count});
      if (random() % 2 == 0) alive.pop_back();
      expected.push_back(round * count);
    }
    CHECK(read_back(gpu, sums.data(), kRounds) == expected);
  });
}

TEST_CASE("a block that the communication stream reads can be reused once compute has waited") {
  on_gpu([](Backend& gpu) {
    constexpr size_t kCount = 5000;
    const Scratch<float> received(gpu, kCount);
    const float* address = nullptr;
    {
      const Scratch<float> sent(gpu, kCount);
      address = sent.data();
      gpu.fill(sent.data(), kCount, 3);
      gpu.communication_stream().wait_for(gpu.compute_stream());
      check(cudaMemcpyAsync(received.data(), sent.data(), kCount * sizeof(float), cudaMemcpyDeviceToDevice,
                            native(gpu.communication_stream())),
            "copying");
      gpu.compute_stream().wait_for(gpu.communication_stream());
    }
    const Scratch<float> next(gpu, kCount);
    REQUIRE(next.data() == address);
    gpu.fill(next.data(), kCount, 4);
    CHECK(read_back(gpu, received.data(), kCount) == Floats(kCount, 3));
  });
}

TEST_CASE("the host may overwrite what it has just uploaded") {
  on_gpu([](Backend& gpu) {
    // Sizes that share a pinned chunk, straddle two, and fill several.
    for (const size_t count : {size_t{0}, size_t{1}, size_t{777}, kMiB - 3, 2 * kMiB + 5}) {
      const Scratch<float> first(gpu, count), second(gpu, count);
      Floats host(count), expected(count);
      std::iota(expected.begin(), expected.end(), 1.0F);
      host = expected;
      gpu.upload(first.data(), host.data(), count * sizeof(float));
      std::ranges::fill(host, -1.0F);
      gpu.upload(second.data(), host.data(), count * sizeof(float));
      CHECK((read_back(gpu, first.data(), count) == expected));
      CHECK((read_back(gpu, second.data(), count) == host));
    }
  });
}

TEST_CASE("uploads that lap the ring of pinned memory all arrive") {
  on_gpu([](Backend& gpu) {
    constexpr int kUploads = 70;  // of a chunk each, with no wait between them
    const Scratch<float> target(gpu, kMiB), firsts(gpu, kUploads);
    Floats host(kMiB), expected;
    for (int index = 0; index < kUploads; ++index) {
      host[0] = expected.emplace_back(index);
      gpu.upload(target.data(), host.data(), kMiB * sizeof(float));
      gpu.copy(firsts.data() + index, target.data(), sizeof(float));
    }
    CHECK(read_back(gpu, firsts.data(), kUploads) == expected);
  });
}

TEST_CASE("a queued download holds the values of its place in the stream") {
  on_gpu([](Backend& gpu) {
    const Scratch<float> value(gpu, 1);
    const std::shared_ptr<void> pinned = gpu.allocate_pinned(sizeof(float));
    const std::unique_ptr<Event> before = gpu.make_event(), arrived = gpu.make_event();
    before->record(gpu.compute_stream());
    gpu.fill(value.data(), 1, 5);
    gpu.download_later(pinned.get(), value.data(), sizeof(float));
    arrived->record(gpu.compute_stream());
    gpu.fill(value.data(), 1, 6);
    arrived->synchronize();
    CHECK(*static_cast<const float*>(pinned.get()) == 5);
    CHECK(arrived->seconds_since(*before) >= 0);
  });
}

TEST_CASE("running out of memory names the size, and leaves the GPU fit for use") {
  on_gpu([](Backend& gpu) {
    const Scratch<float> kept(gpu, 10);
    gpu.fill(kept.data(), 10, 2);
    check_mentions(message_of<OutOfMemory>([&] { gpu.allocate(4 * kMiB * kMiB); }), "asked for 419430");
    check_mentions(message_of<OutOfMemory>([&] { gpu.allocate(std::numeric_limits<size_t>::max()); }),
                   "out of memory");
    gpu.map(Map::over_row(10, kept.data(), Formula::multiply_add, Strided::row(kept.data()),
                          Strided::constant(2), Strided::constant(1)));
    CHECK(read_back(gpu, kept.data(), 10) == Floats(10, 5));
  });
}

TEST_CASE("without the cache, a graph keeps the blocks that it uses") {
  setenv("RINGLET_NO_GPU_CACHE", "1", 1);
  on_gpu([](Backend& gpu) {
    const Scratch<float> sum(gpu, 1);
    auto older = std::make_unique<Scratch<float>>(gpu, 10);
    gpu.fill(older->data(), 10, 2);
    const auto graph = gpu.capture([&] {
      const Scratch<float> doubled(gpu, 10);
      gpu.map(Map::over_row(10, doubled.data(), Formula::multiply_add, Strided::row(older->data()),
                            Strided::constant(2), Strided::constant(0)));
      gpu.reduce({.x = doubled.data(), .out = sum.data(), .length = 10});
      older.reset();
    });
    graph->replay();
    CHECK(read_back(gpu, sum.data(), 1)[0] == 40);
    check_mentions(message_of<OutOfMemory>([&] { gpu.allocate(4 * kMiB * kMiB); }), "asked for 4194304 MiB");
  });
  unsetenv("RINGLET_NO_GPU_CACHE");
}

// The GPU check runs these two under compute-sanitizer, which has to object.
TEST_CASE("planted for memcheck" * doctest::skip()) {
  on_gpu([](Backend& gpu) {
    const Scratch<float> block(gpu, 10);
    gpu.fill(block.data(), 11, 1);
    gpu.compute_stream().synchronize();
  });
}

TEST_CASE("planted for initcheck" * doctest::skip()) {
  on_gpu([](Backend& gpu) {
    gpu.fill(Scratch<float>(gpu, 10).data(), 10, 1);
    const Scratch<float> unwritten(gpu, 10);
    gpu.map(Map::over_row(10, unwritten.data(), Formula::multiply_add, Strided::row(unwritten.data()),
                          Strided::constant(2), Strided::constant(0)));
    gpu.compute_stream().synchronize();
  });
}

}  // namespace
}  // namespace ringlet::RINGLET_GPU
