// Whether the effect really varies: the doubly robust effect by quintile of its held-out
// prediction.
#include <stdlib.h>

#include "host/effect/cate/cate.h"
#include "host/inference/normal.h"
#include "host/inference/student.h"
#include "kernels/base/status.h"

// Each fold is ranked by a model of the others, so a chance pattern that two folds share is counted
// once in each. Under a constant effect that doubles the slope's variance, and adds less to each
// quintile's.
static const double SHARED_VARIANCE = 2;

enum { FEWEST_EVENTS = 5 * PB_QUINTILES };

typedef struct ranked {
  int fold;
  double effect;
  uint32_t lot;  // breaks ties
  int64_t patient;
} ranked;

// Over one quintile, by arm.
typedef struct totals {
  double target, predicted;
  double means[2];  // of g m
  double inverse[2], squares[2], residuals[2];
} totals;

typedef struct trial {
  pb_analysis *analysis;
  const pb_cross_fit *fit;
  double *target, *inverse;  // [the table's rows]: g and v, or 0 once trimmed
  uint8_t *quintiles;        // [patients]; PB_QUINTILES for one that takes no part
  totals totals[PB_QUINTILES];
  // [clusters][quintile]: sums of influence values, and whether there is any.
  double *cluster_sums;
  bool *holds_cluster;
} trial;

static void note_weights(void *context, const pb_row_batch *batch) {
  const trial *self = context;
  for (int64_t k = 0; k < batch->block_count; k++) {
    for (int64_t row = 0; row < batch->blocks[k]->rows; row++) {
      if (pb_job_values(batch, k, 0, PB_ROW_WEIGHT)[row] == 0) continue;
      const int64_t at = pb_table_row(batch->blocks[k], row);
      self->target[at] = pb_job_values(batch, k, 0, PB_ROW_TARGET)[row];
      self->inverse[at] = pb_job_values(batch, k, 0, PB_ROW_INVERSE)[row];
    }
  }
}

// ---- Quintiles ----

static int compare(const void *left, const void *right) {
  const ranked *a = left;
  const ranked *b = right;
  if (a->fold != b->fold) return a->fold - b->fold;
  if (a->effect != b->effect) return a->effect < b->effect ? -1 : 1;
  if (a->lot != b->lot) return a->lot < b->lot ? -1 : 1;
  return (a->patient > b->patient) - (a->patient < b->patient);
}

// Within each fold, since the folds' models differ in level, and each is high where its own fold's
// outcomes are low. The lots keep a file's order, such as by arm, out of the ties.
static void cut_quintiles(const trial *self, ranked *order) {
  const pb_patients *patients = &self->fit->patients;
  const double *effects = self->analysis->cate->held_out_effects;
  double weights[PB_MOST_FOLDS] = {0};
  int64_t count = 0;
  for (int64_t i = 0; i < patients->count; i++) {
    self->quintiles[i] = PB_QUINTILES;
    const int64_t row = patients->rows[i];
    if (self->target[row] == 0 && self->inverse[row] == 0) continue;
    const uint32_t lot = pb_philox(~self->analysis->options->seed, i, 0, PB_DRAW_ROW).word[0];
    order[count++] = (ranked){patients->folds[i], isnan(effects[i]) ? 0 : effects[i], lot, i};
    weights[patients->folds[i]] += patients->weights[i];
  }
  qsort(order, count, sizeof *order, compare);
  double before[PB_MOST_FOLDS] = {0};
  for (const ranked *each = order; each < order + count; each++) {
    const double weight = patients->weights[each->patient];
    const double place = (before[each->fold] + weight / 2) / weights[each->fold];
    self->quintiles[each->patient] = (uint8_t)fmin(PB_QUINTILES * place, PB_QUINTILES - 1);
    before[each->fold] += weight;
  }
}

// ---- Their effects ----

static double residual(const trial *self, int64_t i) {
  return self->fit->patients.y[i] - self->fit->held_out.means[self->fit->patients.arms[i]][i];
}

