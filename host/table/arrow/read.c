// From Arrow's buffers to columns of doubles.
#include <string.h>

#include "host/table/arrow/frame.h"
#include "host/table/collect.h"
#include "host/table/identifier.h"

// A strip of a matrix's rows, one cache line of each at a time, stays in L1.
enum { STRIP_ROWS = 256, STRIPS_BETWEEN_POLLS = 256, REMEMBERED_CODES = 256 };

// Cell i of a run is at `first + i * step` in the array's buffers.
typedef struct run {
  const struct ArrowArray *array;
  int64_t first;
  int64_t step;
} run;

// Some rows of one batch, and what to make of one column's.
typedef struct strip {
  pb_table *table;
  const pb_arrow_batch *batch;
  int64_t row;
  int64_t count;
  pb_entry *entry;
  bool identifier;
  bool collecting;
} strip;

static bool bit_at(const void *bits, int64_t index) {
  return ((const uint8_t *)bits)[index / 8] >> index % 8 & 1;
}

static const void *validity(const struct ArrowArray *array) {
  return array->null_count != 0 && array->n_buffers > 0 ? array->buffers[0] : NULL;
}

static void mark_nulls(run from, int64_t count, double *cells) {
  const void *valid = validity(from.array);
  for (int64_t i = 0; valid && i < count; i++) {
    if (!bit_at(valid, from.first + i * from.step)) cells[i] = NAN;
  }
}

static void decode(pb_cell_kind kind, int64_t spacing, bool identifier, run from, int64_t count,
                   double *cells) {
  const char *bytes = (const char *)from.array->buffers[1] + from.first * spacing;
  const pb_cell_type type = {kind, false};
  if (identifier) {
    pb_decode_identifiers(type, bytes, from.step * spacing, count, NAN, cells);
  } else {
    pb_decode(type, bytes, from.step * spacing, count, cells);
  }
}

static double read_text(const strip *job, pb_arrow_type type, const struct ArrowArray *array,
                        int64_t index, int64_t row) {
  char numeral[PB_NUMERAL_BYTES];
  const char *text = numeral;
  size_t size = 0;
  if (type.layout >= PB_STRINGS) {
    text = pb_arrow_text(type.layout, array, index, &size);
  } else {
    pb_arrow_numeral(type, array, index, numeral);
    size = strlen(numeral);
  }
  if (!job->collecting) return pb_code_text(job->entry, job->identifier, text, size);
  pb_collect_text(job->table, job->entry, text, size, row);
  return NAN;
}

static double read_cell(const strip *job, const struct ArrowArray *array, int64_t index,
                        int64_t row) {
  const pb_arrow_type type = ((const pb_arrow_column *)job->entry->source)->type;
  if (type.layout == PB_NULLS || (validity(array) && !bit_at(validity(array), index))) return NAN;
  if (job->entry->column.type == PB_TEXT) return read_text(job, type, array, index, row);
  if (type.layout == PB_DECIMALS) return pb_arrow_decimal(type, array, index, job->identifier);
  const double flag = bit_at(array->buffers[1], index);
  return job->identifier ? pb_identify_number(flag) : flag;
}

// `cells` come as codes. Each of the first categories is looked up once.
static pb_status read_categories(const strip *job, const struct ArrowArray *categories,
                                 double *cells, pb_error *error) {
  bool known[REMEMBERED_CODES + 1] = {false};
  double values[REMEMBERED_CODES + 1];
  for (int64_t i = 0; i < job->count; i++) {
    if (isnan(cells[i])) continue;
    if (cells[i] < 0 || cells[i] >= (double)categories->length) {
      return pb_fail_column(job->table, job->entry->column.name,
                            "has a code that is none of its categories", error);
    }
    const int64_t code = (int64_t)cells[i];
    const int64_t slot = pb_min(code, REMEMBERED_CODES);
    if (!known[slot])
      values[slot] = read_cell(job, categories, categories->offset + code, job->row + i);
    known[slot] = slot < REMEMBERED_CODES;
    cells[i] = values[slot];
  }
  return PB_OK;
}

