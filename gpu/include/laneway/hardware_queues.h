// Keeps the streams of different lanes out of one hardware queue. Link laneway::lanes.
#pragma once

namespace laneway {

// The driver spreads a process's streams over 8 hardware queues, and a stream may wait for any
// other in its queue, whatever their priorities. This raises the count to the driver's most, 32, by
// setting CUDA_DEVICE_MAX_CONNECTIONS, unless that is set already.
//
// Call it first in main, before any other thread exists. Throws LanesError if CUDA has started,
// since the driver reads the variable only then.
void UseAllHardwareQueues();

}  // namespace laneway
