// One entry for each operator, over the public ops. `c` is its Call. An entry need not mind three things:
// in-place forms, which writes.cpp removes; its result's dtype, which the Plan sets as recorded; and
// arguments that it does not know, which the Plan refuses.
#include <ringlet/layers/exported/operators.hpp>

#include <cmath>
#include <numbers>

#include <ringlet/core/error.hpp>

namespace ringlet::exported {
namespace {

Shape size_of(const Call& c) { return Shape(c.integers("size")); }
Shape like(const Call& c) { return c.self().shape(); }
Tensor filled(const Shape& shape, const Operand& value) { return where(ones(shape), value, 0); }
Tensor stretched(const Tensor& x, const Call& c) { return expand(x, like(c)); }
Tensor sign(const Tensor& x) { return (x > 0) - (x < 0); }
Tensor converted(const Call& c) { return c.recorded_result().is_mask ? c.self() != 0 : c.self(); }
Tensor glu(const std::vector<Tensor>& halves) { return halves.at(0) * sigmoid(halves.at(1)); }

Dims reversed(int rank) {
  Dims order;
  for (int dim = 0; dim < rank; ++dim) order.insert(0, dim);
  return order;
}

int64_t floor_quotient(int64_t a, int64_t b) {
  if (b == 0) fail("it divides by 0");
  return a / b - int64_t{a % b != 0 && (a < 0) != (b < 0)};
}

Value store(const Tensor& buffer, const Tensor& value) {
  buffer.copy_from(value.detach());
  return buffer;
}

// clang-format off
#define ENTRY(trait, name, ...) {name, {[](const Call& c) -> Value { return __VA_ARGS__; }, Trait::trait}}
#define OP(...) ENTRY(plain, __VA_ARGS__)
#define RANDOM(...) ENTRY(random, __VA_ARGS__)
#define PART(...) ENTRY(view_of_part, __VA_ARGS__)
#define WHOLE(...) ENTRY(view_of_whole, __VA_ARGS__)
#define VIEW_OR_COPY(...) ENTRY(view_or_copy, __VA_ARGS__)
#define FUNCTION(name) OP(#name, name(c.self()))
#define BINARY(name, sign) OP(name, c.operand("self") sign c.operand("other"))
#define ON_SIZES(name, sign) OP("size " name, c.integer("a") sign c.integer("b"))

const std::map<std::string, Operator> kOperators = {
    // ---- Layers
    OP("linear", linear(c.self(), c.tensor("weight"), c.optional("bias"), fused_activation(c))),
    OP("conv1d", aten::convolution(c, 1)),
    OP("conv2d", aten::convolution(c, 2)),
    OP("conv_transpose1d", aten::transposed_convolution(c, 1)),
    OP("conv_transpose2d", aten::transposed_convolution(c, 2)),
    OP("embedding", aten::embedding(c)),
    OP("batch_norm", aten::batch_norm(c)),
    OP("instance_norm", aten::instance_norm(c)),
    OP("layer_norm", aten::layer_norm(c, true)),
    OP("rms_norm", aten::layer_norm(c, false)),
    OP("group_norm", group_norm(c.self(), c.integer("num_groups"), c.optional("weight"), c.optional("bias"),
                                c.number("eps", 1e-5))),
    OP("dropout", aten::dropout(c)),
    OP("feature_dropout", aten::feature_dropout(c)),
    OP("scaled_dot_product_attention", aten::attention(c)),
    OP("lstm.input", aten::recurrent(c, true)),
    OP("gru.input", aten::recurrent(c, false)),

    // ---- Pooling and resampling
    OP("max_pool1d", aten::max_pool(c, 1)),
    OP("max_pool2d", aten::max_pool(c, 2)),
    OP("avg_pool1d", aten::avg_pool(c, 1)),
    OP("avg_pool2d", aten::avg_pool(c, 2)),
    OP("adaptive_avg_pool1d", adaptive_avg_pool1d(c.self(), c.pair("output_size", 0).width)),
    OP("adaptive_avg_pool2d", adaptive_avg_pool2d(c.self(), c.pair("output_size", 0))),
    OP("adaptive_max_pool1d",
       Value::List{squeeze(adaptive_max_pool2d(unsqueeze(c.self(), 2), c.pair("output_size", 0, 1)), 2), {}}),
    OP("adaptive_max_pool2d", Value::List{adaptive_max_pool2d(c.self(), c.pair("output_size", 0)), {}}),
    OP("upsample_nearest2d.vec", aten::upsample(c, Resampling::nearest)),
    OP("upsample_bilinear2d.vec", aten::upsample(c, Resampling::bilinear)),
    OP("upsample_bicubic2d.vec", aten::upsample_bicubic(c)),
    OP("im2col", aten::im2col(c)),
    OP("col2im", aten::col2im(c)),

    // ---- Activations
    FUNCTION(relu), FUNCTION(silu), FUNCTION(sigmoid), FUNCTION(tanh), FUNCTION(hardswish), FUNCTION(hardsigmoid),
    OP("gelu", c.text("approximate") == "tanh" ? gelu_tanh(c.self()) : gelu(c.self())),
    OP("relu6", aten::hardtanh(c.self(), 0, 6)),
    OP("hardtanh", aten::hardtanh(c.self(), c.number("min_val", -1), c.number("max_val", 1))),
    OP("leaky_relu", leaky_relu(c.self(), c.number("negative_slope", 0.01))),
    OP("prelu", aten::prelu(c.self(), c.tensor("weight"))),
    OP("elu", aten::elu(c.self(), c.real("alpha", 1), c.real("scale", 1), c.real("input_scale", 1))),
    OP("celu", aten::elu(c.self(), c.real("alpha", 1), 1, 1 / c.real("alpha", 1))),
    OP("selu", aten::elu(c.self(), 1.6732632423543772, 1.0507009873554805, 1)),
    OP("mish", c.self() * tanh(softplus(c.self()))),
    OP("softplus", where(c.self() * c.real("beta", 1) > c.real("threshold", 20), c.self(),
                         softplus(c.self() * c.real("beta", 1)) / c.number("beta", 1))),
    OP("log_sigmoid", -softplus(-c.self())),
    OP("glu", glu(chunk(c.self(), 2, c.integer("dim", -1)))),
    OP("softmax", softmax(c.self(), c.integer("dim"))),
    OP("log_softmax", log_softmax(c.self(), c.integer("dim"))),

    // ---- Arithmetic
    OP("add", c.operand("self") + aten::scaled(c.operand("other"), c, "alpha")),
    OP("sub", c.operand("self") - aten::scaled(c.operand("other"), c, "alpha")),
    OP("rsub", c.operand("other") - aten::scaled(c.self(), c, "alpha")),
    BINARY("mul", *), BINARY("multiply", *), BINARY("true_divide", /),
    OP("div", aten::divide(c.operand("self"), c.operand("other"), c.text("rounding_mode"))),
    OP("floor_divide", aten::divide(c.operand("self"), c.operand("other"), "floor")),
    OP("remainder", c.self() - aten::divide(c.self(), c.operand("other"), "floor") * c.operand("other")),
    OP("addcmul", multiply_add(aten::scaled(c.tensor("tensor1"), c, "value"), c.tensor("tensor2"), c.self())),
    OP("lerp", multiply_add(c.tensor("end") - c.self(), c.operand("weight"), c.self())),
    OP("pow", aten::power(c)),
    OP("neg", -c.self()),
    OP("reciprocal", 1.0F / c.self()),
    FUNCTION(abs), FUNCTION(sign), FUNCTION(floor), FUNCTION(square), FUNCTION(sqrt), FUNCTION(rsqrt),
    FUNCTION(exp), FUNCTION(log), FUNCTION(sin), FUNCTION(cos),
    OP("ceil", -floor(-c.self())),
    OP("log2", log(c.self()) * std::numbers::log2e),
    OP("log1p", log(c.self() + 1)),
    OP("clamp", aten::clamp(c)), OP("clip", aten::clamp(c)),
    OP("clamp_min", aten::clamp(c)), OP("clamp_max", aten::clamp(c)),
    OP("maximum", maximum(c.self(), c.tensor("other"))), OP("max.other", maximum(c.self(), c.tensor("other"))),
    OP("minimum", minimum(c.self(), c.tensor("other"))), OP("min.other", minimum(c.self(), c.tensor("other"))),

    // ---- Masks
    BINARY("eq", ==), BINARY("ne", !=), BINARY("lt", <), BINARY("le", <=), BINARY("gt", >), BINARY("ge", >=),
    OP("logical_not", !c.self()),
    OP("logical_and", c.self() & c.tensor("other")),
    OP("logical_or", c.self() | c.tensor("other")),
    OP("bitwise_not", c.recorded_result().is_mask ? !c.self() : -1 - c.self()),
    OP("__and__", aten::mask(c) & c.tensor("other")),
    OP("__or__", aten::mask(c) | c.tensor("other")),
    OP("where", where(c.tensor("condition"), c.operand("self"), c.operand("other"))),
    OP("masked_fill", where(c.tensor("mask"), c.operand("value"), c.self())),
    OP("tril", tril(c.self(), c.integer("diagonal", 0))),
    OP("triu", triu(c.self(), c.integer("diagonal", 0))),

    // ---- Reductions
    OP("sum", sum(c.self(), c.dims(), c.keepdim())),
    OP("mean", mean(c.self(), c.dims(), c.keepdim())),
    OP("var", aten::variance(c)),
    OP("std", sqrt(aten::variance(c))),
    OP("var_mean", Value::List{aten::variance(c), mean(c.self(), c.dims(), c.keepdim())}),
    OP("std_mean", Value::List{sqrt(aten::variance(c)), mean(c.self(), c.dims(), c.keepdim())}),
    OP("amax", amax(c.self(), c.dims(), c.keepdim())),
    OP("amin", amin(c.self(), c.dims(), c.keepdim())),
    OP("max.default", amax(c.self())), OP("max.dim", aten::extreme_along(c, true)),
    OP("min.default", amin(c.self())), OP("min.dim", aten::extreme_along(c, false)),
    OP("argmax", argmax(c.self(), c.dims(), c.keepdim())),
    OP("argmin", argmax(-c.self(), c.dims(), c.keepdim())),
    OP("any", amax(c.self() != 0, c.dims(), c.keepdim())),
    OP("all", !amax(!c.self(), c.dims(), c.keepdim())),
    OP("logsumexp", logsumexp(c.self(), c.dims(), c.keepdim())),
    OP("linalg_vector_norm", aten::norm(c, "ord")),
    OP("norm", aten::norm(c, "p")),
    OP("cumsum", aten::cumsum(c.self(), c.integer("dim"))),

    // ---- Products
    OP("matmul", matmul(c.self(), c.tensor("other"))),
    OP("mm", matmul(c.self(), c.tensor("mat2"))),
    OP("bmm", matmul(c.self(), c.tensor("mat2"))),
    OP("addmm", aten::scaled(c.self(), c, "beta") + aten::scaled(matmul(c.tensor("mat1"), c.tensor("mat2")), c, "alpha")),
    OP("baddbmm", aten::scaled(c.self(), c, "beta") +
                  aten::scaled(matmul(c.tensor("batch1"), c.tensor("batch2")), c, "alpha")),
    OP("outer", unsqueeze(c.self(), 1) * c.tensor("vec2")),
    OP("einsum", aten::einsum(c.ignoring("path").text("equation"), c.tensors("tensors"))),

    // ---- Views
    WHOLE("alias", c.self()),
    WHOLE("detach", c.self().detach()),
    WHOLE("view", aten::view(c, "size")),
    WHOLE("view_as", reshape(c.self(), c.tensor("other").shape())),
    WHOLE("unflatten", aten::unflatten(c)),
    WHOLE("squeeze", aten::squeeze(c)),
    WHOLE("unsqueeze", unsqueeze(c.self(), c.integer("dim"))),
    VIEW_OR_COPY("reshape", aten::view(c, "shape")),
    VIEW_OR_COPY("reshape_as", reshape(c.self(), c.tensor("other").shape())),
    VIEW_OR_COPY("flatten", flatten(c.self(), c.integer("start_dim", 0), c.integer("end_dim", -1))),
    VIEW_OR_COPY("contiguous", c.self()),
    VIEW_OR_COPY("to", converted(c.ignoring("copy").ignoring("other"))),
    VIEW_OR_COPY("type_as", converted(c.ignoring("other"))),
    PART("permute", permute(c.self(), c.integers("dims"))),
    PART("transpose", transpose(c.self(), c.integer("dim0"), c.integer("dim1"))),
    PART("swapaxes", transpose(c.self(), c.integer("axis0"), c.integer("axis1"))),
    PART("t", transpose(c.self(), 0, -1)),
    PART("mT", transpose(c.self(), -2, -1)),
    PART("numpy_T", permute(c.self(), reversed(like(c).rank()))),
    PART("movedim", aten::movedim(c)), PART("moveaxis", aten::movedim(c)),
    PART("expand", expand(c.self(), c.integers("size"))),
    PART("broadcast_to", expand(c.self(), c.integers("size"))),
    PART("expand_as", expand(c.self(), c.tensor("other").shape())),
    PART("slice", slice(c.self(), c.integer("dim", 0), c.bound("start", 0), c.bound("end", kEnd), c.integer("step", 1))),
    PART("narrow", slice(slice(c.self(), c.integer("dim"), c.integer("start")), c.integer("dim"), 0, c.integer("length"))),
    PART("select", select(c.self(), c.integer("dim"), c.integer("index"))),
    PART("split", split(c.self(), c.integer("split_size"), c.integer("dim", 0))),
    PART("split_with_sizes", split(c.self(), c.integers("split_sizes"), c.integer("dim", 0))),
    PART("tensor_split", aten::tensor_split(c)),
    PART("chunk", chunk(c.self(), c.integer("chunks"), c.integer("dim", 0))),
    PART("unbind", unbind(c.self(), c.integer("dim", 0))),
    PART("unfold", aten::unfold(c.self(), c.integer("dimension"), c.integer("size"), c.integer("step"))),

    // ---- Copies
    OP("clone", c.self().clone()),
    OP("lift_fresh_copy", c.self()),
    OP("_to_copy", converted(c)),
    OP("copy", stretched(c.tensor("src"), c).clone()),
    OP("cat", cat(aten::parts_to_join(c), c.integer("dim", 0))),
    OP("concat", cat(aten::parts_to_join(c), c.integer("dim", 0))),
    OP("stack", stack(aten::parts_to_join(c), c.integer("dim", 0))),
    OP("pad", aten::pad(c)),
    OP("constant_pad_nd", aten::pad(c)),
    OP("flip", flip(c.self(), c.integers("dims"))),
    OP("roll", aten::roll(c)),
    OP("repeat", aten::repeat(c.self(), c.integers("repeats"))),
    OP("tile", aten::repeat(c.self(), c.integers("dims"))),
    OP("repeat_interleave.self_int",
       repeat_interleave(c.has("dim") ? c.self() : reshape(c.self(), -1), c.integer("repeats"), c.integer("dim", 0))),
    OP("meshgrid", aten::meshgrid(c)),
    OP("pixel_shuffle", aten::pixel_shuffle(c.self(), c.integer("upscale_factor"))),
    OP("pixel_unshuffle", aten::pixel_unshuffle(c.self(), c.integer("downscale_factor"))),
    OP("channel_shuffle", aten::channel_shuffle(c.self(), c.integer("groups"))),
    OP("index", aten::index(c.self(), c.tensors("indices"))),
    OP("index_put", aten::index_put(c)),
    OP("index_select", index_select(c.self(), c.integer("dim"), c.tensor("index"))),
    OP("gather", gather(c.self(), c.integer("dim"), c.tensor("index"))),
    OP("one_hot", unsqueeze(c.self(), -1) == arange(c.integer("num_classes"))),

    // ---- New tensors. A `new_` form has lost its `self`, which only gave the dtype.
    OP("empty", zeros(size_of(c))), OP("new_empty", zeros(size_of(c))), OP("empty_like", zeros(like(c))),
    OP("zeros", zeros(size_of(c))), OP("new_zeros", zeros(size_of(c))), OP("zeros_like", zeros(like(c))),
    OP("ones", ones(size_of(c))), OP("new_ones", ones(size_of(c))), OP("ones_like", ones(like(c))),
    OP("full", filled(size_of(c), c.operand("fill_value"))),
    OP("new_full", filled(size_of(c), c.operand("fill_value"))),
    OP("full_like", filled(like(c), c.operand("fill_value"))),
    OP("fill", filled(like(c), c.operand("value"))),
    OP("zero", zeros(like(c))),
    OP("scalar_tensor", filled({}, c.operand("s"))),
    OP("arange", aten::range(c)),
    OP("linspace", multiply_add(arange(c.integer("steps")),
                                (c.real("end") - c.real("start")) / std::max(c.real("steps") - 1, 1.0), c.real("start"))),
    OP("eye", aten::eye(c.integer("n"), c.integer("m", c.integer("n")))),
    RANDOM("rand", rand(size_of(c))), RANDOM("rand_like", rand(like(c))),
    RANDOM("randn", randn(size_of(c))), RANDOM("randn_like", randn(like(c))),
    RANDOM("bernoulli", rand(like(c)) < (c.has("p") ? c.operand("p") : c.self())),
    RANDOM("bernoulli.float", rand(like(c)) < c.real("p", 0.5)),
    RANDOM("uniform", multiply_add(rand(like(c)), c.real("to", 1) - c.real("from", 0), c.real("from", 0))),
    RANDOM("normal.default", multiply_add(randn(like(c)), c.real("std", 1), c.real("mean", 0))),

    // ---- Sizes that follow the batch
    OP("sym_size", c.self().size(c.integer("dim"))),
    OP("sym_numel", c.self().count()),
    ON_SIZES("add", +), ON_SIZES("sub", -), ON_SIZES("mul", *),
    ON_SIZES("eq", ==), ON_SIZES("ne", !=), ON_SIZES("lt", <), ON_SIZES("le", <=), ON_SIZES("gt", >), ON_SIZES("ge", >=),
    OP("size neg", -c.integer("a")),
    OP("size floordiv", floor_quotient(c.integer("a"), c.integer("b"))),
    OP("size mod", c.integer("a") - floor_quotient(c.integer("a"), c.integer("b")) * c.integer("b")),
    OP("size truediv", c.real("a") / c.real("b")),

    // ---- What writes.cpp makes of writes. No file can spell a name with a space.
    OP("write part", aten::write_to_part(c)),
    OP("write whole", reshape(c.tensor("written"), like(c))),
    OP("write unseen", aten::with_gradient_to(c.self(), c.tensor("written"))),
    OP("write buffer", store(c.self(), c.tensor("written"))),
};
// clang-format on

}  // namespace

const Operator* find_operator(const std::string& op, const std::string& overload) {
  auto found = kOperators.find(op + "." + overload);
  if (found == kOperators.end()) found = kOperators.find(op);
  return found == kOperators.end() || overload.ends_with("out") ? nullptr : &found->second;
}

Activation fused_activation(const Call& c) {
  const int64_t number = c.integer(kActivation, 0);
  if (number < 0 || number > static_cast<int>(Activation::sigmoid)) fail("there is no activation {}", number);
  return static_cast<Activation>(number);
}

}  // namespace ringlet::exported
