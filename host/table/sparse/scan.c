// The sparse blocks of a table, and their part in its scans.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "host/table/identifier.h"
#include "host/table/sparse/compressed.h"
#include "host/table/sweep.h"

// ---- Tables ----

pb_status pb_table_add_sparse(pb_table *table, pb_compressed like, const char *const *names,
                              pb_error *error) {
  const int64_t width = like.block.width;
  if (width > PB_MAX_COLUMNS - table->count) return pb_fail_wide(table, error);
  enum { LONGEST_STEM = 256 };
  const int64_t size = (int64_t)(strnlen(like.block.name, LONGEST_STEM) + sizeof "1000000");
  pb_compressed *matrix = PB_COPY(&table->arena, pb_compressed, &like, 1);
  char *numbered = PB_NEW(&table->arena, char, size *width);
  if (!matrix || !numbered) return PB_OUT_OF_MEMORY(error);
  matrix->table = table;
  matrix->block.stored = matrix;
  matrix->block.first_column = table->count;
  for (int64_t j = 0; j < width; j++, numbered += size) {
    const bool is_named = names && *names[j];
    if (!is_named) snprintf(numbered, size, "%.*s%" PRId64, LONGEST_STEM, like.block.name, j + 1);
    const pb_column column = {is_named ? names[j] : numbered, like.block.name,
                              .sparse = &matrix->block};
    table->memory_held += (int64_t)(sizeof(pb_entry) + strlen(column.name) + 2 * sizeof names);
    PB_TRY(pb_table_add(table, (pb_entry){.column = column}, error));
  }
  return PB_OK;
}

void pb_table_close_sparse(pb_table *table) {
  for (int64_t i = 0; i < table->count; i++) {
    const pb_sparse *block = table->entries[i].column.sparse;
    if (!block || block->first_column != i) continue;
    if (block->stored->reader->close) block->stored->reader->close(block->stored);
    free(block->stored->places);
    free(block->stored->values);
  }
}

// ---- Scans ----

typedef struct member {
  pb_compressed *matrix;
  struct member *next;
} member;

typedef struct pb_sparse_scan {
  member *first;
  int64_t count;
  int64_t asked;       // all the scan's columns
  int64_t *columns;    // [asked], as for pb_scan_open
  int32_t *output_of;  // [the table's columns]: 1 + the first of them that reads it; or NULL
} pb_sparse_scan;

static int64_t plain(int64_t column) {
  return column < 0 ? PB_AS_IDENTIFIER(column) : column;
}

pb_status pb_scan_add_sparse(pb_scan *scan, pb_sparse *block, pb_error *error) {
  if (!scan->sparse) scan->sparse = PB_NEW(&scan->arena, pb_sparse_scan, 1);
  if (!scan->sparse) return PB_OUT_OF_MEMORY(error);
  member **end = &scan->sparse->first;
  while (*end && (*end)->matrix != block->stored) end = &(*end)->next;
  if (*end) return PB_OK;
  PB_TRY(pb_compressed_index(block->stored, error));
  *end = PB_COPY(&scan->arena, member, &(member){.matrix = block->stored}, 1);
  scan->sparse->count++;
  return *end ? PB_OK : PB_OUT_OF_MEMORY(error);
}

pb_status pb_sparse_scan_open(pb_scan *scan, pb_error *error) {
  const pb_entry *entries = scan->table->entries;
  for (int64_t i = 0; i < scan->count; i++) {
    pb_sparse *block = entries[scan->columns[i]].column.sparse;
    if (block) PB_TRY(pb_scan_add_sparse(scan, block, error));
  }
  pb_sparse_scan *own = scan->sparse;
  if (!own) return PB_OK;
  own->asked = scan->count;
  own->columns = PB_NEW(&scan->arena, int64_t, scan->count);
  own->output_of = PB_NEW(&scan->arena, int32_t, scan->table->count);
  if (scan->arena.failed) return PB_OUT_OF_MEMORY(error);
  scan->count = 0;
  for (int64_t i = 0; i < own->asked; i++) {
    const int64_t column = scan->columns[i];
    own->columns[i] = scan->identifiers[i] ? PB_AS_IDENTIFIER(column) : column;
    if (!entries[column].column.sparse) {
      scan->identifiers[scan->count] = scan->identifiers[i];
      scan->columns[scan->count++] = column;
    } else if (!own->output_of[column]) {
      own->output_of[column] = (int32_t)i + 1;
    }
  }
  return PB_OK;
}

static int64_t rows_bytes(const pb_compressed *matrix) {
  return matrix->block.most_entries * (int64_t)sizeof(pb_nonzero) +
         (PB_BLOCK_ROWS + 1) * (int64_t)sizeof(int32_t);
}

int64_t pb_sparse_scan_memory(const pb_scan *scan, int64_t rows) {
  const int64_t blocks = pb_divide_up(rows, PB_BLOCK_ROWS);
  int64_t bytes = 0;
  for (const member *m = scan->sparse->first; m; m = m->next) {
    // A piece is held as stored, twice while it is decompressed, and as doubles.
    int64_t reading = rows_bytes(m->matrix);
    for (pb_array a = 0; a < PB_ARRAYS; a++) reading += m->matrix->pieces[a] * 4 * 8;
    bytes += pb_min(scan->table->threads, blocks) * reading;
    if (m->matrix->by_columns) bytes += pb_columns_memory(m->matrix, blocks);
  }
  return bytes;
}

