// Tries the launch gates on a probe, which joins this process as a program joins a server.
#pragma once

#include "core/base/clock.h"
#include "tools/doctor/findings.h"

namespace laneway {

Found<LaunchGateTrial> TryLaunchGates(int device, TimePoint deadline);

}  // namespace laneway
