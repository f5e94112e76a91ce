// Operators that cut, join and rearrange. A rank may hold one row or none, which PyTorch never saw while it
// exported, so what depends on a size of 1 or 0 follows the record.
#include <ringlet/layers/exported/operators.hpp>

#include <ringlet/core/error.hpp>
#include <ringlet/core/ops/common.hpp>

namespace ringlet::exported::aten {
namespace {

// With no rows, a size of -1 could be anything.
Tensor reshape_as_recorded(const Call& c, Dims sizes) {
  const std::vector<int64_t>& recorded = c.recorded_result().sizes;
  for (int dim = 0; dim < sizes.size() && std::ssize(recorded) == sizes.size(); ++dim) {
    if (sizes[dim] == -1) sizes[dim] = recorded[dim];
  }
  return reshape(c.self(), sizes);
}

void require_factor(const Tensor& x, int64_t factor) {
  if (x.shape().rank() != 4 || factor < 1) fail("a factor of {} does not fit {}", factor, x.shape().str());
}

}  // namespace

Tensor view(const Call& c, Call::Name sizes) { return reshape_as_recorded(c, c.integers(sizes)); }

Tensor unflatten(const Call& c) {
  int place = c.self().shape().place_of(c.integer("dim"), "unflatten");
  Dims sizes = c.self().shape();
  sizes.erase(place);
  for (const int64_t size : c.integers("sizes")) sizes.insert(place++, size);
  return reshape_as_recorded(c, sizes);
}

Tensor squeeze(const Call& c) {
  const Tensor x = c.self();
  const Dims places = c.has("dim") ? places_of("squeeze", x, c.dims()) : row_major(x.shape().rank());
  Dims sizes;
  for (int dim = 0; dim < x.shape().rank(); ++dim) {
    if (c.recorded_self().sizes.at(dim) != 1 || std::ranges::count(places, dim) == 0)
      sizes.push_back(x.size(dim));
  }
  return reshape(x, sizes);
}

Tensor movedim(const Call& c) {
  const Tensor x = c.self();
  const Dims from = places_of("movedim", x, c.integers("source"));
  const Dims to = places_of("movedim", x, c.integers("destination"));
  if (from.size() != to.size()) fail("{} and {} differ in length", from.str(), to.str());
  Dims order;
  int64_t staying = 0;
  for (int dim = 0; dim < x.shape().rank(); ++dim) {
    while (std::ranges::count(from, staying) > 0) ++staying;
    const auto moved = std::ranges::find(to, dim) - to.begin();
    order.push_back(moved < to.size() ? from[moved] : staying++);
  }
  return permute(x, order);
}

Tensor repeat(Tensor x, std::vector<int64_t> times) {
  while (x.shape().rank() < std::ssize(times)) x = unsqueeze(x, 0);
  times.insert(times.begin(), x.shape().rank() - times.size(), 1);
  for (int dim = 0; dim < std::ssize(times); ++dim) {
    if (times[dim] == 1) continue;
    const Tensor widened = unsqueeze(x, dim);
    x = flatten(expand(widened, widened.shape().with(dim, times[dim])), dim, dim + 1);
  }
  return x;
}

Tensor roll(const Call& c) {
  const Dims shifts = c.integers("shifts"), dims = c.integers("dims");
  if (dims.size() > 0) return ringlet::roll(c.self(), shifts, dims);
  return reshape(ringlet::roll(reshape(c.self(), -1), shifts, 0), c.self().shape());
}

Tensor pad(const Call& c) {
  static const std::map<std::string, Padding> kModes = {{"constant", Padding::constant},
                                                        {"reflect", Padding::reflect},
                                                        {"replicate", Padding::replicate},
                                                        {"circular", Padding::circular}};
  const auto mode = kModes.find(c.text("mode", "constant"));
  if (mode == kModes.end()) fail("its mode is not supported");
  return ringlet::pad(c.self(), c.integers("pad"), mode->second, c.number("value", 0));
}

std::vector<Tensor> parts_to_join(const Call& c) {
  std::vector<Tensor> parts = c.tensors("tensors");
  for (Tensor& part : parts) part = to(part, c.recorded_result().dtype);
  return parts;
}

std::vector<Tensor> tensor_split(const Call& c) {
  const Tensor x = c.self();
  const int64_t dim = c.integer("dim", 0), size = x.size(dim), sections = c.integer("sections", 1);
  if (sections < 1 || sections > std::max<int64_t>(size, 1))
    fail("{} does not make {} sections", size, sections);
  std::vector<int64_t> ends = c.integers("indices");
  for (int64_t i = 1; i < sections; ++i) ends.push_back(i * (size / sections) + std::min(i, size % sections));
  ends.push_back(size);
  std::vector<Tensor> parts(ends.size());
  for (size_t i = 0; i < ends.size(); ++i) parts[i] = slice(x, dim, i == 0 ? 0 : ends[i - 1], ends[i]);
  return parts;
}

std::vector<Tensor> meshgrid(const Call& c) {
  std::vector<Tensor> axes = c.tensors("tensors");
  const bool swaps = c.text("indexing") == "xy" && axes.size() > 1;
  Dims sizes;
  for (const Tensor& axis : axes) sizes.push_back(axis.count());
  for (int dim = 0; dim < sizes.size(); ++dim) {
    std::vector<int64_t> alone(axes.size(), 1);
    alone[dim] = sizes[dim];
    axes[dim] = expand(reshape(axes[dim], alone), sizes);
    if (swaps) axes[dim] = transpose(axes[dim], 0, 1);
  }
  return axes;
}

// The windows take the place of `dim`, and their elements go last.
Tensor unfold(const Tensor& x, int64_t dim, int64_t size, int64_t step, int64_t dilation) {
  const int place = x.shape().place_of(dim, "unfold");
  const int64_t reach = (size - 1) * dilation + 1;
  if (std::min({size, step, dilation}) < 1 || reach > x.size(place))
    fail("windows of {} in steps of {} do not fit {}", size, step, x.shape().str());
  const Tensor places = unsqueeze(arange(0, x.size(place) - reach + 1, step), 1) + arange(0, reach, dilation);
  Dims sizes = x.shape().with(place, size);
  sizes.insert(place, places.size(0));
  return ringlet::movedim(reshape(index_select(x, place, flatten(places, 0)), sizes), place + 1, -1);
}

Tensor pixel_shuffle(const Tensor& x, int64_t factor) {
  require_factor(x, factor);
  const int64_t n = x.size(0), channels = x.size(1) / (factor * factor), h = x.size(2), w = x.size(3);
  const Tensor cells = permute(reshape(x, {n, channels, factor, factor, h, w}), {0, 1, 4, 2, 5, 3});
  return reshape(cells, {n, channels, h * factor, w * factor});
}

Tensor pixel_unshuffle(const Tensor& x, int64_t factor) {
  require_factor(x, factor);
  const int64_t n = x.size(0), channels = x.size(1), h = x.size(2) / factor, w = x.size(3) / factor;
  return flatten(permute(reshape(x, {n, channels, h, factor, w, factor}), {0, 1, 3, 5, 2, 4}), 1, 3);
}

Tensor channel_shuffle(const Tensor& x, int64_t groups) {
  require_factor(x, groups);
  const Tensor grouped = reshape(x, {x.size(0), groups, x.size(1) / groups, x.size(2), x.size(3)});
  return flatten(transpose(grouped, 1, 2), 1, 2);
}

}  // namespace ringlet::exported::aten
