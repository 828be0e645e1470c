// The plain reference: one weighting at a time, in double, sharing no code with the product.
#ifndef PB_TESTS_REFERENCE_H
#define PB_TESTS_REFERENCE_H

#include <array>
#include <vector>

namespace reference {

enum Estimator { CRUDE, IPW, IPW_HT, GFORMULA, AIPW, AIPW_HT, ESTIMATORS };
enum Scale { DIFFERENCE, RATIO, ODDS_RATIO, SCALES };
enum Arm { CONTROL, TREATED, ARMS };

// Designs are row-major, [rows][columns], with the intercept as their first column.
struct Cohort {
  std::vector<double> treatment;  // [rows], 0 or 1
  std::vector<double> outcome;    // [rows]; NaN leaves the row out of every model and mean
  bool binomial = false;
  std::vector<double> propensity_design;
  // One outcome model for each arm uses `outcome_design`. One pooled model uses `pooled_design`
  // instead: the design with everyone's treatment set to 0, and to 1.
  std::vector<double> outcome_design;
  std::array<std::vector<double>, ARMS> pooled_design;
};

struct Estimates {
  std::array<std::array<double, ARMS>, ESTIMATORS> means;
  // An outcome model predicts all of its rows perfectly, as in an arm with no events.
  bool separated;

  // The difference, or the logarithm of the ratio or of the odds ratio.
  double contrast(int estimator, int scale) const;
};

// `weights` is [rows], or empty for all ones. An arm with no weight gives NaN.
Estimates estimate(const Cohort &cohort, const std::vector<double> &weights = {});

// Standard errors of `contrast` from the stacked estimating equations, with a numerical Jacobian.
// Costs rows x coefficients^2.
using Errors = std::array<std::array<double, SCALES>, ESTIMATORS>;
Errors sandwich(const Cohort &cohort);

}  // namespace reference

#endif