static void add_up(trial *self, pb_variation *variation) {
  const pb_patients *patients = &self->fit->patients;
  for (int64_t i = 0; i < patients->count; i++) {
    if (self->quintiles[i] == PB_QUINTILES) continue;
    totals *sums = &self->totals[self->quintiles[i]];
    const int arm = patients->arms[i];
    const double target = patients->weights[i] * self->target[patients->rows[i]];
    const double inverse = patients->weights[i] * self->inverse[patients->rows[i]];
    sums->target += target;
    sums->predicted += target * self->analysis->cate->held_out_effects[i];
    for (int each = 0; each < 2; each++)
      sums->means[each] += target * self->fit->held_out.means[each][i];
    sums->inverse[arm] += inverse;
    sums->squares[arm] += inverse * inverse;
    sums->residuals[arm] += inverse * residual(self, i);
    pb_side *side = &variation->quintiles[self->quintiles[i]].sides[arm];
    side->rows++;
    side->events += patients->y[i];
  }
}

// The mean under an arm is sum(g m) / sum(g) + sum(v (y - m)) / sum(v), as for aipw.
static double arm_mean(const totals *sums, int arm) {
  return sums->means[arm] / sums->target + sums->residuals[arm] / sums->inverse[arm];
}

static double influence_of(const trial *self, int64_t i) {
  const pb_patients *patients = &self->fit->patients;
  const totals *sums = &self->totals[self->quintiles[i]];
  double *const *means = self->fit->held_out.means;
  const int arm = patients->arms[i];
  const double predicted =
      means[1][i] - means[0][i] - (sums->means[1] - sums->means[0]) / sums->target;
  const double left = residual(self, i) - sums->residuals[arm] / sums->inverse[arm];
  return patients->weights[i] *
         (self->target[patients->rows[i]] * predicted / sums->target +
          (2 * arm - 1) * self->inverse[patients->rows[i]] * left / sums->inverse[arm]);
}

// A quintile's share in the least-squares slope.
static double leverage(int quintile) {
  return (quintile - 2) / 10.0;
}

// `variances` and `clusters` are [quintile], and then the slope's.
static void find_variances(const trial *self, double *variances, int64_t *clusters) {
  const pb_patients *patients = &self->fit->patients;
  const int64_t cluster_count = self->analysis->design->cluster_count;
  for (int64_t i = 0; i < patients->count; i++) {
    const int q = self->quintiles[i];
    if (q == PB_QUINTILES) continue;
    const double influence = influence_of(self, i);
    if (cluster_count > 0) {
      self->cluster_sums[patients->units[i] * PB_QUINTILES + q] += influence;
      self->holds_cluster[patients->units[i] * PB_QUINTILES + q] = true;
    } else {
      variances[q] += influence * influence;
      variances[PB_QUINTILES] += pow(leverage(q) * influence, 2);
    }
  }
  for (int64_t at = 0; at < cluster_count * PB_QUINTILES; at += PB_QUINTILES) {
    double slope = 0;
    for (int q = 0; q < PB_QUINTILES; q++) {
      variances[q] += pow(self->cluster_sums[at + q], 2);
      clusters[q] += self->holds_cluster[at + q];
      slope += leverage(q) * self->cluster_sums[at + q];
    }
    variances[PB_QUINTILES] += slope * slope;
  }
  clusters[PB_QUINTILES] = self->analysis->studies->tally.clusters;
  for (int q = 0; cluster_count > 0 && q <= PB_QUINTILES; q++)
    variances[q] *= (double)clusters[q] / (double)(clusters[q] - 1);
}

