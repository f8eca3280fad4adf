#include "server/service/parameters.h"

#include <spdlog/spdlog.h>

#include <array>
#include <atomic>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "core/base/text.h"

namespace laneway {
namespace {

constexpr std::size_t kMaxNamesListed = 8;
constexpr std::size_t kMaxNamesLogged = 64;

// True once for each name, until kMaxNamesLogged have been met.
bool IsNewName(std::string_view name) {
  static constinit std::array<std::atomic<std::size_t>, kMaxNamesLogged> met{};
  const std::size_t hash = std::hash<std::string_view>()(name) | 1U;
  for (std::atomic<std::size_t>& entry : met) {
    std::size_t found = entry.load();
    if (found == 0 && entry.compare_exchange_strong(found, hash)) return true;
    if (found == hash) break;
  }
  return false;
}

}  // namespace

absl::StatusOr<std::string> ParametersFor(const Request& request, const ModelReport& model) {
  if (!model.takes_parameters) return "";
  nlohmann::json object;
  for (const Parameter& parameter : request.parameters) {
    if (parameter.of_tensor) continue;
    if (const auto* number = std::get_if<double>(&parameter.value);
        number != nullptr && !std::isfinite(*number)) {
      return absl::InvalidArgumentError(
          Cat("the parameter ", Quote(parameter.name), " is not finite"));
    }
    nlohmann::json& entry = object[parameter.name];
    std::visit(
        [&entry]<typename Value>(const Value& value) {
          if constexpr (!std::is_same_v<Value, std::monostate>) entry = value;
        },
        parameter.value);
  }
  // The protocol has held its strings to UTF-8.
  std::string text = object.is_null() ? "" : object.dump();
  if (text.size() <= kMaxParameterBytes) return text;
  return absl::ResourceExhaustedError(Cat("the parameters take ", text.size(),
                                          " bytes as JSON, and the limit is ", kMaxParameterBytes));
}

std::string IdAsJson(std::string_view id) {
  return nlohmann::json(id).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string ReportIgnoredParameters(const Request& request, const ModelReport& model) {
  std::set<std::string_view> names;
  for (const Parameter& parameter : request.parameters) {
    if (parameter.of_tensor || !model.takes_parameters) names.insert(parameter.name);
  }
  std::string list;
  std::size_t listed = 0;
  for (const std::string_view name : names) {
    if (listed == kMaxNamesListed) return Cat(list, " and ", names.size() - listed, " more");
    list += (listed++ == 0 ? "" : ", ") + Quote(name);
    if (!IsNewName(name)) continue;
    spdlog::warn(
        "a request for {} has the parameter {}, which is ignored: the model cannot read it",
        Quote(request.model), Quote(name));
  }
  return list;
}

}  // namespace laneway
