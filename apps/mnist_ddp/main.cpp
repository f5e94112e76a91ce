// Trains a classifier on MNIST, or on any images that are used as they are.
#include <apps/classification/program.hpp>

int main(int argc, char** argv) {
  return ringlet::run_classifier(
      argc, argv,
      {.description = "Trains an image classifier on MNIST or a set like it, on several ranks.",
       .pipeline = ringlet::Pipeline::digits,
       .recipes = {
           {"linear", {.batch_size = 32, .optimizer = "sgd"}},
           {"mlp", {.batch_size = 128, .optimizer = "adam"}},
           {"cnn", {.batch_size = 128, .optimizer = "adam"}},
           {.model = "fast",
            .settings = {.epochs = 2,
                         .batch_size = 64,
                         .optimizer = "adamw",
                         .weight_decay = 0.1,
                         .schedule = "warmup-cosine",
                         .warmup = 0.1},
            .lr = 0.02},
           {.model = "resnet18",
            .settings = {.batch_size = 128, .optimizer = "adam", .log_every = 10},
            .sync_bn = true},
           {ringlet::kAnyExported, {.batch_size = 128, .optimizer = "adam"}},
       }});
}
