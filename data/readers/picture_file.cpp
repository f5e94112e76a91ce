// Recognizing and decoding one picture file.
#include <algorithm>
#include <set>

#include <ringlet/core/error.hpp>
#include <ringlet/core/file.hpp>
#include <ringlet/data/formats/formats.hpp>
#include <ringlet/data/readers/lines.hpp>
#include <ringlet/data/readers/pictures.hpp>

namespace ringlet {
namespace {

constexpr uint64_t kLargestFile = uint64_t{1} << 30;
constexpr uint64_t kUsualHeader = 4096;

using Decoder = Image (*)(std::string_view, Decode);

Decoder decoder_for(std::string_view head) {
  if (head.starts_with("\xff\xd8\xff")) return decode_jpeg;
  if (head.starts_with("\x89PNG")) return decode_png;
  if (head.size() < 18) return nullptr;
  if (head.starts_with("RIFF") && head.substr(8, 4) == "WEBP") return decode_webp;
  // Text may begin with "BM" too, but the size of a BMP's header is a small 32-bit number.
  if (head.starts_with("BM") && head[17] == 0) return decode_bmp;
  return nullptr;
}

Image decode(const InputFile& file, uint64_t bytes, Decode what) {
  try {
    if (bytes > kLargestFile) fail<InputError>("it is larger than {} MiB", kLargestFile >> 20);
    const std::string content = file.head(bytes);
    const Decoder decoder = decoder_for(content);
    if (decoder == nullptr) {
      fail<InputError>("it is {}, not a JPEG, PNG, BMP or WebP", describe_content(content));
    }
    return decoder(content, what);
  } catch (const InputError& error) {
    fail<InputError>("cannot read the picture {}: {}", file.path(), error.what());
  }
}

// `seen` keeps a link that leads back up from being followed for ever.
void collect(const Path& folder, std::set<Path>& seen, std::vector<std::string>& found) {
  std::error_code ignored;
  if (!seen.insert(canonical(folder, ignored)).second) return;
  const Listing listing = list_folder(folder);
  for (const std::string& file : listing.files) {
    if (const Path path = folder / file; is_picture(path)) found.push_back(path);
  }
  for (const std::string& name : listing.folders) collect(folder / name, seen, found);
}

}  // namespace

bool is_picture(const Path& file) {
  constexpr std::string_view kEndings[] = {".jpg", ".jpeg", ".png", ".bmp", ".webp", ".gif",
                                           ".tif", ".tiff", ".ppm", ".pgm", ".heic", ".avif"};
  if (std::ranges::count(kEndings, lower_case(file.extension().string())) > 0) return true;
  return is_file(file) && decoder_for(InputFile(file).head(32)) != nullptr;
}

std::vector<std::string> pictures_under(const Path& folder) {
  std::error_code ignored;
  std::set<Path> seen = {canonical(folder / "..", ignored)};
  std::vector<std::string> found;
  collect(folder, seen, found);
  return found;
}

Image read_picture(const std::string& path) {
  const InputFile file(path);
  return decode(file, file.size(), Decode::pixels);
}

ImageSize read_picture_size(const std::string& path) {
  const InputFile file(path);
  try {
    return decode(file, kUsualHeader, Decode::size_only).size;
  } catch (const InputError&) {
    // A camera's header can be far longer.
    return decode(file, file.size(), Decode::size_only).size;
  }
}

}  // namespace ringlet
