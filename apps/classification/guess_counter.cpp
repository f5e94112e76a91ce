#include <apps/classification/guess_counter.hpp>

#include <algorithm>

namespace ringlet {

void GuessCounter::add(const Tensor& logits, const std::vector<int32_t>& samples) {
  constexpr int64_t kLogitsHeld = 1 << 18;
  if (samples.empty()) return;
  const int64_t rows = std::ssize(samples), classes = logits.size(1);
  if (!logits_.defined() || std::ssize(waiting_) + rows > logits_.size(0)) {
    count_waiting();
    logits_ = Tensor::empty({std::max(rows, std::min(data_.size(), kLogitsHeld / classes)), classes});
  }
  logits_.view(std::ssize(waiting_) * classes, {rows, classes}).copy_from(logits);
  waiting_.insert(waiting_.end(), samples.begin(), samples.end());
}

const Confusion& GuessCounter::confusion() {
  count_waiting();
  return confusion_;
}

void GuessCounter::count_waiting() {
  if (waiting_.empty()) return;
  const int64_t classes = logits_.size(1);
  const std::vector<float> values = logits_.view(0, {std::ssize(waiting_) * classes}).values();
  for (size_t row = 0; row < waiting_.size(); ++row) {
    confusion_.add(waiting_[row], data_.samples[waiting_[row]].label,
                   std::span(values).subspan(row * classes, classes));
  }
  waiting_.clear();
}

}  // namespace ringlet
