// The double of NCCL, between real processes: it has to give NCCL's results, and to refuse what NCCL forbids.
#include <nccl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <functional>

#include <ringlet/core/error.hpp>
#include <ringlet/core/shared_library.hpp>
#include <tests/sim/fixture.hpp>

#define NCCL(name) library().function<decltype(name)>(#name)

namespace ringlet::sim::test {
namespace {

const SharedLibrary& library() {
  static const SharedLibrary loaded(RINGLET_NCCL_DOUBLE, "");
  return loaded;
}

void expect(bool holds, int line = __builtin_LINE()) {
  if (!holds) fail("the expectation of line {} failed", line);
}

struct Rank {
  int rank, size;
  ncclUniqueId id;
  ncclComm_t communicator = nullptr;
  OwnStream stream;

  ncclResult_t connect(int gpu) {
    must(cudaSetDevice(gpu));
    return NCCL(ncclCommInitRank)(&communicator, size, id, rank);
  }

  // Rank r has r + 1 times 0, 1, 2, …
  std::vector<float> share(size_t count, int of_rank) const {
    std::vector<float> values = counting(count);
    for (float& value : values) value *= static_cast<float>(of_rank + 1);
    return values;
  }
  std::vector<float> share(size_t count) const { return share(count, rank); }
  std::vector<float> total(size_t count) const { return share(count, size * (size + 1) / 2 - 1); }

