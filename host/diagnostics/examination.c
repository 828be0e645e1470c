#include "host/diagnostics/examination.h"

#include <omp.h>

#include "host/diagnostics/verdict.h"
#include "host/diagnostics/weights.h"

// Where a diagnosis's sums are. Threads share out the first two parts by block. The others are
// bins, and each arm's have one thread.
typedef struct layout {
  int64_t distance;  // [arms][pb_distance_size], after balance's
  int64_t weights;   // [arms][pb_weights_size]
  int64_t overlap;   // [arms - 1][2][pb_overlap_size]
  int64_t size;
} layout;

static layout lay_out(const pb_design *design) {
  const int64_t arms = design->arm_count;
  layout at = {.distance = arms * pb_balance_size(design)};
  at.weights = at.distance + arms * pb_distance_size(design);
  at.overlap = at.weights + arms * pb_weights_size();
  at.size = at.overlap + 2 * (arms - 1) * pb_overlap_size();
  return at;
}

static int64_t partial_size(const pb_design *design) {
  return pb_round_up(pb_max(lay_out(design).weights, pb_profile_size(design)), PB_SHEET_LANES);
}

static bool has_distance(const pb_design *design) {
  return design->arm_count > 1 && design->covariate_count > 0;
}

// 0 unless the estimates are weighted against confounding of the treatment itself.
static int64_t outcome_size(const pb_examination *self, const pb_subject *subject) {
  const pb_options *options = self->options;
  if (options->is_blind || options->instrument || options->time ||
      !pb_options_need_propensity(options))
    return 0;
  return pb_sensitivity_size(self->design->outcomes[subject->outcome].family);
}

static int64_t count_sums(const pb_examination *self) {
  int64_t count = self->diagnosis_count * lay_out(self->design).size;
  for (int64_t i = 0; i < self->subject_count; i++)
    count += self->design->arm_count * outcome_size(self, &self->subjects[i]);
  return count;
}

int64_t pb_examination_bytes(const pb_examination *self, int threads) {
  const pb_design *design = self->design;
  const int64_t covariates = design->covariate_count;
  const int64_t findings =
      design->arm_count * (covariates * (int64_t)(sizeof(pb_arm_summary) + sizeof(pb_balance)) +
                           (int64_t)sizeof(pb_comparison));
  const int64_t doubles =
      count_sums(self) + 3 * pb_profile_size(design) + threads * partial_size(design);
  const int64_t floats =
      covariates * pb_frequency_count(design) + threads * pb_distance_scratch_size(design);
  return 8 * doubles + 4 * floats + self->diagnosis_count * findings;
}

void pb_examination_open(pb_examination *self, int threads, pb_arena *arena) {
  const pb_design *design = self->design;
  const int64_t frequencies = pb_frequency_count(design);
  self->threads = threads;
  self->columns = pb_map_columns(design, arena);
  self->profile_sums = PB_NEW(arena, double, pb_profile_size(design));
  self->profiles = PB_NEW(arena, pb_profile, design->covariate_count + design->outcome_count);
  self->features =
      (pb_features){frequencies, PB_NEW(arena, float, design->covariate_count *frequencies)};
  self->sum_count = count_sums(self);
  self->sums = PB_NEW(arena, double, self->sum_count);
  self->firsts = PB_NEW(arena, const pb_subject *, self->diagnosis_count);
  self->partials = PB_NEW(arena, double, partial_size(design) * threads);
  self->scratch = PB_NEW(arena, float, pb_distance_scratch_size(design) * threads);
  if (arena->failed) return;
  pb_profile_clear(design, self->profile_sums);
  double *next = self->sums + self->diagnosis_count * lay_out(design).size;
  for (pb_subject *each = self->subjects; each < self->subjects + self->subject_count; each++) {
    if (!self->firsts[each->diagnosis]) self->firsts[each->diagnosis] = each;
    each->outcome_sums = outcome_size(self, each) > 0 ? next : NULL;
    next += design->arm_count * outcome_size(self, each);
  }
}

