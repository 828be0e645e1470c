// One block of the table as arms, outcomes and the columns of each matrix.
#include <string.h>

#include "host/design/state.h"

struct pb_evaluator {
  pb_arena arena;
  pb_design_state *state;
  pb_block block;
  pb_design_rows rows;  // whose pointers never change
  uint8_t *arm;         // [PB_BLOCK_ROWS]
  uint8_t *answered;    // [PB_BLOCK_ROWS]: whether the row has any outcome
  bool *irregular;      // [source.count]: whether a cell is missing or too large
};

pb_evaluator *pb_evaluator_new(pb_design *design) {
  pb_design_state *state = design->state;
  const pb_source *source = &state->source;
  pb_evaluator e = {.state = state, .block.source = source};
  e.block.vectors = PB_NEW(&e.arena, double, source->vector_count * source->stride);
  e.rows.arm = e.arm = PB_NEW(&e.arena, uint8_t, PB_BLOCK_ROWS);
  e.answered = PB_NEW(&e.arena, uint8_t, PB_BLOCK_ROWS);
  e.irregular = PB_NEW(&e.arena, bool, source->count);
  const double **outcomes = PB_NEW(&e.arena, const double *, design->outcome_count);
  for (int m = 0; m < design->matrix_count; m++) {
    const int64_t count = design->matrices[m].column_count;
    const double **columns = PB_NEW(&e.arena, const double *, count);
    for (int64_t j = 0; j < count && !e.arena.failed; j++) {
      columns[j] = pb_block_vector(&e.block, state->matrix_vectors[m][j]);
    }
    e.rows.columns[m] = columns;
  }
  pb_evaluator *evaluator = PB_NEW(&e.arena, pb_evaluator, 1);
  if (e.arena.failed) {
    pb_arena_free(&e.arena);
    return NULL;
  }
  for (int64_t k = 0; k < design->outcome_count; k++) {
    outcomes[k] = pb_block_vector(&e.block, 1 + k);
  }
  e.rows.outcomes = outcomes;
  double *ones = pb_block_vector(&e.block, state->intercept_vector);
  for (int64_t i = 0; i < source->stride; i++) ones[i] = 1;
  *evaluator = e;
  return evaluator;
}

void pb_evaluator_free(pb_evaluator *evaluator) {
  if (evaluator) pb_arena_free(&evaluator->arena);
}

// ---- Missing and infinite values ----

// Magnitudes order as their bits do, with NaN last. Unlike comparisons of doubles, these integer
// operations are vectorised for every processor.
static bool any_unusable(const double *values, int64_t count) {
  const double most = PB_MAX_MAGNITUDE;
  int64_t limit = 0;
  memcpy(&limit, &most, sizeof limit);
  int64_t signs = 0;
  for (int64_t i = 0; i < count; i++) {
    int64_t bits = 0;
    memcpy(&bits, &values[i], sizeof bits);
    signs |= limit - (bits & INT64_MAX);
  }
  return signs < 0;
}

static bool is_outcome_vector(const pb_design_state *state, int64_t vector) {
  return vector >= 1 && vector <= state->outcome_count;
}

// Sets `arm` to PB_ROW_DROPPED or 0.
static void drop_incomplete(pb_evaluator *e, bool tally) {
  const pb_design_state *state = e->state;
  const int64_t count = e->block.count;
  uint8_t *restrict arm = e->arm;
  uint8_t *restrict answered = e->answered;
  memset(arm, 0, (size_t)count);
  memset(answered, 0, (size_t)count);
  bool all_answered = false;
  for (int64_t vector = 0; vector < state->source.count; vector++) {
    const double *cells = pb_block_vector(&e->block, vector);
    const bool outcome = is_outcome_vector(state, vector);
    e->irregular[vector] = any_unusable(cells, count);
    all_answered |= outcome && !e->irregular[vector];
    if (!e->irregular[vector]) continue;
    int64_t missing = 0;
    for (int64_t i = 0; i < count; i++) {
      const bool gap = isnan(cells[i]);
      missing += gap;
      if (outcome) {
        answered[i] |= !gap;
      } else {
        arm[i] |= gap * PB_ROW_DROPPED;
      }
    }
    if (tally) __atomic_fetch_add(&state->rows_missing[vector], missing, __ATOMIC_RELAXED);
  }
  if (all_answered) return;
  for (int64_t i = 0; i < count; i++) arm[i] |= !answered[i] * PB_ROW_DROPPED;
}

// Refuses the first unusable value in a row that is kept. Only a cell as read may be missing.
static pb_status check_kept_rows(const pb_evaluator *e, const double *values, const char *name,
                                 bool as_read, pb_error *error) {
  for (int64_t i = 0; i < e->block.count; i++) {
    const double value = values[i];
    if (pb_is_usable(value) || e->arm[i] == PB_ROW_DROPPED || (as_read && isnan(value))) continue;
    char place[64];
    pb_table_locate(e->state->table, e->block.first_row + i, place, sizeof place);
    const char *fault = isinf(value) ? "infinite" : "over 1e100 in size";
    const char *advice = as_read ? "correct the cell, or leave it empty if it is missing"
                                 : "change the term, or correct the row. The usual causes are a "
                                   "division by zero, and the log of zero or a negative number";
    return PB_FAIL(error, PB_BAD_INPUT, "%s, %s: %s '%s' is %s; %s", pb_table_path(e->state->table),
                   place, as_read ? "the column" : "the term", name,
                   isnan(value) ? "undefined" : fault, advice);
  }
  return PB_OK;
}

