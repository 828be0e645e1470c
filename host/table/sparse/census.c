#include "host/table/sparse/census.h"

static pb_status add_rows(void *context, int64_t first_row, int64_t rows,
                          const pb_sparse_rows *sparse, pb_error *error) {
  (void)error;
  pb_sparse_census *census = context;
  pb_summary own = {0};
  double previous = NAN;
  for (int64_t k = 0; k < sparse->starts[rows]; k++) {
    const double value = sparse->entries[k].value;
    if (value == previous) {
      own.present++;
    } else {
      pb_summary_add(&own, previous = value);
    }
  }
  census->block_starts[first_row / PB_BLOCK_ROWS + 1] = sparse->starts[rows];
#pragma omp critical(pb_summaries)
  pb_summary_merge(&census->values, &own);
  return PB_OK;
}

pb_status pb_sparse_take_census(pb_table *table, pb_sparse *block, pb_sparse_census *census,
                                pb_error *error) {
  const int64_t blocks = pb_divide_up(table->rows, PB_BLOCK_ROWS);
  int64_t *starts = PB_NEW(&table->arena, int64_t, blocks + 1);
  if (!starts) return PB_OUT_OF_MEMORY(error);
  *census = (pb_sparse_census){.block_starts = starts};
  PB_TRY(pb_sparse_sweep(table, block, (pb_span){0, table->rows}, add_rows, census, error));
  for (int64_t i = 0; i < blocks; i++) starts[i + 1] += starts[i];
  census->entries = starts[blocks];
  return PB_OK;
}
