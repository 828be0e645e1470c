// One block of the table as the columns of each matrix.
#include <string.h>

#include "host/design/follow_up.h"
#include "host/table/sparse.h"

// Points `rows` at the evaluator's vectors.
static void point_rows(pb_evaluator *e) {
  const pb_design *design = e->design;
  const pb_design_state *state = e->state;
  const double **responses = PB_NEW(&e->arena, const double *, design->response_count);
  const int64_t roles = design->response_count - design->carried_count;
  for (int64_t k = 0; responses && k < design->response_count; k++) {
    const pb_role *role = k < design->outcome_count ? &state->outcomes[k] : &state->treatment;
    responses[k] =
        pb_source_vector(&e->block, k < roles ? role->vector : state->carried_vectors[k - roles]);
    if (design->timelines && k < roles)
      responses[k] = pb_source_vector(&e->block, state->follow_ups[k].exit_vector);
  }
  e->rows.cell = e->cell;
  e->rows.outcomes = responses;
  for (pb_row_field field = 0; field < PB_FIELDS; field++) {
    if (!design->has_field[field]) continue;
    e->rows.fields[field] = pb_source_vector(&e->block, state->field_vectors[field]);
  }
  for (int m = 0; m < design->matrix_count; m++) {
    const int64_t count = design->matrices[m].column_count;
    const double **columns = PB_NEW(&e->arena, const double *, count);
    for (int64_t j = 0; columns && j < count; j++) {
      const int64_t vector = state->matrix_vectors[m][j];
      if (vector >= 0) columns[j] = pb_source_vector(&e->block, vector);
    }
    e->rows.columns[m] = columns;
  }
}

pb_evaluator *pb_evaluator_new(pb_design *design) {
  pb_design_state *state = design->state;
  const pb_source *source = &state->source;
  pb_evaluator e = {.design = design, .state = state, .block.source = source};
  e.block.vectors = PB_NEW(&e.arena, double, source->vector_count * source->stride);
  e.dropped = PB_NEW(&e.arena, uint8_t, PB_BLOCK_ROWS);
  e.answered = PB_NEW(&e.arena, uint8_t, PB_BLOCK_ROWS);
  e.arm = PB_NEW(&e.arena, uint8_t, PB_BLOCK_ROWS);
  e.cell = PB_NEW(&e.arena, uint16_t, PB_BLOCK_ROWS);
  e.irregular = PB_NEW(&e.arena, bool, source->count);
  e.rows.sparse = e.block.sparse = pb_scan_new_rows(source->scan, &e.arena, &e.rows.sparse_count);
  if (!state->first_run) e.rows.sparse_count = 0;
  if (!e.arena.failed) point_rows(&e);
  pb_evaluator *evaluator = PB_NEW(&e.arena, pb_evaluator, 1);
  if (e.arena.failed) {
    pb_arena_free(&e.arena);
    return NULL;
  }
  double *ones = pb_source_vector(&e.block, state->intercept_vector);
  for (int64_t i = 0; i < source->stride; i++) ones[i] = 1;
  *evaluator = e;
  return evaluator;
}

void pb_evaluator_free(pb_evaluator *evaluator) {
  if (evaluator) pb_arena_free(&evaluator->arena);
}

// Writes each row's arm, moved on by `shift`, as a number or as a cell of the treatment.
static void show_arms(const pb_evaluator *e, int shift, bool as_cells, int64_t vector) {
  const pb_design_state *state = e->state;
  double shown[PB_MOST_ARMS] = {0};
  for (int own = 0; own < state->arm_count; own++) {
    const int arm = (own + shift) % state->arm_count;
    shown[own] = as_cells ? state->treatment.cells[arm] : arm;
  }
  double *out = pb_source_vector(&e->block, vector);
  for (int64_t i = 0; i < e->block.count; i++) out[i] = shown[e->arm[i]];
}

