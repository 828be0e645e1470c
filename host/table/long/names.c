// The block's columns: in the order of their ids, and named X_ID or "covariateName (ID)".
#include <stdlib.h>
#include <string.h>

#include "host/table/long/state.h"
#include "host/text/plain_locale.h"

pb_status pb_open_companion(const pb_table *patients, const char *path, const char *output,
                            pb_table **table, pb_error *error) {
  PB_TRY(pb_table_open((pb_input){path, NULL}, patients->options, table, error));
  return pb_output_check(output, (*table)->storage, error);
}

static const pb_column *id_column(const pb_long_table *self) {
  return pb_table_column(self->table, self->columns[PB_COVARIATE_ID]);
}

typedef struct covariate {
  double number;
  const char *label;
  int64_t index;
} covariate;

// Integers that round to one double are equally long.
static int compare_covariates(const void *left, const void *right) {
  const covariate *a = left;
  const covariate *b = right;
  if (a->number != b->number) return a->number < b->number ? -1 : 1;
  return strcmp(a->label, b->label);
}

static pb_status order_columns(pb_long_table *self, pb_error *error) {
  const int64_t count = self->covariates.count;
  covariate *all = PB_NEW(&self->arena, covariate, count);
  self->column_of = PB_NEW(&self->arena, int32_t, count);
  self->labels = PB_NEW(&self->arena, const char *, count);
  for (int64_t i = 0; !self->arena.failed && i < count; i++) {
    const pb_id id = self->covariates.ids[i];
    all[i] = (covariate){id.number, pb_id_label(id_column(self), id, &self->arena), i};
  }
  if (self->arena.failed) return PB_OUT_OF_MEMORY(error);
  qsort(all, count, sizeof *all, compare_covariates);
  for (int64_t j = 0; j < count; j++) {
    self->column_of[all[j].index] = (int32_t)j;
    self->labels[j] = all[j].label;
  }
  return PB_OK;
}

typedef struct naming {
  pb_long_table *self;
  pb_table *table;
  const pb_column *ids, *words;
  pb_ids covariates;  // in the long table's order, as spelt_id gives them
  double *gaps;       // [columns]: between the spellings of its id and of its name's
  const char **names;
  int64_t matches;
} naming;

// 250, 250.0 and 250.00 have one hash. This gives them the numbers 0, 1 and 2 if they are text.
static pb_id spelt_id(const pb_column *column, pb_id id) {
  const char *mark =
      column->type == PB_TEXT ? strchr(column->levels[(int64_t)id.number], '.') : NULL;
  const bool is_whole = mark && !mark[1 + strspn(mark + 1, "0")];
  return (pb_id){id.hash, is_whole ? (double)strlen(mark + 1) : 0};
}

// Of several names for one number, that whose id is spelt most alike is kept.
static pb_status offer_name(naming *n, const pb_long_line *line, pb_id id, double gap,
                            pb_error *error) {
  pb_long_table *self = n->self;
  const int64_t index = pb_ids_find(&n->covariates, id);
  n->matches += index >= 0;
  if (index < 0 || isnan(line->value)) return PB_OK;
  const int64_t j = self->column_of[index];
  if (n->names[j] && gap > n->gaps[j]) return PB_OK;
  const char *name = pb_arena_print(&self->arena, "%s (%s)", n->words->levels[(int64_t)line->value],
                                    self->labels[j]);
  if (!name) return PB_OUT_OF_MEMORY(error);
  if (n->names[j] && gap == n->gaps[j] && strcmp(n->names[j], name) != 0) {
    return PB_FAIL(error, PB_BAD_INPUT,
                   "%s, %s: the covariate %.100s has another name in an earlier row; keep one",
                   n->table->path, pb_place_of(n->table, line->row).text, self->labels[j]);
  }
  n->names[j] = name;
  n->gaps[j] = gap;
  return PB_OK;
}

// Programs write a whole number as 7 or 7.0, so either names the other. Any spelling names a
// number.
static pb_status take_name(void *context, const pb_long_line *line, pb_error *error) {
  naming *n = context;
  const pb_id id = spelt_id(n->ids, line->ids[0]);
  if (id_column(n->self)->type != PB_TEXT)
    return offer_name(n, line, (pb_id){id.hash, 0}, id.number, error);
  if (id.number <= 1) PB_TRY(offer_name(n, line, (pb_id){id.hash, 1 - id.number}, 1, error));
  return offer_name(n, line, id, 0, error);
}

static pb_status read_names(naming *n, pb_error *error) {
  pb_table *table = n->table;
  const int64_t columns[2] = {pb_find_loosely(table, "covariateId"),
                              pb_find_loosely(table, "covariateName")};
  if (columns[0] < 0 || columns[1] < 0) {
    return PB_FAIL(error, PB_BAD_INPUT,
                   "%s has no column '%s'; --long-names needs covariateId and covariateName",
                   table->path, columns[0] < 0 ? "covariateId" : "covariateName");
  }
  n->words = pb_table_column(table, columns[1]);
  if (n->words->type != PB_TEXT) {
    const char *problem = table->entries[columns[1]].problem;
    return pb_fail_column(table, n->words->name, problem ? problem : "holds no text", error);
  }
  pb_long_table *self = n->self;
  pb_take_as_codes(table, columns[0], id_column(self)->type == PB_TEXT);
  n->ids = pb_table_column(table, columns[0]);
  n->covariates = pb_ids_new(self->covariates.count, &self->arena);
  n->gaps = PB_NEW(&self->arena, double, self->covariates.count);
  if (self->arena.failed) return PB_OUT_OF_MEMORY(error);
  for (int64_t i = 0; i < self->covariates.count; i++)
    pb_ids_add(&n->covariates, spelt_id(id_column(self), self->covariates.ids[i]));
  PB_TRY(pb_read_lines(table, columns, 2, take_name, n, error));
  if (n->matches > 0) return PB_OK;
  return PB_FAIL(error, PB_BAD_INPUT,
                 "%s has none of the covariate ids of %s; export both from the same extraction",
                 table->path, self->table->path);
}

pb_status pb_long_name_columns(pb_long_table *self, const char *output, pb_slot *slot,
                               pb_error *error) {
  pb_status status = PB_OK;
  PB_IN_PLAIN_LOCALE(status = order_columns(self, error));
  PB_TRY(status);
  naming n = {self, .names = PB_NEW(&self->arena, const char *, slot->width)};
  if (!n.names) return PB_OUT_OF_MEMORY(error);
  const char *path = self->patients->options->long_names;
  if (path) status = pb_open_companion(self->patients, path, output, &n.table, error);
  if (path && status == PB_OK) status = read_names(&n, error);
  pb_table_close(n.table);
  PB_TRY(status);
  for (int64_t j = 0; j < slot->width; j++) {
    if (!n.names[j])
      n.names[j] = pb_arena_print(&self->arena, "%s_%s", slot->name, self->labels[j]);
  }
  slot->names = n.names;
  return self->arena.failed ? PB_OUT_OF_MEMORY(error) : PB_OK;
}
