// NumPy's arrays: in .npy files, in .npz archives and in pickles. Nothing in them is executed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ringlet {

struct PickleValue;

// An array that is still in its file. All errors are InputErrors that start with `origin`.
struct NumpyArray {
  std::string origin;  // as in "mnist.npz: 'x_train'"
  // NumPy's letter: b for bool, i, u, f, S for bytes, U for text, O for objects or V for records.
  char kind = 'u';
  size_t element_size = 1;
  std::vector<int64_t> shape;
  bool big_endian = false, fortran_order = false;
  std::function<void(std::span<std::byte>)> fetch;  // the elements as the file has them

  uint64_t count() const;
  uint64_t bytes() const { return count() * element_size; }
  bool holds_numbers() const { return std::string_view("biuf").find(kind) != std::string_view::npos; }

  // Fills `bytes()` bytes with the elements, row-major and little-endian. Objects and records are refused.
  void read(std::span<std::byte> into) const;
  // One of the elements that `read` gave.
  double number_at(const std::byte* elements, uint64_t index) const;

  // These two are for labels, and check that the result fits in memory.
  std::vector<double> numbers() const;
  std::vector<std::string> texts() const;  // of kinds S and U, as UTF-8
};

// `head` is the start of a file.
inline bool is_npy(std::string_view head) { return head.starts_with("\x93NUMPY"); }

// These two read only headers, and check them against the lengths of the data.
NumpyArray read_npy(const std::string& path);
// By name, without ".npy". Other members are passed over, so any other zip archive gives nothing.
std::map<std::string, NumpyArray> read_npz(const std::string& path);

// An ndarray or a NumPy scalar of any pickle protocol from 2 on. It points into the Pickle and its bytes.
NumpyArray pickled_array(const PickleValue& value, const std::string& origin);
// A list of Python's or NumPy's integers, or an array of them.
std::vector<int64_t> pickled_integers(const PickleValue& value, const std::string& origin);

}  // namespace ringlet
