#include <atomic>
#include <thread>

#include "laneway/client.h"
#include "tests/client/mock_server.h"
#include "tests/support.h"

namespace laneway::client {
namespace {

using inference::ModelInferResponse;
using test::MockServer;
using testing::ElementsAre;
using testing::Pair;

MATCHER_P2(EndsIn, code, text, "") {
  if (arg.ok()) return false;
  *result_listener << arg.error().ToString();
  return arg.error().code == code && arg.error().message.find(text) != std::string::npos;
}

Request PairFor(const std::string& model) {
  return {.model = model, .inputs = {Tensor::Of<float>("x", {1, 2}, {1.5F, -2})}};
}

TEST(Client, ReturnsOutputsLaneAndTimes) {
  const MockServer server;
  Request request = PairFor("twice");
  request.id = "mine";
  const Reply reply = Client(server.target()).Infer(request).value();
  EXPECT_EQ(reply.model, "twice");
  EXPECT_EQ(reply.id, "mine");
  EXPECT_EQ(reply.lane, "fast");
  EXPECT_EQ(reply.queue_time.count(), 7);
  EXPECT_EQ(reply.compute_time.count(), 2500);
  EXPECT_THAT(reply.Output("y").shape, ElementsAre(1, 2));
  EXPECT_THAT(reply.Output("y").Values<float>(), ElementsAre(1.5F, -2));
  EXPECT_THROW((void)reply.Output("z"), std::out_of_range);
  EXPECT_THROW((void)reply.Output("y").Values<std::int32_t>(), std::invalid_argument);
  EXPECT_TRUE(server.LastCall().request.parameters().empty());
  EXPECT_FALSE(server.LastCall().has_deadline);
}

TEST(Client, SendsEveryOption) {
  const MockServer server;
  Request request = PairFor("twice");
  request.priority = 2;
  request.queue_timeout = std::chrono::milliseconds(3);
  request.deadline = std::chrono::minutes(5);
  request.headers = {{"X-Tier", "batch"}, {"key-bin", "\x01\xff"}};
  request.outputs = {"y"};
  ASSERT_TRUE(Client(server.target()).Infer(request).ok());
  const test::SeenCall seen = server.LastCall();
  EXPECT_EQ(seen.request.parameters().at("priority").uint64_param(), 2);
  EXPECT_EQ(seen.request.parameters().at("timeout").int64_param(), 3000);
  EXPECT_EQ(seen.request.outputs(0).name(), "y");
  EXPECT_TRUE(seen.has_deadline);
  EXPECT_THAT(seen.headers,
              testing::IsSupersetOf({Pair("x-tier", "batch"), Pair("key-bin", "\x01\xff")}));
}

TEST(Client, CarriesStringsAndLargeMessages) {
  const MockServer server;
  const std::vector<std::string> strings = {"", std::string(9U << 20U, 'a'), "b"};
  const auto reply = Client(server.target()).Infer({"echo", {Tensor::OfStrings("x", strings)}});
  EXPECT_TRUE(reply.value().Output("y").Strings() == strings);
}

TEST(Client, RefusesWhatCannotBeSent) {
  const MockServer server;
  Client client(server.target());
  const auto refuses = [&](void (*spoil)(Request&), const char* text) {
    Request request = PairFor("twice");
    spoil(request);
    EXPECT_THAT(client.Infer(request), EndsIn(StatusCode::kInvalidArgument, text));
    EXPECT_THAT(client.InferAsync(request).reply.get(), EndsIn(StatusCode::kInvalidArgument, text));
  };
  refuses([](Request& r) { r.inputs[0].shape = {2, 2}; }, "needs 16 bytes");
  refuses([](Request& r) { r.headers["a b"] = "c"; }, "header name");
  refuses([](Request& r) { r.headers["grpc-timeout"] = "1S"; }, "reserved");
  refuses([](Request& r) { r.headers["a"] = "b\nc"; }, "printable");
  refuses([](Request& r) { r.queue_timeout = std::chrono::microseconds(0); }, "at least");
  EXPECT_EQ(server.CallCount(), 0);
}

TEST(Client, DoesNotTrustAReply) {
  const auto refuses = [](void (*spoil)(ModelInferResponse&), const char* text) {
    const MockServer server([&](ModelInferResponse& reply) {
      spoil(reply);
      return absl::OkStatus();
    });
    EXPECT_THAT(Client(server.target()).Infer(PairFor("twice")),
                EndsIn(StatusCode::kInternal, text));
  };
  refuses([](ModelInferResponse& r) { r.clear_raw_output_contents(); }, "raw contents for 0");
  refuses([](ModelInferResponse& r) { r.mutable_outputs(0)->set_shape(0, 9); }, "needs 72 bytes");
  refuses([](ModelInferResponse& r) { r.mutable_outputs(0)->set_shape(0, -1); }, "negative");
  refuses([](ModelInferResponse& r) { r.mutable_outputs(0)->set_shape(0, INT64_MAX); }, "overflow");
  refuses([](ModelInferResponse& r) { r.mutable_outputs(0)->set_datatype("FP8"); }, "unknown type");
  refuses([](ModelInferResponse& r) { r.mutable_outputs(0)->set_datatype("BYTES"); }, "cut short");
}

TEST(Client, PassesOnTheServersError) {
  const MockServer server([](ModelInferResponse&) { return absl::UnavailableError("full\n"); });
  const Result<Reply> reply = Client(server.target()).Infer(PairFor("twice"));
  EXPECT_EQ(reply.error().ToString(), "UNAVAILABLE: full\\n");
  EXPECT_THROW((void)reply.value(), std::runtime_error);
}

TEST(Client, FailsWhenNoServerListens) {
  const test::DeadPort port;
  EXPECT_THAT(Client(port.target()).Infer(PairFor("twice")), EndsIn(StatusCode::kUnavailable, ""));
}

TEST(Client, RetriesOnlyRefusalsAndOnlyAsOftenAsItIsTold) {
  const auto sent = [](const absl::Status& answer, const Options& options) {
    const MockServer server([&](ModelInferResponse&) { return answer; });
    // gRPC would not retry a request this large unless asked to.
    const Request large{"echo", {Tensor::Of("x", {1 << 20}, std::vector<std::uint8_t>(1 << 20))}};
    EXPECT_FALSE(Client(server.target(), options).Infer(large).ok());
    return server.CallCount();
  };
  EXPECT_EQ(sent(absl::UnavailableError("full"), {}), 1);
  EXPECT_EQ(sent(absl::UnavailableError("full"), {.attempts = 3}), 3);
  EXPECT_EQ(sent(absl::CancelledError(""), {.attempts = 3}), 3);
  EXPECT_EQ(sent(absl::InternalError("broken"), {.attempts = 3}), 1);
}

TEST(Client, RetriesAsTheServersPushbackSays) {
  const MockServer server([](ModelInferResponse&) { return absl::UnavailableError("full"); });
  Request request = PairFor("twice");
  request.headers["reply-pushback"] = "-1";  // Never.
  EXPECT_THAT(Client(server.target(), {.attempts = 3}).Infer(request),
              EndsIn(StatusCode::kUnavailable, "full"));
  EXPECT_EQ(server.CallCount(), 1);
}

TEST(Client, TakesTurnsAmongAListAndRetriesOnTheNextServer) {
  const MockServer full([](ModelInferResponse&) { return absl::UnavailableError("full"); });
  const MockServer free;
  const auto answered_of_ten = [&](const Options& options) {
    const Client client(full.target() + ',' + free.target(), options);
    // A server has turns once it is connected.
    for (const MockServer* each : {&full, &free}) {
      for (const int before = each->CallCount(); each->CallCount() == before;) {
        (void)client.Infer(PairFor("twice"));
      }
    }
    int answered = 0;
    for (int i = 0; i < 10; ++i) answered += client.Infer(PairFor("twice")).ok() ? 1 : 0;
    return answered;
  };
  EXPECT_EQ(answered_of_ten({}), 5);
  EXPECT_EQ(answered_of_ten({.attempts = 2}), 10);
}

TEST(Client, PassesOverAServerThatIsDown) {
  const test::DeadPort dead;
  const MockServer server;
  const Client client(dead.target() + ',' + server.target());
  for (int i = 0; i < 4; ++i) EXPECT_TRUE(client.Infer(PairFor("twice")).ok());
}

TEST(Client, TakesADnsTarget) {
  const MockServer server;
  EXPECT_TRUE(Client("dns:///" + server.target()).Infer(PairFor("twice")).ok());
}

TEST(Client, KeepsADeadline) {
  const MockServer server;
  Request request = PairFor("hang");
  request.deadline = std::chrono::milliseconds(20);
  EXPECT_THAT(Client(server.target()).Infer(request), EndsIn(StatusCode::kDeadlineExceeded, ""));
}

TEST(Client, AnswersQueries) {
  const MockServer server;
  const Client client(server.target());
  EXPECT_TRUE(client.IsServerReady().value());
  EXPECT_TRUE(client.IsModelReady("echo").value());
  EXPECT_FALSE(client.IsModelReady("other").value());
  const ModelMetadata model = client.GetModelMetadata("twice").value();
  EXPECT_THAT(model.inputs,
              ElementsAre(testing::FieldsAre("x", DataType::kFp32, ElementsAre(-1, 2))));
  EXPECT_EQ(model.outputs.at(0).name, "y");
  EXPECT_THAT(client.GetModelMetadata("other"), EndsIn(StatusCode::kNotFound, "no such model"));
}

TEST(Client, CancelsOneCallAlone) {
  const MockServer server;
  Client client(server.target());
  PendingReply cancelled = client.InferAsync(PairFor("hang"));
  const PendingReply kept = client.InferAsync(PairFor("hang"));
  server.AwaitCalls(2);
  cancelled.call.Cancel();
  EXPECT_THAT(cancelled.reply.get(), EndsIn(StatusCode::kCancelled, ""));
  cancelled.call.Cancel();
  EXPECT_TRUE(client.InferAsync(PairFor("twice")).reply.get().ok());
  EXPECT_EQ(kept.reply.wait_for(std::chrono::seconds(0)), std::future_status::timeout);
}

TEST(Client, AnswersEveryCallOnceWhenDestroyed) {
  const MockServer server;
  std::vector<StatusCode> endings;
  CallHandle handle;
  {
    Client client(server.target());
    const auto note = [&](const Result<Reply>& reply) { endings.push_back(reply.error().code); };
    client.InferAsync(PairFor("hang"), note);
    handle = client.InferAsync(PairFor("hang"), [&client, note](const Result<Reply>& reply) {
      note(reply);
      client.InferAsync(PairFor("hang"), note);
    });
    server.AwaitCalls(2);
  }
  EXPECT_EQ(endings, std::vector(3, StatusCode::kCancelled));
  handle.Cancel();
}

TEST(Client, LetsACallbackMakeABlockingCall) {
  const MockServer server;
  std::promise<bool> answered;
  Client client(server.target());
  client.InferAsync(PairFor("twice"), [&](const Result<Reply>& first) {
    answered.set_value(first.ok() && client.Infer(PairFor("twice")).ok());
  });
  EXPECT_TRUE(answered.get_future().get());
}

TEST(Client, GivesEachOfManyThreadsItsOwnReplies) {
  constexpr int kThreads = 4;
  constexpr int kEach = 50;
  const MockServer server;
  Client client(server.target());
  std::atomic<int> right = 0;
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int t = 0; t < kThreads; ++t) {
    threads.emplace_back([&, t] {
      for (int i = 0; i < kEach; ++i) {
        const Request request{"echo", {Tensor::Of<int>("x", {2}, {t, i})}};
        PendingReply pending = client.InferAsync(request);
        for (const Result<Reply>& reply : {client.Infer(request), pending.reply.get()}) {
          if (reply.ok() && reply.value().Output("y").data == request.inputs[0].data) ++right;
        }
      }
    });
  }
  threads.clear();
  EXPECT_EQ(right, 2 * kThreads * kEach);
}

}  // namespace
}  // namespace laneway::client
