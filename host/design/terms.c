// Lists of terms that no user wrote.
#include "host/design/state.h"

pb_status pb_term_list_begin(pb_term_list *list, pb_design_state *state, pb_formula *formula) {
  *list = (pb_term_list){
      state, formula, {.arena = &state->arena, .record_size = sizeof(pb_formula_term)}};
  formula->terms =
      (pb_terms){PB_NEW(&state->arena, pb_formula_term *, PB_MAX_COLUMNS), 0, PB_MAX_COLUMNS};
  return formula->terms.items ? PB_OK : PB_OUT_OF_MEMORY(state->error);
}

// By rank, and each variable once.
static pb_formula_term in_order(const pb_formula_term *term) {
  pb_formula_term ordered = {0};
  for (int64_t last = INT64_MIN;;) {
    pb_variable *next = NULL;
    for (int k = 0; k < term->degree; k++) {
      pb_variable *v = term->variables[k];
      if (v->rank > last && (!next || v->rank < next->rank)) next = v;
    }
    if (!next) return ordered;
    ordered.variables[ordered.degree++] = next;
    last = next->rank;
  }
}

pb_status pb_term_list_add(pb_term_list *list, const pb_formula_term *like) {
  pb_terms *terms = &list->formula->terms;
  const pb_formula_term ordered = in_order(like);
  pb_formula_term *term = pb_set_record(&list->seen, ordered.variables, sizeof ordered.variables);
  if (!term) return PB_OUT_OF_MEMORY(list->state->error);
  if (term->degree > 0) return PB_OK;
  if (terms->count == terms->capacity) return pb_refuse_many_columns(list->state, list->formula);
  *term = ordered;
  terms->items[terms->count++] = term;
  return PB_OK;
}

pb_status pb_terms_sort(pb_design_state *state, pb_formula_term **terms, int64_t count) {
  pb_formula_term **given = PB_NEW(&state->arena, pb_formula_term *, count);
  if (!given) return PB_OUT_OF_MEMORY(state->error);
  for (int64_t i = 0; i < count; i++) given[i] = terms[i];
  for (int degree = 1; degree <= PB_MAX_DEGREE; degree++) {
    for (int64_t i = 0; i < count; i++) {
      if (given[i]->degree == degree) *terms++ = given[i];
    }
  }
  return PB_OK;
}

void pb_terms_drop_treatment(pb_terms *terms) {
  int64_t kept = 0;
  for (int64_t i = 0; i < terms->count; i++) {
    bool holds = false;
    for (int k = 0; k < terms->items[i]->degree; k++) {
      holds |= terms->items[i]->variables[k]->holds_treatment;
    }
    if (!holds) terms->items[kept++] = terms->items[i];
  }
  terms->count = kept;
}
