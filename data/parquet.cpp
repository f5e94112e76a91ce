#include <ringlet/data/parquet.hpp>

#include <dlfcn.h>

#include <filesystem>

#include <ringlet/core/error.hpp>
#include <ringlet/data/encoding.hpp>

namespace ringlet {
namespace {

auto* load_plugin(const std::string& path) {
  const std::filesystem::path program = std::filesystem::read_symlink("/proc/self/exe");
  const std::filesystem::path plugin = program.parent_path().parent_path() / "lib/ringlet/parquet.so";
  void* library = dlopen(plugin.c_str(), RTLD_NOW);
  void* open = library != nullptr ? dlsym(library, "ringlet_open_parquet") : nullptr;
  if (open == nullptr) {
    const std::string cause = std::filesystem::exists(plugin)
                                  ? fmt::format("Apache Arrow does not load ({})", dlerror())
                                  : "this build lacks Apache Arrow";
    fail<InputError>(
        "{} is a Parquet file, and {}. Run scripts/install-arrow.sh, then configure and build "
        "again; or convert the file to another format",
        path, cause);
  }
  return reinterpret_cast<decltype(&ringlet_open_parquet)>(open);
}

// Arrow's errors do not name the file. Ours, from a visitor, pass as they are.
template <class Work>
void naming_the_file(const std::string& path, const Work& work) {
  try {
    work();
  } catch (const Error&) {
    throw;
  } catch (const std::exception& error) {
    fail<InputError>("cannot read the Parquet file {}: {}", path, repair_utf8(error.what()));
  }
}

}  // namespace

ParquetFile::ParquetFile(std::string path) : path_(std::move(path)) {
  naming_the_file(path_, [&] {
    source_.reset(load_plugin(path_)(path_));
    layout_ = source_->layout();
  });
  int64_t left = layout_.rows;
  for (const ParquetLayout::Group& group : layout_.groups) {
    left = group.rows < 0 || group.rows > left ? -1 : left - group.rows;
  }
  if (left != 0) {
    fail<InputError>("{} is damaged: its row groups do not add up to its {} rows", path_, layout_.rows);
  }
}

void ParquetFile::read(size_t column, const VisitCell& visit) const {
  for (size_t group = 0; group < layout_.groups.size(); ++group) read(column, group, visit);
}

void ParquetFile::read(size_t column, size_t group, const VisitCell& visit) const {
  const ParquetColumn& chosen = layout_.columns.at(column);
  if (chosen.kind == ParquetColumn::Kind::other) {
    fail<InputError>("{}: the column '{}' holds {}, not bytes or whole numbers", path_, chosen.name,
                     chosen.type);
  }
  const int64_t expected = layout_.groups.at(group).rows;
  const auto fail_as_uneven = [&](const char* how) {
    fail<InputError>("{} is damaged: row group {} has {} rows, but its column '{}' has {}", path_, group + 1,
                     expected, chosen.name, how);
  };
  int64_t rows = 0;
  naming_the_file(path_, [&] {
    source_->read(column, group, [&](const ParquetCell& cell) {
      if (++rows > expected) fail_as_uneven("more");
      visit(cell);
    });
  });
  if (rows < expected) fail_as_uneven("fewer");
}

}  // namespace ringlet