pb_status pb_sparse_scan_prepare(pb_scan *scan, int64_t first_row, int64_t rows, pb_error *error) {
  const pb_span blocks = {first_row / PB_BLOCK_ROWS, pb_divide_up(first_row + rows, PB_BLOCK_ROWS)};
  for (const member *m = scan->sparse->first; m; m = m->next) {
    if (m->matrix->by_columns) PB_TRY(pb_columns_prepare(m->matrix, blocks, error));
  }
  return PB_OK;
}

pb_sparse_rows *pb_scan_new_rows(const pb_scan *scan, pb_arena *arena, int64_t *count) {
  *count = scan->sparse ? scan->sparse->count : 0;
  pb_sparse_rows *all = PB_NEW(arena, pb_sparse_rows, *count);
  pb_sparse_rows *next = all;
  for (const member *m = all && *count ? scan->sparse->first : NULL; m; m = m->next) {
    *next++ = (pb_sparse_rows){PB_NEW(arena, int32_t, PB_BLOCK_ROWS + 1),
                               PB_NEW(arena, pb_nonzero, m->matrix->block.most_entries)};
  }
  return arena->failed ? NULL : all;
}

// Moves the format's columns to their places, and clears the others.
static void make_room(const pb_scan *scan, int64_t rows, double *cells, int64_t stride) {
  const pb_sparse_scan *own = scan->sparse;
  for (int64_t i = own->asked - 1, from = scan->count - 1; i > from; i--) {
    if (own->output_of[plain(own->columns[i])]) {
      memset(cells + i * stride, 0, rows * sizeof *cells);
    } else {
      memcpy(cells + i * stride, cells + from-- * stride, rows * sizeof *cells);
    }
  }
}

static void scatter(const int32_t *output_of, const pb_sparse_rows *sparse, int64_t rows,
                    double *cells, int64_t stride) {
  for (int64_t i = 0; i < rows; i++) {
    for (int64_t k = sparse->starts[i]; k < sparse->starts[i + 1]; k++) {
      const int64_t output = output_of[sparse->entries[k].column];
      if (output) cells[(output - 1) * stride + i] = sparse->entries[k].value;
    }
  }
}

// A column may be asked for again, or as identifiers.
static void finish_cells(const pb_scan *scan, int64_t rows, double *cells, int64_t stride) {
  const pb_sparse_scan *own = scan->sparse;
  for (int64_t i = own->asked - 1; i >= 0; i--) {
    const int64_t column = plain(own->columns[i]);
    const int64_t first = own->output_of[column] - 1;
    if (first < 0) continue;
    if (first < i) memcpy(cells + i * stride, cells + first * stride, rows * sizeof *cells);
    if (own->columns[i] < 0)
      pb_identify_cells(pb_table_column(scan->table, column), cells + i * stride, rows);
  }
}

pb_status pb_sparse_scan_read(const pb_scan *scan, int64_t first_row, int64_t rows, double *cells,
                              int64_t stride, pb_sparse_rows *sparse, pb_error *error) {
  const pb_sparse_scan *own = scan->sparse;
  make_room(scan, rows, cells, stride);
  for (const member *m = own->first; m; m = m->next, sparse++) {
    PB_TRY(pb_compressed_read(m->matrix, first_row / PB_BLOCK_ROWS, sparse, error));
    if (own->asked > 0) scatter(own->output_of, sparse, rows, cells, stride);
  }
  finish_cells(scan, rows, cells, stride);
  return PB_OK;
}

// ---- Sweeps ----

typedef struct sweep {
  pb_scan *scan;
  const pb_compressed *matrix;
  pb_sparse_visitor *visit;
  void *context;
} sweep;

static pb_status visit_rows(void *context, int64_t index, void *scratch, pb_error *error) {
  const sweep *s = context;
  const int64_t row = s->scan->first_prepared + index * PB_BLOCK_ROWS;
  pb_sparse_rows sparse = {(int32_t *)((pb_nonzero *)scratch + s->matrix->block.most_entries),
                           scratch};
  PB_TRY(pb_compressed_read(s->matrix, row / PB_BLOCK_ROWS, &sparse, error));
  return s->visit(s->context, row, pb_min(PB_BLOCK_ROWS, s->scan->end_prepared - row), &sparse,
                  error);
}

static pb_status run_sweep(sweep *s, pb_span rows, pb_error *error) {
  const pb_table *table = s->scan->table;
  int64_t blocks = 16 * (int64_t)table->threads;
  while (blocks > 1 && pb_scan_memory(s->scan, blocks * PB_BLOCK_ROWS) > table->memory_allowed / 2)
    blocks /= 2;
  for (int64_t row = rows.first; row < rows.end; row += blocks * PB_BLOCK_ROWS) {
    const int64_t count = pb_min(blocks * PB_BLOCK_ROWS, rows.end - row);
    PB_TRY(pb_scan_prepare(s->scan, row, count, error));
    PB_TRY(pb_run_jobs((int)pb_min(table->threads, blocks), pb_divide_up(count, PB_BLOCK_ROWS),
                       rows_bytes(s->matrix), visit_rows, s, error));
  }
  return PB_OK;
}

pb_status pb_sparse_sweep(pb_table *table, pb_sparse *block, pb_span rows, pb_sparse_visitor *visit,
                          void *context, pb_error *error) {
  sweep s = {NULL, block->stored, visit, context};
  PB_TRY(pb_scan_open(table, NULL, 0, &s.scan, error));
  pb_status status = pb_scan_add_sparse(s.scan, block, error);
  if (status == PB_OK) status = run_sweep(&s, rows, error);
  pb_scan_close(s.scan);
  return status;
}
