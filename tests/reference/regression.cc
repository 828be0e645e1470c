#include "tests/reference/regression.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "kernels/base/clones.h"

namespace reference {
namespace {

// The tests spend most of their time in these two loops.

PB_CLONED double sum_of_products(size_t rows, const double *left, const double *right) {
  double total = 0;
#pragma omp simd reduction(+ : total)
  for (size_t row = 0; row < rows; row++) total += left[row] * right[row];
  return total;
}

PB_CLONED void add_products(size_t rows, double *target, double factor, const double *source) {
#pragma omp simd
  for (size_t row = 0; row < rows; row++) target[row] += factor * source[row];
}

}  // namespace

double sum(const Vector &values) {
  return std::accumulate(values.begin(), values.end(), 0.0);
}

double dot(const Vector &left, const Vector &right) {
  return sum_of_products(left.size(), left.data(), right.data());
}

Vector times(Vector left, const Vector &right) {
  std::transform(left.begin(), left.end(), right.begin(), left.begin(), std::multiplies<>());
  return left;
}

Vector minus(Vector left, const Vector &right) {
  add_multiple(left, -1, right);
  return left;
}

Vector indicator(Vector values, double level) {
  for (double &value : values) value = value == level;
  return values;
}

void append(Vector &target, const Vector &source) {
  target.insert(target.end(), source.begin(), source.end());
}

void add_multiple(Vector &target, double factor, const Vector &source) {
  add_products(target.size(), target.data(), factor, source.data());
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

// The normal density over its distribution function.
double mills(double margin) {
  if (margin < -30) return -margin;
  return std::exp(-margin * margin / 2) / std::sqrt(2 * M_PI) / mean_of(PROBIT, margin);
}

// For each row of a multinomial model, the logarithm of the sum of exp(predictor) over classes.
Vector log_totals(const Vector &predictor, size_t classes) {
  Vector totals(predictor.size() / classes);
  for (size_t row = 0; row < totals.size(); row++) {
    double most = predictor[row], total = 0;
    for (size_t at = row; at < predictor.size(); at += totals.size()) {
      most = std::max(most, predictor[at]);
    }
    for (size_t at = row; at < predictor.size(); at += totals.size()) {
      total += std::exp(predictor[at] - most);
    }
    totals[row] = most + std::log(total);
  }
  return totals;
}

// Never negative, so that a relative slack has a meaning.
double row_loss(Family family, double response, double predictor) {
  if (family == POISSON) {
    const double excess = response > 0 ? response * (std::log(response) - predictor - 1) : 0;
    return std::max(0.0, excess + std::exp(predictor));
  }
  const double margin = (1 - 2 * response) * predictor;
  if (family == PROBIT) return -std::log(mean_of(PROBIT, -margin));
  return std::max(margin, 0.0) + std::log1p(std::exp(-std::abs(margin)));
}

double log_loss(const Regression &fit, const Vector &step, double length) {
  Vector predictor = fit.predictor;
  add_multiple(predictor, length, step);
  const Vector totals = fit.family == MULTINOMIAL ? log_totals(predictor, fit.classes) : Vector();
  double loss = 0;
  for (size_t row = 0; row < step.size(); row++) {
    if (fit.weights[row] == 0) continue;
    loss += fit.weights[row] *
            (totals.empty() ? row_loss(fit.family, fit.response[row], predictor[row])
                            : fit.response[row] * (totals[row % totals.size()] - predictor[row]));
  }
  return loss;
}

Vector curvature(const Regression &fit) {
  if (fit.family == POISSON || fit.family == MULTINOMIAL) return times(fit.means(), fit.weights);
  Vector result = fit.weights;
  for (size_t row = 0; row < result.size(); row++) {
    if (fit.family == PROBIT) {
      const double margin = (2 * fit.response[row] - 1) * fit.predictor[row];
      result[row] *= mills(margin) * (mills(margin) + margin);
    } else {
      const double odds = std::exp(-std::abs(fit.predictor[row]));
      result[row] *= odds / ((1 + odds) * (1 + odds));
    }
  }
  return result;
}

// A multinomial Hessian is a covariance over each row's classes, so its directions are centred.
Columns directions(const Regression &fit) {
  Columns columns = fit.basis;
  if (fit.family != MULTINOMIAL) return columns;
  const Vector shares = fit.means();
  const size_t rows = shares.size() / fit.classes;
  for (Vector &column : columns) {
    for (size_t row = 0; row < rows; row++) {
      double centre = 0;
      for (size_t at = row; at < column.size(); at += rows) centre += shares[at] * column[at];
      for (size_t at = row; at < column.size(); at += rows) column[at] -= centre;
    }
  }
  return columns;
}

// Newton's method with step halving. A separated row's predictor grows by about 1 a step, so the
// tight stop leaves it at its limit; a direction with no curvature left takes no more steps.
void maximise_likelihood(Regression &fit) {
  const Vector flat(fit.basis.size(), 1e-8);
  for (int iteration = 0; iteration < 500; iteration++) {
    const Vector residuals = fit.weighted_residuals();
    const Vector step =
        project(orthonormalise(directions(fit), curvature(fit), flat, 1), residuals);
    const double acceptable = log_loss(fit, step, 0) * (1 + 1e-11);
    double length = 1;
    while (log_loss(fit, step, length) > acceptable) length /= 2;
    add_multiple(fit.predictor, length, step);
    if (dot(step, residuals) <= 1e-13 * sum(fit.weights)) return;
  }
  throw std::runtime_error("the reference's regression did not converge");
}

Columns basis_of(Columns design, const Vector &weights) {
  Vector tolerances;
  for (const Vector &column : design) tolerances.push_back(alias_tolerance(column, weights));
  return orthonormalise(std::move(design), weights, tolerances, 2);
}

}  // namespace

double mean_of(Family family, double predictor) {
  if (family == LINEAR) return predictor;
  if (family == PROBIT) return std::erfc(-predictor / std::sqrt(2.0)) / 2;
  if (family == POISSON) return std::exp(std::min(predictor, 300.0));
  return 1 / (1 + std::exp(-predictor));
}

Vector Regression::means() const {
  Vector result = predictor;
  if (family == MULTINOMIAL) {
    const Vector totals = log_totals(predictor, classes);
    for (size_t row = 0; row < result.size(); row++) {
      result[row] = std::exp(result[row] - totals[row % totals.size()]);
    }
  } else {
    for (double &value : result) value = mean_of(family, value);
  }
  return result;
}

Vector Regression::weighted_residuals() const {
  if (family != PROBIT) return times(minus(response, means()), weights);
  Vector residuals = weights;
  for (size_t row = 0; row < residuals.size(); row++) {
    const double sign = 2 * response[row] - 1;
    residuals[row] *= sign * mills(sign * predictor[row]);
  }
  return residuals;
}

bool Regression::completely_separated() const {
  for (size_t row = 0; row < weights.size(); row++) {
    if (weights[row] > 0 && (2 * response[row] - 1) * predictor[row] <= 0) return false;
  }
  return family == LOGISTIC;
}

Regression regress(Columns design, const Vector &response, const Vector &weights, Family family) {
  Regression fit{family, 1, response, weights, {}, Vector(response.size())};
  if (sum(weights) == 0) {
    fit.predictor.assign(response.size(), NAN);
    return fit;
  }
  fit.basis = basis_of(std::move(design), weights);
  if (family == LINEAR) {
    fit.predictor = project(fit.basis, fit.weighted_residuals());
  } else {
    maximise_likelihood(fit);
  }
  return fit;
}

Regression regress_multinomial(const Columns &design, const Vector &labels, size_t classes,
                               const Vector &weights) {
  if (classes < 2) throw std::invalid_argument("a multinomial model needs classes");
  const size_t rows = labels.size();
  Regression fit{MULTINOMIAL, classes, {}, {}, {}, Vector(classes * rows)};
  for (size_t label = 0; label < classes; label++) {
    append(fit.response, indicator(labels, label));
    append(fit.weights, weights);
  }
  for (const Vector &column : basis_of(design, weights)) {
    for (size_t label = 1; label < classes; label++) {
      std::copy(column.begin(), column.end(),
                &fit.basis.emplace_back(classes * rows)[label * rows]);
    }
  }
  maximise_likelihood(fit);
  return fit;
}

}  // namespace reference
