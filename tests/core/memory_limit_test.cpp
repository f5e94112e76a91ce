#include <doctest/doctest.h>
#include <sys/resource.h>

#include <ringlet/core/memory_limit.hpp>
#include <tests/support/scratch_folder.hpp>

namespace ringlet {
namespace {

struct FakeSystem {
  FakeSystem() { write("proc/meminfo", "MemTotal: 1000 kB\nMemAvailable: 600 kB\nSwapTotal: 0 kB\n"); }
  void write(const std::filesystem::path& name, std::string_view content) const {
    std::filesystem::create_directories(root / name.parent_path().string());
    root.write(name, content);
  }
  SystemMemory memory() const { return system_memory(root.path()); }
  ScratchFolder root;
};

TEST_CASE_FIXTURE(FakeSystem, "without a control group the machine sets the limit") {
  CHECK(memory().capacity == 1000 * 1024);
  CHECK(memory().available == 600 * 1024);
}

TEST_CASE_FIXTURE(FakeSystem, "a parent group's limit binds, and its caches count as free") {
  write("proc/self/cgroup", "0::/pod/job\n");
  write("sys/fs/cgroup/pod/job/memory.max", "max\n");
  write("sys/fs/cgroup/pod/memory.max", "5000\n");
  write("sys/fs/cgroup/pod/memory.current", "4000\n");
  write("sys/fs/cgroup/pod/memory.stat",
        "anon 3700\ninactive_file 200\nactive_file 100\nslab_reclaimable 50\n");
  CHECK(memory().capacity == 5000);
  CHECK(memory().available == 1350);
}

TEST_CASE_FIXTURE(FakeSystem, "a container with version 1 groups sees its own at the top") {
  write("proc/self/cgroup", "5:cpu:/box\n4:memory:/box\n");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "5000\n");
  write("sys/fs/cgroup/memory/memory.usage_in_bytes", "6000\n");
  CHECK(memory().capacity == 5000);
  CHECK(memory().available == 0);
}

TEST_CASE_FIXTURE(FakeSystem, "the machine's swap counts only as far as the container may use it") {
  write("proc/meminfo", "MemTotal: 1000 kB\nMemAvailable: 600 kB\nSwapTotal: 100 kB\nSwapFree: 100 kB\n");
  write("proc/self/cgroup", "0::/\n");
  write("sys/fs/cgroup/memory.max", "5000\n");
  CHECK(memory().capacity == 5000 + 100 * 1024);
  write("sys/fs/cgroup/memory.swap.max", "300\n");
  write("sys/fs/cgroup/memory.swap.current", "100\n");
  CHECK(memory().capacity == 5300);
  CHECK(memory().available == 5200);

  write("proc/self/cgroup", "4:memory:/\n");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "5000\n");
  write("sys/fs/cgroup/memory/memory.memsw.limit_in_bytes", "7000\n");
  CHECK(memory().capacity == 7000);
}

TEST_CASE_FIXTURE(FakeSystem, "a rank has what is left of its share") {
  write("proc/self/status", "RssAnon: 50 kB\n");
  CHECK(spare_memory(root.path()) == 600 * 1024);
  share_memory_among(4);
  CHECK(spare_memory(root.path()) == 200 * 1024);
  CHECK_THROWS_WITH(require_memory(1e30, "--batch-size"), doctest::Contains("each of the 4 ranks"));
  share_memory_among(1);
}

#ifdef __SANITIZE_ADDRESS__
constexpr bool kNeedsAllAddresses = true;
#else
constexpr bool kNeedsAllAddresses = false;
#endif

TEST_CASE("a limit on the address space binds, and the refusal names the file and the size" *
          doctest::skip(kNeedsAllAddresses)) {
  rlimit before{};
  getrlimit(RLIMIT_AS, &before);
  CHECK_NOTHROW(require_memory(64 << 20, "big.gz"));
  const rlimit tight{32 << 20, before.rlim_max};
  setrlimit(RLIMIT_AS, &tight);
  const size_t spare = spare_memory();
  setrlimit(RLIMIT_AS, &before);
  CHECK(spare < 32 << 20);
  CHECK_THROWS_WITH_AS(require_memory(0x1p50, "big.gz"), doctest::Contains("big.gz needs 1024 TiB of memory"),
                       InputError);
  CHECK(size_text(3.25 * (1 << 30)) == "3.2 GiB");
}

}  // namespace
}  // namespace ringlet
