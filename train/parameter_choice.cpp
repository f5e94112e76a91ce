// --freeze, --lr-scale and --no-decay-1d: the settings that single out parameters.
#include <fnmatch.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include <ringlet/core/error.hpp>
#include <ringlet/train/settings.hpp>

namespace ringlet {
namespace {

bool holds(const std::vector<Tensor>& tensors, const Tensor& wanted) {
  return std::ranges::any_of(tensors, [&](const Tensor& tensor) { return tensor.is(wanted); });
}

// A tied parameter matches by any of its names.
std::vector<Tensor> matching(const Module& model, const char* flag, const std::string& glob) {
  const std::vector<NamedTensor> all = model.named_parameters();
  std::vector<Tensor> found;
  for (const auto& [name, tensor] : all) {
    if (fnmatch(glob.c_str(), name.c_str(), 0) == 0) found.push_back(tensor);
  }
  if (!found.empty() || all.empty()) return found;
  fail<InputError>("{} '{}' matches no parameter; their names run from {} to {}, and * stands for any text",
                   flag, glob, all.front().name, all.back().name);
}

struct Scale {
  std::string text;
  std::vector<Tensor> parameters;
  double factor = 1;
  bool used = false;
};

Scale parse_scale(const Module& model, const std::string& text) {
  const size_t equals = text.rfind('=');
  Scale scale{text};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data() + (equals + 1), end, scale.factor);
  if (equals == std::string::npos || error != std::errc() || stop != end || !std::isfinite(scale.factor) ||
      scale.factor < 0) {
    fail<InputError>("--lr-scale takes a glob and a factor of at least 0, as in 'fc.*=10', not '{}'", text);
  }
  scale.parameters = matching(model, "--lr-scale", text.substr(0, equals));
  return scale;
}

}  // namespace

void TrainSettings::freeze_parameters(const Module& model) const {
  for (const std::string& glob : freeze) {
    for (const Tensor& parameter : matching(model, "--freeze", glob)) parameter.set_requires_grad(false);
  }
  if (!freeze.empty() && std::ranges::none_of(model.parameters(), &Tensor::requires_grad)) {
    fail<InputError>("--freeze leaves no parameter to train");
  }
}

ParameterGroups TrainSettings::parameter_groups(const Module& model) const {
  std::vector<Scale> scales;
  scales.reserve(lr_scales.size());
  for (const std::string& text : lr_scales) scales.push_back(parse_scale(model, text));

  std::vector<ParameterGroup> groups;
  for (const Tensor& parameter : model.parameters()) {
    ParameterGroup wanted;
    if (!decays_1d && parameter.shape().rank() <= 1) wanted.weight_decay = 0;
    const auto last = std::find_if(scales.rbegin(), scales.rend(),
                                   [&](const Scale& scale) { return holds(scale.parameters, parameter); });
    if (last != scales.rend()) {
      wanted.lr_scale = last->factor;
      last->used = last->used || parameter.requires_grad();
    }
    const auto found = std::ranges::find_if(groups, [&](const ParameterGroup& group) {
      return group.lr_scale == wanted.lr_scale && group.weight_decay == wanted.weight_decay;
    });
    (found != groups.end() ? *found : groups.emplace_back(wanted)).parameters.push_back(parameter);
  }
  for (const Scale& scale : scales) {
    if (scale.used) continue;
    fail<InputError>("--lr-scale '{}' has no effect: what it matches is frozen, or taken by a later one",
                     scale.text);
  }
  return groups;
}

}  // namespace ringlet
