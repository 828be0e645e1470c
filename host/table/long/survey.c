// The first pass over a long table: its covariates, and how many entries its patients have.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "host/table/long/state.h"
#include "host/text/characters.h"

// ---- The patients ----

static pb_status take_patient(void *context, const pb_long_line *line, pb_error *error) {
  pb_long_table *self = context;
  const int64_t earlier = pb_ids_find(&self->rows, line->ids[0]);
  if (earlier >= 0) {
    return PB_FAIL(error, PB_BAD_INPUT,
                   "%s: %s and %s have the same id in '%s'; give each row its own, or name another "
                   "column with --row-id",
                   self->patients->path, pb_place_of(self->patients, earlier).text,
                   pb_place_of(self->patients, line->row).text, self->row_id);
  }
  pb_ids_add(&self->rows, line->ids[0]);
  return PB_OK;
}

static pb_status find_row_id(pb_table *patients, int64_t *column, pb_error *error) {
  const char *given = patients->options->row_id;
  const int length = given ? (int)strlen(given) : 0;
  if (length > 2 && given[0] == '`' && given[length - 1] == '`')
    given = pb_arena_print(&patients->arena, "%.*s", length - 2, given + 1);
  if (patients->arena.failed) return PB_OUT_OF_MEMORY(error);
  int64_t count = 1;
  if (given) PB_TRY(pb_table_find(patients, given, column, &count, error));
  if (!given) *column = pb_find_loosely(patients, "rowId");
  if (*column >= 0 && count == 1) return PB_OK;
  return PB_FAIL(error, PB_BAD_INPUT,
                 "%s has no single column '%s'; name the one that the long table refers to with "
                 "--row-id",
                 patients->path, given ? given : "rowId");
}

static pb_status read_patients(pb_long_table *self, pb_error *error) {
  pb_table *patients = self->patients;
  int64_t column = 0;
  PB_TRY(find_row_id(patients, &column, error));
  self->row_id = patients->entries[column].column.name;
  const int64_t bytes = pb_ids_bytes(patients->rows);
  if (bytes > patients->memory_allowed / 2) {
    return PB_FAIL(error, PB_NO_RESOURCE, "the ids of %s need %" PRId64 " MB; raise --memory",
                   patients->path, pb_divide_up(2 * bytes, 1 << 20));
  }
  patients->memory_held += bytes;
  self->rows = pb_ids_new(patients->rows, &self->arena);
  if (self->arena.failed) return PB_OUT_OF_MEMORY(error);
  return pb_read_lines(patients, &column, 1, take_patient, self, error);
}

static pb_status check_name(const pb_table *patients, const char *name, pb_error *error) {
  bool is_taken = !*name;
  for (const pb_entry *e = patients->entries; e < patients->entries + patients->count; e++) {
    is_taken |= strcmp(e->column.name, name) == 0 ||
                (e->column.block && strcmp(e->column.block, name) == 0);
  }
  if (!is_taken) return PB_OK;
  return PB_FAIL(
      error, PB_BAD_INPUT,
      "%s has a column or block '%s' already; give the new one another name with --block",
      patients->path, name);
}

// ---- The long table ----

// Three columns with none of the usual names are taken in the usual order.
static pb_status find_columns(pb_long_table *self, pb_error *error) {
  static const char *const names[PB_LONG_COLUMNS] = {"rowId", "covariateId", "covariateValue"};
  const pb_table *table = self->table;
  int64_t *columns = self->columns;
  for (int k = 0; k < PB_LONG_COLUMNS; k++) columns[k] = pb_find_loosely(table, names[k]);
  if (columns[PB_ROW_ID] < 0) columns[PB_ROW_ID] = pb_find_loosely(table, self->row_id);
  // A file without a header would lose its first entry.
  bool is_in_order = table->count == PB_LONG_COLUMNS && columns[PB_ROW_ID] == 0;
  for (int k = 0; k < PB_LONG_COLUMNS; k++) is_in_order &= columns[k] < 0 || columns[k] == k;
  for (int k = 0; k < PB_LONG_COLUMNS; k++) {
    if (is_in_order) columns[k] = k;
    if (columns[k] >= 0) continue;
    return PB_FAIL(error, PB_BAD_INPUT,
                   "%s has no column '%s'; a long table has rowId, covariateId and covariateValue, "
                   "or just three columns of which the first is named as --row-id",
                   table->path, names[k]);
  }
  pb_take_as_codes(self->table, columns[PB_COVARIATE_ID], false);
  const pb_entry *values = &table->entries[columns[PB_VALUE]];
  if (values->column.type == PB_NUMBER) return PB_OK;
  return pb_fail_column(table, values->column.name,
                        values->problem ? values->problem : "is text; a sparse block holds numbers",
                        error);
}

