#include "host/inference/replicates.h"

#include <stdlib.h>

#include "host/inference/normal.h"
#include "host/inference/working_scale.h"
#include "kernels/base/order.h"

double pb_working_replicate(const pb_evidence *evidence, int64_t replicate) {
  const double value = evidence->replicates[replicate * evidence->stride];
  if (!pb_is_ratio(evidence->scale) && isinf(value)) return NAN;
  return pb_to_working_scale(evidence->scale, value);
}

pb_sample pb_sample_sort(double *values, int64_t count) {
  int64_t kept = 0;
  for (int64_t b = 0; b < count; b++) {
    if (!isnan(values[b])) values[kept++] = values[b];
  }
  qsort(values, (size_t)kept, sizeof *values, pb_compare_doubles);
  return (pb_sample){values, kept};
}

double pb_sample_deviation(pb_sample sample) {
  const double *sorted = sample.sorted;
  const int64_t count = sample.count;
  if (count < 2) return NAN;
  const double range = sorted[count - 1] - sorted[0];
  if (range == 0 || !isfinite(range)) return range == 0 ? 0 : NAN;
  // In units of the range, so that no square overflows or vanishes.
  double mean = 0;
  for (int64_t b = 0; b < count; b++) mean += (sorted[b] - sorted[0]) / range;
  mean /= (double)count;
  double squares = 0;
  for (int64_t b = 0; b < count; b++) {
    const double deviation = (sorted[b] - sorted[0]) / range - mean;
    squares += deviation * deviation;
  }
  return range * sqrt(squares / (double)(count - 1));
}

double pb_sample_quantile(pb_sample sample, double share) {
  const double last = (double)sample.count;
  const double rank = (last + 1) * share;
  const double whole = floor(rank + 1e-9);
  const double part = rank - whole;
  if (!(whole >= 1 && rank <= last + 1e-9)) return NAN;
  const double *below = &sample.sorted[(int64_t)whole - 1];
  if (part <= 1e-9 || whole == last || isinf(below[0])) return below[0];
  return below[0] + part * (below[1] - below[0]);
}

double pb_sample_bca_share(pb_sample sample, double centre, double acceleration, double z) {
  double under = 0;
  for (int64_t b = 0; b < sample.count && sample.sorted[b] <= centre; b++) {
    under += sample.sorted[b] < centre ? 1 : 0.5;
  }
  const double bias = pb_normal_quantile(under / (double)sample.count);
  const double divisor = 1 - acceleration * (bias + z);
  return divisor > 0 ? pb_normal_probability(bias + (bias + z) / divisor) : NAN;
}
