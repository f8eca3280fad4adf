// The bytes of a response, as they are written.
#pragma once

#include <concepts>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace laneway::http {

// It grows by blocks. One string that doubles would take up to three times its size, and the JSON
// of a tensor that is within max_message could then cost its client the connection.
class Body {
 public:
  Body() = default;
  template <std::convertible_to<std::string> Text>
  Body(Text text) : last_(std::move(text)) {}

  Body& operator+=(std::string_view text) {
    if (last_.size() + text.size() > kBlockBytes) BeginBlock();
    last_ += text;
    return *this;
  }
  Body& operator+=(char byte) {
    if (last_.size() >= kBlockBytes) BeginBlock();
    last_ += byte;
    return *this;
  }

  [[nodiscard]] std::size_t size() const { return earlier_bytes_ + last_.size(); }

  // Hands each block to `take` in order, and leaves nothing. No block is empty.
  void Drain(const std::invocable<std::string> auto& take) {
    for (std::string& block : std::exchange(earlier_, {})) take(std::move(block));
    earlier_bytes_ = 0;
    if (!last_.empty()) take(std::exchange(last_, {}));
  }

 private:
  static constexpr std::size_t kBlockBytes = std::size_t{256} << 10U;

  void BeginBlock() {
    if (last_.empty()) return;
    earlier_bytes_ += earlier_.emplace_back(std::exchange(last_, {})).size();
    last_.reserve(kBlockBytes);
  }

  std::vector<std::string> earlier_;
  std::size_t earlier_bytes_ = 0;
  std::string last_;
};

}  // namespace laneway::http
