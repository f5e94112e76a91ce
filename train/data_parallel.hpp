// Keeps the copies of a model equal on all ranks of a group.
#pragma once

#include <memory>

#include <ringlet/core/process_group.hpp>
#include <ringlet/layers/module.hpp>

namespace ringlet {

class Explainer;
class Reducer;
class ShardGroup;

struct DataParallelOptions {
  double bucket_mb = 25;
  // Set this where ranks may use different parameters in one step. Buckets then wait for the end of the
  // backward pass, so that they cannot change places with another collective.
  bool ranks_use_different_parameters = false;
  // Each sum of gradients also gives every rank the float buffers of rank 0, such as the running statistics
  // of a plain BatchNorm. So all ranks evaluate the model that rank 0 saves.
  bool broadcast_buffers = true;

  // ---- For the Trainer's own use: see comm/shard_group.hpp
  int shards = 0;
  bool scatters = false;  // each rank gets only the pieces of the gradients that its optimizer updates
};

// It copies rank 0's weights and buffers to the others. From then on, each backward pass that reaches the
// model leaves the gradient of the global batch on every rank. The model is still called directly.
class DataParallel {
 public:
  DataParallel(Module& model, ProcessGroup& group, const DataParallelOptions& options = {});
  ~DataParallel();
  DataParallel(const DataParallel&) = delete;
  DataParallel& operator=(const DataParallel&) = delete;

  // While one lives, backward passes add to the gradients without communicating.
  class [[nodiscard]] NoSync {
   public:
    explicit NoSync(Reducer& reducer);
    ~NoSync();
    NoSync(const NoSync&) = delete;
    NoSync& operator=(const NoSync&) = delete;

   private:
    Reducer& reducer_;
    bool communicated_;
  };
  NoSync no_sync() { return NoSync(*reducer_); }

  // Sums the gradients now: after passes under `no_sync`, or on a rank whose pass did not reach the model.
  void reduce();
  // Gives every rank the buffers of rank 0 now, as after forward passes that had no backward pass.
  void broadcast_buffers();
  // Sixteen floats that are summed along with the gradients, at no extra cost. Write them before `backward`.
  Tensor tally() const;
  // Whether the last sum waited for the device, to learn who used a parameter that this rank did not.
  bool waited() const;
  // How long the host has waited for sums, in all, after its backward passes were done.
  double seconds_summing() const;
  // Null unless the options ask for shards or scatter.
  ShardGroup* shards() const { return shards_.get(); }

 private:
  Module& model_;
  ProcessGroup& group_;
  std::unique_ptr<ShardGroup> shards_;
  std::unique_ptr<Explainer> explainer_;
  std::unique_ptr<Reducer> reducer_;
};

}  // namespace ringlet
