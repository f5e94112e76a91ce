#include <apps/language/language_task.hpp>

#include <fmt/core.h>

#include <ringlet/core/ops.hpp>

namespace ringlet {
namespace {

Tensor tensor_of(const std::vector<int32_t>& values) { return Tensor::from(values, {std::ssize(values)}); }

}  // namespace

Tokens tokens_of(const PackedRows& rows) {
  return {tensor_of(rows.inputs), tensor_of(rows.positions), Sequences(rows.lengths)};
}

LanguageTask::LanguageTask(Gpt2& model, const ModelFolder& folder, Corpus corpus, const ProcessGroup& group,
                           const SamplerOptions& sampling)
    : model_(model),
      folder_(folder),
      corpus_(std::move(corpus)),
      sampler_(std::ssize(corpus_.train), group, sampling),
      held_out_sampler_(std::ssize(corpus_.held_out), group,
                        {.batch_size = sampling.batch_size, .shuffle = false}) {}

TaskTraits LanguageTask::traits() const {
  return {.samples = std::ssize(corpus_.train),
          .fingerprint = fingerprint_of(corpus_),
          .loading_can_fail = false};
}

BatchPlace LanguageTask::load_batch() {
  const Sampler::Draw draw = sampler_.next().value();
  batch_ = {};
  for (const int32_t sample : draw.samples) batch_.append(corpus_.train[sample], sampler_.key_of(sample));
  // Every rank knows the whole step's rows, so counting their targets takes no communication.
  step_targets_ = 0;
  for (const int32_t sample : draw.step_samples) step_targets_ += target_count(corpus_.train[sample]);
  return draw.place;
}

Task::Outcome LanguageTask::forward() {
  const BatchScope scope({}, tensor_of(batch_.keys));
  return {.loss = loss_of(batch_, step_targets_)};
}

std::optional<Score> LanguageTask::evaluate(const std::function<bool()>& interrupted) {
  if (corpus_.held_out.empty()) return std::nullopt;
  Score score;
  held_out_sampler_.seek(0);
  while (const std::optional<Sampler::Draw> draw = held_out_sampler_.next()) {
    if (interrupted()) break;
    PackedRows rows;
    for (const int32_t sample : draw->samples) rows.append(corpus_.held_out[sample]);
    score.loss_sum += loss_of(rows, 1).item();
    score.total += std::ssize(rows.targets);
  }
  return score;
}

std::string LanguageTask::describe(const Score& score, HeldOut /*set*/) const {
  return fmt::format("Held-out loss: {:.4f} over {} tokens", score.loss(), score.total);
}

std::vector<std::string> LanguageTask::load_initial_weights(const std::string& /*path*/) {
  return folder_.load_into(model_);
}

Tensor LanguageTask::loss_of(const PackedRows& rows, int64_t count) const {
  return linear_cross_entropy(model_.states(tokens_of(rows)), model_.head(), tensor_of(rows.targets), count);
}

}  // namespace ringlet
