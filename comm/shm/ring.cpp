#include <ringlet/comm/shm/ring.hpp>

#include <algorithm>

#include <ringlet/comm/combine.hpp>
#include <ringlet/comm/team.hpp>

namespace ringlet::comm {
namespace {

using Half = Journal::Leg::Half;

constexpr size_t kSlotBytes = Channel::kSlotBytes;
constexpr size_t kSlotFloats = kSlotBytes / sizeof(float);

// Up to `most` elements from `start` on.
template <class T>
std::span<T> slice(std::span<T> data, size_t start, size_t most) {
  return data.subspan(start, std::min(most, data.size() - start));
}

// One of `parts` nearly equal parts.
template <class T>
std::span<T> part(std::span<T> data, int index, int parts) {
  const size_t begin = data.size() * index / parts, end = data.size() * (index + 1) / parts;
  return data.subspan(begin, end - begin);
}

}  // namespace

Ring::Ring(std::span<Channel> channels, int rank, bool may_spin)
    : rank_(rank),
      size_(static_cast<int>(channels.size())),
      incoming_(channels[rank]),
      outgoing_(channels[(rank + 1) % size_]),
      may_spin_(may_spin),
      partial_(kSlotFloats) {}

// Each rank sends and receives 2 (size - 1) / size of the data, however many ranks there are. Every element
// is summed once, in a fixed order, and then copied, so all ranks end with the same bytes.
void Ring::all_reduce(std::span<float> data, ReduceOp op) {
  for (size_t start = 0; start < data.size(); start += kSlotFloats * size_) {
    const std::span<float> piece = slice(data, start, kSlotFloats * size_);
    const auto chunk = [&](int steps) { return part(piece, behind(steps), size_); };

    // Reduce-scatter: each chunk goes round once and collects every rank's values. Chunk r ends on rank r.
    for (int step = 1; step < size_; ++step) {
      send(std::as_bytes(chunk(step)), {Half::reduce_scatter, step, behind(step)});
      receive_combined(chunk(step + 1), chunk(step + 1), op);
    }
    // All-gather: the finished chunks go round once more.
    for (int step = 0; step < size_ - 1; ++step) {
      send(std::as_bytes(chunk(step)), {Half::all_gather, step + 1, behind(step)});
      receive(std::as_writable_bytes(chunk(step + 1)));
    }
  }
}

// The first half of the all-reduce, leaving the input as it is.
void Ring::reduce_scatter(std::span<const float> input, std::span<float> output, ReduceOp op) {
  for (size_t start = 0; start < output.size(); start += kSlotFloats) {
    const auto chunk = [&](int steps) {
      return slice(part(input, behind(steps), size_), start, kSlotFloats);
    };
    std::span<const float> passing = chunk(1);
    for (int step = 1; step < size_; ++step) {
      send(std::as_bytes(passing));
      const std::span<float> sum = step + 1 < size_ ? slice(std::span(partial_), 0, passing.size())
                                                    : slice(output, start, kSlotFloats);
      receive_combined(chunk(step + 1), sum, op);
      passing = sum;
    }
  }
}

// The second half.
void Ring::all_gather(std::span<const std::byte> input, std::span<std::byte> output) {
  const std::span<std::byte> own = part(output, rank_, size_);
  if (own.data() != input.data()) std::copy_n(input.data(), input.size(), own.data());
  for (size_t start = 0; start < input.size(); start += kSlotBytes) {
    const auto chunk = [&](int steps) {
      return slice(part(output, behind(steps), size_), start, kSlotBytes);
    };
    for (int step = 0; step < size_ - 1; ++step) {
      send(chunk(step));
      receive(chunk(step + 1));
    }
  }
}

// A chain that starts after the root and ends on it.
void Ring::reduce(std::span<float> data, int root, ReduceOp op) {
  for (size_t start = 0; start < data.size(); start += kSlotFloats) {
    const std::span<float> own = slice(data, start, kSlotFloats);
    const bool first = behind(1) == root;
    const std::span<float> sum = first || rank_ == root ? own : slice(std::span(partial_), 0, own.size());
    if (!first) receive_combined(own, sum, op);
    if (rank_ != root) send(std::as_bytes(sum));
  }
}

// A chain that starts on the root.
void Ring::broadcast(std::span<std::byte> data, int root) {
  for (size_t start = 0; start < data.size(); start += kSlotBytes) {
    const std::span<std::byte> chunk = slice(data, start, kSlotBytes);
    if (rank_ != root) receive(chunk);
    if ((rank_ + 1) % size_ != root) send(chunk);
  }
}

// After k rounds a rank knows that the k ranks before it have arrived.
void Ring::barrier() {
  for (int step = 1; step < size_; ++step) {
    send({});
    receive({});
  }
}

void Ring::send(std::span<const std::byte> bytes, const Journal::Leg& leg) {
  outgoing_.write(tag_, bytes, may_spin_);
  Journal::note_send(leg, bytes.size());
}

void Ring::receive(std::span<std::byte> bytes) {
  std::copy_n(begin_read(), bytes.size(), bytes.begin());
  incoming_.end_read();
}

void Ring::receive_combined(std::span<const float> own, std::span<float> result, ReduceOp op) {
  combine(op, reinterpret_cast<const float*>(begin_read()), own.data(), result.data(), own.size());
  incoming_.end_read();
}

const std::byte* Ring::begin_read() {
  const Channel::Slot& slot = incoming_.begin_read(may_spin_);
  if (slot.tag != tag_) fail_on_wrong_tag();
  return slot.bytes;
}

}  // namespace ringlet::comm
