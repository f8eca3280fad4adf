#include "tests/gpu/handlers/fixture.h"
#include "tests/gpu/handlers/reference.h"

namespace laneway::test {
namespace {

using testing::ElementsAre;
using Echo = HandlerTest;

void ExpectEchoed(Harness& echo, const std::vector<HostTensor>& inputs) {
  const std::vector<HostTensor> outputs = Must(echo.Run(inputs));
  ASSERT_EQ(outputs.size(), inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    EXPECT_EQ(outputs[i].shape, inputs[i].shape);
    EXPECT_TRUE(outputs[i].data == inputs[i].data) << "shape " << FormatShape(inputs[i].shape);
  }
}

HostTensor Strings(const std::vector<std::string>& elements) {
  HostTensor tensor{{std::ssize(elements)}, {}};
  for (const std::string& element : elements) AppendBytesElement(element, tensor.data);
  return tensor;
}

TEST_P(Echo, ReturnsBytesOfAnyLength) {
  InEachMode({.handler = "echo"}, [](Harness& echo) {
    EXPECT_THAT(echo.model().inputs, ElementsAre(TensorSpec{"x", DataType::kUint8, {-1}}));
    EXPECT_THAT(echo.model().outputs, ElementsAre(TensorSpec{"y", DataType::kUint8, {-1}}));
    EXPECT_FALSE(echo.model().rows_independent);
    for (const std::int64_t size : {1'200'001, 1, 0, 4097, 1, 3}) {
      ExpectEchoed(echo, {{{size}, BytesOf(RandomValues((size / 4) + 1, size)).substr(0, size)}});
    }
  });
}

TEST_P(Echo, BatchesRowsOfADeclaredTensor) {
  const auto echo =
      Load({.handler = "echo", .inputs = {{"v", DataType::kFp32, {-1, 3}}}, .max_batch = 8});
  EXPECT_TRUE(echo->model().rows_independent);
  for (const std::int64_t rows : {8, 3, 0, 9}) {
    ExpectEchoed(*echo, {HostTensor::Of({rows, 3}, RandomValues(3 * rows, rows))});
  }
}

TEST_P(Echo, ReturnsSeveralTensorsOfUnrelatedSizes) {
  const auto echo =
      Load({.handler = "echo",
            .inputs = {{"a", DataType::kInt16, {-1}}, {"b", DataType::kFp32, {-1, -1}}},
            .max_batch = 8});
  EXPECT_EQ(echo->model().outputs[1].name, "y1");
  EXPECT_FALSE(echo->model().rows_independent);
  ExpectEchoed(*echo, {{{1}, "ab"}, HostTensor::Of({5, 7}, RandomValues(35))});
}

TEST_P(Echo, ReturnsStringsOfOneShapeAndManyLengths) {
  const auto echo = Load({.handler = "echo",
                          .inputs = {{"text", DataType::kBytes, {-1}}},
                          .outputs = {{"same", DataType::kBytes, {-1}}}});
  EXPECT_EQ(echo->model().outputs[0].name, "same");
  ExpectEchoed(*echo, {Strings({"a long secret"})});
  ExpectEchoed(*echo, {Strings({""})});
  ExpectEchoed(*echo, {Strings({"one", "", "three"})});
}

INSTANTIATE_TEST_SUITE_P(, Echo, BothDevices(), DeviceName);

TEST(EchoSetup, RefusesOutputsThatAreNotItsInputs) {
  const TensorSpec bytes{"y", DataType::kUint8, {-1}};
  EXPECT_THAT(LoadOnCpu({.handler = "echo", .outputs = {{"y", DataType::kFp32, {-1}}}}),
              FailsWith(kInvalid, "'y' must have the type and shape of input 'x'"));
  EXPECT_THAT(LoadOnCpu({.handler = "echo", .outputs = {bytes, bytes}}),
              FailsWith(kInvalid, "one for each input"));
}

}  // namespace
}  // namespace laneway::test
