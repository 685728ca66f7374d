// A crew that cannot supply a step's missed experts, because the system has no working memory for it.

#include "engine/loaded_model.h"
#include "experts/rig.h"
#include "faults/modes.h"
#include "faults/sabotage.h"
#include "support/devices.h"

namespace headway::faults {
namespace {

using FailedCrew = support::DeviceTest;
HEADWAY_ON_EACH_DEVICE(FailedCrew);

TEST_P(FailedCrew, PoisonsStepsAtOnceAndUntilTheCacheIsCleared) {
  constexpr int kRows = 4;
  const auto device = engine::open_device(options_for({backend(), Mode::plain}, 1));
  const experts::Geometry geometry{.formats = {quant::Format::q4_k, quant::Format::q4_k}};
  experts::Rig rig(*device, geometry, kRows);

  for (const size_t pinned : {0, 2}) {
    SCOPED_TRACE(pinned);
    rig.route(kRows, geometry.count);
    // A CPU device of one thread has all its own working memory after one pass, so only the crew maps more.
    rig.run(rig.resident, kRows);
    const auto cache = rig.cache(geometry.count / 2, pinned, 1);
    std::vector<ops::Op> stages = rig.through(*cache, kRows);
    for (ops::Op& stage : stages) {
      // Running out of patience poisons a step too.
      if (auto* load = std::get_if<ops::LoadExperts>(&stage)) load->patience = std::chrono::hours(1);
    }

    {
      const Sabotage sabotage({Call::map}, Effect::fail_once);
      EXPECT_NE(rig.run(stages, kRows).step.poisoned, 0);
      ASSERT_TRUE(Sabotage::has_struck());
    }
    EXPECT_NE(rig.run(stages, kRows).step.poisoned, 0) << "its slots were never filled";

    cache->clear();
    experts::expect_same_bits(rig, *cache, kRows, geometry.count);
  }
}

}  // namespace
}  // namespace headway::faults
