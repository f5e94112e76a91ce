// A vision transformer, line for line as in PyTorch. bench/models.py has its twin.
#pragma once

#include <ringlet/ringlet.hpp>

namespace rl = ringlet;

struct Block : rl::Module {
  Block(int width, int head_count) : heads(head_count), size(width) {}
  const int heads, size;
  rl::LayerNorm &norm1 = add<rl::LayerNorm>("norm1", size), &norm2 = add<rl::LayerNorm>("norm2", size);
  rl::Linear &qkv = add<rl::Linear>("qkv", size, 3 * size), &proj = add<rl::Linear>("proj", size, size);
  rl::Linear &fc1 = add<rl::Linear>("fc1", size, 4 * size), &fc2 = add<rl::Linear>("fc2", 4 * size, size);

  rl::Tensor forward(const rl::Tensor& x) override {
    const rl::Tensor split = rl::reshape(qkv(norm1(x)), {x.size(0), x.size(1), 3, heads, -1});
    const auto parts = rl::unbind(rl::permute(split, {2, 0, 3, 1, 4}));
    const rl::Tensor mixed = rl::scaled_dot_product_attention(parts[0], parts[1], parts[2]);
    const rl::Tensor y = x + proj(rl::flatten(rl::transpose(mixed, 1, 2), 2));
    return y + fc2(rl::gelu(fc1(norm2(y))));
  }
};

struct VisionTransformer : rl::Module {
  VisionTransformer(int side, int patch, int width, int depth, int heads, int classes)
      : patches(add<rl::Conv2d>("patches", 3, width, patch, rl::ConvOptions{.stride = patch})),
        token(add_parameter("token", rl::zeros({1, 1, width}))),
        positions(
            add_parameter("positions", 0.02 * rl::randn({1, side / patch * (side / patch) + 1, width}))),
        blocks(add<rl::ModuleList<Block>>("blocks", depth, width, heads)),
        norm(add<rl::LayerNorm>("norm", width)),
        head(add<rl::Linear>("head", width, classes)) {}
  rl::Module& patches;
  rl::Tensor token, positions;
  rl::ModuleList<Block>& blocks;
  rl::Module &norm, &head;

  rl::Tensor forward(const rl::Tensor& images) override {
    rl::Tensor x = rl::transpose(rl::flatten(patches(images), 2), 1, 2);
    x = rl::cat({rl::expand(token, {x.size(0), -1, -1}), x}, 1) + positions;
    for (Block* block : blocks) x = (*block)(x);
    return head(rl::select(norm(x), 1, 0));
  }
};
