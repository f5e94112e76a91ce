#include <ringlet/train/confusion.hpp>

#include <algorithm>
#include <cmath>

#include <ringlet/comm/control/bytes.hpp>
#include <ringlet/core/error.hpp>

namespace ringlet {
namespace {

struct CountedCell {
  int32_t truth, guess;
  int64_t count;
};

template <class Record>
std::vector<Record> records_in(std::string_view bytes) {
  std::vector<Record> records;
  for (size_t at = 0; at < bytes.size(); at += sizeof(Record)) {
    records.push_back(comm::from_bytes<Record>(bytes.substr(at, sizeof(Record))));
  }
  return records;
}

}  // namespace

void Confusion::add(int64_t sample, int32_t truth, std::span<const float> logits) {
  const auto classes = static_cast<int32_t>(logits.size());
  if (truth < 0 || truth >= classes)
    fail("Confusion: the class {} is not among the {} logits", truth, classes);
  classes_ = std::max(classes_, classes);
  // With no branch, which the processor would guess wrong for most samples.
  int32_t guess = 0;
  float best = logits[0];
  bool has_nan = false;
  for (int32_t other = 0; other < classes; ++other) {
    guess += (other - guess) * int32_t{logits[other] > best};
    best = std::max(best, logits[other]);
    has_nan |= std::isnan(logits[other]);
  }
  if (has_nan) return;
  ++counts_[{truth, guess}];
  if (guess == truth) return;

  const double largest = best;
  const double most_doubt = mistakes_.size() < kMistakesKept ? INFINITY : mistakes_.back().doubt;
  double doubt = 0;
  for (int32_t other = 0; other < classes; ++other) {
    // Infinite logits may be equal, but have no difference.
    if (other != guess) doubt += logits[other] == largest ? 1 : std::exp(logits[other] - largest);
    if (doubt > most_doubt) return;
  }
  consider({sample, truth, guess, doubt});
}

void Confusion::consider(const Mistake& mistake) {
  const auto order = [](const Mistake& each) { return std::pair(each.doubt, each.sample); };
  mistakes_.insert(std::ranges::upper_bound(mistakes_, order(mistake), {}, order), mistake);
  if (mistakes_.size() > kMistakesKept) mistakes_.pop_back();
}

Confusion& Confusion::operator+=(const Confusion& other) {
  classes_ = std::max(classes_, other.classes_);
  for (const auto& [cell, count] : other.counts_) counts_[cell] += count;
  for (const Mistake& mistake : other.mistakes_) consider(mistake);
  return *this;
}

std::string Confusion::to_bytes() const {
  std::string cells, mistakes;
  for (const auto& [cell, count] : counts_)
    cells += comm::bytes_of(CountedCell{cell.first, cell.second, count});
  for (const Mistake& mistake : mistakes_) mistakes += comm::bytes_of(mistake);
  return comm::pack({comm::bytes_of(classes_), cells, mistakes});
}

Confusion Confusion::from_bytes(const std::string& bytes) {
  const std::vector<std::string> fields = comm::unpack(bytes, 3);
  Confusion confusion;
  confusion.classes_ = comm::from_bytes<int32_t>(fields[0]);
  for (const auto& [truth, guess, count] : records_in<CountedCell>(fields[1]))
    confusion.counts_[{truth, guess}] = count;
  confusion.mistakes_ = records_in<Mistake>(fields[2]);
  return confusion;
}

}  // namespace ringlet
