// The list of what the arms are compared on, gathered while the matrices are expanded.
#include "host/design/state.h"

pb_status pb_covariates_begin(pb_design_state *state, pb_design *design) {
  // Each of two formulas has columns, and at most as many reference levels and splines.
  const int64_t most = INT64_C(4) * (PB_MAX_COLUMNS + 1) + state->run_column_count;
  state->listed = (pb_set){.arena = &state->arena, .record_size = sizeof(pb_covariate *)};
  design->covariates = PB_NEW(&state->arena, pb_covariate, most);
  state->covariate_variables = PB_NEW(&state->arena, const pb_variable *, most);
  state->carried_vectors = PB_NEW(&state->arena, int64_t, state->used_count);
  return state->arena.failed ? PB_OUT_OF_MEMORY(state->error) : PB_OK;
}

// NULL when out of memory.
static pb_covariate **find(pb_design_state *state, int64_t vector) {
  return pb_set_record(&state->listed, &vector, sizeof vector);
}

// `variable` is NULL for a product, and in a run.
static pb_covariate *append(pb_design *design, pb_covariate covariate,
                            const pb_variable *variable) {
  design->state->covariate_variables[design->covariate_count] = variable;
  design->covariates[design->covariate_count] = covariate;
  return &design->covariates[design->covariate_count++];
}

static pb_status add_reference(pb_design *design, pb_covariate level, const pb_variable *factor) {
  level.name = pb_arena_print(&design->state->arena, "%s%s", factor->name, factor->labels[0]);
  level.level = factor->labels[0];
  level.place = PB_IN_NO_COLUMN;
  level.level_count = factor->level_count;
  append(design, level, factor);
  return level.name ? PB_OK : PB_OUT_OF_MEMORY(design->state->error);
}

// No matrix holds the column under a spline, so the blocks carry it as one more response.
static pb_status add_carried(pb_design *design, const pb_variable *spline) {
  pb_design_state *state = design->state;
  const int64_t column = pb_expression_column(&spline->expression);
  if (column < 0) return PB_OK;
  const int64_t vector = state->source.vector_of[column];
  pb_covariate **listed = find(state, vector);
  if (!listed) return PB_OUT_OF_MEMORY(state->error);
  if (*listed) return PB_OK;
  state->carried_vectors[design->carried_count++] = vector;
  const pb_covariate carried = {.name = pb_table_column(state->table, column)->name,
                                .place = PB_IN_RESPONSE,
                                .index = design->response_count++};
  *listed = append(design, carried, spline);
  return PB_OK;
}

pb_status pb_covariates_add(pb_design *design, const pb_formula_term *term, int64_t part,
                            int64_t vector, pb_covariate covariate) {
  pb_design_state *state = design->state;
  for (int k = 0; k < term->degree; k++) {
    if (term->variables[k]->holds_treatment) return PB_OK;
  }
  const pb_variable *variable = term->degree == 1 ? term->variables[0] : NULL;
  // A column with its gaps filled is the covariate that a spline of it would carry.
  const bool is_filled = variable && variable->kind == PB_NUMERIC && variable->indicator;
  const int64_t column = is_filled ? pb_expression_column(&variable->expression) : -1;
  pb_covariate **listed = find(state, column < 0 ? vector : state->source.vector_of[column]);
  if (!listed) return PB_OUT_OF_MEMORY(state->error);
  if (*listed) return PB_OK;
  covariate.is_derived = !variable || variable->kind == PB_SPLINE;
  if (variable && variable->kind == PB_FACTOR) {
    covariate.factor = variable->name;
    covariate.level = variable->labels[part];
    if (part == 1) PB_TRY(add_reference(design, covariate, variable));
  } else if (variable && variable->kind == PB_SPLINE && part == 0) {
    PB_TRY(add_carried(design, variable));
  }
  *listed = append(design, covariate, variable);
  return PB_OK;
}

pb_status pb_covariates_add_run(pb_design *design, const pb_variable *run, const char *const *names,
                                pb_covariate first) {
  pb_covariate **listed = find(design->state, ~run->first_column);
  if (!listed) return PB_OUT_OF_MEMORY(design->state->error);
  if (*listed) return PB_OK;
  for (int64_t j = 0; j < run->width; j++, first.index++) {
    first.name = names[j];
    *listed = append(design, first, NULL);
  }
  return PB_OK;
}

pb_status pb_covariates_finish(pb_design *design) {
  pb_design_state *state = design->state;
  for (int64_t j = 0; j < design->covariate_count; j++) {
    const pb_variable *variable = state->covariate_variables[j];
    design->covariates[j].gaps = PB_NO_COVARIATE;
    if (!variable || !variable->indicator || variable->kind == PB_FACTOR) continue;
    pb_covariate **indicator = find(state, variable->indicator->vector[0]);
    if (!indicator) return PB_OUT_OF_MEMORY(state->error);
    design->covariates[j].gaps = *indicator - design->covariates;
  }
  return PB_OK;
}
