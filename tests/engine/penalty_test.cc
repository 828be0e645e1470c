// Penalised fits on a GPU and in a team, against one CPU, which the Python tests hold to a plain
// solver.
#include <emulator.h>

#include "tests/engine/batch.h"

namespace {

// The last column is far from zero, and so is centred and rescaled.
Cohort MakeFlagCohort(size_t rows, bool binary = true) {
  Cohort cohort = MakeCohort({rows, 2, {0.4, 0.1, 0.03, 0.01}, binary});
  Generator draw(rows, 8);
  cohort.x.push_back(draw.Make([&](size_t) { return 1e9 * (50 + draw.Normal()); }));
  cohort.extra["site"] = draw.Make([&](size_t) { return std::floor(50 * draw.Uniform()); });
  cohort.extra["copies"] = draw.Make([&](size_t) { return std::floor(1 + 15 * draw.Uniform()); });
  return cohort;
}

void ExpectSameLassos(const Outcome &run, const Outcome &plain) {
  ASSERT_EQ(run.status, PB_OK) << run.message;
  ASSERT_EQ(plain.status, PB_OK) << plain.message;
  const Column found = run.Replicates();
  const Column wanted = plain.Replicates();
  ASSERT_FALSE(wanted.empty());
  ASSERT_EQ(found.size(), wanted.size());
  for (size_t i = 0; i < wanted.size(); i++) {
    const auto index = static_cast<int64_t>(i) % plain.result->effect_count;
    const pb_effect &effect = plain.result->effects[index];
    if (effect.scale != std::string("difference")) continue;
    ASSERT_NEAR(run.result->effects[index].estimate, effect.estimate, 1e-3 * effect.se);
    ASSERT_NEAR(run.result->effects[index].bias_allowance, effect.bias_allowance, 0.1 * effect.se);
    ASSERT_NEAR(found[i], wanted[i], 0.03 * effect.se) << effect.estimator;
  }
}

class Lassos : public OnTarget {
 protected:
  static void ExpectTheCpusLassos(const Cohort &cohort, Settings settings) {
    settings.insert({{"estimator", "ipw,aipw"}, {"replicates", "12"}, {"penalty", "0.01"}});
    ExpectSameLassos(Estimate(cohort, settings, GetParam()), Estimate(cohort, settings));
  }
};

TEST_P(Lassos, FoldsKeepClustersTogether) {
  ExpectTheCpusLassos(MakeFlagCohort(500),
                      {{"penalty", "cv"}, {"cluster", "site"}, {"estimator", "ipw"}});
}

TEST_P(Lassos, APooledModelSpansTwoBlocks) {
  ExpectTheCpusLassos(
      MakeFlagCohort(PB_BLOCK_ROWS + 200, false),
      {{"outcome-model", "pooled"}, {"estimator", "gformula"}, {"unpenalised", "x1"}});
}

TEST_P(Lassos, SparedPowersOfAYearAreToldApart) {
  const std::string powers = "I(x1 + 2010) + I((x1 + 2010)^2) + I((x1 + 2010)^3)";
  ExpectTheCpusLassos(MakeFlagCohort(200), {{"covariates", "x2 + x3 + " + powers},
                                            {"unpenalised", powers},
                                            {"outcome-model", "pooled"}});
}

TEST_P(Lassos, LanesComeInSeveralGroups) {
  ExpectTheCpusLassos(MakeFlagCohort(200),
                      {{"replicates", "132"}, {"frequency", "copies"}, {"estimator", "ipw"}});
}

INSTANTIATE_TEST_SUITE_P(, Lassos,
                         testing::Values(Target{"Emulator", Target::EMULATOR},
                                         Target{"Gpu", Target::GPU}),
                         testing::PrintToStringParamName());

TEST_F(Batch, RanksShareTheRowsOfAPenalisedFit) {
  Use(MakeFlagCohort(8 * PB_BLOCK_ROWS), {{"penalty", "cv"}, {"estimator", "ipw"}});
  const std::vector<Outcome> runs = RunTeam(2, [](int) { return Settings{}; });
  ExpectSameLassos(runs[1], Run());
  EXPECT_TRUE(runs[0].result->splits_rows);
}

TEST_F(Batch, RanksShareTheReplicatesOfLassosThatWaitForEachOther) {
  Use(MakeFlagCohort(900), {{"penalty", "0.01"}, {"estimator", "ipwra,strata"}, {"trim", "0.1"}});
  ExpectSameLassos(RunTeam(3, [](int) { return Settings{}; })[2], Run());
}

}  // namespace
