// An inference request and its reply, in no protocol's terms.
#pragma once

#include <absl/container/inlined_vector.h>
#include <absl/status/status.h>
#include <absl/strings/cord.h>

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <variant>

#include "core/base/clock.h"
#include "core/ipc/batch.h"

namespace laneway {

// Where a client says that a tensor lies in its shared memory.
struct RegionReference {
  std::string region;
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;
};

struct RequestInput {
  std::string name;
  std::string datatype;
  Shape shape;
  absl::Cord data;  // Raw bytes, unless it is shared.
  std::optional<RegionReference> shared;
  // Why its data could not be decoded. A wrong name, datatype or shape is reported first.
  absl::Status fault;
};

struct RequestedOutput {
  std::string name;
  std::optional<RegionReference> shared;
  std::uint64_t classes = 0;  // If not 0, that many of its largest values are wanted, as text.
};

struct Parameter {
  std::string name;
  std::variant<std::monostate, bool, std::int64_t, std::uint64_t, double, std::string> value;
  bool of_tensor = false;  // No model sees these.
};

// Nothing in it is trusted.
struct Request {
  std::string model;
  std::string version;
  std::uint64_t priority = 0;
  std::optional<Duration> timeout;
  absl::InlinedVector<RequestInput, 2> inputs;
  std::vector<RequestedOutput> outputs;  // Empty for all of them.
  std::vector<Parameter> parameters;     // Those that Laneway itself does not act on.
  bool wants_end = false;   // Whether the end of a streamed reply is to be sent, as an empty part.
  bool from_model = false;  // A model that is running makes it, so no drain or queue refuses it.
  int waiting_pid = 0;      // That model's process, if it calls its own model and waits.

  absl::Status malformed;  // It could not be decoded at all, and so counts against no model.
  absl::Status fault;      // It was decoded, and breaks a rule of its protocol.
  std::uint64_t encoded_bytes = 0;

  // Set for a request that is too large to decode on the caller's thread. Only the fields up to
  // `timeout` are then filled in, as far as they were cheap to find, and this gives the whole.
  std::function<Request()> decode;
};

// Valid during the call that is given it.
struct ReplyPart {
  const std::string& model;
  std::int64_t version;
  const std::string& lane;
  Duration queued;
  Duration compute;
  std::span<const TensorSpec> specs;
  const Tensors& outputs;
  std::span<const std::size_t> chosen;    // Indices into both.
  const std::string& ignored_parameters;  // Their names, for people to read.
  bool final = true;
  bool silent = false;  // Whether it only ends a streamed reply, and the client is not to be told.
};

}  // namespace laneway
