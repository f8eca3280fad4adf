#include "gpu/handlers/onnx/settings.h"

#include "gpu/handlers/graph_options.h"
#include "gpu/handlers/refuse.h"

namespace laneway::onnx {
namespace {

Dims ReadSizes(Options& options, const std::string& key) {
  const std::string list = options.String(key, "auto");
  return list == "auto" || list == "none" ? Dims() : SizesIn(key, list);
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
      max_graphs(ReadMaxGraphs(setup.options)),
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
