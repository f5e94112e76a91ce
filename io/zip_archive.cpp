#include <ringlet/io/zip_archive.hpp>

#include <zip.h>

#include <algorithm>
#include <mutex>

#include <ringlet/core/error.hpp>
#include <ringlet/core/file.hpp>
#include <ringlet/core/memory_limit.hpp>
#include <ringlet/core/printable.hpp>
#include <ringlet/core/shared_library.hpp>

namespace ringlet {
namespace {

// libzip is opened here, not linked: it brings libcrypto, for which every process would wait 2 ms.
const SharedLibrary& libzip() {
  static const SharedLibrary library(RINGLET_ZIP_FILE, "Reading .pt, .pt2 and .npz files needs libzip.");
  return library;
}
#define RINGLET_ZIP(name) RINGLET_SYMBOL(libzip(), name)

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

Archive open_archive(const std::string& path) {
  const InputFile readable(path);  // its errors are plainer than libzip's
  int code = 0;
  Archive archive(RINGLET_ZIP(zip_open)(path.c_str(), ZIP_RDONLY, &code), RINGLET_ZIP(zip_discard));
  if (archive) return archive;
  zip_error_t error;
  RINGLET_ZIP(zip_error_init_with_code)(&error, code);
  const std::string cause = RINGLET_ZIP(zip_error_strerror)(&error);
  RINGLET_ZIP(zip_error_fini)(&error);
  fail<InputError>("{} is a zip archive that is cut short or damaged ({})", path, cause);
}

}  // namespace

struct ZipArchive::State {
  std::string path;
  Archive archive;
  std::map<std::string, uint64_t> sizes;
  std::map<std::string, zip_stat_t> entries;
  std::mutex turn;
};

ZipArchive::ZipArchive(const std::string& path) : state_(new State{path, open_archive(path)}) {
  zip_t* archive = state_->archive.get();
  zip_stat_t entry;
  for (uint64_t index = 0; RINGLET_ZIP(zip_stat_index)(archive, index, 0, &entry) == 0; ++index) {
    state_->sizes[entry.name] = entry.size;
    state_->entries[entry.name] = entry;
  }
}

const std::string& ZipArchive::path() const { return state_->path; }

const std::map<std::string, uint64_t>& ZipArchive::members() const { return state_->sizes; }

void ZipArchive::read(const std::string& member, uint64_t offset, std::span<std::byte> into) const {
  const auto damaged = [&](std::string_view cause) {
    fail<InputError>("{} is a damaged zip archive: {} {}", path(), shown(member), cause);
  };
  if (!state_->entries.contains(member)) damaged("is missing");
  const zip_stat_t& entry = state_->entries.at(member);

  const std::scoped_lock lock(state_->turn);
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(
      RINGLET_ZIP(zip_fopen_index)(state_->archive.get(), entry.index, 0), RINGLET_ZIP(zip_fclose));
  if (!file)
    fail<InputError>("{}: cannot read {}: {}", path(), shown(member),
                     RINGLET_ZIP(zip_strerror)(state_->archive.get()));
  const auto fill = [&](std::span<std::byte> bytes) {
    if (RINGLET_ZIP(zip_fread)(file.get(), bytes.data(), bytes.size()) != std::ssize(bytes))
      damaged("cannot be unpacked whole");
  };
  std::byte skipped[4096];
  for (uint64_t done = 0; done < offset; done += sizeof skipped) {
    fill({skipped, std::min(offset - done, sizeof skipped)});
  }
  fill(into);
  if (offset + into.size() < entry.size) return;

  // libzip checks the CRC when it meets the end. PyTorch can be told to save without one, and then writes 0.
  if (RINGLET_ZIP(zip_fread)(file.get(), skipped, 1) == 0) return;
  if (RINGLET_ZIP(zip_error_code_zip)(RINGLET_ZIP(zip_file_get_error)(file.get())) != ZIP_ER_CRC)
    damaged("has another length than it says");
  if (entry.crc != 0) damaged("does not match its checksum");
}

std::vector<std::byte> ZipArchive::read(const std::string& member) const {
  const uint64_t size = members().contains(member) ? members().at(member) : 0;
  require_memory(static_cast<double>(size), fmt::format("{}: {}", path(), shown(member)));
  std::vector<std::byte> bytes(size);
  read(member, 0, bytes);
  return bytes;
}

}  // namespace ringlet
