#include "gpu/handlers/onnx/settings.h"

#include <algorithm>
#include <charconv>

#include "gpu/handlers/onnx/errors.h"

namespace laneway::onnx {
namespace {

constexpr std::int64_t kDefaultMaxGraphs = 256;
constexpr std::int64_t kMaxGraphsLimit = 4096;

Dims ReadSizes(Options& options, const std::string& key) {
  const std::string list = options.String(key, "auto");
  Dims sizes;
  if (list == "auto" || list == "none") return sizes;
  std::istringstream items(list);
  for (std::string item; std::getline(items, item, ',');) {
    const char* end = item.data() + item.size();
    std::int32_t size = 0;
    if (std::from_chars(item.data(), end, size).ptr != end || size < 1) {
      Refuse("options.", key, ": must be a list of sizes such as [8, 32], not ", Quote(list));
    }
    sizes.push_back(size);
  }
  std::ranges::sort(sizes);
  return sizes;
}

GraphOptimizationLevel ReadOptimization(Options& options) {
  const std::string level =
      options.Choice("optimization", "all", {"none", "basic", "extended", "all"});
  if (level == "none") return ORT_DISABLE_ALL;
  if (level == "basic") return ORT_ENABLE_BASIC;
  return level == "extended" ? ORT_ENABLE_EXTENDED : ORT_ENABLE_ALL;
}

}  // namespace

Settings::Settings(Setup& setup)
    : file(setup.File()),
      python(setup.options.String("python", "")),  // The worker passes the model's key so.
      batches(ReadSizes(setup.options, "batches")),
      lengths(ReadSizes(setup.options, "lengths")),
      tolerance(setup.options.Float("tolerance", 0)),
      optimization(ReadOptimization(setup.options)),
      max_graphs(static_cast<std::int32_t>(
          setup.options.Int("max_graphs", kDefaultMaxGraphs, 1, kMaxGraphsLimit))),
      graphs(setup.options.Bool("graphs", true)),
      probe(setup.options.Bool("probe", true)),
      tf32(setup.options.Bool("tf32", true)) {
  if (file.empty()) Refuse("an onnx model needs a `file`");
  if (!(tolerance >= 0 && tolerance < 1)) Refuse("options.tolerance: must be from 0 to below 1");
  if (setup.on_gpu()) gpu = setup.args.device_index;
  const std::string rows =
      setup.options.Choice("rows_independent", "auto", {"auto", "true", "false", "try"});
  if (rows != "auto") rows_independent = rows != "false";
  tries_rows = rows == "try";
  setup.options.RefuseUnread();  // Now, rather than after a slow load.
}

}  // namespace laneway::onnx
