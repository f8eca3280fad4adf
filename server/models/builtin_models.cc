#include "server/models/builtin_models.h"

namespace laneway {

const BuiltIns& BuiltInModels() {
  static const BuiltIns kBuiltIns{
      .handlers = {"echo", "mlp", "nbody", "onnx", "python", "search", "torch"},
      .models = {
          {.spec = {.name = "echo", .handler = "echo"}, .in_first_lane = true},
          {.spec = {.name = "score",
                    .handler = "mlp",
                    .options = {{"width", "512"}, {"depth", "3"}},
                    .max_batch = 256},
           .in_first_lane = true,
           .options_dropped_by_file = {"width", "depth"}},
          {.spec = {.name = "dense",
                    .handler = "mlp",
                    .options = {{"width", "auto"}, {"depth", "auto"}, {"precision", "fp16"}},
                    .max_batch = 256},
           .options_dropped_by_file = {"width", "depth"}},
          {.spec = {.name = "nbody", .handler = "nbody"}},
          {.spec = {.name = "search", .handler = "search", .max_batch = 4}},
      }};
  return kBuiltIns;
}

}  // namespace laneway
