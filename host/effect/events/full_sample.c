// The bins that the rows fall in, and the full sample's curves.
#include "host/effect/events/events.h"
#include "host/text/plain_locale.h"
#include "kernels/base/status.h"

// ---- Bins ----

static void mark_exits(void *context, const pb_block *const *blocks, int64_t count) {
  const pb_analysis *analysis = context;
  const pb_events *events = analysis->events;
#pragma omp parallel for schedule(dynamic) num_threads(analysis->cohort.budget.threads)
  for (int64_t k = 0; k < events->count; k++) {
    const pb_bins *bins = &events->studies[k].bins;
    const pb_study *rider = events->studies[k].rider;
    for (int64_t i = 0; i < count * bins->arms; i++) {
      const pb_block *block = blocks[i / bins->arms];
      const int arm = (int)(i % bins->arms);
      const int cell = rider->job.group * bins->arms + arm;
      const double *exits = pb_block_outcome(block, rider->outcome);
      int32_t *marks = bins->bin_of + arm * pb_exit_count(bins->timeline);
      for (int64_t row = pb_cell_start(block, cell); row < pb_cell_start(block, cell + 1); row++) {
        if (!isnan(exits[row])) marks[(int64_t)exits[row]] = 1;
      }
    }
  }
}

static void number_bins(pb_event_study *study, pb_arena *arena) {
  pb_bins *bins = &study->bins;
  const int64_t exits = pb_exit_count(bins->timeline);
  int32_t count = 0;
  for (int64_t i = 0; i < bins->arms * exits; i++) {
    bins->bin_of[i] = bins->bin_of[i] ? count++ : PB_NO_BIN;
    bins->starts[i / exits + 1] = count;
  }
  study->sums = PB_NEW(arena, double, (int64_t)count *PB_BIN_SUMS);
  bins->exits = PB_NEW(arena, int32_t, count);
  for (int64_t i = 0; bins->exits && i < bins->arms * exits; i++) {
    if (bins->bin_of[i] != PB_NO_BIN) bins->exits[bins->bin_of[i]] = (int32_t)(i % exits);
  }
}

pb_status pb_find_bins(pb_analysis *analysis, pb_error *error) {
  const pb_events *events = analysis->events;
  if (!events) return PB_OK;
  const pb_event_study *end = events->studies + events->count;
  for (pb_event_study *study = events->studies; study < end; study++) {
    study->bins.bin_of =
        PB_NEW(&analysis->arena, int32_t, pb_exit_count(study->bins.timeline) * study->bins.arms);
  }
  if (analysis->arena.failed) return PB_OUT_OF_MEMORY(error);
  PB_TRY(pb_cohort_sweep(&analysis->cohort,
                         &(pb_sweep_plan){.visit = mark_exits, .context = analysis}, error));
  for (pb_event_study *study = events->studies; study < end; study++) {
    const int64_t marks = study->bins.arms * pb_exit_count(study->bins.timeline);
    PB_TRY(pb_team_overlay(pb_row_team(analysis->options), study->bins.bin_of,
                           marks * (int64_t)sizeof(int32_t), error));
    number_bins(study, &analysis->arena);
  }
  return analysis->arena.failed ? PB_OUT_OF_MEMORY(error) : PB_OK;
}

void pb_add_to_bins(const pb_event_study *study, const pb_row_batch *batch, int64_t block,
                    int64_t job) {
  const pb_exit_job binning = pb_event_job(study);
  const pb_block *rows = batch->blocks[block];
  const double *exits = pb_block_outcome(rows, binning.response);
  const double *weights = pb_job_values(batch, block, job, PB_ROW_WEIGHT);
  const double *inverses = pb_job_values(batch, block, job, PB_ROW_INVERSE);
  for (int arm = 0; arm < study->bins.arms; arm++) {
    const int64_t end = pb_arm_start(batch, block, job, arm + 1);
    for (int64_t row = pb_arm_start(batch, block, job, arm); row < end; row++) {
      const int64_t bin = pb_exit_bin(&binning, arm, exits[row]);
      if (bin == PB_NO_BIN || weights[row] == 0) continue;
      double *sums = study->sums + bin * PB_BIN_SUMS;
      sums[PB_CRUDE_WEIGHTING] += weights[row];
      sums[PB_INVERSE_WEIGHTING] += weights[row] * inverses[row];
      sums[PB_BIN_ROWS] += pb_block_field(rows, PB_FIELD_FREQUENCY, row, 1);
    }
  }
}

// ---- Curves ----

static int64_t rows_in(const pb_event_study *study, int64_t bin) {
  return llround(study->sums[bin * PB_BIN_SUMS + PB_BIN_ROWS]);
}

// Those who are censored at a point's own time are still at risk there.
static void count_exits(const pb_event_study *study, int arm, const pb_curve_times *times,
                        pb_curve_point *points) {
  const pb_bins *bins = &study->bins;
  pb_arm_tally *tally = &study->rider->tally.arms[arm];
  pb_curve_point point = {.at_risk = tally->report.rows};
  int64_t bin = bins->starts[arm];
  for (int k = 0; k < times->count; k++) {
    point.time = times->of[k];
    const int32_t end = pb_exit(
        pb_knot_at(bins->timeline->knots, bins->timeline->knot_count, point.time), PB_CENSORED);
    for (; bin < bins->starts[arm + 1] && bins->exits[bin] < end; bin++) {
      point.exits[pb_exit_cause(bins->exits[bin])] += rows_in(study, bin);
      point.at_risk -= rows_in(study, bin);
    }
    points[k] = point;
  }
  tally->report.events = point.exits[PB_EVENT];
  tally->report.rarest = tally->report.rows;
  tally->unfinished = point.exits[PB_CENSORED];
}

