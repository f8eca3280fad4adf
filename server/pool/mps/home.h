// The private directory of a managed MPS daemon, and the locks that decide how long both last.
//
// Every user and client holds a shared lock on the file `lease`, which the system releases however
// they end. A keeper process waits for that lock exclusively, and takes everything down under it.
// Keepers hold a shared lock on `keepers`. Users take turns to start a daemon or to leave, under a
// lock on the directory itself.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <utility>

#include "core/process.h"

namespace laneway {

// Where a keeper reports why it could not start the daemon. It writes kKeeperReady if it could.
inline constexpr int kKeeperReportFd = 3;
inline constexpr std::string_view kKeeperReady = "ready";

// One user's hold on the directory. The last to be destroyed waits until it is gone.
class MpsLease {
 public:
  // Makes this user's directory if there is none, or waits for one that is being taken down.
  static absl::StatusOr<MpsLease> Take();

  MpsLease(MpsLease&&) = default;
  MpsLease& operator=(MpsLease&&) = default;
  ~MpsLease();

  // Keeps other users from starting a daemon, or leaving, until the result is closed.
  [[nodiscard]] absl::StatusOr<Fd> TakeTurn() const;

  // False once something else has removed the directory, as logging out may.
  [[nodiscard]] bool current() const;
  [[nodiscard]] const std::filesystem::path& home() const { return home_; }
  [[nodiscard]] int fd() const { return lease_.get(); }

 private:
  MpsLease(std::filesystem::path home, Fd lease)
      : home_(std::move(home)), lease_(std::move(lease)) {}

  std::filesystem::path home_;
  Fd lease_;
};

// A keeper's hold on the directory. It is made while the keeper's starter has a lease.
class MpsWatch {
 public:
  explicit MpsWatch(std::filesystem::path home);

  // Whether no lease is left. Once that is true, newcomers wait until this is destroyed.
  [[nodiscard]] bool Deserted() const;
  // Also waits for the daemon's clients.
  void AwaitDesertion() const;

  // Once deserted: quits the daemon, calls `then`, and removes the directory.
  void TakeDown(void (*then)()) const;

 private:
  std::filesystem::path home_;
  Fd lease_;
  Fd keepers_;
};

}  // namespace laneway
