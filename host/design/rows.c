// One block's roles: the rows that are kept, and their cells, responses and fields.
#include <float.h>
#include <string.h>

#include "host/design/follow_up.h"
#include "host/text/plain_locale.h"

// ---- Missing and infinite values ----

// Magnitudes order as their bits do, with NaN last. Unlike comparisons of doubles, these integer
// operations are vectorised for every processor.
static bool any_unusable(const double *values, int64_t count) {
  const double most = PB_MAX_MAGNITUDE;
  int64_t limit = 0;
  memcpy(&limit, &most, sizeof limit);
  int64_t signs = 0;
  for (int64_t i = 0; i < count; i++) {
    int64_t bits = 0;
    memcpy(&bits, &values[i], sizeof bits);
    signs |= limit - (bits & INT64_MAX);
  }
  return signs < 0;
}

// Sets `marks` to 1 where the cell's being missing equals `when`.
static void mark_gaps(const double *cells, int64_t count, bool when, uint8_t *restrict marks) {
  for (int64_t i = 0; i < count; i++) marks[i] |= (isnan(cells[i]) != 0) == when;
}

static void drop_incomplete(pb_evaluator *e) {
  const pb_design_state *state = e->state;
  const int64_t count = e->block.count;
  memset(e->dropped, 0, (size_t)count);
  memset(e->answered, 0, (size_t)count);
  bool all_stay = pb_keeps_unanswered(state->options) || state->outcome_count == 0;
  for (int64_t vector = 0; vector < state->source.count; vector++) {
    const double *cells = pb_source_vector(&e->block, vector);
    const bool outcome = vector >= 1 && vector <= state->outcome_count;
    e->irregular[vector] = any_unusable(cells, count);
    all_stay |= outcome && !e->irregular[vector];
    if (!e->irregular[vector]) continue;
    if (outcome) mark_gaps(cells, count, false, e->answered);
    if (pb_is_required(state, vector)) mark_gaps(cells, count, true, e->dropped);
  }
  for (int64_t i = 0; !all_stay && i < count; i++)
    e->dropped[i] |= e->answered[i] ? 0 : PB_UNANSWERED;
}

pb_status pb_refuse_row(const pb_evaluator *e, int64_t i, const char *kind, const char *name,
                        const char *fault, const char *advice, pb_error *error) {
  char place[64];
  pb_table_locate(e->state->table, e->block.first_row + i, place, sizeof place);
  return PB_FAIL(error, PB_BAD_INPUT, "%s, %s: the %s '%s' is %s; %s",
                 pb_table_path(e->state->table), place, kind, name, fault, advice);
}

static const char *fault_of(double value) {
  if (isnan(value)) return "undefined";
  return isinf(value) ? "infinite" : "over 1e100 in size";
}

// The first kept row with an unusable value, else -1.
static int64_t find_unusable(const pb_evaluator *e, const double *values, bool may_be_missing) {
  for (int64_t i = 0; i < e->block.count; i++) {
    const bool excused = e->dropped[i] || (may_be_missing && isnan(values[i]));
    if (!pb_is_usable(values[i]) && !excused) return i;
  }
  return -1;
}

pb_status pb_check_term(const pb_evaluator *e, const double *values, const char *name,
                        pb_error *error) {
  const int64_t i = any_unusable(values, e->block.count) ? find_unusable(e, values, false) : -1;
  if (i < 0) return PB_OK;
  return pb_refuse_row(e, i, "term", name, fault_of(values[i]),
                       "change the term, or correct the row. The usual causes are a division by "
                       "zero, and the log of zero or a negative number",
                       error);
}

static pb_status drop_for_gap(pb_evaluator *e, int64_t i, const pb_nonzero *entry,
                              pb_error *error) {
  (void)error;
  e->has_odd_runs = true;
  if (isnan(entry->value)) e->dropped[i] |= PB_INCOMPLETE;
  return PB_OK;
}

static pb_status refuse_value(const pb_evaluator *e, int64_t i, const pb_column *column,
                              double value, pb_error *error) {
  return pb_refuse_row(e, i, "column", column->name, fault_of(value),
                       "correct the cell, or leave it empty if it is missing", error);
}

static pb_status check_entry(pb_evaluator *e, int64_t i, const pb_nonzero *entry, pb_error *error) {
  if (e->dropped[i]) return PB_OK;
  return refuse_value(e, i, pb_table_column(e->state->table, entry->column), entry->value, error);
}

static pb_status check_cells(pb_evaluator *e, pb_error *error) {
  const pb_source *source = e->block.source;
  for (int64_t vector = 0; vector < source->count; vector++) {
    const double *cells = pb_source_vector(&e->block, vector);
    const int64_t i = e->irregular[vector] ? find_unusable(e, cells, true) : -1;
    if (i >= 0) return refuse_value(e, i, pb_source_column(source, vector), cells[i], error);
  }
  return e->has_odd_runs ? pb_nonzeros_find_unusable(e, check_entry, error) : PB_OK;
}

