// Every replicate against an exact refit by the plain reference, with the same weights.
#include <emulator.h>
#include <gtest/gtest.h>

#include "tests/engine/cohorts.h"

namespace {

constexpr double kTolerance = 0.02;  // standard errors

std::vector<double> Prevalences(double least, double most, int count) {
  std::vector<double> prevalences(count);
  for (int k = 0; k < count; k++)
    prevalences[k] = least * std::pow(most / least, k / (count - 1.0));
  return prevalences;
}

class Accuracy : public OnTarget {
 protected:
  // The emulator is slow, so it gets smaller cohorts and one scheme.
  static bool Emulated() { return GetParam().kind == Target::EMULATOR; }
  static size_t Rows(size_t rows) { return Emulated() ? rows / 8 : rows; }

  static void Check(const Cohort &cohort, int replicates, bool pooled = false) {
    const reference::Cohort plain = cohort.ForReference(pooled);
    for (const pb_scheme scheme : {PB_POISSON, PB_EXPONENTIAL, PB_MULTINOMIAL}) {
      if (Emulated() && scheme != PB_POISSON) continue;
      Settings settings = {{"resample", pb_scheme_names[scheme]},
                           {"replicates", std::to_string(replicates)}};
      if (pooled)
        settings.insert(
            {{"outcome-model", "pooled"}, {"outcome-terms", cohort.Formula() + " + t:x1"}});
      const Outcome run = Estimate(cohort, settings, GetParam());
      ASSERT_EQ(run.status, PB_OK) << run.message;
      EXPECT_EQ(run.result->bootstrap.failed, 0);
      Compare(plain, *run.result, scheme);
    }
  }

