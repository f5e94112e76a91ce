// EXIF data is laid out as a TIFF file is, but lacks the fields without which libtiff reads nothing.
#include <ringlet/data/formats/formats.hpp>

namespace ringlet {

int exif_orientation(std::string_view exif) {
  constexpr std::string_view kPrefix{"Exif\0\0", 6};
  constexpr uint64_t kOrientationTag = 274, kEntryBytes = 12, kShortType = 3;
  if (exif.starts_with(kPrefix)) exif.remove_prefix(kPrefix.size());
  const bool big_endian = exif.starts_with("MM");
  // 0 past the end.
  const auto number = [&](uint64_t offset, int bytes) {
    uint64_t value = 0;
    for (int i = 0; i < bytes && offset + bytes <= exif.size(); ++i) {
      value = value << 8 | static_cast<uint8_t>(exif[offset + (big_endian ? i : bytes - 1 - i)]);
    }
    return value;
  };
  const uint64_t directory = number(4, 4);
  for (uint64_t index = 0; index < number(directory, 2); ++index) {
    const uint64_t entry = directory + 2 + index * kEntryBytes;
    if (number(entry, 2) != kOrientationTag) continue;
    return static_cast<int>(number(entry + 8, number(entry + 2, 2) == kShortType ? 2 : 4));
  }
  return 1;
}

}  // namespace ringlet
