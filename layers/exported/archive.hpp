// The zip file that torch.export.save writes. Only its JSON and its raw tensors are read, never a pickle.
#pragma once

#include <map>
#include <string>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include <ringlet/io/tensor_file.hpp>
#include <ringlet/io/zip_archive.hpp>
#include <ringlet/layers/exported/graph.hpp>

namespace ringlet::exported {

struct SavedTensor {
  StoredTensor stored;
  bool is_parameter, is_trainable;
  std::string memory;  // equal for tied tensors
};
using SavedTensors = std::map<std::string, SavedTensor>;

class Archive {
 public:
  explicit Archive(const std::string& path);

  // One archive may hold several programs, each under a name.
  std::vector<std::string> programs() const;
  // Its sources have no tensors yet.
  Graph graph(const std::string& program) const;
  // The state_dict, and the tensors outside it.
  SavedTensors weights(const std::string& program) const { return tensors(program, "weights"); }
  SavedTensors constants(const std::string& program) const { return tensors(program, "constants"); }

 private:
  SavedTensors tensors(const std::string& program, const std::string& kind) const;
  nlohmann::json parse(const std::string& member) const;

  ZipArchive zip_;
  std::string folder_;  // the one at the top, with its slash
};

// From the content of models/NAME.json (graph_reader.cpp).
Graph read_graph(const nlohmann::json& program);

// For a number of PyTorch's ScalarType.
StoredType stored_type(int64_t code);
DType nearest_dtype(StoredType type);

}  // namespace ringlet::exported
