// --missing indicator: which variables have gaps, and the terms that absorb them.
#include "host/design/state.h"

pb_status pb_gaps_ask(pb_design_state *state) {
  if (state->options->missing != PB_MISSING_INDICATOR) return PB_OK;
  const pb_source *source = &state->source;
  state->gap_probes = PB_NEW(&state->arena, pb_probe, source->count);
  if (!state->gap_probes) return PB_OUT_OF_MEMORY(state->error);
  for (int64_t vector = 0; vector < source->count; vector++) {
    const int64_t column = pb_source_index(source, vector);
    if (state->duty[column] != PB_DUTY_NONE) continue;
    const pb_variable *variable = pb_column_variable(state, column);
    if (!variable) return PB_OUT_OF_MEMORY(state->error);
    state->gap_probes[vector] = (pb_probe){.expression = &variable->expression, .wants_gaps = true};
  }
  return PB_OK;
}

// ---- Indicators ----

static bool has_same_gaps(const pb_probe *a, const pb_probe *b) {
  return a->gaps[0] == b->gaps[0] && a->gaps[1] == b->gaps[1];
}

// Adds the column to `indicator` and its gaps to `key`, unless another already brings them.
static void add_source(pb_design_state *state, pb_indicator *indicator, int64_t column,
                       uint64_t key[2]) {
  const int64_t vector = state->source.vector_of[column];
  const pb_probe *probe = &state->gap_probes[vector];
  if (probe->gap_count == 0) return;
  for (int64_t i = 0; i < indicator->source_count; i++) {
    if (has_same_gaps(probe, &state->gap_probes[indicator->sources[i]])) return;
  }
  indicator->sources[indicator->source_count++] = vector;
  for (int i = 0; i < 2; i++) key[i] += probe->gaps[i];
}

// As R would take it: is.na(a), or is.na(a + b) for the gaps of either. NULL when out of memory.
static const char *indicator_name(pb_design_state *state, const pb_indicator *indicator) {
  const char *sum = "";
  for (int64_t i = 0; sum && i < indicator->source_count; i++) {
    const char *name = pb_source_column(&state->source, indicator->sources[i])->name;
    const char *quote = pb_name_quote(name);
    sum = pb_arena_print(&state->arena, "%s%s%s%s%s", sum, i ? " + " : "", quote, name, quote);
  }
  return sum ? pb_arena_print(&state->arena, "is.na(%s)", sum) : NULL;
}

static pb_status find_indicator(pb_design_state *state, pb_set *indicators, pb_variable *variable) {
  const pb_expression *expression = &variable->expression;
  pb_indicator like = {.sources = PB_NEW(&state->arena, int64_t, expression->count)};
  if (!like.sources) return PB_OUT_OF_MEMORY(state->error);
  uint64_t key[2] = {0, 0};
  for (const pb_step *step = expression->steps; step < expression->steps + expression->count;
       step++) {
    if (step->operation == PB_STEP_COLUMN) add_source(state, &like, step->column, key);
  }
  if (like.source_count == 0) return PB_OK;
  pb_indicator *indicator = pb_set_record(indicators, key, sizeof key);
  if (!indicator) return PB_OUT_OF_MEMORY(state->error);
  variable->indicator = &indicator->variable;
  if (indicator->sources) return PB_OK;
  *indicator = like;
  indicator->next = state->first_indicator;
  state->first_indicator = indicator;
  indicator->variable.rank = ++state->last_rank;
  indicator->variable.vector[0] = pb_source_reserve(&state->source, 1);
  indicator->variable.name = indicator_name(state, indicator);
  return indicator->variable.name ? PB_OK : PB_OUT_OF_MEMORY(state->error);
}

pb_status pb_gaps_find(pb_design_state *state) {
  pb_set indicators = {.arena = &state->arena, .record_size = sizeof(pb_indicator)};
  for (pb_variable *v = state->first_used; state->gap_probes && v; v = v->next_used) {
    PB_TRY(find_indicator(state, &indicators, v));
  }
  return PB_OK;
}

// ---- Terms ----

// A factor has a level for its gaps instead.
static pb_variable *stand_in(const pb_variable *variable) {
  return variable->kind == PB_FACTOR ? NULL : variable->indicator;
}

// Puts indicators for the variables in the bit set `chosen`. False if one has none, or if the
// result is always zero because a number that is left has the same gaps.
static bool substitute(const pb_formula_term *term, unsigned chosen, pb_formula_term *result) {
  *result = *term;
  for (int k = 0; k < term->degree; k++) {
    if (!(chosen >> k & 1)) continue;
    result->variables[k] = stand_in(term->variables[k]);
    if (!result->variables[k]) return false;
    for (int other = 0; other < term->degree; other++) {
      const bool left = !(chosen >> other & 1);
      if (left && stand_in(term->variables[other]) == result->variables[k]) return false;
    }
  }
  return true;
}

// Filling x's gaps with c makes it x + c is.na(x). The model holds every product that this brings
// into a term, so that its fit is the same for any c.
static pb_status add_substitutes(pb_term_list *list, const pb_formula_term *term) {
  for (int k = 0; k < term->degree; k++) {
    const pb_formula_term alone = {.variables = {stand_in(term->variables[k])}, .degree = 1};
    if (alone.variables[0]) PB_TRY(pb_term_list_add(list, &alone));
  }
  for (unsigned chosen = 1; chosen < 1U << term->degree; chosen++) {
    pb_formula_term result;
    if (substitute(term, chosen, &result)) PB_TRY(pb_term_list_add(list, &result));
  }
  return PB_OK;
}

// The new terms come last, where they change no factor's coding and are the first set aside.
pb_status pb_gaps_add_terms(pb_design_state *state, pb_formula *formula) {
  if (!state->first_indicator) return PB_OK;
  const pb_terms written = formula->terms;
  if (written.count > PB_MAX_COLUMNS) return pb_refuse_many_columns(state, formula);
  pb_term_list list;
  PB_TRY(pb_term_list_begin(&list, state, formula));
  pb_terms *terms = &formula->terms;
  for (int64_t i = 0; i < written.count; i++) terms->items[terms->count++] = written.items[i];
  for (int64_t i = 0; i < written.count; i++) PB_TRY(add_substitutes(&list, written.items[i]));
  return pb_terms_sort(state, terms->items + written.count, terms->count - written.count);
}
