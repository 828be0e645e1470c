// Point estimates and sandwich errors, on ordinary cohorts and on those that break other tools.
#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>

#include "tests/engine/cohorts.h"

namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

void ExpectReferenceMeans(const Outcome &run, const reference::Cohort &plain, double tolerance) {
  ASSERT_EQ(run.status, PB_OK) << run.message;
  const reference::Estimates exact = reference::estimate(plain);
  for (int estimator = 0; estimator <= PB_AIPW_HT; estimator++) {
    const pb_effect &effect = run.Effect(pb_estimator_names[estimator]);
    EXPECT_NEAR(effect.mean_treated, exact.means[estimator][1], tolerance) << effect.estimator;
    EXPECT_NEAR(effect.mean_control, exact.means[estimator][0], tolerance) << effect.estimator;
  }
}

void ExpectSameEstimates(const Outcome &run, const Outcome &other, double tolerance) {
  ASSERT_EQ(run.status, PB_OK) << run.message;
  for (int64_t k = 0; k < run.result->effect_count; k++) {
    EXPECT_NEAR(run.result->effects[k].estimate, other.result->effects[k].estimate, tolerance);
    EXPECT_NEAR(run.result->effects[k].se_sandwich, other.result->effects[k].se_sandwich,
                100 * tolerance);
  }
}

const pb_model_report &Model(const Outcome &run, int model) {
  return run.result->outcomes[0].models[model];
}

// A flag for the first `count` rows that are `wanted`.
Column FlagFirst(const Cohort &cohort, int count, const std::function<bool(size_t)> &wanted) {
  return Generator(cohort.rows(), 1).Make([&](size_t i) { return wanted(i) && count-- > 0; });
}

TEST(Estimates, MatchTheReferenceWithTheirSandwichErrors) {
  for (unsigned seed = 0; seed < 8; seed++) {
    Shape shape = {700, 3, {0.4, 0.1}};
    shape.seed = seed;
    shape.binary = seed % 2 == 0;
    const bool pooled = seed % 4 >= 2;
    Cohort cohort = MakeCohort(shape);
    for (double &age : cohort.x[1]) age = 60 + 8 * age;
    Settings settings = kNoBootstrap;
    if (pooled)
      settings.insert(
          {{"outcome-model", "pooled"}, {"outcome-terms", cohort.Formula() + " + t:x1"}});
    const Outcome run = Estimate(cohort, settings);
    ExpectReferenceMeans(run, cohort.ForReference(pooled), 1e-10);
    const reference::Cohort plain = cohort.ForReference(pooled);
    const reference::Sandwich exact = reference::sandwich(plain);
    const int scales = shape.binary ? 3 : 1;
    for (int k = 0; k < run.result->effect_count; k++) {
      const double error = exact.of_contrast(k / scales, k % scales).error(plain);
      EXPECT_NEAR(run.result->effects[k].se_sandwich / error, 1, 1e-5) << seed << " " << k;
    }
  }
}

TEST(Estimates, ReportCoefficientsInTheUsersUnitsAndTheScoresSpread) {
  Generator draw(400, 1);
  Cohort cohort;
  cohort.x = {draw.Make([](size_t i) { return 2000 + i % 2; })};
  cohort.t =
      draw.Make([](size_t i) { return i % 2 == 0 ? i % 8 == 0 : i % 4 == 1; });  // 1/4 and 1/2
  cohort.y = draw.Make([&](size_t i) { return 3 * cohort.x[0][i] + cohort.t[i] + 0.5; });
  const Outcome run = Estimate(cohort);
  EXPECT_NEAR(run.Effect("aipw").estimate, 1, 1e-9);
  EXPECT_NEAR(Model(run, 0).coefficients[1], std::log(3), 1e-9);
  EXPECT_NEAR(Model(run, 2).coefficients[0], 1.5, 1e-6);
  const pb_arm_report &treated = run.result->outcomes[0].arms[PB_TREATED];
  EXPECT_NEAR(treated.effective_rows, 400.0 * 400 / (50 * 16 + 100 * 4), 1e-4);
  EXPECT_NEAR(treated.score_percentiles[2], 0.25, 1e-3);
  EXPECT_NEAR(treated.score_percentiles[3], 0.5, 1e-3);
}

