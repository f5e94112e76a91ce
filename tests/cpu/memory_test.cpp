#include <doctest/doctest.h>

#include <ringlet/cpu/memory.hpp>
#include <tests/support/scratch_folder.hpp>

namespace ringlet::cpu {
namespace {

struct FakeSystem {
  FakeSystem() { write("proc/meminfo", "MemTotal: 1000 kB\nMemAvailable: 600 kB\nSwapTotal: 0 kB\n"); }
  void write(const std::filesystem::path& name, std::string_view content) const {
    std::filesystem::create_directories(root / name.parent_path().string());
    root.write(name, content);
  }
  ScratchFolder root;
};

TEST_CASE_FIXTURE(FakeSystem, "without a control group the machine sets the limit") {
  CHECK(system_memory(root.path()).capacity == 1000 * 1024);
  CHECK(system_memory(root.path()).available == 600 * 1024);
}

TEST_CASE_FIXTURE(FakeSystem, "a parent group's limit binds, and its page cache counts as free") {
  write("proc/self/cgroup", "0::/pod/job\n");
  write("sys/fs/cgroup/pod/job/memory.max", "max\n");
  write("sys/fs/cgroup/pod/memory.max", "5000\n");
  write("sys/fs/cgroup/pod/memory.current", "4000\n");
  write("sys/fs/cgroup/pod/memory.stat", "anon 3700\ninactive_file 200\nactive_file 100\n");
  CHECK(system_memory(root.path()).capacity == 5000);
  CHECK(system_memory(root.path()).available == 1300);
}

TEST_CASE_FIXTURE(FakeSystem, "a container with version 1 groups sees its own at the top") {
  write("proc/self/cgroup", "5:cpu:/box\n4:memory:/box\n");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "5000\n");
  write("sys/fs/cgroup/memory/memory.usage_in_bytes", "6000\n");
  CHECK(system_memory(root.path()).capacity == 5000);
  CHECK(system_memory(root.path()).available == 0);
}

TEST_CASE("a request beyond the machine is refused, and later ones are served") {
  Memory memory;
  CHECK_THROWS_AS(memory.allocate(2 * system_memory().capacity), OutOfMemory);
  void* small = memory.allocate(100);
  CHECK(reinterpret_cast<uintptr_t>(small) % 64 == 0);
  memory.release(small);
}

}  // namespace
}  // namespace ringlet::cpu
