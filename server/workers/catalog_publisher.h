// Puts a new catalog in force.
#pragma once

#include <span>

#include "server/control/control_loop.h"
#include "server/models/catalog.h"

namespace laneway {

// For the supervisor's thread only.
struct CatalogPublisher {
  [[nodiscard]] std::shared_ptr<const Catalog> current() const { return catalogs.Get(); }

  // Makes the `fresh` models ready. The controller hears first, so that its policy covers every
  // model that a message can name.
  void Publish(Catalog next, std::span<const std::size_t> fresh = {}) const {
    for (const std::size_t model : fresh) {
      if (next.config.models[model].refusal.empty()) next.entries[model].state = ModelState::kReady;
    }
    control.Update(next, fresh);
    catalogs.Set(std::move(next));
  }

  CatalogStore& catalogs;
  ControlLoop& control;
};

}  // namespace laneway
