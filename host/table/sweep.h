// Visiting whole columns in bounded memory, for `inspect` and `convert`.
#ifndef PB_TABLE_SWEEP_H
#define PB_TABLE_SWEEP_H

#include "host/table/source.h"

// Receives up to PB_BLOCK_ROWS cells of the sweep's column `index`. Threads call it together, in
// any order.
typedef pb_status pb_visitor(void *context, int64_t index, int64_t first_row, int64_t rows,
                             const double *cells, pb_error *error);

// `columns` is as for pb_scan_open.
pb_status pb_sweep(pb_table *table, const int64_t *columns, int64_t count, pb_visitor *visit,
                   void *context, pb_error *error);

// Every column's index, in the table's arena.
int64_t *pb_every_column(pb_table *table);

// Sets these columns' places in `summaries`, which is [the table's columns].
pb_status pb_summarise(pb_table *table, const int64_t *columns, int64_t count,
                       pb_summary *summaries, pb_error *error);

// Runs `job` for 0 to `count` - 1 on `threads` threads, each with `bytes` of its own scratch, and
// returns the failure with the least index.
typedef pb_status pb_table_job(void *context, int64_t index, void *scratch, pb_error *error);
pb_status pb_run_jobs(int threads, int64_t count, int64_t bytes, pb_table_job *job, void *context,
                      pb_error *error);

#endif
