// Of several pages, the first.
#include <tiffio.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>

#include <ringlet/core/memory_limit.hpp>
#include <ringlet/data/formats/formats.hpp>

namespace ringlet {
namespace {

struct Source {
  std::string_view content;
  uint64_t position = 0;
};

using Tiff = std::unique_ptr<TIFF, decltype(&TIFFClose)>;

[[noreturn]] void fail_as_damaged() { fail<InputError>("it is a TIFF that is cut short or damaged"); }

Tiff open(Source& source) {
  // libtiff would print its complaints.
  [[maybe_unused]] static const bool is_quiet =
      (TIFFSetErrorHandler(nullptr), TIFFSetWarningHandler(nullptr), true);
  const auto read = [](thandle_t handle, void* into, tmsize_t most) -> tmsize_t {
    auto& [content, position] = *static_cast<Source*>(handle);
    const size_t count =
        position < content.size() ? content.copy(static_cast<char*>(into), most, position) : 0;
    position += count;
    return static_cast<tmsize_t>(count);
  };
  const auto seek = [](thandle_t handle, toff_t offset, int from) -> toff_t {
    auto& [content, position] = *static_cast<Source*>(handle);
    return position = offset + (from == SEEK_CUR ? position : from == SEEK_END ? content.size() : 0);
  };
  const auto size = [](thandle_t handle) -> toff_t { return static_cast<Source*>(handle)->content.size(); };
  const auto close = [](thandle_t /*handle*/) { return 0; };
  Tiff tiff(TIFFClientOpen("", "rm", &source, read, read, seek, close, size, nullptr, nullptr), TIFFClose);
  if (!tiff) fail_as_damaged();
  return tiff;
}

template <class T>
T field(TIFF* tiff, uint32_t tag) {
  T value = 0;
  TIFFGetFieldDefaulted(tiff, tag, &value);
  return value;
}

template <class T>
float load(const uint8_t* row, size_t index) {
  T value;
  std::memcpy(&value, row + index * sizeof(T), sizeof(T));
  return static_cast<float>(value);
}

float sample_at(const uint8_t* row, size_t index, int bits, int format) {
  if (format == SAMPLEFORMAT_IEEEFP) return bits == 32 ? load<float>(row, index) : load<double>(row, index);
  const bool is_signed = format == SAMPLEFORMAT_INT;
  if (bits == 8) return is_signed ? load<int8_t>(row, index) : load<uint8_t>(row, index);
  if (bits == 16) return is_signed ? load<int16_t>(row, index) : load<uint16_t>(row, index);
  if (bits == 32) return is_signed ? load<int32_t>(row, index) : load<uint32_t>(row, index);
  uint32_t value = 0;
  for (size_t bit = index * bits; bit < (index + 1) * bits; ++bit) {
    value = value << 1 | (row[bit / 8] >> (7 - bit % 8) & 1);
  }
  return static_cast<float>(value);
}

// Samples from strips or tiles, side by side or in planes. libtiff's own RGBA would cut them to
// bytes.
void read_samples(TIFF* tiff, Raster& raster) {
  const int bits = field<uint16_t>(tiff, TIFFTAG_BITSPERSAMPLE),
            format = field<uint16_t>(tiff, TIFFTAG_SAMPLEFORMAT);
  if (format == SAMPLEFORMAT_IEEEFP ? bits != 32 && bits != 64 : bits > 32 || format > SAMPLEFORMAT_VOID) {
    fail<InputError>("it is a TIFF with {}-bit samples of a rare kind", bits);
  }
  const bool tiled = TIFFIsTiled(tiff) != 0;
  const bool planar = field<uint16_t>(tiff, TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
  const bool inverted = field<uint16_t>(tiff, TIFFTAG_PHOTOMETRIC) == PHOTOMETRIC_MINISWHITE;
  const size_t height = raster.size.height, width = raster.size.width, wanted = raster.samples_per_pixel();
  const size_t stride = planar ? 1 : field<uint16_t>(tiff, TIFFTAG_SAMPLESPERPIXEL);
  const size_t block_width = tiled ? field<uint32_t>(tiff, TIFFTAG_TILEWIDTH) : width;
  const size_t block_height = field<uint32_t>(tiff, tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP);
  const size_t row_bytes = (block_width * stride * bits + 7) / 8;
  const tmsize_t block_bytes = tiled ? TIFFTileSize(tiff) : TIFFStripSize(tiff);
  if (block_width == 0 || block_height == 0 || block_bytes <= 0) fail_as_damaged();
  require_memory(static_cast<double>(block_bytes), "it");
  std::vector<uint8_t> block(block_bytes);
  raster.opaque = format == SAMPLEFORMAT_IEEEFP ? 1 : std::ldexp(1.0F, bits) - 1;

  const auto read_block = [&](size_t top, size_t left, size_t plane) {
    const size_t rows = std::min(block_height, height - top), columns = std::min(block_width, width - left);
    const tmsize_t got =
        tiled ? TIFFReadTile(tiff, block.data(), left, top, 0, plane)
              : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, top, plane), block.data(), -1);
    if (got < 0 || static_cast<size_t>(got) < rows * row_bytes) fail_as_damaged();
    for (size_t pixel = 0; pixel < rows * columns; ++pixel) {
      const size_t y = pixel / columns, x = pixel % columns;
      for (size_t sample = plane; sample < (planar ? plane + 1 : wanted); ++sample) {
        float value = sample_at(&block[y * row_bytes], x * stride + sample - plane, bits, format);
        if (!std::isfinite(value)) fail<InputError>("it has a pixel that is {}", value);
        if (inverted && sample == 0) value = raster.opaque - value;
        const size_t place = ((top + y) * width + left + x) * wanted + sample;
        raster.is_deep ? raster.deep[place] = value : raster.bytes[place] = static_cast<uint8_t>(value);
      }
    }
  };
  for (size_t plane = 0; plane < (planar ? wanted : 1); ++plane) {
    for (size_t top = 0; top < height; top += block_height) {
      for (size_t left = 0; left < width; left += block_width) read_block(top, left, plane);
    }
  }
}

// libtiff's own conversion rounds down, where Pillow's rounds to the nearest.
void read_cmyk(TIFF* tiff, Raster& raster) {
  Raster inks{.size = {4, raster.size.height, raster.size.width}};
  inks.allocate();
  read_samples(tiff, inks);
  for (size_t i = 0; i < raster.bytes.size(); ++i) {
    const int light = 255 - inks.bytes[i / 3 * 4 + 3];
    raster.bytes[i] = light - (inks.bytes[i / 3 * 4 + i % 3] * light + 127) / 255;
  }
}

// Palettes, YCbCr and few bits.
void read_rgba(TIFF* tiff, Raster& raster) {
  const auto [channels, height, width] = raster.size;
  std::vector<uint32_t> pixels(static_cast<size_t>(height) * width);
  // Asking for the file's own orientation leaves the rows as they are stored.
  if (TIFFReadRGBAImageOriented(tiff, width, height, pixels.data(), raster.orientation, 1) == 0) {
    fail_as_damaged();
  }
  uint8_t* out = raster.bytes.data();
  for (const uint32_t pixel : pixels) {
    for (int channel = 0; channel < channels; ++channel) *out++ = pixel >> 8 * channel;
  }
}

}  // namespace

