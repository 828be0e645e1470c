#include "host/table/sweep.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "host/table/collect.h"

// A format that is stored by rows is parsed again for each batch of columns, so it takes more.
enum {
  MOST_COLUMNS = 256,
  MOST_COLUMNS_BY_ROWS = 2048,
  BLOCKS_PER_THREAD = 8,
  AMPLE_BYTES = 1 << 26
};

pb_status pb_run_jobs(int threads, int64_t count, int64_t bytes, pb_table_job *job, void *context,
                      pb_error *error) {
  pb_status status = PB_OK;
  _Atomic int64_t failed_at = count;
#pragma omp parallel num_threads(threads) if (count > 1)
  {
    void *scratch = malloc(pb_max(1, bytes));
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
  int64_t done;  // columns
  int64_t window_rows;
} sweep;

static pb_status visit_block(void *context, int64_t index, void *scratch, pb_error *error) {
  const sweep *state = context;
  const pb_scan *scan = state->scan;
  const int64_t row = scan->first_prepared + index * PB_BLOCK_ROWS;
  const int64_t rows = pb_min(PB_BLOCK_ROWS, scan->end_prepared - row);
  double *cells = scratch;
  PB_TRY(pb_scan_read(scan, row, rows, cells, rows, error));
  for (int64_t i = 0; i < scan->count; i++) {
    PB_TRY(state->visit(state->context, state->done + i, row, rows, cells + i * rows, error));
  }
  return PB_OK;
}

static int64_t block_bytes(const pb_scan *scan) {
  return scan->count * pb_min(PB_BLOCK_ROWS, scan->table->rows) * (int64_t)sizeof(double);
}

// Opens a scan of as many columns as fit in the memory allowed, and at least one.
static pb_status open_batch(pb_table *table, const int64_t *columns, int64_t left, sweep *state,
                            pb_error *error) {
  const int64_t most = table->format->load ? MOST_COLUMNS_BY_ROWS : MOST_COLUMNS;
  for (int64_t count = pb_min(left, most);; count /= 2) {
    PB_TRY(pb_scan_open(table, columns, count, &state->scan, error));
    const int64_t scratch = state->threads * block_bytes(state->scan);
    const int64_t ample = pb_min(AMPLE_BYTES, table->memory_allowed / 8);
    const int64_t blocks = pb_max(1, pb_min(BLOCKS_PER_THREAD, ample / pb_max(1, scratch)));
    state->window_rows = state->threads * blocks * PB_BLOCK_ROWS;
    const int64_t bytes = pb_scan_memory(state->scan, state->window_rows) + scratch;
    if (count == 1 || bytes <= table->memory_allowed / 2) return PB_OK;
    pb_scan_close(state->scan);
  }
}

static pb_status visit_rows(sweep *state, pb_error *error) {
  const int64_t total = state->scan->table->rows;
  for (int64_t row = 0; row < total; row += state->window_rows) {
    const int64_t rows = pb_min(state->window_rows, total - row);
    PB_TRY(pb_scan_prepare(state->scan, row, rows, error));
    PB_TRY(pb_run_jobs(state->threads, pb_divide_up(rows, PB_BLOCK_ROWS), block_bytes(state->scan),
                       visit_block, state, error));
  }
  return PB_OK;
}

pb_status pb_sweep(pb_table *table, const int64_t *columns, int64_t count, pb_visitor *visit,
                   void *context, pb_error *error) {
  sweep state = {NULL, visit, context, .threads = table->threads};
  table->read_once = true;
  while (state.done < count) {
    PB_TRY(open_batch(table, columns + state.done, count - state.done, &state, error));
    const pb_status status = visit_rows(&state, error);
    state.done += state.scan->count;
    pb_scan_close(state.scan);
    PB_TRY(status);
  }
  return PB_OK;
}

int64_t *pb_every_column(pb_table *table) {
  int64_t *columns = PB_NEW(&table->arena, int64_t, table->count);
  for (int64_t i = 0; columns && i < table->count; i++) columns[i] = i;
  return columns;
}

typedef struct summing {
  const int64_t *columns;
  pb_summary *summaries;
} summing;

static pb_status summarise_block(void *context, int64_t index, int64_t first_row, int64_t rows,
                                 const double *cells, pb_error *error) {
  (void)first_row, (void)error;
  const summing *state = context;
  pb_summary own = {0};
  for (int64_t i = 0; i < rows; i++) pb_summary_add(&own, cells[i]);
#pragma omp critical(pb_summaries)
  pb_summary_merge(&state->summaries[state->columns[index]], &own);
  return PB_OK;
}

pb_status pb_summarise(pb_table *table, const int64_t *columns, int64_t count,
                       pb_summary *summaries, pb_error *error) {
  PB_TRY(pb_collect_levels(table, columns, count, error));
  int64_t *unknown = calloc(count + 1, sizeof *unknown);
  if (!unknown) return PB_OUT_OF_MEMORY(error);
  int64_t left = 0;
  for (int64_t i = 0; i < count; i++) {
    const pb_entry *entry = &table->entries[columns[i]];
    const bool known = entry->summary && !entry->problem;
    summaries[columns[i]] = known ? *entry->summary : (pb_summary){0};
    if (!known) unknown[left++] = columns[i];
  }
  summing state = {unknown, summaries};
  const pb_status status = pb_sweep(table, unknown, left, summarise_block, &state, error);
  free(unknown);
  return status;
}
