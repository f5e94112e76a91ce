#include <webp/decode.h>

#include <ringlet/core/error.hpp>
#include <ringlet/data/formats/formats.hpp>

namespace ringlet {

Image decode_webp(std::string_view content, Decode what) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(content.data());
  WebPBitstreamFeatures features{};
  if (WebPGetFeatures(bytes, content.size(), &features) != VP8_STATUS_OK) {
    fail<InputError>("it is a WebP with a damaged header");
  }
  if (features.has_animation != 0) fail<InputError>("it is an animated WebP");
  Image image = make_canvas(3, features.height, features.width, what);
  if (what == Decode::pixels && WebPDecodeRGBInto(bytes, content.size(), image.pixels.data(),
                                                  image.pixels.size(), 3 * features.width) == nullptr) {
    fail<InputError>("it is a WebP that is cut short or damaged");
  }
  return image;
}

}  // namespace ringlet
