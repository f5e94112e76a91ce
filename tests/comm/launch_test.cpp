// How a program launches, and how a rank works out its place, its cores and its GPU.
#include <doctest/doctest.h>

#include <cstdlib>
#include <filesystem>

#include <ringlet/core/error.hpp>
#include <ringlet/launch/layout.hpp>
#include <ringlet/train/launch.hpp>
#include <tests/support/scratch_folder.hpp>

namespace ringlet {
namespace {

class Variables {
 public:
  Variables(std::initializer_list<std::pair<const char*, const char*>> values) : values_(values) {
    for (const auto& [name, value] : values_) setenv(name, value, 1);
  }
  ~Variables() {
    for (const auto& [name, value] : values_) unsetenv(name);
  }

 private:
  std::vector<std::pair<const char*, const char*>> values_;
};

comm::Meeting meeting() { return plan_meeting(read_placement({}), {}); }

// With one rank, since that starts no process even if the second call is let through.
TEST_CASE("a second launch is refused") {
  std::string words[] = {"comm_test", "--device=cpu", "--nproc=1"};
  char* argv[] = {words[0].data(), words[1].data(), words[2].data(), nullptr};
  int runs = 0;
  const auto body = [&](World& /*world*/) { ++runs; };
  CHECK(launch(3, argv, body) == 0);
  CHECK(launch(3, argv, body) == 1);
  CHECK(runs == 1);
}

TEST_CASE("the first host of a Slurm list") {
  CHECK(first_slurm_host("node7") == "node7");
  CHECK(first_slurm_host("gpu-a,gpu-b") == "gpu-a");
  CHECK(first_slurm_host("n[01-03,07],m5") == "n01");
  CHECK(first_slurm_host("n[07,09]") == "n07");
  CHECK(first_slurm_host("rack[2-3]-gpu[008].ib,x") == "rack2-gpu008.ib");
  CHECK_THROWS_AS(first_slurm_host("n[01-"), InputError);
}

TEST_CASE("a Slurm step meets on its first host, at a port of its own") {
  const Variables batch = {{"SLURM_PROCID", "3"}, {"SLURM_NTASKS", "4"}, {"SLURM_JOB_ID", "77"}};
  CHECK(read_placement({}).launcher == Launcher::none);

  const Variables step = {{"SLURM_STEP_NUM_TASKS", "4"},
                          {"SLURM_STEP_NUM_NODES", "2"},
                          {"SLURM_LOCALID", "1"},
                          {"SLURM_STEP_ID", "0"},
                          {"PMI_RANK", "3"},
                          {"PMI_SIZE", "4"},
                          {"SLURM_STEP_NODELIST", "n[08-09]"}};
  const comm::Meeting first = meeting();
  CHECK((first.rank == 3 && first.size == 4 && read_placement({}).local_rank == 1));
  CHECK(first.endpoint.host == "n08");
  const Variables next_step = {{"SLURM_STEP_ID", "1"}};
  CHECK(meeting().endpoint.port != first.endpoint.port);

  const Variables inner = {{"RANK", "5"}, {"WORLD_SIZE", "8"}, {"MASTER_ADDR", "[fd00::1]"}};
  CHECK((meeting().rank == 5 && meeting().endpoint.host == "fd00::1"));
}

TEST_CASE("MPICH on one host needs no address") {
  const Variables hydra = {{"PMI_RANK", "1"}, {"PMI_SIZE", "2"}, {"MPI_LOCALNRANKS", "2"}};
  CHECK((meeting().rank == 1 && meeting().endpoint.host.empty()));
}

TEST_CASE("the CPU quota is the lowest on the way to the root") {
  const ScratchFolder folder;
  const std::string& root = folder.path();
  for (const char* path : {"proc/self", "sys/fs/cgroup/pod/job", "sys/fs/cgroup/cpu"}) {
    std::filesystem::create_directories(folder / path);
  }
  CHECK(!cpu_quota(root));
  folder.write("proc/self/cgroup", "0::/pod/job\n");
  folder.write("sys/fs/cgroup/pod/job/cpu.max", "max 100000\n");
  CHECK(!cpu_quota(root));
  folder.write("sys/fs/cgroup/cpu.max", "800000 100000\n");
  folder.write("sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
  CHECK(cpu_quota(root) == 2.5);

  folder.write("proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/abc\n");
  folder.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  folder.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  CHECK(!cpu_quota(root));
  folder.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "400000\n");
  CHECK(cpu_quota(root) == 4);
}

Seat seat(const std::string& host, int local_rank, int first_core = 0, int cores = 8, const char* gpus = "") {
  Seat made{host, host, gpus, local_rank, {}};
  for (int core = first_core; core < first_core + cores; ++core) CPU_SET(core, &made.cores.affinity);
  return Seat::unpacked(made.packed());
}

TEST_CASE("cores are divided among the ranks that can run on them") {
  CHECK(Layout({seat("a", 0), seat("a", 1), seat("b", 0)}, 1).cores() == 4);
  CHECK(Layout({seat("a", 0), seat("a", 1), seat("b", 0)}, 2).cores() == 8);
  CHECK(Layout({seat("a", 0, 0, 4), seat("a", 1, 4, 4)}, 0).cores() == 4);
  Seat limited = seat("a", 0);
  limited.cores.quota = 3;
  CHECK(Layout({limited, limited}, 0).cores() == 1.5);
}

TEST_CASE("a rank's GPU follows its place on its host, never its global rank") {
  CHECK(Layout({seat("a", -1), seat("b", -1), seat("a", -1), seat("b", -1)}, 3).gpu(8) == 1);
  CHECK(Layout({seat("a", 2), seat("a", 3)}, 1).gpu(4) == 3);
  CHECK(Layout({seat("a", 0), seat("a", 0)}, 1).gpu(4) == 1);
  CHECK(Layout({seat("a", 0), seat("a", 1), seat("a", 2)}, 2).gpu(2) == 0);

  const Layout one_each({seat("a", 0, 0, 8, "4"), seat("a", 1, 0, 8, "5")}, 1);
  CHECK((one_each.gpu_rivals() == 1 && one_each.gpu(1) == 0));
}

}  // namespace
}  // namespace ringlet
