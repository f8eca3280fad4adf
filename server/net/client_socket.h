// Laneway's own handle on a connection that gRPC or Asio serves.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>

#include "core/base/process.h"

namespace laneway {

enum class Protocol : std::uint8_t { kGrpc, kHttp };

// It holds a duplicate of the library's descriptor, which stays valid whenever the library closes
// its own. Any thread may call anything.
class ClientSocket {
 public:
  ClientSocket(const Fd& accepted, Protocol protocol);

  [[nodiscard]] int fd() const { return fd_.get(); }
  [[nodiscard]] Protocol protocol() const { return protocol_; }
  // HOST:PORT, with no brackets.
  [[nodiscard]] const std::string& address() const { return address_; }

  // All that has been read from it.
  [[nodiscard]] std::uint64_t BytesRead() const;
  // While it is corked, the kernel collects what gRPC writes.
  void SetCorked(bool corked) const;
  // Ends the connection as if its client had.
  void CutOff() const;

  // The account that Connections keeps.
  std::atomic<std::uint64_t> settled = 0;  // Of the bytes read, those that gRPC no longer holds.
  // gRPC keeps room for as much as has come at once. For HTTP, it is all of an unfinished request.
  std::atomic<std::uint64_t> buffers = 0;
  std::atomic<std::uint64_t> unsent = 0;
  std::atomic<std::uint64_t> last_read = 0;  // BytesRead, at the latest review.

 private:
  Fd fd_;
  Protocol protocol_;
  std::string address_;
};

}  // namespace laneway
