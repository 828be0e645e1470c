// Opening a SAS, Stata or SPSS file: one look at its variables and labels, which Stata keeps after
// the rows, and one pass over its numbers.
#include <stdlib.h>

#include "host/table/packages/file.h"

typedef struct opening {
  pb_table *table;
  pb_status status;
  pb_error *error;
  int64_t declared_rows;  // -1 if the file does not say
  int64_t row_bytes;
  bool has_numbers;
  bool has_sets;
} opening;

static int take_metadata(readstat_metadata_t *metadata, void *context) {
  ((opening *)context)->declared_rows = metadata->row_count;  // the getter cuts it to an int
  return READSTAT_HANDLER_OK;
}

static int take_variable(int index, readstat_variable_t *about, const char *set, void *context) {
  (void)index;
  opening *state = context;
  pb_arena *arena = &state->table->arena;
  pb_package_variable *variable = PB_NEW(arena, pb_package_variable, 1);
  if (!variable) return READSTAT_HANDLER_ABORT;
  const char *name = readstat_variable_get_name(about);
  variable->is_string = readstat_variable_get_type_class(about) == READSTAT_TYPE_CLASS_STRING;
  variable->set = set && !variable->is_string ? pb_labels_name(state->table, set) : NULL;
  state->has_sets |= variable->set && *variable->set;
  state->row_bytes += (int64_t)readstat_variable_get_storage_width(about);
  state->has_numbers |= !variable->is_string;
  const pb_entry entry = {{pb_arena_print(arena, "%s", name ? name : ""),
                           .type = variable->is_string ? PB_TEXT : PB_NUMBER},
                          .summary = variable->is_string ? NULL : &variable->summary,
                          .source = variable};
  state->status = pb_table_add(state->table, entry, state->error);
  return state->status == PB_OK ? READSTAT_HANDLER_OK : READSTAT_HANDLER_ABORT;
}

static int take_label(const char *set, readstat_value_t value, const char *text, void *context) {
  return pb_labels_add(set, value, text, ((opening *)context)->table);
}

// Strings are left until they are used, so that bad bytes in the others do no harm. Some variable
// has to count the rows.
static int choose_numbers(int index, readstat_variable_t *about, const char *set, void *context) {
  (void)set;
  const opening *state = context;
  const bool wanted = state->has_numbers
                          ? readstat_variable_get_type_class(about) == READSTAT_TYPE_CLASS_NUMERIC
                          : index == 0;
  return wanted && index < state->table->count ? READSTAT_HANDLER_OK
                                               : READSTAT_HANDLER_SKIP_VARIABLE;
}

static int observe(int row, readstat_variable_t *about, readstat_value_t value, void *context) {
  pb_table *table = ((opening *)context)->table;
  pb_package_variable *variable = table->entries[readstat_variable_get_index(about)].source;
  table->rows = (int64_t)row + 1;
  if (variable->is_string) return pb_package_go_on(table);
  const double number = pb_package_number(value, about);
  pb_summary_add(&variable->summary, number);
  if (variable->labels) pb_labels_observe(variable, number);
  return pb_package_go_on(table);
}

static pb_status read_header(opening *state, pb_package package, pb_error *error) {
  pb_table *table = state->table;
  const readstat_callbacks_t header = {
      .metadata = take_metadata, .variable = take_variable, .value_label = take_label};
  const pb_status status = pb_package_parse(table, header, state, 0, 0, error);
  if (state->status != PB_OK) return PB_FAIL(error, state->status, "%s", state->error->message);
  PB_TRY(status);
  if (package == PB_SAS_TRANSPORT)
    PB_TRY(pb_sas_check_transport(table, state->row_bytes, &state->declared_rows, error));
  // ReadStat numbers the rows with an int.
  if (state->declared_rows > INT32_MAX) {
    return PB_FAIL(error, PB_BAD_INPUT,
                   "%s has more than this format's limit of 2,147,483,647 rows; save it as CSV",
                   table->path);
  }
  if (pb_is_sas(package) && state->has_sets) PB_TRY(pb_sas_read_catalogue(table, error));
  pb_labels_bind(table);
  return PB_OK;
}

static void close_table(pb_table *table) {
  free(((pb_package_file *)table->state)->labels);
}

pb_status pb_package_open(pb_table *table, pb_package package, pb_error *error) {
  static const pb_format format = {close_table, pb_package_collect, .scanner = &pb_buffered,
                                   .load = pb_package_load, .seeks_slowly = true};
  pb_package_file *file = table->state = PB_NEW(&table->arena, pb_package_file, 1);
  if (!file) return PB_OUT_OF_MEMORY(error);
  file->package = package;
  table->format = &format;
  pb_error refusal;
  opening state = {table, .error = &refusal};
  PB_TRY(read_header(&state, package, error));
  const readstat_callbacks_t numbers = {.variable = choose_numbers, .value = observe};
  PB_TRY(pb_package_parse(table, numbers, &state, 0, 0, error));
  if (table->rows < state.declared_rows) return pb_fail_cut(table, error);
  if (table->rows == 0) return PB_FAIL(error, PB_BAD_INPUT, "%s has no rows", table->path);
  for (int64_t i = 0; i < table->count; i++) pb_labels_decide(table, &table->entries[i]);
  // With what ReadStat keeps for each.
  table->memory_held +=
      table->count * (int64_t)sizeof(readstat_variable_t) + file->label_count * 256;
  return PB_OK;
}
