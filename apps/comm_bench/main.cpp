// Checks and times collectives by size, in the manner of nccl-tests.
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <sstream>

#include <apps/comm_bench/plot.hpp>
#include <ringlet/core/backend.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/core/file.hpp>
#include <ringlet/io/json_text.hpp>
#include <ringlet/train/launch.hpp>

namespace rl = ringlet;

namespace {

const std::vector<std::string> kCollectives = {"all_reduce", "reduce", "broadcast", "all_gather",
                                               "reduce_scatter"};

constexpr std::array kDevices = {"cpu", "cuda", "sim"};

struct Settings {
  std::string collective = "all_reduce";
  std::string min_bytes = "1K", max_bytes = "64M", listed;
  int factor = 4;
  std::optional<int> iterations;
  int warmup = 3;
  bool json = false;
  std::string plot;
};

int64_t parse_bytes(const std::string& text) {
  double number = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  const std::string_view suffix(stop, end);
  const double unit = suffix.empty()                   ? 1
                      : suffix == "K" || suffix == "k" ? 0x1p10
                      : suffix == "M" || suffix == "m" ? 0x1p20
                      : suffix == "G" || suffix == "g" ? 0x1p30
                                                       : 0;
  const double bytes = number * unit;
  if (error != std::errc() || !(bytes >= 4 && bytes <= 0x1p40)) {
    rl::fail<rl::InputError>("'{}' is not a size from 4 to 1024G, such as 31400, 64K or 25M", text);
  }
  return static_cast<int64_t>(bytes);
}

std::vector<int64_t> sizes_of(const Settings& settings) {
  std::vector<int64_t> sizes;
  std::istringstream list(settings.listed);
  for (std::string size; std::getline(list, size, ',');) sizes.push_back(parse_bytes(size));
  if (!sizes.empty()) return sizes;
  const int64_t most = parse_bytes(settings.max_bytes);
  for (int64_t size = parse_bytes(settings.min_bytes); size <= most; size *= settings.factor) {
    sizes.push_back(size);
  }
  if (sizes.empty()) rl::fail<rl::InputError>("--min-bytes is more than --max-bytes");
  return sizes;
}

// Small whole numbers, whose sums are exact in any order.
float value_of(int rank, int64_t index) { return static_cast<float>((index + 7 * rank) % 251); }

// One collective on tensors of one size. As in nccl-tests, the size is that of the larger tensor.
class Trial {
 public:
  Trial(rl::ProcessGroup& group, std::string collective, int64_t bytes)
      : group_(group), collective_(std::move(collective)) {
    const bool gathers = collective_ == "all_gather", scatters = collective_ == "reduce_scatter";
    const int64_t shares = gathers || scatters ? group.size() : 1;
    const int64_t share = std::max<int64_t>(1, bytes / 4 / shares);
    input_ = rl::Tensor::empty({gathers ? share : share * shares});
    output_ = gathers || scatters ? rl::Tensor::empty({gathers ? share * shares : share}) : input_;
  }

  size_t bytes() const { return std::max(input_.bytes(), output_.bytes()); }

  // The share of the data that crosses each link, which makes bandwidths comparable across rank counts.
  double bus_factor() const {
    if (collective_ == "reduce" || collective_ == "broadcast") return 1;
    return (collective_ == "all_reduce" ? 2.0 : 1.0) * (group_.size() - 1) / group_.size();
  }

  // Over all ranks.
  int64_t count_wrong() {
    std::vector<float> values(input_.count());
    for (int64_t i = 0; i < input_.count(); ++i) values[i] = value_of(group_.rank(), i);
    input_.assign(values);
    run();
    values = output_.values();
    int64_t wrong = 0;
    for (int64_t i = 0; i < output_.count(); ++i) wrong += values[i] != expected(i) ? 1 : 0;
    return static_cast<int64_t>(over_ranks(static_cast<double>(wrong), rl::ReduceOp::sum));
  }

  // Of one call on the slowest rank: the median of up to five rounds.
  double seconds(int warmup, int iterations) {
    input_.copy_from(rl::Tensor::zeros(input_.shape()));  // repeated sums of anything else overflow
    for (int i = 0; i < warmup; ++i) run();
    std::vector<double> rounds(std::min(iterations, 5));
    for (double& round : rounds) round = time_calls(iterations / static_cast<int>(rounds.size()));
    std::ranges::sort(rounds);
    return rounds[rounds.size() / 2];
  }

 private:
  double time_calls(int calls) {
    group_.barrier();
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < calls; ++i) run();
    rl::backend().compute_stream().synchronize();
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    return over_ranks(elapsed.count() / calls, rl::ReduceOp::max);
  }

  void run() {
    if (collective_ == "all_reduce") return group_.all_reduce(input_);
    if (collective_ == "reduce") return group_.reduce(input_, 0);
    if (collective_ == "broadcast") return group_.broadcast(input_, 0);
    if (collective_ == "all_gather") return group_.all_gather(input_, output_);
    group_.reduce_scatter(input_, output_);
  }

