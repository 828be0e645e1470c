// The terms of the model for whether a row has an outcome.
#include "host/design/state.h"

static pb_status add_all(pb_term_list *list, const pb_terms *terms) {
  for (int64_t i = 0; i < terms->count; i++) PB_TRY(pb_term_list_add(list, terms->items[i]));
  return PB_OK;
}

pb_status pb_censoring_gather(pb_design_state *state) {
  pb_formula *formula = &state->formulas[PB_USE_CENSORING];
  formula->option = "the model of --missing-outcome weight";
  if (state->options->missing_outcome != PB_OUTCOME_WEIGHT) return PB_OK;
  pb_term_list list;
  PB_TRY(pb_term_list_begin(&list, state, formula));
  PB_TRY(add_all(&list, &state->formulas[PB_USE_PROPENSITY].terms));
  PB_TRY(add_all(&list, &state->formulas[PB_USE_OUTCOME].terms));
  pb_terms_drop_treatment(&formula->terms);
  return pb_terms_sort(state, formula->terms.items, formula->terms.count);
}

// With an instrument, both it and the treatment are numbers in vectors of their own.
static void finish_number(pb_design_state *state, pb_variable *variable, const pb_role *role) {
  const bool text = pb_table_column(state->table, role->column)->type == PB_TEXT;
  if (text) variable->name = pb_arena_print(&state->arena, "%s%s", variable->name, role->labels[1]);
  variable->kind = PB_NUMERIC;
  variable->vector[0] = role == &state->treatment ? role->vector : state->instrument_vector;
}

static pb_status add_role(pb_term_list *list, const pb_role *role) {
  pb_design_state *state = list->state;
  pb_variable *variable = pb_column_variable(state, role->column);
  if (!variable) return PB_OUT_OF_MEMORY(state->error);
  if (variable->rank == 0) variable->rank = ++state->last_rank;
  if (state->options->instrument) {
    finish_number(state, variable, role);
  } else {
    pb_variable_finish_arm(state, variable);
  }
  if (state->arena.failed) return PB_OUT_OF_MEMORY(state->error);
  return pb_term_list_add(list, &(pb_formula_term){.variables = {variable}, .degree = 1});
}

pb_status pb_censoring_finish(pb_design_state *state, const pb_design *design) {
  pb_formula *formula = &state->formulas[PB_USE_CENSORING];
  const pb_terms covariates = formula->terms;
  formula->terms = (pb_terms){0};
  bool censored = false;
  for (int64_t k = 0; k < design->outcome_count; k++) censored |= design->outcomes[k].is_censored;
  if (!censored) return PB_OK;
  pb_term_list list;
  PB_TRY(pb_term_list_begin(&list, state, formula));
  if (design->instrument) PB_TRY(add_role(&list, &state->others[PB_FIELD_INSTRUMENT]));
  PB_TRY(add_role(&list, &state->treatment));
  return add_all(&list, &covariates);
}
