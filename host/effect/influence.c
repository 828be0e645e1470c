// Sandwich errors, from one row pass that gives each row's influence on every mean.
#include "host/effect/influence.h"

#include "kernels/base/status.h"

enum { CHUNK = 512 };

typedef struct sandwich {
  pb_analysis *analysis;
  pb_form *forms;                 // [quantities]; empty where one is undefined
  pb_influence_moments *moments;  // [quantities]
  double *cluster_sums;           // [means][clusters], or NULL
} sandwich;

void pb_add_moments(const pb_form *form, const double *const *vectors, const double *copies,
                    int64_t first, int64_t end, pb_influence_moments *sums) {
  for (; first < end; first += CHUNK) {
    const int64_t count = pb_min(CHUNK, end - first);
    double influence[CHUNK] = {0};
    for (int k = 0; k < form->count; k++) {
      if (vectors[k]) pb_add_scaled(count, form->terms[k].slope, vectors[k] + first, influence);
    }
    double squares[CHUNK];
    for (int64_t i = 0; i < count; i++) squares[i] = influence[i] * influence[i];
    for (int64_t i = 0; copies && i < count; i++) {
      squares[i] /= copies[first + i];
      influence[i] /= copies[first + i];
    }
    double total = 0;
    double fourths = 0;
#pragma omp simd reduction(+ : total, fourths)
    for (int64_t i = 0; i < count; i++) {
      total += squares[i];
      fourths += squares[i] * influence[i] * influence[i];
    }
    sums->squares += total;
    sums->fourths += fourths;
    sums->cubes += pb_dot(count, squares, influence);
  }
}

static void add_subgroup(const sandwich *self, const pb_row_batch *batch, int64_t block,
                         int64_t index, const pb_study *among) {
  const pb_form *form = &self->forms[index];
  const double *vectors[sizeof form->terms / sizeof *form->terms] = {NULL};
  for (int k = 0; k < form->count; k++) {
    const pb_study *study = &self->analysis->studies[form->terms[k].study];
    if (study->job.group != among->job.group) continue;
    vectors[k] = pb_job_values(batch, block, study->place,
                               PB_ROW_INFLUENCE + form->terms[k].mean - study->first_mean);
  }
  const pb_block *rows = batch->blocks[block];
  const int64_t frequencies = rows->fields[PB_FIELD_FREQUENCY];
  pb_add_moments(form, vectors, frequencies ? PB_BLOCK_ARRAY(double, rows, frequencies) : NULL,
                 pb_arm_start(batch, block, among->place, 0),
                 pb_arm_start(batch, block, among->place, batch->pass->arms),
                 &self->moments[index]);
}

// A form's first and last terms are in its two subgroups, if it has two.
static const pb_study *study_of_term(const sandwich *self, int64_t index, bool is_last) {
  const pb_form *form = &self->forms[index];
  return &self->analysis->studies[form->terms[is_last ? form->count - 1 : 0].study];
}

static void add_quantity(const sandwich *self, const pb_row_batch *batch, int64_t index) {
  if (self->forms[index].count == 0) return;
  const pb_study *first = study_of_term(self, index, false);
  const pb_study *last = study_of_term(self, index, true);
  if (first->place < batch->first_job || first->place >= batch->end_job) return;
  for (int64_t block = 0; block < batch->block_count; block++) {
    add_subgroup(self, batch, block, index, first);
    if (last->job.group != first->job.group) add_subgroup(self, batch, block, index, last);
  }
}

static void add_to_clusters(const sandwich *self, const pb_row_batch *batch, int64_t block,
                            const pb_study *study) {
  const pb_block *rows = batch->blocks[block];
  const double *clusters = PB_BLOCK_ARRAY(double, rows, rows->fields[PB_FIELD_CLUSTER]);
  const int64_t end = pb_arm_start(batch, block, study->place, batch->pass->arms);
  for (int mean = 0; mean < study->mean_count; mean++) {
    const double *influence = pb_job_values(batch, block, study->place, PB_ROW_INFLUENCE + mean);
    double *sums =
        self->cluster_sums + (study->first_mean + mean) * self->analysis->design->cluster_count;
    for (int64_t row = pb_arm_start(batch, block, study->place, 0); row < end; row++)
      sums[(int64_t)clusters[row]] += influence[row];
  }
}

