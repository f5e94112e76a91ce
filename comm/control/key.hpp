// The secret that the ranks of a job share, and prove to each other without sending it.
#pragma once

#include <optional>
#include <string>

#include <ringlet/comm/control/wire.hpp>

namespace ringlet::comm {

class Key {
 public:
  // No key, with empty proofs: for a Unix socket, where the kernel says which user is at the other end.
  Key() = default;
  // RINGLET_KEY, or else the file ringlet/key in the user's configuration folder, which is made on first use.
  // Throws an InputError if that file cannot be made, is empty, or is not private.
  static Key of_user();

  // Where it came from, for messages.
  const std::string& origin() const { return origin_; }

  // A message with `text` and a proof, which holds only for this kind, this text and these challenges.
  Message sign(Message::Kind kind, const std::string& text, const std::string& challenges) const;
  // The text of such a message, if its proof is right. Throws a WireError for any other message.
  std::optional<std::string> verify(const Message& message, const std::string& challenges) const;

 private:
  std::string proof(Message::Kind kind, const std::string& text, const std::string& challenges) const;

  std::string secret_, origin_;
};

// Random bytes that have never been sent before.
std::string make_challenge();

}  // namespace ringlet::comm
