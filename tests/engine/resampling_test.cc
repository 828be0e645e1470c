// The random weights: their stream, their distributions, and the results' repeatability.
#include <gtest/gtest.h>

#include <numeric>

#include "tests/engine/studies.h"

namespace {

float PoissonWeight(uint32_t word) {
  float weight = 0;
  pb_poisson_weights(&word, 1, &weight);
  return weight;
}

TEST(Weights, PhiloxGivesItsPublishedTestVectors) {
  const pb_words zero = pb_philox(0, 0, 0, 0);
  EXPECT_EQ(std::vector<uint32_t>(zero.word, zero.word + 4),
            (std::vector<uint32_t>{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  const pb_words pi = pb_philox(0x299f31d0a4093822, 0x85a308d3243f6a88, 0x13198a2e, 0x03707344);
  EXPECT_EQ(std::vector<uint32_t>(pi.word, pi.word + 4),
            (std::vector<uint32_t>{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
}

TEST(Weights, WordsBecomeWeightsByInversion) {
  for (uint64_t word = 0; word >> 32 == 0; word += 4099) {
    const double exact = -std::log((static_cast<double>(word >> 9) + 0.5) / (1 << 23));
    ASSERT_NEAR(pb_exponential_weight(word) / exact, 1, 1e-6) << word;
  }
  EXPECT_GT(pb_exponential_weight(UINT32_MAX), 0);
  double mass = std::exp(-1);
  double below = 0;
  for (int k = 0; k < 12; k++) {
    mass /= std::max(k, 1);
    below += mass;
    EXPECT_EQ(PoissonWeight(static_cast<uint32_t>(below * 0x1p32 - 1)), k);
    EXPECT_EQ(PoissonWeight(static_cast<uint32_t>(below * 0x1p32 + 1)), k + 1);
  }
}

TEST(Weights, ARowsWeightComesFromItsOwnCounter) {
  const Column exponential = ReplicateWeights(PB_EXPONENTIAL, 9, 5000, 70002);
  const Column poisson = ReplicateWeights(PB_POISSON, 9, 5000, 70002);
  for (size_t row = 0; row < 5000; row++) {
    const uint32_t word = pb_philox(9, row, 17500, 0).word[2];
    ASSERT_EQ(exponential[row], pb_exponential_weight(word));
    ASSERT_EQ(poisson[row], PoissonWeight(word));
  }
}

// A change here changes users' results: it needs a new PB_WEIGHT_STREAM_VERSION.
TEST(Weights, TheMultinomialStreamIsPinned) {
  std::vector<uint16_t> draws(6);
  pb_split_draws(1, 2565, 3, 0, 6, draws.data());
  EXPECT_EQ(draws, (std::vector<uint16_t>{512, 505, 494, 543, 506, 5}));
  const Column weights = ReplicateWeights(PB_MULTINOMIAL, 1, 2565, 3);
  Column counts(512);
  for (uint32_t draw = 0; draw < draws[1]; draw++)
    counts[pb_philox(1, 65536 + draw, 0, 1).word[3] >> 23]++;
  EXPECT_EQ(Column(weights.begin() + 512, weights.begin() + 1024), counts);
}

TEST(Weights, MultinomialWeightsAddUpToTheRows) {
  for (const size_t rows : {1, 2, 511, 512, 513, 4097, 30000}) {
    const Column weights = ReplicateWeights(PB_MULTINOMIAL, rows, rows, 5);
    EXPECT_EQ(std::accumulate(weights.begin(), weights.end(), 0.0), rows);
  }
}

// Pearson's test on each range's draws. The last range is short, and so is drawn by inversion.
TEST(Weights, RangesGetBinomialShares) {
  constexpr int kRows = 3 * 512 + 4;
  constexpr int kReplicates = 40000;
  std::vector<Column> seen(4, Column(kRows + 1));
  for (int replicate = 0; replicate < kReplicates; replicate++) {
    uint16_t draws[4];
    pb_split_draws(7, kRows, replicate, 0, 4, draws);
    for (int range = 0; range < 4; range++) seen[range][draws[range]]++;
  }
  for (int range = 0; range < 4; range++) {
    const double p = (range < 3 ? 512.0 : 4.0) / kRows;
    double statistic = 0;
    int cells = 0;
    for (int k = 0; k <= kRows; k++) {
      const double expected = kReplicates * std::exp(std::lgamma(kRows + 1) - std::lgamma(k + 1) -
                                                     std::lgamma(kRows - k + 1) + k * std::log(p) +
                                                     (kRows - k) * std::log1p(-p));
      if (expected < 10) continue;
      statistic += std::pow(seen[range][k] - expected, 2) / expected;
      cells++;
    }
    EXPECT_GT(cells, 10);
    EXPECT_LT(statistic, cells + 4 * std::sqrt(2.0 * cells)) << "range " << range;
  }
}

Cohort RareFlags() {
  Shape shape = {30000, 4, {0.3, 0.01, 0.0005, 0.0003}};
  shape.event_log_odds = -2.5;
  return MakeCohort(shape);
}

std::string LeastMemory(const Outcome &refused) {
  return std::to_string(std::stoi(refused.message.substr(refused.message.find("least ") + 6))) +
         "M";
}

TEST(Repeatability, ThreadsDoNotChangeTheBits) {
  const Cohort cohort = RareFlags();
  for (const char *scheme : {"exponential", "poisson", "multinomial"}) {
    const Outcome one =
        Estimate(cohort, {{"resample", scheme}, {"threads", "1"}, {"replicates", "150"}});
    for (const char *threads : {"2", "5"}) {
      EXPECT_TRUE(SameBits(
          one,
          Estimate(cohort, {{"resample", scheme}, {"threads", threads}, {"replicates", "150"}})));
    }
  }
}

TEST(Repeatability, TheLeastMemoryThatIsAcceptedStreamsAndGivesTheSameBits) {
  const Cohort cohort = MakeCohort({60000, 12, {0.001}});
  const Outcome refused = Estimate(cohort, {{"memory", "20M"}, {"replicates", "200"}});
  ASSERT_EQ(refused.status, PB_NO_RESOURCE);
  const Outcome streamed =
      Estimate(cohort, {{"memory", LeastMemory(refused)}, {"replicates", "200"}});
  ASSERT_TRUE(SameBits(streamed, Estimate(cohort, {{"replicates", "200"}})));
  EXPECT_TRUE(streamed.result->streamed);
}

const Settings kInvolvedRuns[] = {
    {{"cluster", "site"}, {"weights", "weight"}, {"estimand", "ato"}, {"resample", "multinomial"}},
    {{"trim", "0.15"}, {"frequency", "copies"}},
    {{"outcome", "gaps"}, {"missing-outcome", "weight"}, {"by", "group"}},
    {{"instrument", "offer"}, {"treatment", "uptake"}, {"outcome", "response"}},
};

TEST(Repeatability, ThreadsAndStreamingDoNotChangeTheBitsOfAnInvolvedRun) {
  Study study = {60000};
  study.normal_columns = 16;
  const Cohort cohort = MakeStudy(study);
  for (const Settings &involved : kInvolvedRuns) {
    SCOPED_TRACE(testing::PrintToString(involved));
    const auto run = [&](const Settings &resources) {
      return EstimateAll(cohort, With(With(involved, resources), {{"replicates", "8"}}));
    };
    const Outcome one = run({{"threads", "1"}});
    EXPECT_TRUE(SameBits(one, run({{"threads", "3"}})));
    Outcome streamed = run({{"memory", "1M"}});
    for (int refusals = 0; refusals < 3 && streamed.status == PB_NO_RESOURCE; refusals++)
      streamed = run({{"memory", LeastMemory(streamed)}});
    ASSERT_TRUE(SameBits(one, streamed));
    EXPECT_TRUE(streamed.result->streamed);
  }
}

TEST(Repeatability, MoreThan65535ReplicatesOnlyAddToTheFirst) {
  Shape shape = {120, 1};
  shape.binary = false;
  const Cohort cohort = MakeCohort(shape);
  const Column few = Estimate(cohort, {{"replicates", "7"}, {"resample", "poisson"}}).Replicates();
  const Column many =
      Estimate(cohort, {{"replicates", "66000"}, {"resample", "poisson"}}).Replicates();
  EXPECT_EQ(few, Column(many.data(), many.data() + few.size()));
  const reference::Estimates last =
      reference::estimate(cohort.ForReference(), ReplicateWeights(PB_POISSON, 1, 120, 65999));
  EXPECT_NEAR(many.back(), last.contrast(reference::AIPW_HT, reference::DIFFERENCE), 0.003);
}

TEST(Repeatability, EachOutcomeGetsTheResultThatItWouldAlone) {
  Cohort cohort = MakeCohort({6000, 4, {0.002}});
  Generator draw(6000, 2);
  cohort.extra["gaps"] =
      draw.Make([&](size_t i) { return i % 9 == 0 ? NAN : cohort.x[0][i] + draw.Normal(); });
  cohort.extra["rare"] = draw.Make([&](size_t) { return draw.Chance(0.02); });
  const Outcome all = Estimate(cohort, {{"outcome", "y,gaps,rare"}});
  ASSERT_EQ(all.status, PB_OK) << all.message;
  int64_t first = 0;
  for (const char *name : {"y", "gaps", "rare"}) {
    const Outcome alone = Estimate(cohort, {{"outcome", name}});
    for (int64_t k = 0; k < alone.result->effect_count; k++) {
      const pb_effect &expected = alone.result->effects[k];
      const pb_effect &effect = all.result->effects[first + k];
      EXPECT_STREQ(effect.outcome, name);
      EXPECT_EQ(effect.rows_used, expected.rows_used);
      EXPECT_NEAR(effect.estimate, expected.estimate, 1e-10);
      EXPECT_NEAR(effect.se / expected.se, 1, 1e-4);
    }
    first += alone.result->effect_count;
  }
  EXPECT_EQ(first, all.result->effect_count);
}

TEST(Repeatability, AnEstimatorGivesTheSameAloneAsWithTheOthers) {
  const Cohort cohort = MakeCohort({3000, 4, {0.003}});
  const Outcome all = Estimate(cohort);
  for (const char *estimator : {"crude", "ipw", "gformula"}) {
    const Outcome alone = Estimate(cohort, {{"estimator", estimator}});
    EXPECT_NEAR(alone.Effect(estimator).estimate, all.Effect(estimator).estimate, 1e-10);
    EXPECT_NEAR(alone.Effect(estimator).se_sandwich, all.Effect(estimator).se_sandwich, 1e-8);
    EXPECT_NEAR(alone.Effect(estimator).se / all.Effect(estimator).se, 1, 2e-3);
  }
}

}  // namespace
