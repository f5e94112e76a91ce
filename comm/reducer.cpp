#include <ringlet/comm/reducer.hpp>

#include <algorithm>
#include <utility>

#include <ringlet/core/backend.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/core/flat_buffer.hpp>

namespace ringlet {
namespace {

bool has_gradient(const Tensor& parameter) { return parameter.state().has_grad; }

}  // namespace

Reducer::Reducer(std::vector<Tensor> parameters, ProcessGroup& group, size_t bucket_bytes, bool overlap)
    : parameters_(std::move(parameters)), group_(group), overlap_(overlap) {
  if (parameters_.empty()) fail("DataParallel: the model has no trainable parameter");
  if (std::ranges::any_of(parameters_, [](const Tensor& p) { return p.state().observer != nullptr; })) {
    fail("DataParallel: a parameter of this model already belongs to another DataParallel");
  }
  make_buckets(bucket_bytes);
  if (group.size() == 1) return;
  for (const Tensor& parameter : parameters_) parameter.state().observer = this;
}

Reducer::~Reducer() {
  for (const Tensor& parameter : parameters_) parameter.state().observer = nullptr;
}

// The backward pass meets the last layers first, so the buckets are cut from the end.
void Reducer::make_buckets(size_t bucket_bytes) {
  const auto gradient = [&](size_t index) { return parameters_[index].state().grad; };
  for (size_t end = parameters_.size(); end > 0;) {
    size_t first = end - 1;
    size_t bytes = gradient(first).bytes();
    while (first > 0 && bytes < bucket_bytes && adjacent(gradient(first - 1), gradient(first))) {
      bytes += gradient(--first).bytes();
    }
    buckets_.push_back({first, end, stretch(gradient(first), gradient(end - 1))});
    end = first;
  }

  // A flat buffer has room for the header just before its first gradient. Failing that, it goes on its own.
  const int64_t count = std::ssize(parameters_);
  header_ = parameters_[0].state().grad_header;
  if (header_.defined() && header_.count() >= kTallySize + count) {
    buckets_.back().gradients = stretch(header_, buckets_.back().gradients);
  } else {
    header_ = Tensor::zeros({kTallySize + count});
    buckets_.push_back({0, 0, header_});
  }
  absences_ = header_.view(kTallySize, {count});
}

Tensor Reducer::tally() const { return header_.view(0, {kTallySize}); }

void Reducer::reduce() {
  if (group_.size() == 1) return;
  backward_begins();
  backward_ends();
}

void Reducer::backward_begins() {
  sent_ = 0;
  // If gradients that were summed before are still there, only one rank may put them into the next sum.
  if (std::exchange(holds_sums_, false) && group_.rank() != 0) {
    for (const Tensor& parameter : parameters_) parameter.clear_grad();
  }
}

// Every rank sends the buckets in one order, whatever the order in which they fill.
void Reducer::gradient_ready() {
  if (!communicates || !overlap_) return;
  // The last bucket reports on all parameters, so it waits for the end.
  while (sent_ + 1 < buckets_.size() && is_ready(buckets_[sent_])) send_next_bucket();
}

void Reducer::backward_ends() {
  if (!communicates) return;
  announce_unused();
  while (sent_ < buckets_.size()) send_next_bucket();
  group_.finish();
  adopt_gradients();
  holds_sums_ = true;
}

bool Reducer::is_ready(const Bucket& bucket) const {
  return std::all_of(parameters_.begin() + static_cast<ptrdiff_t>(bucket.first),
                     parameters_.begin() + static_cast<ptrdiff_t>(bucket.end),
                     [](const Tensor& parameter) { return parameter.state().pending_uses == 0; });
}

void Reducer::send_next_bucket() {
  const Bucket& bucket = buckets_[sent_++];
  for (size_t index = bucket.first; index < bucket.end; ++index) {
    const TensorState& state = parameters_[index].state();
    if (!state.has_grad) backend().fill(state.grad.data(), state.grad.count(), 0);
  }
  group_.start_all_reduce(bucket.gradients);
}

void Reducer::announce_unused() {
  backend().fill(absences_.data(), absences_.count(), 0);
  for (size_t index = 0; index < parameters_.size(); ++index) {
    if (!has_gradient(parameters_[index])) backend().fill(absences_.data() + index, 1, 1);
  }
}

// A parameter has a gradient if any rank used it. A rank that used them all knows that without a download.
void Reducer::adopt_gradients() {
  if (std::ranges::all_of(parameters_, has_gradient)) return;
  const std::vector<float> absences = absences_.values();
  for (size_t index = 0; index < parameters_.size(); ++index) {
    parameters_[index].state().has_grad = absences[index] < static_cast<float>(group_.size());
  }
}

}  // namespace ringlet
