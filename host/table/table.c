#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "host/system/machine.h"
#include "host/table/collect.h"
#include "host/table/sparse/compressed.h"
#include "host/table/text.h"
#include "host/text/characters.h"

pb_status pb_table_make(const char *name, const pb_options *options, pb_table_filler *fill,
                        void *context, pb_table **table, pb_error *error) {
  pb_table *made = *table = malloc(sizeof **table);
  if (!made) return PB_OUT_OF_MEMORY(error);
  *made = (pb_table){.options = options,
                     .threads = pb_threads_allowed(options),
                     .memory_allowed = pb_memory_allowed(options),
                     .spool = -1};
  made->path = pb_arena_print(&made->arena, "%s", name);
  pb_status status = made->path ? fill(made, context, error) : PB_OK;
  if (status == PB_OK && !made->arena.failed) pb_table_index_names(made);
  if (status == PB_OK && made->arena.failed) status = PB_OUT_OF_MEMORY(error);
  if (status == PB_OK) status = pb_team_divide(options->member, made->rows, error);
  if (status != PB_OK) {
    pb_table_close(made);
    *table = NULL;
  }
  return status;
}

void pb_table_close(pb_table *table) {
  if (!table) return;
  pb_table_close_sparse(table);
  if (table->format && table->format->close) table->format->close(table);
  for (int64_t i = 0; i < table->count; i++) {
    if (table->entries[i].strings) pb_levels_free(table->entries[i].strings);
  }
  if (table->spool >= 0) close(table->spool);
  free(table->entries);
  pb_arena_free(&table->arena);
  free(table);
}

static void mask_name(pb_table *table, pb_entry *entry) {
  char *name = pb_arena_print(&table->arena, "%s", entry->column.name);
  if (name) {
    pb_text_make_utf8(name);
    entry->column.name = name;
  }
  entry->problem = "has a name that is not UTF-8; " PB_ENCODING_ADVICE;
  entry->identifies = entry->is_key = false;
  table->hint = "Some names are not UTF-8; " PB_ENCODING_ADVICE;
}

pb_status pb_table_add(pb_table *table, pb_entry entry, pb_error *error) {
  if (table->count == PB_MAX_COLUMNS) return pb_fail_wide(table, error);
  if (table->arena.failed) return PB_OUT_OF_MEMORY(error);
  if (table->count == table->capacity) {
    const int64_t capacity = pb_max(64, 2 * table->capacity);
    pb_entry *entries = realloc(table->entries, capacity * sizeof *entries);
    if (!entries) return PB_OUT_OF_MEMORY(error);
    table->entries = entries;
    table->capacity = capacity;
  }
  if (!pb_text_is_utf8(entry.column.name)) mask_name(table, &entry);
  table->entries[table->count++] = entry;
  return PB_OK;
}

const char *pb_table_path(const pb_table *table) {
  return table->path;
}
int64_t pb_table_rows(const pb_table *table) {
  return table->rows;
}
int64_t pb_table_column_count(const pb_table *table) {
  return table->count;
}

const pb_column *pb_table_column(const pb_table *table, int64_t index) {
  return &table->entries[index].column;
}

void pb_table_locate(const pb_table *table, int64_t row, char *text, size_t size) {
  const int64_t line = table->format->line_of ? table->format->line_of(table, row) : 0;
  if (line > 0) {
    snprintf(text, size, "line %" PRId64, line);
  } else {
    snprintf(text, size, "row %" PRId64, row + 1);
  }
}

static pb_status check_columns(const pb_scan *scan, pb_error *error) {
  for (int64_t i = 0; i < scan->count; i++) {
    const pb_entry *entry = &scan->table->entries[scan->columns[i]];
    if (entry->problem && !(scan->identifiers[i] && entry->identifies)) {
      return pb_fail_column(scan->table, entry->column.name, entry->problem, error);
    }
  }
  return PB_OK;
}

// A label such as 99 = Refused may mark a value that is no measurement, which only the user knows.
static void announce_labels(pb_table *table, pb_entry *entry) {
  if (!entry->labels || entry->announced) return;
  entry->announced = true;
  char sentence[512];
  snprintf(sentence, sizeof sentence,
           "column '%s' is read as its numbers, which have the labels %s", entry->column.name,
           entry->labels);
  pb_text_make_printable(sentence);
  pb_report_progress(table->options, sentence, -1);
}

