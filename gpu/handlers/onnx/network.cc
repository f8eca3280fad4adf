#include "gpu/handlers/onnx/network.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>
#include <map>

#include "core/base/file_kind.h"
#include "core/base/status.h"
#include "core/ipc/unpack_list.h"
#include "gpu/handlers/onnx/devices.h"
#include "gpu/handlers/onnx/index_check.h"
#include "gpu/handlers/onnx/lookups.h"
#include "gpu/handlers/onnx/unchecked.h"
#include "gpu/handlers/refuse.h"

namespace laneway::onnx {
namespace {

constexpr const char* kGraphFile = "model.onnx";
constexpr const char* kWeightsFile = "weights";
constexpr std::size_t kWeightAlignment = 64;

void Configure(OrtSessionOptions* options, const char* key, const char* value) {
  Check(Api().AddSessionConfigEntry(options, key, value));
}

void RefuseOtherFiles(const std::string& file) {
  std::string start(64, '\0');
  std::ifstream stream(file, std::ios::binary);
  if (!stream || !std::filesystem::is_regular_file(file)) Refuse("file: cannot read ", Quote(file));
  start.resize(stream.read(start.data(), std::ssize(start)).gcount());
  if (const auto mistake = MistakenFile(start)) Refuse("file: it is no model: ", *mistake);
  if (ModelFormat(start) == "safetensors") {
    Refuse("file: its format is safetensors, which holds weights and no ONNX graph");
  }
  if (start.starts_with("PK\x03\x04")) {
    Refuse("file: it is a ZIP archive, not ONNX. If PyTorch wrote it, use `handler: torch`");
  }
}

void Save(const file::Model& model, const std::filesystem::path& path) {
  if (std::ofstream out(path, std::ios::binary); !model.SerializeToOstream(&out) || !out.flush()) {
    throw HandlerError(LANEWAY_FAILED, Cat("cannot write the optimised model, ", path.native()));
  }
}

std::shared_ptr<void> AlignedCopy(std::span<const std::byte> bytes) {
  const std::align_val_t alignment{kWeightAlignment};
  std::shared_ptr<void> copy(operator new(bytes.size(), alignment),
                             [=](void* memory) { operator delete(memory, alignment); });
  std::ranges::copy(bytes, static_cast<std::byte*>(copy.get()));
  return copy;
}

}  // namespace

// The front end removes folders of this form if the worker is lost.
Network::Folder::Folder() {
  std::string name(kUnpackTemplate);
  if (mkdtemp(name.data()) == nullptr) {
    throw HandlerError(LANEWAY_FAILED, Cat(SystemError("cannot make a folder in /tmp").message()));
  }
  path = name;
}

Network::Folder::~Folder() {
  std::error_code gone;
  std::filesystem::remove_all(path, gone);
}

Network::Network(const Settings& settings) : settings_(settings) {
  RefuseOtherFiles(settings.file);
  OpenRuntime(settings.python, settings.gpu.has_value());
  device_memory_ =
      Make<OrtMemoryInfo>(Api().CreateMemoryInfo, settings.gpu ? "Cuda" : "Cpu", OrtDeviceAllocator,
                          settings.gpu.value_or(0), OrtMemTypeDefault);
  prepacked_ = Make<OrtPrepackedWeightsContainer>(Api().CreatePrepackedWeightsContainer);
  const std::set<std::string> inputs = Optimise();

  const std::filesystem::path path = folder_.path / kGraphFile;
  file::Model model;
  if (std::ifstream in(path, std::ios::binary); !model.ParseFromIstream(&in)) {
    throw HandlerError(LANEWAY_FAILED, Cat("cannot read the optimised model, ", path.native()));
  }
  file::Graph& graph = *model.mutable_graph();
  DropStaleInputs(graph, inputs);
  NameNodes(graph);
  facts_ = Examine(graph);
  if (settings.gpu && settings.graphs && facts_.why_not_capturable.empty()) {
    host_constants_ = PrepareForCapture(graph);
  }
  for (const file::Tensor& tensor : graph.initializer()) Share(tensor);

  std::optional<std::set<std::string>> host_nodes;
  if (settings.gpu) {
    Save(model, path);
    host_nodes.emplace();
    for (const NodeName& node : Open(SessionOptions(1, nullptr)).HostNodes()) {
      host_nodes->insert(node.name);
    }
    if (const std::string why = WhyUncheckable(graph, *host_nodes); !why.empty()) {
      Refuse("file: ", why);
    }
  }
  index_checks_ = CheckLookups(graph, host_nodes);
  Save(model, path);
}

// Optimising changes weights, and makes new ones, so it must come before they are shared.
std::set<std::string> Network::Optimise() const {
  const Owned<OrtSessionOptions> options = SessionOptions(1, nullptr);
  Check(Api().SetSessionGraphOptimizationLevel(options.get(), settings_.optimization));
  Check(Api().SetOptimizedModelFilePath(options.get(), (folder_.path / kGraphFile).c_str()));
  Configure(options.get(), "session.optimized_model_external_initializers_file_name", kWeightsFile);
  Configure(options.get(), "session.load_model_format", "ONNX");
  Configure(options.get(), "session.disable_prepacking", "1");
  // Where the model gives it no positions, the fused kernel counts them itself, with no check.
  if (settings_.gpu) {
    Configure(options.get(), "optimization.disable_specified_optimizers", "EmbedLayerNormFusion");
  }
  try {
    const Session session(Make<OrtSession>(Api().CreateSession, Environment(),
                                           settings_.file.c_str(), options.get()));
    std::set<std::string> names;
    for (const FileTensor& input : session.Inputs()) names.insert(input.name);
    return names;
  } catch (const HandlerError& failure) {
    throw HandlerError(failure.status(), Cat("file: ONNX Runtime ", RuntimeVersion(),
                                             " cannot load it: ", failure.what()));
  }
}

// Small tensors are in the graph's own file, and each session has a copy of those.
void Network::Share(const file::Tensor& tensor) {
  weight_types_.insert(tensor.data_type());
  std::map<std::string, std::string> place;
  for (const auto& entry : tensor.external_data()) place[entry.key()] = entry.value();
  if (place["location"] != kWeightsFile) return;
  if (!mapped_weights_) {
    absl::StatusOr<MappedFile> mapped = MappedFile::Open(folder_.path / kWeightsFile);
    if (!mapped.ok()) throw HandlerError(LANEWAY_FAILED, Cat(mapped.status().message()));
    mapped_weights_ = *std::move(mapped);
  }
  const std::size_t offset = std::stoull(place.at("offset"));
  const std::size_t length = std::stoull(place.at("length"));
  if (offset + length > mapped_weights_->bytes().size()) {
    throw HandlerError(LANEWAY_FAILED, "the optimised weights were cut short: is /tmp full?");
  }
  const std::span<std::byte> bytes = mapped_weights_->bytes().subspan(offset, length);
  std::shared_ptr<void> copy;
  if (settings_.gpu) {
    copy = CopyToGpu(bytes);
  } else if (offset % kWeightAlignment != 0) {
    copy = AlignedCopy(bytes);
  }
  Value value = View(device_memory(), copy ? copy.get() : bytes.data(), length,
                     {tensor.dims().begin(), tensor.dims().end()},
                     static_cast<ONNXTensorElementDataType>(tensor.data_type()));
  weights_.push_back({tensor.name(), std::move(copy), std::move(value)});
}

Owned<OrtSessionOptions> Network::SessionOptions(int threads, void* stream) const {
  auto options = Make<OrtSessionOptions>(Api().CreateSessionOptions);
  Check(Api().SetIntraOpNumThreads(options.get(), settings_.gpu ? 1 : threads));
  // Threads that went on spinning after a run would take the cores of other lanes.
  Configure(options.get(), "session.force_spinning_stop", "1");
  // A session would keep a pattern for every shape that clients have ever sent.
  Check(Api().DisableMemPattern(options.get()));
  if (!settings_.gpu) return options;

  Configure(options.get(), "session.record_ep_graph_assignment_info", "1");
  const auto cuda = Make<OrtCUDAProviderOptionsV2>(Api().CreateCUDAProviderOptions);
  const std::string index = std::to_string(*settings_.gpu);
  const std::array keys = {"device_id", "use_tf32"};
  const std::array values = {index.c_str(), settings_.tf32 ? "1" : "0"};
  Check(Api().UpdateCUDAProviderOptions(cuda.get(), keys.data(), values.data(), keys.size()));
  // After the others, since that call resets every option that it is not given.
  if (stream != nullptr) {
    Check(Api().UpdateCUDAProviderOptionsWithValue(cuda.get(), "user_compute_stream", stream));
  }
  Check(Api().SessionOptionsAppendExecutionProvider_CUDA_V2(options.get(), cuda.get()));
  return options;
}

Session Network::Open(Owned<OrtSessionOptions> options) const {
  Check(Api().SetSessionGraphOptimizationLevel(options.get(), ORT_DISABLE_ALL));
  AddIndexChecks(options.get());
  for (const Weight& weight : weights_) {
    Check(Api().AddInitializer(options.get(), weight.name.c_str(), weight.value.get()));
  }
  Session session(Make<OrtSession>(Api().CreateSessionWithPrepackedWeightsContainer, Environment(),
                                   (folder_.path / kGraphFile).c_str(), options.get(),
                                   prepacked_.get()));
  // Most weights are now used in another form, and their pages would count as the worker's memory.
  if (mapped_weights_) {
    madvise(mapped_weights_->bytes().data(), mapped_weights_->bytes().size(), MADV_DONTNEED);
  }
  return session;
}

bool Network::HasWeightsOf(LanewayType type) const {
  return weight_types_.contains(OnnxType(type));
}

}  // namespace laneway::onnx