typedef struct survey {
  pb_long_table *self;
  pb_summary values;
  bool *has_entries;  // [patients]
  int64_t strangers, first_stranger;
} survey;

static pb_status take_entry(void *context, const pb_long_line *line, pb_error *error) {
  survey *s = context;
  pb_long_table *self = s->self;
  const int64_t row = pb_ids_find(&self->rows, line->ids[PB_ROW_ID]);
  if (row < 0) {
    if (s->strangers++ == 0) s->first_stranger = line->row;
    return PB_OK;
  }
  s->has_entries[row] = true;
  self->block_starts[row / PB_BLOCK_ROWS + 1]++;
  pb_summary_add(&s->values, line->value);
  if (pb_ids_find(&self->covariates, line->ids[PB_COVARIATE_ID]) >= 0) return PB_OK;
  if (self->covariates.count + self->patients->count == PB_MAX_COLUMNS) {
    return PB_FAIL(error, PB_BAD_INPUT,
                   "%s has so many covariate ids that the cohort would pass the limit of 1,000,000 "
                   "columns; leave out the rarest",
                   self->table->path);
  }
  pb_ids_add(&self->covariates, line->ids[PB_COVARIATE_ID]);
  return PB_OK;
}

static pb_status refuse_strangers(const survey *s, pb_error *error) {
  const pb_table *table = s->self->table;
  return PB_FAIL(error, PB_BAD_INPUT,
                 "%s: the id in '%s' is not among those in '%s' of %s in %" PRId64
                 " of its %" PRId64 " rows, first at %s; %s",
                 table->path, table->entries[s->self->columns[PB_ROW_ID]].column.name,
                 s->self->row_id, s->self->patients->path, s->strangers, table->rows,
                 pb_place_of(table, s->first_stranger).text,
                 s->strangers == table->rows
                     ? "check --row-id, and that both files write the ids alike"
                     : "keep only those patients' rows, or add the other patients");
}

// They may be patients whom the extraction missed.
static void announce_empty_rows(const survey *s) {
  const pb_table *patients = s->self->patients;
  int64_t without = 0;
  for (int64_t i = 0; i < patients->rows; i++) without += !s->has_entries[i];
  if (without == 0) return;
  char sentence[512];
  snprintf(sentence, sizeof sentence,
           "%.300s has nothing for %" PRId64 " of the %" PRId64
           " patients, so their covariates are all 0",
           s->self->table->path, without, patients->rows);
  pb_text_make_printable(sentence);
  pb_report_progress(patients->options, sentence, -1);
}

static pb_status read_entries(pb_long_table *self, const char *output, pb_slot *slot,
                              pb_error *error) {
  const pb_table *table = self->table;
  const int64_t blocks = pb_divide_up(self->patients->rows, PB_BLOCK_ROWS);
  survey s = {self, .has_entries = PB_NEW(&self->arena, bool, self->patients->rows)};
  self->covariates = pb_ids_new(pb_min(table->rows, PB_MAX_COLUMNS), &self->arena);
  self->block_starts = PB_NEW(&self->arena, int64_t, blocks + 1);
  if (self->arena.failed) return PB_OUT_OF_MEMORY(error);
  PB_TRY(pb_read_entries(self, take_entry, &s, error));
  if (s.strangers > 0) return refuse_strangers(&s, error);
  for (int64_t i = 0; i < blocks; i++) self->block_starts[i + 1] += self->block_starts[i];
  slot->width = self->covariates.count;
  slot->entries = table->rows;
  slot->kind = pb_narrowest_kind(&s.values, table->rows);
  PB_TRY(pb_long_name_columns(self, output, slot, error));
  announce_empty_rows(&s);
  return PB_OK;
}

pb_status pb_long_open(pb_table *patients, const char *output, pb_long_table **self, pb_slot *slot,
                       pb_error *error) {
  const pb_options *options = patients->options;
  pb_long_table *made = *self = calloc(1, sizeof **self);
  if (!made) return PB_OUT_OF_MEMORY(error);
  made->patients = patients;
  *slot = (pb_slot){options->block ? options->block : "X", .is_sparse = true};
  PB_TRY(check_name(patients, slot->name, error));
  PB_TRY(read_patients(made, error));
  PB_TRY(pb_open_companion(patients, options->long_table, output, &made->table, error));
  made->table->memory_held += patients->memory_held;
  PB_TRY(find_columns(made, error));
  return read_entries(made, output, slot, error);
}

void pb_long_close(pb_long_table *self) {
  if (!self) return;
  pb_table_close(self->table);
  pb_arena_free(&self->arena);
  free(self);
}
