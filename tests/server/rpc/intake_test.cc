#include "server/rpc/intake.h"

#include <array>
#include <latch>
#include <vector>

#include "tests/support.h"

namespace laneway {
namespace {

using std::chrono::hours;
using test::FailsWith;
using test::IsOk;
using testing::ElementsAre;

struct Unparsed final : Message {
  Unparsed() {
    received = Clock::now();
    queue_timeout = hours(3);
  }
  void Succeed(const Tensors& /*outputs*/, const BatchTimes& /*times*/) override {}
  void Fail(Outcome outcome, const absl::Status& /*status*/) override { ends.push_back(outcome); }

  std::vector<Outcome> ends;
};

TEST(Intake, BoundsWhatWaitsAndFreesPlacesDuringALongParse) {
  const LaneConfig lane{.name = "bulk", .queue = {.messages = 3, .bytes = 100}};
  std::array<Unparsed, 5> messages;
  auto& [slow, cancelled, late, patient, extra] = messages;
  late.queue_timeout = hours(1);
  std::latch begun(1);
  std::latch may_end(1);
  {
    Intake intake(lane);
    const auto post = [&](Unparsed& message, std::uint64_t bytes) {
      return intake.Post(message, bytes, lane,
                         [&message] { message.ends.push_back(Outcome::kOk); });
    };
    const auto parse_slowly = [&] {
      begun.count_down();
      may_end.wait();
    };
    ASSERT_THAT(intake.Post(slow, 1, lane, parse_slowly), IsOk());
    begun.wait();
    for (Unparsed* message : {&cancelled, &late, &patient}) EXPECT_THAT(post(*message, 1), IsOk());
    EXPECT_THAT(post(extra, 1), FailsWith(absl::StatusCode::kUnavailable, "queue.messages is 3"));

    cancelled.cancelled = true;
    for (const Unparsed* message : {&cancelled, &cancelled, &slow}) intake.Cancel(*message);
    EXPECT_EQ(intake.messages(), 2);
    intake.Expire(Clock::now() + hours(2));
    EXPECT_EQ(intake.bytes(), 1);

    EXPECT_THAT(post(extra, 99), IsOk());
    EXPECT_THAT(post(late, 1), FailsWith(absl::StatusCode::kUnavailable, "queue.bytes is 100B"));
    may_end.count_down();
  }
  EXPECT_THAT(slow.ends, ElementsAre());
  EXPECT_THAT(cancelled.ends, ElementsAre(Outcome::kCancelled));
  EXPECT_THAT(late.ends, ElementsAre(Outcome::kQueueTimeout));
  EXPECT_THAT(patient.ends, ElementsAre(Outcome::kOk));
  EXPECT_THAT(extra.ends, ElementsAre(Outcome::kOk));
}

}  // namespace
}  // namespace laneway
