// libjpeg's error handlers may not return. These throw, and the exception passes through its C frames.
#include <cstdio>  // jpeglib.h needs FILE

#include <jerror.h>
#include <jpeglib.h>

#include <memory>

#include <ringlet/core/error.hpp>
#include <ringlet/data/formats/formats.hpp>

namespace ringlet {
namespace {

[[noreturn]] void on_error(j_common_ptr jpeg) {
  char message[JMSG_LENGTH_MAX];
  jpeg->err->format_message(jpeg, message);
  fail<InputError>("it is a damaged JPEG ({})", message);
}

// libjpeg would fill the rest of a cut file with grey.
void on_warning(j_common_ptr jpeg, int /*level*/) {
  if (jpeg->err->msg_code == JWRN_JPEG_EOF) fail<InputError>("it is a JPEG that is cut short");
}

// The inks are stored inverted, as Adobe's programs write them: 255 is none.
void cmyk_to_rgb(const uint8_t* inks, int width, uint8_t* rgb) {
  for (int x = 0; x < width; ++x, inks += 4) {
    for (int channel = 0; channel < 3; ++channel) {
      *rgb++ = inks[3] - ((255 - inks[channel]) * inks[3] + 127) / 255;
    }
  }
}

int orientation_of(const jpeg_decompress_struct& jpeg) {
  for (jpeg_saved_marker_ptr marker = jpeg.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view block(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (block.starts_with("Exif")) return exif_orientation(block);
  }
  return 1;
}

}  // namespace

Raster decode_jpeg(std::string_view content, Decode what) {
  jpeg_error_mgr errors{};
  jpeg_decompress_struct jpeg{.err = jpeg_std_error(&errors)};
  errors.error_exit = on_error;
  errors.emit_message = on_warning;
  jpeg_create_decompress(&jpeg);
  const std::unique_ptr<jpeg_decompress_struct, decltype(&jpeg_destroy_decompress)> cleanup(
      &jpeg, jpeg_destroy_decompress);
  jpeg_mem_src(&jpeg, reinterpret_cast<const uint8_t*>(content.data()), content.size());
  jpeg_save_markers(&jpeg, JPEG_APP0 + 1, 0xffff);
  jpeg_read_header(&jpeg, TRUE);
  if (jpeg.num_components != 1 && jpeg.num_components != 3 && jpeg.num_components != 4) {
    fail<InputError>("it is a JPEG of {} channels", jpeg.num_components);
  }
  Raster raster{.size = checked_size(jpeg.num_components == 1 ? 1 : 3, jpeg.image_height, jpeg.image_width),
                .orientation = orientation_of(jpeg)};
  if (what == Decode::header) return raster;

  raster.allocate();
  jpeg_start_decompress(&jpeg);
  const auto [channels, height, width] = raster.size;
  std::vector<uint8_t> inks(jpeg.num_components == 4 ? 4 * width : 0);
  for (int64_t y = 0; y < height; ++y) {
    uint8_t* row = &raster.bytes[y * width * channels];
    uint8_t* decoded = inks.empty() ? row : inks.data();
    jpeg_read_scanlines(&jpeg, &decoded, 1);
    if (!inks.empty()) cmyk_to_rgb(decoded, width, row);
  }
  return raster;
}

}  // namespace ringlet
