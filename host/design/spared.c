// The terms that --penalty spares.
#include <stdlib.h>

#include "host/design/state.h"

static int compare_addresses(const void *a, const void *b) {
  return (*(const uintptr_t *)a > *(const uintptr_t *)b) -
         (*(const uintptr_t *)a < *(const uintptr_t *)b);
}

// Formulas may hold a term's variables in different orders. NULL when out of memory.
static bool *record_of(pb_set *set, const pb_formula_term *term) {
  uintptr_t key[PB_MAX_DEGREE] = {0};
  for (int k = 0; k < term->degree; k++) key[k] = (uintptr_t)term->variables[k];
  qsort(key, (size_t)term->degree, sizeof *key, compare_addresses);
  return pb_set_record(set, key, sizeof key);
}

static pb_status add_all(pb_design_state *state, pb_set *set, const pb_terms *terms) {
  for (int64_t i = 0; i < terms->count; i++) {
    bool *held = record_of(set, terms->items[i]);
    if (!held) return PB_OUT_OF_MEMORY(state->error);
    *held = true;
  }
  return PB_OK;
}

static pb_status refuse_stranger(pb_design_state *state, const pb_formula_term *term) {
  const char *name = term->variables[0]->name;
  for (int k = 1; name && k < term->degree; k++)
    name = pb_arena_print(&state->arena, "%s:%s", name, term->variables[k]->name);
  if (!name) return PB_OUT_OF_MEMORY(state->error);
  return PB_FAIL(state->error, PB_BAD_INPUT,
                 "--unpenalised has %s, which is not a term of any model; add it to --covariates, "
                 "or write it just as it stands there",
                 name);
}

pb_status pb_spared_check(pb_design_state *state) {
  const pb_terms *named = &state->unpenalised.terms;
  pb_set in_models = {.arena = &state->arena, .record_size = sizeof(bool)};
  for (pb_use use = 0; named->count > 0 && use <= PB_USE_OUTCOME; use++)
    PB_TRY(add_all(state, &in_models, &state->formulas[use].terms));
  for (int64_t i = 0; i < named->count; i++) {
    const bool *held = record_of(&in_models, named->items[i]);
    if (!held) return PB_OUT_OF_MEMORY(state->error);
    if (!*held) return refuse_stranger(state, named->items[i]);
  }
  state->spared = (pb_set){.arena = &state->arena, .record_size = sizeof(bool)};
  return add_all(state, &state->spared, named);
}

// With a penalty on its indicator, a spared number's fit would depend on what fills its gaps.
static bool stands_in_for_spared(const pb_design_state *state, const pb_variable *indicator) {
  const pb_terms *named = &state->unpenalised.terms;
  for (int64_t i = 0; i < named->count; i++) {
    const pb_formula_term *term = named->items[i];
    if (term->degree == 1 && term->variables[0]->indicator == indicator) return true;
  }
  return false;
}

bool pb_is_spared(pb_design_state *state, const pb_formula_term *term) {
  const pb_variable *alone = term->degree == 1 ? term->variables[0] : NULL;
  if (alone && (alone->is_treatment || stands_in_for_spared(state, alone))) return true;
  const bool *held = state->spared.count > 0 ? record_of(&state->spared, term) : NULL;
  return held && *held;
}
