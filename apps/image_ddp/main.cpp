// Trains a classifier on photographs: Tiny-ImageNet, CIFAR-10 or any folder of class folders.
#include <apps/classification/program.hpp>

int main(int argc, char** argv) {
  const ringlet::TrainSettings sgd{
      .epochs = 150, .batch_size = 128, .momentum = 0.9, .weight_decay = 4e-5, .schedule = "exp"};
  const ringlet::TrainSettings fine_tuning{.epochs = 5,
                                           .batch_size = 64,
                                           .optimizer = "adamw",
                                           .weight_decay = 0.01,
                                           .schedule = "warmup-cosine",
                                           .warmup = 0.1};
  constexpr double kRate = 0.1;
  return ringlet::run_classifier(
      argc, argv,
      {.description = "Trains MobileNet, ResNet-18 or an exported model on photographs, on several ranks.",
       .pipeline = ringlet::Pipeline::photographs,
       .recipes = {{"mobilenet", sgd, kRate},
                   {"mobilenet_0.5flops", sgd, kRate},
                   {"resnet18", sgd, kRate},
                   {ringlet::kAnyExported, fine_tuning, 0.001}},
       .fine_tuning = ringlet::Recipe{.settings = fine_tuning, .lr = 0.001}});
}
