#include "server/service/model_calls.h"

#include <spdlog/spdlog.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <condition_variable>
#include <nlohmann/json.hpp>
#include <thread>

#include "core/base/text.h"

namespace laneway {
namespace {

using Json = nlohmann::json;
using FrameSizes = std::array<std::uint64_t, 2>;

constexpr std::uint64_t kMaxHeadBytes = std::uint64_t{1} << 20U;

// False once the socket has closed.
bool ReceiveAll(int socket, std::span<char> rest) {
  while (!rest.empty()) {
    const ssize_t received = TEMP_FAILURE_RETRY(recv(socket, rest.data(), rest.size(), 0));
    if (received <= 0) return false;
    rest = rest.subspan(static_cast<std::size_t>(received));
  }
  return true;
}

// The reader notices a socket that has closed.
void SendAll(int socket, std::string_view rest) {
  while (!rest.empty()) {
    const ssize_t sent = TEMP_FAILURE_RETRY(send(socket, rest.data(), rest.size(), MSG_NOSIGNAL));
    if (sent <= 0) return;
    rest.remove_prefix(static_cast<std::size_t>(sent));
  }
}

Json ErrorReply(std::uint64_t id, const absl::Status& status) {
  return {{"id", id}, {"code", status.raw_code()}, {"error", Cat(status.message())}};
}

Request RequestOf(const Json& head, absl::Cord data) {
  Request request{.model = head.at("model"),
                  .version = head.at("version"),
                  .priority = head.at("priority"),
                  .wants_end = true,
                  .from_model = true,
                  .waiting_pid = head.at("waiting_pid"),
                  .encoded_bytes = data.size()};
  if (const std::uint64_t timeout = head.at("timeout_us");
      timeout != 0 && timeout < Duration::max().count() / 1000) {
    request.timeout = std::chrono::microseconds(timeout);
  }
  for (const Json& input : head.at("inputs")) {
    const auto shape = input.at("shape").get<std::vector<std::int64_t>>();
    const absl::Cord own = data.Subcord(0, input.at("bytes"));
    data.RemovePrefix(own.size());
    request.inputs.push_back(
        {input.at("name"), input.at("type"), {shape.begin(), shape.end()}, own});
  }
  for (const Json& name : head.at("outputs")) request.outputs.push_back({name.get<std::string>()});
  for (const auto& [name, sent] : head.at("parameters").items()) {
    auto& value = request.parameters.emplace_back(Parameter{name}).value;
    if (sent.is_boolean()) value = sent.get<bool>();
    if (sent.is_number_integer()) value = sent.get<std::int64_t>();
    if (sent.is_number_unsigned()) value = sent.get<std::uint64_t>();
    if (sent.is_number_float()) value = sent.get<double>();
    if (sent.is_string()) value = sent.get<std::string>();
  }
  return request;
}

CustomMetrics::Definition DefinitionOf(const Json& head) {
  using prometheus::MetricType;
  const std::string kind = head.at("kind");
  const MetricType plain = kind == "GAUGE" ? MetricType::Gauge : MetricType::Counter;
  return {head.at("name"), head.at("help"), kind == "HISTOGRAM" ? MetricType::Histogram : plain,
          head.at("labels").get<std::map<std::string, std::string>>(),
          head.at("buckets").get<std::vector<double>>()};
}

}  // namespace

class ModelCalls::Caller {
 public:
  Caller(ModelCalls& owner, Fd socket) : owner_(owner), socket_(std::move(socket)) {}
  ~Caller() { shutdown(socket_.get(), SHUT_RDWR); }

  [[nodiscard]] bool gone() const { return gone_; }

 private:
  class Call final : public Sink {
   public:
    Call(Caller& caller, const Json& head)
        : caller_(caller),
          id_(head.at("id")),
          request_id_(head.at("request_id").get<std::string>()),
          takes_parts_(head.at("takes_parts")) {}

    [[nodiscard]] std::string_view RequestId() const override { return request_id_; }
    [[nodiscard]] bool HasHeader(const std::string& /*name*/,
                                 const std::string& /*value*/) const override {
      return false;
    }
    [[nodiscard]] bool TakesParts() const override { return takes_parts_; }

    void Write(const ReplyPart& part) override {
      Json outputs = Json::array();
      std::string data;
      for (const std::size_t index : part.chosen) {
        const TensorData& output = part.outputs[index];
        if (output.absent) continue;
        outputs.push_back({{"name", part.specs[index].name},
                           {"type", DataTypeName(part.specs[index].type)},
                           {"shape", output.shape},
                           {"bytes", output.data.size()}});
        data += output.data;
      }
      caller_.Reply({{"id", id_}, {"more", !part.final}, {"outputs", outputs}}, std::move(data));
      if (part.final) caller_.End(id_);
    }

