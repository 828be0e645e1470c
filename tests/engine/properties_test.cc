// Identities that hold for any cohort, and awkward inputs to the estimands, arms and strata.
#include <gmock/gmock.h>

#include <algorithm>

#include "tests/engine/studies.h"

namespace {

using testing::HasSubstr;

Cohort Seeded(unsigned seed, size_t rows = 700, int arms = 2) {
  return MakeStudy({rows, arms, Study::PLAIN, seed});
}

// A covariate's copy, as an outcome, shows what the weights do to its mean.
TEST(Properties, OverlapWeightsBalanceMeansExactly) {
  for (unsigned seed = 0; seed < 8; seed++) {
    Cohort cohort = Seeded(seed);
    cohort.y = cohort.x[seed % cohort.x.size()];
    Settings settings = With({{"estimand", "ato"}, {"estimator", "ipw"}}, kNoBootstrap);
    if (seed >= 4) settings["weights"] = "weight";
    EXPECT_NEAR(Estimate(cohort, settings).Effect("ipw").estimate, 0, 1e-9) << seed;
  }
}

TEST(Properties, SwappingTheArmsTurnsAttIntoMinusAtc) {
  for (unsigned seed = 0; seed < 4; seed++) {
    Cohort cohort = Seeded(seed);
    for (double &arm : cohort.t) arm += 1;
    Settings settings = With({{"outcome", seed % 2 == 0 ? "y" : "cost"}}, kNoBootstrap);
    settings["estimator"] = "crude,ipw,ipw-ht,gformula,aipw,aipw-ht,ipwra";
    if (seed >= 2) settings.insert({{"propensity-link", "probit"}, {"trim", "0.1"}});
    const Outcome unnamed = Estimate(cohort, settings);
    EXPECT_EQ(unnamed.status, PB_BAD_INPUT);
    EXPECT_THAT(unnamed.message, HasSubstr("--treated"));
    const Outcome att = Estimate(cohort, With({{"estimand", "att"}, {"treated", "2"}}, settings));
    const Outcome atc = Estimate(cohort, With({{"estimand", "atc"}, {"treated", "1"}}, settings));
    for (int estimator = 0; estimator <= PB_IPWRA; estimator++) {
      const pb_effect &effect = att.Effect(pb_estimator_names[estimator]);
      const pb_effect &swapped = atc.Effect(pb_estimator_names[estimator]);
      EXPECT_NEAR(effect.estimate, -swapped.estimate, 1e-7 * effect.se_sandwich) << estimator;
      EXPECT_NEAR(effect.se_sandwich / swapped.se_sandwich, 1, 1e-6) << estimator;
    }
  }
}

// Both true models need x2, and the effect is 1 in every row.
TEST(Properties, TheDoublyRobustEstimateIsRightWhenEitherModelIs) {
  Generator draw(20000, 3);
  Cohort cohort;
  for (int j = 0; j < 2; j++) cohort.x.push_back(draw.Make([&](size_t) { return draw.Normal(); }));
  const auto risk = [&](size_t i) { return 0.4 * cohort.x[0][i] + 0.7 * cohort.x[1][i]; };
  cohort.t = draw.Make([&](size_t i) { return draw.Logistic(risk(i)); });
  cohort.y = draw.Make([&](size_t i) { return cohort.t[i] + 2 * risk(i) + draw.Normal(); });
  for (const char *estimand : {"ate", "att", "atc"}) {
    for (const bool wrong_score : {false, true}) {
      const Outcome run = EstimateAll(
          cohort,
          With({{wrong_score ? "propensity-terms" : "outcome-terms", "x1"}, {"estimand", estimand}},
               kNoBootstrap));
      const auto miss = [&](const char *estimator) {
        return std::abs(run.Effect(estimator).estimate - 1) / run.Effect(estimator).se_sandwich;
      };
      for (const char *estimator : {"aipw", "aipw-ht", "ipwra"})
        EXPECT_LT(miss(estimator), 3.5) << estimand << " " << estimator;
      EXPECT_GT(miss(wrong_score ? "ipw" : "gformula"), 10) << estimand;
    }
  }
}

TEST(Properties, AReplicateEqualsAPlainRunWithItsWeights) {
  const Settings runs[] = {
      {{"resample", "exponential"}, {"estimand", "att"}},
      {{"resample", "poisson"}, {"weights", "weight"}, {"estimand", "ato"}, {"clip", "0.2"}},
      {{"resample", "multinomial"}, {"cluster", "site"}, {"outcome", "cost"}},
      {{"resample", "exponential"}, {"outcome", "gaps"}, {"missing-outcome", "weight"}},
  };
  for (unsigned seed = 0; seed < std::size(runs); seed++) {
    Cohort cohort = Seeded(seed, 1500);
    Settings settings = With(runs[seed], {{"estimator", "crude,ipw,gformula,aipw,ipwra"}});
    const Outcome run =
        Estimate(cohort, With({{"replicates", "3"}, {"save-weights", "3"}}, settings));
    settings.erase("resample");
    for (int64_t b = 0; b < 3; b++) {
      cohort.extra["drawn"] = run.Weights(b);
      const Outcome plain =
          Estimate(cohort, With({{"weights", "drawn"}, {"replicates", "0"}}, settings));
      ASSERT_EQ(plain.status, PB_OK) << plain.message;
      for (int64_t k = 0; k < run.result->effect_count; k++) {
        const Place place(*run.result, run.result->effects[k]);
        EXPECT_NEAR(place.Working(run.result->replicates[b * run.result->effect_count + k]),
                    place.Working(plain.result->effects[k].estimate),
                    0.02 * run.result->effects[k].se_sandwich)
            << seed << " " << b << " " << k;
      }
    }
  }
}

TEST(Properties, EffectsComeByOutcomeSubgroupEstimatorArmAndScale) {
  const Outcome run = EstimateAll(
      Seeded(1, 1500, 3),
      With({{"outcome", "visits,y"}, {"by", "group"}, {"estimator", "aipw,ipw"}}, kNoBootstrap));
  ASSERT_EQ(run.status, PB_OK) << run.message;
  ASSERT_EQ(run.result->effect_count, 3 * 2 * 2 * (1 + 3));
  for (int k = 0; k < 36; k++) {
    const pb_effect &effect = run.result->effects[12 + k];
    EXPECT_STREQ(effect.outcome, "y");
    EXPECT_EQ(effect.subgroup, std::to_string(k / 12));
    EXPECT_STREQ(effect.estimator, k / 6 % 2 == 0 ? "aipw" : "ipw");
    EXPECT_EQ(effect.treated, std::to_string(1 + k / 3 % 2));
    EXPECT_STREQ(effect.control, "0");
    EXPECT_EQ(Place(*run.result, effect).scale, k % 3);
  }
}

TEST(Properties, SubgroupsDifferencesAndSimultaneousLimitsUseTheSameReplicates) {
  constexpr int kReplicates = 400;
  const Outcome run = Estimate(Seeded(2, 1500), {{"outcome", "cost"},
                                                 {"by", "group"},
                                                 {"estimator", "aipw"},
                                                 {"interval", "normal"},
                                                 {"replicates", std::to_string(kReplicates)}});
  const Column replicates = run.Replicates();
  ASSERT_EQ(run.result->difference_count, 2);
  for (int group = 1; group < 3; group++) {
    double sum = 0, squares = 0;
    for (int b = 0; b < kReplicates; b++) {
      const double difference = replicates[3 * b + group] - replicates[3 * b];
      sum += difference;
      squares += difference * difference;
    }
    const double se = std::sqrt((squares - sum * sum / kReplicates) / (kReplicates - 1));
    EXPECT_NEAR(run.result->differences[group - 1].se / se, 1, 1e-9);
    const pb_effect &effect = run.result->effects[group];
    const double width = effect.upper_simultaneous - effect.lower_simultaneous;
    EXPECT_NEAR(width / (2 * effect.se), 2.388, 0.25);  // Sidak's, for three independent effects
  }
}

TEST(Properties, AMissingCovariateBecomesZeroAndAnIndicator) {
  Cohort cohort = Seeded(4), filled = cohort;
  filled.x.push_back(Generator(cohort.rows(), 1).Make([](size_t i) { return i % 3 == 0; }));
  for (size_t i = 0; i < cohort.rows(); i += 3) {
    cohort.x[1][i] = NAN;
    filled.x[1][i] = 0;
  }
  EXPECT_TRUE(SameEstimates(EstimateAll(cohort, With({{"missing", "indicator"}}, kNoBootstrap)),
                            EstimateAll(filled, kNoBootstrap), 1e-7));
}

TEST(Properties, PersonTimesUnitOnlyScalesTheRates) {
  Cohort cohort = Seeded(5);
  const Settings settings = {{"outcome", "visits"}, {"family", "poisson"}, {"person-time", "time"}};
  const Outcome days = EstimateAll(cohort, settings);
  for (double &time : cohort.extra["time"]) time *= 86400;
  const Outcome seconds = EstimateAll(cohort, settings);
  for (int estimator = 0; estimator <= PB_STRATA; estimator++) {
    const char *name = pb_estimator_names[estimator];
    EXPECT_NEAR(seconds.Effect(name).mean_treated * 86400 / days.Effect(name).mean_treated, 1,
                1e-8);
    EXPECT_NEAR(seconds.Effect(name, "ratio").se / days.Effect(name, "ratio").se, 1, 0.01) << name;
  }
  EXPECT_EQ(days.result->effect_count, 2 * (PB_STRATA + 1));
}

// Rows that could only be controls are no part of the treated population, and trimming drops them.
TEST(HardInputs, AnotherEstimandOrTrimmingGetsPastRowsWithNoCounterpart) {
  Cohort cohort = Seeded(6, 1500);
  cohort.x.push_back(
      Generator(1500, 1).Make([&](size_t i) { return i < 150 && cohort.t[i] == 0; }));
  for (const char *estimand : {"ate", "atc"}) {
    const Outcome run = Estimate(cohort, {{"estimand", estimand}});
    EXPECT_EQ(run.status, PB_NOT_ESTIMABLE) << estimand;
    EXPECT_THAT(run.message, HasSubstr("'x5'"));
  }
  for (const Settings &way :
       {Settings{{"estimand", "att"}}, Settings{{"estimand", "ato"}}, Settings{{"trim", "0.05"}}}) {
    const Outcome run = Estimate(cohort, way);
    const reference::Estimates exact = reference::estimate(Plain(cohort, way, "y"));
    EXPECT_NEAR(run.Effect("aipw").estimate, exact.contrast(reference::AIPW, 0), 1e-8);
    EXPECT_EQ(run.result->bootstrap.failed, 0);
  }
}

// Two strata, the upper of which has `controls` controls.
Cohort TwoStrata(size_t controls) {
  Cohort cohort = Seeded(7, 400);
  for (size_t i = 0; i < cohort.rows(); i++) {
    cohort.extra["score"][i] = i < 100 ? 0.9 : 0.5;
    cohort.t[i] = i < 100 ? i >= controls : i % 2;
  }
  return cohort;
}

TEST(HardInputs, AStratumWithAnEmptyArmIsRefusedOrACountedFailure) {
  const Settings settings = {{"propensity", "score"},
                             {"estimator", "ipw,strata"},
                             {"outcome", "cost"},
                             {"replicates", "100"},
                             {"save-weights", "100"}};
  const Outcome refused = Estimate(TwoStrata(0), settings);
  EXPECT_EQ(refused.status, PB_NOT_ESTIMABLE);
  EXPECT_THAT(refused.message, HasSubstr("strat"));

  const Cohort cohort = TwoStrata(2);
  const reference::Cohort plain = Plain(cohort, settings, "cost");
  const Outcome run = Estimate(cohort, settings);
  const Column replicates = run.Replicates();
  int empty = 0;
  for (int b = 0; b < 100; b++) {
    const bool fails =
        std::isnan(reference::estimate(plain, run.Weights(b)).contrast(reference::STRATA, 0));
    EXPECT_EQ(std::isnan(replicates[2 * b + 1]), fails) << b;
    empty += fails ? 1 : 0;
  }
  EXPECT_GT(empty, 1);
  EXPECT_EQ(run.result->bootstrap.failures[PB_EMPTY_STRATUM], empty);
  EXPECT_EQ(run.Effect("strata").failed, empty);
  EXPECT_TRUE(std::isnan(run.Effect("strata").lower));
  EXPECT_EQ(run.Effect("ipw").failed, 0);
}

TEST(HardInputs, AnArmLeftEmptyByASubgroupOrByTrimmingIsRefused) {
  Cohort cohort = Seeded(8);
  for (size_t i = 0; i < cohort.rows(); i++) {
    if (cohort.t[i] == 1) cohort.extra["score"][i] = 0.99;
    if (cohort.t[i] == 1 && cohort.extra["group"][i] == 2) cohort.extra["group"][i] = 0;
  }
  EXPECT_EQ(Estimate(cohort, {{"by", "group"}}).status, PB_NOT_ESTIMABLE);
  EXPECT_EQ(Estimate(cohort, {{"propensity", "score"}, {"trim", "0.05"}}).status, PB_NOT_ESTIMABLE);
}

}  // namespace
