// A cohort like those of health records: age, sex and a sparse block of flags.
//
// Codes come in families of eight, whose popularity follows Zipf's law. A patient has a number of
// visits that grows with age and frailty. Most record one code; the others reveal a condition,
// which switches on several codes in two related families. Two codes in each family are parents,
// which are on with their first child and seldom without it. The scores of simulate.c weigh age,
// sex and a hundred flags, from the commonest to rare ones.
#include <endian.h>
#include <string.h>

#include "host/system/machine.h"
#include "host/table/hdf5/writer.h"
#include "host/table/simulate.h"
#include "host/table/sweep.h"

enum { AGE, SEX, X, T, Y, Y_CONTINUOUS, SLOTS };
enum { FAMILY = 8, CAUSES = 100, PILOT_ROWS = 2048, WAVE_PIECES = 64, PIECE_ENTRIES = 1 << 18 };
enum { PARENTS = 0x11, OLDEST_CHILDREN = PARENTS << 1 };

typedef struct model {
  const pb_options *options;
  int64_t families;
  int64_t stride;  // between the families of adjacent ranks, so that a column's place says nothing
  int64_t words;   // that hold a row's flags
  double offset;   // the chance of rank r falls as 1 / (r + offset)
  double visits;   // on average
  int64_t causes[CAUSES];
  double centre[2], scale[2];  // of the scores' part from the flags

  int64_t piece_rows;
  int64_t first_piece;  // of this wave
  int64_t *starts;      // [pieces + 1]: the entries in earlier pieces
  double effects[WAVE_PIECES];
  pb_writer writer;
  pb_slot slots[SLOTS];
} model;

typedef struct patient {
  double age, sex;
  float draws[4];  // frailty, then those of pb_simulate_fate
  int64_t flag_count;
} patient;

static int64_t family_at(const model *m, int64_t rank) {
  return rank % m->families * m->stride % m->families;
}

static int64_t rank_at(const model *m, float share) {
  const float offset = (float)m->offset;
  return (int64_t)(offset * expf(share * logf((float)m->families / offset + 1)) - offset);
}

// ---- One patient ----

// A family's later codes are rarer.
static void visit(const model *m, uint32_t where, uint32_t what, uint8_t *flags) {
  static const uint8_t single[16] = {1, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 5, 5, 5, 6, 7};
  const int64_t rank = rank_at(m, pb_simulated_uniform(where));
  if (what % 4 != 0) {
    const int code = what / 4 % 256 == 0 ? (int)(what >> 31) * 4 : single[what >> 16 & 15];
    flags[family_at(m, rank)] |= 1 << code;
    return;
  }
  flags[family_at(m, rank)] |= (what >> 8 | 0x06) & ~PARENTS;
  flags[family_at(m, rank ^ 1)] |= what >> 16 & (what >> 24 | 0x0F) & ~PARENTS;
}

// `flags` is [words], a bit for each column.
static patient draw_patient(const model *m, int64_t row, uint64_t *flags) {
  const uint64_t seed = m->options->seed;
  const philox4x32_ctr_t own = pb_simulated_words(seed, row, 0);
  const philox4x32_ctr_t more = pb_simulated_words(seed, row, 1);
  patient p = {floorf(18 + 72 * pb_simulated_uniform(more.v[0])), more.v[1] >> 31, {0}, 0};
  for (int i = 0; i < 4; i++) p.draws[i] = pb_simulated_uniform(own.v[i]);
  pb_make_normal(p.draws);
  const double visits = m->visits * exp(0.45 * p.draws[0] + (p.age - 53.5) / 100 - 0.123);
  const int64_t count = (int64_t)(visits + pb_simulated_uniform(more.v[2]));
  uint8_t *bytes = memset(flags, 0, m->words * sizeof *flags);
  for (int64_t k = 0; k < count; k += 2) {
    const philox4x32_ctr_t drawn = pb_simulated_words(seed, row, 2 + k / 2);
    visit(m, drawn.v[0], drawn.v[1], bytes);
    if (k + 1 < count) visit(m, drawn.v[2], drawn.v[3], bytes);
  }
  for (int64_t i = 0; i < m->families; i++) bytes[i] |= (bytes[i] & OLDEST_CHILDREN) >> 1;
  bytes[m->families - 1] &= 0xFF >> (m->families * FAMILY - m->options->columns);
  for (int64_t i = 0; i < m->words; i++) {
    if (flags[i]) p.flag_count += __builtin_popcountll(flags[i]);
  }
  return p;
}

