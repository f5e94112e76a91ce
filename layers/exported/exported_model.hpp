// A model that was written in PyTorch and saved with torch.export, as a Module. See docs/exported.md.
#pragma once

#include <memory>
#include <string>

#include <ringlet/layers/module.hpp>

namespace ringlet {

// Its tensors have the names of the PyTorch model's state_dict, and start with the file's values.
class ExportedModel : public Module {
 public:
  // The shapes of one sample and of its result, without the batch.
  virtual Shape input_shape() const = 0;
  virtual Shape output_shape() const = 0;
  // The name of the last layer with weights, such as "fc", or empty.
  virtual std::string head() const = 0;
  // Throws an InputError if the file was exported in evaluation mode. So does a forward pass in training.
  virtual void require_trainable() const = 0;
};

// Runs nothing that is in the file. Throws an InputError that lists all unsupported operators, or says what
// else is wrong and how to export the model instead.
std::unique_ptr<ExportedModel> load_exported(const std::string& path);

}  // namespace ringlet
