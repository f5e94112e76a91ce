#include <apps/classification/classification_task.hpp>

#include <ringlet/core/error.hpp>
#include <ringlet/core/ops.hpp>
#include <ringlet/train/weights.hpp>

namespace ringlet {

ClassificationTask::ClassificationTask(const ModelCard& card, Dataset train, Dataset test,
                                       const ProcessGroup& group, const Options& options)
    : options_(options),
      model_(make_image_model(card.model, card.shape())),
      traits_{.samples = train.size(),
              .fingerprint = fmt::format("{} images ({}) at {}", train.size(), card.trained_on,
                                         card.preprocessing.size.str()),
              .metrics = {{"correct", options.shows_top5 ? "top-1" : "accuracy", "acc/{}_top1", true},
                          {"correct_top5", options.shows_top5 ? "top-5" : "", "acc/{}_top5", true}},
              .best_by = "correct",
              .loss_epoch_tag = "loss/{}",
              .repeats = true,
              .loading_can_fail = dynamic_cast<const PackedImages*>(train.images.get()) == nullptr,
              .metadata = card.to_metadata()},
      test_size_(test.size()),
      train_(std::move(train), group, options.loader),
      test_(std::move(test), group,
            {.batch_size = options.loader.batch_size, .shuffle = false, .workers = options.loader.workers}) {}

BatchPlace ClassificationTask::load_batch() {
  batch_ = train_.next();
  if (batch_ == nullptr) fail("a batch was asked for after the end of the epoch");
  return static_cast<const BatchPlace&>(*batch_);
}

Task::Outcome ClassificationTask::forward() {
  const Tensor logits = model()(batch_->inputs);
  return {cross_entropy(logits, batch_->targets, batch_->global_count), count_hits(logits, batch_->targets)};
}

std::optional<Score> ClassificationTask::evaluate(const std::function<bool()>& interrupted) {
  if (test_size_ == 0) return std::nullopt;
  // Each batch's loss and hits stay on the device until all are there, and are then added up in doubles.
  constexpr int64_t kFigures = 3;
  const Tensor figures = Tensor::zeros({test_size_ / options_.loader.batch_size + 1, kFigures});
  Score score;
  int64_t filled = 0;
  for (const Batch& batch : test_.epoch(0)) {
    if (interrupted()) break;
    const Tensor logits = model()(batch.inputs);
    figures.view(filled, {}).copy_from(cross_entropy(logits, batch.targets, 1));
    figures.view(filled + 1, {2}).copy_from(count_hits(logits, batch.targets));
    filled += kFigures;
    score.total += batch.targets.count();
  }
  const std::vector<float> values = figures.values();
  for (int64_t at = 0; at < filled; at += kFigures) {
    score +=
        {.loss_sum = values[at], .sums = {{"correct", values[at + 1]}, {"correct_top5", values[at + 2]}}};
  }
  return score;
}

std::string ClassificationTask::describe(const Score& score, HeldOut /*set*/) const {
  const std::string text = fmt::format("Test set: Accuracy: {}/{} ({:.2f}%)", score.sum("correct"),
                                       score.total, 100 * score.mean("correct"));
  if (!options_.shows_top5) return text;
  return fmt::format("{}, top-5 {:.2f}%, loss {:.4f}", text, 100 * score.mean("correct_top5"), score.loss());
}

std::vector<std::string> ClassificationTask::load_initial_weights(const std::string& path) {
  return load_weights(model(), read_tensor_file(path), {options_.may_replace_head ? model_.head : ""});
}

}  // namespace ringlet
