#include "host/effect/tally.h"

#include "kernels/base/status.h"

typedef struct job_rows {
  const pb_job *job;
  const pb_block *block;
  const double *values[PB_ROW_INFLUENCE];
} job_rows;

// By the probability of treatment; with more than two arms, of the row's own.
static int score_bin(const job_rows *rows, int arm, int64_t row) {
  const pb_recipe *recipe = &rows->job->recipe;
  double log_odds = rows->values[PB_ROW_SCORE][row];
  if (recipe->arms > 2 || recipe->link == PB_PROBIT) {
    const double own = rows->values[PB_ROW_OWN_CHANCE][row];
    log_odds = log(own / (1 - own)) * (recipe->arms == 2 && arm == PB_CONTROL ? -1 : 1);
  }
  const double position = log_odds * PB_BINS_PER_LOGIT + 0.5 * PB_SCORE_BINS;
  if (!(position > 0)) return 0;
  return position < PB_SCORE_BINS ? (int)position : PB_SCORE_BINS - 1;
}

static void add_weight(pb_weight_sums *sums, double weight, double frequency) {
  sums->sum += weight;
  sums->squares += weight * weight / frequency;
}

static void add_scores(pb_tally *tally, const job_rows *rows, int arm, int64_t row,
                       double frequency) {
  const pb_recipe *recipe = &rows->job->recipe;
  pb_arm_tally *own = &tally->arms[arm];
  const double least = rows->values[PB_ROW_LEAST_CHANCE][row];
  const double target = rows->values[PB_ROW_WEIGHT][row] * rows->values[PB_ROW_TARGET][row];
  own->histogram[score_bin(rows, arm, row)] += frequency;
  if (least < recipe->clip * (1 - 1e-14)) own->report.rows_clipped += (int64_t)frequency;
  tally->target += target;
  if (least >= PB_NEGLIGIBLE || target == 0) return;
  tally->lonely += target;
  if (!pb_is_tilted(recipe->estimand)) own->report.rows_without_counterpart += (int64_t)frequency;
}

static void add_row(pb_tally *tally, const job_rows *rows, int arm, int64_t row) {
  pb_arm_tally *own = &tally->arms[arm];
  const double frequency = pb_block_field(rows->block, PB_FIELD_FREQUENCY, row, 1);
  const double weight = rows->values[PB_ROW_WEIGHT][row];
  const int64_t response = rows->job->response;
  if (pb_is_missing(rows->block, rows->job->mask == PB_SHARED_ROWS ? response : rows->job->mask,
                    row))
    return;
  if (weight == 0) {
    own->report.rows_trimmed += (int64_t)frequency;
    return;
  }
  if (tally->holds_cluster) tally->holds_cluster[pb_block_unit(rows->block, row)] = true;
  add_scores(tally, rows, arm, row, frequency);
  if (rows->values[PB_ROW_SEEN][row] == 0) {
    own->report.rows_censored += (int64_t)frequency;
    return;
  }
  const double y = response == PB_NO_OUTCOME ? 0 : pb_block_outcome(rows->block, response)[row];
  const double time = frequency * pb_block_field(rows->block, PB_FIELD_TIME, row, 1);
  own->report.rows += (int64_t)frequency;
  own->report.person_time += time;
  own->events += time * y;
  for (int k = 0; k < PB_USUAL_VALUES; k++) own->unusual[k] += y != tally->usual[k] ? frequency : 0;
  tally->spread += weight * (y - own->centre) * (y - own->centre);
  add_weight(&own->plain, weight, frequency);
  add_weight(&own->inverse,
             weight * rows->values[PB_ROW_INVERSE][row] * rows->values[PB_ROW_SEEN][row],
             frequency);
}

void pb_tally_rows(pb_tally *tally, const pb_job *own, const pb_row_batch *batch, int64_t block,
                   int64_t job) {
  job_rows rows = {own, batch->blocks[block], {NULL}};
  for (int value = 0; value < PB_ROW_INFLUENCE; value++)
    rows.values[value] = pb_job_values(batch, block, job, value);
  for (int arm = 0; arm < batch->pass->arms; arm++) {
    const int64_t end = pb_arm_start(batch, block, job, arm + 1);
    for (int64_t row = pb_arm_start(batch, block, job, arm); row < end; row++)
      add_row(tally, &rows, arm, row);
  }
}

static void add_weights(pb_weight_sums *sums, pb_weight_sums other) {
  *sums = (pb_weight_sums){sums->sum + other.sum, sums->squares + other.squares};
}

static void merge_arms(void *into, const void *from) {
  pb_arm_tally *arm = into;
  const pb_arm_tally *other = from;
  arm->report.rows += other->report.rows;
  arm->report.rows_trimmed += other->report.rows_trimmed;
  arm->report.rows_clipped += other->report.rows_clipped;
  arm->report.rows_censored += other->report.rows_censored;
  arm->report.rows_without_counterpart += other->report.rows_without_counterpart;
  arm->report.person_time += other->report.person_time;
  arm->events += other->events;
  for (int k = 0; k < PB_USUAL_VALUES; k++) arm->unusual[k] += other->unusual[k];
  add_weights(&arm->plain, other->plain);
  add_weights(&arm->inverse, other->inverse);
}

pb_status pb_share_tally(pb_tally *tally, const pb_design *design, pb_member *member,
                         pb_error *error) {
  for (pb_arm_tally *arm = tally->arms; arm < tally->arms + design->arm_count; arm++) {
    double *histogram = arm->histogram;
    PB_TRY(pb_team_add(member, histogram, PB_SCORE_BINS, error));
    PB_TRY(pb_team_merge(member, arm, 1, sizeof *arm, merge_arms, error));
    arm->histogram = histogram;
  }
  double *sums[] = {&tally->target, &tally->lonely, &tally->spread};
  for (size_t i = 0; i < sizeof sums / sizeof *sums; i++)
    PB_TRY(pb_team_add(member, sums[i], 1, error));
  return pb_team_overlay(member, tally->holds_cluster, design->cluster_count, error);
}

static double score_percentile(const double *histogram, double rows, double percent) {
  if (rows * fmin(percent, 100 - percent) <= 100) return NAN;
  double left = rows * percent / 100;
  int bin = 0;
  while (bin < PB_SCORE_BINS - 1 && histogram[bin] < left) left -= histogram[bin++];
  const double position = bin + left / histogram[bin];
  return 1 / (1 + exp((0.5 * PB_SCORE_BINS - position) / PB_BINS_PER_LOGIT));
}

void pb_finish_tally(pb_tally *tally, int arms, pb_family family, double time_unit) {
  double weight = 0;
  for (pb_arm_tally *arm = tally->arms; arm < tally->arms + arms; arm++) {
    pb_arm_report *report = &arm->report;
    weight += arm->plain.sum;
    report->events = family == PB_GAUSSIAN ? 0 : llround(fmin(arm->events, 0x1p62));
    report->person_time *= time_unit;
    report->rarest = report->rows;
    for (int k = 0; k < PB_USUAL_VALUES; k++) {
      if (arm->unusual[k] > 0) report->rarest = pb_min(report->rarest, (int64_t)arm->unusual[k]);
    }
    report->effective_rows = pb_effective_rows(arm->inverse);
    for (int k = 0; k < PB_PERCENTILES; k++) {
      report->score_percentiles[k] = score_percentile(
          arm->histogram, (double)(report->rows + report->rows_censored), pb_percentile_points[k]);
    }
  }
  tally->spread = sqrt(tally->spread / weight);
}
