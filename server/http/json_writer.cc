#include "server/http/json_writer.h"

#include <simdjson.h>

#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>

#include "core/base/status.h"
#include "core/base/text.h"
#include "core/tensor/short_floats.h"

namespace laneway::http {
namespace {

using Digits = std::array<char, 32>;

template <typename T>
std::string_view Spell(T number, Digits& digits) {
  if constexpr (std::is_same_v<T, float>) {
    // The one float whose shortest digits give its neighbour if they are read as a double first.
    if (std::abs(number) == 7.038531e-26F) return Spell<double>(number, digits);
  }
  char* end = std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr;
  if constexpr (std::is_floating_point_v<T>) {
    // Many readers would take "-0" or a long row of digits for an integer.
    if (std::none_of(digits.data(), end, [](char c) { return c == '.' || c == 'e'; })) {
      *end++ = '.';
      *end++ = '0';
    }
  }
  return {digits.data(), end};
}

}  // namespace

bool IsUtf8(std::string_view text) { return simdjson::validate_utf8(text); }

JsonWriter& JsonWriter::Open(char bracket) {
  Literal({&bracket, 1});
  after_value_ = false;
  return *this;
}

JsonWriter& JsonWriter::Shut(char bracket) {
  out_ += bracket;
  after_value_ = true;
  return *this;
}

JsonWriter& JsonWriter::Literal(std::string_view text) {
  if (std::exchange(after_value_, true)) out_ += ',';
  out_ += text;
  return *this;
}

JsonWriter& JsonWriter::Key(std::string_view name) {
  Text(name);
  out_ += ':';
  after_value_ = false;
  return *this;
}

JsonWriter& JsonWriter::Text(std::string_view text) {
  return IsUtf8(text) ? Escaped(text) : Escaped(OneLine(text));
}

JsonWriter& JsonWriter::Escaped(std::string_view utf8) {
  constexpr std::string_view kHex = "0123456789abcdef";
  Literal("\"");
  for (const char c : utf8) {
    const auto byte = static_cast<unsigned char>(c);
    if (c == '\n') {
      out_ += "\\n";
    } else if (byte < ' ') {
      out_ += "\\u00";
      out_ += kHex[byte / 16];
      out_ += kHex[byte % 16];
    } else {
      if (c == '"' || c == '\\') out_ += '\\';
      out_ += c;
    }
  }
  out_ += '"';
  return *this;
}

// T is the element's type, or for FP16 and BF16 the float that holds it exactly.
template <typename T>
absl::Status JsonWriter::Numbers(DataType type, std::string_view data) {
  const std::size_t size = ElementSize(type);
  Digits digits{};
  for (std::size_t index = 0; index < data.size() / size; ++index) {
    T number{};
    if (size == sizeof number) {
      std::memcpy(&number, data.data() + (index * size), sizeof number);
    } else {
      std::uint16_t bits = 0;
      std::memcpy(&bits, data.data() + (index * size), sizeof bits);
      number = static_cast<T>(type == DataType::kFp16 ? FromHalf(bits) : FromBf16(bits));
    }
    if (!std::isfinite(number)) {
      return absl::OutOfRangeError(Cat("element ", index, " is ", number, ", which JSON lacks"));
    }
    Literal(Spell(number, digits));
  }
  return absl::OkStatus();
}

absl::Status JsonWriter::Elements(DataType type, std::string_view data) {
  switch (type) {
    case DataType::kBool:
      for (const char truth : data) Bool(truth != 0);
      return absl::OkStatus();
    case DataType::kBytes: {
      LANEWAY_ASSIGN_OR_RETURN(const auto elements, SplitBytesElements(data));
      for (std::size_t index = 0; index < elements.size(); ++index) {
        if (!IsUtf8(elements[index])) {
          return absl::OutOfRangeError(Cat("element ", index, " is ", Quote(elements[index]),
                                           ", and a string of JSON must be UTF-8"));
        }
        Escaped(elements[index]);
      }
      return absl::OkStatus();
    }
    case DataType::kUint8:
      return Numbers<std::uint8_t>(type, data);
    case DataType::kUint16:
      return Numbers<std::uint16_t>(type, data);
    case DataType::kUint32:
      return Numbers<std::uint32_t>(type, data);
    case DataType::kUint64:
      return Numbers<std::uint64_t>(type, data);
    case DataType::kInt8:
      return Numbers<std::int8_t>(type, data);
    case DataType::kInt16:
      return Numbers<std::int16_t>(type, data);
    case DataType::kInt32:
      return Numbers<std::int32_t>(type, data);
    case DataType::kInt64:
      return Numbers<std::int64_t>(type, data);
    case DataType::kFp64:
      return Numbers<double>(type, data);
    default:
      return Numbers<float>(type, data);
  }
}

std::string WholeCharacters::Add(std::string_view part) {
  std::string text = std::exchange(unfinished_, "").append(part);
  for (std::size_t tail = 1; tail <= std::min<std::size_t>(text.size(), 3); ++tail) {
    // A character's first byte has as many leading ones as it has bytes, and the others have one.
    const std::size_t length =
        std::countl_one(static_cast<unsigned char>(text[text.size() - tail]));
    if (length == 1) continue;
    if (length > tail && length <= 4) {
      unfinished_ = text.substr(text.size() - tail);
      text.resize(text.size() - tail);
    }
    break;
  }
  return text;
}

absl::Status WholeCharacters::End() const {
  if (unfinished_.empty()) return absl::OkStatus();
  return absl::OutOfRangeError(
      Cat("its text ends within a character of UTF-8, at ", Quote(unfinished_)));
}

}  // namespace laneway::http