// ---- Fields ----

static double *cells_of(const pb_evaluator *e, const pb_role *role) {
  return pb_source_vector(&e->block, role->vector);
}

static double *field_of(const pb_evaluator *e, pb_row_field field) {
  return pb_source_vector(&e->block, e->state->field_vectors[field]);
}

pb_status pb_refuse_cell(const pb_evaluator *e, int64_t i, const pb_role *role, const char *advice,
                         pb_error *error) {
  char value[32];
  PB_IN_PLAIN_LOCALE((void)snprintf(value, sizeof value, "%.15g", cells_of(e, role)[i]));
  return pb_refuse_row(e, i, "column", role->name, value, advice, error);
}

// A count of events cannot come from no time at risk.
static pb_status check_no_events(const pb_evaluator *e, int64_t i, pb_error *error) {
  const pb_design_state *state = e->state;
  for (const pb_role *role = state->outcomes; role < state->outcomes + state->outcome_count;
       role++) {
    const double cell = cells_of(e, role)[i];
    if (isnan(cell) || (role->recoded ? pb_role_code(role, cell) : cell) == 0) continue;
    char advice[256];
    (void)snprintf(advice, sizeof advice,
                   "the row has events in '%.100s', so give it some person-time or remove it",
                   role->name);
    return pb_refuse_cell(e, i, &state->others[PB_FIELD_TIME], advice, error);
  }
  return PB_OK;
}

// Sets a field to its cells over `unit`, and drops the rows in which that is 0.
static pb_status scale_field(const pb_evaluator *e, pb_row_field field, double unit,
                             pb_error *error) {
  if (!e->design->has_field[field]) return PB_OK;
  const double *cells = cells_of(e, &e->state->others[field]);
  double *out = field_of(e, field);
  for (int64_t i = 0; i < e->block.count; i++) out[i] = cells[i] / unit;
  for (int64_t i = 0; i < e->block.count; i++) {
    if (out[i] != 0) continue;
    if (field == PB_FIELD_TIME && !e->dropped[i]) PB_TRY(check_no_events(e, i, error));
    e->dropped[i] |= PB_VOID;
  }
  return PB_OK;
}

static pb_status drop_void(const pb_evaluator *e, pb_error *error) {
  PB_TRY(scale_field(e, PB_FIELD_WEIGHT, e->design->weight_unit, error));
  PB_TRY(scale_field(e, PB_FIELD_FREQUENCY, 1, error));
  return scale_field(e, PB_FIELD_TIME, e->design->time_unit, error);
}

// What a role's cells must be in the rows that are kept.
typedef struct range {
  double least;
  double most;
  bool whole;
  const char *advice;
} range;

static pb_status check_range(const pb_evaluator *e, const pb_role *role, range allowed,
                             pb_error *error) {
  const double *cells = cells_of(e, role);
  for (int64_t i = 0; role->option && i < e->block.count; i++) {
    const double cell = cells[i];
    const bool outside = cell < allowed.least || cell > allowed.most;
    if (e->dropped[i] || !(outside || (allowed.whole && cell != floor(cell)))) continue;
    return pb_refuse_cell(e, i, role, allowed.advice, error);
  }
  return PB_OK;
}

static pb_status check_fields(const pb_evaluator *e, pb_error *error) {
  static const range weight = {0, INFINITY, false,
                               "a weight cannot be negative, so correct the cell"};
  static const range time = {0, INFINITY, false,
                             "person-time cannot be negative, so correct the cell"};
  static const range frequency = {0, PB_MAX_FREQUENCY, true,
                                  "--frequency needs whole numbers from 0 to 16777216, so correct "
                                  "the cell, or use --weights for sampling weights"};
  static const range open_score = {DBL_TRUE_MIN, 1 - DBL_EPSILON / 2, false,
                                   "a score must be strictly between 0 and 1, so correct the cell; "
                                   "--trim and --clip also accept exactly 0 and 1"};
  static const range closed_score = {0, 1, false,
                                     "a score must be between 0 and 1, so correct the cell"};
  const pb_options *options = e->state->options;
  const pb_role *roles = e->state->others;
  PB_TRY(check_range(e, &roles[PB_FIELD_WEIGHT], weight, error));
  PB_TRY(check_range(e, &roles[PB_FIELD_FREQUENCY], frequency, error));
  PB_TRY(check_range(e, &roles[PB_FIELD_TIME], time, error));
  const bool bounded = options->trim > 0 || options->clip > 0;
  return check_range(e, &roles[PB_FIELD_SCORE], bounded ? closed_score : open_score, error);
}

