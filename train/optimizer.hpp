// What all optimizers share: parameter groups, state by name, clipping, and parameters that thaw later.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include <ringlet/layers/module.hpp>

namespace ringlet {

struct ParameterGroup {
  std::vector<Tensor> parameters;
  double lr_scale = 1;                 // of the optimizer's rate, whatever a schedule makes of that
  std::optional<double> weight_decay;  // by default the optimizer's
};

// An optimizer takes a list of parameters, or of groups.
struct ParameterGroups {
  ParameterGroups(const std::vector<Tensor>& parameters) : groups{{parameters}} {}
  ParameterGroups(std::initializer_list<Tensor> parameters) : groups{{parameters}} {}
  ParameterGroups(const std::vector<ParameterGroup>& all) : groups(all) {}
  ParameterGroups(std::initializer_list<ParameterGroup> all) : groups(all) {}

  std::vector<ParameterGroup> groups;
  // If set, each of these ranks keeps the state of one piece of every large parameter, and updates only that
  // piece. A step then ends by gathering the weights. Only Sgd, Adam and AdamW can.
  ProcessGroup* sharded_over = nullptr;
};

// For an optimizer of your own, name its state and override `update`.
class Optimizer {
 public:
  virtual ~Optimizer() = default;
  Optimizer(const Optimizer&) = delete;
  Optimizer& operator=(const Optimizer&) = delete;

  // Only clears flags: the next gradient overwrites the old one.
  void zero_grad();
  // Updates the parameters that have a gradient. If a `loss` is given and is not finite, no weight changes.
  void step(const Tensor& loss = {});

  double lr() const { return lr_; }
  void set_lr(double lr);
  bool clips() const { return rule_.clip > 0; }

  // All that it remembers, to save or to overwrite, under names such as "exp_avg.fc.weight" and
  // "step.fc.weight". A parameter has state once it has been trainable, or after `keep_state_for`.
  std::vector<NamedTensor> state(const Module& model) const;
  void keep_state_for(const Tensor& parameter);

  bool is_sharded() const { return ranks_ != nullptr; }
  // For a tensor of `state` that is only this rank's share: its parameter. For any other it is undefined.
  Tensor parameter_of_share(const Tensor& state) const;
  // Collective: the whole of a share, in its parameter's shape.
  Tensor gather_share(const Tensor& share) const;
  void take_share(const Tensor& share, const Tensor& whole) const;

  // Whether a step reads all that changes from the device, so that a graph can replay it.
  virtual bool replayable() const { return false; }
  // Learns what replays of its step have done. It waits for the device.
  void catch_up();

 protected:
  struct Rule {
    double lr = 0.001, weight_decay = 0;
    double clip = 0;                 // if positive, the gradients' joint norm is scaled down to at most this
    std::vector<std::string> state;  // each starts as zeros, in the parameter's shape
    bool counts_steps = true;
  };
  Optimizer(const ParameterGroups& parameters, Rule rule);

  // One parameter's step. Change `weight` and `state` with `copy_from`.
  struct Step {
    Tensor weight, gradient;
    std::vector<Tensor> state;
    double lr, weight_decay;
    int64_t number;  // from 1
  };
  virtual void update(const Step& step);

 private:
  friend class FusedOptimizer;

  struct Member {
    Tensor parameter;
    size_t group;
    bool has_state = false;
    std::vector<Tensor> state;
    int64_t steps = 0;  // a replayed graph counts only on the device, until `catch_up`
  };
  struct Group {
    double lr_scale;
    float weight_decay;
  };
  // Neighbours in memory that one kernel can update: members [first, last].
  struct Run {
    size_t first, last;
    int64_t count;  // of floats
  };

  // A parameter as this rank holds it, in floats. Its state has the piece, and then the rest.
  struct Cut {
    int64_t piece_start = 0, piece = 0, rest_start = 0, rest = 0;
  };

  Cut cut_of(const Tensor& parameter) const;
  void gather_weights() const;
  void read_steps();
  void admit_thawed();
  void add_state(const std::vector<Member*>& members);
  void find_runs();
  void count_step();
  Tensor squared_norm() const;
  virtual void update_all(const Tensor& loss, const Tensor& squared_norm);

  Rule rule_;
  ProcessGroup* ranks_;  // null unless it is sharded
  std::vector<Member> members_;
  std::vector<Group> groups_;
  std::vector<Run> runs_;
  double lr_ = 0;
  // One float for each group, and one for each member.
  Tensor device_lrs_, device_steps_;
  uint64_t steps_read_at_ = 0;
};

}  // namespace ringlet
