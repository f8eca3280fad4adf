// A lane's gate, and the rule that bounds its pauses. docs/isolation.md explains both.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define LANEWAY_ON_HOST_AND_DEVICE __host__ __device__
#else
#define LANEWAY_ON_HOST_AND_DEVICE
#endif

namespace laneway {

// In device memory. Laneway makes and fills it; it may grow at the end. Times are nanoseconds.
struct Gate {
  // The gate is closed while claims are ahead of releases. Claims are counted in host memory, so
  // that closing it takes no launch, and can come before the urgent work is even ready.
  const volatile std::uint32_t* claims;
  std::uint32_t releases;
  float least_open;       // The share of the time that it is open whatever the claims. Above 0.
  std::uint32_t looking;  // 1 while a thread reads the claims.
  std::uint32_t closed;   // What it last found.

  unsigned long long paused;         // In all.
  unsigned long long counted_until;  // The end of the last pause.
  unsigned long long repaid_at;      // When running will have made up for the pauses so far.
  unsigned long long stretch_began;  // On a clock that stops during pauses.
  unsigned long long longest_stretch;
};

// The longest single wait, and the pause that a lane may take in advance of earning it. So work
// that runs for a time T pauses for at most this plus T * (1 - least_open) / least_open.
inline constexpr unsigned long long kLongestPauseNs = 10'000'000;

// A pause, and the running that makes up for it.
LANEWAY_ON_HOST_AND_DEVICE inline unsigned long long TimeToRepay(unsigned long long pause,
                                                                 float least_open) {
#ifdef __CUDA_ARCH__  // Exact division is a call, which would disturb a kernel's registers.
  return static_cast<unsigned long long>(__fdividef(static_cast<float>(pause), 1 - least_open));
#else
  return static_cast<unsigned long long>(static_cast<float>(pause) / (1 - least_open));
#endif
}

LANEWAY_ON_HOST_AND_DEVICE inline bool MayPause(unsigned long long now, unsigned long long began,
                                                unsigned long long repaid_at, float least_open) {
  return now - began < kLongestPauseNs &&
         repaid_at + kLongestPauseNs < now + TimeToRepay(kLongestPauseNs, least_open);
}

}  // namespace laneway
