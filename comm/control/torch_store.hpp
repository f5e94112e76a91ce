// A client of the key-value store that torchrun's agent runs on MASTER_PORT.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <ringlet/comm/control/socket.hpp>

namespace ringlet::comm {

// Under this key rank 0 says where it listens.
inline constexpr const char* kStoreKey = "/ringlet/rank0";

struct StoreEntry {
  int port = 0;
  std::string attempt;  // new each time that the job starts
};

std::string encode(const StoreEntry& entry);
// Throws a WireError for bytes that `encode` would not have made.
StoreEntry parse_store_entry(std::string_view bytes);
// The value in the store's answer to a request, once all of it is there. Throws a WireError for anything
// else.
std::optional<std::string> parse_store_answer(std::string_view bytes);

// Its calls throw an Error if the store closes, answers nonsense or has not answered by the deadline.
class TorchStore {
 public:
  TorchStore(Endpoint endpoint, Deadline deadline);

  void set(const std::string& key, const std::string& value);
  // Empty if the key is not there yet.
  std::string get(const std::string& key);

 private:
  void write(std::string_view bytes);
  std::string read_some();
  [[noreturn]] void give_up() const;

  Endpoint endpoint_;
  Deadline deadline_;
  Descriptor socket_;
};

}  // namespace ringlet::comm
