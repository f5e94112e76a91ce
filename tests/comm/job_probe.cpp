// A job whose steps are one all-reduce each, and in which one rank can misbehave. Each rank says who it is.
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <thread>

#include <ringlet/core/error.hpp>
#include <ringlet/train/launch.hpp>

namespace ringlet {
namespace {

struct Script {
  std::string act = "none";
  int actor = 1;
  int64_t steps = 10;
  double seconds = 0;
  bool defer = false;
  int last_signal = 0;
};

void sleep_for(double seconds) { std::this_thread::sleep_for(std::chrono::duration<double>(seconds)); }

// Returns whether the rank goes on.
bool misbehave(World& world, const Script& script) {
  if (script.act == "throw") fail("the actor fails");
  if (script.act == "bad-input") fail<InputError>("the actor has bad input");
  if (script.act == "exit") _exit(3);
  if (script.act == "sleep") sleep_for(script.seconds);
  if (script.act == "save") world.take_time([&] { sleep_for(script.seconds); });
  if (script.act == "size") world.group().all_reduce(Tensor::zeros({5}));
  if (script.act == "op") world.group().all_reduce(Tensor::zeros({2}), ReduceOp::min);
  if (script.act == "barrier") world.group().barrier();
  if (script.act == "bytes") world.all_gather("");
  if (script.act == "subgroup") world.group().subgroup({0});
  return script.act != "return";
}

void cross_groups(World& world, const Script& script) {
  const std::shared_ptr<ProcessGroup> groups[] = {world.group().subgroup({0, 1}),
                                                  world.group().subgroup({0, 1})};
  groups[world.rank() == script.actor ? 1 : 0]->barrier();
}

void run(World& world, const Script& script) {
  if (script.defer) world.defer_signals();
  world.group().barrier();
  fmt::print(R"({{"rank":{},"size":{},"pid":{},"local_rank":{},"local_size":{},"threads":{},"backend":"{}"}})"
             "\n",
             world.rank(), world.size(), getpid(), world.local_rank(), world.local_size(), world.threads(),
             world.group().name());
  if (script.act == "cross") cross_groups(world, script);
  if (script.act == "differ") {
    world.require_same({{"the colour", world.rank() == script.actor ? "red" : "blue"}});
  }

  for (int64_t step = 0; step < script.steps; ++step) {
    world.note_step(step);
    const bool acts = script.actor < 0 || world.rank() == script.actor;
    if (step == 3 && acts && !misbehave(world, script)) return;
    const Tensor stop = Tensor::full({2}, static_cast<float>(world.stop_signal()));
    world.group().all_reduce(stop, ReduceOp::max);
    if (const int signal = static_cast<int>(stop.values()[0])) {
      fmt::print("stopped at {}\n", step);
      world.take_time([&] { sleep_for(script.seconds); });
      throw Interrupted{signal};
    }
    if (step > 100) sleep_for(0.002);  // tests that let it run on need no more speed
  }
}

}  // namespace
}  // namespace ringlet

int main(int argc, char** argv) {
  ringlet::Script script;
  ringlet::Flags flags;
  flags.text("--act", script.act, "What the actor does at step 3");
  flags.number("--actor", script.actor, "Its rank, or -1 for all");
  flags.number("--steps", script.steps, "How many to take");
  flags.number("--seconds", script.seconds, "The length of a sleep or a save");
  flags.toggle("--defer", script.defer, "Stop together on a signal");
  flags.number("--last-signal", script.last_signal, "What the actor raises once launch has returned");
  bool is_actor = false;
  const int status = ringlet::launch(flags, argc, argv, [&](ringlet::World& world) {
    is_actor = world.rank() == script.actor;
    run(world, script);
  });
  if (is_actor && script.last_signal != 0) std::raise(script.last_signal);
  return status;
}
