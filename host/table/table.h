// Files as named columns, read in ranges of rows.
#ifndef PB_TABLE_TABLE_H
#define PB_TABLE_TABLE_H

#include "host/team/team.h"

typedef enum pb_column_type { PB_NUMBER, PB_TEXT } pb_column_type;

typedef struct pb_column {
  const char *name;
  const char *block;  // the name of the matrix that holds it, or NULL
  pb_column_type type;
  // Text only, and valid while a scan of the column is open: a cell is an index into these.
  int64_t level_count;
  const char *const *levels;       // composed UTF-8, in strcmp order
  const char *const *flag_labels;  // [2]: the file's words for a column's 0 and 1, or NULL
  struct pb_sparse *sparse;        // the sparse block that holds it, or NULL
} pb_column;

typedef struct pb_table pb_table;

// A CSV, HDF5, SAS, Stata or SPSS file, `file.h5:/group`, or a table in memory.
typedef struct pb_input {
  const char *name;
  struct ArrowArrayStream *stream;  // NULL for a file
} pb_input;

// `options` outlives the table. Whatever the status, a stream is released; its batches are read in
// place, and released when the table is closed.
pb_status pb_table_open(pb_input input, const pb_options *options, pb_table **table,
                        pb_error *error);

// For an input that will not be opened. One that has been opened is left alone.
void pb_input_release(pb_input input);

// A stream can be read only once, so threads that each open a table borrow its batches. This takes
// over the input's stream, if it has one. Close `*loan` even after a failure, once the tables are.
typedef struct pb_loan pb_loan;
pb_status pb_loan_open(pb_input input, int borrowers, pb_loan **loan, pb_error *error);
pb_input pb_borrow(pb_loan *loan, int index);
void pb_loan_close(pb_loan *loan);

void pb_table_close(pb_table *table);

const char *pb_table_path(const pb_table *table);  // the file, without any group
int64_t pb_table_rows(const pb_table *table);
int64_t pb_table_column_count(const pb_table *table);
const pb_column *pb_table_column(const pb_table *table, int64_t index);

// The columns that `name` means: one, or all of a block, which are adjacent.
// An unknown name fails with the nearest ones, and an ambiguous one says so.
pb_status pb_table_find(const pb_table *table, const char *name, int64_t *first, int64_t *count,
                        pb_error *error);

// Where a row is, for a message: "line 12" in a CSV file, "row 11" otherwise.
void pb_table_locate(const pb_table *table, int64_t row, char *text, size_t size);

// A reader of chosen columns. What is wrong with a column (a stray word among numbers, bad
// bytes, too many levels, a dataset never written) is reported here, so unused ones do no harm.
typedef struct pb_scan pb_scan;

// In `columns`, reads each cell as a 52-bit hash of its exact value, whatever the column's type and
// however many values it has. An integer has one hash as text, integer or float; 007 is not 7.
#define PB_AS_IDENTIFIER(column) (~(column))

pb_status pb_scan_open(pb_table *table, const int64_t *columns, int64_t count, pb_scan **scan,
                       pb_error *error);
void pb_scan_close(pb_scan *scan);

// The most bytes that the scan and its table hold while `rows` rows are prepared.
int64_t pb_scan_memory(const pb_scan *scan, int64_t rows);

// Makes a range of rows readable, decompressing on all allowed threads. Call it outside any
// parallel region. A sweep of ascending ranges decompresses each chunk once.
pb_status pb_scan_prepare(pb_scan *scan, int64_t first_row, int64_t rows, pb_error *error);

// Reads up to PB_BLOCK_ROWS prepared rows; threads may call it together.
// `cells` is [the scan's columns][stride]; a missing cell is NaN.
pb_status pb_scan_read(const pb_scan *scan, int64_t first_row, int64_t rows, double *cells,
                       int64_t stride, pb_error *error);

typedef struct pb_nonzero {
  int32_t column;  // in the table
  double value;
} pb_nonzero;

// Some rows of a sparse block. A row's columns ascend, and no value is 0.
typedef struct pb_sparse_rows {
  int32_t *starts;  // [rows + 1], into `entries`
  pb_nonzero *entries;
} pb_sparse_rows;

#endif
