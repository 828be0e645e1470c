#include "host/inference/bias.h"

#include <math.h>
#include <stddef.h>

#include "host/inference/normal.h"

enum { SEARCH_STEPS = 60, MOST_NEWTON_STEPS = 100 };

// The nodes reach this many times the controls' range, and hold all but 1e-6 of the posterior.
static const double reach = 1000;
static const double least_share = 1e-12;

// ---- The likelihood, with the mean profiled out ----

static void add_control(pb_bias_sums *sums, pb_null_estimate control, double centre, double sign) {
  const double weight = 1 / (sums->deviation * sums->deviation + control.error * control.error);
  const double y = control.value - centre;
  sums->weight += sign * weight;
  sums->first += sign * weight * y;
  sums->second += sign * weight * y * y;
  sums->log_weight += sign * log(weight);
}

static pb_bias_sums sums_at(const pb_null_estimate *controls, int64_t count, double centre,
                            double deviation) {
  pb_bias_sums sums = {.deviation = deviation};
  for (int64_t i = 0; i < count; i++) add_control(&sums, controls[i], centre, 1);
  return sums;
}

static double log_likelihood(pb_bias_sums sums) {
  return (sums.log_weight - sums.second + sums.first * sums.first / sums.weight) / 2;
}

// The likelihood may have several peaks, so a golden section starts beside the best node.
static pb_bias_sums find_peak(const pb_null_estimate *controls, int64_t count,
                              const pb_bias_model *model) {
  const pb_bias_sums *nodes = model->nodes;
  int best = 0;
  for (int k = 1; k < PB_BIAS_NODES - 1; k++) {
    if (log_likelihood(nodes[k]) > log_likelihood(nodes[best])) best = k;
  }
  double low = best > 0 ? nodes[best - 1].deviation : 0;
  double high = nodes[best + 1].deviation;
  for (int step = 0; step < SEARCH_STEPS; step++) {
    const double inset = (high - low) * (3 - sqrt(5)) / 2;
    const double left = log_likelihood(sums_at(controls, count, model->centre, low + inset));
    const double right = log_likelihood(sums_at(controls, count, model->centre, high - inset));
    // A tie within rounding goes to the left, so that a peak at 0 is found as 0.
    if (right > left + 1e-14 * fabs(left)) {
      low += inset;
    } else {
      high -= inset;
    }
  }
  return sums_at(controls, count, model->centre, low);
}

// The deviations are unit x sinh of evenly spaced midpoints: linear near 0, and then geometric.
void pb_fit_bias(const pb_null_estimate *controls, int64_t count, pb_bias_model *model) {
  double unit = INFINITY;
  double range = 0;
  model->centre = 0;
  for (int64_t i = 0; i < count; i++) model->centre += controls[i].value / (double)count;
  for (int64_t i = 0; i < count; i++) {
    unit = fmin(unit, controls[i].error);
    range = fmax(range, fabs(controls[i].value - model->centre) + controls[i].error);
  }
  const double step = asinh(reach * range / unit) / PB_BIAS_NODES;
  for (int k = 0; k < PB_BIAS_NODES; k++)
    model->nodes[k] = sums_at(controls, count, model->centre, unit * sinh((k + 0.5) * step));
  model->unit = unit;
  const pb_bias_sums peak = find_peak(controls, count, model);
  model->mean = model->centre + peak.first / peak.weight;
  model->deviation = peak.deviation;
}

// The mean of a folded normal distribution.
double pb_expected_absolute_bias(const pb_bias_model *model) {
  if (model->deviation == 0) return fabs(model->mean);
  const double z = model->mean / model->deviation;
  return model->deviation * sqrt(2 / M_PI) * exp(-z * z / 2) + model->mean * erf(z / M_SQRT2);
}

// ---- The bias of a further estimate ----

// Given the deviation, the mean is N(first / weight, 1 / weight). Integrating it out divides the
// likelihood by sqrt(weight), and a node's width is as sqrt(unit^2 + deviation^2).
void pb_forecast_bias(const pb_bias_model *model, const pb_null_estimate *left_out,
                      pb_bias_forecast *forecast) {
  struct pb_bias_component *all = forecast->components;
  double highest = -INFINITY;
  for (int k = 0; k < PB_BIAS_NODES; k++) {
    pb_bias_sums sums = model->nodes[k];
    if (left_out) add_control(&sums, *left_out, model->centre, -1);
    const double spread = sums.deviation * sums.deviation;
    all[k] = (struct pb_bias_component){
        log_likelihood(sums) + log((model->unit * model->unit + spread) / sums.weight) / 2,
        model->centre + sums.first / sums.weight, spread + 1 / sums.weight};
    highest = fmax(highest, all[k].share);
  }
  double total = 0;
  forecast->count = 0;
  for (int k = 0; k < PB_BIAS_NODES; k++) {
    all[k].share = exp(all[k].share - highest);
    if (!(all[k].share > least_share)) continue;
    total += all[k].share;
    all[forecast->count++] = all[k];
  }
  forecast->mean = 0;
  for (int k = 0; k < forecast->count; k++) {
    all[k].share /= total;
    forecast->mean += all[k].share * all[k].mean;
  }
}

// Newton's method on x = side x limit, kept between the components' own limits.
double pb_bias_limit(const pb_bias_forecast *forecast, double error, double tail, int side) {
  const struct pb_bias_component *all = forecast->components;
  const double critical = -pb_normal_quantile(tail);
  double low = INFINITY;
  double high = -INFINITY;
  double x = 0;
  for (int k = 0; k < forecast->count; k++) {
    const double own = side * all[k].mean + critical * sqrt(all[k].variance + error * error);
    low = fmin(low, own);
    high = fmax(high, own);
    x += all[k].share * own;
  }
  for (int step = 0; step < MOST_NEWTON_STEPS; step++) {
    double excess = -tail;
    double density = 0;
    for (int k = 0; k < forecast->count; k++) {
      const double spread = sqrt(all[k].variance + error * error);
      const double z = (x - side * all[k].mean) / spread;
      excess += all[k].share * pb_normal_probability(-z);
      density += all[k].share * exp(-z * z / 2) / (spread * sqrt(2 * M_PI));
    }
    if (fabs(excess) <= 1e-10 * tail) break;
    *(excess > 0 ? &low : &high) = x;
    x += excess / density;
    if (!(x > low && x < high)) x = (low + high) / 2;
  }
  return side * x;
}
