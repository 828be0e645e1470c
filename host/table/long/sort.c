// The second pass over a long table. The output file is its own sorting space: each entry goes to
// the stretch of its PB_BLOCK_ROWS patients, with its place among them in `indices`, and each
// stretch is then sorted where it lies.
#include <inttypes.h>

#include "host/table/long/state.h"
#include "host/table/sparse/compressed.h"
#include "host/table/sweep.h"

typedef struct sorting {
  const pb_long_table *self;
  const pb_writer *writer;
  const pb_slot *slot;
  pb_slot indices, data;
  int64_t most;  // entries in a stretch

  int64_t room;      // for the entries that wait for each stretch
  int64_t *next;     // [blocks]: the number of its next entry
  uint32_t *places;  // [blocks][room]
  double *values;    // [blocks][room]
} sorting;

// ---- To the stretches ----

static pb_status take_entry(void *context, const pb_long_line *line, pb_error *error) {
  const sorting *s = context;
  const pb_long_table *self = s->self;
  const int64_t row = pb_ids_find(&self->rows, line->ids[PB_ROW_ID]);
  const int64_t covariate = pb_ids_find(&self->covariates, line->ids[PB_COVARIATE_ID]);
  const int64_t block = row / PB_BLOCK_ROWS;
  if (row < 0 || covariate < 0 || s->next[block] == self->block_starts[block + 1])
    return pb_fail_changed(self->table, error);
  uint32_t *places = s->places + block * s->room;
  double *values = s->values + block * s->room;
  const int64_t waiting = (s->next[block]++ - self->block_starts[block]) % s->room;
  places[waiting] = (uint32_t)(row % PB_BLOCK_ROWS << PB_COLUMN_BITS | self->column_of[covariate]);
  values[waiting] = line->value;
  const int64_t count = waiting + 1;
  if (count < s->room && s->next[block] < self->block_starts[block + 1]) return PB_OK;
  PB_TRY(pb_writer_put(s->writer, &s->indices, s->next[block] - count, count, places, error));
  return pb_writer_put_cells(s->writer, &s->data, s->next[block] - count, count, values, error);
}

static pb_status distribute(sorting *s, int64_t blocks, pb_error *error) {
  const pb_table *table = s->self->table;
  const int64_t share = table->memory_allowed / 8 / (int64_t)(sizeof(uint32_t) + sizeof(double));
  pb_arena scratch = {0};
  s->room = pb_max(1, pb_min(PB_BLOCK_ROWS, share / blocks));
  s->next = PB_COPY(&scratch, int64_t, s->self->block_starts, blocks);
  s->places = PB_NEW(&scratch, uint32_t, blocks * s->room);
  s->values = PB_NEW(&scratch, double, blocks * s->room);
  const pb_status status =
      scratch.failed ? PB_OUT_OF_MEMORY(error) : pb_read_entries(s->self, take_entry, s, error);
  pb_arena_free(&scratch);
  return status;
}

// ---- Within each ----

enum { SORTING_BYTES = sizeof(pb_nonzero) + sizeof(double) + sizeof(uint32_t) };

static pb_status refuse_repeat(const sorting *s, int64_t row, int64_t column, pb_error *error) {
  const pb_long_table *self = s->self;
  const pb_place place = pb_place_of(self->patients, row);
  return PB_FAIL(error, PB_BAD_INPUT,
                 "%s has the covariate %.100s twice for the patient at %s of %s; keep one row for "
                 "each pair%s",
                 self->table->path, self->labels[column], place.text, self->patients->path,
                 pb_find_loosely(self->table, "timeId") < 0
                     ? ", and check that no program has rounded the ids"
                     : ", or give each timeId a covariate id of its own");
}

static pb_status sort_stretch(void *context, int64_t block, void *scratch, pb_error *error) {
  const sorting *s = context;
  const int64_t first = s->self->block_starts[block];
  const int64_t count = s->self->block_starts[block + 1] - first;
  const pb_span rows = {block * PB_BLOCK_ROWS,
                        pb_min((block + 1) * PB_BLOCK_ROWS, s->self->patients->rows)};
  int32_t starts[PB_BLOCK_ROWS + 1];
  pb_sparse_rows sparse = {starts, scratch};
  double *values = (double *)(sparse.entries + s->most);
  uint32_t *places = (uint32_t *)(values + s->most);
  PB_TRY(pb_writer_get(s->writer, &s->indices, first, count, places, error));
  PB_TRY(pb_writer_get(s->writer, &s->data, first, count, scratch, error));
  pb_decode((pb_cell_type){s->data.kind, false}, scratch, pb_cell_size(s->data.kind), count,
            values);
  pb_rows_from_places(places, values, count, 0, &sparse);
  PB_TRY(pb_sort_rows(&sparse, pb_span_length(rows), error));
  for (int64_t i = 0; i < pb_span_length(rows); i++) {
    for (int64_t k = starts[i] + 1; k < starts[i + 1]; k++) {
      if (sparse.entries[k].column == sparse.entries[k - 1].column)
        return refuse_repeat(s, rows.first + i, sparse.entries[k].column, error);
    }
  }
  return pb_writer_put_sparse(s->writer, s->slot, rows, first, &sparse, 0, error);
}

pb_status pb_long_write(pb_long_table *self, const pb_writer *writer, const pb_slot *slot,
                        pb_error *error) {
  const pb_table *table = self->table;
  const int64_t blocks = pb_divide_up(self->patients->rows, PB_BLOCK_ROWS);
  sorting s = {self, writer, slot, pb_slot_indices(slot), pb_slot_data(slot), .most = 1};
  for (int64_t i = 0; i < blocks; i++)
    s.most = pb_max(s.most, self->block_starts[i + 1] - self->block_starts[i]);
  if (s.most > INT32_MAX) {
    return PB_FAIL(error, PB_BAD_INPUT,
                   "%s has more than the limit of 2,147,483,647 entries for %d adjacent patients",
                   table->path, PB_BLOCK_ROWS);
  }
  const int64_t bytes = s.most * SORTING_BYTES;
  const int64_t threads = pb_min(table->threads, table->memory_allowed / 2 / bytes);
  if (threads == 0) {
    return PB_FAIL(error, PB_NO_RESOURCE, "sorting %s needs %" PRId64 " MB; raise --memory",
                   table->path, pb_divide_up(2 * bytes, 1 << 20));
  }
  PB_TRY(distribute(&s, blocks, error));
  return pb_run_jobs((int)threads, blocks, bytes, sort_stretch, &s, error);
}
