// Parquet, through the plug-in that lies in lib/ringlet beside the program's bin.
#include <dlfcn.h>

#include <filesystem>

#include <ringlet/core/error.hpp>
#include <ringlet/data/text/parquet/plugin.hpp>
#include <ringlet/data/text/tables.hpp>
#include <ringlet/data/text/unicode.hpp>

namespace ringlet {
namespace {

auto* load_reader(const std::string& path) {
  const std::filesystem::path program = std::filesystem::read_symlink("/proc/self/exe");
  const std::filesystem::path plugin = program.parent_path().parent_path() / "lib/ringlet/parquet.so";
  void* library = dlopen(plugin.c_str(), RTLD_NOW);
  void* reader = library != nullptr ? dlsym(library, "ringlet_read_parquet") : nullptr;
  if (reader == nullptr) {
    const std::string cause = std::filesystem::exists(plugin)
                                  ? fmt::format("Apache Arrow does not load ({})", dlerror())
                                  : "this build lacks Apache Arrow";
    fail<InputError>(
        "{} is a Parquet file, and {}. Run scripts/install-arrow.sh, then configure and build "
        "again; or convert the file to CSV or JSON Lines",
        path, cause);
  }
  return reinterpret_cast<decltype(&ringlet_read_parquet)>(reader);
}

}  // namespace

TextColumn read_parquet_column(const ColumnRequest& request) {
  const auto choose = [&](const std::vector<std::string>& names) {
    const std::optional<size_t> place = find_column(names, request);
    if (!place) fail_without_column(names, request);
    return *place;
  };
  TextColumn column;
  try {
    load_reader(request.path)(request.path, choose, column.rows);
  } catch (const InputError&) {
    throw;
  } catch (const std::exception& error) {
    fail<InputError>("cannot read the Parquet file {}: {}", request.path, repair_utf8(error.what()));
  }
  for (size_t row = 0; row < column.rows.size(); ++row) {
    if (find_invalid_utf8(column.rows[row]) != std::string::npos) {
      fail<InputError>("{}, row {}: the column '{}' is not UTF-8 text", request.path, row + 1, request.name);
    }
  }
  return column;
}

}  // namespace ringlet
