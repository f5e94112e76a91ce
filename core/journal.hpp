// What the engine did in a step, in its own words. --explain opens one for the first step, and prints it.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <ringlet/core/tensor.hpp>

namespace ringlet {

class ProcessGroup;

class Journal {
 public:
  struct Op {
    std::string name;
    Shape shape;
    std::vector<size_t> inputs;           // earlier ops
    std::vector<std::string> parameters;  // with their shapes
  };
  // Where a send stands in an all-reduce. Other collectives leave it empty.
  struct Leg {
    enum class Half { none, reduce_scatter, all_gather } half = Half::none;
    int step = 0, chunk = 0;

    bool operator==(const Leg&) const = default;
  };
  // A large chunk passes in several sends, which count together.
  struct Send {
    size_t collective;
    Leg leg;
    int64_t bytes, count;
  };
  struct Collective {
    std::string name;
    int64_t bytes;
    std::vector<std::string> tensors;  // of a bucket
    size_t ops_left = 0;               // of the backward pass, when it started
  };

  // It hears of the collectives of `group` alone.
  explicit Journal(const ProcessGroup& group);
  ~Journal();
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;

  // These tell every journal that is open. Usually there is none.
  static void note_epoch();
  static void note_batch(std::span<const int32_t> samples, bool ends_step);
  static void note_graph(std::span<const Tensor> newest_first);
  static void note_op_done();
  static void note_collective(const ProcessGroup& group, const char* name, size_t bytes);
  // The latest collective is a bucket that holds these.
  static void note_bucket(std::span<const Tensor> parameters);
  static void note_send(const Leg& leg, size_t bytes);

  std::vector<int32_t> samples;
  std::vector<Op> graph;  // oldest first
  std::vector<Collective> collectives;
  std::vector<Send> sends;

 private:
  const ProcessGroup& group_;
  bool has_all_samples_ = false, hears_collective_ = false;
  size_t ops_left_ = 0;
};

}  // namespace ringlet
