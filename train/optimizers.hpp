// SGD, Adam and AdamW, with PyTorch's formulas and defaults. A step is one fused pass over each flat buffer.
#pragma once

#include <optional>
#include <vector>

#include <ringlet/train/optimizer.hpp>

namespace ringlet {

struct Update;

// One kernel clips, decays and updates a whole run of neighbouring parameters.
class FusedOptimizer : public Optimizer {
 public:
  bool replayable() const final { return true; }

 protected:
  using Optimizer::Optimizer;
  // `state` is that of the run's first parameter, and `steps` counts that one's steps.
  virtual void update_run(const Update& common, const std::vector<Tensor>& state, const float* steps) = 0;

 private:
  void update_all(const Tensor& loss, const Tensor& squared_norm) final;
  // `count` floats from `start` on, counted from member `index`'s first.
  void update_floats(size_t index, int64_t start, int64_t count, const std::vector<Tensor>& state,
                     Update common);
  void update_share(size_t index, const Update& common);
};

struct SgdOptions {
  double lr = 0.001;
  double momentum = 0;
  double weight_decay = 0;
  double clip = 0;
  bool nesterov = false;
};

class Sgd : public FusedOptimizer {
 public:
  explicit Sgd(const ParameterGroups& parameters, const SgdOptions& options = {});

 private:
  void update_run(const Update& common, const std::vector<Tensor>& state, const float* steps) override;

  SgdOptions options_;
};

struct AdamOptions {
  double lr = 0.001;
  double beta1 = 0.9, beta2 = 0.999;
  double epsilon = 1e-8;
  std::optional<double> weight_decay;  // by default 0 for Adam, and 0.01 for AdamW
  double clip = 0;
};

class Adam : public FusedOptimizer {
 public:
  explicit Adam(const ParameterGroups& parameters, const AdamOptions& options = {})
      : Adam(parameters, options, false) {}

 protected:
  Adam(const ParameterGroups& parameters, const AdamOptions& options, bool decoupled_decay);

 private:
  void update_run(const Update& common, const std::vector<Tensor>& state, const float* steps) override;

  AdamOptions options_;
  bool decoupled_decay_;
};

// Adam whose decay shrinks the weights directly.
class AdamW : public Adam {
 public:
  explicit AdamW(const ParameterGroups& parameters, const AdamOptions& options = {})
      : Adam(parameters, options, true) {}
};

}  // namespace ringlet
