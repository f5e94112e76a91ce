// PBM, PGM and PPM: a few numbers as text, then the samples. stb reads neither their text forms nor a white
// other than 255, and does not notice a cut file.
#include <algorithm>
#include <cctype>
#include <charconv>

#include <ringlet/data/formats/formats.hpp>

namespace ringlet {
namespace {

[[noreturn]] void fail_as_cut() { fail<InputError>("it is a PGM or PPM that is cut short"); }

uint32_t take_number(std::string_view& rest, size_t most_digits = 10) {
  while (!rest.empty() && (std::isspace(static_cast<uint8_t>(rest[0])) != 0 || rest[0] == '#')) {
    rest.remove_prefix(rest[0] == '#' ? std::min(rest.find_first_of("\r\n"), rest.size()) : 1);
  }
  if (rest.empty()) fail_as_cut();
  uint32_t number = 0;
  const std::string_view digits = rest.substr(0, most_digits);
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  if (error != std::errc()) fail<InputError>("it is a damaged PGM or PPM");
  rest.remove_prefix(end - rest.data());
  return number;
}

}  // namespace

Raster decode_pnm(std::string_view content, Decode what) {
  const int kind = content[1] - '1';  // bits, grey and colour as text, then the same in binary
  const bool is_text = kind < 3, is_bitmap = kind % 3 == 0;
  std::string_view rest = content.substr(2);
  const uint32_t width = take_number(rest), height = take_number(rest);
  const uint32_t white = is_bitmap ? 1 : take_number(rest);
  if (rest.empty()) fail_as_cut();
  if (white < 1 || white > 65535) fail<InputError>("it is a PGM or PPM whose white is {}", white);
  Raster raster{.size = checked_size(kind % 3 == 2 ? 3 : 1, height, width), .is_deep = white > 255};
  if (what == Decode::header) return raster;

  rest.remove_prefix(1);
  const size_t count = raster.size.bytes(), packed_row = (width + 7) / 8;
  if (rest.size() < (is_bitmap ? packed_row * height : raster.is_deep ? 2 * count : count)) fail_as_cut();
  const auto byte = [&](size_t index) -> uint32_t { return static_cast<uint8_t>(rest[index]); };
  const auto sample = [&](size_t i) {
    if (is_text) return take_number(rest, is_bitmap ? 1 : 10);
    if (is_bitmap) return byte(i / width * packed_row + i % width / 8) >> (7 - i % width % 8) & 1;
    return raster.is_deep ? byte(2 * i) << 8 | byte(2 * i + 1) : byte(i);
  };
  raster.allocate();
  for (size_t i = 0; i < count; ++i) {
    const uint32_t value = std::min(sample(i), white);
    if (raster.is_deep) {
      raster.deep[i] = static_cast<float>(value);
    } else {
      raster.bytes[i] = std::lrint(255.0 * (is_bitmap ? 1 - value : value) / white);
    }
  }
  return raster;
}

}  // namespace ringlet
