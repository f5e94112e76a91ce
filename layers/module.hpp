// A part of a model: it owns named tensors and other modules.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <ringlet/core/tensor.hpp>

namespace ringlet {

class ProcessGroup;

// Members are registered where they are declared:
//
//   struct Net : Module {
//     Linear& fc = add<Linear>("fc", 784, 10);
//     Tensor forward(const Tensor& x) override { return fc(flatten(x)); }
//   };
class Module {
 public:
  Module() = default;
  virtual ~Module() = default;
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  // A module that takes more than one tensor has a method of its own, and leaves this one to throw.
  virtual Tensor forward(const Tensor& x);
  Tensor operator()(const Tensor& x);
  // From now on a call keeps only its input, and runs again in the backward pass: less memory for more time.
  void set_recompute(bool recomputes = true) { recomputes_ = recomputes; }

  // Every parameter, frozen or not, once.
  std::vector<Tensor> parameters() const;
  // The same under PyTorch's dotted names. A tied one appears under each of its names.
  std::vector<NamedTensor> named_parameters() const;
  // State that is saved but not trained, such as running statistics.
  std::vector<NamedTensor> named_buffers() const;
  // Parameters and buffers: PyTorch's state_dict.
  std::vector<NamedTensor> state() const;

  void set_trainable(bool trainable);
  void train(bool training = true);
  void eval() { train(false); }
  bool training() const { return training_; }
  // Makes every BatchNorm inside use the statistics of `group`'s whole batch. Null undoes that.
  virtual void synchronize_batch_norm(ProcessGroup* group);
  // Whether a sample's result depends on the rest of its batch, as under BatchNorm.
  virtual bool uses_batch_statistics() const;

 protected:
  template <class Child, class... Args>
  Child& add(std::string name, Args&&... args) {
    auto child = std::make_unique<Child>(std::forward<Args>(args)...);
    Child& added = *child;
    children_.emplace_back(std::move(name), std::move(child));
    return added;
  }
  Tensor add_parameter(std::string name, const Tensor& tensor);
  Tensor add_buffer(std::string name, const Tensor& tensor);
  // pass(x), as `set_recompute` says. For a forward method of more arguments, which `pass` captures by value.
  Tensor run_pass(const Tensor& x, const std::function<Tensor(const Tensor&)>& pass);

 private:
  using Registry = std::vector<NamedTensor>;
  void collect(Registry Module::* registry, const std::string& prefix, Registry& found) const;

  Registry parameters_, buffers_;
  std::vector<std::pair<std::string, std::unique_ptr<Module>>> children_;
  bool training_ = true, recomputes_ = false;
};

}  // namespace ringlet