// An outcome with a long upper tail moves both limits up.
TEST(Estimates, BcaWorksWithFewerReplicatesThanRows) {
  Shape shape = {3000, 1};
  shape.binary = false;
  Cohort cohort = MakeCohort(shape);
  for (size_t i = 0; i < cohort.rows(); i++) cohort.y[i] = cohort.t[i] * std::exp(cohort.y[i]);
  const pb_effect plain =
      Estimate(cohort, {{"replicates", "2000"}, {"interval", "percentile"}}).Effect("crude");
  const pb_effect bca =
      Estimate(cohort, {{"replicates", "2000"}, {"interval", "bca"}}).Effect("crude");
  EXPECT_GT(bca.lower, plain.lower);
  EXPECT_GT(bca.upper, plain.upper);
}

TEST(HardInputs, ConstantDuplicatedAndCollinearColumnsAreSetAside) {
  Cohort cohort = MakeCohort({900, 3, {0.2}});
  const Outcome clean = Estimate(cohort);
  const Generator draw(900, 1);
  cohort.x.push_back(Column(900, 7.1));
  cohort.x.push_back(Column(900, 0));
  cohort.x.push_back(cohort.x[3]);
  cohort.x.push_back(
      draw.Make([&](size_t i) { return 1e6 + 0.3 * cohort.x[0][i] - 1e3 * cohort.x[1][i]; }));
  const Outcome run = Estimate(cohort);
  ExpectSameEstimates(run, clean, 1e-10);
  EXPECT_NEAR(run.Effect("aipw").se / clean.Effect("aipw").se, 1, 1e-4);
  for (int j = 0; j < 27; j++)
    EXPECT_EQ(Model(run, j / 9).states[j % 9], j % 9 < 5 ? PB_TERM_FITTED : PB_TERM_ALIASED) << j;
}

TEST(HardInputs, ALevelLostWithTheDroppedRowsIsSetAsideAndItsNanNeverSpreads) {
  Cohort cohort = MakeCohort({900, 2});
  cohort.extra["site"] = Generator(900, 1).Make([](size_t i) { return i < 10 ? 3 : 1 + i % 2; });
  std::fill_n(cohort.x[0].begin(), 10, NAN);
  const Outcome run = Estimate(cohort, {{"covariates", "x1 + x2 + factor(site)"}});
  ExpectSameEstimates(run, Estimate(cohort, {{"covariates", "x1 + x2 + I(site == 2)"}}), 1e-10);
  EXPECT_EQ(Model(run, 0).states[4], PB_TERM_ALIASED);
  EXPECT_EQ(run.result->rows_used, 890);
  EXPECT_EQ(run.result->bootstrap.failed, 0);
}

TEST(HardInputs, UnitsAndOriginsChangeNothing) {
  Cohort cohort = MakeCohort({3000, 3, {0.1}});
  for (double &year : cohort.x[0]) year = std::round(3 * year);
  const Settings settings = {{"covariates", "x1 + I(x1^2) + I(x1^3) + x2 + x3 + x4"}};
  const Outcome centred = Estimate(cohort, settings);
  for (double &year : cohort.x[0]) year += 2015;
  for (double &cost : cohort.x[1]) cost = 1e9 * (cost + 5);
  for (double &dose : cohort.x[2]) dose *= 1e-50;
  const Outcome run = Estimate(cohort, settings);
  ExpectSameEstimates(run, centred, 1e-7);
  EXPECT_THAT(run.Replicates(),
              testing::Pointwise(testing::DoubleNear(2e-4), centred.Replicates()));
  EXPECT_EQ(Model(run, 0).states[3], PB_TERM_FITTED);
}