Raster decode_tiff(std::string_view content, Decode what) {
  Source source{content};
  const Tiff owner = open(source);
  TIFF* tiff = owner.get();
  const int colours = field<uint16_t>(tiff, TIFFTAG_PHOTOMETRIC),
            bits = field<uint16_t>(tiff, TIFFTAG_BITSPERSAMPLE);
  const int samples = field<uint16_t>(tiff, TIFFTAG_SAMPLESPERPIXEL);
  const bool is_grey = colours == PHOTOMETRIC_MINISBLACK || colours == PHOTOMETRIC_MINISWHITE;
  const bool has_plain_samples = (is_grey || colours == PHOTOMETRIC_RGB) && bits >= 8;
  Raster raster{.size = checked_size(is_grey ? 1 : 3, field<uint32_t>(tiff, TIFFTAG_IMAGELENGTH),
                                     field<uint32_t>(tiff, TIFFTAG_IMAGEWIDTH)),
                .may_be_grey = colours == PHOTOMETRIC_PALETTE,
                .orientation = field<uint16_t>(tiff, TIFFTAG_ORIENTATION)};
  if (has_plain_samples) {
    if (samples < raster.size.channels || samples > raster.size.channels + 1) {
      fail<InputError>("it is a TIFF of {} bands, not a grey or RGB one", samples);
    }
    uint16_t extra_count = 0, *extras = nullptr;
    TIFFGetFieldDefaulted(tiff, TIFFTAG_EXTRASAMPLES, &extra_count, &extras);
    raster.has_alpha =
        samples > raster.size.channels && extra_count > 0 && extras[0] != EXTRASAMPLE_UNSPECIFIED;
    raster.is_premultiplied = raster.has_alpha && extras[0] == EXTRASAMPLE_ASSOCALPHA;
    raster.is_deep = bits > 8 || field<uint16_t>(tiff, TIFFTAG_SAMPLEFORMAT) == SAMPLEFORMAT_INT;
  }
  if (what == Decode::header) return raster;
  raster.allocate();
  const bool is_cmyk = colours == PHOTOMETRIC_SEPARATED && samples == 4 && bits == 8;
  (has_plain_samples ? read_samples : is_cmyk ? read_cmyk : read_rgba)(tiff, raster);
  return raster;
}

}  // namespace ringlet
