#include "server/orders.h"

#include <sys/eventfd.h>

#include "core/text.h"

namespace laneway {

ModelOrders::ModelOrders() : waiting_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE)) {}

void ModelOrders::Post(ModelOrder order) {
  constexpr std::size_t kMostWaiting = 256;
  std::unique_lock lock(mutex_);
  if (!closed_ && orders_.size() < kMostWaiting) {
    orders_.push_back(std::move(order));
    eventfd_write(waiting_.get(), 1);
    return;
  }
  const std::string cause = closed_ ? "the server is shutting down"
                                    : Cat(kMostWaiting, " loads and unloads are waiting already");
  lock.unlock();
  if (order.done) order.done(absl::UnavailableError(cause));
}

std::optional<ModelOrder> ModelOrders::Take() {
  const std::lock_guard lock(mutex_);
  if (eventfd_t one = 0; eventfd_read(waiting_.get(), &one) != 0) return std::nullopt;
  ModelOrder order = std::move(orders_.front());
  orders_.pop_front();
  return order;
}

void ModelOrders::Close() {
  {
    const std::lock_guard lock(mutex_);
    closed_ = true;
  }
  while (std::optional<ModelOrder> order = Take()) Post(*std::move(order));
}

}  // namespace laneway
