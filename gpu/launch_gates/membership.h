// This process's gate page, and the thread that keeps it joined to a server.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>

#include "core/ipc/gate_page.h"

namespace laneway::gates {

// Writes one line to standard error.
void Say(const std::string& text);
// Says why the process cannot be gated, and ends it.
[[noreturn]] void GiveUp(const std::string& cause);

// A stream's wait has no time limit of its own. So the thread holds the gate open when the process
// has paused all that it may, and while the server is silent or gone.
class Membership {
 public:
  // From the environment, on the first call. Null if that names no server. It is never destroyed.
  static Membership* Get();

  // Starts the thread, and waits briefly for the server to name the lane.
  void Start();

  [[nodiscard]] GatePage& page() const { return *page_; }
  // The page again, at a new address.
  [[nodiscard]] void* Map() const;
  [[nodiscard]] GatedRole role() const { return request_.role; }
  [[nodiscard]] bool cuts_operators() const { return cuts_operators_; }
  [[nodiscard]] const std::string& gpu() const { return gpu_; }

  // A stream or a graph now waits as work of this lane, whichever lane the process serves later.
  void NoteWaitOf(std::uint32_t lane);
  void RunOnWhile(bool (*keeps_waiting)(std::uint32_t)) { keeps_waiting_ = keeps_waiting; }
  void SetLane(std::uint32_t lane);

 private:
  explicit Membership(std::string socket);

  void Keep();
  void Join();
  void NoticeDismissal();
  void HoldOpen();

  const std::string socket_name_;
  GateRequest request_;
  std::string gpu_;
  bool cuts_operators_;
  int page_fd_;
  GatePage* page_;
  std::atomic<int> socket_ = -1;
  std::atomic<std::uint32_t> last_waiting_lane_ = 0;
  std::atomic<bool (*)(std::uint32_t)> keeps_waiting_ = nullptr;
  std::atomic<bool> must_run_ = false;
  std::string last_refusal_;
};

}  // namespace laneway::gates
