// What the built-in handlers' constructors share.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <string>
#include <utility>

#include "gpu/handlers/refuse.h"
#include "laneway/handler.hpp"

namespace laneway {

template <typename T>
T ValueOrRefuse(absl::StatusOr<T> result, const std::string& context) {
  if (!result.ok()) Refuse(context, ": ", result.status().message());
  return *std::move(result);
}

inline constexpr std::int64_t kAutoSize = 0;

// An option from `least` (1 or more) to `most`, or kAutoSize for `auto`.
std::int64_t SizeOption(Setup& setup, const std::string& key, std::int64_t fallback,
                        std::int64_t least, std::int64_t most);

// The most rows that one run may have, which bounds the work that a message can ask for.
class RowLimit {
 public:
  // Reads the option `key`. `rows` is what an error calls them.
  RowLimit(Setup& setup, std::string key, std::string rows);

  // If the option is `auto`, allows as many rows as take `most_work` together, and a full batch.
  void ResolveAuto(const Setup& setup, std::int64_t row_work, std::int64_t most_work);

  // For Bounds: refuses a first input with more rows.
  void Check(const Batch& batch) const;
  [[nodiscard]] std::string Describe() const { return Cat("up to ", most_, ' ', rows_); }

 private:
  std::string key_;
  std::string rows_;
  std::int64_t most_;
};

// Refuses a size option that is set, and is not what the model's file has.
void CheckAgainstFile(const std::string& key, std::int64_t option, std::int64_t in_file);

// The `seed` option, which a model with a file must not have.
std::uint64_t SeedOption(Setup& setup);

// The bytes that a model of automatic size may take on a GPU.
std::int64_t AutoSizeBudget(const Setup& setup);

// Fails the load if `what` cannot fit the device, before the host is made to try.
void CheckFits(const Setup& setup, const std::string& what, std::int64_t bytes);

// Makes the model's GPU current in this library's CUDA runtime. Nothing to do on the cpu device.
void SelectDevice(const Setup& setup);

std::string RoughBytes(std::int64_t bytes);  // "7.8 GiB"

}  // namespace laneway
