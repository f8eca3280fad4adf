#include <algorithm>

#include "core/text.h"
#include "core/units.h"
#include "server/config/choices.h"
#include "server/config/sections.h"

namespace laneway::config {
namespace {

constexpr std::size_t kMaxRules = 1024;

// Refuses what gRPC's metadata cannot carry, since such a rule could never match.
std::map<std::string, std::string> ReadHeaders(const Field& field) {
  std::map<std::string, std::string> headers;
  for (const Field& header : field.Entries()) {
    if (!IsName(header.key())) {
      header.Fail("a header's name is 1 to 64 letters, digits, '_', '-' and '.'");
    }
    if (!std::ranges::all_of(header.Text(), [](char c) { return c >= ' ' && c <= '~'; })) {
      header.Fail(
          Cat(Quote(header.Text()), " is not printable ASCII, as a header's value must be"));
    }
    if (!headers.emplace(Keyword(header.key()), header.Text()).second) {
      header.Fail("duplicate header: names ignore letter case");
    }
  }
  return headers;
}

Rule ReadConditions(const Field& when, const std::vector<std::string_view>& models) {
  when.AllowKeys({"model", "min_bytes", "max_bytes", "header"});
  Rule rule;
  if (const auto model = when.Find("model")) rule.model = models[model->IndexIn(models, "model")];
  if (const auto least = when.Find("min_bytes")) rule.min_bytes = least->Parse(ParseBytes);
  if (const auto most = when.Find("max_bytes")) {
    rule.max_bytes = most->Parse(ParseBytes);
    if (rule.min_bytes > rule.max_bytes) most->Fail("is below min_bytes, so nothing can match");
  }
  if (const auto header = when.Find("header")) {
    rule.headers = ReadHeaders(*header);
    if (rule.headers.empty()) header->Fail("names no header; expected {x-tier: batch} or the like");
  }
  if (!rule.model && !rule.min_bytes && !rule.max_bytes && rule.headers.empty()) {
    when.Fail("has no condition; give model, min_bytes, max_bytes or header");
  }
  return rule;
}

}  // namespace

std::vector<Rule> ReadRules(const Field& list, const std::vector<LaneConfig>& lanes,
                            const std::vector<ModelConfig>& models) {
  std::vector<Rule> rules;
  for (const Field& item : list.Items(kMaxRules)) {
    item.AllowKeys({"when", "lane"});
    Rule rule = ReadConditions(item.Require("when"), NamesOf(models));
    rule.lane = item.Require("lane").IndexIn(NamesOf(lanes), "lane");
    rules.push_back(std::move(rule));
  }
  return rules;
}

}  // namespace laneway::config
