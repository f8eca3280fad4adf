#include "server/http/exchange.h"

#include "server/protocol/live_count.h"
#include "server/service/unsent_parts.h"

namespace laneway::http {
namespace {

// A tensor takes about 15 us for each KiB to become text. More than this much goes to the lane's
// encoding thread, since the thread that answers a message also answers others.
constexpr std::size_t kMaxInlineText = std::size_t{8} << 10U;

// Leaves the body as it is if it is damaged or holds more than `most`.
void InflateIfSmall(Payload& body, std::uint64_t most) {
  if (!body.compressed || body.bytes.size() > most) return;
  if (absl::Cord plain; Inflate(body.bytes, most, plain).ok()) body = {std::move(plain)};
}

// A copy of a part, which outlives the slot that the part was in.
class CopiedPart {
 public:
  explicit CopiedPart(const ReplyPart& part)
      : model_(part.model),
        lane_(part.lane),
        ignored_(part.ignored_parameters),
        specs_(part.specs.begin(), part.specs.end()),
        chosen_(part.chosen.begin(), part.chosen.end()),
        outputs_(part.outputs),
        data_(outputs_.size()),
        part_{model_,   part.version, lane_,    part.queued, part.compute, specs_,
              outputs_, chosen_,      ignored_, part.final,  part.silent} {
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      if (std::ranges::count(chosen_, i) != 0) data_[i] = outputs_[i].data;
      outputs_[i].data = data_[i];
    }
  }
  CopiedPart(const CopiedPart&) = delete;
  CopiedPart& operator=(const CopiedPart&) = delete;

  [[nodiscard]] const ReplyPart& part() const { return part_; }

 private:
  const std::string model_;
  const std::string lane_;
  const std::string ignored_;
  const std::vector<TensorSpec> specs_;
  const std::vector<std::size_t> chosen_;
  Tensors outputs_;
  std::vector<std::string> data_;
  const ReplyPart part_;
};

class Exchange final : public Sink, public std::enable_shared_from_this<Exchange> {
 public:
  Exchange(Environment& environment, HttpRequest head, std::unique_ptr<Translator> translator,
           std::shared_ptr<Responder> responder)
      : live_(environment.live_exchanges),
        environment_(environment),
        head_(std::move(head)),
        translator_(std::move(translator)),
        responder_(std::move(responder)) {}

  void Begin(EncodedRequest encoded) {
    const TimePoint received = Clock::now();
    environment_.traffic.NoteActivity(received);
    unanswered_ = shared_from_this();
    responder_->OnClientGone([weak = weak_from_this()] {
      if (const auto self = weak.lock()) {
        self->client_gone_ = true;
        self->environment_.service.Cancel(*self);
      }
    });
    encoded.reserve_parser = [this](std::uint64_t json_bytes) {
      return environment_.parser_memory.Reserve(json_bytes, *responder_);
    };
    InflateIfSmall(encoded.body, kMaxInlineInflation);
    if (!encoded.body.compressed || !encoded.model.empty()) {
      Submit(std::move(encoded), received);
      return;
    }
    // Only the body can tell its lane. On a lane's thread it could wait behind another model's
    // largest requests, and here it waits behind bounded work only.
    std::shared_ptr<void> charge = responder_->Charge(encoded.body.bytes.size());
    environment_.inflater.Post([self = unanswered_, encoded = std::move(encoded), received,
                                charge = std::move(charge)]() mutable {
      InflateIfSmall(encoded.body, kMaxInlineCopy);
      self->Submit(std::move(encoded), received);
    });
  }

 private:
  void Submit(EncodedRequest encoded, TimePoint received) {
    const ServerView& server = environment_.server;
    environment_.service.Submit(
        DecodeRequest(std::move(encoded), *translator_, server.catalogs, server.config.max_message),
        *this, received, TimePoint::max());
  }

  [[nodiscard]] bool HasHeader(const std::string& name, const std::string& value) const override {
    return std::ranges::any_of(head_.headers, [&](const auto& each) {
      return each.first == name && each.second == value;
    });
  }

  [[nodiscard]] std::string_view RequestId() const override { return translator_->RequestId(); }
  [[nodiscard]] bool TakesParts() const override { return translator_->TakesParts(); }