static void add_study(const sandwich *self, const pb_row_batch *batch, pb_study *study) {
  for (int64_t block = 0; block < batch->block_count; block++) {
    pb_tally_rows(&study->tally, &study->job, batch, block, study->place);
    for (int k = 0; k < study->estimators.count; k++) {
      if (study->estimators.of[k] == PB_STRATA)
        pb_strata_influence(study->strata, study->unit, batch, block, study->place, 2 * k);
    }
    if (self->cluster_sums) add_to_clusters(self, batch, block, study);
  }
}

static void note_length(pb_analysis *analysis, const pb_row_batch *batch, int use) {
  double largest = analysis->squared_lengths[use];
  for (int64_t block = 0; block < batch->block_count; block++) {
    const double *lengths = pb_batch_values(batch, block, use);
#pragma omp simd reduction(max : largest)
    for (int64_t row = 0; row < batch->blocks[block]->rows; row++)
      largest = lengths[row] > largest ? lengths[row] : largest;
  }
  analysis->squared_lengths[use] = largest;
}

// Each sum has one thread, which takes the blocks in order.
static void add_batch(void *context, const pb_row_batch *batch) {
  const sandwich *self = context;
  pb_analysis *analysis = self->analysis;
#pragma omp parallel num_threads(analysis->cohort.budget.threads)
  {
#pragma omp for schedule(dynamic) nowait
    for (int64_t task = batch->first_job; task < batch->end_job + PB_LENGTHS; task++) {
      if (task < batch->end_job) {
        add_study(self, batch, analysis->grid[task]);
      } else if (batch->first_job == 0) {
        note_length(analysis, batch, (int)(task - batch->end_job));
      }
    }
#pragma omp for schedule(dynamic) nowait
    for (int64_t rider = 0; rider < analysis->rider_count; rider++)
      pb_ride_batch(analysis, rider, batch);
    pb_examine_batch(&analysis->examination, batch);  // ends with all threads together
#pragma omp for schedule(dynamic)
    for (int64_t index = 0; index < (self->cluster_sums ? 0 : analysis->quantity_count); index++)
      add_quantity(self, batch, index);
  }
}

static void take_greater(void *value, const void *other) {
  *(double *)value = fmax(*(double *)value, *(const double *)other);
}

static pb_status share_sums(const sandwich *self, pb_error *error) {
  pb_analysis *analysis = self->analysis;
  const pb_design *design = analysis->design;
  pb_member *member = pb_row_team(analysis->options);
  PB_TRY(pb_team_add(member, &self->moments->squares,
                     PB_INFLUENCE_MOMENTS * analysis->quantity_count, error));
  PB_TRY(
      pb_team_add(member, self->cluster_sums, analysis->mean_count * design->cluster_count, error));
  for (int64_t i = 0; i < analysis->study_count + analysis->rider_count; i++)
    PB_TRY(pb_share_tally(&analysis->studies[i].tally, design, member, error));
  PB_TRY(pb_team_merge(member, analysis->squared_lengths, PB_LENGTHS, sizeof(double), take_greater,
                       error));
  return pb_team_add(member, analysis->examination.sums, analysis->examination.sum_count, error);
}

// Those that hold a row of either study.
static int64_t count_clusters(const pb_design *design, const pb_study *first,
                              const pb_study *last) {
  int64_t count = 0;
  for (int64_t i = 0; i < design->cluster_count; i++)
    count += first->tally.holds_cluster[i] || last->tally.holds_cluster[i];
  return count;
}

double pb_cluster_factor(const pb_design *design, const pb_study *first, const pb_study *last) {
  const double clusters = (double)count_clusters(design, first, last);
  return design->cluster_count > 0 ? clusters / (clusters - 1) : 1;
}

void pb_set_error(pb_quantity *quantity, pb_influence_moments sums, double cluster_factor) {
  if (isfinite(cluster_factor))
    quantity->error = quantity->tolerance = sqrt(cluster_factor * sums.squares);
  quantity->acceleration =
      sums.squares > 0 ? sums.cubes / (6 * sums.squares * sqrt(sums.squares)) : 0;
  quantity->influential = isnormal(sums.fourths) ? sums.squares / sums.fourths * sums.squares : 0;
}

