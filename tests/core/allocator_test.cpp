#include <doctest/doctest.h>

#include <cstdlib>
#include <map>

#include <ringlet/core/allocator.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/core/random.hpp>

using namespace ringlet;

namespace {

struct CountedSystem {
  size_t limit = size_t{1} << 30, held = 0;
  int requests = 0;
  CachingAllocator allocator{{[this](size_t bytes) -> void* {
                                if (bytes > limit - held) return nullptr;
                                held += bytes;
                                ++requests;
                                return std::aligned_alloc(64, bytes);
                              },
                              [this](void* segment, size_t bytes) {
                                held -= bytes;
                                std::free(segment);
                              }}};
};

}  // namespace

TEST_CASE_FIXTURE(CountedSystem, "live blocks are aligned and never overlap, and all memory comes back") {
  Random random({1});
  std::map<char*, size_t> live;
  for (int round = 0; round < 3000; ++round) {
    if (!live.empty() && random.below(2) == 0) {
      const auto victim = std::next(live.begin(), random.below(std::ssize(live)));
      allocator.release(victim->first);
      live.erase(victim);
      continue;
    }
    const auto bytes = static_cast<size_t>(1 + random.below(int64_t{1} << random.below(23)));
    auto* start = static_cast<char*>(allocator.allocate(bytes));
    REQUIRE(reinterpret_cast<uintptr_t>(start) % 64 == 0);
    const auto [block, is_new] = live.emplace(start, bytes);
    REQUIRE(is_new);
    if (block != live.begin()) REQUIRE(std::prev(block)->first + std::prev(block)->second - start <= 0);
    if (std::next(block) != live.end()) REQUIRE(start + bytes - std::next(block)->first <= 0);
  }
  for (const auto& [start, bytes] : live) allocator.release(start);
  allocator.trim();
  CHECK(held == 0);
}

TEST_CASE_FIXTURE(CountedSystem, "a repeated pattern asks the system for nothing more") {
  const auto step = [&] {
    void* blocks[] = {allocator.allocate(100), allocator.allocate(5 << 20), allocator.allocate(3 << 20)};
    for (void* block : blocks) allocator.release(block);
  };
  step();
  const int after_first = requests;
  for (int round = 0; round < 10; ++round) step();
  CHECK(requests == after_first);
}

TEST_CASE("growing batches need little more memory than shrinking ones") {
  const auto peak = [](bool growing) {
    CountedSystem system;
    size_t most = 0;
    for (size_t step = 1; step <= 30; ++step) {
      const size_t rows = growing ? step : 31 - step;
      std::vector<void*> blocks;
      // A transformer's layers, then its logits.
      for (int layer = 0; layer < 6; ++layer) {
        for (const size_t row_bytes : {100, 50'000, 150'000, 200'000}) {
          blocks.push_back(system.allocator.allocate(rows * row_bytes));
        }
      }
      blocks.push_back(system.allocator.allocate(rows * 2'000'000));
      most = std::max(most, system.held);
      for (void* block : blocks) system.allocator.release(block);
    }
    return most;
  };
  CHECK(2 * peak(true) < 3 * peak(false));
}

TEST_CASE_FIXTURE(CountedSystem, "cached memory is given up before the allocator gives up") {
  limit = 10 << 20;
  allocator.release(allocator.allocate(6 << 20));
  CHECK(allocator.allocate(8 << 20) != nullptr);
  CHECK_THROWS_WITH_AS(allocator.allocate(4 << 20),
                       "out of memory: asked for 4.0 MiB with 8.0 MiB already in use", OutOfMemory);
}
