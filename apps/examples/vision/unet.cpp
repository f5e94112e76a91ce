#include "unet.hpp"

#include "discs.hpp"

int main(int argc, char** argv) {
  return train_on_discs(
      argc, argv, "Trains a U-Net to mark the pixels of a disc in a noisy picture.",
      {.epochs = 3, .batch_size = 16, .optimizer = "adamw", .lr = 0.003}, [] { return UNet(32); },
      &Discs::masks,
      [](const rl::Tensor& logits, const rl::Tensor& masks) {
        return rl::binary_cross_entropy_with_logits(logits, masks);
      });
}
