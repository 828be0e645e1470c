// The bias of a design, from estimates whose true value is 0 (Schuemie and others, 2014 and 2018):
// estimate_i ~ N(mean, deviation^2 + error_i^2).
#ifndef PB_INFERENCE_BIAS_H
#define PB_INFERENCE_BIAS_H

#include <stdint.h>

enum { PB_BIAS_NODES = 384 };

typedef struct pb_null_estimate {
  double value;
  double error;  // positive
} pb_null_estimate;

// With w = 1 / (deviation^2 + error^2) and y = value - centre: the sums of w, w y, w y^2 and log w.
typedef struct pb_bias_sums {
  double deviation;
  double weight, first, second, log_weight;
} pb_bias_sums;

typedef struct pb_bias_model {
  double mean, deviation;  // by maximum likelihood
  double centre, unit;     // of the values, and of the nodes
  pb_bias_sums nodes[PB_BIAS_NODES];
} pb_bias_model;

// The bias of a further estimate, under flat priors on the mean and the deviation: a mixture of
// normal distributions, which allows for how little a few controls tell of either.
typedef struct pb_bias_forecast {
  double mean;
  int count;
  struct pb_bias_component {
    double share, mean, variance;
  } components[PB_BIAS_NODES];
} pb_bias_forecast;

// `count` is at least 5.
void pb_fit_bias(const pb_null_estimate *controls, int64_t count, pb_bias_model *model);

// E|bias| at the maximum of the likelihood.
double pb_expected_absolute_bias(const pb_bias_model *model);

// `left_out` is one of the model's controls, or NULL.
void pb_forecast_bias(const pb_bias_model *model, const pb_null_estimate *left_out,
                      pb_bias_forecast *forecast);

// The value that the bias plus a sampling error of that size passes with probability `tail`:
// upwards if `side` is 1, and downwards if it is -1.
double pb_bias_limit(const pb_bias_forecast *forecast, double error, double tail, int side);

#endif