TEST(HardInputs, AnOutcomesUnitsOnlyScaleItsReplicates) {
  Shape shape = {800, 3, {0.01}};
  shape.binary = false;
  const Cohort cohort = MakeCohort(shape);
  for (const double unit : {1e-60, 1e60}) {
    Cohort scaled = cohort;
    for (double &y : scaled.y) y *= unit;
    Column replicates = Estimate(scaled).Replicates();
    for (double &value : replicates) value /= unit;
    EXPECT_THAT(replicates,
                testing::Pointwise(testing::DoubleNear(1e-3), Estimate(cohort).Replicates()));
  }
}

TEST(HardInputs, ARareFlagWithNoEventsInOneArmTakesItsLimit) {
  Cohort cohort = MakeCohort({2000, 2});
  cohort.x.push_back(
      FlagFirst(cohort, 30, [&](size_t i) { return cohort.t[i] == 0 || cohort.y[i] == 0; }));
  const Outcome run = Estimate(cohort);
  ExpectReferenceMeans(run, cohort.ForReference(), 1e-9);
  EXPECT_EQ(Model(run, 2).states[3], PB_TERM_SEPARATED);
  EXPECT_EQ(Model(run, 2).separated_rows,
            std::inner_product(cohort.t.begin(), cohort.t.end(), cohort.x[2].begin(), 0.0));
  EXPECT_EQ(run.result->bootstrap.failed, 0);
}

TEST(HardInputs, ARareFlagSeenInOneArmIsCountedAndSetAsideInTheOther) {
  Cohort cohort = MakeCohort({2000, 2});
  cohort.x.push_back(FlagFirst(cohort, 12, [&](size_t i) { return cohort.t[i] == 1; }));
  cohort.x.push_back(
      Generator(2000, 1).Make([&](size_t i) { return 40 + 5 * cohort.x[2][i] + std::sin(i); }));
  const Outcome run = Estimate(cohort);
  ExpectReferenceMeans(run, cohort.ForReference(), 1e-9);
  EXPECT_EQ(Model(run, 0).states[3], PB_TERM_SEPARATED);
  EXPECT_EQ(Model(run, 1).states[3], PB_TERM_ALIASED);
  EXPECT_EQ(run.result->outcomes[0].arms[PB_TREATED].rows_without_counterpart, 12);
  EXPECT_NEAR(run.Effect("gformula").se_sandwich / run.Effect("gformula").se, 1, 0.25);
  EXPECT_EQ(run.result->bootstrap.failed, 0);
}

TEST(HardInputs, RowsWithNoCounterpartAreRefusedByTheirColumn) {
  Cohort cohort = MakeCohort({2000, 3});
  cohort.x.push_back(FlagFirst(cohort, 30, [&](size_t i) { return cohort.t[i] == 1; }));
  for (int round = 0; round < 2; round++) {
    const Outcome run = Estimate(cohort, {{"estimator", "gformula"}});
    EXPECT_EQ(run.status, PB_NOT_ESTIMABLE);
    EXPECT_THAT(run.message, AllOf(HasSubstr("'x4'"), Not(HasSubstr("'x1'")), HasSubstr("trim"),
                                   HasSubstr("Drop")));
    cohort.x[3] = cohort.t;
  }
  EXPECT_EQ(Estimate(cohort, {{"estimator", "crude"}}).status, PB_OK);
}

TEST(HardInputs, TwentyEventsInAMillionRowsConverge) {
  Cohort cohort = MakeCohort({1000000, 1});
  cohort.y = Generator(cohort.rows(), 1).Make([](size_t i) { return i < 20; });
  std::fill_n(cohort.t.begin(), 10, 0);
  std::fill_n(cohort.t.begin() + 10, 10, 1);
  const Outcome run = Estimate(cohort);
  ExpectReferenceMeans(run, cohort.ForReference(), 1e-13);
  EXPECT_EQ(run.result->bootstrap.failed, 0);
  EXPECT_LT(run.Effect("aipw").lower, run.Effect("aipw").estimate);
}

