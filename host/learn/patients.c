#include "host/learn/patients.h"

#include <inttypes.h>

#include "host/cohort/pack.h"
#include "host/learn/deal.h"
#include "host/learn/lesson.h"
#include "kernels/base/status.h"

static const pb_use uses[PB_INPUT_SETS] = {PB_USE_PROPENSITY, PB_USE_OUTCOME};

int64_t pb_patients_bytes(const pb_design *design, const pb_options *options, int64_t count) {
  enum { PER_PATIENT = 144 };  // its own numbers, and its held-out predictions
  const pb_learner *learner = pb_learner_of(options->learner);
  int64_t columns[PB_INPUT_SETS];
  for (int set = 0; set < PB_INPUT_SETS; set++)
    columns[set] = pb_matrix_for(design, uses[set])->column_count - 1;
  const int64_t widest = pb_max(columns[0], columns[1]);
  const int64_t held = design->matrix_of[PB_USE_OUTCOME] ? columns[0] + columns[1] : widest;
  const int64_t bytes = count * PER_PATIENT + held * PB_GAUGE_ROWS * (int64_t)sizeof(double);
  if (!learner) return bytes;
  return bytes + 4 * count * held + pb_lesson_bytes(count, widest) +
         learner->bytes(count, widest, options->threads);
}

// ---- Three sweeps: to sample, to measure, and to copy ----

typedef struct gatherer {
  const pb_design *design;
  const pb_options *options;
  const pb_job *job;
  pb_patients *patients;
  int sets;  // that differ
  pb_gauge gauges[PB_INPUT_SETS];
  double *values;  // of one row
  int64_t count;
  void (*take)(struct gatherer *self, const pb_block *block, int64_t row, int64_t copies);
} gatherer;

// Without the intercept.
static const double *values_of(const gatherer *self, int set, const pb_block *block, int64_t row) {
  const pb_inputs *inputs = &self->patients->inputs[set];
  pb_unpack_row(block, inputs->matrix, inputs->columns + 1, row, self->values);
  return self->values + 1;
}

static void sample_row(gatherer *self, const pb_block *block, int64_t row, int64_t copies) {
  (void)copies;
  for (int set = 0; set < self->sets; set++)
    pb_gauge_sample(&self->gauges[set], values_of(self, set, block, row));
}

static void measure_row(gatherer *self, const pb_block *block, int64_t row, int64_t copies) {
  for (int set = 0; set < self->sets; set++)
    pb_gauge_add(&self->gauges[set], values_of(self, set, block, row), copies);
}

static void copy_row(gatherer *self, const pb_block *block, int64_t row, int64_t copies) {
  pb_patients *patients = self->patients;
  const int64_t response = self->job->response;
  const bool is_counted = block->fields[PB_FIELD_FREQUENCY] && !block->fields[PB_FIELD_CLUSTER];
  const int64_t treated = pb_cell_start(block, 2 * self->job->group + PB_TREATED);
  for (int64_t i = self->count; i < self->count + copies; i++) {
    patients->rows[i] = pb_table_row(block, row);
    patients->units[i] = is_counted ? i : pb_block_unit(block, row);
    patients->arms[i] = row >= treated;
    patients->y[i] = response == PB_NO_OUTCOME ? 0 : pb_block_outcome(block, response)[row];
    patients->weights[i] = pb_block_field(block, PB_FIELD_WEIGHT, row, 1);
  }
  for (int set = 0; set < self->sets && patients->inputs[set].x; set++) {
    const pb_inputs *inputs = &patients->inputs[set];
    const double *values = values_of(self, set, block, row);
    for (int64_t i = self->count; i < self->count + copies; i++)
      pb_standardise_row(inputs->scales, inputs->columns, values, inputs->x + i * inputs->columns);
  }
}

// Each arm's rows are in the file's order, so the two runs are merged.
static void take_blocks(void *context, const pb_block *const *blocks, int64_t count) {
  gatherer *self = context;
  for (int64_t k = 0; k < count; k++) {
    const pb_block *block = blocks[k];
    const int cell = 2 * self->job->group;
    const int64_t middle = pb_cell_start(block, cell + 1);
    const int64_t end = pb_cell_start(block, cell + 2);
    for (int64_t control = pb_cell_start(block, cell), treated = middle;
         control < middle || treated < end;) {
      const bool is_control =
          treated == end ||
          (control < middle && pb_table_row(block, control) < pb_table_row(block, treated));
      const int64_t row = is_control ? control++ : treated++;
      if (pb_is_missing(block, self->job->mask, row)) continue;
      const int64_t copies = (int64_t)pb_block_field(block, PB_FIELD_FREQUENCY, row, 1);
      self->take(self, block, row, copies);
      self->count += copies;
    }
  }
}

static pb_status sweep(gatherer *self, pb_cohort *cohort, pb_error *error) {
  self->count = 0;
  return pb_cohort_sweep(cohort, &(pb_sweep_plan){.visit = take_blocks, .context = self}, error);
}

