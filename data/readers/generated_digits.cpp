// Digits drawn from a small font, each turned, stretched and moved at random.
#include <algorithm>
#include <cmath>
#include <string_view>

#include <ringlet/core/random.hpp>
#include <ringlet/data/readers/readers.hpp>

namespace ringlet {
namespace {

constexpr int kSide = 28, kGlyphWidth = 5, kGlyphHeight = 7;
constexpr std::string_view kFont[kGlyphHeight] = {
    " ###    #    ###  ####     #  #####   ##  #####  ###   ### ",
    "#   #  ##   #   #     #   ##  #      #        # #   # #   #",
    "#   #   #       #     #  # #  ####  #        #  #   # #   #",
    "#   #   #      #   ###  #  #      # ####    #    ###   ####",
    "#   #   #     #       # #####     # #   #  #    #   #     #",
    "#   #   #    #        #    #  #   # #   #  #    #   #    # ",
    " ###   ###  ##### ####     #   ###   ###   #     ###   ##  "};

// The glyph's ink at a point between its cells.
double ink_at(int digit, double x, double y) {
  const auto cell = [digit](int column, int row) {
    const bool inside = column >= 0 && column < kGlyphWidth && row >= 0 && row < kGlyphHeight;
    return inside && kFont[row][digit * (kGlyphWidth + 1) + column] == '#' ? 1.0 : 0.0;
  };
  if (x <= -1 || x >= kGlyphWidth || y <= -1 || y >= kGlyphHeight) return 0;
  const int left = static_cast<int>(x + 1) - 1, top = static_cast<int>(y + 1) - 1;
  const auto along = [&](int row) { return std::lerp(cell(left, row), cell(left + 1, row), x - left); };
  return std::lerp(along(top), along(top + 1), y - top);
}

void draw_digit(int digit, Random& random, uint8_t* pixels) {
  const double angle = random.uniform(-0.25, 0.25), cosine = std::cos(angle), sine = std::sin(angle);
  const double cell_width = random.uniform(2.2, 3.2), cell_height = random.uniform(2.4, 3);
  const double centre_x = random.uniform(12, 15), centre_y = random.uniform(12, 15);
  const double thinness = random.uniform(0.3, 1);
  for (int row = 0; row < kSide; ++row) {
    for (int column = 0; column < kSide; ++column) {
      const double x = column - centre_x, y = row - centre_y;
      const double ink = ink_at(digit, (cosine * x + sine * y) / cell_width + (kGlyphWidth - 1) / 2.0,
                                (cosine * y - sine * x) / cell_height + (kGlyphHeight - 1) / 2.0);
      *pixels++ = static_cast<uint8_t>(255 * std::clamp(3 * ink - thinness, 0.0, 1.0));
    }
  }
}

Part draw_digits(Split split, int count, uint64_t seed) {
  Part part{.split = split,
            .path = "generated digits",
            .rows = std::make_shared<PackedImages>(ImageSize{1, kSide, kSide}, count)};
  Random random({seed});
  for (int index = 0; index < count; ++index) {
    part.labels.numbers.push_back(index % 10);
    draw_digit(index % 10, random, part.rows->at(index));
  }
  return part;
}

}  // namespace

Parts generate_digits() { return {draw_digits(Split::train, 6000, 1), draw_digits(Split::test, 1000, 2)}; }

}  // namespace ringlet
