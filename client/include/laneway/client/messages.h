// What a client sends to a model, and what it gets back. Every type here owns its data.
#pragma once

#include <chrono>
#include <cstdint>
#include <cstring>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "laneway/datatype.h"

namespace laneway::client {

// The protocol's type for a C++ number.
template <typename T>
constexpr DataType DataTypeOf() {
  static_assert(std::is_arithmetic_v<T> && !std::is_same_v<T, bool> && sizeof(T) <= 8,
                "fill Tensor::data directly for BOOL, FP16 and BF16");
  constexpr bool kSigned = std::is_signed_v<T>;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? DataType::kFp32 : DataType::kFp64;
  if (sizeof(T) == 1) return kSigned ? DataType::kInt8 : DataType::kUint8;
  if (sizeof(T) == 2) return kSigned ? DataType::kInt16 : DataType::kUint16;
  if (sizeof(T) == 4) return kSigned ? DataType::kInt32 : DataType::kUint32;
  return kSigned ? DataType::kInt64 : DataType::kUint64;
}

struct Tensor {
  std::string name;
  DataType type = DataType::kFp32;
  std::vector<std::int64_t> shape;
  std::string data;  // Packed, row-major and little-endian.

  template <typename T>
  static Tensor Of(std::string name, std::vector<std::int64_t> shape,
                   const std::vector<T>& values) {
    const auto* bytes = reinterpret_cast<const char*>(values.data());
    return {std::move(name), DataTypeOf<T>(), std::move(shape),
            std::string(bytes, bytes + (values.size() * sizeof(T)))};
  }

  // A BYTES tensor of one dimension.
  static Tensor OfStrings(std::string name, const std::vector<std::string>& elements);

  // A copy of the elements. Throws std::invalid_argument if the tensor is of another type.
  template <typename T>
  [[nodiscard]] std::vector<T> Values() const {
    RequireType(DataTypeOf<T>());
    std::vector<T> values(data.size() / sizeof(T));
    if (!values.empty()) std::memcpy(values.data(), data.data(), values.size() * sizeof(T));
    return values;
  }

  // The same, for a BYTES tensor.
  [[nodiscard]] std::vector<std::string> Strings() const;

  // Throws std::invalid_argument, naming both types, if the tensor is of another.
  void RequireType(DataType wanted) const;
};

using Parameter = std::variant<bool, std::int64_t, double, std::string>;

struct Request {
  std::string model;
  std::vector<Tensor> inputs;
  std::vector<std::string> outputs;  // The ones to return; empty asks for all.
  std::string id;                    // Comes back in the reply.
  std::uint64_t priority = 0;        // 1 is the first lane; 0 leaves the choice to the server.
  // The longest wait in the lane's queue, after which the answer is kUnavailable.
  std::optional<std::chrono::microseconds> queue_timeout;
  // The longest time for the whole call, after which the answer is kDeadlineExceeded.
  std::optional<std::chrono::microseconds> deadline;
  // gRPC metadata, which the server's rules can match. Names ignore letter case.
  std::map<std::string, std::string> headers;
  // For the model to read, such as {"max_tokens", 64}. Names and text must be UTF-8.
  std::map<std::string, Parameter> parameters;
};

struct Reply {
  std::string model;
  std::string id;
  std::vector<Tensor> outputs;  // Each one's data has been checked against its type and shape.
  // Empty and zero from a server other than Laneway.
  std::string lane;
  std::chrono::microseconds queue_time{};
  std::chrono::microseconds compute_time{};

  // Throws std::out_of_range if there is no such output.
  [[nodiscard]] const Tensor& Output(std::string_view name) const;
};

// How a streamed reply that was complete ended.
struct StreamSummary {
  std::uint64_t parts = 0;
};

struct TensorMetadata {
  std::string name;
  DataType type = DataType::kFp32;
  std::vector<std::int64_t> shape;  // -1 marks a dimension that varies.
};

struct ModelMetadata {
  std::string name;
  std::string platform;
  std::vector<TensorMetadata> inputs;
  std::vector<TensorMetadata> outputs;
  bool streams = false;  // It answers in parts, and so only InferStream and InferStreamAsync.
  std::vector<std::string> optional_inputs;  // Those that a request may leave out.
};

}  // namespace laneway::client
