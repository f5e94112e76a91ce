// One decoder for each picture format. They give the samples as the file has them; raster.hpp makes an image
// of those. Their InputErrors name no file.
#pragma once

#include <string_view>

#include <ringlet/core/error.hpp>
#include <ringlet/data/formats/raster.hpp>

namespace ringlet {

enum class Decode { header, pixels };

Raster decode_bmp(std::string_view content, Decode what);
Raster decode_gif(std::string_view content, Decode what);
Raster decode_jpeg(std::string_view content, Decode what);
Raster decode_png(std::string_view content, Decode what);
Raster decode_pnm(std::string_view content, Decode what);
Raster decode_tiff(std::string_view content, Decode what);
Raster decode_webp(std::string_view content, Decode what);

// The bytes of a PNG file, or none in a build without pictures.
std::string encode_png(const ImageView& image);

// Checks the size that a header states.
ImageSize checked_size(int channels, int64_t height, int64_t width);

// The orientation in a block of EXIF data, or 1 if it gives none.
int exif_orientation(std::string_view exif);

}  // namespace ringlet