// Two causes in three raise the first score. Every fourth pulls the two scores apart.
static void sum_causes(const model *m, const uint64_t *flags, double sums[2]) {
  sums[0] = sums[1] = 0;
  for (int k = 0; k < CAUSES; k++) {
    const int is_on = ((const uint8_t *)flags)[m->causes[k] / FAMILY] >> m->causes[k] % FAMILY & 1;
    const int weight = is_on * (k % 3 == 2 ? -1 : 1);
    sums[0] += weight;
    sums[1] += k % 4 == 3 ? -weight : weight;
  }
}

static pb_fate find_fate(const model *m, const patient *p, const uint64_t *flags) {
  double scores[2];
  sum_causes(m, flags, scores);
  for (int i = 0; i < 2; i++) {
    scores[i] = 0.9 * (scores[i] - m->centre[i]) * m->scale[i] + (p->age - 53.5) / 70 +
                (p->sex - 0.5) * (i ? -0.3 : 0.4);
  }
  return pb_simulate_fate(scores[0], scores[1], -1.67, p->draws + 1);
}

// ---- The model, from a pilot sample ----

static int64_t common_divisor(int64_t a, int64_t b) {
  return b ? common_divisor(b, a % b) : a;
}

// Returns the mean number of flags, and sets the scores' centres and scales.
static double run_pilot(model *m, int64_t rows, uint64_t *flags) {
  double count = 0;
  double sums[2] = {0, 0};
  double squares[2] = {0, 0};
  for (int64_t row = 0; row < rows; row++) {
    count += (double)draw_patient(m, PB_MAX_ROWS + row, flags).flag_count;
    double scores[2];
    sum_causes(m, flags, scores);
    for (int i = 0; i < 2; i++) sums[i] += scores[i], squares[i] += scores[i] * scores[i];
  }
  for (int i = 0; i < 2; i++) {
    m->centre[i] = sums[i] / (double)rows;
    m->scale[i] = 1 / sqrt(fmax(1, squares[i] / (double)rows - m->centre[i] * m->centre[i]));
  }
  return count / (double)rows;
}

static void choose_model(model *m, int64_t non_zeros, uint64_t *flags) {
  m->offset = 1 + (double)non_zeros / 20;
  m->stride = (int64_t)(0.618 * (double)m->families) + 1;
  while (common_divisor(m->stride, m->families) != 1) m->stride++;
  for (int k = 0; k < CAUSES; k++) {
    const int64_t family = family_at(m, k + rank_at(m, 0.6F * (float)k / CAUSES));
    m->causes[k] = pb_min(family * FAMILY + 1 + k % 3, m->options->columns - 1);
  }
  // Flags grow less than in proportion to the visits, so this converges.
  const int64_t rows = pb_max(64, pb_min(PILOT_ROWS, (INT64_C(1) << 20) / non_zeros));
  m->visits = (double)non_zeros / 2;
  for (int step = 0; step < 12; step++) {
    const double ratio = (double)non_zeros / fmax(0.1, run_pilot(m, rows, flags));
    if (fabs(ratio - 1) < 0.002) break;
    m->visits *= ratio;
  }
}

// ---- Writing. One sweep counts the flags, so that a second can put them in their places. ----

static pb_span rows_of(const model *m, int64_t index) {
  const int64_t first = (m->first_piece + index) * m->piece_rows;
  return (pb_span){first, pb_min(first + m->piece_rows, m->options->rows)};
}

static pb_status count_piece(void *context, int64_t index, void *flags, pb_error *error) {
  (void)error;
  const model *m = context;
  const pb_span rows = rows_of(m, index);
  int64_t count = 0;
  for (int64_t row = rows.first; row < rows.end; row++)
    count += draw_patient(m, row, flags).flag_count;
  m->starts[m->first_piece + index + 1] = count;
  return PB_OK;
}

static void list_flags(const model *m, const uint64_t *flags, pb_nonzero *entries) {
  for (int64_t i = 0; i < m->words; i++) {
    for (uint64_t word = le64toh(flags[i]); word; word &= word - 1)
      *entries++ = (pb_nonzero){(int32_t)(64 * i + __builtin_ctzll(word)), 1};
  }
}