static pb_status measure(gatherer *self, pb_cohort *cohort, pb_arena *arena, pb_error *error) {
  const pb_design *design = self->design;
  int64_t widest = 0;
  for (int set = 0; set < self->sets; set++) {
    const int matrix = design->matrix_of[uses[set]];
    const int64_t columns = design->matrices[matrix].column_count - 1;
    self->gauges[set] = pb_gauge_make(columns, arena);
    self->patients->inputs[set] = (pb_inputs){matrix, columns, self->gauges[set].scales, NULL};
    widest = pb_max(widest, columns);
  }
  self->values = PB_NEW(arena, double, widest + 1);
  if (arena->failed) return PB_OUT_OF_MEMORY(error);
  self->take = sample_row;
  if (pb_is_learned(self->options)) PB_TRY(sweep(self, cohort, error));
  for (int set = 0; set < self->sets; set++) pb_gauge_set_fences(&self->gauges[set]);
  self->take = measure_row;
  PB_TRY(sweep(self, cohort, error));
  for (int set = 0; set < self->sets; set++) pb_gauge_set_scales(&self->gauges[set]);
  return PB_OK;
}

static pb_status copy(gatherer *self, pb_cohort *cohort, pb_arena *arena, pb_error *error) {
  pb_patients *patients = self->patients;
  const int64_t count = patients->count = self->count;
  patients->rows = PB_NEW(arena, int64_t, count);
  patients->units = PB_NEW(arena, int64_t, count);
  patients->arms = PB_NEW(arena, uint8_t, count);
  patients->folds = PB_NEW(arena, uint8_t, count);
  patients->y = PB_NEW(arena, double, count);
  patients->weights = PB_NEW(arena, double, count);
  for (int set = 0; pb_is_learned(self->options) && set < self->sets; set++)
    patients->inputs[set].x = PB_NEW(arena, float, count * patients->inputs[set].columns);
  if (arena->failed) return PB_OUT_OF_MEMORY(error);
  if (self->sets == 1) patients->inputs[1] = patients->inputs[0];
  self->take = copy_row;
  PB_TRY(sweep(self, cohort, error));
  double total = 0;
  for (int64_t i = 0; i < count; i++) total += patients->weights[i];
  for (int64_t i = 0; i < count; i++) patients->weights[i] *= (double)count / total;
  return PB_OK;
}

static pb_status deal_folds(const gatherer *self, pb_error *error) {
  const pb_patients *patients = self->patients;
  const pb_options *options = self->options;
  pb_examples sets[PB_INPUT_SETS];
  for (int set = 0; set < PB_INPUT_SETS; set++)
    sets[set] =
        (pb_examples){patients->count, patients->inputs[set].columns, patients->inputs[set].x};
  if (pb_is_learned(options) && !options->cluster &&
      !pb_bind_twins(sets, self->sets, patients->arms, patients->units))
    return PB_OUT_OF_MEMORY(error);
  for (int64_t i = 0; i < patients->count; i++)
    patients->folds[i] =
        (uint8_t)pb_fold_of(options->seed, patients->units[i], (int)options->folds);
  return PB_OK;
}

static pb_status check_folds(const gatherer *self, pb_error *error) {
  const pb_patients *patients = self->patients;
  int64_t held[PB_MOST_FOLDS][2] = {{0}};
  int64_t all[2] = {0};
  for (int64_t i = 0; i < patients->count; i++) {
    held[patients->folds[i]][patients->arms[i]]++;
    all[patients->arms[i]]++;
  }
  for (int k = 0; k < 2 * self->options->folds; k++) {
    if (all[k % 2] - held[k / 2][k % 2] >= 2) continue;
    return PB_FAIL(
        error, PB_NOT_ESTIMABLE,
        "with one of the %" PRId64
        " folds held out, under two rows with '%s' = %s are left to learn from. That arm "
        "has too few %s; raise --folds, or use estimate with --learner glm",
        self->options->folds, self->design->treatment, self->design->arm_levels[k % 2],
        self->options->cluster ? "clusters" : "rows");
  }
  return PB_OK;
}

pb_status pb_gather_patients(pb_cohort *cohort, const pb_job *job, int64_t most_bytes,
                             pb_arena *arena, pb_patients *patients, pb_error *error) {
  const pb_design *design = cohort->design;
  gatherer self = {design, cohort->options, job, patients,
                   .sets = design->matrix_of[PB_USE_OUTCOME] ? PB_INPUT_SETS : 1};
  PB_TRY(measure(&self, cohort, arena, error));
  const int64_t bytes = pb_patients_bytes(design, cohort->options, self.count);
  if (bytes > most_bytes) {
    return PB_FAIL(error, PB_NO_RESOURCE,
                   "the frequencies add up to %" PRId64 " patients, who need %" PRId64
                   " MiB when they are held out one by one. Raise --memory, or use estimate with "
                   "--learner glm",
                   self.count, bytes >> 20);
  }
  PB_TRY(copy(&self, cohort, arena, error));
  PB_TRY(deal_folds(&self, error));
  return check_folds(&self, error);
}

pb_lesson pb_patients_lesson(const pb_cohort *cohort, const pb_patients *patients, int set,
                             pb_family family) {
  const pb_inputs *inputs = &patients->inputs[set];
  const bool has_outcome = set == PB_OUTCOME_INPUTS;
  return (pb_lesson){.examples = {patients->count, inputs->columns, inputs->x},
                     .arms = patients->arms,
                     .y = has_outcome ? patients->y : NULL,
                     .family = has_outcome ? family : PB_BINOMIAL,
                     .weights = patients->weights,
                     .units = patients->units,
                     .seed = cohort->options->seed,
                     .threads = cohort->budget.threads,
                     .backend = pb_cohort_runner(cohort)->backend,
                     .device = pb_cohort_runner(cohort)->device,
                     .options = cohort->options};
}
