#include "server/app/metrics_endpoint.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <zlib.h>

#include <new>

#include "core/base/status.h"
#include "core/base/text.h"
#include "server/net/file_limit.h"

namespace laneway {
namespace {

// Each of these holds a whole response in memory.
constexpr std::size_t kMaxResponding = 8;
constexpr const char* kExpositionType = "text/plain; version=0.0.4; charset=utf-8";

std::string Gzip(std::string text) {
  constexpr int kGzipWindow = MAX_WBITS + 16;
  z_stream stream{};
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, kGzipWindow, MAX_MEM_LEVEL,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  // With room for the bound, one call finishes.
  std::string packed(deflateBound(&stream, text.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(text.data());
  stream.avail_in = static_cast<uInt>(text.size());
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = static_cast<uInt>(packed.size());
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

http::HttpResponse AnswerScraper(const http::HttpRequest& request,
                                 const MetricsEndpoint::Fill& fill) {
  if (request.method != "GET" && request.method != "HEAD") {
    return {405, "", kExpositionType, {{"Allow", "GET, HEAD"}}};
  }
  if (request.path() != "/metrics" && request.path() != "/metrics/") {
    return {404, "", kExpositionType};
  }
  Scrape scrape;
  fill(scrape);
  std::string text = std::move(scrape).Text();
  const std::string accepted(request.Header("accept-encoding").value_or(""));
  if (!absl::StrContains(absl::AsciiStrToLower(accepted), "gzip")) {
    return {200, std::move(text), kExpositionType};
  }
  return {200, Gzip(std::move(text)), kExpositionType, {{"Content-Encoding", "gzip"}}};
}

}  // namespace

absl::StatusOr<std::unique_ptr<MetricsEndpoint>> MetricsEndpoint::Start(const Address& address,
                                                                        Fill fill) {
  absl::StatusOr<Listener> listener = Listener::Bind(address, "--metrics");
  if (!listener.ok()) {
    return absl::UnavailableError(
        Cat("cannot serve metrics on ", address.ToString(),
            ": the port is busy, or the address is not this machine's; --metrics sets another"));
  }
  auto endpoint = std::make_unique<MetricsEndpoint>(std::move(fill));
  const http::ServerOptions options{
      .thread_name = "metrics",
      .max_body = 64 << 10,
      .places = http::Places{kMaxMetricsConnections - kMaxResponding, kMaxResponding}};
  LANEWAY_ASSIGN_OR_RETURN(endpoint->server_,
                           http::Server::Start(*std::move(listener), options, *endpoint));
  return endpoint;
}

void MetricsEndpoint::Handle(http::HttpRequest request,
                             const std::shared_ptr<http::Responder>& responder) {
  responder->Send(AnswerScraper(request, fill_));
}

// What is too large or too slow to be a scrape gets no answer.
std::optional<http::HttpResponse> MetricsEndpoint::Refuse(const http::HttpRequest& /*head*/,
                                                          int status,
                                                          const std::string& /*cause*/) {
  if (status != 400) return std::nullopt;
  return http::HttpResponse{status, "", kExpositionType};
}

}  // namespace laneway
