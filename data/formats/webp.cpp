#include <webp/decode.h>
#include <webp/demux.h>

#include <memory>

#include <ringlet/data/formats/formats.hpp>

namespace ringlet {
namespace {

int orientation_of(const WebPData& file) {
  const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> chunks(WebPDemux(&file), WebPDemuxDelete);
  WebPChunkIterator exif;
  if (!chunks || WebPDemuxGetChunk(chunks.get(), "EXIF", 1, &exif) == 0) return 1;
  return exif_orientation({reinterpret_cast<const char*>(exif.chunk.bytes), exif.chunk.size});
}

}  // namespace

Raster decode_webp(std::string_view content, Decode what) {
  constexpr int kLossless = 2;
  const auto* bytes = reinterpret_cast<const uint8_t*>(content.data());
  WebPBitstreamFeatures features{};
  if (WebPGetFeatures(bytes, content.size(), &features) != VP8_STATUS_OK) {
    fail<InputError>("it is a WebP with a damaged header");
  }
  if (features.has_animation != 0) fail<InputError>("it is an animated WebP");
  Raster raster{.size = checked_size(3, features.height, features.width),
                .has_alpha = features.has_alpha != 0,
                .may_be_grey = features.format == kLossless,
                .orientation = orientation_of({bytes, content.size()})};
  if (what == Decode::header) return raster;
  raster.allocate();
  const auto decode = raster.has_alpha ? WebPDecodeRGBAInto : WebPDecodeRGBInto;
  if (decode(bytes, content.size(), raster.bytes.data(), raster.bytes.size(),
             raster.samples_per_pixel() * features.width) == nullptr) {
    fail<InputError>("it is a WebP that is cut short or damaged");
  }
  return raster;
}

}  // namespace ringlet
