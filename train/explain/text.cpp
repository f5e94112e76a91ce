// A step in words.
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <span>

#include <ringlet/train/explain/explain.hpp>

namespace ringlet {
namespace {

std::string samples_part(const StepAccount& step) {
  std::string text = "1. Samples\n";
  for (size_t rank = 0; rank < step.ranks.size(); ++rank) {
    text += fmt::format("  rank {}: {}\n", rank, describe_samples(step.ranks[rank].samples));
  }
  return text;
}

std::string graph_part(const StepAccount& step) {
  std::string text = "2. The graph on rank 0. Backward runs it from the bottom up.\n";
  for (size_t number = 0; number < step.graph.size(); ++number) {
    const Journal::Op& op = step.graph[number];
    std::vector<std::string> inputs;
    inputs.reserve(op.inputs.size() + op.parameters.size());
    for (const size_t input : op.inputs) inputs.push_back(fmt::format("%{}", input));
    inputs.insert(inputs.end(), op.parameters.begin(), op.parameters.end());
    text +=
        fmt::format("  %{:<3} {:<18} = {}({})\n", number, op.shape.str(), op.name, fmt::join(inputs, ", "));
  }
  return text;
}

std::string buckets_part(const StepAccount& step) {
  std::string text = "3. Buckets, in the order in which they left. The last also holds the header.\n";
  const std::vector<size_t> buckets = step.buckets();
  for (size_t number = 0; number < buckets.size(); ++number) {
    text += fmt::format("  {}\n    {}\n", describe_bucket(step, number),
                        fmt::join(step.collectives[buckets[number]].tensors, "\n    "));
  }
  return text;
}

std::string send_line(const std::string& what, size_t rank, size_t ranks, int64_t bytes, int64_t count) {
  return fmt::format("    {:<28} rank {} → {} {:>13} bytes{}\n", what, rank, (rank + 1) % ranks,
                     with_commas(bytes), count > 1 ? fmt::format(" in {} sends", count) : "");
}

// All ranks take the same legs in the same order, each with another chunk.
std::string sends_of_bucket(const StepAccount& step, size_t collective) {
  std::map<std::pair<Journal::Leg::Half, int>, std::string> by_leg;
  for (size_t rank = 0; rank < step.ranks.size(); ++rank) {
    for (const auto& [of, leg, bytes, count] : step.ranks[rank].sends) {
      if (of != collective) continue;
      const std::string what = fmt::format("{}, chunk {}", describe_leg(leg), leg.chunk);
      by_leg[{leg.half, leg.step}] += send_line(what, rank, step.ranks.size(), bytes, count);
    }
  }
  std::string text;
  for (const auto& [leg, lines] : by_leg) text += lines;
  return text;
}

std::string ring_part(const StepAccount& step) {
  std::string text = "4. The ring\n";
  if (const auto reason = step.why_no_sends()) return text + "  " + *reason + "\n";
  const std::vector<size_t> buckets = step.buckets();
  for (size_t number = 0; number < buckets.size(); ++number) {
    text += fmt::format("  bucket {}\n{}", number, sends_of_bucket(step, buckets[number]));
  }

  std::string others, totals;
  for (size_t rank = 0; rank < step.ranks.size(); ++rank) {
    int64_t all = 0, other_bytes = 0, other_count = 0;
    for (const Journal::Send& send : step.ranks[rank].sends) {
      all += send.bytes;
      if (std::ranges::count(buckets, send.collective) > 0) continue;
      other_bytes += send.bytes;
      other_count += send.count;
    }
    if (other_count > 0) others += send_line("", rank, step.ranks.size(), other_bytes, other_count);
    totals += fmt::format("  rank {} sent {} bytes in all, and its channel counted {}\n", rank,
                          with_commas(all), with_commas(step.ranks[rank].counted));
  }
  if (!others.empty()) {
    text += fmt::format("  {} other collectives, such as SyncBatchNorm's\n{}",
                        step.collectives.size() - buckets.size(), others);
  }
  return text + totals;
}

}  // namespace

std::string step_as_text(const StepAccount& step) {
  return fmt::format("\nThe first step\n\n{}\n{}\n{}\n{}", samples_part(step), graph_part(step),
                     buckets_part(step), ring_part(step));
}

std::string describe_samples(const std::vector<int32_t>& samples) {
  constexpr size_t kShown = 12;
  if (samples.empty()) return "none from a Sampler";
  return fmt::format("{} in all: {}{}", samples.size(),
                     fmt::join(std::span(samples).first(std::min(kShown, samples.size())), " "),
                     samples.size() > kShown ? " …" : "");
}

std::string describe_leg(const Journal::Leg& leg) {
  return fmt::format(
      "{} {}", leg.half == Journal::Leg::Half::reduce_scatter ? "reduce-scatter" : "all-gather", leg.step);
}

std::string describe_bucket(const StepAccount& step, size_t number) {
  const Journal::Collective& bucket = step.collectives[step.buckets()[number]];
  const std::string when = bucket.ops_left == 0 ? "after backward"
                                                : fmt::format("with {} of backward's {} ops still to run",
                                                              bucket.ops_left, step.graph.size());
  return fmt::format("bucket {}: {} bytes, {}", number, with_commas(bucket.bytes), when);
}

std::string with_commas(int64_t number) {
  std::string digits = std::to_string(number);
  for (auto place = std::ssize(digits) - 3; place > 0; place -= 3) digits.insert(digits.begin() + place, ',');
  return digits;
}

}  // namespace ringlet
