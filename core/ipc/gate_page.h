// The gate of a process that takes turns with the server on the GPU, and how it joins the server.
// The launch gates include this in any program, so it needs only the standard library.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>

namespace laneway {

// Each process makes its own page and shares it with the server alone, so that it can reach no
// other's gate. The server trusts nothing that it reads there.
struct GatePage {
  static constexpr std::size_t kBytes = std::size_t{64} << 10U;
  static constexpr std::size_t kLanes = 30;
  // The process sets this to pass whatever the lanes are doing.
  static constexpr std::uint32_t kHeldOpen = 1U << kLanes;
  static constexpr std::uint32_t kAllIdle = kHeldOpen - 1;

  // Lanes beyond the word's bits wait as the last of them does.
  static constexpr std::uint32_t LaneFor(std::size_t lane) {
    return static_cast<std::uint32_t>(lane < kLanes ? lane : kLanes - 1);
  }
  // More urgent lanes have higher bits, so one comparison, which a stream can wait on, tells
  // whether all lanes before a given one are idle.
  static constexpr std::uint32_t IdleBit(std::size_t lane) { return (kHeldOpen / 2) >> lane; }
  static constexpr std::uint32_t OpenFrom(std::size_t lane) {
    return kHeldOpen - (kHeldOpen >> lane);
  }

  // The work of a lane may go on while this is at least OpenFrom(lane).
  alignas(128) std::atomic<std::uint32_t> word;

  // The server writes these. A Python model's process also sets `lane`, for each batch.
  alignas(128) std::atomic<std::uint32_t> heartbeat;
  std::atomic<std::uint32_t> lane;
  std::array<std::atomic<float>, kLanes> min_progress;      // From 0 to 1.
  std::array<std::atomic<std::uint32_t>, kLanes> piece_ns;  // 0 if operators stay whole.

  // The process writes these.
  alignas(128) std::atomic<std::uint64_t> launches;
  std::atomic<std::uint64_t> gates;
  std::atomic<std::uint64_t> cut_operators;
  std::atomic<std::uint64_t> paused_ns;
  std::atomic<std::uint32_t> on_gpu;  // 1 once it has used the server's GPU.
};

inline constexpr std::chrono::milliseconds kGateHeartbeatPeriod{20};

enum class GatedRole : std::uint8_t {
  kProgram,       // A program under `laneway run --lane`, or a child of one.
  kModel,         // A Python model's process, or a child of one.
  kLaneWorker,    // A worker that serves one later lane.
  kSharedWorker,  // The worker of all lanes. Only work in other processes closes its gate.
};

// The one packet that a process sends to the server's socket, with its page's descriptor. The
// server answers only to refuse, with the reason as text.
struct GateRequest {
  static constexpr std::uint32_t kVersion = 1;

  std::uint32_t version = kVersion;
  GatedRole role = GatedRole::kProgram;
  std::array<char, 256> lane{};
};

// The exit status when `laneway run` or the gates fail. As with `env` and `timeout`, it can be told
// from the program's own.
inline constexpr int kRunItselfFailed = 125;

// The environment of a gated process.
inline constexpr const char* kGateLibrary = "launch-gates.so";
inline constexpr const char* kInjectionVariable = "CUDA_INJECTION64_PATH";
inline constexpr const char* kGateSocketVariable = "LANEWAY_GATE_SOCKET";  // An abstract name.
inline constexpr const char* kGateLaneVariable = "LANEWAY_GATE_LANE";
inline constexpr const char* kGateRoleVariable = "LANEWAY_GATE_ROLE";  // A GatedRole's number.
inline constexpr const char* kGateGpuVariable = "LANEWAY_GATE_GPU";    // Unset for any PCI bus id.
inline constexpr const char* kWholeOperatorsVariable = "LANEWAY_WHOLE_OPERATORS";

}  // namespace laneway
