// SGD, Adam and AdamW, with PyTorch's formulas. A step is one fused pass over each flat buffer.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <ringlet/layers/module.hpp>

namespace ringlet {

struct Update;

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

  // All that the optimizer remembers, to save or to overwrite. After overwriting it, call `state_changed`.
  std::vector<NamedTensor> state() const;
  void state_changed();

 protected:
  // With a positive `clip`, a step acts as if the gradients' joint norm were at most that.
  Optimizer(std::vector<Tensor> parameters, double lr, double weight_decay, double clip);

  // Zeros, one for each weight, laid out as the parameters are.
  Tensor add_state(const std::string& name);
  // Makes the optimizer count each parameter's steps on the device.
  void count_steps();
  // Updates neighbouring parameters, whose state starts at `offset` and whose steps `steps` counts.
  virtual void update(const Update& common, int64_t offset, const float* steps) = 0;

 private:
  // Neighbours that one kernel can update: parameters [first, last].
  struct Run {
    size_t first, last;
    int64_t count;  // of floats
  };

  void find_runs();
  Tensor squared_norm() const;

  std::vector<Tensor> parameters_;
  std::vector<int64_t> offsets_;  // of each parameter's state, and lastly their total
  std::vector<NamedTensor> states_;
  std::vector<Run> runs_;
  double lr_ = 0;
  float weight_decay_, clip_;
  // On the device, where a replayed graph reads their present values.
  Tensor device_lr_, device_steps_;
  std::vector<int64_t> steps_;  // only to tell which parameters have taken equally many
};

struct SgdOptions {
  double lr = 0.01;
  double momentum = 0;
  double weight_decay = 0;
  double clip = 0;
};

class Sgd : public Optimizer {
 public:
  explicit Sgd(std::vector<Tensor> parameters, const SgdOptions& options = {});

 private:
  void update(const Update& common, int64_t offset, const float* steps) override;

  float momentum_;
  Tensor velocity_;
};

struct AdamOptions {
  double lr = 0.001;
  double beta1 = 0.9, beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;
  double clip = 0;
};

class Adam : public Optimizer {
 public:
  explicit Adam(std::vector<Tensor> parameters, const AdamOptions& options = {});

 protected:
  bool decoupled_decay_ = false;

 private:
  void update(const Update& common, int64_t offset, const float* steps) override;

  AdamOptions options_;
  Tensor mean_, mean_square_;
};

// Adam whose decay shrinks the weights directly. Unlike PyTorch's, its default decay is 0.
class AdamW : public Adam {
 public:
  explicit AdamW(std::vector<Tensor> parameters, const AdamOptions& options = {});
};

}  // namespace ringlet
