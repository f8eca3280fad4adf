// Puts a check of the indices before each node that looks values up in a table, or writes them to
// one. ONNX Runtime's GPU kernels report no bad index, and some follow it out of the table.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "proto/onnx_model.pb.h"

namespace laneway::onnx {

// The operators of index_check.h. Each takes the indices and the table, of which it reads only the
// shape. The first two return indices that are safe to use. The third is for fixed indices into a
// table on the GPU: it reads them on the host, launches nothing, and returns nothing of use.
inline constexpr const char* kCheckDomain = "laneway";
inline constexpr const char* kCheckOnHost = "CheckIndicesOnHost";
inline constexpr const char* kCheckOnGpu = "CheckIndicesOnGpu";
inline constexpr const char* kCheckFixed = "CheckFixedIndices";

// `host_nodes` names the nodes that stay on the host, and is absent on the cpu device. Returns what
// a client is told when each check fails, in the order of the checks' attribute `number`. The
// graph's nodes must be in the order in which they can run, and stay so.
std::vector<std::string> CheckLookups(file::Graph& graph,
                                      const std::optional<std::set<std::string>>& host_nodes);

}  // namespace laneway::onnx
