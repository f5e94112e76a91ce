// Ways to cut, join and rearrange, in terms of reshape, permute, slice, expand and cat.
#include <ringlet/layers/functional.hpp>

#include <algorithm>
#include <numeric>

#include <ringlet/core/error.hpp>
#include <ringlet/core/layout.hpp>

namespace ringlet {
namespace {

// Where a new dimension goes. -1 is behind the last.
int new_place(const char* op, const Tensor& x, int64_t dim) {
  const int rank = x.shape().rank();
  if (dim < -rank - 1 || dim > rank) fail("{}: {} cannot gain a dimension {}", op, x.shape().str(), dim);
  return static_cast<int>(dim < 0 ? dim + rank + 1 : dim);
}

Tensor border(const Tensor& x, int dim, int64_t width, bool before, Padding mode, float value) {
  const int64_t size = x.size(dim);
  const Shape shape = x.shape().with(dim, width);
  if (mode == Padding::constant) return expand(to(full({}, value), x.dtype()), shape);
  const int64_t needed = mode == Padding::replicate ? 1 : mode == Padding::reflect ? width + 1 : width;
  if (size < needed)
    fail("pad: dimension {} of {} is too short to give a border of {}", dim, x.shape().str(), width);
  if (mode == Padding::circular) return before ? slice(x, dim, -width) : slice(x, dim, 0, width);
  if (mode == Padding::replicate) return expand(before ? slice(x, dim, 0, 1) : slice(x, dim, -1), shape);
  return flip(before ? slice(x, dim, 1, width + 1) : slice(x, dim, -width - 1, -1), dim);
}

}  // namespace

Tensor transpose(const Tensor& x, int64_t first, int64_t second) {
  Dims order = row_major(x.shape().rank());
  std::swap(order[x.shape().place_of(first, "transpose")], order[x.shape().place_of(second, "transpose")]);
  return permute(x, order);
}

Tensor movedim(const Tensor& x, int64_t from, int64_t to) {
  const int place = x.shape().place_of(from, "movedim");
  Dims order = row_major(x.shape().rank());
  order.erase(place);
  order.insert(x.shape().place_of(to, "movedim"), place);
  return permute(x, order);
}

Tensor flatten(const Tensor& x, int64_t start, int64_t end) {
  if (start == x.shape().rank() && end == -1) return unsqueeze(x, -1);  // a batch of single numbers
  const int first = x.shape().place_of(start, "flatten"), last = x.shape().place_of(end, "flatten");
  if (first > last) fail("flatten: dimension {} of {} comes after {}", start, x.shape().str(), end);
  Dims sizes = x.shape();
  for (int dim = last; dim > first; --dim) {
    sizes[first] *= sizes[dim];
    sizes.erase(dim);
  }
  return reshape(x, sizes);
}

Tensor squeeze(const Tensor& x) {
  Dims sizes;
  for (const int64_t size : x.shape().sizes()) {
    if (size != 1) sizes.push_back(size);
  }
  return reshape(x, sizes);
}

Tensor squeeze(const Tensor& x, int64_t dim) {
  const int place = x.shape().place_of(dim, "squeeze");
  Dims sizes = x.shape();
  if (sizes[place] == 1) sizes.erase(place);
  return reshape(x, sizes);
}

Tensor unsqueeze(const Tensor& x, int64_t dim) {
  Dims sizes = x.shape();
  sizes.insert(new_place("unsqueeze", x, dim), 1);
  return reshape(x, sizes);
}

Tensor select(const Tensor& x, int64_t dim, int64_t index) {
  const int64_t size = x.size(x.shape().place_of(dim, "select"));
  if (index < -size || index >= size)
    fail("select: dimension {} of {} has no index {}", dim, x.shape().str(), index);
  return squeeze(slice(x, dim, index, index == -1 ? kEnd : index + 1), dim);
}

std::vector<Tensor> split(const Tensor& x, const std::vector<int64_t>& sizes, int64_t dim) {
  const int64_t total = std::accumulate(sizes.begin(), sizes.end(), int64_t{0});
  if (total != x.size(x.shape().place_of(dim, "split")) ||
      std::ranges::any_of(sizes, [](int64_t size) { return size < 0; })) {
    fail("split: {} parts of {} in all do not make dimension {} of {}", sizes.size(), total, dim,
         x.shape().str());
  }
  std::vector<Tensor> parts;
  parts.reserve(sizes.size());
  int64_t start = 0;
  for (const int64_t size : sizes) {
    parts.push_back(slice(x, dim, start, start + size));
    start += size;
  }
  return parts;
}

std::vector<Tensor> split(const Tensor& x, std::initializer_list<int64_t> sizes, int64_t dim) {
  return split(x, std::vector(sizes), dim);
}

std::vector<Tensor> split(const Tensor& x, int64_t size, int64_t dim) {
  const int64_t total = x.size(x.shape().place_of(dim, "split"));
  if (total == 0) return {x};
  if (size < 1) fail("split: {} cannot be cut into parts of {}", x.shape().str(), size);
  std::vector<int64_t> sizes(total / size, size);
  if (total % size != 0) sizes.push_back(total % size);
  return split(x, sizes, dim);
}

std::vector<Tensor> chunk(const Tensor& x, int64_t chunks, int64_t dim) {
  const int64_t total = x.size(x.shape().place_of(dim, "chunk"));
  if (chunks < 1) fail("chunk: {} cannot be cut into {} parts", x.shape().str(), chunks);
  return total == 0 ? std::vector(chunks, x) : split(x, (total + chunks - 1) / chunks, dim);
}

std::vector<Tensor> unbind(const Tensor& x, int64_t dim) {
  std::vector<Tensor> parts(x.size(x.shape().place_of(dim, "unbind")));
  for (int64_t i = 0; i < std::ssize(parts); ++i) parts[i] = select(x, dim, i);
  return parts;
}

Tensor stack(std::vector<Tensor> parts, int64_t dim) {
  if (parts.empty()) fail("stack: no tensors were given");
  const Shape shape = parts.front().shape();
  const int place = new_place("stack", parts.front(), dim);
  for (Tensor& part : parts) {
    if (part.shape() != shape) fail("stack: shapes {} and {} differ", shape.str(), part.shape().str());
    part = unsqueeze(part, place);
  }
  return cat(std::move(parts), place);
}

Tensor roll(const Tensor& x, const Dims& shifts, const Dims& dims) {
  if (shifts.size() != dims.size())
    fail("roll: shifts {} do not fit dimensions {}", shifts.str(), dims.str());
  Tensor y = x;
  for (int i = 0; i < dims.size(); ++i) {
    const int64_t size = x.size(x.shape().place_of(dims[i], "roll"));
    const int64_t cut = size > 0 ? -shifts[i] % size : 0;
    y = cat({slice(y, dims[i], cut), slice(y, dims[i], 0, cut)}, dims[i]);
  }
  return y;
}

Tensor repeat_interleave(const Tensor& x, int64_t repeats, int64_t dim) {
  const int place = x.shape().place_of(dim, "repeat_interleave");
  const Tensor widened = unsqueeze(x, place + 1);
  return flatten(expand(widened, widened.shape().with(place + 1, repeats)), place, place + 1);
}

Tensor pad(const Tensor& x, const std::vector<int64_t>& amounts, Padding mode, float value) {
  if (amounts.size() % 2 != 0 || std::ssize(amounts) > 2 * int64_t{x.shape().rank()}) {
    fail("pad: {} amounts are no pairs for the dimensions of {}", amounts.size(), x.shape().str());
  }
  Tensor y = x;
  for (size_t pair = 0; pair < amounts.size() / 2; ++pair) {
    const int dim = x.shape().rank() - 1 - static_cast<int>(pair);
    const int64_t before = amounts[2 * pair], after = amounts[2 * pair + 1];
    if (x.size(dim) + before + after < 0)
      fail("pad: {} and {} leave less than nothing of {}", before, after, x.shape().str());
    std::vector<Tensor> parts = {y};
    if (before > 0) parts.insert(parts.begin(), border(y, dim, before, true, mode, value));
    if (after > 0) parts.push_back(border(y, dim, after, false, mode, value));
    if (parts.size() > 1) y = cat(parts, dim);
    if (before < 0 || after < 0) y = slice(y, dim, std::max<int64_t>(-before, 0), after < 0 ? after : kEnd);
  }
  return y;
}

}  // namespace ringlet
