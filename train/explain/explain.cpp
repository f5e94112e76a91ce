#include <ringlet/train/explain/explain.hpp>

#include <ringlet/core/error.hpp>
#include <ringlet/core/file.hpp>
#include <ringlet/train/gather.hpp>

namespace ringlet {
namespace {

int drawings = 0;

}  // namespace

int steps_explained() { return drawings; }

StudyOptions& study_options() {
  static StudyOptions options;
  return options;
}

std::vector<size_t> StepAccount::buckets() const {
  std::vector<size_t> found;
  for (size_t index = 0; index < collectives.size(); ++index) {
    if (!collectives[index].tensors.empty()) found.push_back(index);
  }
  return found;
}

std::optional<std::string> StepAccount::why_no_sends() const {
  if (transport == "shm") return std::nullopt;
  if (ranks.size() == 1) return "One rank has nothing to send. Try --nproc 3.";
  return fmt::format(
      "The ring is {}'s, and its sends cannot be seen from here. --backend shm shows Ringlet's own.",
      transport == "nccl" ? "NCCL" : "Gloo");
}

Explainer::Explainer(ProcessGroup& group)
    : group_(group), sent_before_(group.bytes_sent().value_or(0)), journal_(group) {}

void Explainer::conclude() {
  const std::vector<int64_t> counted = {group_.bytes_sent().value_or(0) - sent_before_};
  StepAccount step{group_.name(), journal_->graph, journal_->collectives};
  const StepAccount::Rank own{journal_->samples, journal_->sends};
  journal_.reset();  // what follows is no part of the step

  const auto samples = lists_of_all_ranks(group_, own.samples);
  const auto sends = lists_of_all_ranks(group_, own.sends);
  const auto counts = lists_of_all_ranks(group_, counted);
  if (group_.rank() != 0) return;
  for (int rank = 0; rank < group_.size(); ++rank)
    step.ranks.push_back({samples[rank], sends[rank], counts[rank][0]});

  const std::string suffix = ++drawings == 1 ? "" : fmt::format("-{}", drawings);
  const std::string path = fmt::format("{}/explain{}.svg", study_options().folder, suffix);
  write_file(path, step_as_svg(step));
  fmt::print("{}\nThe same is drawn in {}\n\n", step_as_text(step), path);
}

}  // namespace ringlet
