// The recipes' image classifiers, under the tensor names of their PyTorch counterparts.
#pragma once

#include <memory>
#include <span>
#include <string>

#include <ringlet/layers/module.hpp>

namespace ringlet {

struct ImageModelShape {
  int64_t channels = 1, height = 28, width = 28;
  int64_t classes = 10;
};

// What can be said of a model without making it.
struct ImageModelKind {
  const char* name;
  const char* stem;  // the first convolution, if there is one
  const char* head;  // the last layer, whose size is the number of classes
  // A layer, and its outputs or 0 for any number, that tell its weights from those of the kinds after it.
  const char* telltale;
  int64_t telltale_size;
  // The Linear layer whose inputs follow the image's size. Without one, the weights serve any size.
  const char* flat;
  int64_t (*flat_inputs)(const ImageModelShape&);
  int64_t flat_outputs;  // 0: the classes
  // Lower bounds on the floats that one pixel of the input becomes: at one time, and in all.
  int widest_floats, kept_floats;
};

std::span<const ImageModelKind> image_model_kinds();
// Throws an InputError if there is none of that name.
const ImageModelKind& image_model_kind(const std::string& name);

// `name` is linear, mlp, cnn, fast, resnet18, mobilenet or mobilenet_0.5flops.
std::unique_ptr<Module> make_image_model(const std::string& name, const ImageModelShape& shape);

// What one image costs in evaluation: one for each multiply-add, ReLU element and Linear bias.
int64_t count_operations(Module& model, const ImageModelShape& shape);

}  // namespace ringlet
