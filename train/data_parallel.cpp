#include <ringlet/train/data_parallel.hpp>

#include <sstream>
#include <utility>

#include <ringlet/comm/reducer.hpp>
#include <ringlet/comm/shard_group.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/core/random.hpp>
#include <ringlet/train/explain/explain.hpp>
#include <ringlet/train/gather.hpp>

namespace ringlet {
namespace {

std::string describe(const Module& model) {
  std::string lines;
  for (const auto& [name, tensor] : model.state()) {
    lines += fmt::format("{}{} {}\n", tensor.requires_grad() ? "trainable " : "", name, tensor.shape().str());
  }
  return lines;
}

void require_same_model(const Module& model, ProcessGroup& group) {
  const std::string own = describe(model);
  const std::vector<char> first = lists_of_all_ranks(group, std::vector(own.begin(), own.end()))[0];
  std::istringstream here(own), there(std::string(first.begin(), first.end()));
  while (here || there) {
    std::string mine, theirs;
    if (!std::getline(here, mine)) mine = "no further tensor";
    if (!std::getline(there, theirs)) theirs = "no further tensor";
    if (mine != theirs) {
      fail<InputError>("the ranks' models differ: rank {} has {} where rank 0 has {}", group.rank(), mine,
                       theirs);
    }
  }
}

}  // namespace

DataParallel::DataParallel(Module& model, ProcessGroup& group, const DataParallelOptions& options)
    : model_(model), group_(group) {
  if (!(options.bucket_mb >= 0 && options.bucket_mb <= 1e9)) {
    fail("DataParallel: buckets cannot be {} MiB", options.bucket_mb);
  }
  if (group.size() > 1) require_same_model(model, group);
  for (const NamedTensor& entry : model.state()) group.broadcast(entry.tensor);
  if (options.shards > 0 || options.scatters) {
    shards_ = std::make_unique<ShardGroup>(group, options.shards,
                                           options.scatters ? model.parameters() : std::vector<Tensor>());
  }
  ProcessGroup& summing = shards_ ? *shards_ : group;
  std::vector<Tensor> buffers;
  for (const auto& [name, buffer] : model.named_buffers()) {
    const bool travels = options.broadcast_buffers && summing.size() > 1 && buffer.dtype() == DType::f32;
    if (travels) buffers.push_back(buffer);
  }
  reducer_ = std::make_unique<Reducer>(model.parameters(), buffers, summing,
                                       static_cast<size_t>(options.bucket_mb * 0x1p20),
                                       !options.ranks_use_different_parameters && study_options().overlaps);
  for (const auto& [name, parameter] : model.named_parameters()) {
    if (parameter.state().name.empty()) parameter.state().name = name;
  }
  if (study_options().explains) {
    explainer_ = std::make_unique<Explainer>(group);
    reducer_->after_next_sum = [this] { explainer_->conclude(); };
  }
  // With equal seeds, the ranks would add the same noise to their different samples.
  default_random().set_lane(noise_rank());
}

DataParallel::~DataParallel() = default;

DataParallel::NoSync::NoSync(Reducer& reducer)
    : reducer_(reducer), communicated_(std::exchange(reducer.communicates, false)) {}
DataParallel::NoSync::~NoSync() { reducer_.communicates = communicated_; }

void DataParallel::reduce() { reducer_->reduce(); }

void DataParallel::broadcast_buffers() {
  for (const NamedTensor& buffer : model_.named_buffers()) group_.broadcast(buffer.tensor);
}

bool DataParallel::waited() const { return reducer_->waited; }

double DataParallel::seconds_summing() const { return reducer_->time_summing.count(); }

Tensor DataParallel::tally() const { return reducer_->tally(); }

}  // namespace ringlet
