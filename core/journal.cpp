#include <ringlet/core/journal.hpp>

#include <algorithm>
#include <map>

#include <ringlet/core/tensor_state.hpp>

namespace ringlet {
namespace {

std::vector<Journal*>& open_journals() {
  static auto& journals = *new std::vector<Journal*>;  // a DataParallel may be a static of the user's
  return journals;
}

std::string label_of(const Tensor& parameter) {
  const std::string& name = parameter.state().name;
  return (name.empty() ? "a tensor" : name) + " " + parameter.shape().str();
}

}  // namespace

Journal::Journal(const ProcessGroup& group) : group_(group) { open_journals().push_back(this); }
Journal::~Journal() { std::erase(open_journals(), this); }

void Journal::note_epoch() {
  for (Journal* journal : open_journals()) {
    journal->samples.clear();
    journal->has_all_samples_ = false;
  }
}

// A Loader draws batches ahead of their step.
void Journal::note_batch(std::span<const int32_t> samples, bool ends_step) {
  for (Journal* journal : open_journals()) {
    if (journal->has_all_samples_) continue;
    journal->samples.insert(journal->samples.end(), samples.begin(), samples.end());
    journal->has_all_samples_ = ends_step;
  }
}

void Journal::note_graph(std::span<const Tensor> newest_first) {
  for (Journal* journal : open_journals()) {
    journal->graph.clear();
    std::map<const Node*, size_t> numbers;
    for (size_t left = newest_first.size(); left > 0; --left) {
      const Tensor& result = newest_first[left - 1];
      const Node* node = result.state().node.get();
      if (node == nullptr) continue;
      Op op{node->op, result.shape()};
      for (const Tensor& input : node->inputs) {
        if (const Node* source = input.state().node.get()) {
          op.inputs.push_back(numbers.at(source));
        } else {
          op.parameters.push_back(label_of(input));
        }
      }
      numbers[node] = journal->graph.size();
      journal->graph.push_back(op);
    }
    journal->ops_left_ = journal->graph.size();
  }
}

void Journal::note_op_done() {
  for (Journal* journal : open_journals()) journal->ops_left_ -= std::min<size_t>(journal->ops_left_, 1);
}

void Journal::note_collective(const ProcessGroup& group, const char* name, size_t bytes) {
  for (Journal* journal : open_journals()) {
    journal->hears_collective_ = &group == &journal->group_;
    if (!journal->hears_collective_) continue;
    journal->collectives.push_back({name, static_cast<int64_t>(bytes), {}, journal->ops_left_});
  }
}

void Journal::note_bucket(std::span<const Tensor> parameters) {
  for (Journal* journal : open_journals()) {
    if (!journal->hears_collective_) continue;
    for (const Tensor& parameter : parameters)
      journal->collectives.back().tensors.push_back(label_of(parameter));
  }
}

void Journal::note_send(const Leg& leg, size_t bytes) {
  for (Journal* journal : open_journals()) {
    if (!journal->hears_collective_) continue;
    const size_t collective = journal->collectives.size() - 1;
    auto send = std::ranges::find_if(journal->sends, [&](const Send& other) {
      return other.collective == collective && other.leg == leg;
    });
    if (send == journal->sends.end()) send = journal->sends.insert(send, {collective, leg, 0, 0});
    send->bytes += static_cast<int64_t>(bytes);
    ++send->count;
  }
}

}  // namespace ringlet
