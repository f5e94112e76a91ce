#include <ringlet/train/task.hpp>

#include <fmt/core.h>

#include <cmath>

#include <ringlet/train/weights.hpp>

namespace ringlet {

Score& Score::operator+=(const Score& other) {
  loss_sum += other.loss_sum;
  total += other.total;
  for (const auto& [name, value] : other.sums) sums[name] += value;
  confusion += other.confusion;
  return *this;
}

void Score::add_loss(double batch_sum) { loss_sum += std::ldexp(std::round(std::ldexp(batch_sum, 24)), -24); }

std::string Task::describe(const Score& score, HeldOut set) const {
  return fmt::format("{} loss: {:.4f} over {} samples{}", set == HeldOut::test ? "Test" : "Held-out",
                     score.loss(), score.total, describe_metrics(score, traits().metrics));
}

std::unique_ptr<Optimizer> Task::make_optimizer(const ParameterGroups& /*groups*/,
                                                const TrainSettings& /*settings*/) {
  return nullptr;
}

std::vector<std::string> Task::load_initial_weights(const std::string& path) {
  return load_weights(model(), read_tensor_file(path));
}

std::string describe_metrics(const Score& score, const std::vector<Metric>& metrics) {
  std::string text;
  for (const Metric& metric : metrics) {
    if (metric.label.empty()) continue;
    const double mean = score.mean(metric.name);
    text += metric.in_percent ? fmt::format(", {} {:.2f}%", metric.label, 100 * mean)
                              : fmt::format(", {} {:.4f}", metric.label, mean);
  }
  return text;
}

}  // namespace ringlet