  float expected(int64_t index) const {
    if (collective_ == "broadcast") return value_of(0, index);
    if (collective_ == "all_gather") {
      return value_of(static_cast<int>(index / input_.count()), index % input_.count());
    }
    if (collective_ == "reduce" && group_.rank() != 0) return value_of(group_.rank(), index);
    if (collective_ == "reduce_scatter") index += group_.rank() * output_.count();
    float sum = 0;
    for (int rank = 0; rank < group_.size(); ++rank) sum += value_of(rank, index);
    return sum;
  }

  double over_ranks(double value, rl::ReduceOp op) {
    const rl::Tensor tensor = rl::Tensor::full({1}, static_cast<float>(value));
    group_.all_reduce(tensor, op);
    return tensor.item();
  }

  rl::ProcessGroup& group_;
  std::string collective_;
  rl::Tensor input_, output_;
};

// Rank 0's, as fields of a JSON object.
std::string machine_as_json(const rl::World& world) {
  char host[256] = {};
  gethostname(host, sizeof host - 1);
  return fmt::format(R"("device":"{}","machine":{},"host":{},"ranks_on_host":{})",
                     kDevices.at(static_cast<size_t>(world.device())),
                     rl::json_string(rl::backend().description()), rl::json_string(host), world.local_size());
}

// Prints one line, and returns how many elements were wrong.
int64_t measure(rl::World& world, const Settings& settings, const std::string& collective, int64_t size,
                std::vector<rl::bench::CollectiveTime>& times) {
  Trial trial(world, collective, size);
  const int64_t wrong = trial.count_wrong();
  // About 256 MiB in all, so that every size takes a similar time.
  const int iterations =
      settings.iterations.value_or(std::clamp<int64_t>((int64_t{256} << 20) / size, 20, 2000));
  const double seconds = trial.seconds(settings.warmup, iterations);
  if (!world.is_main()) return wrong;

  const double algorithm = static_cast<double>(trial.bytes()) / std::max(seconds, 1e-12) / 1e9;
  const double bus = algorithm * trial.bus_factor();
  times.push_back({collective, static_cast<double>(trial.bytes()), seconds, bus});
  if (settings.json) {
    fmt::print(
        R"({{"collective":"{}","backend":"{}","ranks":{},"bytes":{},"seconds":{:.6g},"algbw":{:.6g},"busbw":{:.6g},)"
        "\"wrong\":{},{}}}\n",
        collective, world.group().name(), world.size(), trial.bytes(), seconds, algorithm, bus, wrong,
        machine_as_json(world));
  } else {
    fmt::print("{:<15}{:>12}{:>12}{:>12.1f}{:>12.2f}{:>12.2f}{:>8}\n", collective, trial.bytes(),
               trial.bytes() / 4, seconds * 1e6, algorithm, bus, wrong);
  }
  return wrong;
}

void run(rl::World& world, const Settings& settings) {
  // Opened first, so that a bad path costs no measurements.
  std::optional<rl::AtomicFile> plot;
  if (world.is_main() && !settings.plot.empty()) plot.emplace(settings.plot);
  const std::string job = fmt::format("{} rank{}, {}, {}", world.size(), world.size() == 1 ? "" : "s",
                                      world.group().name(), rl::backend().description());
  if (world.is_main() && !settings.json) {
    fmt::print("# {}\n", job);
    if (world.device() == rl::Device::sim) fmt::print("# These are the simulator's times, not a GPU's.\n");
    fmt::print("{:<15}{:>12}{:>12}{:>12}{:>12}{:>12}{:>8}\n", "# collective", "bytes", "floats", "time us",
               "algbw GB/s", "busbw GB/s", "wrong");
  }
  int64_t wrong = 0;
  std::vector<rl::bench::CollectiveTime> times;
  for (const std::string& collective : kCollectives) {
    if (settings.collective != "all" && settings.collective != collective) continue;
    for (const int64_t size : sizes_of(settings)) wrong += measure(world, settings, collective, size, times);
  }
  if (plot) {
    plot->write(rl::bench::plot_collectives(
        world.device() == rl::Device::sim ? "The simulator's times, not a GPU's: " + job : job, times));
    plot->commit();
  }
  if (wrong > 0) rl::fail("{} elements were wrong", wrong);
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings;
  std::vector<std::string> choices = kCollectives;
  choices.emplace_back("all");

  rl::Flags flags("Checks and times collectives on f32. Sizes are in bytes; K, M and G are powers of 1024.");
  flags.choice("--collective", settings.collective, choices, "What to run");
  flags.text("--min-bytes", settings.min_bytes, "The first size");
  flags.text("--max-bytes", settings.max_bytes, "The largest size");
  flags.number("--factor", settings.factor, "From one size to the next", {2, 1024});
  flags.text("--sizes", settings.listed, "These sizes instead, as in 31400,25M");
  flags.number("--iters", settings.iterations, "Timed calls a size (default: 20 to 2000, by size)", {1, 1e9});
  flags.number("--warmup", settings.warmup, "Calls before the timed ones", {0, 1e9});
  flags.toggle("--json", settings.json, "Print JSON Lines");
  flags.text("--plot", settings.plot, "Draw time and bus bandwidth by size in this SVG file");

  const auto check_sizes = [&] {
    sizes_of(settings);
    return std::nullopt;
  };
  return rl::launch(flags, argc, argv, [&](rl::World& world) { run(world, settings); }, {check_sizes});
}
