#include <gtest/gtest.h>

#include <algorithm>

#include "engine/fixture.h"

namespace ommat::testing {
namespace {

// Each of these takes as long as the next, and shares no tile with it.
Request picture_from(const std::string& tenant, std::uint64_t seed) {
  Request request = asking({as_picture(noise_image(seed)), "What is this?"}, 2);
  request.tenant = tenant;
  return request;
}

TEST(Fairness, ANewcomerWaitsForOneSlotAndThenSharesTheEncoderAndPrefill) {
  Rig rig({.kv_tokens = 4096, .max_sequences = 6});
  std::vector<const Watched*> flood;
  flood.reserve(12);
  for (std::uint64_t seed = 0; seed < 12; ++seed) flood.push_back(&rig.add(picture_from("flood", seed)));
  rig.step(1);
  const Watched& other = rig.add(picture_from("other", 99));
  while (other.endings == 0) rig.step(1);

  // One ended to free a slot, and at most one more while the two took turns. In order of arrival, all 12 would have.
  EXPECT_LE(std::ranges::count(flood, 1, &Watched::endings), 2);
  EXPECT_EQ(other.choice().scores, Rig().run(picture_from("", 99)).choice().scores);
}

}  // namespace
}  // namespace ommat::testing
