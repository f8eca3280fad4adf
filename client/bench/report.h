// The benchmark's output.
#pragma once

#include <string>

#include "client/bench/results.h"

namespace laneway::bench {

std::string MarkdownReport(const Results& results);

// An infinite latency is null, and so is whatever was not measured.
std::string JsonReport(const Results& results);

}  // namespace laneway::bench