static pb_status infer_quintile(const trial *self, const totals *sums, double variance,
                                int64_t clusters, pb_quintile *out, pb_error *error) {
  const pb_analysis *analysis = self->analysis;
  pb_evidence evidence = {
      .clusters = clusters, .family = analysis->studies->job.recipe.family, .side_count = 2};
  for (int arm = 0; arm < 2; arm++) {
    out->sides[arm].effective_rows =
        pb_effective_rows((pb_weight_sums){sums->inverse[arm], sums->squares[arm]});
    evidence.sides[arm] = out->sides[arm];
  }
  out->predicted = sums->predicted / sums->target;
  out->effect = (pb_effect){.estimate = arm_mean(sums, PB_TREATED) - arm_mean(sums, PB_CONTROL),
                            .mean_treated = arm_mean(sums, PB_TREATED),
                            .mean_control = arm_mean(sums, PB_CONTROL),
                            .se_sandwich = sqrt(SHARED_VARIANCE * variance),
                            .rows_used = llround(out->sides[0].rows + out->sides[1].rows)};
  PB_TRY(pb_infer(&evidence, PB_NORMAL, analysis->options->level, &out->effect,
                  &analysis->result->arena, error));
  if (fmin(out->sides[0].rows, out->sides[1].rows) >= 2) return PB_OK;
  out->effect = (pb_effect){.estimate = NAN,
                            .se_sandwich = NAN,
                            .lower = NAN,
                            .upper = NAN,
                            .reason = "An arm has under two rows in this quintile.",
                            .rows_used = out->effect.rows_used};
  return PB_OK;
}

// ---- The test ----

static const char *why_no_test(const trial *self, const pb_variation *variation) {
  const pb_study *study = self->analysis->studies;
  for (int arm = 0; study->job.recipe.family == PB_BINOMIAL && arm < 2; arm++) {
    const pb_arm_report *report = &study->tally.arms[arm].report;
    if (pb_min(report->events, report->rows - report->events) < FEWEST_EVENTS)
      return "an arm has under 25 events or non-events";
  }
  if (isnan(variation->slope)) return "a quintile has no estimate";
  const double level = fabs(variation->quintiles[0].effect.mean_control) + study->tally.spread;
  return variation->se > 1e-12 * level ? NULL : "the outcome has no noise to judge it against";
}

static pb_status run_trial(trial *self, pb_variation *variation, pb_arena *arena, pb_error *error) {
  pb_analysis *analysis = self->analysis;
  const pb_design *design = analysis->design;
  self->target = PB_NEW(arena, double, design->rows);
  self->inverse = PB_NEW(arena, double, design->rows);
  self->quintiles = PB_NEW(arena, uint8_t, self->fit->patients.count);
  self->cluster_sums = PB_NEW(arena, double, design->cluster_count *PB_QUINTILES);
  self->holds_cluster = PB_NEW(arena, bool, design->cluster_count *PB_QUINTILES);
  ranked *order = PB_NEW(arena, ranked, self->fit->patients.count);
  if (arena->failed) return PB_OUT_OF_MEMORY(error);
  pb_job job = pb_case_job(analysis->studies->full);
  PB_TRY(pb_visit_rows(&analysis->cohort, pb_analysis_pass(analysis, PB_PASS_ROWS), &job, 1, 1,
                       note_weights, self, error));
  cut_quintiles(self, order);
  add_up(self, variation);
  double variances[PB_QUINTILES + 1] = {0};
  int64_t clusters[PB_QUINTILES + 1] = {0};
  find_variances(self, variances, clusters);
  for (int q = 0; q < PB_QUINTILES; q++) {
    pb_quintile *quintile = &variation->quintiles[q];
    PB_TRY(infer_quintile(self, &self->totals[q], variances[q], clusters[q], quintile, error));
    variation->slope += leverage(q) * quintile->effect.estimate;
  }
  variation->se = sqrt(SHARED_VARIANCE * variances[PB_QUINTILES]);
  variation->reason = why_no_test(self, variation);
  const double z = variation->slope / variation->se;
  const int64_t degrees = clusters[PB_QUINTILES] - 1;
  if (variation->reason) {
    variation->p = variation->se = NAN;
  } else {
    variation->p =
        degrees > 0 ? pb_student_upper_tail(z, (double)degrees) : pb_normal_probability(-z);
  }
  return PB_OK;
}

pb_status pb_test_variation(pb_analysis *analysis, pb_variation *variation, pb_error *error) {
  pb_arena arena = {0};
  trial self = {analysis, .fit = &analysis->cate->fit};
  const pb_status status = run_trial(&self, variation, &arena, error);
  pb_arena_free(&arena);
  return status;
}
