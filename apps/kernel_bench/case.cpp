#include <apps/kernel_bench/case.hpp>

#include <algorithm>
#include <charconv>
#include <string_view>

#include <ringlet/core/error.hpp>

namespace ringlet::bench {
namespace {

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> words;
  for (size_t end = 0; end != std::string_view::npos; text.remove_prefix(end + 1)) {
    end = text.find(separator);
    words.push_back(text.substr(0, end));
  }
  return words;
}

[[noreturn]] void refuse(const Case& the_case, const std::string& why) {
  fail<InputError>("--shape {}: {}", the_case.shape, why);
}

std::vector<int> numbers_in(const Case& the_case, std::string_view text) {
  constexpr int kLargest = 100'000'000;
  std::vector<int> numbers;
  for (const std::string_view word : split(text, 'x')) {
    int number = -1;
    const auto [end, error] = std::from_chars(word.begin(), word.end(), number);
    if (error != std::errc{} || end != word.end() || number < 0 || number > kLargest) {
      refuse(the_case, fmt::format("\"{}\" is not a whole number from 0 to {}", word, kLargest));
    }
    numbers.push_back(number);
  }
  return numbers;
}

bool take_layout(Case& the_case, std::string_view word) {
  if (word != "nn" && word != "nt" && word != "tn" && word != "tt") return false;
  the_case.product.transpose_a = word[0] == 't';
  the_case.product.transpose_b = word[1] == 't';
  return true;
}

bool take_conv_option(Case& the_case, std::string_view word) {
  if (word.size() < 2 || std::string_view("kspg").find(word[0]) == std::string_view::npos) return false;
  const std::vector<int> numbers = numbers_in(the_case, word.substr(1));
  if (numbers.size() > (word[0] == 'k' ? 2 : 1)) return false;
  ConvShape& conv = the_case.conv;
  if (word[0] == 'k') conv.kernel_h = numbers.front(), conv.kernel_w = numbers.back();
  if (word[0] == 's') conv.stride = numbers[0];
  if (word[0] == 'p') conv.padding = numbers[0];
  if (word[0] == 'g') conv.groups = numbers[0];
  return true;
}

void finish_conv(Case& the_case) {
  ConvShape& conv = the_case.conv;
  for (const int size : {conv.in_h, conv.in_w, conv.in_channels, conv.out_channels, conv.kernel_h,
                         conv.kernel_w, conv.stride.height, conv.groups}) {
    if (size == 0) refuse(the_case, "only the batch and the padding may be 0");
  }
  if (conv.in_channels % conv.groups != 0 || conv.out_channels % conv.groups != 0) {
    refuse(the_case, "the groups must divide both numbers of channels");
  }
  const int height = conv.in_h + 2 * conv.padding.height, width = conv.in_w + 2 * conv.padding.width;
  if (conv.kernel_h > height || conv.kernel_w > width) {
    refuse(the_case, "the kernel is larger than the padded image");
  }
  conv.out_h = (height - conv.kernel_h) / conv.stride.height + 1;
  conv.out_w = (width - conv.kernel_w) / conv.stride.width + 1;

  constexpr double kMost = 2e9;
  const double pixels = 1.0 * std::max(conv.batch, 1) * height * width;
  const double filter_size = 1.0 * conv.kernel_h * conv.kernel_w * conv.in_channels;
  if (pixels > kMost || filter_size > kMost || conv.stride.height > 1024) {
    refuse(the_case, "it is too large for the kernels' indices");
  }
}

// Along one axis, summed over the windows.
double taps_inside(const WindowAxis& axis) {
  const int in = axis.in, out = axis.out, kernel = axis.kernel;
  double taps = 0;
  for (int i = 0; i < out; ++i) {
    const int start = i * axis.stride - axis.padding;
    taps += std::max(0, std::min(start + kernel, in) - std::max(start, 0));
  }
  return taps;
}

// Along one axis, the shares of the input's pixels and of the filter's taps that meet in some window.
std::pair<double, double> shares_used(const WindowAxis& axis) {
  const int in = axis.in, out = axis.out, kernel = axis.kernel;
  std::vector<bool> pixels(in), taps(kernel);
  for (int i = 0; i < out; ++i) {
    const int64_t start = int64_t{i} * axis.stride - axis.padding;
    for (int64_t at = std::max<int64_t>(start, 0); at < std::min<int64_t>(start + kernel, in); ++at) {
      pixels[at] = taps[at - start] = true;
    }
  }
  return {static_cast<double>(std::ranges::count(pixels, true)) / in,
          static_cast<double>(std::ranges::count(taps, true)) / kernel};
}

}  // namespace

