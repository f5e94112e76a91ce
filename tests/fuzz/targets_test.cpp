// The short, seeded pass over the fuzz targets, and every input with which libFuzzer once found a fault.
#include <doctest/doctest.h>

#include <filesystem>

#include <ringlet/core/file.hpp>
#include <ringlet/io/tensor_file.hpp>
#include <tests/fuzz/mutate.hpp>
#include <tests/fuzz/target.hpp>
#include <tests/support/on_cpu.hpp>
#include <tests/support/scratch_folder.hpp>

namespace ringlet {
namespace {

TEST_CASE("mutants of each target's seeds are read whole or refused") {
  for (const FuzzTarget* target : FuzzTarget::all()) {
    INFO(std::string(target->name));
    for (const std::string& seed : target->seeds()) {
      REQUIRE_NOTHROW(target->parse(seed));
      fuzz(seed, target->parse);
    }
  }
}

TEST_CASE("past findings stay mended") {
  for (const FuzzTarget* target : FuzzTarget::all()) {
    std::error_code none;
    const std::string folder = RINGLET_FUZZ_FOLDER "/findings/" + std::string(target->name);
    for (const auto& finding : std::filesystem::directory_iterator(folder, none)) {
      INFO(finding.path().string());
      CHECK_NOTHROW(target->accepts(read_file(finding.path())));
    }
  }
}

TEST_CASE_FIXTURE(OnCpu, "the seed from Ringlet's own writer is what it writes today") {
  const ScratchFolder folder;
  write_safetensors(
      folder / "file",
      {{"model.w", Tensor::from({1, 2, 3, 4}, {1, 2, 2, 1})}, {"steps", Tensor::from<int64_t>({7}, {})}},
      {{"format", "pt"}});
  CHECK(read_file(folder / "file") == seed_files({"ringlet.safetensors"})[0]);
}

}  // namespace
}  // namespace ringlet
