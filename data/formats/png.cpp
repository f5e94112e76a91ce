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

// The chunk may follow the pixels, and libpng reaches it only by decoding them.
int orientation_of(std::string_view content) {
  constexpr size_t kSignature = 8, kFrame = 12;  // a chunk's length, name and checksum
  for (size_t start = kSignature; start + kFrame <= content.size();) {
    const size_t length = png_get_uint_32(reinterpret_cast<png_const_bytep>(&content[start]));
    if (content.substr(start + 4, 4) == "eXIf") return exif_orientation(content.substr(start + 8, length));
    start += length + kFrame;
  }
  return 1;
}

}  // namespace

Raster decode_png(std::string_view content, Decode what) {
  const Reader reader;
  const auto [png, info] = std::pair(reader.png, reader.info);
  std::string_view rest = content;
  png_set_read_fn(png, &rest, read_more);
  png_read_info(png, info);
  const int type = png_get_color_type(png, info);
  Raster raster{
      .size = checked_size((type & PNG_COLOR_MASK_COLOR) != 0 ? 3 : 1, png_get_image_height(png, info),
                           png_get_image_width(png, info)),
      .has_alpha = (type & PNG_COLOR_MASK_ALPHA) != 0 || png_get_valid(png, info, PNG_INFO_tRNS) != 0,
      .is_deep = png_get_bit_depth(png, info) == 16,
      .may_be_grey = type == PNG_COLOR_TYPE_PALETTE,
      .orientation = orientation_of(content)};
  if (what == Decode::header) return raster;

  png_set_expand(png);
  png_set_interlace_handling(png);
  png_read_update_info(png, info);
  raster.allocate();
  const size_t row_bytes = png_get_rowbytes(png, info);
  raster.bytes.resize(row_bytes * raster.size.height);
  std::vector<png_bytep> rows(raster.size.height);
  for (size_t y = 0; y < rows.size(); ++y) rows[y] = &raster.bytes[y * row_bytes];
  png_read_image(png, rows.data());
  for (size_t i = 0; i < raster.deep.size(); ++i) raster.deep[i] = png_get_uint_16(&raster.bytes[2 * i]);
  return raster;
}

std::string encode_png(const ImageView& image) {
  png_image header{.version = PNG_IMAGE_VERSION,
                   .width = static_cast<png_uint_32>(image.size.width),
                   .height = static_cast<png_uint_32>(image.size.height),
                   .format = image.size.channels == 1 ? PNG_FORMAT_GRAY : PNG_FORMAT_RGB,
                   .flags = PNG_IMAGE_FLAG_FAST};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(header);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&header, bytes.data(), &size, 0, image.pixels, 0, nullptr) == 0) {
    fail("cannot encode a PNG: {}", static_cast<const char*>(header.message));
  }
  bytes.resize(size);
  return bytes;
}

}  // namespace ringlet