 private:
  static void Compare(const reference::Cohort &plain, const pb_result &result, pb_scheme scheme) {
    std::vector<reference::Estimates> exact(result.bootstrap.replicates);
#pragma omp parallel for schedule(dynamic)
    for (int64_t b = 0; b < result.bootstrap.replicates; b++) {
      exact[b] = reference::estimate(plain, ReplicateWeights(scheme, 1, plain.outcome.size(), b));
    }
    const int scales = plain.binomial ? 3 : 1;
    double worst = 0;
    for (int64_t b = 0; b < result.bootstrap.replicates; b++) {
      ASSERT_FALSE(exact[b].separated) << "a completely separated fit has no one limit";
      for (int k = 0; k < result.effect_count; k++) {
        const double value = result.replicates[b * result.effect_count + k];
        const double error = ((k % scales == 0 ? value : std::log(value)) -
                              exact[b].contrast(k / scales, k % scales)) /
                             result.effects[k].se_sandwich;
        EXPECT_NEAR(error, 0, kTolerance)
            << pb_scheme_names[scheme] << " replicate " << b << " " << result.effects[k].estimator
            << " " << result.effects[k].scale;
        worst = std::max(worst, std::abs(error));
      }
    }
    std::printf("%-12s worst error %.4f, %.1f passes, %lld refitted exactly\n",
                pb_scheme_names[scheme], worst, result.bootstrap.mean_passes,
                static_cast<long long>(result.bootstrap.refitted_exactly));
  }
};

TEST_P(Accuracy, LargeDense) {
  Check(MakeCohort({Rows(100000), 20}), 6);
}

TEST_P(Accuracy, HealthRecordsWithRareFlagsAndARareOutcome) {
  Shape shape = {Rows(24000), 3, Prevalences(0.0004, 0.3, 30)};
  shape.event_log_odds = -3;
  Check(MakeCohort(shape), 12);
}

TEST_P(Accuracy, Small) {
  Check(MakeCohort({600, 8, {0.3, 0.1}}), Emulated() ? 32 : 200);
}

TEST_P(Accuracy, SmallAndWide) {
  Shape shape = {500, 25};
  shape.binary = false;
  Check(MakeCohort(shape), Emulated() ? 16 : 100);
}

TEST_P(Accuracy, Pooled) {
  Check(MakeCohort({2000, 5, {0.2, 0.004}}), 40, true);
}

TEST_P(Accuracy, CalendarYearCubedBesideCostsAndFlags) {
  Cohort cohort = MakeCohort({Rows(20000), 3, {0.05, 0.2}});
  Column year = cohort.x[0];
  for (double &value : year) value = std::round(2010 + 3 * value);
  cohort.x[0] = year;
  for (double &value : cohort.x[1]) value = 1e9 * std::exp(value);
  for (const int power : {2, 3}) {
    cohort.x.push_back(year);
    for (double &value : cohort.x.back()) value = std::pow(value, power);
  }
  Check(cohort, 12);
}

TEST_P(Accuracy, AnOutcomeThatTheCovariatesPredictAlmostExactly) {
  Shape shape = {Rows(20000), 10};
  shape.binary = false;
  shape.noise = 0.08;  // R^2 = 0.99
  Cohort cohort = MakeCohort(shape);
  for (double &y : cohort.y) y += 1e6;
  Check(cohort, 20);
}

// The levels that vanish include the reference level, which no one column stands for.
TEST_P(Accuracy, LevelsThatVanishFromReplicates) {
  for (const bool binary : {false, true}) {
    Shape shape = {900, 2};
    shape.binary = binary;
    Cohort cohort = MakeCohort(shape);
    const Generator draw(shape.rows, 1);
    const auto level = [](size_t i) { return i < 7 ? 0 : (i < 13 ? 1 : 2 + i % 2); };
    for (size_t k = 1; k < 4; k++)
      cohort.x.push_back(draw.Make([&](size_t i) { return level(i) == k; }));
    cohort.x.push_back(
        draw.Make([&](size_t i) { return 50 + cohort.x[0][i] * cohort.x[0][i] + cohort.x[2][i]; }));
    Check(cohort, Emulated() ? 24 : 150);
  }
}

// With whole weights and four covariate patterns, rounding errors would not average out.
TEST_P(Accuracy, FewPatternsInManyRows) {
  Check(MakeCohort({GetParam().kind == Target::GPU ? 2000000 : Rows(200000), 0, {0.5, 0.4}}), 2);
}

TEST_P(Accuracy, OneTreatedRowInFiveHundred) {
  Shape shape = {Rows(120000), 2};
  shape.treatment_log_odds = -6.4;
  shape.binary = false;
  Check(MakeCohort(shape), 8);
}

// With so few events for each column, every row's predictor varies, and flags must still stand out.
TEST(Convergence, FlagsThatSeparateInReplicatesNeedNoExactRefits) {
  Shape shape = {30000, 2, Prevalences(0.001, 0.1, 150)};
  shape.event_log_odds = -3.2;
  const Outcome run = Estimate(MakeCohort(shape), {{"replicates", "40"}});
  EXPECT_EQ(run.result->bootstrap.refitted_exactly, 0);
  EXPECT_LT(run.result->bootstrap.mean_passes, 9);
}

TEST(Convergence, NorDoTheyWhenSomeOfTheirRowsAreLight) {
  Shape shape = {12000, 2, Prevalences(0.002, 0.02, 20)};
  shape.event_log_odds = -3;
  Cohort cohort = MakeCohort(shape);
  Generator draw(shape.rows, 5);
  cohort.extra["weight"] = draw.Make([&](size_t) { return std::exp(0.5 * draw.Normal()); });
  const Outcome run = Estimate(cohort, {{"weights", "weight"}});
  EXPECT_EQ(run.result->bootstrap.refitted_exactly, 0);
}

INSTANTIATE_TEST_SUITE_P(Backends, Accuracy,
                         testing::Values(Target{"Cpu", Target::CPU},
                                         Target{"Emulator", Target::EMULATOR},
                                         Target{"Gpu", Target::GPU}),
                         testing::PrintToStringParamName());

}  // namespace
