#include "gpu/handlers/onnx/contained.h"

#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <exception>
#include <future>
#include <mutex>
#include <thread>

namespace laneway::onnx {
namespace {

thread_local std::promise<bool>* outcome_of_thread = nullptr;
std::atomic<std::terminate_handler> earlier_handler = nullptr;

[[noreturn]] void StopThreadOrProcess() {
  if (outcome_of_thread != nullptr) {
    outcome_of_thread->set_value(false);
    for (;;) pause();
  }
  if (const std::terminate_handler handler = earlier_handler) handler();
  std::abort();
}

}  // namespace

bool RunContained(const std::function<void()>& work) {
  static std::once_flag installed;
  std::call_once(installed, [] { earlier_handler = std::set_terminate(StopThreadOrProcess); });

  std::promise<bool> promised;
  std::future<bool> outcome = promised.get_future();
  std::exception_ptr failure;
  std::thread thread([&work, &failure, promised = std::move(promised)]() mutable {
    outcome_of_thread = &promised;
    try {
      work();
    } catch (...) {
      failure = std::current_exception();
    }
    outcome_of_thread = nullptr;
    promised.set_value(true);
  });
  if (!outcome.get()) {
    thread.detach();
    return false;
  }
  thread.join();
  if (failure) std::rethrow_exception(failure);
  return true;
}

}  // namespace laneway::onnx