  ncclResult_t sum(float* values, size_t count, cudaStream_t on) const {
    return NCCL(ncclAllReduce)(values, values, count, ncclFloat, ncclSum, communicator, handle(on));
  }
  static ::cudaStream_t handle(cudaStream_t on) { return reinterpret_cast<::cudaStream_t>(on); }
};

// Returns what the ranks printed. Each has to return from `body`, or else to die of `due_signal`.
std::string run_ranks(int size, const std::function<void(Rank&)>& body, int due_signal = 0) {
  ncclUniqueId id{};
  REQUIRE(NCCL(ncclGetUniqueId)(&id) == ncclSuccess);
  int ends[2];
  REQUIRE(pipe(ends) == 0);
  for (int rank = 0; rank < size; ++rank) {
    if (fork() != 0) continue;
    dup2(ends[1], STDERR_FILENO);
    std::signal(SIGABRT, SIG_DFL);  // doctest's handler would report for the parent
    const rlimit no_core{};
    setrlimit(RLIMIT_CORE, &no_core);
    alarm(120);  // a rank whose peer has failed would wait for ever
    try {
      enable_checks(true);
      Rank own{rank, size, id};
      body(own);
    } catch (const std::exception& error) {
      std::fprintf(stderr, "%s\n", error.what());
      _exit(1);
    }
    _exit(0);
  }
  close(ends[1]);
  std::string said;
  for (char letter = 0; read(ends[0], &letter, 1) == 1;) said += letter;
  close(ends[0]);
  for (int rank = 0, status = 0; rank < size; ++rank) {
    REQUIRE(wait(&status) > 0);
    CHECK_MESSAGE((WIFSIGNALED(status) ? WTERMSIG(status) : -WEXITSTATUS(status)) == due_signal, said);
  }
  return said;
}

std::string run_connected(int size, const std::function<void(Rank&)>& body, int due_signal = 0) {
  return run_ranks(
      size,
      [&](Rank& own) {
        expect(own.connect(own.rank) == ncclSuccess);
        body(own);
      },
      due_signal);
}

cudaGraph_t capture_sum(const Rank& own, float* values, size_t count) {
  cudaGraph_t graph = nullptr;
  must(cudaStreamBeginCapture(own.stream, cudaStreamCaptureModeRelaxed));
  expect(own.sum(values, count, own.stream) == ncclSuccess);
  must(cudaStreamEndCapture(own.stream, &graph));
  return graph;
}

void check_every_collective(Rank& own, size_t count) {
  ::cudaStream_t stream = Rank::handle(own.stream);
  const DeviceArray<> input(own.share(count)), output(count), whole(own.share(own.size * count));
  NCCL(ncclAllReduce)(input, output, count, ncclFloat, ncclSum, own.communicator, stream);
  expect(output.read(own.stream) == own.total(count));
  NCCL(ncclBroadcast)(input, output, 4 * count, ncclUint8, 1, own.communicator, stream);
  expect(output.read(own.stream) == own.share(count, 1));
  NCCL(ncclReduce)(input, output, count, ncclFloat, ncclMax, 0, own.communicator, stream);
  expect(output.read(own.stream) == own.share(count, own.rank == 0 ? own.size - 1 : 1));

  float* own_part = whole + own.rank * count;
  NCCL(ncclReduceScatter)(whole, own_part, count, ncclFloat, ncclSum, own.communicator, stream);
  NCCL(ncclAllGather)(own_part, whole, count, ncclFloat, own.communicator, stream);
  expect(whole.read(own.stream) == own.total(own.size * count));
}

TEST_CASE("every collective gives NCCL's result, in one round or many") {
  for (const int size : {2, 3}) {
    CHECK(run_connected(size, [](Rank& own) {
            for (const size_t count : {5, 140'001}) check_every_collective(own, count);
            expect(NCCL(ncclCommDestroy)(own.communicator) == ncclSuccess);
          }) == "");
  }
}

TEST_CASE("a captured collective runs at each replay, between eager ones") {
  run_connected(2, [](Rank& own) {
    const DeviceArray<> values(std::vector{1.0F});
    cudaGraph_t graph = capture_sum(own, values, 1);
    must(cudaGraphLaunch(graph, own.stream));
    own.sum(values, 1, own.stream);
    must(cudaGraphLaunch(graph, own.stream));
    expect(values.read(own.stream)[0] == 8);
  });
}

TEST_CASE("a rank takes part while its host waits for something else") {
  int ends[2];
  REQUIRE(pipe(ends) == 0);
  run_connected(2, [&](Rank& own) {
    const DeviceArray<> values(own.share(3));
    own.sum(values, 3, own.stream);
    char token = 0;
    if (own.rank == 1) expect(read(ends[0], &token, 1) == 1);
    expect(values.read(own.stream) == own.total(3));
    if (own.rank == 0) expect(write(ends[1], &token, 1) == 1);
  });
  for (const int end : ends) close(end);
}

TEST_CASE("two ranks may share a GPU only under different host ids") {
  check_says(run_ranks(2, [](Rank& own) { expect(own.connect(0) == ncclInvalidUsage); }), {"duplicate GPU"});
  run_ranks(2, [](Rank& own) {
    setenv("NCCL_HOSTID", std::to_string(own.rank).c_str(), 1);
    expect(own.connect(0) == ncclSuccess);
  });
}

TEST_CASE("ranks that disagree about a call are told how") {
  const auto disagree = [](bool about_the_graph) {
    return run_connected(2, [=](Rank& own) {
      const DeviceArray<> values(own.share(4));
      if (about_the_graph && own.rank == 1) {
        must(cudaGraphLaunch(capture_sum(own, values, 3), own.stream));
      } else {
        own.sum(values, 3 + own.rank, own.stream);
      }
      expect(!fault().empty());
      ncclResult_t error = ncclSuccess;
      NCCL(ncclCommGetAsyncError)(own.communicator, &error);
      expect(error == ncclInvalidUsage);
    });
  };
  check_says(disagree(false), {"rank 0 calls ncclAllReduce(count 3", "rank 1 calls ncclAllReduce(count 4"});
  check_says(disagree(true), {"in a graph"});
}

TEST_CASE("broken rules are named") {
  const std::string said = run_connected(1, [](Rank& own) {
    const DeviceArray<> values(own.share(4));
    float host = 0;
    expect(own.sum(&host, 1, own.stream) == ncclInvalidArgument);
    expect(NCCL(ncclAllReduce)(values, values + 1, 2, ncclFloat, ncclSum, own.communicator, nullptr) !=
           ncclSuccess);
    expect(Rank{0, 1, own.id}.connect(0) == ncclInvalidUsage);

    const OwnStream other;
    own.sum(values, 4, own.stream);
    own.sum(values, 4, other);
    expect(!fault().empty());
    expect(std::string(NCCL(ncclGetLastError)(nullptr)).ends_with("can deadlock"));
  });
  check_says(said, {"not device memory", "overlap", "needs a new id", "can deadlock"});
}

TEST_CASE("destroying a communicator that a graph holds aborts, where NCCL would hang") {
  const auto destroy_too_early = [](Rank& own) {
    const DeviceArray<> values(own.share(4));
    capture_sum(own, values, 4);
    NCCL(ncclCommDestroy)(own.communicator);
  };
  check_says(run_connected(1, destroy_too_early, SIGABRT), {"a graph still holds"});
}

}  // namespace
}  // namespace ringlet::sim::test