static pb_status check_computed(const pb_evaluator *e, const double *values, const char *name,
                                pb_error *error) {
  if (!any_unusable(values, e->block.count)) return PB_OK;
  return check_kept_rows(e, values, name, false, error);
}

static pb_status check_cells(const pb_evaluator *e, pb_error *error) {
  const pb_source *source = e->block.source;
  for (int64_t vector = 0; vector < source->count; vector++) {
    if (!e->irregular[vector]) continue;
    PB_TRY(check_kept_rows(e, pb_block_vector(&e->block, vector),
                           pb_source_column(source, vector)->name, true, error));
  }
  return PB_OK;
}

// ---- Roles ----

static void recode(const pb_block *block, const pb_role *role, double *cells) {
  if (!role->recoded) return;
  for (int64_t i = 0; i < block->count; i++) {
    if (!isnan(cells[i])) cells[i] = pb_role_code(role, cells[i]);
  }
}

static void code_roles(pb_evaluator *e) {
  const pb_design_state *state = e->state;
  const int64_t count = e->block.count;
  uint8_t *restrict arm = e->arm;
  double *treatment = pb_block_vector(&e->block, 0);
  recode(&e->block, &state->treatment, treatment);
  for (int64_t i = 0; i < count; i++) arm[i] |= treatment[i] > 0;  // a dropped row stays so
  for (int64_t k = 0; k < state->outcome_count; k++) {
    recode(&e->block, &state->outcomes[k], pb_block_vector(&e->block, 1 + k));
  }
}

static void count_used(const pb_evaluator *e) {
  for (int64_t k = 0; k < e->state->outcome_count; k++) {
    int64_t used[PB_ARMS] = {0};
    for (int64_t i = 0; i < e->block.count; i++) {
      const bool present = !isnan(e->rows.outcomes[k][i]);
      used[PB_CONTROL] += present & (e->arm[i] == PB_CONTROL);
      used[PB_TREATED] += present & (e->arm[i] == PB_TREATED);
    }
    for (int arm = 0; arm < PB_ARMS; arm++) {
      __atomic_fetch_add(&e->state->rows_used[k][arm], used[arm], __ATOMIC_RELAXED);
    }
  }
}

// ---- Columns ----

// Overwrites the treatment's cells with what `variable` is to see. Inside a function a numeric
// treatment has the file's own two values; otherwise it is 0 or 1.
static void show_treatment(const pb_evaluator *e, const pb_variable *variable, bool flipped) {
  const pb_role *role = &e->state->treatment;
  const bool as_arm = variable->is_treatment || role->codes;
  const double values[PB_ARMS] = {as_arm ? 0 : role->zero, as_arm ? 1 : role->one};
  double *cells = pb_block_vector(&e->block, 0);
  for (int64_t i = 0; i < e->block.count; i++) cells[i] = values[(e->arm[i] ^ flipped) & 1];
}

static pb_status compute_variable(const pb_evaluator *e, const pb_variable *variable, bool flipped,
                                  pb_error *error) {
  const pb_block *block = &e->block;
  if (variable->holds_treatment) show_treatment(e, variable, flipped);
  const double *values = pb_block_compute(block, &variable->expression);
  double *out = pb_block_vector(block, variable->vector[flipped]);
  if (variable->spline) {
    pb_spline_evaluate(variable->spline, values, block->count, out, block->source->stride);
  } else {
    memcpy(out, values, (size_t)block->count * sizeof(double));
  }
  return check_computed(e, values, variable->name, error);
}

static void multiply(const double *so_far, const double *values, double level, int64_t count,
                     double *out) {
  if (isnan(level)) {
    for (int64_t i = 0; i < count; i++) out[i] = so_far[i] * values[i];
  } else {
    for (int64_t i = 0; i < count; i++) {
      const double product = so_far[i];
      out[i] = values[i] == level ? product : 0;
    }
  }
}

static pb_status compute_product(const pb_evaluator *e, const pb_product *product,
                                 pb_error *error) {
  const pb_block *block = &e->block;
  const double *so_far = pb_block_vector(block, e->state->intercept_vector);
  double *out = pb_block_vector(block, product->vector);
  int numbers = 0;
  for (int k = 0; k < product->part_count; k++) {
    const pb_part *part = &product->parts[k];
    multiply(so_far, pb_block_vector(block, part->vector), part->level, block->count, out);
    so_far = out;
    numbers += isnan(part->level) != 0;
  }
  return numbers > 1 ? check_computed(e, out, product->name, error) : PB_OK;
}

static pb_status compute_columns(const pb_evaluator *e, pb_error *error) {
  for (const pb_variable *v = e->state->first_used; v; v = v->next_used) {
    if (v->computed) PB_TRY(compute_variable(e, v, false, error));
    if (v->holds_treatment) PB_TRY(compute_variable(e, v, true, error));
  }
  for (const pb_product *product = e->state->first_product; product; product = product->next) {
    PB_TRY(compute_product(e, product, error));
  }
  return PB_OK;
}

pb_status pb_design_evaluate(pb_evaluator *evaluator, int64_t block, bool tally,
                             pb_design_rows *rows, pb_error *error) {
  PB_TRY(pb_block_read(&evaluator->block, block, error));
  if (tally) pb_census_hash(evaluator->state, &evaluator->block);
  drop_incomplete(evaluator, tally);
  PB_TRY(check_cells(evaluator, error));
  code_roles(evaluator);
  if (tally) count_used(evaluator);
  PB_TRY(compute_columns(evaluator, error));
  *rows = evaluator->rows;
  rows->first_row = evaluator->block.first_row;
  rows->count = evaluator->block.count;
  return PB_OK;
}
