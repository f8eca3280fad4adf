// A model's file, optimised once, and its weights, which all of its sessions share. A session has
// one stream or one pool of threads, so each lane needs its own.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "core/base/mapped_file.h"
#include "gpu/handlers/onnx/graph.h"
#include "gpu/handlers/onnx/session.h"
#include "gpu/handlers/onnx/settings.h"

namespace laneway::onnx {

// Read-only once made. `settings` must outlive it, and it must outlive its sessions.
class Network {
 public:
  explicit Network(const Settings& settings);

  // For a session on `stream`, or on one of its own if that is null. On the cpu device, `threads`
  // counts the one that calls the session.
  [[nodiscard]] Owned<OrtSessionOptions> SessionOptions(int threads, void* stream) const;
  // On a GPU this may wait for the whole device.
  [[nodiscard]] Session Open(Owned<OrtSessionOptions> options) const;

  [[nodiscard]] const Settings& settings() const { return settings_; }
  [[nodiscard]] const GraphFacts& facts() const { return facts_; }
  [[nodiscard]] const OrtMemoryInfo* device_memory() const { return device_memory_.get(); }
  // On a GPU: the outputs that PrepareForCapture added.
  [[nodiscard]] const std::vector<std::string>& host_constants() const { return host_constants_; }
  // What CheckLookups returned.
  [[nodiscard]] const std::vector<std::string>& index_checks() const { return index_checks_; }
  [[nodiscard]] bool HasWeightsOf(LanewayType type) const;

 private:
  // Holds the optimised files, since ONNX Runtime reads them again for each session.
  struct Folder {
    Folder();
    Folder(const Folder&) = delete;
    Folder& operator=(const Folder&) = delete;
    ~Folder();

    std::filesystem::path path;
  };

  struct Weight {
    std::string name;
    std::shared_ptr<void> copy;  // Null if the value is on the mapped file.
    Value value;
  };

  // Returns the inputs that a run must be given.
  [[nodiscard]] std::set<std::string> Optimise() const;
  void Share(const file::Tensor& tensor);

  const Settings& settings_;
  Folder folder_;
  Owned<OrtMemoryInfo> device_memory_;
  GraphFacts facts_;
  std::vector<std::string> host_constants_;
  std::vector<std::string> index_checks_;
  std::set<int> weight_types_;
  std::optional<MappedFile> mapped_weights_;
  std::vector<Weight> weights_;
  Owned<OrtPrepackedWeightsContainer> prepacked_;
};

}  // namespace laneway::onnx
