// Another `laneway` process, or a user's program, which cannot outlive this one.
#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/base/clock.h"
#include "core/base/process.h"

namespace laneway::bench {

// The child's stdin and stdout are a socket, which closes however this process ends; the child must
// then stop. Its stderr is kept, and shown in errors.
class Subcommand {
 public:
  // `name` begins each error. `fds` are as for ChildProcess.
  static absl::StatusOr<std::unique_ptr<Subcommand>> Start(
      std::string name, std::vector<std::string> arguments,
      std::vector<std::pair<int, int>> fds = {});
  // Any program, with its own name first. Its children are stopped with it. If this process is
  // killed, the program ends at its next line of output.
  static absl::StatusOr<std::unique_ptr<Subcommand>> StartOutside(
      std::string name, std::vector<std::string> arguments);

  Subcommand(std::string name, ChildProcess process, Fd socket, Fd log);
  Subcommand(const Subcommand&) = delete;
  Subcommand& operator=(const Subcommand&) = delete;
  ~Subcommand();  // Stops it.

  // The rest of the next line that begins with `prefix`. Lines before it are skipped.
  absl::StatusOr<std::string> AwaitLine(std::string_view prefix, Duration timeout);

  // All that it prints, once it has ended cleanly.
  absl::StatusOr<std::string> AwaitOutput();

  void CloseInput() const;

  // Sends SIGTERM, waits for the end, and fails unless that was clean.
  absl::Status Stop();

 private:
  static absl::StatusOr<std::unique_ptr<Subcommand>> Launch(std::string name,
                                                            ChildProcess::Options options);
  // Adds to `unread_` what comes within `wait`. False once the output has ended.
  bool Read(Duration wait);
  [[nodiscard]] absl::Status Failure(std::string_view what) const;

  std::string name_;
  ChildProcess process_;
  Fd socket_;
  Fd log_;
  std::string unread_;
  bool outside_ = false;
};

}  // namespace laneway::bench
