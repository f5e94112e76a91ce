#include <doctest/doctest.h>
#include <sys/resource.h>

#include <filesystem>
#include <fstream>

#include <ringlet/train/report/reporter.hpp>
#include <tests/support/scratch_folder.hpp>

using namespace ringlet;

namespace {

int64_t peak_kibibytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

}  // namespace

TEST_CASE("a resume cuts a long log at a whole line, without reading it into memory") {
  constexpr int64_t kKept = 500'000'000;  // some seven million steps
  const ScratchFolder folder;
  const std::string log = folder.write("metrics.jsonl", "");
  std::filesystem::resize_file(log, kKept - 1);
  std::ofstream(log, std::ios::app) << "\n{\"event\":\"step\"}\n";

  const TrainSettings settings;
  const TaskTraits traits;
  const int64_t before = peak_kibibytes();
  const Reporter reporter(folder.path(), settings, traits, {.step = 7'000'000, .metrics_bytes = kKept + 5});
  CHECK(peak_kibibytes() - before < 10'000);
  CHECK(std::filesystem::file_size(log) == kKept);
}
