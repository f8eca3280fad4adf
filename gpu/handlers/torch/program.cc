#include "gpu/handlers/torch/program.h"

#include <ATen/ops/from_blob.h>
#include <caffe2/serialize/inline_container.h>

#include <cstring>
#include <filesystem>
#include <fstream>

#include "core/base/file_kind.h"
#include "gpu/handlers/torch/errors.h"
#include "gpu/handlers/torch/formats.h"

namespace laneway::pytorch {
namespace {

using Archive = caffe2::serialize::PyTorchStreamReader;

std::unique_ptr<Archive> OpenArchive(const std::string& file) {
  try {
    return std::make_unique<Archive>(file);
  } catch (const std::exception& failure) {
    std::string start(64, '\0');
    std::ifstream stream(file, std::ios::binary);
    start.resize(stream.read(start.data(), std::ssize(start)).gcount());
    if (const auto format = ModelFormat(start)) {
      Refuse("its format is ", *format, ", which the torch handler does not read. ",
             format == "ONNX" ? "Use `handler: onnx`, or export" : "Export",
             " the model with torch._inductor.aoti_compile_and_package, or torch.jit.trace");
    }
    if (const auto mistake = MistakenFile(start)) Refuse("it is no model: ", *mistake);
    Refuse("it is corrupt, or is neither a .pt2 package nor TorchScript (",
           ErrorFrom(failure.what()).what(), ")");
  }
}

std::string ReadRecord(Archive& archive, const std::string& name) {
  const auto [data, size] = archive.getRecord(name);
  return {static_cast<const char*>(data.get()), size};
}

std::unique_ptr<Program> OpenByContents(const Settings& settings, at::Device device) {
  const std::unique_ptr<Archive> archive = OpenArchive(settings.file);
  if (archive->hasRecord("constants.pkl")) {
    // A trace does its arithmetic on sizes with tensors on the CPU. Moved to the GPU, each would
    // be waited for, and no graph could be captured.
    const std::string pickles =
        ReadRecord(*archive, "data.pkl") + ReadRecord(*archive, "constants.pkl");
    const bool saved_here = device.is_cuda() && pickles.find(device.str()) != std::string::npos;
    return OpenScript(settings, device, saved_here);
  }
  if (archive->hasRecord("data.pkl")) {
    Refuse("it is a state_dict or a pickle, from torch.save, and holds no code to run. Export ",
           "the model with torch._inductor.aoti_compile_and_package, or torch.jit.trace");
  }
  std::vector<std::filesystem::path> wrappers;
  for (const std::string& record : archive->getAllRecords()) {
    if (record.starts_with("data/aotinductor/") && record.ends_with(".wrapper.cpp")) {
      wrappers.emplace_back(record);
    }
  }
  if (wrappers.empty()) {
    Refuse("it holds no AOTInductor code. An archive from torch.export.save must be compiled ",
           "first, with torch._inductor.aoti_compile_and_package");
  }
  if (wrappers.size() > 1) Refuse("it holds ", wrappers.size(), " models; package them apart");
  std::string kernels;
  for (const std::string& record : archive->getAllRecords()) {
    if (record.ends_with(".kernel.cpp")) kernels += ReadRecord(*archive, record);
  }
  return OpenPackage(settings, device, wrappers[0].parent_path().filename(),
                     ReadPackageSource(ReadRecord(*archive, wrappers[0]), kernels));
}

}  // namespace

std::unique_ptr<Program> OpenProgram(const Settings& settings, at::Device device) {
  try {
    return Explained([&] { return OpenByContents(settings, device); });
  } catch (const HandlerError& failure) {
    throw HandlerError(failure.status(),
                       Cat("cannot load '", settings.file, "': ", failure.what()));
  }
}

void RefuseState(const std::string& name, LanewayStatus status) {
  throw HandlerError(status, Cat("the model changes '", name, "' as it runs, so one client's ",
                                 "message would change another's answer. Make that state an ",
                                 "input and an output"));
}

Shapes ShapesOf(const Tensors& tensors) {
  Shapes shapes;
  for (const at::Tensor& tensor : tensors) {
    shapes.push_back(tensor.defined() ? tensor.sizes().vec() : Dims());
  }
  return shapes;
}

at::Tensor PackText(const std::vector<std::string>& strings) {
  std::string packed;
  for (const std::string& string : strings) {
    const auto length = static_cast<std::uint32_t>(string.size());
    packed.append(reinterpret_cast<const char*>(&length), sizeof length).append(string);
  }
  return at::from_blob(packed.data(), {std::ssize(packed)}, at::kByte).clone();
}

std::vector<std::string> UnpackText(const at::Tensor& packed) {
  std::vector<std::string> strings;
  std::string_view rest(static_cast<const char*>(packed.const_data_ptr()), packed.nbytes());
  for (std::uint32_t length = 0; !rest.empty(); rest.remove_prefix(sizeof length + length)) {
    std::memcpy(&length, rest.data(), sizeof length);
    strings.emplace_back(rest.substr(sizeof length, length));
  }
  return strings;
}

at::ScalarType TorchType(LanewayType type) {
  switch (type) {
    case LANEWAY_BOOL:
      return at::kBool;
    case LANEWAY_UINT8:
    case LANEWAY_BYTES:
      return at::kByte;
    case LANEWAY_UINT16:
      return at::kUInt16;
    case LANEWAY_UINT32:
      return at::kUInt32;
    case LANEWAY_UINT64:
      return at::kUInt64;
    case LANEWAY_INT8:
      return at::kChar;
    case LANEWAY_INT16:
      return at::kShort;
    case LANEWAY_INT32:
      return at::kInt;
    case LANEWAY_INT64:
      return at::kLong;
    case LANEWAY_FP16:
      return at::kHalf;
    case LANEWAY_BF16:
      return at::kBFloat16;
    case LANEWAY_FP32:
      return at::kFloat;
    case LANEWAY_FP64:
      return at::kDouble;
  }
  Refuse("PyTorch has no such type");
}

}  // namespace laneway::pytorch
