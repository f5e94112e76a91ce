// Of an animation, the first frame.
#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_ONLY_GIF
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#pragma GCC diagnostic ignored "-Wunused-function"
#include <stb/stb_image.h>

#include <algorithm>
#include <memory>

#include <ringlet/data/formats/formats.hpp>

namespace ringlet {
namespace {

// Notes a read past the end, where stb would go on with zeros.
struct Source {
  std::string_view rest;
  bool ran_out = false;
};

int read_more(void* user, char* into, int most) {
  auto& source = *static_cast<Source*>(user);
  source.ran_out = source.rest.empty();
  const size_t count = source.rest.copy(into, most);
  source.rest.remove_prefix(count);
  return static_cast<int>(count);
}

void skip(void* user, int count) {
  std::string_view& rest = static_cast<Source*>(user)->rest;
  rest.remove_prefix(std::min<size_t>(count, rest.size()));
}

int at_end(void* user) { return static_cast<int>(static_cast<Source*>(user)->rest.empty()); }

constexpr stbi_io_callbacks kCallbacks{read_more, skip, at_end};

}  // namespace

Raster decode_gif(std::string_view content, Decode what) {
  Source source{content};
  int width = 0, height = 0, channels = 0;
  if (stbi_info_from_callbacks(&kCallbacks, &source, &width, &height, &channels) == 0) {
    fail<InputError>("it is a GIF with a damaged header");
  }
  Raster raster{.size = checked_size(3, height, width), .has_alpha = true, .may_be_grey = true};
  if (what == Decode::header) return raster;
  raster.allocate();
  source = {content};
  const std::unique_ptr<uint8_t, decltype(&stbi_image_free)> decoded(
      stbi_load_from_callbacks(&kCallbacks, &source, &width, &height, &channels, 4), stbi_image_free);
  if (source.ran_out) fail<InputError>("it is a GIF that is cut short");
  if (!decoded) fail<InputError>("it is a damaged GIF");
  std::copy_n(decoded.get(), raster.bytes.size(), raster.bytes.begin());
  return raster;
}

}  // namespace ringlet
