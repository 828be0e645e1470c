// Cohorts with a known effect. Each row's draws depend only on the seed and its number.
//
// Two scores of the covariates, `a` and `b`, have mean 0, variance near 1 and a correlation near
// one half, which is the confounding:
//   logit P(t = 1) = -0.75 + 0.6 a
//   logit P(y = 1) = base + 0.7 b + 0.4 t
//   y_continuous   = b + t + a standard normal
#include "host/table/simulate.h"

#include <stdlib.h>

#include "host/system/machine.h"
#include "host/table/hdf5/writer.h"
#include "host/table/sweep.h"

enum { X, T, Y, Y_CONTINUOUS, SLOTS };
enum { EHR_MEASURES = 3, PIECE_CELLS = 1 << 17, WAVE_PIECES = 1024 };
static const float shared_variance = 0.1F;  // the correlation of two dense columns

typedef struct model {
  const pb_options *options;
  float *prevalence;  // [columns], of the flags
  float *mean;        // [columns]
  float *to_a;        // [columns]: weights of the centred columns
  float *to_b;
  double base;
  pb_writer writer;
  pb_slot slots[SLOTS];
  int64_t piece_rows;
  int64_t first_piece;          // of this wave
  double effects[WAVE_PIECES];  // each piece's sum of risk differences
} model;

typedef struct four {
  float value[4];
} four;

// Uniform on (0, 1). Group 0 of a row is for the row itself, and group g for columns 4(g-1) on.
static four uniforms(uint64_t seed, int64_t row, int64_t group) {
  const philox4x32_ctr_t words = pb_simulated_words(seed, row, group);
  four drawn;
  for (int i = 0; i < 4; i++) drawn.value[i] = pb_simulated_uniform(words.v[i]);
  return drawn;
}

static void make_dense(float *cells, float shared) {
  pb_make_normal(cells);
  pb_make_normal(cells + 2);
  for (int i = 0; i < 4; i++) {
    cells[i] = sqrtf(1 - shared_variance) * cells[i] + sqrtf(shared_variance) * shared;
  }
}

// Age is uniform from 18 to 89, and cost is log-normal.
static void make_measures(float *cells) {
  pb_make_normal(cells + 1);
  cells[2] = roundf(expf(7 + cells[1]));
  cells[0] = floorf(18 + 72 * cells[0]);
  cells[1] = cells[0] * cells[0];
}

static void draw_covariates(const model *cohort, int64_t row, float shared, float *x) {
  const int64_t columns = cohort->options->columns;
  const bool ehr = cohort->options->kind == PB_COHORT_EHR;
  for (int64_t first = 0; first < columns; first += 4) {
    four drawn = uniforms(cohort->options->seed, row, 1 + first / 4);
    if (!ehr) make_dense(drawn.value, shared);
    if (ehr && first == 0) make_measures(drawn.value);
    for (int64_t j = first; j < pb_min(first + 4, columns); j++) {
      const float value = drawn.value[j - first];
      x[j] = ehr && j >= EHR_MEASURES ? (float)(value < cohort->prevalence[j]) : value;
    }
  }
}

static double logistic(double x) {
  return 1 / (1 + exp(-x));
}

pb_fate pb_simulate_fate(double a, double b, double base, const float draws[3]) {
  const double untreated = base + 0.7 * b;
  const double risks[2] = {logistic(untreated), logistic(untreated + 0.4)};
  const int arm = draws[1] < logistic(-0.75 + 0.6 * a);
  return (pb_fate){(int8_t)arm, (int8_t)(draws[2] < risks[arm]), (float)(b + arm + draws[0]),
                   risks[PB_TREATED] - risks[PB_CONTROL]};
}

static pb_status write_piece(void *context, int64_t index, void *scratch, pb_error *error) {
  model *cohort = context;
  const int64_t columns = cohort->options->columns;
  const int64_t first_row = (cohort->first_piece + index) * cohort->piece_rows;
  const int64_t rows = pb_min(cohort->piece_rows, cohort->options->rows - first_row);
  int8_t t[PB_BLOCK_ROWS];
  int8_t y[PB_BLOCK_ROWS];
  float y_continuous[PB_BLOCK_ROWS];
  double effect = 0;
  for (int64_t i = 0; i < rows; i++) {
    four own = uniforms(cohort->options->seed, first_row + i, 0);
    pb_make_normal(own.value);
    float *x = (float *)scratch + i * columns;
    draw_covariates(cohort, first_row + i, own.value[0], x);
    double a = 0;
    double b = 0;
    for (int64_t j = 0; j < columns; j++) {
      a += cohort->to_a[j] * (x[j] - cohort->mean[j]);
      b += cohort->to_b[j] * (x[j] - cohort->mean[j]);
    }
    const pb_fate fate = pb_simulate_fate(a, b, cohort->base, own.value + 1);
    t[i] = fate.t;
    y[i] = fate.y;
    y_continuous[i] = fate.y_continuous;
    effect += fate.effect;
  }
  cohort->effects[index] = effect;
  const void *const cells[SLOTS] = {scratch, t, y, y_continuous};
  for (int i = 0; i < SLOTS; i++) {
    PB_TRY(pb_writer_put(&cohort->writer, &cohort->slots[i], first_row, rows, cells[i], error));
  }
  return PB_OK;
}

