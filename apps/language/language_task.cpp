#include <apps/language/language_task.hpp>

#include <ringlet/core/batch_scope.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/core/ops.hpp>

namespace ringlet {
namespace {

Tensor tensor_of(const std::vector<int32_t>& values) { return Tensor::from(values, {std::ssize(values)}); }

}  // namespace

Tokens tokens_of(const PackedRows& rows) {
  return {tensor_of(rows.inputs), tensor_of(rows.positions), Sequences(rows.lengths)};
}

LanguageTask::LanguageTask(Gpt2& model, const ModelFolder& folder, const Corpus& corpus,
                           const ProcessGroup& group, const SamplerOptions& sampling)
    : model_(model),
      folder_(folder),
      corpus_(corpus),
      group_(group),
      traits_{.samples = corpus.train.size(),
              .fingerprint = corpus.fingerprint,
              .validation_fingerprint = fmt::format("{:016x}", fingerprint_of(corpus.held_out.rows())),
              .has_test_set = corpus.test.size() > 0,
              .loading_can_fail = false,
              .metadata = corpus.rules.metadata()},
      sampler_(corpus.train.size(), group, sampling),
      batch_size_(sampling.batch_size) {}

BatchPlace LanguageTask::load_batch() {
  const TokenRows& rows = corpus_.train.rows();
  const Sampler::Draw draw = sampler_.next().value();
  batch_ = {};
  for (const int32_t sample : draw.samples) batch_.append(rows[sample], sampler_.key_of(sample));
  // Every rank knows the whole step's rows, so counting their targets takes no communication.
  step_targets_ = 0;
  for (const int32_t sample : draw.step_samples) step_targets_ += rows[sample].targets();
  return draw.place;
}

Task::Outcome LanguageTask::forward() {
  const BatchScope scope({}, tensor_of(batch_.keys));
  return {.loss = loss_of(batch_, step_targets_)};
}

std::string LanguageTask::describe(const Score& score, HeldOut set) const {
  return fmt::format("{} loss: {:.4f} over {} tokens", set == HeldOut::test ? "Test" : "Held-out",
                     score.loss(), score.total);
}

std::vector<std::string> LanguageTask::load_initial_weights(const std::string& /*path*/) {
  return folder_.load_into(model_);
}

void LanguageTask::on_best(const std::string& run_folder) {
  folder_.save(model_, run_folder + "/best", traits_.metadata);
}

std::optional<Score> LanguageTask::score(const RowSet& set, const Interruption& interrupted) const {
  if (set.size() == 0) return std::nullopt;
  Score score;
  Sampler sampler(set.size(), group_, {.batch_size = batch_size_, .shuffle = false});
  sampler.seek(0);
  while (const std::optional<Sampler::Draw> draw = sampler.next()) {
    if (interrupted()) break;
    PackedRows rows;
    for (const int32_t sample : draw->samples) rows.append(set.rows()[sample]);
    score.loss_sum += loss_of(rows, 1).item();
    score.total += std::ssize(rows.targets);
  }
  return score;
}

Tensor LanguageTask::loss_of(const PackedRows& rows, int64_t count) const {
  Tensor states = model_.states(tokens_of(rows));
  // A prompt's tokens predict nothing that is scored, so they need no logits.
  if (rows.targets.size() < rows.inputs.size()) states = embedding(states, tensor_of(rows.predictors));
  return linear_cross_entropy(states, model_.head(), tensor_of(rows.targets), count);
}

}  // namespace ringlet
