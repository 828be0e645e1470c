// Exact linear and logistic regression. It works on predictors and never forms coefficients.
#ifndef PB_TESTS_REFERENCE_REGRESSION_H
#define PB_TESTS_REFERENCE_REGRESSION_H

#include <vector>

namespace reference {

using Vector = std::vector<double>;
using Columns = std::vector<Vector>;

// Rows of weight 0 are predicted but do not shape the fit.
struct Regression {
  bool binomial = false;
  Vector response;
  Vector weights;
  Columns basis;  // spans the columns that are not aliased; orthonormal under `weights`
  Vector predictor;

  Vector means() const;
  Vector weighted_residuals() const;
  bool completely_separated() const;
};

Regression regress(Columns design, const Vector &response, const Vector &weights, bool binomial);

double sum(const Vector &values);
double dot(const Vector &left, const Vector &right);
Vector times(Vector left, const Vector &right);
void add_multiple(Vector &target, double factor, const Vector &source);

}  // namespace reference

#endif