// Signs alternate so that the columns' shared part cancels. Every fourth column pulls the two
// scores apart. A flag's weight does not grow with its rarity, which keeps the overlap good.
static void choose_weights(model *cohort) {
  static const float measure_means[] = {53.5F, 3294.2F, 1808};
  static const float measure_weights[] = {1 / 40.0F, 1 / 20000.0F, 1 / 12000.0F};
  const int64_t columns = cohort->options->columns;
  const bool ehr = cohort->options->kind == PB_COHORT_EHR;
  const double flags = (double)(columns - EHR_MEASURES);
  const double weight = ehr ? 1 / sqrt(1 + 0.07 * fmax(flags, 0)) : 1 / sqrt((double)columns);
  for (int64_t j = 0; j < columns; j++) {
    cohort->to_a[j] = (float)(j % 2 ? -weight : weight);
    cohort->to_b[j] = j % 8 >= 6 ? -cohort->to_a[j] : cohort->to_a[j];
    if (ehr && j < EHR_MEASURES) {
      cohort->mean[j] = measure_means[j];
      cohort->to_a[j] = cohort->to_b[j] = measure_weights[j];
    } else if (ehr) {
      const double place = (double)(j - EHR_MEASURES) / fmax(1, flags - 1);
      cohort->mean[j] = cohort->prevalence[j] = (float)(0.3 * pow(0.0002 / 0.3, place));
    }
  }
  cohort->base = ehr ? -2.99 : -1.67;
}

static pb_status write_cohort(model *cohort, double *effect, pb_error *error) {
  const pb_options *options = cohort->options;
  const int64_t pieces = pb_divide_up(options->rows, cohort->piece_rows);
  const int64_t bytes = cohort->piece_rows * options->columns * (int64_t)sizeof(float);
  const int threads = pb_threads_allowed(options);
  double total = 0;
  for (; cohort->first_piece < pieces; cohort->first_piece += WAVE_PIECES) {
    pb_report_progress(options, "simulating", (double)cohort->first_piece / (double)pieces);
    const int64_t count = pb_min(WAVE_PIECES, pieces - cohort->first_piece);
    PB_TRY(pb_run_jobs(threads, count, bytes, write_piece, cohort, error));
    for (int64_t i = 0; i < count; i++) total += cohort->effects[i];
  }
  pb_report_progress(options, "simulating", 1);
  *effect = total / (double)options->rows;
  return pb_writer_note(&cohort->writer, "true_effect", *effect, error);
}

pb_status pb_simulate(const char *output, const pb_options *options, double *effect,
                      pb_error *error) {
  const int64_t columns = options->columns;
  if (options->rows < 1 || options->rows > PB_MAX_ROWS || columns < 1 ||
      columns > PB_MAX_COLUMNS - (SLOTS - 1)) {
    return PB_FAIL(error, PB_BAD_INPUT,
                   "--rows runs from 1 to 4,000,000,000 and --columns from 1 to 999,997");
  }
  if (options->kind == PB_COHORT_SPARSE) return pb_simulate_sparse(output, options, effect, error);
  if (options->non_zeros) return PB_FAIL(error, PB_BAD_INPUT, "--non-zeros needs --kind sparse");
  float *weights = calloc(4 * columns, sizeof *weights);
  if (!weights) return PB_OUT_OF_MEMORY(error);
  model cohort = {options,
                  weights,
                  weights + columns,
                  weights + 2 * columns,
                  weights + 3 * columns,
                  .slots = {{"X", .kind = PB_FLOAT32, .width = columns},
                            {"t", .kind = PB_INT8},
                            {"y", .kind = PB_INT8},
                            {"y_continuous", .kind = PB_FLOAT32}},
                  .piece_rows = pb_min(PB_BLOCK_ROWS, pb_divide_up(PIECE_CELLS, columns))};
  choose_weights(&cohort);
  pb_status status =
      pb_writer_open(&cohort.writer, output, NULL, options->rows, cohort.slots, SLOTS, error);
  if (status == PB_OK) status = write_cohort(&cohort, effect, error);
  free(weights);
  return pb_writer_close(&cohort.writer, status, error);
}
