#include <doctest/doctest.h>

#include <ringlet/layers/layers.hpp>
#include <ringlet/train/weights.hpp>
#include <tests/support/on_cpu.hpp>
#include <tests/support/scratch_folder.hpp>

namespace ringlet {
namespace {

using doctest::Contains;
using State = std::vector<NamedTensor>;

struct Net : Module {
  explicit Net(int64_t classes = 3, int64_t width = 4)
      : conv(add<Conv2d>("conv", 2, width, 3)), head(add<Linear>("head", width, classes)) {
    add<BatchNorm2d>("norm", width);
  }
  Conv2d& conv;
  Linear& head;
};

State under(const std::string& prefix, State state) {
  for (NamedTensor& named : state) named.name.insert(0, prefix);
  return state;
}

State operator+(State first, const State& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

State without(const std::string& name, State state) {
  std::erase_if(state, [&](const NamedTensor& named) { return named.name == name; });
  return state;
}

std::vector<std::vector<float>> values_of(const Module& model) {
  std::vector<std::vector<float>> values;
  for (const NamedTensor& named : model.named_parameters()) values.push_back(named.tensor.values());
  return values;
}

struct Loading : OnCpu {
  std::vector<std::string> load(Module& into, const State& state, const LoadOptions& options = {}) const {
    write_safetensors(folder / "file", state);
    return load_weights(into, read_tensor_file(folder / "file"), options);
  }

  ScratchFolder folder;
  Net saved, model;
};

TEST_CASE_FIXTURE(Loading, "weights load from under any wrapper") {
  for (const std::string prefix :
       {"", "module.", "_orig_mod.module.", "transformer.", "state_dict.module.", "model.", "net."}) {
    INFO(prefix);
    Net fresh;
    CHECK(load(fresh, under(prefix, saved.state())).empty());
    CHECK(values_of(fresh) == values_of(saved));
  }
}

TEST_CASE_FIXTURE(Loading, "a checkpoint's other sections are passed over") {
  const State moments = under("optimizer.mean.", Net().named_parameters());
  CHECK(load(model, under("model.", saved.state()) + moments).empty());
  CHECK(values_of(model) == values_of(saved));
}

TEST_CASE_FIXTURE(Loading, "of two whole sets the usual one is taken, with a notice") {
  const auto notices = load(model, under("ema.", Net().state()) + under("state_dict.", saved.state()));
  CHECK(notices.at(0).find("'state_dict.'") != std::string::npos);
  CHECK(values_of(model) == values_of(saved));
}

TEST_CASE_FIXTURE(Loading, "a mismatch is named, and nothing changes") {
  const auto before = values_of(model);
  const State extra = {{"extra.weight", Tensor::zeros({5})}};
  CHECK_THROWS_WITH(load(model, under("module.", Net(7).state())),
                    Contains("'module.head.weight' has shape [7, 4], but the model needs [3, 4]"));
  CHECK_THROWS_WITH(load(model, without("head.bias", saved.state()) + extra),
                    Contains("such as 'head.bias' [3]; it has others, such as 'extra.weight'"));
  CHECK_THROWS_WITH(load(model, saved.state() + extra), Contains("'extra.weight' [5]"));
  CHECK_THROWS_WITH(load(model, Net(3, 5).state(), {"head"}),
                    Contains("'conv.weight' has shape [5, 2, 3, 3]"));
  CHECK_THROWS_AS(load(model, {}), InputError);
  CHECK(values_of(model) == before);
}

TEST_CASE_FIXTURE(Loading, "a head of another size is replaced, with a notice") {
  const Net wider(1000);
  const std::vector<float> fresh = model.head.weight.values();
  CHECK(load(model, wider.state(), {"head"}).at(0).find("1000 outputs, not 3") != std::string::npos);
  CHECK(model.conv.weight.values() == wider.conv.weight.values());
  CHECK(model.head.weight.values() == fresh);

  CHECK(load(model, saved.state(), {"head"}).empty());
  CHECK(values_of(model) == values_of(saved));
}

TEST_CASE_FIXTURE(Loading, "old files load: with attention masks, and without a count of batches") {
  const State masks = {{"h.0.attn.bias", Tensor::zeros({1, 1, 2, 2})},
                       {"h.0.attn.masked_bias", Tensor::zeros({})}};
  load(model, without("norm.num_batches_tracked", saved.state()) + masks);
  CHECK(values_of(model) == values_of(saved));
  CHECK_THROWS(load(model, saved.state() + State{{"h.0.attn.c_attn.bias", Tensor::zeros({1})}}));
}

TEST_CASE_FIXTURE(Loading, "a tied tensor needs one of its names") {
  struct Tied : Module {
    Tied() { add_parameter("output", add_parameter("input", Tensor::zeros({2}))); }
  } tied;
  load(tied, {{"output", Tensor::full({2}, 3)}});
  CHECK(values_of(tied) == std::vector<std::vector<float>>{{3, 3}, {3, 3}});
}

TEST_CASE_FIXTURE(Loading, "a part that is really called module keeps its own weights") {
  struct Nested : Net {
    Nested() { add<Net>("module"); }
  } first, second;
  load(second, first.state());
  CHECK(values_of(second) == values_of(first));
}

}  // namespace
}  // namespace ringlet
