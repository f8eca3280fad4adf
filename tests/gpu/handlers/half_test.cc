#include "gpu/handlers/demo/common/half.h"

#include "core/tensor/short_floats.h"
#include "tests/support.h"

namespace laneway::test {
namespace {

constexpr std::uint16_t kMaxHalf = 0x7BFF;

TEST(Half, DecodesEachKindOfNumber) {
  EXPECT_EQ(FromHalf(0x0001), 0x1p-24F);
  EXPECT_EQ(FromHalf(0xC100), -2.5F);
  EXPECT_EQ(FromHalf(kMaxHalf), 65504);
  EXPECT_EQ(FromHalf(0xFC00), -std::numeric_limits<float>::infinity());
  EXPECT_TRUE(std::isnan(RoundToHalf(FromHalf(0x7E00))));
}

TEST(Half, RoundsToNearestWithTiesToEven) {
  for (std::uint16_t bits = 0; bits < kMaxHalf; ++bits) {
    const float low = FromHalf(bits);
    const float high = FromHalf(bits + 1);
    const float middle = (low + high) / 2;
    ASSERT_EQ(RoundToHalf(std::nextafter(middle, low)), low);
    ASSERT_EQ(RoundToHalf(-std::nextafter(middle, high)), -high);
    ASSERT_EQ(RoundToHalf(middle), bits % 2 == 0 ? low : high);
  }
  EXPECT_EQ(RoundToHalf(65519), 65504);
  EXPECT_TRUE(std::isinf(RoundToHalf(65520)));
}

}  // namespace
}  // namespace laneway::test
