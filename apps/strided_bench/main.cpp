// Times strided maps and reductions beside a plain copy, in bytes read and written each second.
#include <algorithm>
#include <chrono>

#include <ringlet/core/backend.hpp>
#include <ringlet/ringlet.hpp>

using namespace ringlet;

namespace {

struct Case {
  const char* name;
  double passes;  // the bytes that it must move, over the tensor's
  std::function<Tensor()> run;
};

double seconds_of(const Case& timed) {
  const auto start = std::chrono::steady_clock::now();
  timed.run();
  backend().compute_stream().synchronize();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void measure(int64_t side, int repeats) {
  const Tensor x = arange(side) * unsqueeze(arange(side), 1) * 1e-7, y = x.clone(), row = select(x, 0, 1);
  const Tensor heads = reshape(x, {-1, 64, 8, 32}), pictures = reshape(x, {-1, 64, 16, 16}).clone();
  const Tensor channels = ones({64, 1, 1}), half = slice(x, 1, side / 2);
  const std::vector<Case> cases = {
      {"copy", 2, [&] { return x.clone(); }},
      {"x + y", 3, [&] { return x + y; }},
      {"x * row", 2, [&] { return x * row; }},
      {"x * column", 2, [&] { return x * unsqueeze(row, 1); }},
      {"pictures * channels", 2, [&] { return pictures * channels; }},
      {"relu of a transpose", 2, [&] { return relu(transpose(x, 0, 1)); }},
      {"half of each row + 1", 1, [&] { return half + 1; }},
      {"heads put first", 2, [&] { return reshape(transpose(heads, 1, 2), {-1, 64, 32}); }},
      {"flatten of pictures", 2, [&] { return flatten(pictures); }},
      {"contiguous of a transpose", 2, [&] { return contiguous(transpose(x, 0, 1)); }},
      {"x + a transpose", 3, [&] { return x + transpose(y, 0, 1); }},
      {"sum", 1, [&] { return sum(x); }},
      {"sum of each row", 1, [&] { return sum(x, 1); }},
      {"sum of each column", 1, [&] { return sum(x, 0); }},
      {"amax of half of each row", 0.5, [&] { return amax(half, 1); }},
      {"mean of each channel", 1, [&] { return mean(pictures, {0, 2, 3}); }},
      {"mean of each picture's channels", 1, [&] { return mean(pictures, {2, 3}); }},
  };
  // The cases take turns, so that a busy moment spoils no one case alone.
  std::vector<std::vector<double>> times(cases.size());
  for (int round = 0; round < repeats; ++round) {
    for (size_t i = 0; i < cases.size(); ++i) times[i].push_back(seconds_of(cases[i]));
  }
  const auto rate = [&](size_t i) {
    std::ranges::sort(times[i]);
    return cases[i].passes * static_cast<double>(x.bytes()) / times[i][times[i].size() / 2] / 1e9;
  };
  fmt::print("{} MiB on {}\n", x.bytes() >> 20, backend().description());
  for (size_t i = 0; i < cases.size(); ++i) {
    fmt::print("{:<32} {:7.1f} GB/s {:5.0f}%\n", cases[i].name, rate(i), 100 * rate(i) / rate(0));
  }
}

}  // namespace

int main(int argc, char** argv) {
  int64_t side = 6144;
  int repeats = 9;
  Flags flags("Times strided maps and reductions of a large tensor, beside a plain copy of it.");
  flags.number("--side", side, "Of the square tensor; a multiple of 128", {128, 1e5});
  flags.number("--repeats", repeats, "Of each case; the median counts", {1, 1e4});
  const auto one_rank = [&] {
    if (side % 128 != 0) fail<InputError>("--side {} is no multiple of 128", side);
    return 1;
  };
  return launch(flags, argc, argv, [&](World&) { measure(side, repeats); }, {one_rank});
}
