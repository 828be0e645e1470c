// Reading and checking the three arrays of a compressed matrix.
#include <inttypes.h>
#include <stdlib.h>

#include "host/table/sparse/compressed.h"

const char *const pb_array_names[PB_ARRAYS] = {"indptr", "indices", "data"};

// Walks along an array a piece at a time, so that no piece is decompressed twice.
typedef struct cursor {
  const pb_compressed *matrix;
  pb_array array;
  int64_t end;
  pb_span held;
  double *values;
} cursor;

static cursor begin(const pb_compressed *matrix, pb_array array, pb_span range) {
  const int64_t room = pb_min(matrix->pieces[array], pb_span_length(range));
  return (cursor){
      matrix, array, range.end, {range.first, range.first}, malloc((room + 1) * sizeof(double))};
}

static pb_status reach(cursor *c, int64_t at, pb_error *error) {
  if (!c->values) return PB_OUT_OF_MEMORY(error);
  if (at < c->held.end) return PB_OK;
  const int64_t piece = c->matrix->pieces[c->array];
  c->held = (pb_span){at, pb_min(c->end, (at / piece + 1) * piece)};
  return c->matrix->reader->read(c->matrix, c->array, at, c->held.end - at, c->values, error);
}

// ---- Entries ----

static bool is_index(double value, double limit) {
  // Adding 2^52 rounds to a whole number, in a way that is vectorised for every processor.
  return (value >= 0) & (value < limit) & (value + 0x1p52 - 0x1p52 == value);
}

static pb_status check_indices(const cursor *c, pb_error *error) {
  const pb_compressed *matrix = c->matrix;
  const int64_t limit = matrix->by_columns ? matrix->table->rows : matrix->block.width;
  const int64_t count = pb_span_length(c->held);
  int faults = 0;
  for (int64_t i = 0; i < count; i++) faults |= !is_index(c->values[i], (double)limit);
  if (!faults) return PB_OK;
  int64_t i = 0;
  while (is_index(c->values[i], (double)limit)) i++;
  return PB_FAIL_SPARSE(matrix, error,
                        "has %.15g as element %" PRId64
                        " of `indices`, where its shape allows 0 to %" PRId64 "; write it again",
                        c->values[i], c->held.first + i + 1, limit - 1);
}

static pb_status walk(cursor *indices, cursor *data, pb_entry_taker *take, void *context,
                      pb_error *error) {
  for (int64_t at = indices->held.first; at < indices->end;) {
    PB_TRY(reach(indices, at, error));
    if (indices->held.first == at) PB_TRY(check_indices(indices, error));
    if (data) PB_TRY(reach(data, at, error));
    const int64_t end = pb_min(indices->held.end, data ? data->held.end : INT64_MAX);
    PB_TRY(take(context, at, end - at, indices->values + (at - indices->held.first),
                data ? data->values + (at - data->held.first) : NULL, error));
    at = end;
  }
  return PB_OK;
}

pb_status pb_compressed_entries(const pb_compressed *matrix, pb_span entries, bool with_values,
                                pb_entry_taker *take, void *context, pb_error *error) {
  cursor indices = begin(matrix, PB_INDICES, entries);
  cursor data = begin(matrix, PB_DATA, entries);
  const pb_status status = walk(&indices, with_values ? &data : NULL, take, context, error);
  free(indices.values);
  free(data.values);
  return status;
}

// ---- Where the lines start ----

// Keeps every `step`th element, and the last.
static pb_status walk_starts(cursor *c, int64_t step, int64_t *starts, pb_error *error) {
  const pb_compressed *matrix = c->matrix;
  const int64_t stored = matrix->lengths[PB_INDICES];
  double previous = 0;
  for (int64_t at = c->held.first, next = at; at < c->end; at++) {
    PB_TRY(reach(c, at, error));
    const double start = c->values[at - c->held.first];
    if (!is_index(start, at == 0 ? 1 : (double)stored + 1) || start < previous) {
      return PB_FAIL_SPARSE(matrix, error,
                            "has %.15g as element %" PRId64
                            " of `indptr`, which must rise from 0 to at most the length of "
                            "`indices`, %" PRId64 "; write it again%s",
                            start, at + 1, stored,
                            stored > INT32_MAX ? ", with 64-bit integers" : "");
    }
    previous = start;
    if (at != next && at != c->end - 1) continue;
    *starts++ = (int64_t)start;
    next += step;
  }
  return PB_OK;
}

static pb_status read_starts(const pb_compressed *matrix, pb_span range, int64_t step,
                             int64_t *starts, pb_error *error) {
  cursor c = begin(matrix, PB_INDPTR, range);
  const pb_status status = walk_starts(&c, step, starts, error);
  free(c.values);
  return status;
}

pb_status pb_compressed_starts(const pb_compressed *matrix, int64_t first, int64_t count,
                               int64_t *starts, pb_error *error) {
  return read_starts(matrix, (pb_span){first, first + count}, 1, starts, error);
}

static pb_status check_lengths(const pb_compressed *matrix, pb_error *error) {
  const int64_t *lengths = matrix->lengths;
  const int64_t lines = matrix->by_columns ? matrix->block.width : matrix->table->rows;
  if (lengths[PB_INDPTR] != lines + 1) {
    return PB_FAIL_SPARSE(matrix, error,
                          "has %" PRId64
                          " elements in `indptr`, where its shape and encoding-type "
                          "call for %" PRId64 "; write it again",
                          lengths[PB_INDPTR], lines + 1);
  }
  if (lengths[PB_INDICES] != lengths[PB_DATA]) {
    return PB_FAIL_SPARSE(matrix, error,
                          "has %" PRId64 " elements in `indices` and %" PRId64
                          " in `data`; write it again",
                          lengths[PB_INDICES], lengths[PB_DATA]);
  }
  return PB_OK;
}

static pb_status refuse_crowding(const pb_compressed *matrix, pb_error *error) {
  return PB_FAIL_SPARSE(
      matrix, error, "has more than the limit of 2,147,483,647 entries in %d rows", PB_BLOCK_ROWS);
}

pb_status pb_compressed_index(pb_compressed *matrix, pb_error *error) {
  if (matrix->is_indexed) return PB_OK;
  pb_table *table = matrix->table;
  const int64_t blocks = pb_divide_up(table->rows, PB_BLOCK_ROWS);
  PB_TRY(matrix->reader->open(matrix, error));
  PB_TRY(check_lengths(matrix, error));
  if (matrix->lengths[PB_DATA] > blocks * INT32_MAX) return refuse_crowding(matrix, error);
  int64_t *starts = matrix->block_starts = PB_NEW(&table->arena, int64_t, blocks + 1);
  if (!starts) return PB_OUT_OF_MEMORY(error);
  table->memory_held += blocks * (int64_t)sizeof *starts;
  PB_TRY(matrix->by_columns
             ? pb_columns_index(matrix, error)
             : read_starts(matrix, (pb_span){0, table->rows + 1}, PB_BLOCK_ROWS, starts, error));
  int64_t most = 0;
  for (int64_t i = 0; i < blocks; i++) most = pb_max(most, starts[i + 1] - starts[i]);
  if (most > INT32_MAX) return refuse_crowding(matrix, error);
  matrix->block.most_entries = most;
  matrix->is_indexed = true;
  return PB_OK;
}
