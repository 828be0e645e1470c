// The studies of event times, their contrasts, and the memory that they need.
#include "host/effect/events/events.h"
#include "kernels/cpu/exit_span.h"

static const int64_t MOST_WORKING_BYTES = INT64_C(1) << 30;  // more would gain little

static void add_contrasts(pb_analysis *analysis, pb_study *rider) {
  static const struct {
    pb_scale scale;
    pb_measure measure;
  } scales[] = {{PB_DIFFERENCE, PB_RISK},
                {PB_RATIO, PB_RISK},
                {PB_RMST_DIFFERENCE, PB_RESTRICTED_MEAN},
                {PB_HAZARD_RATIO, PB_LOG_HAZARD}};
  const int arms = analysis->design->arm_count;
  rider->first_contrast = analysis->quantity_count;
  for (int weighting = 0; weighting < PB_EXIT_WEIGHTINGS; weighting++) {
    const pb_estimator estimator = weighting == PB_CRUDE_WEIGHTING ? PB_CRUDE : PB_IPW;
    for (int arm = PB_TREATED; pb_options_choose(analysis->options, estimator) && arm < arms;
         arm++) {
      for (size_t k = 0; k < sizeof scales / sizeof *scales; k++) {
        const int64_t control =
            rider->first_mean + pb_event_mean(arms, weighting, scales[k].measure, PB_CONTROL);
        analysis->quantities[analysis->quantity_count++] =
            (pb_quantity){PB_CONTRAST,
                          control + arm,
                          control,
                          scales[k].scale,
                          estimator,
                          arm,
                          .study = rider - analysis->studies};
      }
    }
  }
  rider->contrast_count = (int)(analysis->quantity_count - rider->first_contrast);
}

static const pb_study *find_leader(const pb_analysis *analysis, int64_t outcome, int group) {
  const pb_study *study = analysis->studies;
  while (study->outcome != analysis->design->outcomes[outcome].row_group ||
         study->job.group != group)
    study++;
  return study;
}

int64_t pb_plan_events(pb_analysis *analysis) {
  const pb_design *design = analysis->design;
  const int64_t count = design->outcome_count * design->group_count;
  pb_events *events = analysis->events = PB_NEW(&analysis->arena, pb_events, 1);
  pb_event_study *studies = PB_NEW(&analysis->arena, pb_event_study, count);
  if (analysis->arena.failed) return 0;
  *events = (pb_events){pb_choose_curve_times(analysis->options->horizon), count, studies,
                        analysis->mean_count};
  for (int64_t place = 0; place < count; place++) {
    const int64_t outcome = place / design->group_count;
    pb_study *rider = pb_add_rider(
        analysis, find_leader(analysis, outcome, (int)(place % design->group_count)), outcome);
    rider->place = place;
    rider->first_mean = events->mean_count;
    rider->mean_count = pb_event_mean(design->arm_count, PB_EXIT_WEIGHTINGS, 0, 0);
    events->mean_count += rider->mean_count;
    add_contrasts(analysis, rider);
    studies[place] =
        (pb_event_study){rider, .bins = {&design->timelines[outcome], .arms = design->arm_count}};
  }
  analysis->result->curve_length = events->times.count;
  analysis->result->curve_value_count =
      count * analysis->options->estimator_count * design->arm_count * events->times.count;
  return events->mean_count;
}

int64_t pb_event_sandwich_bytes(const pb_analysis *analysis, int64_t bins) {
  const pb_design *design = analysis->design;
  const int64_t contrasts = analysis->events->studies->rider->contrast_count;
  const int64_t columns =
      pb_has_event_gradients(analysis) ? design->arm_count * design->matrices[0].column_count : 0;
  return 8 * (bins * (contrasts + 2) +
              design->group_count * contrasts * (design->cluster_count + columns));
}

int64_t pb_exit_job_bytes(const pb_design *design, int64_t bins, int64_t bands) {
  return bins * (bands * PB_BAND * 8 + 4) + pb_span_rows(design->rows) * PB_SPAN_ROW_BYTES;
}

int64_t pb_exit_pass_bytes(const pb_design *design, int64_t bands) {
  return bands * pb_span_rows(design->rows) * PB_BAND * 4;
}

pb_event_bytes pb_budget_events(const pb_analysis *analysis, int threads) {
  const pb_design *design = analysis->design;
  pb_event_bytes bytes = {.fixed = analysis->rider_count *
                                   ((int64_t)sizeof(pb_study) + design->cluster_count +
                                    (int64_t)design->arm_count * PB_SCORE_BINS * 8)};
  if (!analysis->events) return bytes;
  const bool resamples = analysis->options->replicates > 0;
  const int64_t contrasts = pb_min(PB_BUNDLE_CONTRASTS, analysis->quantity_count);
  bytes.fixed += threads * contrasts * PB_BLOCK_ROWS * 8 +
                 2 * analysis->result->curve_value_count * (int64_t)sizeof(pb_curve_point);
  int64_t all_jobs = pb_exit_pass_bytes(design, PB_MOST_BANDS);
  for (int64_t k = 0; k < design->outcome_count; k++) {
    const int64_t exits = pb_exit_count(&design->timelines[k]) * pb_cell_count(design);
    const int64_t bins = pb_min(exits, design->rows);
    const int64_t sandwich = pb_event_sandwich_bytes(analysis, bins);
    const int64_t pass = pb_exit_job_bytes(design, bins, 1) + pb_exit_pass_bytes(design, 1);
    bytes.fixed += 4 * exits + bins * (4 + 8 * PB_BIN_SUMS) + 8 * design->timelines[k].knot_count;
    bytes.least = pb_max(bytes.least, pb_max(sandwich, resamples * pass));
    bytes.most += sandwich;
    all_jobs += pb_exit_job_bytes(design, bins, PB_MOST_BANDS) +
                (design->group_count - 1) * pb_exit_job_bytes(design, 0, 0);
  }
  bytes.most = pb_min(pb_max(bytes.most, resamples * all_jobs), MOST_WORKING_BYTES);
  bytes.most = pb_max(bytes.most, bytes.least);
  return bytes;
}
