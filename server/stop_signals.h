// Requests to stop the process.
#pragma once

#include "core/clock.h"
#include "core/process.h"

namespace laneway {

// Takes over SIGINT and SIGTERM. Make it before any thread starts, since threads inherit the mask.
class StopSignals {
 public:
  // With `or_stdin`, the end of standard input is a request too, so that a server which another
  // program started does not outlive it.
  explicit StopSignals(bool or_stdin);

  // True if a new request comes within `limit`.
  bool Wait(Duration limit);

  // Readable while a signal is waiting.
  [[nodiscard]] int fd() const { return signals_.get(); }

 private:
  Fd signals_;
  bool watch_stdin_;
};

}  // namespace laneway