    void Fail(const absl::Status& status, std::optional<Duration> /*retry_after*/) override {
      caller_.Reply(ErrorReply(id_, status));
      caller_.End(id_);
    }

   private:
    Caller& caller_;
    const std::uint64_t id_;
    const std::string request_id_;
    const bool takes_parts_;
  };

  using Calls = std::map<std::uint64_t, std::shared_ptr<Call>>;

  void Read() {
    NameThisThread("model-calls");
    try {
      while (ReadFrame()) continue;
    } catch (const std::exception& error) {
      spdlog::error("a model's call to the server is malformed: {}", OneLine(error.what()));
    }
    shutdown(socket_.get(), SHUT_RDWR);
    series_.clear();
    for (const auto& [id, call] : Unanswered()) owner_.service_.Cancel(*call);
    const MutexLock lock(mutex_);
    while (!calls_.empty()) ended_.wait(mutex_);
    gone_ = true;
  }

  bool ReadFrame() {
    FrameSizes sizes{};
    if (!ReceiveAll(socket_.get(), {reinterpret_cast<char*>(sizes.data()), sizeof sizes})) {
      return false;
    }
    if (sizes[0] > kMaxHeadBytes || sizes[1] > owner_.server_.config.max_message) {
      throw std::length_error("it is too long");
    }
    std::string head(sizes[0], '\0');
    std::string data(sizes[1], '\0');
    if (!ReceiveAll(socket_.get(), head) || !ReceiveAll(socket_.get(), data)) return false;
    HandleFrame(Json::parse(head), absl::Cord(std::move(data)));
    return true;
  }

  void HandleFrame(const Json& head, absl::Cord data) {
    const std::string verb = head.at("verb");
    const std::uint64_t id = head.at("id");
    if (verb == "infer") {
      Infer(id, RequestOf(head, std::move(data)), std::make_shared<Call>(*this, head));
    } else if (verb == "cancel") {
      const Calls calls = Unanswered();
      if (calls.contains(id)) owner_.service_.Cancel(*calls.at(id));
    } else if (verb == "ready") {
      const std::shared_ptr<const Catalog> catalog = owner_.server_.catalog();
      const absl::StatusOr<std::size_t> model =
          FindModel(*catalog, head.at("model"), head.at("version"));
      Reply({{"id", id}, {"value", model.ok() && owner_.server_.ModelReady(*catalog, *model)}});
    } else if (verb == "define") {
      const auto series = owner_.metrics_.Define(DefinitionOf(head));
      if (series.ok()) series_[id] = *series;
      Reply(series.ok() ? Json{{"id", id}, {"value", id}} : ErrorReply(id, series.status()));
    } else if (verb == "read") {
      const double value = owner_.metrics_.Change(series_.at(head.at("series")), 0, /*adds=*/true);
      Reply({{"id", id}, {"value", value}});
    } else if (verb == "observe") {
      owner_.metrics_.Observe(series_.at(id), head.at("value"));
    } else {
      owner_.metrics_.Change(series_.at(id), head.at("value"), verb == "add");
    }
  }

  void Infer(std::uint64_t id, Request request, const std::shared_ptr<Call>& call) {
    {
      const MutexLock lock(mutex_);
      if (!calls_.emplace(id, call).second) throw std::invalid_argument("its id is in use");
    }
    owner_.service_.Submit(std::move(request), *call, Clock::now(), TimePoint::max());
  }

  void Reply(Json head, std::string data = {}) {
    writer_.Post([this, head = std::move(head), data = std::move(data)] {
      const std::string text = head.dump(-1, ' ', false, Json::error_handler_t::replace);
      const FrameSizes sizes = {text.size(), data.size()};
      SendAll(socket_.get(),
              std::string(reinterpret_cast<const char*>(&sizes), sizeof sizes) + text);
      SendAll(socket_.get(), data);
    });
  }

  // It destroys the call.
  void End(std::uint64_t id) {
    const MutexLock lock(mutex_);
    calls_.erase(id);
    ended_.notify_all();
  }

  Calls Unanswered() {
    const MutexLock lock(mutex_);
    return calls_;
  }

  ModelCalls& owner_;
  const Fd socket_;
  std::map<std::uint64_t, CustomMetrics::Series> series_;  // The reader's.
  Mutex mutex_;
  std::condition_variable_any ended_;
  Calls calls_ ABSL_GUARDED_BY(mutex_);
  std::atomic<bool> gone_ = false;
  TaskThread writer_{"model-replies"};
  std::jthread reader_{[this] { Read(); }};
};

ModelCalls::ModelCalls(Service& service, const ServerView& server)
    : service_(service), server_(server) {}

ModelCalls::~ModelCalls() = default;

void ModelCalls::Serve(Fd socket) {
  std::erase_if(callers_, [](const auto& caller) { return caller->gone(); });
  callers_.push_back(std::make_unique<Caller>(*this, std::move(socket)));
}

}  // namespace laneway
