#include <ringlet/data/readers/picture_file.hpp>

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cstring>

#include <ringlet/core/file.hpp>
#include <ringlet/data/encoding.hpp>

namespace ringlet {
namespace {

using namespace std::string_view_literals;

constexpr uint64_t kLargestFile = uint64_t{1} << 30;
constexpr uint64_t kSignatureBytes = 32, kUsualHeader = 4096;

struct Format {
  bool (*begins)(std::string_view head);
  Raster (*decode)(std::string_view content, Decode what);
  bool header_is_first;  // else the size or the orientation may follow the pixels
};

bool begins_as_pnm(std::string_view head) {
  const size_t first_number = head.find_first_not_of(" \t\r\n", 2);
  return head.size() > 3 && head[0] == 'P' && head[1] >= '1' && head[1] <= '6' && first_number > 2 &&
         first_number < head.size() && "#123456789"sv.find(head[first_number]) != std::string_view::npos;
}

constexpr Format kFormats[] = {
    {[](std::string_view head) { return head.starts_with("\xff\xd8\xff"); }, decode_jpeg, true},
    {[](std::string_view head) { return head.starts_with("\x89PNG"); }, decode_png, false},
    {[](std::string_view head) {
       return head.size() >= 18 && head.starts_with("RIFF") && head.substr(8, 4) == "WEBP";
     },
     decode_webp, false},
    // Text may begin with "BM" too, but the size of a BMP's header is a small 32-bit number.
    {[](std::string_view head) { return head.size() >= 18 && head.starts_with("BM") && head[17] == 0; },
     decode_bmp, true},
    {[](std::string_view head) { return head.starts_with("GIF87a") || head.starts_with("GIF89a"); },
     decode_gif, true},
    {[](std::string_view head) {
       return std::ranges::count(std::array{"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}, head.substr(0, 4)) >
              0;
     },
     decode_tiff, false},
    {begins_as_pnm, decode_pnm, true}};
constexpr int kFormatsOfFormat1 = 4;

const Format* format_of(std::string_view head) {
  const auto* format = std::ranges::find_if(kFormats, [&](const Format& each) { return each.begins(head); });
  return format == std::end(kFormats) ? nullptr : format;
}

std::string describe_unreadable(std::string_view head) {
  if (head.size() >= 12 && head.substr(4, 4) == "ftyp") {
    return head.substr(8, 3) == "avi" ? "an AVIF" : "a HEIC or a video";
  }
  return describe_content(head);
}

}  // namespace

Spool::Spool(std::string origin, bool in_memory) : origin_(std::move(origin)) {
  const char* chosen = std::getenv("TMPDIR");
  // Unlike /tmp, /var/tmp is on a disk.
  if (!in_memory) place_ = chosen != nullptr && *chosen != '\0' ? chosen : "/var/tmp";
  std::string path = place_ + "/ringlet-XXXXXX";
  descriptor_ = in_memory ? memfd_create("pictures", MFD_CLOEXEC) : mkostemp(path.data(), O_CLOEXEC);
  if (descriptor_ < 0) fail_with_cause();
  if (!in_memory) unlink(path.c_str());
}

Spool::~Spool() { close(descriptor_); }

void Spool::fail_with_cause() const {
  fail("cannot keep the pictures of {} in {}: {}. TMPDIR names another place", origin_, place_,
       std::strerror(errno));
}

void Spool::append(std::string_view content) {
  while (!content.empty()) {
    const ssize_t written = write(descriptor_, content.data(), content.size());
    if (written < 0) fail_with_cause();
    content.remove_prefix(written);
    size_ += written;
  }
}

std::string Spool::read(uint64_t offset, uint64_t count) const {
  std::string content(count, 0);
  if (pread(descriptor_, content.data(), count, static_cast<off_t>(offset)) != std::ssize(content)) {
    fail_with_cause();
  }
  return content;
}

bool has_picture_ending(std::string_view name) {
  constexpr std::string_view kEndings[] = {".jpg",  ".jpeg", ".png", ".bmp", ".webp", ".gif",  ".tif",
                                           ".tiff", ".ppm",  ".pgm", ".pbm", ".pnm",  ".heic", ".avif"};
  return std::ranges::count(kEndings, case_folded(name.substr(std::min(name.rfind('.'), name.size())))) > 0;
}

bool begins_as_picture(std::string_view content) { return format_of(content) != nullptr; }

bool is_picture(const Path& file) {
  if (has_picture_ending(file.filename().native())) return true;
  return is_file(file) && begins_as_picture(InputFile(file).head(kSignatureBytes));
}

Raster read_raster(const Picture& picture, Decode what) {
  std::optional<InputFile> file;
  if (!picture.spool) file.emplace(picture.name);
  const uint64_t size = file ? file->size() : picture.size;
  const auto read = [&](uint64_t most) {
    return file ? file->head(most) : picture.spool->read(picture.offset, std::min(most, size));
  };
  try {
    if (size > kLargestFile) fail<InputError>("it is larger than {} MiB", kLargestFile >> 20);
    std::string content = read(what == Decode::header ? kUsualHeader : size);
    const Format* format = format_of(content);
    if (format == nullptr) {
      fail<InputError>("it is {}, not a JPEG, PNG, BMP, WebP, GIF, TIFF, PGM or PPM",
                       describe_unreadable(content));
    }
    if (content.size() == size) return format->decode(content, what);
    try {
      if (format->header_is_first) return format->decode(content, what);
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): a camera's header can be far longer
    }
    return format->decode(read(size), what);
  } catch (const InputError& error) {
    fail<InputError>("cannot read the picture {}: {}", picture.name, error.what());
  }
}

bool was_readable_in_format_1(const Picture& picture) {
  if (picture.spool || !is_file(picture.name)) return true;
  const Format* format = format_of(InputFile(picture.name).head(kSignatureBytes));
  return format == nullptr || format < kFormats + kFormatsOfFormat1;
}

}  // namespace ringlet
