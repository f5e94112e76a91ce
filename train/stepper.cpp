#include <ringlet/train/stepper.hpp>

#include <algorithm>
#include <utility>

#include <ringlet/comm/shard_group.hpp>
#include <ringlet/core/backend.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/core/layout.hpp>
#include <ringlet/core/ops.hpp>
#include <ringlet/core/precision.hpp>
#include <ringlet/core/profile.hpp>
#include <ringlet/core/random.hpp>
#include <ringlet/core/share.hpp>
#include <ringlet/core/tensor_state.hpp>
#include <ringlet/train/host_values.hpp>

namespace ringlet {
namespace {

// With two steps queued, the GPU has work while the host reads the one before them.
constexpr size_t kGpuLag = 2;

void accumulate(const Tensor& total, const Tensor& part, float weight, bool first) {
  const Tensor dense = contiguous(part);
  float* const sums = total.data();
  if (first && weight == 1) return backend().copy(sums, dense.data(), total.bytes());
  backend().map(Map::over_row(total.count(), sums, Formula::multiply_add, Strided::row(dense.data()),
                              Strided::constant(weight), first ? Strided::constant(0) : Strided::row(sums)));
}

int64_t count_metrics(const Task& task) {
  const size_t count = task.traits().metrics.size();
  if (count > kMostMetrics) fail("a task has at most {} metrics, not {}", kMostMetrics, count);
  return static_cast<int64_t>(count);
}

// Copies of a model's buffers, which a forward pass may move.
class BufferCopies {
 public:
  void add(const Tensor& buffer) { copies_.emplace_back(buffer, buffer.clone()); }
  void add_all(const Module& model) {
    for (const auto& [name, buffer] : model.named_buffers()) add(buffer);
  }
  void restore() const {
    for (const auto& [buffer, copy] : copies_) buffer.copy_from(copy);
  }

 private:
  std::vector<std::pair<Tensor, Tensor>> copies_;
};

// A shard draws the noise of the rank that would hold it, if each had one.
class ShardRandomness {
 public:
  ShardRandomness(uint64_t seed, int64_t step, int shard) {
    set_noise_rank(shard);
    randomness_.emplace(seed, step);
  }
  ~ShardRandomness() {
    randomness_.reset();
    set_noise_rank(rank_);
  }
  ShardRandomness(const ShardRandomness&) = delete;
  ShardRandomness& operator=(const ShardRandomness&) = delete;