static void compute_indicator(const pb_source_block *block, const pb_indicator *indicator) {
  double *out = pb_source_vector(block, indicator->variable.vector[0]);
  memset(out, 0, (size_t)block->count * sizeof(double));
  for (int64_t k = 0; k < indicator->source_count; k++) {
    const double *cells = pb_source_vector(block, indicator->sources[k]);
    for (int64_t i = 0; i < block->count; i++) out[i] = isnan(cells[i]) ? 1 : out[i];
  }
}

static void fill_gaps(const pb_source_block *block, const pb_variable *variable, double filling,
                      double *values) {
  if (!variable->indicator) return;
  const double *gaps = pb_source_vector(block, variable->indicator->vector[0]);
  for (int64_t i = 0; i < block->count; i++) values[i] = gaps[i] != 0 ? filling : values[i];
}

static pb_status compute_variable(const pb_evaluator *e, const pb_variable *variable, int shift,
                                  pb_error *error) {
  const pb_source_block *block = &e->block;
  const pb_role *treatment = &e->state->treatment;
  if (variable->holds_treatment) {
    // Inside a function a numeric treatment has the file's own values, and text is its arm.
    const bool numeric = pb_source_column(block->source, treatment->vector)->type == PB_NUMBER;
    show_arms(e, shift, numeric, treatment->vector);
  }
  const double *values = pb_source_compute(block, &variable->expression);
  double *out = pb_source_vector(block, variable->vector[shift]);
  memcpy(out, values, (size_t)block->count * sizeof(double));
  fill_gaps(block, variable, 0, out);
  PB_TRY(pb_check_term(e, out, variable->name, error));
  if (variable->kind == PB_FACTOR) fill_gaps(block, variable, PB_MISSING_LEVEL, out);
  if (!variable->spline) return PB_OK;
  const int64_t stride = block->source->stride;
  pb_spline_evaluate(variable->spline, values, block->count, out, stride);
  for (int j = 0; j < variable->df; j++) fill_gaps(block, variable, 0, out + j * stride);
  return PB_OK;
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
  const pb_source_block *block = &e->block;
  const double *so_far = pb_source_vector(block, e->state->intercept_vector);
  double *out = pb_source_vector(block, product->vector);
  int numbers = 0;
  for (int k = 0; k < product->part_count; k++) {
    const pb_part *part = &product->parts[k];
    multiply(so_far, pb_source_vector(block, part->vector), part->level, block->count, out);
    so_far = out;
    numbers += isnan(part->level) != 0;
  }
  return numbers > 1 ? pb_check_term(e, out, product->name, error) : PB_OK;
}

pb_status pb_evaluate_terms(const pb_evaluator *e, pb_error *error) {
  const pb_design_state *state = e->state;
  for (int shift = 0; shift < state->arm_count && state->arm_vectors[shift]; shift++) {
    show_arms(e, shift, false, state->arm_vectors[shift]);
  }
  for (const pb_indicator *gaps = state->first_indicator; gaps; gaps = gaps->next) {
    compute_indicator(&e->block, gaps);
  }
  for (const pb_variable *v = state->first_used; v; v = v->next_used) {
    for (int shift = 0; v->computed && shift < pb_variable_shifts(state, v); shift++) {
      PB_TRY(compute_variable(e, v, shift, error));
    }
  }
  for (const pb_product *product = state->first_product; product; product = product->next) {
    PB_TRY(compute_product(e, product, error));
  }
  return PB_OK;
}

pb_status pb_design_evaluate(pb_evaluator *evaluator, int64_t block, bool tally,
                             pb_design_rows *rows, pb_error *error) {
  PB_TRY(pb_source_read(&evaluator->block, block, error));
  if (tally) pb_census_hash(evaluator);
  PB_TRY(pb_evaluate_roles(evaluator, tally, error));
  if (tally) pb_census_tally(evaluator);
  PB_TRY(pb_evaluate_terms(evaluator, error));
  *rows = evaluator->rows;
  rows->first_row = evaluator->block.first_row;
  rows->count = evaluator->block.count;
  return PB_OK;
}
