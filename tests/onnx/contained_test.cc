#include "gpu/handlers/onnx/contained.h"

#include <gtest/gtest.h>

#include <exception>
#include <stdexcept>

namespace laneway::onnx {
namespace {

TEST(Contained, WorkRunsAndItsExceptionsReachTheCaller) {
  int runs = 0;
  EXPECT_TRUE(RunContained([&] { ++runs; }));
  EXPECT_EQ(runs, 1);
  EXPECT_THROW((void)RunContained([] { throw std::out_of_range("x"); }), std::out_of_range);
}

TEST(Contained, TerminatingCostsOnlyThatWork) {
  EXPECT_FALSE(RunContained([] { std::terminate(); }));
  EXPECT_TRUE(RunContained([] {}));
}

TEST(Contained, OtherThreadsStillTerminateTheProcess) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_TRUE(RunContained([] {}));
  EXPECT_DEATH(std::terminate(), "terminat");
}

}  // namespace
}  // namespace laneway::onnx
