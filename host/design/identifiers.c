// Refusing patient ids as covariates.
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "host/design/state.h"
#include "kernels/base/order.h"

// With fewer values than this, being all different says little.
enum { FEWEST_VALUES = 20 };

bool pb_levels_look_like_ids(const pb_design_state *state, int64_t level_count) {
  return level_count > PB_MAX_FACTOR_LEVELS ||
         (level_count >= FEWEST_VALUES && 2 * level_count > pb_table_rows(state->table));
}

pb_status pb_refuse_many_levels(pb_design_state *state, const pb_variable *factor) {
  if (!pb_levels_look_like_ids(state, factor->probe.value_count)) return PB_OK;
  const bool over = pb_probe_gave_up(&factor->probe);
  return PB_FAIL_IN(state, state->error, PB_BAD_INPUT,
                    "%s has %s%d levels, too many for a factor%s. If it is an id, take it out%s%s; "
                    "else group its levels, or use it as a number",
                    factor->name, over ? "over " : "", (int)factor->probe.value_count - over,
                    over ? "" : " in so few rows", factor->named ? "" : " with . - ",
                    factor->named ? "" : factor->name);
}

// "id", "patient_id" and "patientId", but not "paid".
static bool is_named_id(const char *name) {
  const size_t length = strlen(name);
  if (length < 2 || strcasecmp(name + length - 2, "id") != 0) return false;
  if (length == 2) return true;
  const char before = name[length - 3];
  return strchr("_. ", before) || (name[length - 2] == 'I' && before >= 'a' && before <= 'z');
}

// Whole numbers that all differ may be costs. They are ids if they also ascend, or are named so,
// or lie so close that a measurement would have tied: n draws from r values all differ with a
// probability under exp(-n (n - 1) / 2r), which here must be under 1e-6. Sorts `values`.
static bool holds_ids(const char *name, double *values, int64_t count) {
  bool ascending = true;
  for (int64_t i = 0; i < count; i++) {
    if (!pb_is_usable(values[i]) || values[i] != floor(values[i])) return false;
    if (i > 0 && values[i] == values[i - 1]) return false;
    ascending &= i == 0 || values[i] > values[i - 1];
  }
  qsort(values, (size_t)count, sizeof *values, pb_compare_doubles);
  for (int64_t i = 1; i < count; i++) {
    if (values[i] == values[i - 1]) return false;
  }
  const double expected_ties =
      (double)(count * (count - 1)) / (2 * (values[count - 1] - values[0] + 1));
  return ascending || is_named_id(name) || expected_ties > log(1e6);
}

static bool is_swept_number(const pb_variable *variable) {
  return !variable->named && variable->kind == PB_NUMERIC;
}

static pb_status check_first_block(pb_design_state *state, pb_source_block *block) {
  const pb_source *source = &state->source;
  const int64_t rows = pb_min(pb_table_rows(state->table), PB_BLOCK_ROWS);
  PB_TRY(pb_scan_prepare(source->scan, 0, rows, state->error));
  PB_TRY(pb_source_read(block, 0, state->error));
  for (const pb_variable *v = state->first_used; v; v = v->next_used) {
    if (!is_swept_number(v)) continue;
    const int64_t vector = source->vector_of[pb_expression_column(&v->expression)];
    if (!holds_ids(pb_source_column(source, vector)->name, pb_source_vector(block, vector), rows)) {
      continue;
    }
    return PB_FAIL_IN(state, state->error, PB_BAD_INPUT,
                      ". takes in %s, which looks like an id: a different whole number in each "
                      "row. Write . - %s to leave it out, or . + %s if it is a covariate",
                      v->name, v->name, v->name);
  }
  return PB_OK;
}

pb_status pb_refuse_swept_identifiers(pb_design_state *state) {
  const pb_variable *first = state->first_used;
  while (first && !is_swept_number(first)) first = first->next_used;
  if (!first || pb_table_rows(state->table) < FEWEST_VALUES) return PB_OK;
  pb_arena scratch = {0};
  const pb_source *source = &state->source;
  pb_source_block block = {.source = source,
                           .vectors = PB_NEW(&scratch, double, source->count * source->stride)};
  const pb_status status =
      block.vectors ? check_first_block(state, &block) : PB_OUT_OF_MEMORY(state->error);
  pb_arena_free(&scratch);
  return status;
}
