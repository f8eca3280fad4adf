// Figures and tables for people to read.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace laneway::client {

std::string RoundedMicros(double micros);       // "87 us", "1.25 ms", "inf"
std::string RoundedBytes(std::uint64_t bytes);  // "512 B", "1.5 GiB"

// The first row is the heading. Cells are escaped, and padded into columns.
using Table = std::vector<std::vector<std::string>>;

std::string PlainTable(const Table& table);
// The columns after the first `text_columns` are aligned to the right.
std::string MarkdownTable(const Table& table, std::size_t text_columns);

}  // namespace laneway::client
