#include "gpu/handlers/onnx/runtime.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <sstream>
#include <vector>

#include "core/base/environment.h"
#include "core/base/process.h"
#include "gpu/handlers/refuse.h"

namespace laneway::onnx {
namespace {

constexpr Duration kLocateLimit = std::chrono::seconds(60);

// Nothing here is ever released, since the library cannot be unloaded.
struct Runtime {
  std::string library;
  std::string version;
  std::set<std::string> interpreters;  // Those that are known to have this library.
  const OrtApi* api = nullptr;
  OrtEnv* environment = nullptr;
  OrtAllocator* allocator = nullptr;
  const OrtMemoryInfo* memory = nullptr;
};

Runtime runtime;

std::string Remedy(const std::string& python, bool on_gpu) {
  return Cat("run `", python, " -m pip install --upgrade ",
             on_gpu ? "'onnxruntime-gpu[cuda,cudnn]'" : "onnxruntime",
             "`, or name another interpreter with the key `python`");
}

// ONNX Runtime's library, and then the CUDA libraries that it needs.
std::vector<std::string> Locate(const std::string& python, bool on_gpu) {
  const absl::StatusOr<Fd> out = MemoryFile();
  const absl::StatusOr<Fd> errors = MemoryFile();
  if (!out.ok() || !errors.ok()) throw HandlerError(LANEWAY_FAILED, "cannot make a memory file");
  absl::StatusOr<ChildProcess> child = ChildProcess::Start(
      {.arguments = {python, ExecutablePath().parent_path() / "locate_onnxruntime.py"},
       .fds = {{out->get(), STDOUT_FILENO}, {errors->get(), STDERR_FILENO}}});
  if (!child.ok()) {
    Refuse("python: ONNX Runtime comes from a Python environment: ", child.status().message());
  }
  const absl::Status end = child->Reap(kLocateLimit);
  std::vector<std::string> paths;
  std::istringstream lines(Contents(*out));
  // An environment's start-up code may print too.
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with('/')) paths.push_back(line);
  }
  if (end.ok() && !paths.empty()) return paths;
  std::string cause = end.ok() ? "it printed no library" : Cat("it ", end.message());
  lines = std::istringstream(Contents(*errors));
  for (std::string line; std::getline(lines, line);) cause = line;
  Refuse("python: ", Quote(python), ": ", OneLine(cause), ": ", Remedy(python, on_gpu));
}

void* OpenLibrary(const std::string& path, int scope = RTLD_LOCAL) {
  void* library = dlopen(path.c_str(), RTLD_NOW | scope);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps the error for each thread.
  if (library == nullptr) Refuse("cannot load ", Quote(path), ": ", dlerror());
  return library;
}

// The CUDA provider asks for these by name, and has no path to pip's folders. Another handler may
// have loaded some already.
void LoadCudaLibraries(const std::vector<std::string>& paths) {
  for (const std::filesystem::path path : paths) {
    if (dlopen(path.filename().c_str(), RTLD_NOW | RTLD_NOLOAD) == nullptr) OpenLibrary(path);
  }
}

void Load(const std::string& library, const std::string& remedy) {
  // The library reads this as it loads. The front end sets it for every process that it starts.
  if (EnvironmentVariable("ORT_DISABLE_TELEMETRY") != "1") {
    Refuse("ONNX Runtime is loaded only with ORT_DISABLE_TELEMETRY=1 in the environment");
  }
  void* entry = dlsym(OpenLibrary(library), "OrtGetApiBase");
  if (entry == nullptr) Refuse(Quote(library), " is not ONNX Runtime's library");
  const OrtApiBase* base = reinterpret_cast<decltype(&OrtGetApiBase)>(entry)();
  runtime.version = base->GetVersionString();
  runtime.api = base->GetApi(kApiVersion);
  if (runtime.api == nullptr) {
    Refuse("ONNX Runtime ", runtime.version, " is older than 1.", kApiVersion, ": ", remedy);
  }
  // Every error is also returned, and logging it would put clients' values in the log.
  runtime.environment = Get<OrtEnv*>(Api().CreateEnv, ORT_LOGGING_LEVEL_FATAL, "laneway");
  Check(Api().DisableTelemetryEvents(runtime.environment));
  runtime.allocator = Get<OrtAllocator*>(Api().GetAllocatorWithDefaultOptions);
  runtime.memory = Get<const OrtMemoryInfo*>(Api().AllocatorGetInfo, runtime.allocator);
  runtime.library = library;
}

