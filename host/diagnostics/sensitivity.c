#include "host/diagnostics/sensitivity.h"

// The fixed parts come first, then the free ones by bin. MOMENT is about the centre.
enum { WEIGHT, MOMENT, FIELDS };

// On each side of the centre. A binary outcome has one value on each.
static int64_t side_bins(pb_family family) {
  return family == PB_BINOMIAL ? 1 : 32 * PB_BINS_PER_OCTAVE;
}

pb_outcome_axis pb_outcome_axis_for(pb_family family, const pb_profile *outcome, double mean) {
  const double reach = fmax(fabs(outcome->high - mean), fabs(outcome->low - mean));
  // The profile's ends leave out the zeros, which may lie beyond them.
  return (pb_outcome_axis){family, mean, fmax(outcome->has_zeros ? fabs(mean) : 0, reach)};
}

int64_t pb_sensitivity_size(pb_family family) {
  return (1 + 2 * side_bins(family)) * FIELDS;
}

void pb_sensitivity_add(pb_outcome_axis axis, const pb_row_batch *batch, int64_t block, int64_t job,
                        int arm, double *sums) {
  const pb_block *rows = batch->blocks[block];
  const double *outcomes = pb_block_outcome(rows, batch->jobs[job].response);
  const double *targets = pb_job_values(batch, block, job, PB_ROW_TARGET);
  const double *inverses = pb_job_values(batch, block, job, PB_ROW_INVERSE);
  const int64_t side = side_bins(axis.family);
  const int64_t end = pb_arm_start(batch, block, job, arm + 1);
  double fixed_sums[FIELDS] = {0};
  for (int64_t row = pb_arm_start(batch, block, job, arm); row < end; row++) {
    const double weight =
        pb_final_weight(batch, block, job, row) * pb_block_field(rows, PB_FIELD_TIME, row, 1);
    if (weight == 0 || isnan(outcomes[row])) continue;
    const double fixed = weight * (targets[row] / inverses[row]);
    const double offset = outcomes[row] - axis.centre;
    const int64_t outward = pb_octave_bin(fabs(offset), 0x1p-32 * axis.reach, side);
    double *bin = sums + (offset < 0 ? side - outward : side + 1 + outward) * FIELDS;
    fixed_sums[WEIGHT] += fixed;
    fixed_sums[MOMENT] += fixed * offset;
    bin[WEIGHT] += weight - fixed;
    bin[MOMENT] += (weight - fixed) * offset;
  }
  for (int field = 0; field < FIELDS; field++) sums[field] += fixed_sums[field];
}

// The highest mean for a `direction` of 1, and the lowest for -1. Bins take Gamma from that end
// inwards, for as long as that moves the mean outwards.
static double extreme_mean(pb_outcome_axis axis, const double *sums, double gamma, int direction) {
  const int64_t bins = 2 * side_bins(axis.family);
  double weight = sums[WEIGHT];
  double moment = sums[MOMENT];
  for (int64_t k = 1; k <= bins; k++) {
    weight += sums[k * FIELDS + WEIGHT] / gamma;
    moment += sums[k * FIELDS + MOMENT] / gamma;
  }
  for (int64_t k = 1; k <= bins; k++) {
    const double *bin = sums + (direction > 0 ? bins + 1 - k : k) * FIELDS;
    if (direction * (bin[MOMENT] * weight - moment * bin[WEIGHT]) <= 0) continue;
    weight += (gamma - 1 / gamma) * bin[WEIGHT];
    moment += (gamma - 1 / gamma) * bin[MOMENT];
  }
  return axis.centre + moment / weight;
}

// By bisection of its logarithm.
static double find_tipping(const pb_outcome_axis *axes, const double *sums, int arm) {
  const double *own = sums + arm * pb_sensitivity_size(axes->family);
  const int sign = axes[arm].centre > axes[PB_CONTROL].centre ? 1 : -1;
  if (axes[arm].centre == axes[PB_CONTROL].centre) return 1;
  double low = 1;
  double high = INFINITY;
  for (double gamma = PB_LARGEST_GAMMA; high > low * (1 + 1e-9) && low < PB_LARGEST_GAMMA;) {
    const double nearest = extreme_mean(axes[arm], own, gamma, -sign) -
                           extreme_mean(axes[PB_CONTROL], sums, gamma, sign);
    *(sign * nearest > 0 ? &low : &high) = gamma;
    gamma = sqrt(low * high);
  }
  return high;
}

void pb_sensitivity_finish(const pb_outcome_axis *axes, const double *sums, int arms, double unit,
                           pb_sensitivity *out) {
  for (int arm = 0; arm < arms; arm++) {
    const double *own = sums + arm * pb_sensitivity_size(axes->family);
    for (int k = 0; k < PB_GAMMAS; k++) {
      out[arm].means[k] = (pb_range){unit * extreme_mean(axes[arm], own, pb_gammas[k], -1),
                                     unit * extreme_mean(axes[arm], own, pb_gammas[k], 1)};
    }
    out[arm].tipping_gamma = arm == PB_CONTROL ? NAN : find_tipping(axes, sums, arm);
  }
}
