// tests/end_to_end has the forms that people save. This is for the sanitizers.
#include <doctest/doctest.h>

#include <ringlet/core/random.hpp>
#include <ringlet/data/readers/table.hpp>
#include <tests/support/scratch_folder.hpp>

namespace ringlet {
namespace {

TEST_CASE("a damaged pixel CSV is read with a label for each image, or refused") {
  constexpr std::string_view kLetters = "0199,,,;\n\r\". #-ex";
  const ScratchFolder folder;
  Random random({3});
  int read = 0, refused = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    std::string text = trial % 2 == 0 ? "label,p0,p1,p2,p3\n" : "";
    text += "1,0,255,3,4\n0,5,6,7,8\n2,0,0,1,0\n";
    for (int change = 0; change <= trial % 3; ++change) {
      text.replace(random.below(std::ssize(text)), random.below(4), random.below(3),
                   kLetters[random.below(kLetters.size())]);
    }
    CAPTURE(text);
    try {
      const Table table = read_pixel_csv(folder.write("damaged.csv", text));
      CHECK(table.images->size == ImageSize{1, 2, 2});
      CHECK((table.labels.empty() || std::ssize(table.labels) == table.images->count));
      ++read;
    } catch (const InputError&) {
      ++refused;
    }
  }
  CHECK(read > 100);
  CHECK(refused > 100);
}

}  // namespace
}  // namespace ringlet
