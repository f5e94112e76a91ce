#include <tests/doubles/nccl_room.hpp>

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <span>

#include <tests/doubles/support.hpp>

namespace ringlet::doubles {
namespace {

constexpr size_t kTrayBytes = 512 << 10;

float combine(ncclRedOp_t op, float a, float b) {
  return op == ncclSum ? a + b : op == ncclMax ? std::fmax(a, b) : std::fmin(a, b);
}

}  // namespace

struct Room::Seat {
  // Two are enough: whoever posts a round has seen that all ranks are done with the one two before.
  struct Tray {
    Call call;
    alignas(float) std::byte data[kTrayBytes];
  };

  std::atomic<bool> claimed, filled_in, left;
  int size, gpu;
  size_t host;
  std::atomic<uint64_t> rounds_posted;
  Tray trays[2];
};

size_t Call::bytes() const {
  require(type == ncclFloat32 || type == ncclUint8 || type == ncclInt8,
          "only floats and bytes are known here");
  return type == ncclFloat32 ? count * sizeof(float) : count;
}

std::string Call::describe() const {
  constexpr const char* kNames[] = {"AllReduce", "Reduce", "ReduceScatter", "Broadcast", "AllGather", "Send"};
  return "nccl" + std::string(kNames[static_cast<int>(kind)]) + "(count " + std::to_string(count) +
         ", type " + std::to_string(type) + ", op " + std::to_string(op) + ", root " + std::to_string(root) +
         (captured ? ") in a graph" : ")");
}

ncclUniqueId Room::make_id() {
  const int file = memfd_create("nccl double", MFD_CLOEXEC);
  require(file >= 0 && ftruncate(file, kSeats * sizeof(Seat)) == 0, "there is no memory to share");
  // It starts with a zero byte, so an id that was sent as a C string is no use.
  ncclUniqueId id{};
  std::snprintf(id.internal + 1, sizeof id.internal - 1, "/proc/%d/fd/%d", getpid(), file);
  return id;
}

Room::Room(const ncclUniqueId& id, int rank, int size, const std::string& host, int gpu)
    : rank_(rank), size_(size) {
  const std::string path(id.internal + 1, strnlen(id.internal + 1, sizeof id.internal - 1));
  const int file = path.starts_with("/proc/") ? open(path.c_str(), O_RDWR | O_CLOEXEC) : -1;
  require(file >= 0, "the id is not from ncclGetUniqueId, or the process that made it has ended");
  void* memory = mmap(nullptr, kSeats * sizeof(Seat), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  require(memory != MAP_FAILED, "there is no memory to share");
  seats_ = static_cast<Seat*>(memory);

  Seat& own = seats_[rank];
  require(!own.claimed.exchange(true), "the rank is taken: each communicator needs a new id");
  own.size = size;
  own.gpu = gpu;
  own.host = std::hash<std::string>{}(host);
  own.filled_in = true;
  check_seats();
}

Room::~Room() { munmap(seats_, kSeats * sizeof(Seat)); }

void Room::check_seats() const {
  for (int rank = 0; rank < size_; ++rank) {
    const Seat& seat = seats_[rank];
    while (!seat.filled_in) usleep(1000);
    require(seat.size == size_, "the ranks disagree about their number");
    for (int other = 0; other < rank; ++other) {
      require(seat.host != seats_[other].host || seat.gpu != seats_[other].gpu,
              "duplicate GPU: ranks " + std::to_string(other) + " and " + std::to_string(rank) +
                  " have the same one");
    }
  }
}

void Room::post(const Call& call, const std::byte* input, size_t piece) {
  Seat::Tray& tray = seats_[rank_].trays[round_ % 2];
  tray.call = call;
  const int parts = input == nullptr ? 0 : call.scatters() ? size_ : 1;
  for (int part = 0; part < parts; ++part) {
    std::memcpy(tray.data + part * piece, input + part * call.bytes() + offset_, piece);
  }
  seats_[rank_].rounds_posted = round_ + 1;
}

void Room::collect(const Call& call, std::byte* output, size_t piece) const {
  const auto data_of = [&](int rank) { return seats_[rank].trays[round_ % 2].data; };
  const size_t part = call.scatters() ? rank_ * piece : 0;
  output += offset_;
  if (call.kind == Call::Kind::broadcast) {
    std::memcpy(output, data_of(call.root), piece);
  } else if (call.gathers()) {
    for (int rank = 0; rank < size_; ++rank) {
      std::memcpy(output + rank * call.bytes(), data_of(rank) + part, piece);
    }
  } else {
    auto* results = reinterpret_cast<float*>(output);
    std::memcpy(output, data_of(0) + part, piece);
    for (int rank = 1; rank < size_; ++rank) {
      const auto* values = reinterpret_cast<const float*>(data_of(rank) + part);
      for (size_t i = 0; i < piece / sizeof(float); ++i) results[i] = combine(call.op, results[i], values[i]);
    }
  }
}

bool Room::attempt(const Call& call, const std::byte* input, std::byte* output) {
  const size_t most = call.scatters() ? kTrayBytes / kSeats : kTrayBytes;
  while (offset_ < call.bytes()) {
    const size_t piece = std::min(most, call.bytes() - offset_);
    if (seats_[rank_].rounds_posted == round_) post(call, input, piece);
    const std::span seats(seats_, size_);
    if (std::ranges::any_of(seats, [&](const Seat& seat) { return seat.rounds_posted <= round_; })) {
      return false;
    }

    for (int rank = 0; rank < size_; ++rank) {
      const Call& theirs = seats[rank].trays[round_ % 2].call;
      if (theirs == call) continue;
      throw std::invalid_argument("rank " + std::to_string(rank_) + " calls " + call.describe() +
                                  ", and rank " + std::to_string(rank) + " calls " + theirs.describe());
    }
    if (output != nullptr) collect(call, output, piece);
    offset_ += piece;
    ++round_;
  }
  offset_ = 0;
  return true;
}

void Room::leave() {
  seats_[rank_].left = true;
  for (const Seat& seat : std::span(seats_, size_)) {
    while (seat.host == seats_[rank_].host && !seat.left) usleep(1000);
  }
}

bool Room::is_awaited() const {
  return std::ranges::any_of(std::span(seats_, size_), [&](const Seat& seat) {
    return seat.rounds_posted > seats_[rank_].rounds_posted;
  });
}

}  // namespace ringlet::doubles
