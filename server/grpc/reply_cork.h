// Sends many small replies to a connection at once. Sending is most of the cost of a small reply.
#pragma once

#include <absl/functional/function_ref.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "server/net/client_socket.h"

namespace laneway {

// While it lives, the kernel collects this thread's replies after the first two.
class ReplyCork {
 public:
  ReplyCork() { current = this; }
  ReplyCork(const ReplyCork&) = delete;
  ReplyCork& operator=(const ReplyCork&) = delete;
  ~ReplyCork() { Release(); }

  // `find` gives the reply's socket, or null.
  static void BeforeReply(absl::FunctionRef<std::shared_ptr<ClientSocket>()> find) {
    if (current == nullptr || ++current->replies_ <= 2) return;
    std::shared_ptr<ClientSocket> socket = find();
    if (socket == nullptr || std::ranges::count(current->corked_, socket) != 0) return;
    socket->SetCorked(true);
    current->corked_.push_back(std::move(socket));
  }

  // Sends what has been collected, and collects no more.
  static void Release() {
    const ReplyCork* const cork = std::exchange(current, nullptr);
    if (cork == nullptr) return;
    for (const auto& socket : cork->corked_) socket->SetCorked(false);
  }

 private:
  static inline thread_local ReplyCork* current = nullptr;

  int replies_ = 0;
  std::vector<std::shared_ptr<ClientSocket>> corked_;
};

}  // namespace laneway
