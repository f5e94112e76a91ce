// libFuzzer's way into the target that RINGLET_FUZZ_TARGET names. With RINGLET_FUZZ_CORPUS, the target's
// seeds are first written into that folder.
#include <algorithm>

#include <ringlet/core/environment.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/core/file.hpp>
#include <ringlet/core/memory_limit.hpp>
#include <tests/fuzz/target.hpp>

namespace {

const ringlet::FuzzTarget* target = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** /*arguments*/) {
  using namespace ringlet;
  const std::string name = variable("RINGLET_FUZZ_TARGET"), corpus = variable("RINGLET_FUZZ_CORPUS");
  const auto found = std::ranges::find(FuzzTarget::all(), name, &FuzzTarget::name);
  if (found == FuzzTarget::all().end()) fail("RINGLET_FUZZ_TARGET names no target: '{}'", name);
  target = *found;
  if (!corpus.empty()) {
    int number = 0;
    for (const std::string& seed : target->seeds())
      write_file(fmt::format("{}/seed-{}", corpus, number++), seed);
  }
  // A share of about 1 GiB, so that libFuzzer's limit of 2 GiB finds each size that a parser does not check.
  share_memory_among(static_cast<int>(system_memory().capacity >> 30));
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, size_t count) {
  target->accepts({bytes, count});
  return 0;
}
