#include <stdexcept>

#include <ringlet/core/error.hpp>
#include <ringlet/core/file.hpp>
#include <tests/fuzz/target.hpp>
#include <tests/support/scratch_folder.hpp>

namespace ringlet {

FuzzTarget::FuzzTarget(const char* name, Seeds (*seeds)(), void (*parse)(const std::string&))
    : name(name), seeds(seeds), parse(parse) {
  all().push_back(this);
}

std::vector<const FuzzTarget*>& FuzzTarget::all() {
  static std::vector<const FuzzTarget*> targets;
  return targets;
}

bool FuzzTarget::accepts(const std::string& input) const {
  try {
    parse(input);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

FuzzTarget::Seeds seed_files(const std::vector<std::string>& names) {
  FuzzTarget::Seeds seeds;
  seeds.reserve(names.size());
  for (const std::string& name : names) seeds.push_back(read_file(RINGLET_FUZZ_FOLDER "/seeds/" + name));
  return seeds;
}

void expect(bool holds, const char* what) {
  if (!holds) throw std::logic_error(what);
}

void with_files(const std::vector<NamedBytes>& files, const std::function<void(const std::string&)>& read) {
  static const ScratchFolder folder;
  for (const auto& earlier : std::filesystem::directory_iterator(folder.path()))
    std::filesystem::remove(earlier);
  for (const auto& [name, bytes] : files) folder.write(name, bytes);
  try {
    read(folder.path());
  } catch (const InputError& error) {
    expect(std::string_view(error.what()).find(folder.path()) != std::string::npos, error.what());
    throw;
  }
}

}  // namespace ringlet
