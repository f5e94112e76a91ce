#include <doctest/doctest.h>

#include <ringlet/core/printable.hpp>

namespace ringlet {
namespace {

TEST_CASE("control codes are escaped, and all other text stays") {
  CHECK(printable("\x1b[31mred\r\a\x7f") == R"(\x1b[31mred\x0d\x07\x7f)");
  CHECK(printable(std::string("a\0b", 3)) == R"(a\x00b)");
  CHECK(printable("\xc2\x9b \x9b \xe7\x8c") == R"(\u009b \x9b \xe7\x8c)");
  CHECK(printable("\u202etxt\u202c") == R"(\u202etxt\u202c)");
  CHECK(printable("pêche 猫 👩‍🔬\n\tC:\\x") == "pêche 猫 👩‍🔬\n\tC:\\x");
}

TEST_CASE("a name is shown on one line, and cut between characters") {
  CHECK(shown("two\nlines") == R"('two\x0alines')");
  CHECK(shown(std::string(119, 'a') + "猫猫") == "'" + std::string(119, 'a') + "猫...'");
}

TEST_CASE("an address loses its password, however it is written") {
  CHECK(without_password("https://ann:secret@host/mnist") == "https://***@host/mnist");
  CHECK(without_password("--mirror=http://ann:p@ss/w#rd@host:80/") == "--mirror=http://***@host:80/");
  CHECK(without_password("https://token@host") == "https://***@host");
  CHECK(without_password("--mirror=ann:secret@host") == "--mirror=***@host");
  for (const char* plain : {"https://host:8080/mnist", "runs/best@2x", "/data/10:30@home", ""}) {
    CHECK(without_password(plain) == plain);
  }
}

}  // namespace
}  // namespace ringlet
