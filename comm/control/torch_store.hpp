// A client of the key-value store that torchrun's agent runs on MASTER_PORT.
#pragma once

#include <string>

#include <ringlet/comm/control/socket.hpp>

namespace ringlet::comm {

// Its calls throw an Error if the store closes or has not answered by the deadline.
class TorchStore {
 public:
  TorchStore(Endpoint endpoint, Deadline deadline);

  void set(const std::string& key, const std::string& value);
  // Empty if the key is not there yet.
  std::string get(const std::string& key);

 private:
  void write(std::string_view bytes);
  std::string read(size_t count);
  [[noreturn]] void give_up() const;

  Endpoint endpoint_;
  Deadline deadline_;
  Descriptor socket_;
};

}  // namespace ringlet::comm