// Returns the small-sample factor.
static double add_clusters(const sandwich *self, int64_t index) {
  const pb_design *design = self->analysis->design;
  const pb_form *form = &self->forms[index];
  const double *vectors[sizeof form->terms / sizeof *form->terms] = {NULL};
  for (int k = 0; k < form->count; k++)
    vectors[k] = self->cluster_sums + form->terms[k].mean * design->cluster_count;
  pb_add_moments(form, vectors, NULL, 0, design->cluster_count, &self->moments[index]);
  return pb_cluster_factor(design, study_of_term(self, index, false),
                           study_of_term(self, index, true));
}

static void finish_quantity(const sandwich *self, int64_t index) {
  pb_quantity *quantity = &self->analysis->quantities[index];
  quantity->error = quantity->tolerance = NAN;
  if (self->forms[index].count == 0) return;
  const double factor = self->cluster_sums ? add_clusters(self, index) : 1;
  pb_set_error(quantity, self->moments[index], factor);
}

static void start_tally(pb_analysis *analysis, pb_study *study, pb_arena *scratch) {
  const pb_design *design = analysis->design;
  const pb_recipe *recipe = &study->job.recipe;
  const int64_t clusters = design->cluster_count;
  const int64_t response = study->job.response;
  pb_profile profile = {.low = 1, .high = 1};  // a treatment's
  if (response != PB_NO_OUTCOME && response < design->outcome_count)
    profile = analysis->examination.profiles[design->covariate_count + response];
  study->tally.usual[1] = profile.low;
  study->tally.usual[2] = profile.high;
  for (int arm = 0; arm < recipe->arms; arm++) {
    study->tally.arms[arm].centre = pb_arm_mean(recipe, PB_CRUDE, arm, &study->sums, NULL);
    study->tally.arms[arm].histogram = PB_NEW(scratch, double, PB_SCORE_BINS);
  }
  // The errors of event times come later, and need their clusters then.
  if (clusters > 0)
    study->tally.holds_cluster =
        PB_NEW(analysis->events ? &analysis->arena : scratch, bool, clusters);
}

static pb_status sum_influence(pb_analysis *analysis, pb_arena *scratch, pb_error *error) {
  const pb_design *design = analysis->design;
  const int64_t together = (int64_t)design->group_count * analysis->kinds;
  sandwich self = {analysis, PB_NEW(scratch, pb_form, analysis->quantity_count),
                   PB_NEW(scratch, pb_influence_moments, analysis->quantity_count), NULL};
  if (design->cluster_count > 0)
    self.cluster_sums = PB_NEW(scratch, double, analysis->mean_count * design->cluster_count);
  pb_job *jobs = PB_NEW(scratch, pb_job, analysis->study_count);
  for (int64_t place = 0; jobs && place < analysis->study_count; place++) {
    start_tally(analysis, analysis->grid[place], scratch);
    jobs[place] = pb_linear_job(analysis->grid[place], scratch);
    jobs[place].measures_lengths =
        !pb_is_penalised(analysis->options) && place < together && place % analysis->kinds == 0;
  }
  pb_study *end = analysis->studies + analysis->study_count + analysis->rider_count;
  for (pb_study *rider = end - analysis->rider_count; rider < end; rider++) {
    rider->sums = analysis->studies[rider->leader].sums;
    start_tally(analysis, rider, scratch);
  }
  if (scratch->failed || analysis->arena.failed) return PB_OUT_OF_MEMORY(error);
  for (int64_t index = 0; index < analysis->quantity_count; index++) {
    if (isfinite(pb_quantity_value(analysis->quantities, index, analysis->means)))
      self.forms[index] = pb_linearise(analysis->quantities, index, analysis->means);
  }
  analysis->cohort.progress_goal = 1;
  PB_TRY(pb_visit_rows(&analysis->cohort, pb_analysis_pass(analysis, PB_PASS_ROWS), jobs,
                       analysis->study_count, together, add_batch, &self, error));
  PB_TRY(share_sums(&self, error));
  for (int64_t index = 0; index < analysis->quantity_count; index++) finish_quantity(&self, index);
  for (pb_study *study = analysis->studies; study < end; study++) {
    study->tally.clusters = count_clusters(design, study, study);
    pb_finish_tally(
        &study->tally, design->arm_count,
        study->mean_count > 0 ? design->outcomes[study->job.response].family : PB_GAUSSIAN,
        design->time_unit);
  }
  return PB_OK;
}

pb_status pb_sum_influence(pb_analysis *analysis, pb_error *error) {
  pb_arena scratch = {0};
  const pb_status status = sum_influence(analysis, &scratch, error);
  pb_arena_free(&scratch);
  return status;
}
