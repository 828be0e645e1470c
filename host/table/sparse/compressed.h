// A matrix as SciPy keeps it: `indptr` says where each line (a row, or a column) starts in
// `indices` and `data`. Nothing in the three arrays is trusted. Private to the table layer.
#ifndef PB_TABLE_SPARSE_COMPRESSED_H
#define PB_TABLE_SPARSE_COMPRESSED_H

#include "host/table/source.h"
#include "host/table/sparse.h"

typedef enum pb_array { PB_INDPTR, PB_INDICES, PB_DATA, PB_ARRAYS } pb_array;
extern const char *const pb_array_names[PB_ARRAYS];

// A cell's place among PB_BLOCK_ROWS rows fits one word: its row, then this many bits of column.
enum { PB_COLUMN_BITS = 20, PB_USUAL_PIECE = 1 << 13 };

typedef struct pb_compressed pb_compressed;

// What a file format gives.
typedef struct pb_array_reader {
  pb_status (*open)(pb_compressed *matrix, pb_error *error);  // sets `lengths` and `pieces`
  void (*close)(pb_compressed *matrix);                       // or NULL
  // The range lies within one piece. Threads call it together.
  pb_status (*read)(const pb_compressed *matrix, pb_array array, int64_t first, int64_t count,
                    double *values, pb_error *error);
} pb_array_reader;

struct pb_compressed {
  pb_sparse block;
  pb_table *table;
  bool by_columns;
  bool is_logical;  // so true and true make true
  const pb_array_reader *reader;
  void *source;  // the format's own description
  int64_t lengths[PB_ARRAYS];
  int64_t pieces[PB_ARRAYS];  // each array is best read in stretches of this length

  bool is_indexed;
  int64_t *block_starts;  // [blocks + 1]: how many entries the earlier rows have

  // A matrix that is stored by columns keeps the entries of some blocks of rows, block by block.
  int64_t *column_starts;  // [width + 1]
  pb_span window;
  uint32_t *places;
  double *values;
};

// Adds the columns of a block. `like` has its name, width, layout and reader. `names` is [width],
// or NULL for X1, X2, ...
pb_status pb_table_add_sparse(pb_table *table, pb_compressed like, const char *const *names,
                              pb_error *error);
void pb_table_close_sparse(pb_table *table);

#define PB_FAIL_SPARSE(matrix, error, format, ...)                                         \
  PB_FAIL(error, PB_BAD_INPUT, "%s: the sparse block '%s' " format, (matrix)->table->path, \
          (matrix)->block.name, __VA_ARGS__)

// ---- arrays.c ----

// Checks the arrays against each other, and finds `block_starts`. Only the first call works.
pb_status pb_compressed_index(pb_compressed *matrix, pb_error *error);

// Receives the entries from number `first` on. Their indices are whole and in range.
typedef pb_status pb_entry_taker(void *context, int64_t first, int64_t count, const double *indices,
                                 const double *values, pb_error *error);
pb_status pb_compressed_entries(const pb_compressed *matrix, pb_span entries, bool with_values,
                                pb_entry_taker *take, void *context, pb_error *error);

// Reads `count` elements of indptr, which must not descend.
pb_status pb_compressed_starts(const pb_compressed *matrix, int64_t first, int64_t count,
                               int64_t *starts, pb_error *error);

// ---- columns.c, for a matrix that is stored by columns ----

pb_status pb_columns_index(pb_compressed *matrix, pb_error *error);
int64_t pb_columns_memory(const pb_compressed *matrix, int64_t blocks);
pb_status pb_columns_prepare(pb_compressed *matrix, pb_span blocks, pb_error *error);

// Sorts entries by row, keeping their order within one. `places` and `values` are [count].
void pb_rows_from_places(const uint32_t *places, const double *values, int64_t count,
                         int64_t first_column, pb_sparse_rows *out);

// ---- rows.c ----

// `out` has room for `most_entries`, and its `starts` for PB_BLOCK_ROWS rows.
pb_status pb_compressed_read(const pb_compressed *matrix, int64_t block, pb_sparse_rows *out,
                             pb_error *error);

// Sorts each row by column.
pb_status pb_sort_rows(pb_sparse_rows *sparse, int64_t rows, pb_error *error);

// ---- scan.c: a scan's part in this ----

// Takes the sparse blocks' columns out of those that the format reads.
pb_status pb_sparse_scan_open(pb_scan *scan, pb_error *error);
int64_t pb_sparse_scan_memory(const pb_scan *scan, int64_t rows);
pb_status pb_sparse_scan_prepare(pb_scan *scan, int64_t first_row, int64_t rows, pb_error *error);

// `cells` comes with the format's columns in its first places.
pb_status pb_sparse_scan_read(const pb_scan *scan, int64_t first_row, int64_t rows, double *cells,
                              int64_t stride, pb_sparse_rows *sparse, pb_error *error);

#endif