static pb_status refuse_arm(const pb_analysis *analysis, const pb_event_study *study, int arm,
                            const char *fault, const char *advice, pb_error *error) {
  const pb_design *design = analysis->design;
  char group[256] = "";
  if (design->group_levels) {
    (void)snprintf(group, sizeof group, " in the subgroup '%.100s' = %.100s", analysis->options->by,
                   design->group_levels[study->rider->job.group]);
  }
  return PB_FAIL(error, PB_NOT_ESTIMABLE, "no row with '%s' = %s%s %s the outcome '%s'; %s",
                 design->treatment, design->arm_levels[arm], group, fault,
                 design->outcomes[study->rider->outcome].name, advice);
}

// A curve that has not reached its end is unknown after the last row is censored.
static void forget_unknown(const pb_analysis *analysis, const pb_event_study *study, int arm,
                           pb_curve_point *points) {
  const pb_bins *bins = &study->bins;
  int64_t bin = bins->starts[arm + 1] - 1;
  while (bin >= bins->starts[arm] && rows_in(study, bin) == 0) bin--;
  const int last = analysis->events->times.count - 1;
  if (points[last].at_risk > 0 || bin < bins->starts[arm]) return;
  if (pb_exit_cause(bins->exits[bin]) != PB_CENSORED) return;
  double *means = analysis->means + study->rider->first_mean;
  for (int weighting = 0; weighting < PB_EXIT_WEIGHTINGS; weighting++) {
    for (int k = last; k >= 0 && points[k].at_risk == 0; k--) points[k].risk[weighting] = NAN;
    means[pb_event_mean(bins->arms, weighting, PB_RISK, arm)] = NAN;
    means[pb_event_mean(bins->arms, weighting, PB_RESTRICTED_MEAN, arm)] = NAN;
  }
}

// The arm whose short follow-up leaves the study no risks to compare, or PB_EVERY_ARM.
static int find_short_arm(const pb_event_study *study, int64_t length) {
  if (!pb_reaches_horizon(study->curves, length)) return PB_CONTROL;
  for (int arm = PB_TREATED; arm < study->bins.arms; arm++) {
    if (pb_reaches_horizon(study->curves + arm * length, length)) return PB_EVERY_ARM;
  }
  return PB_TREATED;
}

// A horizon that suits none of the outcomes in question is a mistake, often of units.
static pb_status check_horizon(const pb_analysis *analysis, pb_error *error) {
  const pb_events *events = analysis->events;
  const int64_t length = events->times.count;
  const pb_event_study *first = NULL;
  for (int64_t k = events->count - 1; k >= 0; k--) {
    if (analysis->design->outcomes[events->studies[k].rider->outcome].is_control) continue;
    first = &events->studies[k];
    if (find_short_arm(first, length) == PB_EVERY_ARM) return PB_OK;
  }
  if (!first) return PB_OK;
  const int arm = find_short_arm(first, length);
  const double reach = pb_curve_reach(first->curves + arm * length, length);
  char advice[256] = "its risk there is unknown, so check that --horizon is in the units of --time";
  if (reach > 0) {
    PB_IN_PLAIN_LOCALE(
        (void)snprintf(advice, sizeof advice,
                       "its risk there is unknown, so lower --horizon to %.10g or less", reach));
  }
  return refuse_arm(analysis, first, arm, "is followed as far as the horizon for", advice, error);
}

static void trace_study(const pb_analysis *analysis, const pb_event_study *study) {
  const pb_curve_times *times = &analysis->events->times;
  const int arms = study->bins.arms;
  for (int arm = 0; arm < arms; arm++) {
    pb_curve_point *points = study->curves + (int64_t)arm * times->count;
    pb_trace trace = {0};
    // The second starts where the first ended, and so reaches the last digit.
    for (int round = 0; round < 2; round++)
      pb_trace_arm(&study->bins, arm, times, study->sums, PB_BIN_SUMS, &trace);
    count_exits(study, arm, times, points);
    for (int weighting = 0; weighting < PB_EXIT_WEIGHTINGS; weighting++) {
      for (int k = 0; k < times->count; k++) points[k].risk[weighting] = trace.risks[k][weighting];
      for (int measure = 0; measure < PB_MEASURES; measure++) {
        analysis->means[study->rider->first_mean + pb_event_mean(arms, weighting, measure, arm)] =
            trace.measures[measure][weighting];
      }
    }
    forget_unknown(analysis, study, arm, points);
  }
}

pb_status pb_estimate_events(pb_analysis *analysis, pb_error *error) {
  const pb_events *events = analysis->events;
  if (!events) return PB_OK;
  const int arms = analysis->design->arm_count;
  const int64_t length = events->times.count;
  for (pb_event_study *study = events->studies; study < events->studies + events->count; study++) {
    PB_TRY(pb_team_add(pb_row_team(analysis->options), study->sums,
                       pb_bin_count(&study->bins) * PB_BIN_SUMS, error));
    study->curves = PB_NEW(&analysis->result->arena, pb_curve_point, length * arms);
    if (!study->curves) return PB_OUT_OF_MEMORY(error);
  }
#pragma omp parallel for schedule(dynamic) num_threads(analysis->cohort.budget.threads)
  for (int64_t k = 0; k < events->count; k++) trace_study(analysis, &events->studies[k]);
  for (int64_t i = 0; i < events->count * arms; i++) {
    const pb_event_study *study = &events->studies[i / arms];
    if (study->rider->tally.arms[i % arms].report.rows > 0) continue;
    return refuse_arm(analysis, study, (int)(i % arms), "is left by --trim for", "lower --trim",
                      error);
  }
  PB_TRY(check_horizon(analysis, error));
  return pb_find_event_errors(analysis, error);
}