// ---- The sweeps. Blocks are merged in order, so the bits do not depend on the threads. ----

static double *own_partial(const pb_examination *self) {
  return self->partials + omp_get_thread_num() * partial_size(self->design);
}

void pb_examine_profile(void *context, const pb_block *const *blocks, int64_t count) {
  const pb_examination *self = context;
#pragma omp parallel for ordered schedule(dynamic) num_threads(self->threads) if (count > 1)
  for (int64_t block = 0; block < count; block++) {
    double *partial = own_partial(self);
    pb_profile_clear(self->design, partial);
    pb_profile_add(&self->columns, blocks[block], partial);
#pragma omp ordered
    pb_profile_merge(self->design, partial, self->profile_sums);
  }
}

void pb_examination_prepare(pb_examination *self) {
  pb_profile_finish(self->design, self->profile_sums, self->profiles);
  pb_draw_frequencies(self->design, self->profiles, self->options->seed, &self->features);
}

static bool is_in_batch(const pb_subject *subject, const pb_row_batch *batch) {
  return subject->job >= batch->first_job && subject->job < batch->end_job;
}

static void add_bins(const pb_examination *self, const pb_row_batch *batch,
                     const pb_subject *subject, int arm) {
  const layout at = lay_out(self->design);
  double *sums = self->sums + subject->diagnosis * at.size;
  for (int64_t block = 0; block < batch->block_count; block++) {
    if (subject->outcome_sums) {
      pb_sensitivity_add(subject->outcomes[arm], batch, block, subject->job, arm,
                         subject->outcome_sums + arm * outcome_size(self, subject));
    }
    if (subject != self->firsts[subject->diagnosis]) continue;
    pb_weights_add(batch, block, subject->job, arm, sums + at.weights + arm * pb_weights_size());
    for (int other = PB_TREATED; other < self->design->arm_count; other++) {
      if (arm != PB_CONTROL && arm != other) continue;
      const int64_t side = 2 * (other - 1) + (arm == other);
      pb_overlap_add(subject->scores[other], batch, block, subject->job, arm,
                     sums + at.overlap + side * pb_overlap_size());
    }
  }
}

static void sum_block(const pb_examination *self, const pb_row_batch *batch, int64_t block,
                      int64_t job, double *partial) {
  const pb_design *design = self->design;
  const layout at = lay_out(design);
  float *scratch = self->scratch + omp_get_thread_num() * pb_distance_scratch_size(design);
  memset(partial, 0, at.weights * sizeof *partial);
  pb_sheet sheet;
  for (int arm = 0; arm < design->arm_count; arm++) {
    const int64_t end = pb_arm_start(batch, block, job, arm + 1);
    for (int64_t row = pb_arm_start(batch, block, job, arm); row < end; row += PB_SHEET_ROWS) {
      pb_sheet_start(&sheet, batch->blocks[block], row, end);
      pb_sheet_weigh(&sheet, batch, block, job);
      pb_balance_add(&self->columns, self->profiles, &sheet,
                     partial + arm * pb_balance_size(design));
      if (!has_distance(design)) continue;
      pb_distance_add(&self->columns, self->profiles, &self->features, &sheet, scratch,
                      partial + at.distance + arm * pb_distance_size(design));
    }
  }
}

void pb_examine_batch(const pb_examination *self, const pb_row_batch *batch) {
  const int arms = self->design->arm_count;
  const layout at = lay_out(self->design);
#pragma omp for schedule(dynamic) nowait
  for (int64_t task = 0; task < (self->has_scores ? self->subject_count * arms : 0); task++) {
    const pb_subject *subject = &self->subjects[task / arms];
    if (is_in_batch(subject, batch)) add_bins(self, batch, subject, (int)(task % arms));
  }
  int64_t first = 0;
  while (first < self->diagnosis_count && self->firsts[first]->job < batch->first_job) first++;
  int64_t end = first;
  while (end < self->diagnosis_count && is_in_batch(self->firsts[end], batch)) end++;
#pragma omp for ordered schedule(dynamic)
  for (int64_t task = first * batch->block_count; task < end * batch->block_count; task++) {
    const int64_t diagnosis = task / batch->block_count;
    double *partial = own_partial(self);
    sum_block(self, batch, task % batch->block_count, self->firsts[diagnosis]->job, partial);
#pragma omp ordered
    for (int64_t i = 0; i < at.weights; i++) self->sums[diagnosis * at.size + i] += partial[i];
  }
}