static pb_status write_piece(void *context, int64_t index, void *flags, pb_error *error) {
  model *m = context;
  const pb_span rows = rows_of(m, index);
  const int64_t count = pb_span_length(rows);
  const int64_t *start = &m->starts[m->first_piece + index];
  int32_t starts[PB_BLOCK_ROWS + 1] = {0};
  double(*cells)[PB_BLOCK_ROWS] = (void *)((uint64_t *)flags + m->words);
  const pb_sparse_rows sparse = {starts, (pb_nonzero *)(cells + SLOTS)};
  double effect = 0;
  for (int64_t i = 0; i < count; i++) {
    const patient p = draw_patient(m, rows.first + i, flags);
    const pb_fate fate = find_fate(m, &p, flags);
    list_flags(m, flags, sparse.entries + starts[i]);
    starts[i + 1] = starts[i] + (int32_t)p.flag_count;
    const double values[SLOTS] = {p.age, p.sex, 0, fate.t, fate.y, fate.y_continuous};
    for (int slot = 0; slot < SLOTS; slot++) cells[slot][i] = values[slot];
    effect += fate.effect;
  }
  m->effects[index] = effect;
  for (int slot = 0; slot < SLOTS; slot++) {
    if (slot != X)
      PB_TRY(
          pb_writer_put_cells(&m->writer, &m->slots[slot], rows.first, count, cells[slot], error));
  }
  return pb_writer_put_sparse(&m->writer, &m->slots[X], rows, *start, &sparse, 0, error);
}

static pb_status run_waves(model *m, pb_table_job *job, int64_t bytes, double *effect,
                           pb_error *error) {
  const int64_t pieces = pb_divide_up(m->options->rows, m->piece_rows);
  *effect = 0;
  for (m->first_piece = 0; m->first_piece < pieces; m->first_piece += WAVE_PIECES) {
    const double done = (job == write_piece) + (double)m->first_piece / (double)pieces;
    pb_report_progress(m->options, "simulating", done / 2);
    PB_TRY(pb_check_stop(m->options, error));
    const int64_t count = pb_min(WAVE_PIECES, pieces - m->first_piece);
    PB_TRY(pb_run_jobs(pb_threads_allowed(m->options), count, bytes, job, m, error));
    for (int64_t i = 0; i < count; i++) *effect += m->effects[i] / (double)m->options->rows;
  }
  return PB_OK;
}

static pb_status write_cohort(model *m, const char *output, double *effect, pb_error *error) {
  int64_t bytes = m->words * (int64_t)sizeof(uint64_t);
  PB_TRY(run_waves(m, count_piece, bytes, effect, error));
  int64_t most = 0;
  for (int64_t i = 1; i <= pb_divide_up(m->options->rows, m->piece_rows); i++) {
    most = pb_max(most, m->starts[i]);
    m->slots[X].entries = m->starts[i] += m->starts[i - 1];
  }
  bytes += (int64_t)(sizeof(double[SLOTS][PB_BLOCK_ROWS]) + most * sizeof(pb_nonzero));
  pb_status status =
      pb_writer_open(&m->writer, output, NULL, m->options->rows, m->slots, SLOTS, error);
  if (status == PB_OK) status = run_waves(m, write_piece, bytes, effect, error);
  if (status == PB_OK) status = pb_writer_note(&m->writer, "true_effect", *effect, error);
  if (status == PB_OK) pb_report_progress(m->options, "simulating", 1);
  return pb_writer_close(&m->writer, status, error);
}

pb_status pb_simulate_sparse(const char *output, const pb_options *options, double *effect,
                             pb_error *error) {
  const int64_t columns = options->columns;
  const int64_t non_zeros = options->non_zeros ? options->non_zeros : pb_divide_up(columns, 50);
  if (columns > PB_MAX_COLUMNS - (SLOTS - 1) || 2 * non_zeros > columns) {
    return PB_FAIL(error, PB_BAD_INPUT,
                   "with --kind sparse, --columns runs from twice --non-zeros to 999,995");
  }
  model m = {options, pb_divide_up(columns, FAMILY), .words = pb_divide_up(columns, 64),
             .piece_rows = pb_min(PB_BLOCK_ROWS, pb_divide_up(PIECE_ENTRIES, non_zeros)),
             .slots = {{"age", .kind = PB_INT8},
                       {"sex", .kind = PB_INT8},
                       {"X", .kind = PB_INT8, .width = columns, .is_sparse = true},
                       {"t", .kind = PB_INT8},
                       {"y", .kind = PB_INT8},
                       {"y_continuous", .kind = PB_FLOAT32}}};
  pb_arena arena = {0};
  uint64_t *flags = PB_NEW(&arena, uint64_t, m.words);
  m.starts = PB_NEW(&arena, int64_t, pb_divide_up(options->rows, m.piece_rows) + 1);
  if (flags) choose_model(&m, non_zeros, flags);
  const pb_status status =
      flags && m.starts ? write_cohort(&m, output, effect, error) : PB_OUT_OF_MEMORY(error);
  pb_arena_free(&arena);
  return status;
}
