// The rows that a sweep used and lost, and the hash of what it read.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "host/design/follow_up.h"

enum { MOST_PERCENT_LOST = 20, FEWEST_ROWS_IN_CELL = 2, COLUMNS_NAMED = 5 };

// A column that is read both ways has its identifiers second.
static int compare_names(const void *left, const void *right, void *source) {
  const int64_t a = *(const int64_t *)left;
  const int64_t b = *(const int64_t *)right;
  const int order = strcmp(pb_source_column(source, a)->name, pb_source_column(source, b)->name);
  return order ? order : pb_source_is_identifier(source, a) - pb_source_is_identifier(source, b);
}

static int64_t gap_count(const pb_design_state *state) {
  return state->source.count + (state->first_run ? pb_table_column_count(state->table) : 0);
}

pb_status pb_census_begin(pb_design_state *state, const pb_design *design) {
  pb_arena *arena = &state->arena;
  const int64_t count = state->source.count;
  state->rows_used = PB_NEW(arena, int64_t, pb_row_set_count(design) * pb_cell_count(design));
  state->rows_complete = PB_NEW(arena, int64_t, pb_row_set_count(design));
  state->gaps = PB_NEW(arena, pb_missing_count, gap_count(state));
  state->missing = PB_NEW(arena, pb_missing_count, gap_count(state));
  state->by_name = PB_NEW(arena, int64_t, count);
  state->block_hashes =
      PB_NEW(arena, XXH128_hash_t, pb_divide_up(pb_table_rows(state->table), PB_BLOCK_ROWS));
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

void pb_census_hash(const pb_evaluator *e) {
  pb_design_state *state = e->state;
  const pb_source_block *block = &e->block;
  double *canonical = pb_source_vector(block, state->source.count);  // the stack is free
  XXH128_hash_t hash = {0};
  for (int64_t i = 0; i < state->source.count; i++) {
    make_canonical(pb_source_vector(block, state->by_name[i]), block->count, canonical);
    chain(&hash, canonical, (size_t)block->count * sizeof(double));
  }
  if (state->first_run) chain(&hash, &(uint64_t){pb_nonzeros_hash(e)}, sizeof(uint64_t));
  state->block_hashes[block->first_row / PB_BLOCK_ROWS] = hash;
}

static XXH128_hash_t hash_input(const pb_design_state *state, int64_t rows) {
  XXH128_hash_t hash = {0};
  for (int64_t i = 0; i < state->source.count; i++) {
    const pb_column *column = pb_source_column(&state->source, state->by_name[i]);
    const bool identifier = pb_source_is_identifier(&state->source, state->by_name[i]);
    const int64_t levels = !identifier && column->type == PB_TEXT ? column->level_count : 0;
    chain(&hash, column->name, strlen(column->name));
    chain(&hash, &levels, sizeof levels);
    for (int64_t k = 0; k < levels; k++) chain(&hash, column->levels[k], strlen(column->levels[k]));
  }
  if (state->first_run) {
    uint64_t names = 0;
    for (int64_t j = 0; j < pb_table_column_count(state->table); j++) names += state->run_keys[j];
    chain(&hash, &names, sizeof names);
  }
  chain(&hash, state->block_hashes, (size_t)pb_divide_up(rows, PB_BLOCK_ROWS) * sizeof hash);
  return hash;
}

// ---- Rows used ----

typedef struct cell_counts {
  int64_t rows;                                 // of the table
  int64_t used[PB_MOST_GROUPS * PB_MOST_ARMS];  // [cell], by frequency
} cell_counts;

// Counts the kept rows that have `outcome`, or all of them if it is NULL.
static void count_cells(const pb_evaluator *e, const double *outcome, cell_counts *counts) {
  const double *frequencies = e->rows.fields[PB_FIELD_FREQUENCY];
  memset(counts->used, 0, (size_t)pb_cell_count(e->design) * sizeof(int64_t));
  counts->rows = 0;
  for (int64_t i = 0; i < e->block.count; i++) {
    if (e->dropped[i] || (outcome && isnan(outcome[i]))) continue;
    counts->used[e->cell[i]] += frequencies ? (int64_t)frequencies[i] : 1;
    counts->rows++;
  }
}

static void add(int64_t *total, int64_t count) {
  __atomic_fetch_add(total, count, __ATOMIC_RELAXED);
}

void pb_census_tally(const pb_evaluator *e) {
  pb_design_state *state = e->state;
  const int cells = pb_cell_count(e->design);
  cell_counts kept;
  cell_counts answered;
  count_cells(e, NULL, &kept);
  for (int64_t k = 0; k < pb_row_set_count(e->design); k++) {
    const bool gaps = state->outcome_count > 0 && e->irregular[state->outcomes[k].vector];
    if (gaps) count_cells(e, e->rows.outcomes[k], &answered);
    const cell_counts *counts = gaps ? &answered : &kept;
    for (int cell = 0; cell < cells; cell++)
      add(&state->rows_used[k * cells + cell], counts->used[cell]);
    add(&state->rows_complete[k], pb_keeps_unanswered(state->options) ? kept.rows : counts->rows);
  }
}

// ---- Rows lost ----

// Adds the rows in which `cells` is missing, or with NULL all, to their arms. Returns how many.
static int64_t add_by_arm(const pb_evaluator *e, const double *cells, int64_t *by_arm) {
  const double *arms = pb_source_vector(&e->block, e->state->arms->vector);
  int64_t counts[PB_MOST_ARMS] = {0};
  int64_t all = 0;
  for (int64_t i = 0; i < e->block.count; i++) {
    if (cells && !isnan(cells[i])) continue;
    counts[e->arm[i]] += !isnan(arms[i]);
    all++;
  }
  for (int arm = 0; arm < e->state->arm_count; arm++) add(&by_arm[arm], counts[arm]);
  return all;
}

static pb_status add_gap(pb_evaluator *e, int64_t i, const pb_nonzero *entry, pb_error *error) {
  (void)error;
  if (!isnan(entry->value)) return PB_OK;
  pb_missing_count *gaps = &e->state->gaps[e->state->source.count + entry->column];
  add(&gaps->rows, 1);
  add(&gaps->by_arm[e->arm[i]], !isnan(pb_source_vector(&e->block, e->state->arms->vector)[i]));
  return PB_OK;
}

void pb_census_tally_gaps(pb_evaluator *e) {
  pb_design_state *state = e->state;
  if (e->has_odd_runs) (void)pb_nonzeros_find_unusable(e, add_gap, NULL);
  for (int64_t vector = 0; vector < state->source.count; vector++) {
    pb_missing_count *gaps = &state->gaps[vector];
    if (e->irregular[vector])
      add(&gaps->rows, add_by_arm(e, pb_source_vector(&e->block, vector), gaps->by_arm));
  }
  add_by_arm(e, NULL, state->attrition.by_arm);
  pb_attrition lost = {0};
  for (int64_t i = 0; i < e->block.count; i++) {
    lost.weightless += (e->dropped[i] & PB_VOID) != 0;
    lost.incomplete += (e->dropped[i] & (PB_VOID | PB_INCOMPLETE)) == PB_INCOMPLETE;
    lost.unanswered += e->dropped[i] == PB_UNANSWERED;
  }
  add(&state->attrition.weightless, lost.weightless);
  add(&state->attrition.incomplete, lost.incomplete);
  add(&state->attrition.unanswered, lost.unanswered);
}

static int compare_missing(const void *left, const void *right) {
  const pb_missing_count *a = left;
  const pb_missing_count *b = right;
  if (a->rows != b->rows) return a->rows > b->rows ? -1 : 1;
  return strcmp(a->column, b->column);
}

static bool costs_rows(const pb_design_state *state, int64_t vector, int64_t outcome) {
  const bool is_own = state->outcome_count > 0 && (vector == state->outcomes[outcome].vector ||
                                                   pb_follow_up_reads(state, outcome, vector));
  return is_own ? !pb_keeps_unanswered(state->options) : pb_is_required(state, vector);
}

// Fills `state->missing` with the columns that cost `outcome` rows, or with all if it is -1.
static int64_t list_missing(pb_design_state *state, int64_t outcome) {
  const pb_source *source = &state->source;
  int64_t count = 0;
  for (int64_t vector = 0; vector < source->count; vector++) {
    const bool repeat = pb_source_is_identifier(source, vector) &&
                        source->vector_of[pb_source_index(source, vector)] >= 0;
    if (repeat || state->gaps[vector].rows == 0) continue;
    if (outcome >= 0 && !costs_rows(state, vector, outcome)) continue;
    pb_missing_count *listed = &state->missing[count++];
    *listed = state->gaps[vector];
    listed->column = pb_source_column(source, vector)->name;
    listed->has_indicator = state->duty[pb_source_index(source, vector)] == PB_DUTY_NONE &&
                            !pb_is_required(state, vector);
  }
  for (int64_t i = source->count; i < gap_count(state); i++) {
    if (state->gaps[i].rows == 0) continue;
    state->missing[count] = state->gaps[i];
    state->missing[count++].column = pb_table_column(state->table, i - source->count)->name;
  }
  qsort(state->missing, (size_t)count, sizeof *state->missing, compare_missing);
  return count;
}

// Only the ways on that would help, and that the run has not taken.
static const char *loss_advice(pb_design_state *state, int64_t outcome) {
  const pb_options *options = state->options;
  const bool lacks_outcomes = state->outcome_count > 0 && !pb_keeps_unanswered(options) &&
                              state->gaps[state->outcomes[outcome].vector].rows > 0;
  const char *for_outcomes =
      options->time ? ", or pass --shared-propensity if an outcome is missing where a row is not "
                      "eligible"
                    : ", or pass --missing-outcome weight for a missing outcome";
  const char *for_rest =
      options->missing == PB_MISSING_INDICATOR
          ? "An indicator stands in only for a covariate. Remove those rows from the file"
          : "Leave out or impute those columns, pass --missing drop to use only the complete rows, "
            "or pass --missing indicator for covariates";
  return pb_arena_print(&state->arena, "%s%s", for_rest, lacks_outcomes ? for_outcomes : "");
}

typedef struct words {
  char text[256];
} words;

static words for_outcome(const pb_design *design, int64_t outcome) {
  words out = {""};
  if (design->outcome_count == 0) return out;
  (void)snprintf(out.text, sizeof out.text, " for the outcome '%.200s'",
                 design->outcomes[outcome].name);
  return out;
}

static pb_status check_loss(const pb_design *design, int64_t outcome, pb_error *error) {
  pb_design_state *state = design->state;
  const int64_t rows = design->rows - state->attrition.weightless;
  const int64_t lost = rows - state->rows_complete[outcome];
  if (state->options->missing == PB_MISSING_DROP) return PB_OK;
  if (100 * lost <= MOST_PERCENT_LOST * rows) return PB_OK;
  const int64_t count = list_missing(state, outcome);
  char list[COLUMNS_NAMED * 128] = "";
  for (int64_t i = 0; i < pb_min(count, COLUMNS_NAMED); i++) {
    const size_t length = strlen(list);
    (void)snprintf(list + length, sizeof list - length, "%s'%.80s' in %" PRId64, i ? ", " : "",
                   state->missing[i].column, state->missing[i].rows);
  }
  const char *advice = loss_advice(state, outcome);
  if (!advice) return PB_OUT_OF_MEMORY(error);
  return PB_FAIL_IN(state, error, PB_BAD_INPUT,
                    "%" PRId64 " of %" PRId64
                    " rows (%.1f%%) are incomplete%s, which is over %d%%. "
                    "Missing are %s%s. %s",
                    lost, rows, 100.0 * (double)lost / (double)rows,
                    for_outcome(design, outcome).text, MOST_PERCENT_LOST, list,
                    count > COLUMNS_NAMED ? ", and others" : "", advice);
}

static void describe_arm(const pb_design *design, int arm, char *text, size_t size) {
  const char *name = design->state->arms->name;
  const char *level = design->arm_levels[arm];
  const char *kind = arm == PB_CONTROL ? "control " : "treated ";
  if (design->instrument) kind = "instrument's ";
  if (level) {
    (void)snprintf(text, size, "the %sarm ('%.100s' = %.100s)", kind, name, level);
  } else {
    (void)snprintf(text, size, "the sample");
  }
}

static pb_status check_cell(const pb_design *design, int64_t outcome, int cell, pb_error *error) {
  const pb_design_state *state = design->state;
  const int64_t used = state->rows_used[outcome * pb_cell_count(design) + cell];
  if (used >= FEWEST_ROWS_IN_CELL) return PB_OK;
  char arm[256];
  char group[256] = "";
  describe_arm(design, cell % design->arm_count, arm, sizeof arm);
  if (design->group_levels) {
    (void)snprintf(group, sizeof group, " in the subgroup '%.100s' = %.100s",
                   state->others[PB_ROLE_BY].name, design->group_levels[cell / design->arm_count]);
  }
  return PB_FAIL_IN(state, error, PB_NOT_ESTIMABLE,
                    "%s%s has %s complete row%s, and needs at least two; %s", arm, group,
                    used ? "only one" : "no", for_outcome(design, outcome).text,
                    *group ? "merge that subgroup with another, or remove its rows"
                           : "check the arms' coding and the missing values");
}

static void merge_gaps(void *into, const void *from) {
  pb_missing_count *gaps = into;
  const pb_missing_count *other = from;
  gaps->rows += other->rows;
  for (int arm = 0; arm < PB_MOST_ARMS; arm++) gaps->by_arm[arm] += other->by_arm[arm];
}

static pb_status share_census(const pb_design *design, pb_error *error) {
  pb_design_state *state = design->state;
  pb_member *member = pb_row_team(state->options);
  const int64_t sets = pb_row_set_count(design);
  PB_TRY(pb_team_add_counts(member, state->rows_used, sets * pb_cell_count(design), error));
  PB_TRY(pb_team_add_counts(member, state->rows_complete, sets, error));
  PB_TRY(pb_team_add_counts(member, (int64_t *)&state->attrition,
                            sizeof state->attrition / sizeof(int64_t), error));
  PB_TRY(
      pb_team_merge(member, state->gaps, gap_count(state), sizeof *state->gaps, merge_gaps, error));
  return pb_team_overlay(member, state->block_hashes,
                         pb_divide_up(design->rows, PB_BLOCK_ROWS) * (int64_t)sizeof(XXH128_hash_t),
                         error);
}

pb_status pb_design_census(pb_design *design, pb_census *census, pb_error *error) {
  pb_design_state *state = design->state;
  PB_TRY(share_census(design, error));
  for (int64_t k = 0; k < pb_row_set_count(design); k++) {
    PB_TRY(check_loss(design, k, error));
    for (int cell = 0; cell < pb_cell_count(design); cell++)
      PB_TRY(check_cell(design, k, cell, error));
  }
  census->rows_used = state->rows_used;
  census->attrition = state->attrition;
  census->missing_count = list_missing(state, -1);
  census->missing = state->missing;
  const XXH128_hash_t hash = hash_input(state, design->rows);
  (void)snprintf(census->hash, sizeof census->hash, "%016" PRIx64 "%016" PRIx64, hash.high64,
                 hash.low64);
  return PB_OK;
}
