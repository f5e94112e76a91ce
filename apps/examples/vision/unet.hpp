// A U-Net that gives each pixel one logit. bench/models.py has its PyTorch twin.
#pragma once

#include <ringlet/ringlet.hpp>

namespace rl = ringlet;

struct Stage : rl::Sequential {
  Stage(int inputs, int outputs) {
    for (const int channels : {inputs, outputs}) {
      append<rl::Conv2d>(channels, outputs, 3, rl::ConvOptions{.padding = 1}, rl::Bias::no);
      append<rl::GroupNorm>(4, outputs);
      append<rl::SiLU>();
    }
  }
};

struct UNet : rl::Module {
  explicit UNet(int width) : w(width) {}
  const int w;
  Stage &down1 = add<Stage>("down1", 3, w), &down2 = add<Stage>("down2", w, 2 * w);
  Stage& bottom = add<Stage>("bottom", 2 * w, 4 * w);
  rl::Module& grow = add<rl::ConvTranspose2d>("grow", 4 * w, 2 * w, 2, rl::ConvOptions{.stride = 2});
  Stage &up2 = add<Stage>("up2", 4 * w, w), &up1 = add<Stage>("up1", 2 * w, w);
  rl::Module& head = add<rl::Conv2d>("head", w, 1, 1);

  rl::Tensor forward(const rl::Tensor& images) override {
    const rl::Tensor fine = down1(images), coarse = down2(rl::max_pool2d(fine));
    rl::Tensor x = up2(rl::cat({grow(bottom(rl::max_pool2d(coarse))), coarse}, 1));
    x = rl::interpolate(x, {.scale_factor = 2, .mode = rl::Resampling::bilinear});
    return head(up1(rl::cat({x, fine}, 1)));
  }
};
