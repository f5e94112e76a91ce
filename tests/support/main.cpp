#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <tests/support/skip.hpp>

int main(int argc, char** argv) {
  const int status = doctest::Context(argc, argv).run();
  return status == 0 && ringlet::suite_is_skipped ? ringlet::kSkippedStatus : status;
}
