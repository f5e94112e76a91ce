// How the ranks find each other: rank 0 listens, and every other rank connects to it.
//
//   rank 0: a challenge
//   rank k: a hello with a challenge of its own, signed with the key over the first
//   rank 0: a welcome or a refusal, signed over both; or word that the key is wrong
//   rank 0: the start, once all are there
//
// So a stranger who connects learns nothing from which to guess the key.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include <ringlet/comm/control/link.hpp>
#include <ringlet/core/error.hpp>

namespace ringlet::comm {

inline constexpr double kSecondsBeforeNotice = 10;

// A rank has died, frozen or not come.
class RankLost : public Error {
 public:
  using Error::Error;
};

struct Meeting {
  int rank = 0, size = 1;
  Endpoint endpoint;
  // torchrun's store has the endpoint's port. Rank 0 takes a free one, and says there which.
  bool behind_torch_store = false;
  // Only ranks that give the same one are let in.
  std::string job;
  double timeout = 300;
  // Tells the user why a wait is long.
  std::function<void(const std::string&)> notify = [](const std::string&) {};
};

// What a rank holds once all have met. Rank 0 has a link to every other rank, and they have one, to it.
struct Star {
  std::vector<Link> links;         // by rank
  std::vector<std::string> names;  // by rank, such as "rank 1 (pid 4312 on node7)"
  std::string address;             // at which the other hosts can reach this one
};

// Nothing listens any more when it returns.
Star meet(const Meeting& meeting);

std::string host_name();
// As in "rank 3" or "ranks 1, 2 and 5".
std::string list_ranks(const std::vector<int>& ranks);

}  // namespace ringlet::comm
