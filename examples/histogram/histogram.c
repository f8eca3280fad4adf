/* A handler in plain C, for the cpu device: it counts a message's bytes in `bins` equal ranges. */
#include <laneway/handler.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct Histogram {
  long bins;
  LanewayTensorSpec output; /* Its shape depends on the option, so each model has its own. */
} Histogram;

static const LanewayTensorSpec kInput = {"data", LANEWAY_UINT8, {1, {LANEWAY_ANY_SIZE}}};

static LanewayStatus Fail(LanewayError* error, LanewayStatus status, const char* text) {
  snprintf(error->text, sizeof error->text, "%s", text);
  return status;
}

static LanewayStatus Load(const LanewayLoadArgs* args, LanewayModelInfo* info, void** model,
                          LanewayError* error) {
  if (args->device != LANEWAY_CPU) {
    return Fail(error, LANEWAY_INVALID, "this handler runs only on the CPU: set `device: cpu`");
  }
  long bins = 256;
  for (size_t i = 0; i < args->option_count; ++i) {
    if (strcmp(args->options[i].key, "bins") != 0) {
      return Fail(error, LANEWAY_INVALID, "options: this handler takes only bins");
    }
    char* end = NULL;
    bins = strtol(args->options[i].value, &end, 10);
    if (*end != '\0' || bins < 1 || bins > 256) {
      return Fail(error, LANEWAY_INVALID, "options.bins: must be from 1 to 256");
    }
  }

  Histogram* histogram = malloc(sizeof *histogram);
  if (histogram == NULL) return Fail(error, LANEWAY_TOO_LARGE, "out of memory");
  *histogram = (Histogram){bins, {"counts", LANEWAY_INT64, {1, {bins}}}};
  info->inputs = &kInput;
  info->input_count = 1;
  info->outputs = &histogram->output;
  info->output_count = 1;
  *model = histogram;
  return LANEWAY_OK;
}

static LanewayStatus Enqueue(void* model, const LanewayLane* lane, const LanewayBatch* batch,
                             LanewayError* error) {
  (void)lane;
  (void)error;
  const Histogram* histogram = model;
  const uint8_t* data = batch->inputs[0].data;
  int64_t* counts = batch->outputs[0].data;
  memset(counts, 0, batch->outputs[0].extent.bytes);
  for (uint64_t i = 0; i < batch->inputs[0].extent.bytes; ++i) {
    ++counts[data[i] * histogram->bins / 256];
  }
  return LANEWAY_OK;
}

const LanewayHandler* laneway_handler(void) {
  static const LanewayHandler kTable = {
      .size = sizeof kTable,
      .major = LANEWAY_HANDLER_MAJOR,
      .minor = LANEWAY_HANDLER_MINOR,
      .load = Load,
      .unload = free,
      .enqueue = Enqueue,
  };
  return &kTable;
}
