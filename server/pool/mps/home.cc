#include "server/pool/mps/home.h"

#include <absl/strings/str_format.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <thread>

#include "core/status.h"
#include "core/text.h"
#include "core/units.h"
#include "server/pool/mps/control.h"

namespace laneway {
namespace {

namespace fs = std::filesystem;

constexpr const char* kLease = "lease";
constexpr const char* kKeepers = "keepers";
// Longer than another user can take to start a daemon, or a keeper to take one down.
constexpr Duration kLockLimit = 4 * kMpsCommandLimit;
constexpr std::chrono::milliseconds kLockPoll(2);

fs::path ChooseHome() {
  fs::path parent = "/tmp";
  for (const char* name : {"TMPDIR", "XDG_RUNTIME_DIR"}) {
    const char* value = std::getenv(name);
    std::error_code ignored;
    // After `su`, these may still name the first user's directories.
    if (value != nullptr && value[0] == '/' && access(value, W_OK) == 0) {
      parent = fs::canonical(value, ignored);
    }
  }
  const std::string name = Cat("laneway-mps-", geteuid());
  fs::path home = parent / name;
  if ((home / "control_privileged").native().size() < sizeof sockaddr_un::sun_path) return home;
  return absl::StrFormat("/tmp/%s-%x", name, fs::hash_value(parent));
}

// Whoever can write in the directory can stand in for the daemon.
absl::Status CheckPrivate(const fs::path& home) {
  struct stat found{};
  if (lstat(home.c_str(), &found) != 0) return SystemError(Cat("cannot read ", home));
  const auto refuse = [&](const std::string& why) {
    return absl::PermissionDeniedError(Cat("the MPS directory ", home, " ", why,
                                           ": remove it, or point XDG_RUNTIME_DIR elsewhere"));
  };
  if (!S_ISDIR(found.st_mode)) return refuse("is a link or a file");
  if (found.st_uid != geteuid()) return refuse(Cat("belongs to another user, ", found.st_uid));
  if ((found.st_mode & (S_IRWXG | S_IRWXO)) != 0) return refuse("is open to other users");
  return absl::OkStatus();
}

Fd OpenLock(const fs::path& file) {
  return Fd(open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR));
}

bool TryLock(const Fd& file, int kind) { return flock(file.get(), kind | LOCK_NB) == 0; }

absl::Status LockBy(TimePoint deadline, const Fd& file, int kind, const fs::path& home) {
  while (!TryLock(file, kind)) {
    if (errno != EWOULDBLOCK) return SystemError(Cat("cannot lock ", home));
    if (Clock::now() >= deadline) {
      return absl::DeadlineExceededError(
          Cat("another process has been starting or stopping the "
              "MPS daemon in ",
              home, " for ", FormatDuration(kLockLimit)));
    }
    std::this_thread::sleep_for(kLockPoll);
  }
  return absl::OkStatus();
}

// False once the directory has been taken down, even if another now has its name.
bool IsCurrent(const Fd& lease, const fs::path& home) {
  struct stat held{};
  struct stat named{};
  return fstat(lease.get(), &held) == 0 && stat((home / kLease).c_str(), &named) == 0 &&
         held.st_ino == named.st_ino;
}

// The daemon may still list a client that has just ended.
bool HasClients(const fs::path& home) {
  const MpsControl control(home);
  const std::vector<pid_t> none;
  for (const pid_t server : control.Servers().value_or(none)) {
    for (const pid_t client : control.Clients(server).value_or(none)) {
      if (kill(client, 0) == 0) return true;
    }
  }
  return false;
}

// The lease goes last, since a newcomer moves in as soon as it can make a new one.
void RemoveHome(const fs::path& home) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(home, ignored)) {
    if (entry.path().filename() != kLease) fs::remove_all(entry.path(), ignored);
  }
  fs::remove(home / kLease, ignored);
  fs::remove(home, ignored);
}

}  // namespace

absl::StatusOr<MpsLease> MpsLease::Take() {
  const fs::path home = ChooseHome();
  const TimePoint deadline = Clock::now() + kLockLimit;
  // A keeper may remove the directory between any two of these steps.
  while (Clock::now() < deadline) {
    if (mkdir(home.c_str(), S_IRWXU) != 0 && errno != EEXIST) {
      return SystemError(Cat("cannot make the MPS directory ", home));
    }
    const absl::Status checked = CheckPrivate(home);
    if (absl::IsNotFound(checked)) continue;
    LANEWAY_RETURN_IF_ERROR(checked);
    Fd lease = OpenLock(home / kLease);
    if (!lease.valid() && errno == ENOENT) continue;
    if (!lease.valid()) return SystemError(Cat("cannot write in ", home));
    LANEWAY_RETURN_IF_ERROR(LockBy(deadline, lease, LOCK_SH, home));
    if (!IsCurrent(lease, home)) continue;
    LANEWAY_RETURN_IF_ERROR(CheckPrivate(home));
    return MpsLease(home, std::move(lease));
  }
  return absl::UnavailableError(Cat("the MPS directory ", home, " keeps being removed"));
}

MpsLease::~MpsLease() {
  if (!lease_.valid() || !current()) return;
  const absl::StatusOr<Fd> turn = TakeTurn();
  const Fd lease = OpenLock(home_ / kLease);
  const Fd keepers = OpenLock(home_ / kKeepers);
  lease_ = Fd();  // Closed, not unlocked: clients share this lock.
  for (const TimePoint deadline = Clock::now() + kLockLimit; Clock::now() < deadline;) {
    if (TryLock(lease, LOCK_EX)) {
      if (TryLock(keepers, LOCK_EX)) {
        if (!IsCurrent(lease, home_)) return;
        // The keeper was killed, or never started.
        MpsControl(home_).Quit().IgnoreError();
        RemoveHome(home_);
        return;
      }
    } else if (TryLock(lease, LOCK_SH) && IsCurrent(lease, home_)) {
      return;  // Others are still here.
    }
    flock(lease.get(), LOCK_UN);
    std::this_thread::sleep_for(kLockPoll);
  }
}

bool MpsLease::current() const { return IsCurrent(lease_, home_); }

absl::StatusOr<Fd> MpsLease::TakeTurn() const {
  Fd directory(open(home_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!directory.valid()) return SystemError(Cat("cannot open the MPS directory ", home_));
  LANEWAY_RETURN_IF_ERROR(LockBy(Clock::now() + kLockLimit, directory, LOCK_EX, home_));
  return directory;
}

MpsWatch::MpsWatch(fs::path home)
    : home_(std::move(home)),
      lease_(OpenLock(home_ / kLease)),
      keepers_(OpenLock(home_ / kKeepers)) {
  flock(keepers_.get(), LOCK_SH);
}

bool MpsWatch::Deserted() const { return TryLock(lease_, LOCK_EX); }

void MpsWatch::AwaitDesertion() const {
  for (;;) {
    (void)TEMP_FAILURE_RETRY(flock(lease_.get(), LOCK_EX));
    if (!IsCurrent(lease_, home_) || !HasClients(home_)) return;
    // A client's own child may have closed its lease, so we hold one for it.
    flock(lease_.get(), LOCK_SH);
    std::this_thread::sleep_for(std::chrono::seconds(1));
  }
}

void MpsWatch::TakeDown(void (*then)()) const {
  // A daemon that was started again has a keeper of its own, which may have come first.
  const bool current = IsCurrent(lease_, home_);
  if (current) MpsControl(home_).Quit().IgnoreError();
  then();
  if (current) RemoveHome(home_);
}

}  // namespace laneway
