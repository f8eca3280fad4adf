#include "server/app/log.h"

#include <absl/time/time.h>
#include <spdlog/formatter.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <nlohmann/json.hpp>

#include "core/base/text.h"
#include "server/net/log_throttle.h"

// Debian's gRPC and protobuf each have a log of their own. Current releases use Abseil's.
#if __has_include(<google/protobuf/stubs/logging.h>)
#include <google/protobuf/stubs/logging.h>
#include <grpc/support/log.h>
#else
#define LANEWAY_ABSEIL_LOG
#include <absl/log/globals.h>
#include <absl/log/initialize.h>
#include <absl/log/log_sink.h>
#include <absl/log/log_sink_registry.h>
#endif

namespace laneway {
namespace {

class LineFormatter final : public spdlog::formatter {
 public:
  explicit LineFormatter(LogFormat format) : format_(format) {}

  void format(const spdlog::details::log_msg& record, spdlog::memory_buf_t& out) override {
    const absl::Time time = absl::FromChrono(record.time);
    const spdlog::string_view_t name = spdlog::level::to_string_view(record.level);
    const std::string level(name.data(), name.size());
    const std::string text(record.payload.data(), record.payload.size());
    std::string line;
    if (format_ == LogFormat::kJson) {
      const nlohmann::ordered_json object = {
          {"time", absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", time, absl::UTCTimeZone())},
          {"level", level},
          {"message", text}};
      line = object.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
    } else {
      line = Cat(absl::FormatTime("%Y-%m-%d %H:%M:%E3S ", time, absl::LocalTimeZone()), level, ": ",
                 OneLine(text));
    }
    line += '\n';
    out.append(line.data(), line.data() + line.size());
  }

  [[nodiscard]] std::unique_ptr<spdlog::formatter> clone() const override {
    return std::make_unique<LineFormatter>(format_);
  }

 private:
  LogFormat format_;
};

// Any client can make these libraries complain, as often as it likes and on a polling thread.
void LogComplaint(const char* library, std::string_view text) {
  static constinit LogThrottle throttle(10);
  constexpr std::size_t kLongest = 1000;
  if (throttle.Allows(Clock::now())) spdlog::warn("{}: {}", library, text.substr(0, kLongest));
}

#ifdef LANEWAY_ABSEIL_LOG
void TakeLibrariesLogs() {
  struct Sink final : absl::LogSink {
    void Send(const absl::LogEntry& entry) override {
      const bool protobuf = entry.source_filename().find("protobuf") != std::string_view::npos;
      LogComplaint(protobuf ? "protobuf" : "gRPC", entry.text_message());
    }
  };
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
  absl::AddLogSink(new Sink);  // gRPC's threads may log until the very end.
}
#else
void TakeLibrariesLogs() {
  gpr_set_log_function([](gpr_log_func_args* record) {
    if (record->severity == GPR_LOG_SEVERITY_ERROR) {
      LogComplaint("gRPC", record->message);
    } else {
      spdlog::info("gRPC: {}", record->message);  // GRPC_VERBOSITY asked for it.
    }
  });
  google::protobuf::SetLogHandler([](google::protobuf::LogLevel, const char*, int,
                                     const std::string& text) { LogComplaint("protobuf", text); });
}
#endif

}  // namespace

std::string WarningLine(LogFormat format, const std::string& text) {
  spdlog::memory_buf_t line;
  LineFormatter(format).format({"", spdlog::level::warn, text}, line);
  return {line.data(), line.size()};
}

void StartLog(LogFormat format) {
  spdlog::set_default_logger(spdlog::stderr_logger_mt("laneway"));
  spdlog::set_formatter(std::make_unique<LineFormatter>(format));
  TakeLibrariesLogs();
}

}  // namespace laneway