static void fill_scores(const pb_evaluator *e) {
  const double most = 100;
  const double *scores = cells_of(e, &e->state->others[PB_FIELD_SCORE]);
  double *out = field_of(e, PB_FIELD_SCORE);
  for (int64_t i = 0; i < e->block.count; i++) {
    out[i] = fmax(-most, fmin(most, log(fabs(scores[i]) / (1 - scores[i]))));
  }
}

static void fill_instrument(const pb_evaluator *e) {
  const pb_design_state *state = e->state;
  const double *cells = cells_of(e, state->arms);
  double *values = pb_source_vector(&e->block, state->instrument_vector);
  for (int64_t i = 0; i < e->block.count; i++)
    values[i] = state->arms->codes ? e->arm[i] : cells[i];
  if (!e->design->has_field[PB_FIELD_INSTRUMENT]) return;
  double *out = field_of(e, PB_FIELD_INSTRUMENT);
  for (int64_t i = 0; i < e->block.count; i++) {
    out[i] = (values[i] - e->design->instrument_centre) / e->design->instrument_unit;
  }
}

static pb_status fill_clusters(const pb_evaluator *e, pb_error *error) {
  const pb_role *role = &e->state->others[PB_FIELD_CLUSTER];
  double *ranks = field_of(e, PB_FIELD_CLUSTER);
  pb_clusters_rank(&e->state->clusters, cells_of(e, role), e->block.count, ranks);
  const int64_t i = find_unusable(e, ranks, false);
  if (i < 0) return PB_OK;
  return pb_refuse_row(e, i, "column", role->name, "not what it was when first read",
                       "leave the file unchanged during a run", error);
}

// ---- Cells and responses ----

static void find_cells(const pb_evaluator *e) {
  const pb_role *arms = e->state->arms;
  const pb_role *by = &e->state->others[PB_ROLE_BY];
  const int64_t count = e->block.count;
  const double *cells = cells_of(e, arms);
  const double *groups = cells_of(e, by);
  for (int64_t i = 0; arms->codes && i < count; i++)
    e->arm[i] = (uint8_t)pb_role_code(arms, cells[i]);
  for (int64_t i = 0; i < count; i++) {
    const int group = by->codes ? (int)pb_role_code(by, groups[i]) : 0;
    e->cell[i] =
        (uint16_t)(e->dropped[i] ? PB_ROW_DROPPED : group * e->state->arm_count + e->arm[i]);
  }
}

static void recode(const pb_evaluator *e, const pb_role *role) {
  double *cells = cells_of(e, role);
  for (int64_t i = 0; role->recoded && i < e->block.count; i++) {
    if (!isnan(cells[i])) cells[i] = pb_role_code(role, cells[i]);
  }
}

static pb_status make_rates(const pb_evaluator *e, const pb_role *role, pb_error *error) {
  static const range counts = {
      0, INFINITY, false, "a count cannot be negative, so correct the cell or change --family"};
  PB_TRY(check_range(e, role, counts, error));
  if (!e->design->has_field[PB_FIELD_TIME]) return PB_OK;
  const double *times = field_of(e, PB_FIELD_TIME);
  double *cells = cells_of(e, role);
  for (int64_t i = 0; i < e->block.count; i++) cells[i] /= times[i];
  const int64_t i = find_unusable(e, cells, true);
  if (i < 0) return PB_OK;
  return pb_refuse_cell(e, i, &e->state->others[PB_FIELD_TIME],
                        "the row's rate is then over 1e100, so correct the cell", error);
}

static pb_status code_responses(const pb_evaluator *e, pb_error *error) {
  const pb_design_state *state = e->state;
  for (int64_t k = 0; k < state->outcome_count; k++) {
    recode(e, &state->outcomes[k]);
    if (e->design->outcomes[k].family == PB_COUNTS)
      PB_TRY(make_rates(e, &state->outcomes[k], error));
  }
  if (e->design->instrument) recode(e, &state->treatment);
  return PB_OK;
}

pb_status pb_evaluate_roles(pb_evaluator *e, bool tally, pb_error *error) {
  const pb_design *design = e->design;
  drop_incomplete(e);
  if (design->timelines) pb_drop_untimed(e);
  e->has_odd_runs = false;
  PB_TRY(pb_nonzeros_find_unusable(e, drop_for_gap, error));
  PB_TRY(drop_void(e, error));
  PB_TRY(check_cells(e, error));
  PB_TRY(check_fields(e, error));
  find_cells(e);
  if (tally) pb_census_tally_gaps(e);
  if (design->has_field[PB_FIELD_SCORE]) fill_scores(e);
  if (design->has_field[PB_FIELD_CLUSTER]) PB_TRY(fill_clusters(e, error));
  if (design->instrument) fill_instrument(e);
  return design->timelines ? pb_code_exits(e, error) : code_responses(e, error);
}
