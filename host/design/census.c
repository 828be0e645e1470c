// The rows that a sweep used and lost, and the hash of what it read.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "host/design/state.h"

enum { MOST_PERCENT_LOST = 20, FEWEST_ROWS_IN_ARM = 2, COLUMNS_NAMED = 5 };

static int compare_names(const void *a, const void *b, void *source) {
  return strcmp(pb_source_column(source, *(const int64_t *)a)->name,
                pb_source_column(source, *(const int64_t *)b)->name);
}

pb_status pb_census_begin(pb_design_state *state) {
  pb_arena *arena = &state->arena;
  const int64_t count = state->source.count;
  state->rows_used = pb_arena_take(arena, state->outcome_count, sizeof *state->rows_used);
  state->rows_missing = PB_NEW(arena, int64_t, count);
  state->missing = PB_NEW(arena, pb_missing_count, count);
  state->by_name = PB_NEW(arena, int64_t, count);
  state->block_hashes = PB_NEW(arena, XXH128_hash_t, pb_block_count(pb_table_rows(state->table)));
  if (arena->failed) return PB_OUT_OF_MEMORY(state->error);
  for (int64_t i = 0; i < count; i++) state->by_name[i] = i;
  qsort_r(state->by_name, (size_t)count, sizeof(int64_t), compare_names, &state->source);
  return PB_OK;
}

// ---- The hash. Columns enter by name, so their order in the file or formula does not matter. ----

static void chain(XXH128_hash_t *hash, const void *bytes, size_t size) {
  const XXH128_hash_t pair[2] = {*hash, XXH3_128bits(bytes, size)};
  *hash = XXH3_128bits(pair, sizeof pair);
}

// One NaN and one zero stand for all.
static void make_canonical(const double *cells, int64_t count, double *canonical) {
  for (int64_t i = 0; i < count; i++) {
    const double cell = cells[i] + 0.0;
    canonical[i] = isnan(cell) ? NAN : cell;
  }
}

void pb_census_hash(pb_design_state *state, const pb_block *block) {
  double *canonical = pb_block_vector(block, state->source.count);  // the stack is free
  XXH128_hash_t hash = {0};
  for (int64_t i = 0; i < state->source.count; i++) {
    make_canonical(pb_block_vector(block, state->by_name[i]), block->count, canonical);
    chain(&hash, canonical, (size_t)block->count * sizeof(double));
  }
  state->block_hashes[block->first_row / PB_BLOCK_ROWS] = hash;
}

static XXH128_hash_t hash_input(const pb_design_state *state, int64_t rows) {
  XXH128_hash_t hash = {0};
  for (int64_t i = 0; i < state->source.count; i++) {
    const pb_column *column = pb_source_column(&state->source, state->by_name[i]);
    const int64_t levels = column->type == PB_TEXT ? column->level_count : 0;
    chain(&hash, column->name, strlen(column->name));
    chain(&hash, &levels, sizeof levels);
    for (int64_t k = 0; k < levels; k++) chain(&hash, column->levels[k], strlen(column->levels[k]));
  }
  chain(&hash, state->block_hashes, (size_t)pb_block_count(rows) * sizeof hash);
  return hash;
}

// ---- Rows lost ----

static int compare_missing(const void *left, const void *right) {
  const pb_missing_count *a = left;
  const pb_missing_count *b = right;
  if (a->rows != b->rows) return a->rows > b->rows ? -1 : 1;
  return strcmp(a->column, b->column);
}

// Fills `state->missing`, leaving out the other outcomes unless `outcome` is -1.
static int64_t list_missing(pb_design_state *state, int64_t outcome) {
  int64_t count = 0;
  for (int64_t vector = 0; vector < state->source.count; vector++) {
    const bool other =
        outcome >= 0 && vector != 1 + outcome && state->is_outcome[state->source.columns[vector]];
    if (other || state->rows_missing[vector] == 0) continue;
    state->missing[count++] = (pb_missing_count){pb_source_column(&state->source, vector)->name,
                                                 state->rows_missing[vector]};
  }
  qsort(state->missing, (size_t)count, sizeof *state->missing, compare_missing);
  return count;
}

static pb_status check_loss(const pb_design *design, int64_t outcome, pb_error *error) {
  pb_design_state *state = design->state;
  const int64_t *used = state->rows_used[outcome];
  const int64_t lost = design->rows - used[PB_CONTROL] - used[PB_TREATED];
  if (state->options->missing == PB_MISSING_DROP) return PB_OK;
  if (100 * lost <= MOST_PERCENT_LOST * design->rows) return PB_OK;
  const int64_t count = list_missing(state, outcome);
  char list[COLUMNS_NAMED * 128] = "";
  for (int64_t i = 0; i < pb_smaller(count, COLUMNS_NAMED); i++) {
    const size_t length = strlen(list);
    (void)snprintf(list + length, sizeof list - length, "%s'%.80s' in %" PRId64, i ? ", " : "",
                   state->missing[i].column, state->missing[i].rows);
  }
  return PB_FAIL_IN(state, error, PB_BAD_INPUT,
                    "%" PRId64 " of %" PRId64
                    " rows (%.1f%%) are incomplete for the outcome '%s', which is over %d%%. "
                    "Missing are %s%s. Leave out or impute those columns, or pass --missing drop "
                    "to use only the complete rows",
                    lost, design->rows, 100.0 * (double)lost / (double)design->rows,
                    design->outcomes[outcome].name, MOST_PERCENT_LOST, list,
                    count > COLUMNS_NAMED ? ", and others" : "");
}

static pb_status check_arms(const pb_design *design, int64_t outcome, pb_error *error) {
  for (int arm = 0; arm < PB_ARMS; arm++) {
    const int64_t used = design->state->rows_used[outcome][arm];
    if (used >= FEWEST_ROWS_IN_ARM) continue;
    return PB_FAIL_IN(design->state, error, PB_NOT_ESTIMABLE,
                      "the %s arm ('%s' = %s) has %s complete row for the outcome '%s', and needs "
                      "at least two; check the treatment's coding and the missing values",
                      arm == PB_TREATED ? "treated" : "control", design->treatment,
                      design->arm_levels[arm], used ? "only one" : "no",
                      design->outcomes[outcome].name);
  }
  return PB_OK;
}

pb_status pb_design_census(pb_design *design, pb_census *census, pb_error *error) {
  pb_design_state *state = design->state;
  for (int64_t k = 0; k < design->outcome_count; k++) {
    PB_TRY(check_loss(design, k, error));
    PB_TRY(check_arms(design, k, error));
  }
  census->rows_used = (const int64_t(*)[PB_ARMS])state->rows_used;
  census->missing_count = list_missing(state, -1);
  census->missing = state->missing;
  const XXH128_hash_t hash = hash_input(state, design->rows);
  (void)snprintf(census->hash, sizeof census->hash, "%016" PRIx64 "%016" PRIx64, hash.high64,
                 hash.low64);
  return PB_OK;
}
