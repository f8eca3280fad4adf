// Turns what libtorch throws and prints into one-line errors.
#pragma once

#include <exception>
#include <string>

#include "gpu/handlers/refuse.h"

namespace laneway::pytorch {

// Refuses a package that was built for another GPU. The capabilities are as in "90".
[[noreturn]] void RefuseOtherGpu(const std::string& built_for, const std::string& serving);

// The cause that a libtorch message gives, without its backtrace. Running out of memory is
// LANEWAY_TOO_LARGE.
HandlerError ErrorFrom(const std::string& message);

// Calls `step`, and lets out nothing but a HandlerError or std::bad_alloc.
template <typename Step>
auto Explained(const Step& step) {
  try {
    return step();
  } catch (const HandlerError&) {
    throw;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& failure) {
    throw ErrorFrom(failure.what());
  }
}

// While it lives, keeps a copy of what this thread writes to std::cerr, which is the only place
// where an AOTInductor package says why it failed.
class ErrorTap {
 public:
  ErrorTap();
  ErrorTap(const ErrorTap&) = delete;
  ErrorTap& operator=(const ErrorTap&) = delete;
  ~ErrorTap();

  // The first error that was printed, or else `thrown`.
  [[nodiscard]] HandlerError Cause(const std::exception& thrown) const;

 private:
  std::string printed_;
};

}  // namespace laneway::pytorch
