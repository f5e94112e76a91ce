// libpng's error handler may not return. This one throws, and the exception passes through its C frames.
#include <png.h>

#include <algorithm>

#include <ringlet/core/error.hpp>
#include <ringlet/data/formats/formats.hpp>

namespace ringlet {
namespace {

[[noreturn]] void on_error(png_structp /*png*/, const char* message) {
  fail<InputError>("it is a damaged PNG ({})", message);
}

void on_warning(png_structp /*png*/, const char* /*message*/) {}

void read_more(png_structp png, png_bytep into, size_t count) {
  auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
  if (rest.size() < count) fail<InputError>("it is a PNG that is cut short");
  std::copy_n(rest.begin(), count, into);
  rest.remove_prefix(count);
}

struct Reader {
  Reader() = default;
  Reader(const Reader&) = delete;
  ~Reader() { png_destroy_read_struct(&png, &info, nullptr); }

  png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, on_error, on_warning);
  png_infop info = png_create_info_struct(png);
};

}  // namespace

Image decode_png(std::string_view content, Decode what) {
  const Reader reader;
  const auto [png, info] = std::pair(reader.png, reader.info);
  png_set_read_fn(png, &content, read_more);
  png_read_info(png, info);
  const int type = png_get_color_type(png, info);
  Image image = make_canvas((type & PNG_COLOR_MASK_COLOR) != 0 ? 3 : 1, png_get_image_height(png, info),
                            png_get_image_width(png, info), what);
  if (what == Decode::size_only) return image;

  // Of 16 bits Pillow keeps the high byte, except in plain grey, whose values it clips at 255.
  const bool clips = type == PNG_COLOR_TYPE_GRAY && png_get_bit_depth(png, info) == 16;
  if (!clips) png_set_strip_16(png);
  png_set_expand(png);
  png_set_strip_alpha(png);
  png_set_interlace_handling(png);
  png_read_update_info(png, info);

  const size_t row_bytes = png_get_rowbytes(png, info);
  image.pixels.resize(row_bytes * image.size.height);
  std::vector<png_bytep> rows(image.size.height);
  for (size_t y = 0; y < rows.size(); ++y) rows[y] = &image.pixels[y * row_bytes];
  png_read_image(png, rows.data());
  for (int64_t i = 0; clips && i < image.size.bytes(); ++i) {
    image.pixels[i] = image.pixels[2 * i] != 0 ? 255 : image.pixels[2 * i + 1];
  }
  image.pixels.resize(image.size.bytes());
  return image;
}

}  // namespace ringlet
