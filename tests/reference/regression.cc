#include "tests/reference/regression.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <utility>

namespace reference {

double sum(const Vector &values) {
  return std::accumulate(values.begin(), values.end(), 0.0);
}

double dot(const Vector &left, const Vector &right) {
  return std::transform_reduce(left.begin(), left.end(), right.begin(), 0.0);
}

Vector times(Vector left, const Vector &right) {
  std::transform(left.begin(), left.end(), right.begin(), left.begin(), std::multiplies<>());
  return left;
}

void add_multiple(Vector &target, double factor, const Vector &source) {
  std::transform(target.begin(), target.end(), source.begin(), target.begin(),
                 [factor](double value, double addend) { return value + factor * addend; });
}

namespace {

double norm(const Vector &column, const Vector &weights) {
  return std::sqrt(dot(times(column, weights), column));
}

// Modified Gram-Schmidt under `weights`. Leaves out each column whose remainder is no longer than
// its tolerance. A second sweep restores the orthogonality that nearly collinear columns lose.
Columns orthonormalise(Columns columns, const Vector &weights, const Vector &tolerances,
                       int sweeps) {
  Columns basis, weighted;
  for (size_t index = 0; index < columns.size(); index++) {
    Vector &column = columns[index];
    for (int sweep = 0; sweep < sweeps; sweep++) {
      for (size_t earlier = 0; earlier < basis.size(); earlier++) {
        add_multiple(column, -dot(weighted[earlier], column), basis[earlier]);
      }
    }
    const double length = norm(column, weights);
    if (length <= tolerances[index]) continue;
    for (double &value : column) value /= length;
    weighted.push_back(times(column, weights));
    basis.push_back(std::move(column));
  }
  return basis;
}

// 1e-9 of the column's spread, plus the rounding error that a constant column leaves.
double alias_tolerance(const Vector &column, const Vector &weights) {
  Vector centred = column;
  const double mean = dot(column, weights) / sum(weights);
  for (double &value : centred) value -= mean;
  return 1e-9 * norm(centred, weights) + 1e-14 * norm(column, weights);
}

// Q Q' r, the Newton step of the predictor when Q is orthonormal under the curvature.
Vector project(const Columns &basis, const Vector &residuals) {
  Vector step(residuals.size());
  for (const Vector &column : basis) add_multiple(step, dot(column, residuals), column);
  return step;
}

double log_loss(const Regression &fit, const Vector &step, double length) {
  double loss = 0;
  for (size_t row = 0; row < step.size(); row++) {
    if (fit.weights[row] == 0) continue;
    const double margin = (1 - 2 * fit.response[row]) * (fit.predictor[row] + length * step[row]);
    loss += fit.weights[row] * (std::max(margin, 0.0) + std::log1p(std::exp(-std::abs(margin))));
  }
  return loss;
}

Vector curvature(const Regression &fit) {
  Vector result = fit.weights;
  for (size_t row = 0; row < result.size(); row++) {
    const double odds = std::exp(-std::abs(fit.predictor[row]));
    result[row] *= odds / ((1 + odds) * (1 + odds));
  }
  return result;
}

// Newton's method with step halving. A separated row's predictor grows by about 1 a step, so the
// tight stop leaves it at its limit; a direction with no curvature left takes no more steps.
void maximise_likelihood(Regression &fit) {
  const Vector flat(fit.basis.size(), 1e-8);
  for (int iteration = 0; iteration < 500; iteration++) {
    const Vector residuals = fit.weighted_residuals();
    const Vector step = project(orthonormalise(fit.basis, curvature(fit), flat, 1), residuals);
    const double acceptable = log_loss(fit, step, 0) * (1 + 1e-11);
    double length = 1;
    while (log_loss(fit, step, length) > acceptable) length /= 2;
    add_multiple(fit.predictor, length, step);
    if (dot(step, residuals) <= 1e-13 * sum(fit.weights)) return;
  }
  throw std::runtime_error("the reference's logistic regression did not converge");
}

}  // namespace

Vector Regression::means() const {
  Vector result = predictor;
  if (!binomial) return result;
  for (double &value : result) value = 1 / (1 + std::exp(-value));
  return result;
}

Vector Regression::weighted_residuals() const {
  Vector residuals = response;
  add_multiple(residuals, -1, means());
  return times(residuals, weights);
}

bool Regression::completely_separated() const {
  for (size_t row = 0; row < weights.size(); row++) {
    if (weights[row] > 0 && (2 * response[row] - 1) * predictor[row] <= 0) return false;
  }
  return binomial;
}

Regression regress(Columns design, const Vector &response, const Vector &weights, bool binomial) {
  Regression fit{binomial, response, weights, {}, Vector(response.size())};
  if (sum(weights) == 0) {
    fit.predictor.assign(response.size(), NAN);
    return fit;
  }
  Vector tolerances;
  for (const Vector &column : design) tolerances.push_back(alias_tolerance(column, weights));
  fit.basis = orthonormalise(std::move(design), weights, tolerances, 2);
  if (binomial) {
    maximise_likelihood(fit);
  } else {
    fit.predictor = project(fit.basis, fit.weighted_residuals());
  }
  return fit;
}

}  // namespace reference
