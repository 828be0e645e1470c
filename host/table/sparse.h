// Sparse blocks, read as non-zeros. A scan that names some of their columns gets those as cells.
#ifndef PB_TABLE_SPARSE_H
#define PB_TABLE_SPARSE_H

#include "host/table/table.h"

typedef struct pb_sparse {
  const char *name;
  int64_t first_column;  // in the table
  int64_t width;
  int64_t most_entries;  // stored for any PB_BLOCK_ROWS rows; known from its first scan on
  struct pb_compressed *stored;
} pb_sparse;

// Makes the scan read a block's rows, which it does anyway if it has one of its columns.
pb_status pb_scan_add_sparse(pb_scan *scan, pb_sparse *block, pb_error *error);

// One thread's room for the rows of each of them. It is [*count].
pb_sparse_rows *pb_scan_new_rows(const pb_scan *scan, pb_arena *arena, int64_t *count);

// As pb_scan_read, and also fills `sparse`. `first_row` is a multiple of PB_BLOCK_ROWS.
pb_status pb_scan_read_sparse(const pb_scan *scan, int64_t first_row, int64_t rows, double *cells,
                              int64_t stride, pb_sparse_rows *sparse, pb_error *error);

// Shows `visit` some rows of a block, PB_BLOCK_ROWS at a time. Threads call it together, in any
// order, and it may overwrite what it is shown.
typedef pb_status pb_sparse_visitor(void *context, int64_t first_row, int64_t rows,
                                    const pb_sparse_rows *sparse, pb_error *error);
pb_status pb_sparse_sweep(pb_table *table, pb_sparse *block, pb_span rows, pb_sparse_visitor *visit,
                          void *context, pb_error *error);

// By column, keeping the order of equals. It is quick for a few ascending stretches. `spare` is
// [count].
void pb_sort_nonzeros(pb_nonzero *entries, int64_t count, pb_nonzero *spare);

#endif
