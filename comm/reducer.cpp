#include <ringlet/comm/reducer.hpp>

#include <algorithm>
#include <utility>

#include <ringlet/core/backend.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/core/journal.hpp>
#include <ringlet/core/profile.hpp>

namespace ringlet {
namespace {

constexpr int64_t kTallySize = 16;

bool has_gradient(const Tensor& parameter) { return parameter.state().has_grad; }

}  // namespace

Reducer::Reducer(std::vector<Tensor> parameters, std::vector<Tensor> buffers, ProcessGroup& group,
                 size_t bucket_bytes, bool overlap)
    : GradientObserver(group.size(), &group),
      all_parameters_(std::move(parameters)),
      buffers_(std::move(buffers)),
      group_(group),
      bucket_bytes_(bucket_bytes),
      overlap_(overlap),
      tally_(Tensor::zeros({kTallySize})) {
  if (all_parameters_.empty()) fail("DataParallel: the model has no parameter");
  if (std::ranges::any_of(all_parameters_, [](const Tensor& p) { return p.state().observer != nullptr; })) {
    fail("DataParallel: a parameter of this model already belongs to another DataParallel");
  }
  lay_out();
  for (const Tensor& parameter : all_parameters_) parameter.state().observer = this;
}

Reducer::~Reducer() {
  for (const Tensor& parameter : all_parameters_) parameter.state().observer = nullptr;
}

// A parameter keeps its place while it is frozen, so only its first thaw moves any memory.
void Reducer::lay_out() {
  const auto is_here = [&](const Tensor& parameter) { return flat_ && parameter.state().home == flat_; };
  const auto needs_room = [&](const Tensor& parameter) {
    return parameter.requires_grad() && !is_here(parameter);
  };
  if (flat_ && std::ranges::none_of(all_parameters_, needs_room)) return;

  parameters_ = all_parameters_;
  std::erase_if(parameters_,
                [&](const Tensor& parameter) { return !parameter.requires_grad() && !is_here(parameter); });
  absences_ = Tensor::empty({std::ssize(parameters_)});
  std::vector<Tensor> header = {tally_, absences_};
  header.insert(header.end(), buffers_.begin(), buffers_.end());
  flat_ = FlatBuffers::gather(parameters_, header);
  make_buckets();
}

// The backward pass meets the last layers first, so the buckets are cut from the end.
void Reducer::make_buckets() {
  buckets_.clear();
  for (size_t end = parameters_.size(); end > 0;) {
    size_t first = end - 1;
    size_t bytes = parameters_[first].bytes();
    while (first > 0 && bytes < bucket_bytes_) bytes += parameters_[--first].bytes();
    const Tensor& last = parameters_[end - 1];
    buckets_.push_back(
        {first, end, first > 0 ? flat_->gradients(parameters_[first], last) : flat_->header(last)});
    end = first;
  }
}

void Reducer::reduce() {
  backward_begins();
  backward_ends();
}

void Reducer::backward_begins() {
  lay_out();
  ready_ = sent_ = 0;
  // If gradients that were summed before are still there, only one rank may put them into the next sum.
  if (std::exchange(holds_sums_, false) && group_.rank() != 0) {
    for (const Tensor& parameter : parameters_) parameter.clear_grad();
  }
}

// Every rank sends the buckets in one order, whatever the order in which they fill.
void Reducer::gradient_ready() {
  if (!communicates) return;
  for (; ready_ < buckets_.size() && is_ready(buckets_[ready_]); ++ready_) {
    const Span moment("bucket ready", Phase::communication);
    label_span(ready_);
  }
  // The last bucket reports on all parameters, so it waits for the end.
  while (overlap_ && sent_ < std::min(ready_, buckets_.size() - 1)) send_next_bucket();
}

void Reducer::backward_ends() {
  if (!communicates || buckets_.empty()) return;
  const auto start = std::chrono::steady_clock::now();
  if (ranks > 1) fill_header();
  while (sent_ < buckets_.size()) send_next_bucket();
  group_.finish();
  if (ranks > 1) adopt_gradients();
  time_summing += std::chrono::steady_clock::now() - start;
  holds_sums_ = true;
  if (after_next_sum) std::exchange(after_next_sum, nullptr)();
}

bool Reducer::is_ready(const Bucket& bucket) const {
  return std::all_of(parameters_.begin() + static_cast<ptrdiff_t>(bucket.first),
                     parameters_.begin() + static_cast<ptrdiff_t>(bucket.end),
                     [](const Tensor& parameter) { return parameter.state().pending_uses == 0; });
}

void Reducer::send_next_bucket() {
  const Span span("bucket queued", Phase::communication);
  label_span(sent_);
  const Bucket& bucket = buckets_[sent_++];
  const auto parameters = std::span(parameters_).subspan(bucket.first, bucket.end - bucket.first);
  for (const Tensor& parameter : parameters) {
    const TensorState& state = parameter.state();
    if (!state.has_grad && ranks > 1) backend().fill(state.grad.data(), state.grad.count(), 0);
  }
  group_.start_all_reduce(bucket.gradients);
  Journal::note_bucket(parameters);
}

void Reducer::label_span(size_t bucket) const {
  if (Labels* labels = Span::open_labels()) {
    *labels = {.bucket = static_cast<int64_t>(bucket),
               .bytes = static_cast<int64_t>(buckets_[bucket].gradients.bytes())};
  }
}

// The buffers lie behind the absences. With zeros from the other ranks, their sum is rank 0's copy.
void Reducer::fill_header() {
  const bool gives_buffers = group_.rank() == 0;
  backend().fill(absences_.data(), gives_buffers ? absences_.count() : flat_->header().count() - kTallySize,
                 0);
  for (size_t index = 0; index < parameters_.size(); ++index) {
    if (!has_gradient(parameters_[index])) backend().fill(absences_.data() + index, 1, 1);
  }
}

// A parameter has a gradient if any rank used it. A rank that used them all knows that without a download.
void Reducer::adopt_gradients() {
  waited = !std::ranges::all_of(parameters_, has_gradient);
  if (!waited) return;
  const std::vector<float> absences = absences_.values();
  for (size_t index = 0; index < parameters_.size(); ++index) {
    parameters_[index].state().has_grad = absences[index] < static_cast<float>(group_.size());
  }
}

}  // namespace ringlet
