// Runs one row on one device, and compares.
#pragma once

#include <tests/ops/expected.hpp>

namespace ringlet::table {

// One way to run the table. Each is a doctest subcase, so `-sc='avx2*'` picks some.
struct Setup {
  std::string name;
  BackendOptions options;
  std::function<std::unique_ptr<Backend>(const BackendOptions&)> make_backend;
  // Called before each of a row's two runs, which must give the same bytes.
  std::function<void(bool second)> before_run = [](bool) {};
  bool runs_large_products = true;
  bool only_products = false;
};

// Each file of devices/ defines it for one executable.
std::vector<Setup> setups();

// What the algorithm of this pass adds to the error of plain sums, on the current backend: more than 0 only
// where cuDNN picks Winograd or an FFT. Each file of algorithms/ defines it for some executables.
double transform_error(const ConvShape& shape, size_t pass, const BackendOptions& options);

// Runs on the current backend. Throws an Error that names the first wrong element.
void check(const Expected& expected, const Setup& setup);

}  // namespace ringlet::table
