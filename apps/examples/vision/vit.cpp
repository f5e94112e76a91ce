#include "vit.hpp"

#include "discs.hpp"

int main(int argc, char** argv) {
  return train_on_discs(
      argc, argv, "Trains a vision transformer to tell which quarter of a picture holds a disc.",
      {.epochs = 10, .batch_size = 32, .optimizer = "adamw", .lr = 0.0003},
      [] { return VisionTransformer(kSide, 8, 192, 6, 3, 4); }, &Discs::quarters,
      [](const rl::Tensor& logits, const rl::Tensor& quarters) {
        return rl::cross_entropy(logits, quarters);
      });
}
