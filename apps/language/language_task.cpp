#include <apps/language/language_task.hpp>

#include <cmath>

#include <ringlet/core/batch_scope.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/io/json_text.hpp>
#include <ringlet/layers/functional.hpp>

namespace ringlet {
namespace {

Tensor tensor_of(const std::vector<int32_t>& values) { return Tensor::from(values, {std::ssize(values)}); }

SamplerOptions sampling_of(const TrainSettings& training, const Corpus& corpus) {
  SamplerOptions options = training.sampling();
  options.stores_order = !corpus.rules.packs;
  return options;
}

}  // namespace

Tokens tokens_of(const PackedRows& rows) {
  return {tensor_of(rows.inputs), tensor_of(rows.positions), Sequences(rows.lengths)};
}

LanguageTask::LanguageTask(LanguageModel& model, const ModelFolder& folder, const Tokenizer& tokenizer,
                           const Corpus& corpus, const ProcessGroup& group, const LanguageSettings& settings)
    : model_(model),
      folder_(folder),
      tokenizer_(tokenizer),
      corpus_(corpus),
      group_(group),
      traits_{.samples = corpus.train.size(),
              .fingerprint = corpus.fingerprint,
              .validation_fingerprint = fmt::format("{:016x}", corpus.held_out.fingerprint()),
              .has_test_set = corpus.test.size() > 0,
              .saves_each_epoch = !corpus.rules.packs,
              .loading_can_fail = false,
              .metadata = corpus.rules.metadata()},
      sampler_(corpus.train.size(), group, sampling_of(settings.training, corpus)),
      scoring_{.batch_size = settings.training.batch_size,
               .shuffle = false,
               .stores_order = false,
               .shards = settings.training.shards},
      shows_samples_((settings.packs || settings.from_scratch) && !settings.training.eval_only) {
  if (shows_samples_) traits_.tokens_per_sample = corpus.train.mean_inputs();
}

BatchPlace LanguageTask::load_batch() {
  const Sampler::Draw draw = sampler_.next().value();
  batch_ = {};
  std::vector<int32_t> room;
  for (const int32_t sample : draw.samples)
    batch_.append(corpus_.train.row(sample, room), sampler_.key_of(sample));
  // Every rank knows the whole step's rows, so counting their targets takes no communication.
  step_targets_ = 0;
  for (const int32_t sample : draw.step_samples) step_targets_ += corpus_.train.targets_of(sample);
  return draw.place;
}

Task::Outcome LanguageTask::forward() {
  const BatchScope scope({}, tensor_of(batch_.keys));
  return {.loss = loss_of(batch_, step_targets_)};
}

std::string LanguageTask::describe(const Score& score, HeldOut set) const {
  const bool has_sample = set == HeldOut::validation && !sample_.empty();
  return fmt::format("{} loss: {:.4f} over {} tokens{}", set == HeldOut::test ? "Test" : "Held-out",
                     score.loss(), score.total, has_sample ? "\nSample: " + json_string(sample_) : "");
}

std::optional<Score> LanguageTask::evaluate(const Interruption& stops) {
  std::optional<Score> own = score(corpus_.held_out, stops);
  const bool can_write = own && std::isfinite(own->loss_sum) && !stops();
  sample_ = shows_samples_ && can_write && group_.rank() == 0 ? write_sample() : "";
  return own;
}

// The random numbers are the same each time, so that what changes is the model.
std::string LanguageTask::write_sample() const {
  constexpr int64_t kPrompt = 4, kLength = 64;
  std::vector<int32_t> room;
  const Ids first = corpus_.held_out.row(0, room).ids;
  std::vector<int32_t> ids(first.begin(), first.begin() + std::min(kPrompt, std::ssize(first) - 1));
  const int64_t most = std::min(kLength, folder_.sizes().positions) - std::ssize(ids);
  for (const int32_t id : generate(model_, ids, most, {tokenizer_.end_of_text()},
                                   {.temperature = 0.8, .top_k = 40}, Random({0}))) {
    ids.push_back(id);
  }
  return tokenizer_.decode(ids);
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
  Sampler sampler(set.size(), group_, scoring_);
  std::vector<int32_t> room;
  sampler.seek(0);
  while (const std::optional<Sampler::Draw> draw = sampler.next()) {
    if (interrupted()) break;
    PackedRows rows;
    for (const int32_t sample : draw->samples) rows.append(set.row(sample, room));
    score.add_loss(loss_of(rows, 1).item());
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
