// The recipes' image classifiers, under the tensor names of their PyTorch counterparts.
#pragma once

#include <memory>
#include <string>

#include <ringlet/layers/module.hpp>

namespace ringlet {

struct ImageModelShape {
  int64_t channels = 1, height = 28, width = 28;
  int64_t classes = 10;
};

struct ImageModel {
  std::unique_ptr<Module> module;
  std::string head;  // the name of the last layer, whose size is the number of classes
};

// `name` is linear, mlp, cnn, fast, resnet18, mobilenet or mobilenet_0.5flops.
ImageModel make_image_model(const std::string& name, const ImageModelShape& shape);

// What one image costs in evaluation: one for each multiply-add, ReLU element and Linear bias.
int64_t count_operations(Module& model, const ImageModelShape& shape);

}  // namespace ringlet
