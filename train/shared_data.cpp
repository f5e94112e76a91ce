#include <ringlet/train/shared_data.hpp>

#include <algorithm>
#include <filesystem>

#include <ringlet/comm/control/bytes.hpp>
#include <ringlet/comm/shm/shared_memory.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/core/memory_limit.hpp>
#include <ringlet/data/flat_splits.hpp>

namespace ringlet {
namespace {

// What the rank that reads tells the others: one of these, and its detail.
constexpr const char *kShared = "shared", *kRefused = "refused", *kStreamed = "streamed";

// While one lives, this rank may take the memory of the whole host.
struct WholeHost {
  explicit WholeHost(int rank_count) : ranks(rank_count) { share_memory_among(1); }
  ~WholeHost() { share_memory_among(ranks); }
  WholeHost(const WholeHost&) = delete;
  WholeHost& operator=(const WholeHost&) = delete;

  int ranks;
};

DataSplits splits_in(const std::shared_ptr<comm::SharedMemory>& memory) {
  return splits_from({memory, static_cast<uint8_t*>(memory->data())});
}

// Returns the news for the other ranks. If it shares `data`, that lies in the shared memory from now on.
std::string publish(DataSplits& data) {
  if (!lies_in_memory(data)) return comm::pack({kStreamed, "", ""});
  const size_t bytes = flat_size(data);
  const auto memory = std::make_shared<comm::SharedMemory>(bytes);
  flatten(std::move(data), [&](size_t offset, std::string_view piece) { memory->write(offset, piece); });
  data = splits_in(memory);
  return comm::pack({kShared, memory->path(), comm::bytes_of(bytes)});
}

// Null where one process may not look into another.
std::shared_ptr<comm::SharedMemory> open_shared(const std::string& path, size_t bytes) {
  try {
    return std::make_shared<comm::SharedMemory>(path, bytes);
  } catch (const Error&) {
    return nullptr;
  }
}

}  // namespace

DataSplits read_once_a_host(World& world, const std::string& request,
                            const std::function<DataSplits(int threads)>& read) {
  std::error_code ignored;
  const std::string own =
      comm::pack({std::to_string(world.host()), std::filesystem::current_path(ignored), request});
  const std::vector<std::string> requests = world.all_gather(own);
  const auto reader = std::ranges::find(requests, own) - requests.begin();
  const auto sharers = static_cast<int>(std::ranges::count(requests, own));

  std::optional<DataSplits> data;
  std::string news;
  if (reader == world.rank() && sharers > 1) {
    world.take_time([&] {
      const WholeHost whole(world.local_size());
      try {
        data = read(sharers * world.threads());
        news = publish(*data);
      } catch (const InputError& error) {
        news = comm::pack({kRefused, error.what(), ""});
      }
    });
  }
  news = world.all_gather(news)[reader];
  const std::vector<std::string> fields = sharers > 1 ? comm::unpack(news, 3) : std::vector<std::string>(3);
  if (fields[0] == kRefused) fail<InputError>("{}", fields[1]);
  if (!data && fields[0] == kShared) {
    if (const auto memory = open_shared(fields[1], comm::from_bytes<size_t>(fields[2])))
      data = splits_in(memory);
  }
  if (!data) world.take_time([&] { data = read(world.threads()); });
  world.group().barrier();  // the reader keeps the memory until all have opened it
  return *std::move(data);
}

}  // namespace ringlet
