#include "tests/reference/reference.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "tests/reference/regression.h"

namespace reference {
namespace {

// The rows with an outcome, and the models fitted to them.
struct Analysis {
  Vector treatment, outcome, weights;
  // The propensity model, then one outcome model for each arm or a pooled one. The pooled model
  // has every row twice, as a control and then as treated.
  std::vector<Regression> models;

  size_t rows() const { return outcome.size(); }
  bool pooled() const { return models.size() == 2; }
};

Vector used_values(const Cohort &cohort, const Vector &matrix, size_t column = 0) {
  const size_t rows = cohort.outcome.size(), width = matrix.size() / rows;
  Vector values;
  for (size_t row = 0; row < rows; row++) {
    if (!std::isnan(cohort.outcome[row])) values.push_back(matrix.at(row * width + column));
  }
  return values;
}

Columns used_columns(const Cohort &cohort, const Vector &matrix) {
  Columns columns(matrix.size() / cohort.outcome.size());
  for (size_t column = 0; column < columns.size(); column++) {
    columns[column] = used_values(cohort, matrix, column);
  }
  return columns;
}

Vector joined(Vector first, const Vector &second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Vector arm_weights(const Analysis &analysis, int arm) {
  Vector weights = analysis.weights;
  for (size_t row = 0; row < weights.size(); row++) weights[row] *= analysis.treatment[row] == arm;
  return weights;
}

Regression fit_pooled(const Cohort &cohort, const Analysis &analysis) {
  Columns design = used_columns(cohort, cohort.pooled_design[CONTROL]);
  for (size_t column = 0; column < design.size(); column++) {
    design[column] =
        joined(design[column], used_values(cohort, cohort.pooled_design[TREATED], column));
  }
  return regress(design, joined(analysis.outcome, analysis.outcome),
                 joined(arm_weights(analysis, CONTROL), arm_weights(analysis, TREATED)),
                 cohort.binomial);
}

Analysis analyse(const Cohort &cohort, const Vector &weights) {
  Analysis analysis;
  analysis.treatment = used_values(cohort, cohort.treatment);
  analysis.outcome = used_values(cohort, cohort.outcome);
  analysis.weights = weights.empty() ? Vector(analysis.rows(), 1) : used_values(cohort, weights);
  analysis.models.push_back(regress(used_columns(cohort, cohort.propensity_design),
                                    analysis.treatment, analysis.weights, true));
  if (!cohort.pooled_design[CONTROL].empty()) {
    analysis.models.push_back(fit_pooled(cohort, analysis));
    return analysis;
  }
  for (int arm : {CONTROL, TREATED}) {
    analysis.models.push_back(regress(used_columns(cohort, cohort.outcome_design), analysis.outcome,
                                      arm_weights(analysis, arm), cohort.binomial));
  }
  return analysis;
}

// Every estimator solves sum(weight * (numerator - denominator * mean)) = 0. That of AIPW is the
// mean residual, to which the g-formula is added afterwards.
struct Equation {
  Vector numerator, denominator;

  double solve(const Vector &weights) const {
    return dot(numerator, weights) / dot(denominator, weights);
  }
};

std::array<Equation, ESTIMATORS> equations(const Analysis &analysis, int arm) {
  const Vector fitted = analysis.models[analysis.pooled() ? 1 : 1 + arm].means();
  const size_t first = analysis.pooled() ? arm * analysis.rows() : 0;
  std::array<Equation, ESTIMATORS> result;
  for (size_t row = 0; row < analysis.rows(); row++) {
    const double member = analysis.treatment[row] == arm && analysis.weights[row] > 0;
    const double log_odds = (arm == TREATED ? 1 : -1) * analysis.models[0].predictor[row];
    const double inverse = member != 0 ? 1 + std::exp(-log_odds) : 0;
    const double outcome = analysis.outcome[row], prediction = fitted[first + row];
    const double terms[ESTIMATORS][2] = {
        {member * outcome, member},
        {inverse * outcome, inverse},
        {inverse * outcome, 1},
        {prediction, 1},
        {inverse * (outcome - prediction), inverse},
        {prediction + inverse * (outcome - prediction), 1},
    };
    for (int estimator = 0; estimator < ESTIMATORS; estimator++) {
      result[estimator].numerator.push_back(terms[estimator][0]);
      result[estimator].denominator.push_back(terms[estimator][1]);
    }
  }
  return result;
}

Estimates summarise(const Analysis &analysis) {
  Estimates result{};
  for (int arm : {CONTROL, TREATED}) {
    const auto all = equations(analysis, arm);
    for (int estimator = 0; estimator < ESTIMATORS; estimator++) {
      result.means[estimator][arm] = all[estimator].solve(analysis.weights);
    }
    result.means[AIPW][arm] += result.means[GFORMULA][arm];
  }
  result.separated = std::any_of(analysis.models.begin() + 1, analysis.models.end(),
                                 [](const Regression &fit) { return fit.completely_separated(); });
  return result;
}

// ---- The sandwich ----

// All estimating functions, [equations][rows]: each model's scores, then each arm's estimators.
// `parameters` holds, in the same order, offsets from the fitted coefficients and the means.
Columns stack(Analysis analysis, const Vector &parameters) {
  Columns functions;
  for (Regression &model : analysis.models) {
    const double scale = std::sqrt(sum(model.weights));  // gives each column a mean square of 1
    for (size_t column = 0; column < model.basis.size(); column++) {
      add_multiple(model.predictor, scale * parameters[functions.size() + column],
                   model.basis[column]);
    }
    const Vector residuals = model.weighted_residuals();
    for (const Vector &column : model.basis) {
      Vector &score = functions.emplace_back(analysis.rows());
      for (size_t row = 0; row < column.size(); row++) {
        score[row % score.size()] += scale * column[row] * residuals[row];
      }
    }
  }
  for (int arm : {CONTROL, TREATED}) {
    for (Equation &equation : equations(analysis, arm)) {
      add_multiple(equation.numerator, -parameters[functions.size()], equation.denominator);
      functions.push_back(equation.numerator);
    }
  }
  return functions;
}

Vector fitted_parameters(const Analysis &analysis) {
  Vector parameters;
  for (const Regression &model : analysis.models) {
    parameters.resize(parameters.size() + model.basis.size());
  }
  for (int arm : {CONTROL, TREATED}) {
    for (const Equation &equation : equations(analysis, arm)) {
      parameters.push_back(equation.solve(analysis.weights));
    }
  }
  return parameters;
}

// Minus the Jacobian of the summed functions, [equations][parameters], by central differences.
Columns bread(const Analysis &analysis, const Vector &parameters) {
  Columns matrix(parameters.size(), Vector(parameters.size()));
  for (size_t column = 0; column < parameters.size(); column++) {
    const double step = 1e-5 * std::max(1.0, std::abs(parameters[column]));
    for (double sign : {-1.0, 1.0}) {
      Vector moved = parameters;
      moved[column] += sign * step;
      const Columns functions = stack(analysis, moved);
      for (size_t row = 0; row < matrix.size(); row++) {
        matrix[row][column] -= sign * sum(functions[row]) / (2 * step);
      }
    }
    matrix[column][column] += 1e-9 * analysis.rows();  // separation leaves flat directions
  }
  return matrix;
}

// Gauss-Jordan. The matrix is block triangular with positive definite blocks, so needs no pivots.
Columns solve(Columns matrix, Columns right) {
  for (size_t pivot = 0; pivot < matrix.size(); pivot++) {
    const double diagonal = matrix[pivot][pivot];
    for (double &value : matrix[pivot]) value /= diagonal;
    for (double &value : right[pivot]) value /= diagonal;
    for (size_t row = 0; row < matrix.size(); row++) {
      if (row == pivot) continue;
      add_multiple(right[row], -matrix[row][pivot], right[pivot]);
      add_multiple(matrix[row], -matrix[row][pivot], matrix[pivot]);
    }
  }
  return right;
}

// The scale's transform of one arm's mean, and its derivative.
std::pair<double, double> transform(double mean, int scale) {
  if (scale == DIFFERENCE) return {mean, 1};
  if (scale == RATIO) return {std::log(mean), 1 / mean};
  return {std::log(mean / (1 - mean)), 1 / (mean * (1 - mean))};
}

}  // namespace

double Estimates::contrast(int estimator, int scale) const {
  return transform(means[estimator][TREATED], scale).first -
         transform(means[estimator][CONTROL], scale).first;
}

Estimates estimate(const Cohort &cohort, const std::vector<double> &weights) {
  return summarise(analyse(cohort, weights));
}

Errors sandwich(const Cohort &cohort) {
  const Analysis analysis = analyse(cohort, {});
  const Estimates estimates = summarise(analysis);
  const Vector parameters = fitted_parameters(analysis);
  Columns influence = solve(bread(analysis, parameters), stack(analysis, parameters));
  const auto of_mean = [&](int estimator, int arm) -> Vector & {
    return influence[influence.size() - size_t{ESTIMATORS} * (ARMS - arm) + estimator];
  };
  for (int arm : {CONTROL, TREATED}) add_multiple(of_mean(AIPW, arm), 1, of_mean(GFORMULA, arm));

  Errors errors{};
  for (int estimator = 0; estimator < ESTIMATORS; estimator++) {
    for (int scale = 0; scale < SCALES; scale++) {
      Vector of_contrast(analysis.rows());
      for (int arm : {CONTROL, TREATED}) {
        const double slope = transform(estimates.means[estimator][arm], scale).second;
        add_multiple(of_contrast, arm == TREATED ? slope : -slope, of_mean(estimator, arm));
      }
      errors[estimator][scale] = std::sqrt(dot(of_contrast, of_contrast));
    }
  }
  return errors;
}

}  // namespace reference
