// Scans of formats that are stored row by row, where reading any column means parsing the file.
// Columns stay with the table while they fit a share of the memory. Otherwise each sweep loads
// them again, a window at a time.
#include <stdlib.h>
#include <string.h>

#include "host/table/source.h"

// Padding keeps the columns of a row in different cache sets.
enum { MEMORY_SHARES = 8, PADDING = 8 };

typedef struct window {
  pb_request *requests;  // [count]: the scan's columns that the table does not hold
  int64_t count;
  const double **sources;  // [the scan's columns]: their first row, or NULL if they are in `cells`
  double *cells;           // [count][capacity + PADDING]
  int64_t capacity;
  int64_t first_row;
  int64_t end_row;
} window;

static int64_t column_bytes(int64_t rows) {
  return (rows + PADDING) * (int64_t)sizeof(double);
}

static pb_status hold(pb_table *table, window *state, pb_error *error) {
  const int64_t stride = table->rows + PADDING;
  double *cells = PB_NEW(&table->arena, double, state->count *stride);
  if (!cells) return PB_OUT_OF_MEMORY(error);
  table->memory_held += state->count * column_bytes(table->rows);
  for (int64_t i = 0; i < state->count; i++) state->requests[i].cells = cells + i * stride;
  PB_TRY(table->format->load(table, state->requests, state->count, 0, table->rows, error));
  for (; state->count > 0; state->count--) {
    const pb_request *request = &state->requests[state->count - 1];
    request->entry->held[request->identifier] = request->cells;
  }
  return PB_OK;
}

static const double *held(const pb_scan *scan, int64_t index) {
  return scan->table->entries[scan->columns[index]].held[scan->identifiers[index]];
}

static pb_status open_scan(pb_scan *scan, pb_error *error) {
  pb_table *table = scan->table;
  window *state = PB_NEW(&scan->arena, window, 1);
  if (!state) return PB_OUT_OF_MEMORY(error);
  scan->state = state;
  state->requests = PB_NEW(&scan->arena, pb_request, scan->count);
  state->sources = PB_NEW(&scan->arena, const double *, scan->count);
  if (scan->arena.failed) return PB_OUT_OF_MEMORY(error);
  for (int64_t i = 0; i < scan->count; i++) {
    if (held(scan, i)) continue;
    state->requests[state->count++] =
        (pb_request){&table->entries[scan->columns[i]], scan->identifiers[i], NULL};
  }
  const int64_t bytes = table->memory_held + state->count * column_bytes(table->rows);
  const bool pays = !table->read_once && !pb_row_team(table->options);
  if (state->count > 0 && pays && bytes <= table->memory_allowed / MEMORY_SHARES) {
    PB_TRY(hold(table, state, error));
  }
  for (int64_t i = 0; i < scan->count; i++) state->sources[i] = held(scan, i);
  return PB_OK;
}

static void close_scan(pb_scan *scan) {
  free(((window *)scan->state)->cells);
}

// Where each load starts from the top of the file, few large ones are best.
static int64_t window_rows(const pb_scan *scan, int64_t rows) {
  const pb_table *table = scan->table;
  if (!table->format->seeks_slowly) return rows;
  const int64_t row_bytes =
      pb_max(1, ((const window *)scan->state)->count) * (int64_t)sizeof(double);
  return pb_min(table->rows, pb_max(rows, table->memory_allowed / MEMORY_SHARES / row_bytes));
}

static int64_t memory(const pb_scan *scan, int64_t rows) {
  return ((const window *)scan->state)->count * column_bytes(window_rows(scan, rows));
}

static pb_status prepare(pb_scan *scan, int64_t first_row, int64_t rows, pb_error *error) {
  pb_table *table = scan->table;
  window *state = scan->state;
  if (state->count == 0 || (first_row >= state->first_row && first_row + rows <= state->end_row))
    return PB_OK;
  state->first_row = state->end_row = first_row;
  const int64_t wanted = pb_min(window_rows(scan, rows), table->rows - first_row);
  if (wanted > state->capacity) {
    free(state->cells);
    state->cells = malloc(state->count * column_bytes(wanted));
    state->capacity = state->cells ? wanted : 0;
    if (!state->cells) return PB_OUT_OF_MEMORY(error);
  }
  for (int64_t i = 0; i < state->count; i++) {
    state->requests[i].cells = state->cells + i * (state->capacity + PADDING);
  }
  PB_TRY(table->format->load(table, state->requests, state->count, first_row, wanted, error));
  state->end_row += wanted;
  return PB_OK;
}

static pb_status read_rows(const pb_scan *scan, int64_t first_row, int64_t rows, double *cells,
                           int64_t stride, pb_error *error) {
  (void)error;
  const window *state = scan->state;
  const pb_request *next = state->requests;
  for (int64_t i = 0; i < scan->count; i++) {
    const double *from = state->sources[i] ? state->sources[i] + first_row
                                           : next++->cells + (first_row - state->first_row);
    memcpy(cells + i * stride, from, rows * sizeof *cells);
  }
  return PB_OK;
}

const pb_scanner pb_buffered = {open_scan, close_scan, memory, prepare, read_rows};