  void Write(const ReplyPart& part) override {
    const std::shared_ptr<Exchange> self = part.final ? std::move(unanswered_) : unanswered_;
    // Only the reply tells which lane the request was for.
    const bool urgent = part.lane == environment_.server.config.lanes.front().name;
    urgent ? environment_.traffic.NoteArrival(Clock::now())
           : environment_.traffic.NoteActivity(Clock::now());
    std::size_t bytes = 0;
    std::size_t text_bytes = 0;
    for (const std::size_t index : part.silent ? std::span<const std::size_t>() : part.chosen) {
      bytes += part.outputs[index].data.size();
      if (!translator_->SendsBinary(part.specs[index].name)) {
        text_bytes += part.outputs[index].data.size();
      }
    }
    std::shared_ptr<void> held = part.final ? nullptr : CountUnsent(bytes);
    // A translator that sends no events writes all that it has gathered with the final part.
    text_bytes_ = text_bytes + (translator_->SendsEvents() ? 0 : text_bytes_);
    if (encoder_ == nullptr && text_bytes_ <= kMaxInlineText) {
      Answer(part, std::move(held));
      return;
    }
    if (encoder_ == nullptr) encoder_ = &environment_.encoders.at(part.lane);
    encoder_->Post([self, copy = std::make_shared<const CopiedPart>(part), held = std::move(held),
                    charge = responder_->Charge(bytes)]() mutable {
      if (self->client_gone_) {
        self->AnswerError(absl::CancelledError("the client closed its connection"));
      } else {
        self->Answer(copy->part(), std::move(held));
      }
    });
  }

  void Fail(const absl::Status& status, std::optional<Duration> retry_after) override {
    const std::shared_ptr<Exchange> self = std::move(unanswered_);
    if (encoder_ == nullptr) {
      AnswerError(status, retry_after);
    } else {
      encoder_->Post([self, status, retry_after] { self->AnswerError(status, retry_after); });
    }
  }

  // The part counts as unsent for as long as the result lives.
  std::shared_ptr<void> CountUnsent(std::size_t bytes) {
    unsent_.Add(bytes);
    return {nullptr, [weak = weak_from_this(), bytes](void*) {
              if (const auto self = weak.lock()) {
                self->unsent_.Remove(bytes, self->environment_.service);
              }
            }};
  }

  void Answer(const ReplyPart& part, std::shared_ptr<void> held) {
    if (ended_) return;
    HttpResponse response;
    if (const absl::Status status = translator_->Encode(part, response); !status.ok()) {
      MarkCancelled();  // A generation stops at its next step.
      AnswerError(status);
      return;
    }
    ended_ = part.final;
    if (translator_->SendsEvents()) {
      SendEvents(std::move(response.body), std::move(held));
    } else if (ended_) {
      responder_->Send(std::move(response));
    }
  }

  // Once an event has gone, the status has too, and the error can only be another event.
  void AnswerError(const absl::Status& status, std::optional<Duration> retry_after = std::nullopt) {
    if (std::exchange(ended_, true)) return;
    HttpResponse response = ErrorResponse(ErrorStyleOf(head_), status, retry_after);
    if (events_begun_) {
      Body event = "data: ";
      response.body.Drain([&](const std::string& block) { event += block; });
      event += "\n\n";
      SendEvents(std::move(event), nullptr);
    } else {
      responder_->Send(std::move(response));
    }
  }

  void SendEvents(Body events, std::shared_ptr<void> held) {
    HttpResponse part{.body = std::move(events),
                      .content_type = "text/event-stream; charset=utf-8"};
    if (!std::exchange(events_begun_, true)) {
      // The second keeps nginx from collecting the events.
      part.headers = {{"Cache-Control", "no-cache"}, {"X-Accel-Buffering", "no"}};
    }
    responder_->SendPart(std::move(part), ended_, std::move(held));
  }

  const LiveCount live_;
  Environment& environment_;
  const HttpRequest head_;
  const std::unique_ptr<Translator> translator_;
  const std::shared_ptr<Responder> responder_;
  UnsentParts unsent_{*this};
  std::atomic<bool> client_gone_ = false;

  // The service's calls use these, one at a time.
  std::shared_ptr<Exchange> unanswered_;  // Itself, until the service has answered.
  std::size_t text_bytes_ = 0;
  TaskThread* encoder_ = nullptr;  // Once it is set, all the rest goes through it, and so in order.

  // Whichever thread encodes uses these.
  bool events_begun_ = false;
  bool ended_ = false;
};

}  // namespace

void BeginExchange(Environment& environment, HttpRequest head, EncodedRequest encoded,
                   std::unique_ptr<Translator> translator, std::shared_ptr<Responder> responder) {
  std::make_shared<Exchange>(environment, std::move(head), std::move(translator),
                             std::move(responder))
      ->Begin(std::move(encoded));
}

}  // namespace laneway::http