// ---- Findings ----

static void finish_comparison(const pb_examination *self, int64_t diagnosis, int arm,
                              pb_comparison *comparison) {
  const pb_design *design = self->design;
  const layout at = lay_out(design);
  const double *sums = self->sums + diagnosis * at.size;
  const double *features[2] = {sums + at.distance,
                               sums + at.distance + arm * pb_distance_size(design)};
  const pb_arm_mass masses[2] = {pb_balance_mass(design, sums, PB_CONTROL),
                                 pb_balance_mass(design, sums, arm)};
  for (int k = 0; has_distance(design) && k <= self->has_scores; k++)
    pb_distance_finish(self->features.count, features, masses, k, comparison);
  if (!self->has_scores) return;
  pb_overlap_finish(self->firsts[diagnosis]->scores[arm],
                    sums + at.overlap + 2 * pb_overlap_size() * (arm - 1), comparison);
}

static void finish_diagnosis(const pb_examination *self, int64_t index, pb_result *result) {
  const pb_design *design = self->design;
  const int arms = design->arm_count;
  const layout at = lay_out(design);
  const double *sums = self->sums + index * at.size;
  pb_diagnosis *diagnosis = &result->diagnoses[index];
  *diagnosis = (pb_diagnosis){
      .report = self->firsts[index] - self->subjects,
      .states = PB_NEW(&result->arena, pb_covariate_state, design->covariate_count),
      .summaries = PB_NEW(&result->arena, pb_arm_summary, design->covariate_count * arms),
      .comparisons = PB_NEW(&result->arena, pb_comparison, arms - 1)};
  for (int arm = PB_TREATED; !result->arena.failed && arm < arms; arm++) {
    pb_comparison *comparison = &diagnosis->comparisons[arm - 1];
    *comparison = pb_blank_comparison(PB_NEW(&result->arena, pb_balance, design->covariate_count));
    finish_comparison(self, index, arm, comparison);
  }
  if (result->arena.failed) return;
  pb_balance_finish(design, self->profiles, sums, self->options->estimand, self->has_scores,
                    diagnosis);
  for (int arm = 0; arm < arms; arm++) {
    diagnosis->weights[arm] = self->has_scores
                                  ? pb_weights_finish(sums + at.weights + arm * pb_weights_size(),
                                                      pb_balance_mass(design, sums, arm))
                                  : (pb_weight_spread){NAN, NAN, NAN};
  }
  diagnosis->verdict = pb_find_verdict(result, diagnosis);
}

void pb_examination_finish(const pb_examination *self, pb_result *result) {
  const int arms = self->design->arm_count;
  result->frequency_count = self->features.count;
  result->diagnosis_count = self->diagnosis_count;
  result->diagnoses = PB_NEW(&result->arena, pb_diagnosis, self->diagnosis_count);
  for (int64_t i = 0; !result->arena.failed && i < self->diagnosis_count; i++)
    finish_diagnosis(self, i, result);
  for (int64_t i = 0; i < self->subject_count; i++) {
    const pb_subject *subject = &self->subjects[i];
    result->outcomes[i].diagnosis = subject->diagnosis;
    if (!subject->outcome_sums) continue;
    pb_sensitivity *bounds = PB_NEW(&result->arena, pb_sensitivity, arms);
    if (bounds)
      pb_sensitivity_finish(subject->outcomes, subject->outcome_sums, arms, subject->unit, bounds);
    result->outcomes[i].appraisal.sensitivity = bounds;
  }
}
