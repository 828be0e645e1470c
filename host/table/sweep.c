#include "host/table/sweep.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { MOST_COLUMNS = 256, BLOCKS_PER_THREAD = 8 };

pb_status pb_run_jobs(int threads, int64_t count, int64_t bytes, pb_job *job, void *context,
                      pb_error *error) {
  pb_status status = PB_OK;
  _Atomic int64_t failed_at = count;
#pragma omp parallel num_threads(threads) if (count > 1)
  {
    void *scratch = malloc(bytes);
    pb_error own;
#pragma omp for schedule(dynamic)
    for (int64_t i = 0; i < count; i++) {
      if (i > atomic_load(&failed_at)) continue;
      const pb_status result = scratch ? job(context, i, scratch, &own) : PB_OUT_OF_MEMORY(&own);
      if (result == PB_OK) continue;
#pragma omp critical(pb_jobs)
      if (i < atomic_load(&failed_at)) {
        atomic_store(&failed_at, i);
        status = result;
        *error = own;
      }
    }
    free(scratch);
  }
  return status;
}

typedef struct sweep {
  pb_scan *scan;
  pb_visitor *visit;
  void *context;
  int threads;
} sweep;

static pb_status visit_block(void *context, int64_t index, void *scratch, pb_error *error) {
  const sweep *state = context;
  const pb_scan *scan = state->scan;
  const int64_t row = scan->first_prepared + index * PB_BLOCK_ROWS;
  const int64_t rows = pb_least(PB_BLOCK_ROWS, scan->end_prepared - row);
  double *cells = scratch;
  PB_TRY(pb_scan_read(scan, row, rows, cells, rows, error));
  for (int64_t i = 0; i < scan->count; i++) {
    PB_TRY(state->visit(state->context, scan->columns[i], row, rows, cells + i * rows, error));
  }
  return PB_OK;
}

static int64_t window_rows(const sweep *state) {
  return (int64_t)state->threads * BLOCKS_PER_THREAD * PB_BLOCK_ROWS;
}

static int64_t block_bytes(const pb_scan *scan) {
  return scan->count * pb_least(PB_BLOCK_ROWS, scan->table->rows) * (int64_t)sizeof(double);
}

// Opens a scan of as many columns as fit in the memory allowed, and at least one.
static pb_status open_batch(pb_table *table, int64_t first, int64_t left, sweep *state,
                            pb_error *error) {
  int64_t columns[MOST_COLUMNS];
  for (int64_t i = 0; i < MOST_COLUMNS; i++) columns[i] = first + i;
  for (int64_t count = pb_least(left, MOST_COLUMNS);; count /= 2) {
    PB_TRY(pb_scan_open(table, columns, count, &state->scan, error));
    const int64_t bytes =
        pb_scan_memory(state->scan, window_rows(state)) + state->threads * block_bytes(state->scan);
    if (count == 1 || bytes <= table->memory_allowed / 4 * 3) return PB_OK;
    pb_scan_close(state->scan);
  }
}

static pb_status visit_rows(sweep *state, pb_error *error) {
  const int64_t total = state->scan->table->rows;
  for (int64_t row = 0; row < total; row += window_rows(state)) {
    const int64_t rows = pb_least(window_rows(state), total - row);
    PB_TRY(pb_scan_prepare(state->scan, row, rows, error));
    PB_TRY(pb_run_jobs(state->threads, pb_pieces(rows, PB_BLOCK_ROWS), block_bytes(state->scan),
                       visit_block, state, error));
  }
  return PB_OK;
}

pb_status pb_sweep(pb_table *table, int64_t first_column, int64_t count, pb_visitor *visit,
                   void *context, pb_error *error) {
  sweep state = {NULL, visit, context, table->threads};
  for (int64_t done = 0; done < count;) {
    PB_TRY(open_batch(table, first_column + done, count - done, &state, error));
    done += state.scan->count;
    const pb_status status = visit_rows(&state, error);
    pb_scan_close(state.scan);
    PB_TRY(status);
  }
  return PB_OK;
}

static void merge(pb_summary *total, const pb_summary *part) {
  if (part->present && (!total->present || part->least < total->least)) total->least = part->least;
  if (part->present && (!total->present || part->most > total->most)) total->most = part->most;
  total->present += part->present;
  total->missing += part->missing;
  total->fractional |= part->fractional;
  total->needs_double |= part->needs_double;
}

static pb_status summarise_block(void *context, int64_t column, int64_t first_row, int64_t rows,
                                 const double *cells, pb_error *error) {
  (void)first_row, (void)error;
  pb_summary own = {.least = INFINITY, .most = -INFINITY};
  for (int64_t i = 0; i < rows; i++) {
    const double cell = cells[i];
    if (isnan(cell)) continue;
    own.present++;
    own.least = cell < own.least ? cell : own.least;
    own.most = cell > own.most ? cell : own.most;
    own.fractional = own.fractional || cell != trunc(cell) || (cell == 0 && signbit(cell));
    own.needs_double |= cell != (float)cell;
  }
  own.missing = rows - own.present;
#pragma omp critical(pb_summaries)
  merge((pb_summary *)context + column, &own);
  return PB_OK;
}

pb_status pb_summarise(pb_table *table, int64_t first_column, int64_t count, pb_summary *summaries,
                       pb_error *error) {
  return pb_sweep(table, first_column, count, summarise_block, summaries, error);
}