static pb_status choose_columns(pb_scan *scan, const int64_t *columns, pb_error *error) {
  pb_table *table = scan->table;
  scan->columns = PB_NEW(&scan->arena, int64_t, scan->count);
  scan->identifiers = PB_NEW(&scan->arena, bool, scan->count);
  if (scan->arena.failed) return PB_OUT_OF_MEMORY(error);
  for (int64_t i = 0; i < scan->count; i++) {
    scan->identifiers[i] = columns[i] < 0;
    scan->columns[i] = columns[i] < 0 ? ~columns[i] : columns[i];
    if (columns[i] >= 0) announce_labels(table, &table->entries[columns[i]]);
  }
  // Known problems are reported before a pass that may find more.
  PB_TRY(check_columns(scan, error));
  PB_TRY(pb_collect_levels(table, columns, scan->count, error));
  PB_TRY(check_columns(scan, error));
  PB_TRY(pb_sparse_scan_open(scan, error));
  const pb_scanner *scanner = table->format->scanner;
  return scanner->open ? scanner->open(scan, error) : PB_OK;
}

pb_status pb_scan_open(pb_table *table, const int64_t *columns, int64_t count, pb_scan **scan,
                       pb_error *error) {
  *scan = calloc(1, sizeof **scan);
  if (!*scan) return PB_OUT_OF_MEMORY(error);
  (*scan)->table = table;
  (*scan)->count = count;
  const pb_status status = choose_columns(*scan, columns, error);
  if (status != PB_OK) {
    pb_scan_close(*scan);
    *scan = NULL;
  }
  return status;
}

void pb_scan_close(pb_scan *scan) {
  if (!scan) return;
  if (scan->state) scan->table->format->scanner->close(scan);
  pb_arena_free(&scan->arena);
  free(scan);
}

int64_t pb_scan_memory(const pb_scan *scan, int64_t rows) {
  const pb_table *table = scan->table;
  const int64_t in_range = pb_max(1, pb_min(rows, table->rows));
  const pb_scanner *scanner = table->format->scanner;
  return table->memory_held + (scan->sparse ? pb_sparse_scan_memory(scan, in_range) : 0) +
         (scanner->memory ? scanner->memory(scan, in_range) : 0);
}

pb_status pb_scan_prepare(pb_scan *scan, int64_t first_row, int64_t rows, pb_error *error) {
  const pb_table *table = scan->table;
  scan->first_prepared = scan->end_prepared = 0;
  PB_TRY(pb_check_stop(table->options, error));
  if (first_row < 0 || rows < 0 || rows > table->rows - first_row) {
    return PB_FAIL(error, PB_BAD_INPUT, "%s: the rows asked for are outside it", table->path);
  }
  const int64_t needed = pb_scan_memory(scan, rows);
  if (needed > table->memory_allowed) {
    return PB_FAIL(error, PB_NO_RESOURCE,
                   "%s: reading it as it is stored needs %" PRId64
                   " MB; raise --memory, or run `paribus convert` on it first",
                   table->path, pb_divide_up(needed, 1 << 20));
  }
  if (rows > 0 && table->format->scanner->prepare) {
    PB_TRY(table->format->scanner->prepare(scan, first_row, rows, error));
  }
  if (rows > 0 && scan->sparse) PB_TRY(pb_sparse_scan_prepare(scan, first_row, rows, error));
  scan->first_prepared = first_row;
  scan->end_prepared = first_row + rows;
  return PB_OK;
}

pb_status pb_scan_read_sparse(const pb_scan *scan, int64_t first_row, int64_t rows, double *cells,
                              int64_t stride, pb_sparse_rows *sparse, pb_error *error) {
  if (rows <= 0) return PB_OK;
  if (first_row < scan->first_prepared || rows > scan->end_prepared - first_row) {
    return PB_FAIL(error, PB_BAD_INPUT, "%s: rows were read before they were prepared",
                   scan->table->path);
  }
  PB_TRY(scan->table->format->scanner->read(scan, first_row, rows, cells, stride, error));
  return scan->sparse ? pb_sparse_scan_read(scan, first_row, rows, cells, stride, sparse, error)
                      : PB_OK;
}

pb_status pb_scan_read(const pb_scan *scan, int64_t first_row, int64_t rows, double *cells,
                       int64_t stride, pb_error *error) {
  pb_arena scratch = {0};
  int64_t count = 0;
  pb_sparse_rows *sparse = pb_scan_new_rows(scan, &scratch, &count);
  const pb_status status =
      sparse ? pb_scan_read_sparse(scan, first_row, rows, cells, stride, sparse, error)
             : PB_OUT_OF_MEMORY(error);
  pb_arena_free(&scratch);
  return status;
}
