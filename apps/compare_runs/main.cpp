// Writes one page that sets several runs side by side.
#include <ringlet/core/error.hpp>
#include <ringlet/core/printable.hpp>
#include <ringlet/launch/report.hpp>
#include <ringlet/train/flags.hpp>
#include <ringlet/train/report/page.hpp>

namespace rl = ringlet;

namespace {

void compare(int argc, char** argv) {
  std::vector<const char*> flag_words = {argv[0]};
  std::vector<std::string> folders;
  for (int index = 1; index < argc; ++index) {
    const std::string word = argv[index], before = argv[index - 1];
    if (word.starts_with('-') || before == "--out" || before == "--config") {
      flag_words.push_back(argv[index]);
    } else {
      folders.push_back(word);
    }
  }

  std::string out = "comparison.html";
  rl::Flags flags("compare_runs FOLDER... writes a page with those runs' results, curves and settings.");
  flags.text("--out", out, "The page's file");
  if (!flags.parse(static_cast<int>(flag_words.size()), flag_words.data())) return;
  if (folders.empty()) rl::fail<rl::InputError>("give the runs' folders, as in: compare_runs runs/a runs/b");
  if (out.find("://") != std::string::npos) {
    rl::fail<rl::InputError>("--out {} is an address, not a file", rl::without_password(out));
  }
  rl::write_comparison(folders, out);
  fmt::print("Wrote {}\n", rl::printable(out));
}

}  // namespace

int main(int argc, char** argv) {
  try {
    compare(argc, argv);
    return 0;
  } catch (...) {
    const rl::comm::Failure failure = rl::current_failure();
    rl::tell_user(failure.text);
    return failure.status;
  }
}
