#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>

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

TEST_CASE_FIXTURE(Loading, "a backbone with no head, or another one, gets a fresh head for training") {
  const State body = without("head.bias", without("head.weight", saved.state()));
  const std::pair<State, std::string> heads[] = {
      {{}, "no head"},
      {under("classifier.1.", Linear(4, 3).state()), "another head ('classifier')"},
      {under("head.0.", Linear(4, 8).state()) + under("head.2.", Linear(8, 3).state()),
       "another head ('head')"},
      {under("head.", Linear(8, 3).state()), "another head ('head')"}};
  for (const auto& [head, notice] : heads) {
    Net fresh;
    const std::vector<float> before = fresh.head.weight.values();
    CHECK(load(fresh, under("model.", body + head), {"head"}).at(0).find(notice) != std::string::npos);
    CHECK(fresh.conv.weight.values() == saved.conv.weight.values());
    CHECK(fresh.head.weight.values() == before);
    CHECK(weights_fit(fresh, read_tensor_file(folder / "file"), {"head"}));
    CHECK_FALSE(weights_fit(fresh, read_tensor_file(folder / "file")));
  }
  CHECK_THROWS_WITH(load(model, body + under("conv.1.", Linear(4, 3).state()), {"head"}),
                    Contains("no place"));
  CHECK_THROWS_WITH(load(model, without("conv.weight", body), {"head"}), Contains("'conv.weight'"));
}

TEST_CASE_FIXTURE(Loading, "the head takes the rows that are asked for") {
  const Net four(4);
  four.head.bias.assign<float>({10, 11, 12, 13});
  model.head.bias.assign<float>({1, 2, 3});
  const std::vector<float> rows = four.head.weight.values();
  std::vector<float> wanted = model.head.weight.values();
  std::copy_n(rows.begin() + 12, 4, wanted.begin());
  std::copy_n(rows.begin(), 4, wanted.begin() + 8);
  load(model, four.state(), {"head", {3, -1, 0}});
  CHECK(model.head.bias.values() == std::vector<float>{13, 2, 10});
  CHECK(model.head.weight.values() == wanted);
  CHECK_THROWS_WITH(load(model, four.state(), {"head", {0, 1, 4}}),
                    Contains("file: 'head.weight' has 4 outputs"));
}

TEST_CASE_FIXTURE(Loading, "a checkpoint's moving average is taken, as timm does") {
  const State count = {{"n_averaged", Tensor::zeros({})}};
  for (const State& averaged : {under("state_dict_ema.", without("norm.num_batches_tracked", saved.state())),
                                under("model_ema.", under("module.", saved.state()) + count)}) {
    Net fresh;
    CHECK(load(fresh, under("state_dict.", Net().state()) + averaged).at(0).find("_ema.'") !=
          std::string::npos);
    CHECK(values_of(fresh) == values_of(saved));
    const TensorFile file = read_tensor_file(folder / "file");
    CHECK(find_weight(file, "head.bias")->floats() == saved.head.bias.values());
    CHECK(find_weight(file, "tail.bias") == nullptr);
  }
}

TEST_CASE_FIXTURE(Loading, "weights that cannot be are refused, but a mask may be infinite") {
  for (const float value : {NAN, INFINITY, -INFINITY}) {
    const State bias = {{"head.bias", Tensor::from({0, value, 0}, {3})}};
    CHECK_THROWS_WITH_AS(load(model, without("head.bias", saved.state()) + bias),
                         Contains("file: 'head.bias' is not finite: its element 1"), InputError);
  }
  const State variance = {{"norm.running_var", Tensor::full({4}, -1)}};
  CHECK_THROWS_WITH(load(model, without("norm.running_var", saved.state()) + variance), Contains("negative"));

  struct Masked : Module {
    Tensor mask = add_buffer("mask", Tensor::from({0, -INFINITY}, {2}));
  } masked;
  load(masked, {{"mask", Tensor::from({5, -INFINITY}, {2})}});
  CHECK(masked.mask.values()[0] == 5);
}

TEST_CASE_FIXTURE(Loading, "old files load: with attention masks, and without a count of batches") {
  const State masks = {{"h.0.attn.bias", Tensor::zeros({1, 1, 2, 2})},
                       {"h.0.attn.masked_bias", Tensor::zeros({})}};
  load(model, without("norm.num_batches_tracked", saved.state()) + masks);
  CHECK(values_of(model) == values_of(saved));
  CHECK_THROWS_WITH(load(model, saved.state() + State{{"h.0.attn.c_attn.bias", Tensor::zeros({1})}}),
                    Contains("has no place"));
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