bool HasCudaProvider() {
  char** names = nullptr;
  const int count = Get<int>(Api().GetAvailableProviders, &names);
  const bool found = std::count(names, names + count, std::string("CUDAExecutionProvider")) != 0;
  Check(Api().ReleaseAvailableProviders(names, count));
  return found;
}

// Drops the places in ONNX Runtime's source that a message names, each with its function.
std::string WithoutSourcePlaces(std::string text) {
  for (std::size_t from = 0; (from = text.find("/onnxruntime_src/", from)) != std::string::npos;) {
    std::size_t to = std::min(text.find(' ', from), text.size());
    if (text[to - 1] >= '0' && text[to - 1] <= '9') {
      int depth = 0;
      for (std::size_t at = text.find('(', to); at < text.size(); ++at) {
        depth += text[at] == '(' ? 1 : text[at] == ')' ? -1 : 0;
        if (depth != 0 || text.compare(at, 2, ") ") != 0) continue;
        to = at + 2;
        break;
      }
      if (text.compare(to, 6, "const ") == 0) to += 6;
      if (text.compare(to, 6, "[with ") == 0)
        to = std::min(text.find("] ", to), text.size() - 2) + 2;
    }
    text.erase(from, to - from);
  }
  return text;
}

}  // namespace

void OpenRuntime(const std::string& python, bool on_gpu) {
  // The `laneway` command that pip installs sets this to its own interpreter.
  std::string interpreter = python.empty() ? EnvironmentVariable("LANEWAY_PYTHON") : python;
  if (interpreter.empty()) interpreter = "python3";
  if (runtime.interpreters.contains(interpreter)) return;

  const std::vector<std::string> paths = Locate(interpreter, on_gpu);
  if (on_gpu) {
    OpenLibrary(ExecutablePath().parent_path() / "onnx-set-device.so", RTLD_GLOBAL);
    LoadCudaLibraries({paths.begin() + 1, paths.end()});
  }
  if (runtime.library.empty()) Load(paths.front(), Remedy(interpreter, on_gpu));
  if (paths.front() != runtime.library) {
    Refuse("python: its ONNX Runtime is ", paths.front(), ", and the worker has loaded ",
           runtime.library, ". A server's ONNX models share one, and changing it takes a restart");
  }
  if (on_gpu && !HasCudaProvider()) {
    Refuse("this ONNX Runtime has no CUDA provider, and the server is on a GPU: set `device: cpu`",
           ", or uninstall onnxruntime and ", Remedy(interpreter, on_gpu));
  }
  runtime.interpreters.insert(interpreter);
}

const OrtApi& Api() { return *runtime.api; }
OrtEnv* Environment() { return runtime.environment; }
OrtAllocator* HostAllocator() { return runtime.allocator; }
const OrtMemoryInfo* HostMemory() { return runtime.memory; }
const std::string& RuntimeVersion() { return runtime.version; }

// Operators report bad values, a lack of memory and faults of the device under the same codes.
void Check(OrtStatus* status) {
  if (status == nullptr) return;
  const Owned<OrtStatus> failure(status);
  std::string text = WithoutSourcePlaces(Api().GetErrorMessage(status));
  text.erase(text.find_last_not_of(" \n") + 1);
  const auto says = [&](std::initializer_list<std::string_view> phrases) {
    return std::ranges::any_of(phrases, [&](auto each) { return text.find(each) != text.npos; });
  };
  LanewayStatus kind = LANEWAY_INVALID;
  if (says({"Failed to allocate memory", "bad_alloc", "out of memory"})) {
    kind = LANEWAY_TOO_LARGE;
  } else if (Api().GetErrorCode(status) == ORT_EP_FAIL ||
             says({"CUDA failure", "CUDA error", "CUBLAS failure", "CUDNN"})) {
    kind = LANEWAY_FAILED;
  }
  if (says({"Unsupported OrtValue type"})) {
    text += " ONNX Runtime cannot move an optional tensor that has no value to or from the GPU";
  }
  throw HandlerError(kind, OneLine(text));
}

}  // namespace laneway::onnx
