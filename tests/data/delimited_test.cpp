// The streaming readers of lines and rows, and the guess of a delimiter.
#include <doctest/doctest.h>

#include <ringlet/data/delimited.hpp>
#include <tests/support/scratch_folder.hpp>

namespace ringlet {
namespace {

// Each row as its line's number and its cells.
std::string rows_of(std::string_view text, bool has_comments = false) {
  Dialect dialect = guess_dialect(text);
  dialect.has_comments = has_comments;
  DelimitedReader reader(TextReader("table", text), dialect);
  std::string rows;
  while (const Cells* cells = reader.next()) {
    rows += std::to_string(reader.line());
    for (const std::string_view cell : *cells) rows += fmt::format("<{}>", cell);
    rows += ' ';
  }
  return rows;
}

TEST_CASE("a table's delimiter is the one that gives its rows one length") {
  CHECK(rows_of("a,b\r\n\r\n\"c\r\nd\",\r\ne,5\" f") == "1<a><b> 2 3<c\r\nd><> 5<e><5\" f> ");
  CHECK(rows_of("0,5;1,5\n2,5;3,5\n") == "1<0,5><1,5> 2<2,5><3,5> ");
  CHECK(rows_of("file,tags\na,x;y\nb,z;w\n") == "1<file><tags> 2<a><x;y> 3<b><z;w> ");
  CHECK(rows_of("One, two\na\tb\tc\rd\te\tf") == "1<One, two> 2<a><b><c> 3<d><e><f> ");
  CHECK(rows_of("# a, b\n 1  2 3\n4 5 6 \n", true) == "2<1><2><3> 3<4><5><6> ");
  CHECK(rows_of("7,1 2 3\n8,4 5 6\n") == "1<7><1 2 3> 2<8><4 5 6> ");
  CHECK(rows_of("a, \"b, c\"\nd, e\n") == "1<a><b, c> 2<d><e> ");
  CHECK_THROWS_WITH(rows_of("a,b\n1,2\n3,\"x\" y\n"), doctest::Contains("table, line 3: a cell opens"));
}

TEST_CASE("lines are whole wherever the pieces of a file end") {
  const ScratchFolder folder;
  for (size_t length = 65533; length < 65538; ++length) {
    const std::string line = std::string(length, 'a') + "\r\n";
    TextReader reader(folder.write("lines", line + line + "b"));
    CHECK(reader.next_line() == line);
    CHECK(reader.next_line() == line);
    CHECK(reader.next_line() == "b");
    CHECK(!reader.next_line());
    CHECK(reader.line() == 3);
  }
}

TEST_CASE("a name has one composed form") {
  CHECK(composed("pe\u0302che") == "p\u00EAche");
  CHECK(case_folded("PE\u0302CHE") == "p\u00EAche");
  CHECK(composed("caf\xE9") == "caf\xE9");
}

}  // namespace
}  // namespace ringlet
