// What a replicate resamples: rows with sampling weights, frequencies and clusters.
#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>

#include "tests/engine/studies.h"

namespace {

const char *const kSchemeNames[] = {"poisson", "exponential", "multinomial"};
const char *const kEstimands[] = {"ate", "att", "atc", "ato", "atm"};

Outcome SaveWeights(const Cohort &cohort, const char *scheme, int count, const Settings &roles) {
  return Estimate(cohort, With(roles, {{"estimator", "crude"},
                                       {"resample", scheme},
                                       {"replicates", std::to_string(count)},
                                       {"save-weights", std::to_string(count)}}));
}

Cohort Expanded(const Cohort &cohort) {
  std::vector<size_t> rows;
  for (size_t i = 0; i < cohort.rows(); i++) rows.insert(rows.end(), cohort.Named("copies")[i], i);
  return cohort.Rows(rows);
}

TEST(SamplingWeights, TimesAThousandChangeNothing) {
  const Cohort cohort = MakeStudy({800});
  Cohort scaled = cohort;
  for (double &weight : scaled.extra["weight"]) weight *= 1000;
  for (const char *estimand : kEstimands) {
    for (const Settings &unit : {Settings{}, Settings{{"cluster", "site"}}}) {
      const Settings settings =
          With(unit, {{"weights", "weight"}, {"estimand", estimand}, {"replicates", "16"}});
      const Outcome run = EstimateAll(cohort, settings), other = EstimateAll(scaled, settings);
      ASSERT_TRUE(SameEstimates(run, other, 1e-8)) << estimand;
      for (int64_t k = 0; k < run.result->effect_count; k++)
        EXPECT_NEAR(other.result->effects[k].se / run.result->effects[k].se, 1, 0.005) << estimand;
    }
  }
}

TEST(SamplingWeights, MultiplyTheDraws) {
  const Cohort cohort = MakeStudy({5000});
  const Column weights = SaveWeights(cohort, "exponential", 2, {{"weights", "weight"}}).Weights(1);
  const Column draws = ReplicateWeights(PB_EXPONENTIAL, 1, 5000, 1);
  for (size_t i = 0; i < cohort.rows(); i++)
    ASSERT_NEAR(weights[i] / (draws[i] * cohort.Named("weight")[i]), 1, 1e-6) << i;
}

TEST(Frequencies, GiveTheExpandedFilesEstimatesAndErrors) {
  const Settings runs[] = {
      {},
      {{"estimand", "att"}, {"outcome", "cost"}, {"trim", "0.15"}},
      {{"estimand", "ato"}, {"weights", "weight"}, {"by", "group"}, {"strata", "3"}},
      {{"outcome", "gaps"}, {"missing-outcome", "weight"}, {"cluster", "site"}},
      {{"outcome", "visits"}, {"family", "poisson"}, {"person-time", "time"}, {"clip", "0.2"}},
      {{"instrument", "offer"}, {"treatment", "uptake"}, {"outcome", "response"}},
  };
  for (unsigned seed = 0; seed < std::size(runs); seed++) {
    const Cohort cohort = MakeStudy({900, 2, Study::PLAIN, seed});
    const Settings settings = With(runs[seed], {{"replicates", "0"}});
    const Outcome run = EstimateAll(cohort, With({{"frequency", "copies"}}, settings));
    const Outcome expanded = EstimateAll(Expanded(cohort), settings);
    ASSERT_TRUE(SameEstimates(run, expanded, 1e-7)) << seed;
    EXPECT_EQ(run.result->effects[0].rows_used, expanded.result->effects[0].rows_used) << seed;
  }
}

// Each error is within 1.6% of its limit, as a standard deviation.
TEST(Frequencies, GiveTheExpandedFilesBootstrapInDistribution) {
  Cohort cohort = MakeStudy({200});
  for (size_t i = 0; i < cohort.rows(); i += 10) cohort.extra["copies"][i] = 70;
  for (const char *scheme : kSchemeNames) {
    const Settings settings = {
        {"outcome", "cost"}, {"estimator", "aipw"}, {"resample", scheme}, {"replicates", "2000"}};
    const Outcome run = Estimate(cohort, With({{"frequency", "copies"}}, settings));
    EXPECT_NEAR(run.Effect("aipw").se / Estimate(Expanded(cohort), settings).Effect("aipw").se, 1,
                0.08)
        << scheme;
  }
}

TEST(Frequencies, DrawsHaveTheMeanAndVarianceOfThatManyRows) {
  constexpr int kRows = 1000, kReplicates = 40;
  constexpr double kDraws = kRows * kReplicates;
  Cohort cohort = MakeStudy({kRows});
  for (const char *scheme : {"poisson", "exponential"}) {
    for (const double f : {1, 2, 5, 40, 300, 100000}) {
      cohort.extra["copies"].assign(kRows, f);
      const Outcome run = SaveWeights(cohort, scheme, kReplicates, {{"frequency", "copies"}});
      double sum = 0, squares = 0;
      for (int b = 0; b < kReplicates; b++) {
        for (const double draw : run.Weights(b)) {
          ASSERT_GE(draw, 0);
          sum += draw - f;
          squares += (draw - f) * (draw - f);
        }
      }
      // 4.5 standard errors. The gamma distribution's excess kurtosis, 6 / f, is the larger.
      EXPECT_NEAR(sum / kDraws, 0, 4.5 * std::sqrt(f / kDraws)) << scheme << " " << f;
      EXPECT_NEAR(squares / kDraws / f, 1, 4.5 * std::sqrt((2 + 6 / f) / kDraws))
          << scheme << " " << f;
    }
  }
}

TEST(Frequencies, MultinomialDrawsAddUpToTheTotalAndFollowTheShares) {
  Cohort cohort = MakeStudy({5000});
  Column &copies = cohort.extra["copies"];
  copies[4500] = 100000;
  const double total = std::accumulate(copies.begin(), copies.end(), 0.0);
  const Outcome run = SaveWeights(cohort, "multinomial", 10, {{"frequency", "copies"}});
  for (int b = 0; b < 10; b++) {
    const Column draws = run.Weights(b);
    EXPECT_EQ(std::accumulate(draws.begin(), draws.end(), 0.0), total);
    EXPECT_NEAR(draws[4500], 100000, 4.5 * std::sqrt(100000 * (1 - 100000 / total)));
  }
}

std::map<double, double> DrawOfEachSite(const Cohort &cohort, const Column &weights) {
  std::map<double, double> draws;
  for (size_t i = 0; i < cohort.rows(); i++) {
    const auto known = draws.emplace(cohort.Named("site")[i], weights[i]).first;
    EXPECT_EQ(known->second, weights[i]) << "row " << i;
  }
  return draws;
}

Cohort SortedBySite(const Cohort &cohort) {
  std::vector<size_t> order(cohort.rows());
  std::iota(order.begin(), order.end(), 0);
  const Column &site = cohort.Named("site");
  std::stable_sort(order.begin(), order.end(),
                   [&](size_t a, size_t b) { return site[a] > site[b]; });
  return cohort.Rows(order);
}

TEST(Clusters, RowsOfOneClusterShareADrawInAnyOrder) {
  const Cohort shuffled = MakeStudy({9000});
  for (const Cohort &cohort : {shuffled, SortedBySite(shuffled)}) {
    for (const std::string scheme : kSchemeNames) {
      const Outcome run = SaveWeights(cohort, scheme.c_str(), 20, {{"cluster", "site"}});
      double squares = 0;
      for (int b = 0; b < 20; b++) {
        double total = 0;
        for (const auto &[site, draw] : DrawOfEachSite(cohort, run.Weights(b))) {
          total += draw;
          squares += (draw - 1) * (draw - 1);
        }
        EXPECT_TRUE(scheme != "multinomial" || total == 30) << total;
      }
      EXPECT_NEAR(squares / (20 * 30), 1, 0.45) << scheme;
    }
  }
}

TEST(Clusters, MoveOnlyTheErrorsWhateverTheirOrderAndIds) {
  const Cohort cohort = MakeStudy({5000});
  Cohort sorted = SortedBySite(cohort);
  for (double &site : sorted.extra["site"]) site += 0x1p52;  // equal as floats
  const Settings settings = {{"cluster", "site"}, {"replicates", "0"}};
  const Outcome run = EstimateAll(cohort, settings);
  ASSERT_TRUE(SameEstimates(run, EstimateAll(sorted, settings), 1e-7));
  EXPECT_EQ(run.result->outcomes[0].clusters, 30);
  const Outcome rows = EstimateAll(cohort, {{"replicates", "0"}});
  for (int estimator = 0; estimator <= PB_STRATA; estimator++) {
    const pb_effect &effect = run.Effect(pb_estimator_names[estimator]);
    EXPECT_NEAR(effect.estimate, rows.Effect(effect.estimator).estimate, 1e-9);
    EXPECT_GT(std::abs(effect.se_sandwich - rows.Effect(effect.estimator).se_sandwich), 0);
    // The 97.5% point of t with 29 degrees of freedom.
    EXPECT_NEAR((effect.upper - effect.estimate) / effect.se_sandwich, 2.045230, 1e-5);
  }
}

}  // namespace
