// Saturated models have closed forms: every adjusted estimator is direct standardisation.
#include "tests/reference/reference.h"

#include <gtest/gtest.h>

#include <cmath>
#include <functional>

namespace reference {
namespace {

using Terms = std::function<std::vector<double>(double stratum)>;

struct Cell {
  int rows, events;
};
using Strata = std::vector<std::array<Cell, ARMS>>;

const Strata ordinary = {
    {{{40, 8}, {10, 4}}}, {{{20, 5}, {20, 12}}}, {{{10, 6}, {30, 21}}}, {{{15, 3}, {5, 2}}}};

std::vector<double> indicators(double stratum) {
  return {1, 1.0 * (stratum == 1), 1.0 * (stratum == 2), 1.0 * (stratum == 3)};
}

void append(std::vector<double> &design, const std::vector<double> &row, double factor = 1) {
  for (double value : row) design.push_back(factor * value);
}

Cohort tabulate(const Strata &strata, const Terms &terms = indicators, bool pooled = false) {
  Cohort cohort;
  cohort.binomial = true;
  for (size_t stratum = 0; stratum < strata.size(); stratum++) {
    for (int arm : {CONTROL, TREATED}) {
      for (int row = 0; row < strata[stratum][arm].rows; row++) {
        cohort.treatment.push_back(arm);
        cohort.outcome.push_back(row < strata[stratum][arm].events);
        append(cohort.propensity_design, terms(stratum));
        append(cohort.outcome_design, terms(stratum));
        for (int assigned = 0; pooled && assigned < ARMS; assigned++) {
          append(cohort.pooled_design[assigned], terms(stratum));
          append(cohort.pooled_design[assigned], terms(stratum), assigned);
        }
      }
    }
  }
  return cohort;
}

double risk(const Cell &cell) {
  return 1.0 * cell.events / cell.rows;
}

double standardised(const Strata &strata, int arm) {
  double total = 0, rows = 0;
  for (const auto &cells : strata) {
    total += (cells[CONTROL].rows + cells[TREATED].rows) * risk(cells[arm]);
    rows += cells[CONTROL].rows + cells[TREATED].rows;
  }
  return total / rows;
}

// The efficient influence function's variance: within cells, and of the effect between strata.
double standardised_error(const Strata &strata) {
  const double effect = standardised(strata, TREATED) - standardised(strata, CONTROL);
  double total = 0, rows = 0;
  for (const auto &cells : strata) {
    const double size = cells[CONTROL].rows + cells[TREATED].rows;
    for (const Cell &cell : cells) total += size * size * risk(cell) * (1 - risk(cell)) / cell.rows;
    total += size * std::pow(risk(cells[TREATED]) - risk(cells[CONTROL]) - effect, 2);
    rows += size;
  }
  return std::sqrt(total) / rows;
}

void expect_means(const Estimates &result, const Strata &strata) {
  for (int estimator = IPW; estimator < ESTIMATORS; estimator++) {
    for (int arm : {CONTROL, TREATED}) {
      EXPECT_NEAR(result.means[estimator][arm], standardised(strata, arm), 1e-8) << estimator;
    }
  }
}

void expect_standardisation(const Cohort &cohort, const Strata &strata) {
  expect_means(estimate(cohort), strata);
  EXPECT_FALSE(estimate(cohort).separated);
  const Errors errors = sandwich(cohort);
  for (int estimator = IPW; estimator < ESTIMATORS; estimator++) {
    EXPECT_NEAR(errors[estimator][DIFFERENCE], standardised_error(strata), 1e-7) << estimator;
  }
}

TEST(Reference, SaturatedModelsStandardise) {
  for (bool pooled : {false, true}) {
    Cohort cohort = tabulate(ordinary, indicators, pooled);
    expect_standardisation(cohort, ordinary);
    cohort.binomial = false;
    expect_standardisation(cohort, ordinary);
  }
}

TEST(Reference, CrudeErrorsAreThoseOfATwoByTwoTable) {
  const Cohort cohort = tabulate(ordinary);  // 39 of 65 treated, 22 of 85 controls
  EXPECT_NEAR(estimate(cohort).contrast(CRUDE, ODDS_RATIO), std::log(39.0 * 63 / 26 / 22), 1e-12);
  const auto errors = sandwich(cohort)[CRUDE];
  EXPECT_NEAR(errors[RATIO], std::sqrt(1. / 39 - 1. / 65 + 1. / 22 - 1. / 85), 1e-8);
  EXPECT_NEAR(errors[ODDS_RATIO], std::sqrt(1. / 39 + 1. / 26 + 1. / 22 + 1. / 63), 1e-8);
}

TEST(Reference, KeepsACubicInYearAndSetsAliasedColumnsAside) {
  const Terms cubic = [](double stratum) {
    const double year = 1990 + 10 * stratum;
    return std::vector<double>{1, 0.1, year, 3 * year - 7, year * year, year * year * year, 0};
  };
  expect_standardisation(tabulate(ordinary, cubic), ordinary);
}

TEST(Reference, SeparatedRowsTakeTheirLimit) {
  Strata strata = ordinary;
  strata[3][TREATED].events = 0;
  strata[1][CONTROL].events = strata[1][CONTROL].rows;
  expect_standardisation(tabulate(strata), strata);
}

TEST(Reference, ReportsCompleteSeparation) {
  Strata strata = ordinary;
  for (auto &cells : strata) cells[TREATED].events = 0;
  const Estimates result = estimate(tabulate(strata));
  EXPECT_TRUE(result.separated);
  expect_means(result, strata);
}

TEST(Reference, WeightsCountRowsAndMissingOutcomesDropThem) {
  Cohort cohort = tabulate(ordinary);
  std::vector<double> weights(cohort.outcome.size(), 1);
  weights[0] = 3;  // the first 8 rows are events, the next 32 are not
  weights[10] = 0;
  cohort.outcome[11] = NAN;
  Strata strata = ordinary;
  strata[0][CONTROL] = {40, 10};
  expect_means(estimate(cohort, weights), strata);
}

// Without saturation the estimators differ, and each row's influence is d(estimate)/d(weight).
TEST(Reference, SandwichEqualsTheInfinitesimalJackknife) {
  const Cohort cohort = tabulate(ordinary, [](double stratum) {
    return std::vector<double>{1, stratum};
  });
  std::array<double, ESTIMATORS> variance{};
  for (size_t row = 0; row < cohort.outcome.size(); row++) {
    std::vector<double> more(cohort.outcome.size(), 1), less = more;
    more[row] += 1e-3;
    less[row] -= 1e-3;
    const Estimates above = estimate(cohort, more), below = estimate(cohort, less);
    for (int estimator = 0; estimator < ESTIMATORS; estimator++) {
      const double change = above.contrast(estimator, RATIO) - below.contrast(estimator, RATIO);
      variance[estimator] += std::pow(change / 2e-3, 2);
    }
  }
  const Errors errors = sandwich(cohort);
  for (int estimator = 0; estimator < ESTIMATORS; estimator++) {
    EXPECT_NEAR(errors[estimator][RATIO], std::sqrt(variance[estimator]), 1e-7) << estimator;
  }
}

}  // namespace
}  // namespace reference