 private:
  int rank_ = noise_rank();
  std::optional<StepRandomness> randomness_;
};

}  // namespace

Stepper::Stepper(World& world, Task& task, DataParallel& parallel, Optimizer& optimizer, uint64_t seed,
                 bool use_graph, bool has_shards)
    : world_(world),
      task_(task),
      parallel_(parallel),
      optimizer_(optimizer),
      tally_(parallel.tally()),
      loss_(tally_.view(0, {})),
      stop_(tally_.view(1, {})),
      save_(tally_.view(2, {})),
      sums_(tally_.view(3, {count_metrics(task)})),
      seed_(seed),
      shards_(has_shards ? parallel.shards() : nullptr),
      rescues_loading_(on_any_rank(world, task.traits().loading_can_fail)),
      use_graph_(use_graph && optimizer.replayable()),
      parameters_(task.model().parameters()),
      lag_(backend().device() == Device::cpu ? 0 : kGpuLag) {
  while (slots_.size() <= lag_) {
    slots_.push_back({backend().allocate_pinned(sizeof(Tally)), backend().make_event()});
  }
}

BatchPlace Stepper::run(int64_t step, int64_t epoch, double lr) {
  phases_.restart();
  optimizer_.set_lr(lr);
  step_ = step;
  const StepRandomness randomness(seed_, step);
  BatchPlace place = load_batch();
  if (!use_graph_ || !place.full || !place.ends_step) {
    pause_graph();
    place = compute(place);
    // A graph updates neighbouring parameters as one, with one count of steps.
    if (graph_ != nullptr && on_any_rank(world_, which_have_gradients() != updated_by_graph_)) drop_graph();
  } else if (fixtures() != warmed_up_with_) {
    place = warm_up(place);
  } else {
    refresh_working_copies();
    if (graph_ == nullptr) record(place);
    if (!has_replayed_) backend().compute_stream().wait_for(backend().communication_stream());
    graph_->replay();
    has_replayed_ = true;
  }
  queue_report({.step = step, .epoch = epoch, .lr = lr, .place = place});
  return place;
}

std::vector<Stepper::Fixture> Stepper::fixtures() const {
  std::vector<Fixture> all;
  all.reserve(parameters_.size());
  for (const Tensor& parameter : parameters_)
    all.push_back({plain_address_of(parameter), parameter.requires_grad()});
  return all;
}

std::vector<bool> Stepper::which_have_gradients() const {
  std::vector<bool> all;
  all.reserve(parameters_.size());
  for (const Tensor& parameter : parameters_) all.push_back(parameter.state().has_grad);
  return all;
}

// The first step runs plainly, and so does the first after a thaw: libraries set themselves up and parameters
// move, which no graph can record. It also shows whether the host has a part in the step.
BatchPlace Stepper::warm_up(const BatchPlace& place) {
  drop_graph();
  const Random before = default_random();
  const BatchPlace last = compute(place);
  // NCCL needs all ranks to replay, or none.
  use_graph_ = !on_any_rank(world_, default_random() != before || parallel_.waited());
  warmed_up_with_ = fixtures();
  return last;
}

void Stepper::record(const BatchPlace& place) {
  backend().trim();  // the graph has a pool of its own
  const size_t available_before = backend().available_bytes();
  const Random before = default_random();
  graph_ = backend().capture([&] {
    compute(place);
    refresh_working_copies();
  });
  if (default_random() != before || fixtures() != warmed_up_with_) {
    fail("the task's forward pass differs from step to step, so no graph can replay it; add --no-graph");
  }
  updated_by_graph_ = which_have_gradients();
  // A ragged step or an evaluation needs up to as much memory again, and more if its blocks fit badly.
  // All ranks record at the same steps, as NCCL wants.
  const size_t available = backend().available_bytes();
  const size_t pool = available_before - std::min(available, available_before);
  has_room_beside_graph_ = !on_any_rank(world_, available < 2 * pool);
}

void Stepper::catch_up() {
  if (!std::exchange(has_replayed_, false)) return;
  optimizer_.catch_up();
  distrust_working_copies();
}

void Stepper::pause_graph() {
  catch_up();
  if (!has_room_beside_graph_) drop_graph();
}

// It frees the graph's pool, a step's worth of memory. The next full step records anew.
void Stepper::drop_graph() {
  if (graph_ == nullptr) return;
  backend().compute_stream().synchronize();
  graph_.reset();
  catch_up();
}

// A rank that failed alone would leave the others inside the step's collectives, where they cannot save.
BatchPlace Stepper::load_batch() {
  const Span span("load_batch", Phase::data);
  BatchPlace place;
  std::exception_ptr error;
  try {
    place = task_.load_batch();
  } catch (...) {
    if (!rescues_loading_) throw;
    error = std::current_exception();
  }
  phases_.lap(Phase::data);
  if (!rescues_loading_) return place;
  if (world_.size() == 1 ? error != nullptr : on_any_rank(world_, error != nullptr)) throw LoadFailure{error};
  phases_.lap(Phase::communication);
  return place;
}

// One step, from the batch that is loaded to the new weights.
BatchPlace Stepper::compute(BatchPlace place) {
  optimizer_.zero_grad();
  if (shards_ != nullptr) {
    place = run_shards(place);
    phases_.lap(Phase::communication);
  } else {
    const bool is_only_batch = place.ends_step;
    if (!is_only_batch) place = accumulate_batches(place);
    forward_and_backward(place, is_only_batch);
  }
  optimizer_.step(loss_);
  phases_.lap(Phase::update);
  return place;
}

// Runs all batches of a step but the last, which it leaves loaded.
BatchPlace Stepper::accumulate_batches(BatchPlace place) {
  // Their forward passes move the running statistics, which a failed step must put back.
  BufferCopies before;
  if (rescues_loading_) before.add_all(task_.model());
  try {
    for (bool first_batch = true; !place.ends_step; place = load_batch()) {
      const auto accumulating = parallel_.no_sync();
      forward_and_backward(place, std::exchange(first_batch, false));
    }
  } catch (const LoadFailure&) {
    before.restore();
    throw;
  }
  return place;
}

// Runs this rank's shards one after another, each as if it were a rank of its own. The first is loaded.
BatchPlace Stepper::run_shards(BatchPlace place) {
  if (shards_->turns() == 1) {
    run_shard(place, 0);
    shards_->end_turns();
    return place;
  }
  BufferCopies before, counters;
  before.add_all(task_.model());
  run_shard(place, 0);
  // Shard 0's float buffers arrive with the sum of the gradients, and its others are kept here.
  for (const auto& [name, buffer] : task_.model().named_buffers()) {
    if (buffer.dtype() != DType::f32) counters.add(buffer);
  }
  for (int turn = 1; turn < shards_->turns(); ++turn) {
    before.restore();
    optimizer_.zero_grad();
    const ShardRandomness randomness(seed_, step_, turn * world_.size() + world_.rank());
    try {
      place = load_batch();
    } catch (const LoadFailure&) {
      shards_->end_turns();
      throw;
    }
    run_shard(place, turn);
  }
  shards_->end_turns();
  counters.restore();
  return place;
}

void Stepper::run_shard(const BatchPlace& place, int turn) {
  if (place.share.ranks != shards_->size() || place.ends_step != (turn + 1 == shards_->turns())) {
    fail<InputError>(
        "this program cannot take --shards: its Task must deal batches by TrainSettings::sampling");
  }
  shards_->begin_turn(turn);
  forward_and_backward(place, true);
}

void Stepper::forward_and_backward(const BatchPlace& place, bool first_batch) {
  const BatchScope scope(place.share);
  const auto [loss, sums] = task_.forward();
  accumulate(loss_, loss, weight_of(loss), first_batch);
  const int64_t count = sums.defined() ? sums.count() : 0;
  if (count != sums_.count()) fail("forward gave {} sums for the task's {} metrics", count, sums_.count());
  if (count > 0) accumulate(sums_, sums, 1, first_batch);
  phases_.lap(Phase::forward);
  loss.backward();
  phases_.lap(Phase::backward);
}

// A backward pass ends with the wait for its sum.
PhaseSeconds Stepper::phase_seconds() const {
  PhaseSeconds seconds = phases_.seconds();
  seconds[Phase::backward] -= parallel_.seconds_summing();
  seconds[Phase::communication] += parallel_.seconds_summing();
  return seconds;
}

// The flag is never cleared: its sum stays 0 until a rank sets it, and then the run is about to end.
void Stepper::request_stop() { backend().fill(stop_.data(), 1, 1); }

void Stepper::request_save() { backend().fill(save_.data(), 1, 1); }

void Stepper::clear_save_request() { backend().fill(save_.data(), 1, 0); }

void Stepper::queue_report(const StepReport& report) {
  Slot& slot = slot_of(report.step);
  backend().download_later(slot.tally.get(), tally_.data(), sizeof(Tally));
  slot.arrived->record(backend().compute_stream());
  pending_.push_back(report);
}

std::optional<StepReport> Stepper::next_report(bool waiting) {
  if (pending_.size() <= (waiting ? 0 : lag_)) return std::nullopt;
  StepReport report = pending_.front();
  pending_.pop_front();

  Slot& slot = slot_of(report.step);
  slot.arrived->synchronize();
  report.tally = *static_cast<const Tally*>(slot.tally.get());
  return report;
}

}  // namespace ringlet
