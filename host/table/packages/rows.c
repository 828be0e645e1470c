// Passes of ReadStat over a file, for the cells of chosen rows and columns.
#include <string.h>

#include "host/table/collect.h"
#include "host/table/identifier.h"
#include "host/table/packages/file.h"
#include "host/table/text.h"

static pb_status explain(const pb_table *table, const char *package, readstat_error_t result,
                         pb_error *error) {
  switch (result) {
    case READSTAT_OK:
      return PB_OK;
    case READSTAT_ERROR_USER_ABORT:
      return PB_OUT_OF_MEMORY(error);
    case READSTAT_ERROR_UNSUPPORTED_CHARSET:
    case READSTAT_ERROR_CONVERT:
    case READSTAT_ERROR_CONVERT_BAD_STRING:
      return PB_FAIL(error, PB_BAD_INPUT,
                     "%s has text in an unknown or another encoding; " PB_ENCODING_ADVICE,
                     table->path);
    default:
      return PB_FAIL(error, PB_BAD_INPUT,
                     "%s cannot be read as a %s file (%s); copy it again, or save the data as CSV",
                     table->path, package, readstat_error_message(result));
  }
}

pb_status pb_package_parse(const pb_table *table, readstat_callbacks_t handlers, void *context,
                           int64_t first_row, int64_t rows, pb_error *error) {
  static const struct {
    const char *name;
    readstat_error_t (*parse)(readstat_parser_t *parser, const char *path, void *context);
  } packages[] = {[PB_STATA] = {"Stata", readstat_parse_dta},
                  [PB_SPSS] = {"SPSS", readstat_parse_sav},
                  [PB_SAS] = {"SAS", readstat_parse_sas7bdat},
                  [PB_SAS_TRANSPORT] = {"SAS transport", readstat_parse_xport}};
  const pb_package_file *file = table->state;
  readstat_parser_t *parser = readstat_parser_init();
  if (!parser) return PB_OUT_OF_MEMORY(error);
  parser->handlers = handlers;
  if (table->options->encoding)
    readstat_set_file_character_encoding(parser, table->options->encoding);
  readstat_set_row_offset(parser, first_row);
  readstat_set_row_limit(parser, rows);
  const readstat_error_t result = packages[file->package].parse(parser, table->storage, context);
  readstat_parser_free(parser);
  if (file->stopped) return PB_FAIL(error, file->stopped, "%s", file->why_stopped.message);
  return explain(table, packages[file->package].name, result, error);
}

int pb_package_go_on(pb_table *table) {
  enum { CELLS_BETWEEN_POLLS = 1 << 14 };
  pb_package_file *file = table->state;
  if (file->cells_passed++ % CELLS_BETWEEN_POLLS == 0)
    file->stopped = pb_check_stop(table->options, &file->why_stopped);
  return file->stopped ? READSTAT_HANDLER_ABORT : READSTAT_HANDLER_OK;
}

double pb_package_number(readstat_value_t value, readstat_variable_t *variable) {
  return readstat_value_is_missing(value, variable) ? NAN : readstat_double_value(value);
}

// A request without cells collects levels.
typedef struct pass {
  pb_table *table;
  const pb_request *requests;
  int64_t *first;  // [the table's columns]: 1 + a request for it, or 0
  int64_t *next;   // [the requests]: the same for another of that column
  int64_t rows;
  int64_t cells_read;
  bool changed;
} pass;

static int choose(int index, readstat_variable_t *about, const char *set, void *context) {
  (void)about, (void)set;
  const pass *state = context;
  return index < state->table->count && state->first[index] ? READSTAT_HANDLER_OK
                                                            : READSTAT_HANDLER_SKIP_VARIABLE;
}

static const char *text_of(const pb_package_variable *variable, readstat_variable_t *about,
                           readstat_value_t value) {
  if (readstat_value_is_missing(value, about)) return NULL;
  if (variable->is_string) return readstat_string_value(value);
  const pb_label *label = pb_label_of(variable, readstat_double_value(value));
  return label ? label->text : NULL;
}

static void serve(pass *state, const pb_request *request, int row, readstat_variable_t *about,
                  readstat_value_t value) {
  pb_entry *entry = request->entry;
  if (entry->column.type == PB_NUMBER) {
    const double number = pb_package_number(value, about);
    request->cells[row] = request->identifier ? pb_identify_number(number) : number;
    return;
  }
  const char *text = text_of(entry->source, about, value);
  size_t size = text ? strlen(text) : 0;
  text = pb_trim(text ? text : "", &size);
  if (request->cells) {
    request->cells[row] = pb_code_text(entry, request->identifier, text, size);
    state->changed |= request->cells[row] < 0;
  } else {
    pb_collect_text(state->table, entry, text, size, row);
  }
}

static int take_value(int row, readstat_variable_t *about, readstat_value_t value, void *context) {
  pass *state = context;
  for (int64_t at = state->first[readstat_variable_get_index(about)]; at && row < state->rows;
       at = state->next[at - 1]) {
    serve(state, &state->requests[at - 1], row, about, value);
    state->cells_read++;
  }
  return pb_package_go_on(state->table);
}

pb_status pb_package_load(pb_table *table, const pb_request *requests, int64_t count,
                          int64_t first_row, int64_t rows, pb_error *error) {
  pb_arena arena = {0};
  pass state = {table, requests, PB_NEW(&arena, int64_t, table->count),
                PB_NEW(&arena, int64_t, count), .rows = rows};
  for (int64_t i = 0; i < count && !arena.failed; i++) {
    int64_t *first = &state.first[requests[i].entry - table->entries];
    state.next[i] = *first;
    *first = i + 1;
  }
  const readstat_callbacks_t handlers = {.variable = choose, .value = take_value};
  const pb_status status = arena.failed
                               ? PB_OUT_OF_MEMORY(error)
                               : pb_package_parse(table, handlers, &state, first_row, rows, error);
  pb_arena_free(&arena);
  PB_TRY(status);
  return state.changed || state.cells_read != count * rows ? pb_fail_changed(table, error) : PB_OK;
}

pb_status pb_package_collect(pb_table *table, pb_entry *const *entries, int64_t count,
                             pb_error *error) {
  pb_request *requests = PB_NEW(&table->arena, pb_request, count);
  if (!requests) return PB_OUT_OF_MEMORY(error);
  for (int64_t i = 0; i < count; i++) requests[i].entry = entries[i];
  return pb_package_load(table, requests, count, 0, table->rows, error);
}
