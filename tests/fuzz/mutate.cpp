#include <doctest/doctest.h>

#include <algorithm>
#include <cstring>

#include <ringlet/core/error.hpp>
#include <ringlet/core/random.hpp>
#include <tests/fuzz/mutate.hpp>

namespace ringlet {
namespace {

// Sizes and offsets go wrong at the edges of their types.
constexpr uint64_t kEdges[] = {0,          1,          0x7f,       0x80,       0xff,
                               0xffff,     0x7fffffff, 0x80000000, 0xffffffff, 1ULL << 32,
                               1ULL << 62, ~0ULL >> 1, ~0ULL - 7,  ~0ULL};

void mutate(std::string& bytes, Random& random) {
  const auto below = [&](size_t bound) {
    return static_cast<size_t>(random.below(static_cast<int64_t>(bound)));
  };
  const size_t at = below(bytes.size()), length = std::min(size_t{1} << below(4), bytes.size() - at);
  const uint64_t edge = kEdges[below(std::size(kEdges))];
  // Most mutations keep the length, since a shift alone makes a reader refuse most formats.
  switch (below(12)) {
    case 0:
      bytes.resize(at);
      break;
    case 1:
      bytes.erase(at, length);
      break;
    case 2:
      bytes.insert(at, bytes.substr(below(bytes.size()), below(64)));
      break;
    case 3: {  // as text, for JSON
      const std::string digits = std::to_string(static_cast<int64_t>(edge));
      bytes.replace(at, digits.size(), digits);
      break;
    }
    case 4:
    case 5:
      std::memcpy(&bytes[at], &edge, length);
      if (below(2) == 0) std::reverse(&bytes[at], &bytes[at] + length);  // big-endian
      break;
    case 6:
    case 7:
      std::memmove(&bytes[at], &bytes[below(bytes.size() - length + 1)], length);
      break;
    case 8:
    case 9:
      bytes[at] = static_cast<char>(bytes[at] + (below(2) == 0 ? 1 : -1));
      break;
    default:
      bytes[at] = static_cast<char>(random.bits());
  }
}

}  // namespace

void fuzz(const std::string& seed, const std::function<void(const std::string&)>& read) {
  constexpr uint64_t kRounds = 500;
  uint64_t refused = 0;
  for (uint64_t round = 0; round < kRounds; ++round) {
    Random random({seed.size(), round});
    std::string mutant = seed;
    for (int64_t count = 1 + random.below(3); count > 0 && !mutant.empty(); --count) mutate(mutant, random);
    INFO("round ", round);  // also shown after a crash
    try {
      read(mutant);
    } catch (const InputError&) {
      ++refused;
    } catch (const std::exception& error) {
      FAIL("not an InputError: ", std::string(error.what()));
    }
  }
  // Otherwise the mutants would not have reached both the reader's checks and the code behind them.
  CHECK(refused > 0);
  CHECK(refused < kRounds);
}

}  // namespace ringlet
