#include "gpu/worker/batch_plan.h"

#include "tests/support.h"

namespace laneway::test {
namespace {

using std::string_literals::operator""s;

std::byte* AreaOf(std::string& text) { return reinterpret_cast<std::byte*>(text.data()); }

TEST(PadTensors, MovesEachTensorAndLeavesOnlyZerosAroundIt) {
  std::string area = "abcdXY" + std::string(12, '?');
  PadTensors(AreaOf(area), {{0, 4, 2, {2, 2}}, {4, 2, 1, {2}}},
             {{0, 12, 2, {4, 3}}, {12, 4, 1, {4}}});
  EXPECT_EQ(area, "ab\0cd\0\0\0\0\0\0\0XY\0\0??"s);
}

TEST(PadTensors, FillsAnEmptyTensor) {
  std::string area = "?????";
  PadTensors(AreaOf(area), {{0, 0, 2, {2, 0}}}, {{0, 4, 2, {2, 2}}});
  EXPECT_EQ(area, "\0\0\0\0?"s);
}

TEST(CropTensor, KeepsTheLeadingCorner) {
  std::string area = "..aabbccddeeffgghhii";
  TensorPlace place{2, 18, 2, {3, 3}};
  CropTensor(AreaOf(area), place, Shape{2, 2});
  EXPECT_EQ(area.substr(place.offset, place.bytes), "aabbddee");
  CropTensor(AreaOf(area), place, Shape{2, 0});
  EXPECT_EQ(place.bytes, 0);
}

}  // namespace
}  // namespace laneway::test
