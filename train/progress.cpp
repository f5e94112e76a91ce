#include <ringlet/train/progress.hpp>

#include <charconv>

#include <ringlet/core/error.hpp>

namespace ringlet {
namespace {

constexpr const char* kEpochPrefix = "ringlet.epoch_";

template <class Visit>
void for_each_field(Progress& progress, const Visit& visit) {
  visit("ringlet.step", progress.step);
  visit("ringlet.epoch", progress.epoch);
  visit("ringlet.position", progress.position);
  visit("ringlet.best_step", progress.best_step);
  visit("ringlet.best_merit", progress.best_merit);
  visit("ringlet.evaluated_step", progress.evaluated_step);
  visit("ringlet.evaluations_since_best", progress.evaluations_since_best);
  visit("ringlet.metrics_bytes", progress.metrics_bytes);
  visit("ringlet.board_bytes", progress.board_bytes);
}

template <class Number>
void read_number(const Metadata& metadata, const std::string& key, const std::string& origin, Number& value) {
  const std::string text = metadata.contains(key) ? metadata.at(key) : "";
  if (std::from_chars(text.data(), text.data() + text.size(), value).ec != std::errc()) {
    fail<InputError>("{} is damaged: it has no number for {}", origin, key);
  }
}

}  // namespace

Metadata to_metadata(Progress progress) {
  Metadata metadata = to_metadata(progress.epoch_so_far, kEpochPrefix);
  for_each_field(progress, [&](const char* key, auto value) { metadata[key] = fmt::format("{}", value); });
  return metadata;
}

Progress progress_from(const Metadata& metadata, const std::string& origin) {
  Progress progress{.epoch_so_far = score_from(metadata, kEpochPrefix, origin)};
  for_each_field(progress, [&](const char* key, auto& value) { read_number(metadata, key, origin, value); });
  return progress;
}

Metadata to_metadata(const Score& score, const std::string& prefix) {
  Metadata metadata = {{prefix + "loss_sum", fmt::format("{}", score.loss_sum)},
                       {prefix + "total", fmt::format("{}", score.total)}};
  for (const auto& [name, value] : score.sums) {
    metadata[fmt::format("{}sum.{}", prefix, name)] = fmt::format("{}", value);
  }
  return metadata;
}

Score score_from(const Metadata& metadata, const std::string& prefix, const std::string& origin) {
  Score score;
  read_number(metadata, prefix + "loss_sum", origin, score.loss_sum);
  read_number(metadata, prefix + "total", origin, score.total);
  const Metadata sums = entries_under(metadata, prefix + "sum.");
  for (const auto& [name, text] : sums) read_number(sums, name, origin, score.sums[name]);
  return score;
}

Metadata entries_under(const Metadata& metadata, const std::string& prefix) {
  Metadata found;
  for (const auto& [key, value] : metadata) {
    if (key.starts_with(prefix)) found[key.substr(prefix.size())] = value;
  }
  return found;
}

}  // namespace ringlet
