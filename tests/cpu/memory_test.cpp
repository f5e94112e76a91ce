#include <doctest/doctest.h>

#include <cstdint>

#include <ringlet/core/error.hpp>
#include <ringlet/core/memory_limit.hpp>
#include <ringlet/cpu/memory.hpp>

namespace ringlet::cpu {
namespace {

TEST_CASE("a request beyond the machine is refused, and later ones are served") {
  Memory memory;
  CHECK_THROWS_AS(memory.allocate(2 * system_memory().capacity), OutOfMemory);
  void* small = memory.allocate(100);
  CHECK(reinterpret_cast<uintptr_t>(small) % 64 == 0);
  memory.release(small);
}

}  // namespace
}  // namespace ringlet::cpu
