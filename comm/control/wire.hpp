// What ranks say to each other, as bytes. Each function that reads checks every field, and throws a
// WireError.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <ringlet/comm/control/bytes.hpp>
#include <ringlet/comm/control/watchdog.hpp>

namespace ringlet::comm {

struct Message {
  enum class Kind : uint32_t {
    // While the ranks meet.
    challenge,
    hello,
    wrong_key,
    refusal,
    welcome,
    start,
    // From then on.
    mail,
    calls,
    heartbeat,
    failure,
    goodbye
  };
  Kind kind;
  std::string body;
  int from = 0, to = 0;
};

// How a rank asks rank 0 to be let in.
struct Hello {
  std::string challenge;  // for rank 0 to answer
  std::string job;
  int rank = 0, size = 1;
  std::string name;
};

struct Failure {
  int status = 1;
  std::string text;
  bool own = false;      // this rank's error, as opposed to news of another
  bool is_loss = false;  // a rank has died, frozen or not come, so starting again may help
};

inline constexpr size_t kChallengeBytes = 32;

std::string encode(const Message& message);
std::string encode(const Hello& hello);
std::string encode(const Failure& failure);

// Takes the first message off `bytes`, if all of it is there. Its body may have `longest` bytes.
std::optional<Message> take_message(std::string_view& bytes, uint64_t longest);
// Checks that `message` may come to `rank` over its link to `neighbour`, once `size` ranks have met.
void check_route(const Message& message, int neighbour, int rank, int size);

Hello parse_hello(std::string_view body);
// The body of a start: a numeric address, or "".
std::string parse_address(std::string_view body);
Heartbeat parse_heartbeat(std::string_view body);
Failure parse_failure(std::string_view body);

}  // namespace ringlet::comm
