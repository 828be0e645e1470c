// Event times and shared propensity models on a GPU, against the CPU, which the Python tests hold
// to plain loops.
#include <emulator.h>

#include "tests/engine/cohorts.h"

namespace {

// y2 has its own rows.
Cohort MakeTimedCohort(size_t rows) {
  Cohort cohort = MakeCohort({rows, 2, {0.1}});
  Generator draw(rows, 5);
  cohort.extra["days"] = draw.Make([&](size_t) { return std::floor(30 * draw.Uniform()); });
  cohort.extra["years"] = draw.Make([&](size_t) { return 30 * draw.Uniform(); });
  cohort.extra["y2"] =
      draw.Make([&](size_t) { return draw.Chance(0.3) > 0 ? NAN : draw.Chance(0.4); });
  cohort.extra["sex"] = draw.Make([&](size_t) { return draw.Chance(0.5); });
  return cohort;
}

class EventTimes : public OnTarget {
 protected:
  static void ExpectTheCpusResult(size_t rows, Settings settings) {
    settings.insert({{"outcome", "y,y2"}, {"estimator", "crude,ipw"}, {"replicates", "12"}});
    const Cohort cohort = MakeTimedCohort(rows);
    const Outcome run = Estimate(cohort, settings, GetParam());
    const Outcome cpu = Estimate(cohort, settings);
    ASSERT_EQ(run.status, PB_OK) << run.message;
    ASSERT_EQ(cpu.status, PB_OK) << cpu.message;
    const Column found = run.Replicates();
    const Column wanted = cpu.Replicates();
    ASSERT_FALSE(wanted.empty());
    for (size_t i = 0; i < wanted.size(); i++) {
      const auto index = static_cast<int64_t>(i) % cpu.result->effect_count;
      const pb_effect &effect = cpu.result->effects[index];
      const double unit = effect.se * (pb_is_ratio(pb_scale_named(effect.scale)) ? wanted[i] : 1);
      ASSERT_NEAR(run.result->effects[index].estimate, effect.estimate, 1e-3 * unit);
      ASSERT_NEAR(found[i], wanted[i], 0.02 * unit) << effect.scale;
    }
  }
};

TEST_P(EventTimes, BinsAreSummedAsOnTheCpu) {
  ExpectTheCpusResult(5000,
                      {{"time", "days,years"}, {"horizon", "20"}, {"shared-propensity", "true"}});
}

TEST_P(EventTimes, WithSubgroupsTrimmingAndTwoTilesOfLanes) {
  ExpectTheCpusResult(600, {{"outcome", "y"},
                            {"time", "days"},
                            {"horizon", "20"},
                            {"by", "sex"},
                            {"trim", "0.15"},
                            {"resample", "multinomial"},
                            {"replicates", "70"}});
}

TEST_P(EventTimes, WithAPenaltyAndAModelForEachOutcome) {
  ExpectTheCpusResult(
      600, {{"time", "days"}, {"horizon", "20"}, {"penalty", "0.01"}, {"missing", "drop"}});
}

TEST_P(EventTimes, OtherFamiliesShareAPropensityModelAsOnTheCpu) {
  ExpectTheCpusResult(600, {{"shared-propensity", "true"}, {"estimator", "ipw,aipw"}});
}

INSTANTIATE_TEST_SUITE_P(Backends, EventTimes,
                         testing::Values(Target{"Emulator", Target::EMULATOR},
                                         Target{"Gpu", Target::GPU}),
                         testing::PrintToStringParamName());

}  // namespace
