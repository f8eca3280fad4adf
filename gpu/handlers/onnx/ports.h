// The tensors that clients see, and the file's tensors that they stand for.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/tensor/named_size.h"
#include "gpu/handlers/onnx/network.h"
#include "laneway/handler.hpp"

namespace laneway::onnx {

using Shapes = std::vector<Dims>;  // An input that is left out has no dimensions.

struct Port {
  // For an output. ONNX Runtime makes an optional one on the host, and crashes if it must move one
  // that has no value.
  [[nodiscard]] bool IsFetchedToHost() const { return type == LANEWAY_BYTES || optional; }
  [[nodiscard]] bool Varies(std::size_t axis) const { return shape[axis] == LANEWAY_ANY_SIZE; }

  std::string name;
  std::string name_in_file;  // Empty for the input that is given to a model that has none.
  LanewayType type;
  Dims shape;
  std::vector<std::string> size_names;
  bool optional = false;
  bool unread = false;   // An input that no node reads.
  bool has_rank = true;  // False for an output until a trial has shown its rank.
};

struct Ports {
  // The file's tensors, or those of them that the configuration declares. Throws if the two
  // disagree, or a tensor cannot be served.
  Ports(const LanewayLoadArgs& args, const Network& network, const Session& session);

  // Takes the ranks that the file lacks from a trial's outputs, and frees the sizes that it fixes
  // wrongly. Declared outputs stay as they are.
  void Correct(const std::vector<std::optional<Dims>>& seen);
  // Throws if an output's rank is still unknown.
  void CheckRanks() const;
  void Declare(Declaration& model) const;

  [[nodiscard]] bool HasText() const;
  // Each input that the file takes and the batch has, which is in `memory`. `read_text` makes the
  // value of one that is text.
  using TextReader = std::function<Value(const TensorView&, const Dims&)>;
  [[nodiscard]] std::vector<Feed> Feeds(const Batch& batch, const OrtMemoryInfo* memory,
                                        const TextReader& read_text) const;
  // Each output: text on the host, and the others in `memory`.
  [[nodiscard]] std::vector<Fetch> Fetches(const OrtMemoryInfo* memory) const;
  // Returns the batch's memory for an output. Throws if the shape contradicts the declaration.
  [[nodiscard]] void* Place(const Batch& batch, std::size_t output, const Dims& shape,
                            std::size_t bytes) const;

  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<NamedSize> named_sizes;  // Those that the configuration gives the inputs.
  bool outputs_declared;
};

}  // namespace laneway::onnx
