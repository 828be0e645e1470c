// The standard normal distribution.
#ifndef PB_INFERENCE_NORMAL_H
#define PB_INFERENCE_NORMAL_H

double pb_normal_probability(double x);

// Infinite at 0 and 1.
double pb_normal_quantile(double probability);

#endif