std::array<int64_t, 3> Case::sizes() const {
  if (is_product()) return {product.m * product.k, product.k * product.n, product.m * product.n};
  if (op == Op::cross_entropy) return {rows * classes, rows, rows * classes + rows};
  const int64_t x = int64_t{conv.batch} * conv.in_h * conv.in_w * conv.in_channels;
  const int64_t y = int64_t{conv.batch} * conv.out_h * conv.out_w * conv.out_channels;
  const int64_t weight =
      int64_t{conv.out_channels} * conv.kernel_h * conv.kernel_w * (conv.in_channels / conv.groups);
  if (op == Op::conv_forward) return {x, weight, y};
  if (op == Op::conv_backward_data) return {y, weight, x};
  return {x, y, weight};
}

int64_t Case::terms() const {
  if (is_product()) return product.k;
  if (op == Op::cross_entropy) return classes;
  if (op == Op::conv_backward_weight) return int64_t{conv.batch} * conv.out_h * conv.out_w;
  const int channels = op == Op::conv_forward ? conv.in_channels : conv.out_channels;
  return int64_t{conv.kernel_h} * conv.kernel_w * (channels / conv.groups);
}

double Case::operations() const {
  if (op == Op::cross_entropy) return 0;
  if (is_product()) return 2.0 * static_cast<double>(sizes()[2]) * static_cast<double>(product.k);
  const double taps = taps_inside(conv.vertical()) * taps_inside(conv.horizontal());
  return 2 * taps * conv.batch * conv.out_channels * conv.in_channels / conv.groups;
}

double Case::bytes() const {
  auto first = static_cast<double>(sizes()[0]), second = static_cast<double>(sizes()[1]);
  if (!is_product() && op != Op::cross_entropy) {
    // A stride can pass over pixels, and a small image can leave taps on the padding for good.
    const auto [pixels_down, taps_down] = shares_used(conv.vertical());
    const auto [pixels_across, taps_across] = shares_used(conv.horizontal());
    if (op != Op::conv_backward_data) first *= pixels_down * pixels_across;
    if (op != Op::conv_backward_weight) second *= taps_down * taps_across;
  }
  if (sizes()[2] == 0 || (operations() == 0 && op != Op::cross_entropy)) first = second = 0;
  return (op == Op::gemm_bf16 ? 2 : 4) * (first + second) + 4 * static_cast<double>(sizes()[2]);
}

std::vector<Case> parse_shape(const std::string& shape, const std::string& source) {
  Case the_case{.shape = shape, .source = source};
  const std::vector<std::string_view> words = split(shape, ',');
  const std::vector<int> sizes = numbers_in(the_case, words[0]);
  std::vector<Op> ops;
  if (sizes.size() == 2) {
    ops = {Op::cross_entropy};
    the_case.rows = sizes[0], the_case.classes = sizes[1];
    if (the_case.classes == 0) refuse(the_case, "there must be at least one class");
  } else if (sizes.size() == 3) {
    ops = {Op::gemm, Op::gemm_bf16};
    the_case.product = {.m = sizes[0], .n = sizes[1], .k = sizes[2]};
  } else if (sizes.size() == 5) {
    ops = {Op::conv_forward, Op::conv_backward_data, Op::conv_backward_weight};
    the_case.conv = {{.batch = sizes[0], .in_h = sizes[1], .in_w = sizes[2], .kernel_h = 3, .kernel_w = 3},
                     sizes[3],
                     sizes[4]};
  } else {
    refuse(the_case, "expected MxNxK, BATCHxHEIGHTxWIDTHxINxOUT or ROWSxCLASSES");
  }

  for (size_t i = 1; i < words.size(); ++i) {
    if (words[i] == "fused") {
      the_case.fused = true;
    } else if (words[i] == "unaligned") {
      the_case.unaligned = true;
    } else if (!(sizes.size() == 3 && take_layout(the_case, words[i])) &&
               !(sizes.size() == 5 && take_conv_option(the_case, words[i]))) {
      refuse(the_case, fmt::format("\"{}\" is not an option of this op (see --help)", words[i]));
    }
  }
  if (sizes.size() == 5) finish_conv(the_case);

  std::vector<Case> cases(ops.size(), the_case);
  for (size_t i = 0; i < ops.size(); ++i) cases[i].op = ops[i];
  return cases;
}

}  // namespace ringlet::bench
