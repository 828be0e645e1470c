// Runs: adjacent columns of a wide sparse block that a formula treats alike. A run is one variable
// and is read as non-zeros, so neither costs anything for each of its columns.
//
// The formulas are first parsed with each block as one run, which finds the columns that stand
// apart: those that are named, interacted or given a role. Common columns and those that need an
// indicator join them. All these are read as cells, like any other column.
#include <string.h>

#include "host/design/state.h"
#include "host/table/sparse.h"

// Cells cost little in so few columns, and give just what the dense table would.
enum { WIDEST_AS_CELLS = 256, MOST_COMMON = 2048 };

int64_t pb_run_length(const pb_design_state *state, int64_t column, int64_t end) {
  const pb_sparse *block = pb_table_column(state->table, column)->sparse;
  // Learners and cate take whole rows, so they too get cells.
  if (pb_is_learned(state->options) || state->options->is_cate) return 0;
  if (!block || block->width <= WIDEST_AS_CELLS) return 0;
  end = pb_min(end, block->first_column + block->width);
  int64_t next = column;
  while (next < end && state->duty[next] == PB_DUTY_NONE && !state->is_apart[next]) next++;
  return next - column;
}

typedef struct tally {
  int64_t first_column;
  int64_t *counts;  // [the block's width]
} tally;

// Only one thread calls it.
static pb_status count_non_zeros(void *context, int64_t first_row, int64_t rows,
                                 const pb_sparse_rows *sparse, pb_error *error) {
  (void)first_row, (void)error;
  const tally *t = context;
  for (int64_t k = 0; k < sparse->starts[rows]; k++)
    t->counts[sparse->entries[k].column - t->first_column]++;
  return PB_OK;
}

static pb_status mark_gaps(void *context, int64_t first_row, int64_t rows,
                           const pb_sparse_rows *sparse, pb_error *error) {
  (void)first_row, (void)error;
  bool *is_apart = context;
  for (int64_t k = 0; k < sparse->starts[rows]; k++) {
    if (isnan(sparse->entries[k].value))
      __atomic_store_n(&is_apart[sparse->entries[k].column], true, __ATOMIC_RELAXED);
  }
  return PB_OK;
}

// The table's first rows decide which columns are common, alike for every member of a team.
static pb_status survey_block(pb_design_state *state, pb_sparse *block) {
  pb_table *table = state->table;
  const pb_span first = {0, pb_min(pb_table_rows(table), PB_BLOCK_ROWS)};
  tally t = {block->first_column, PB_NEW(&state->arena, int64_t, block->width)};
  if (!t.counts) return PB_OUT_OF_MEMORY(state->error);
  PB_TRY(pb_sparse_sweep(table, block, first, count_non_zeros, &t, state->error));
  bool *is_apart = state->is_apart + block->first_column;
  for (int64_t j = 0; j < block->width && state->common_count < MOST_COMMON; j++) {
    const bool is_common = t.counts[j] * PB_SPARSE_SHARE > first.end;
    is_apart[j] |= is_common;
    state->common_count += is_common;
  }
  if (state->options->missing != PB_MISSING_INDICATOR) return PB_OK;
  PB_TRY(pb_sparse_sweep(table, block, pb_own_rows(state->options, pb_table_rows(table)), mark_gaps,
                         state->is_apart, state->error));
  return pb_team_overlay(pb_row_team(state->options), is_apart, block->width, state->error);
}

pb_status pb_runs_survey(pb_design_state *state) {
  bool *is_surveyed = PB_NEW(&state->arena, bool, pb_table_column_count(state->table));
  if (!is_surveyed) return PB_OUT_OF_MEMORY(state->error);
  for (pb_use use = 0; use <= PB_USE_OUTCOME; use++) {
    const pb_terms *terms = &state->formulas[use].terms;
    for (int64_t i = 0; i < terms->count; i++) {
      const pb_variable *run = terms->items[i]->variables[0];
      if (run->kind != PB_RUN) continue;
      pb_sparse *block = pb_table_column(state->table, run->first_column)->sparse;
      if (!is_surveyed[block->first_column]) PB_TRY(survey_block(state, block));
      is_surveyed[block->first_column] = true;
    }
  }
  return PB_OK;
}

pb_status pb_runs_open(pb_design_state *state) {
  if (!state->first_run) return PB_OK;
  state->run_keys = PB_NEW(&state->arena, uint64_t, pb_table_column_count(state->table));
  if (!state->run_keys) return PB_OUT_OF_MEMORY(state->error);
  for (const pb_variable *run = state->first_run; run; run = run->next_used) {
    for (int64_t j = run->first_column; j < run->first_column + run->width; j++) {
      const char *name = pb_table_column(state->table, j)->name;
      state->run_keys[j] = XXH3_64bits(name, strlen(name)) | 1;
    }
    state->run_column_count += run->width;
    PB_TRY(pb_scan_add_sparse(state->source.scan,
                              pb_table_column(state->table, run->first_column)->sparse,
                              state->error));
  }
  return PB_OK;
}