// What lies under a null is arbitrary, so all but plain numbers are read only where there is none.
static pb_status read_cells(const strip *job, run from, double *cells, pb_error *error) {
  const bool coded = ((const pb_arrow_column *)job->entry->source)->has_dictionary;
  if (coded) PB_TRY(read_categories(job, from.array->dictionary, cells, error));
  for (int64_t i = 0; i < job->count; i++) {
    if (!coded && !isnan(cells[i]))
      cells[i] = read_cell(job, from.array, from.first + i * from.step, job->row + i);
    if (job->entry->column.type == PB_TEXT && cells[i] < 0)
      return pb_fail_changed(job->table, error);
  }
  return PB_OK;
}

static pb_status read_strip(const strip *job, double *cells, pb_error *error) {
  const pb_arrow_column *column = job->entry->source;
  const struct ArrowArray *batch = &job->batch->array;
  const run rows = {batch, batch->offset + job->row - job->batch->first_row, 1};
  const struct ArrowArray *child = batch->children[column->field];
  const run field = {child, child->offset + rows.first, 1};
  run own = field;
  if (column->width) {
    child = *child->children;
    own =
        (run){child, child->offset + field.first * column->width + column->position, column->width};
  }
  const bool plain = !column->has_dictionary && column->type.layout == PB_NUMBERS;
  if (plain) {
    decode(column->type.kind, column->spacing, job->identifier, own, job->count, cells);
  } else if (column->has_dictionary) {
    decode(column->index_kind, pb_cell_size(column->index_kind), false, own, job->count, cells);
  } else {
    for (int64_t i = 0; i < job->count; i++) cells[i] = 0;
  }
  mark_nulls(rows, job->count, cells);
  if (column->width) mark_nulls(field, job->count, cells);
  mark_nulls(own, job->count, cells);
  return plain ? PB_OK : read_cells(job, own, cells, error);
}

// The strip that starts at `row`.
static strip strip_at(pb_table *table, int64_t row, int64_t most_rows) {
  const pb_frame *frame = table->state;
  const pb_arrow_batch *batch = frame->batches;
  for (int64_t count = frame->count; count > 1; count -= count / 2) {
    if (batch[count / 2].first_row <= row) batch += count / 2;
  }
  return (strip){table, batch, row,
                 .count = pb_min(most_rows, batch->first_row + batch->array.length - row)};
}

static pb_status read_rows(const pb_scan *scan, int64_t first_row, int64_t rows, double *cells,
                           int64_t stride, pb_error *error) {
  pb_entry *entries = scan->table->entries;
  int64_t most_rows = rows;
  for (int64_t i = 0; i < scan->count; i++) {
    const pb_arrow_column *column = entries[scan->columns[i]].source;
    if (column->width || column->spacing != pb_cell_size(column->type.kind)) most_rows = STRIP_ROWS;
  }
  for (int64_t done = 0; done < rows;) {
    strip job = strip_at(scan->table, first_row + done, pb_min(most_rows, rows - done));
    for (int64_t i = 0; i < scan->count; i++) {
      job.entry = &entries[scan->columns[i]];
      job.identifier = scan->identifiers[i];
      PB_TRY(read_strip(&job, cells + i * stride + done, error));
    }
    done += job.count;
  }
  return PB_OK;
}

const pb_scanner pb_arrow_scanner = {.read = read_rows};

pb_status pb_arrow_collect(pb_table *table, pb_entry *const *entries, int64_t count,
                           pb_error *error) {
  double cells[STRIP_ROWS];
  for (int64_t row = 0, strips = 0; row < table->rows; strips++) {
    if (strips % STRIPS_BETWEEN_POLLS == 0) PB_TRY(pb_check_stop(table->options, error));
    strip job = strip_at(table, row, STRIP_ROWS);
    job.collecting = true;
    for (int64_t i = 0; i < count; i++) {
      job.entry = entries[i];
      if (!job.entry->problem) PB_TRY(read_strip(&job, cells, error));
    }
    row += job.count;
  }
  return PB_OK;
}