TEST(HardInputs, AReplicateWithNoEventsKeepsItsRank) {
  Cohort cohort = MakeCohort({600, 1});
  int events = 5;
  for (size_t i = 0; i < cohort.rows(); i++) {
    if (cohort.t[i] == 1) cohort.y[i] = events-- > 0 ? 1 : 0;
  }
  const Outcome run = Estimate(
      cohort, {{"resample", "poisson"}, {"replicates", "1000"}, {"estimator", "gformula"}});
  const Column replicates = run.Replicates();
  int empty = 0;
  for (int64_t b = 0; b < 1000; b++) {
    const Column weights = ReplicateWeights(PB_POISSON, 1, 600, b);
    double weight = 0;
    for (size_t i = 0; i < 600; i++) weight += weights[i] * cohort.t[i] * cohort.y[i];
    empty += weight == 0 ? 1 : 0;
    EXPECT_EQ(replicates[3 * b + 1] == 0, weight == 0) << b;
  }
  EXPECT_GT(empty, 0);
  EXPECT_EQ(run.result->bootstrap.failed, 0);
  EXPECT_GT(run.Effect("gformula", "ratio").lower, 0);
}

TEST(HardInputs, ReplicatesThatLoseAnArmAreCountedAndForfeitTheInterval) {
  Shape shape = {200, 0};
  shape.binary = false;
  Cohort cohort = MakeCohort(shape);
  cohort.t = FlagFirst(cohort, 3, [](size_t) { return true; });
  const Outcome run = Estimate(cohort, {{"resample", "multinomial"}, {"replicates", "400"}});
  int empty = 0;
  for (int64_t b = 0; b < 400; b++) {
    const Column weights = ReplicateWeights(PB_MULTINOMIAL, 1, 200, b);
    empty += weights[0] + weights[1] + weights[2] == 0 ? 1 : 0;
  }
  EXPECT_EQ(run.result->bootstrap.failures[PB_EMPTY_ARM], empty);
  EXPECT_EQ(run.Effect("ipw").failed, empty);
  EXPECT_TRUE(std::isnan(run.Effect("ipw").lower));
  EXPECT_THAT(run.Effect("ipw").reason, HasSubstr("failed"));
}

TEST(HardInputs, AnArmWithNoEventsIsNotFalselySignificant) {
  Cohort cohort = MakeCohort({900, 2});
  cohort.y = FlagFirst(cohort, 5, [&](size_t i) { return cohort.t[i] == 0; });
  const Outcome run = Estimate(cohort);
  for (const char *estimator : {"crude", "ipw", "gformula", "aipw"}) {
    EXPECT_EQ(run.Effect(estimator).mean_treated, 0);
    EXPECT_LT(run.Effect(estimator).lower, 0);
    EXPECT_GT(run.Effect(estimator).upper, 0);
    EXPECT_THAT(run.Effect(estimator).interval, HasSubstr("score"));
  }
}

TEST(HardInputs, SortedRowsGiveTheEstimateOfShuffledOnes) {
  Cohort cohort = MakeCohort({14000, 2, {0.3}});
  cohort.x.push_back(Generator(14000, 1).Make([](size_t i) { return i % 100 == 0; }));
  std::vector<size_t> order(cohort.rows());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](size_t a, size_t b) {
    return std::tie(cohort.x[3][a], cohort.t[a], cohort.x[2][a]) <
           std::tie(cohort.x[3][b], cohort.t[b], cohort.x[2][b]);
  });
  ExpectSameEstimates(Estimate(cohort.Rows(order), {{"covariates", "x1 + x2 + x3 + factor(x4)"}}),
                      Estimate(cohort), 1e-10);
}

TEST(HardInputs, MoreColumnsThanRowsAreRefused) {
  for (const size_t rows : {30, 70}) {
    const Outcome run = Estimate(MakeCohort({rows, 40}));
    EXPECT_EQ(run.status, PB_NOT_ESTIMABLE);
    EXPECT_THAT(run.message, HasSubstr("--penalty"));
  }
}

}  // namespace
