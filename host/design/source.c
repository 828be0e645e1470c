#include "host/design/source.h"

#include "host/table/sparse.h"

enum { LINE = 8 };  // doubles in a cache line

pb_status pb_source_begin(pb_source *source, pb_table *table, pb_arena *arena, pb_error *error) {
  const int64_t columns = pb_table_column_count(table);
  const int64_t lines = (pb_min(pb_table_rows(table), PB_BLOCK_ROWS) + LINE - 1) / LINE;
  *source = (pb_source){
      .table = table,
      .columns = PB_NEW(arena, int64_t, 2 * columns),
      .vector_of = PB_NEW(arena, int64_t, 2 * columns),
      .stride = (lines | 1) * LINE,  // odd, so that a row's cells fall in different cache sets
  };
  if (!source->columns || !source->vector_of) return PB_OUT_OF_MEMORY(error);
  source->vector_of += columns;  // identifiers index it below zero
  for (int64_t i = -columns; i < columns; i++) source->vector_of[i] = -1;
  return PB_OK;
}

static void add_column(pb_source *source, int64_t column) {
  if (source->vector_of[column] >= 0) return;
  source->vector_of[column] = source->count;
  source->columns[source->count++] = column;
}

void pb_source_add(pb_source *source, const pb_expression *expression) {
  if (expression->depth > source->depth) source->depth = expression->depth;
  for (int64_t i = 0; i < expression->count; i++) {
    const pb_step *step = &expression->steps[i];
    if (step->operation == PB_STEP_COLUMN) add_column(source, step->column);
  }
}

pb_status pb_source_open(pb_source *source, pb_error *error) {
  source->vector_count = source->count + source->depth;
  return pb_scan_open(source->table, source->columns, source->count, &source->scan, error);
}

int64_t pb_source_reserve(pb_source *source, int64_t count) {
  source->vector_count += count;
  return source->vector_count - count;
}

pb_status pb_source_read(pb_source_block *block, int64_t index, pb_error *error) {
  const pb_source *source = block->source;
  block->first_row = index * PB_BLOCK_ROWS;
  block->count = pb_min(pb_table_rows(source->table) - block->first_row, PB_BLOCK_ROWS);
  if (block->sparse) {
    return pb_scan_read_sparse(source->scan, block->first_row, block->count, block->vectors,
                               source->stride, block->sparse, error);
  }
  return pb_scan_read(source->scan, block->first_row, block->count, block->vectors, source->stride,
                      error);
}

static inline double truth(double a, double b, bool holds) {
  const double value = holds ? 1.0 : 0.0;
  return isunordered(a, b) ? NAN : value;
}

// One loop for each operation, so that each is vectorised. `out` may be `a`.
#define FOR_EACH_ROW(value)                             \
  for (int64_t i = 0; i < count; i++) out[i] = (value); \
  break

static void apply(const pb_step *step, const double *a, const double *b, int64_t count,
                  double *out) {
  const double number = step->number;
  // clang-format off
  switch (step->operation) {
    case PB_STEP_FUNCTION:    FOR_EACH_ROW(step->function(a[i]));
    case PB_STEP_WHOLE_POWER: FOR_EACH_ROW(a[i] * a[i] * (number == 3 ? a[i] : 1));
    case PB_STEP_NEGATE:      FOR_EACH_ROW(-a[i]);
    case PB_STEP_NOT:         FOR_EACH_ROW(truth(a[i], 0, a[i] == 0));
    case PB_STEP_ADD:         FOR_EACH_ROW(a[i] + b[i]);
    case PB_STEP_SUBTRACT:    FOR_EACH_ROW(a[i] - b[i]);
    case PB_STEP_MULTIPLY:    FOR_EACH_ROW(a[i] * b[i]);
    case PB_STEP_DIVIDE:      FOR_EACH_ROW(a[i] / b[i]);
    case PB_STEP_POWER:       FOR_EACH_ROW(isunordered(a[i], b[i]) ? NAN : pow(a[i], b[i]));
    case PB_STEP_EQUAL:       FOR_EACH_ROW(truth(a[i], b[i], a[i] == b[i]));
    case PB_STEP_UNEQUAL:     FOR_EACH_ROW(truth(a[i], b[i], a[i] != b[i]));
    case PB_STEP_LESS:        FOR_EACH_ROW(truth(a[i], b[i], a[i] < b[i]));
    case PB_STEP_AT_MOST:     FOR_EACH_ROW(truth(a[i], b[i], a[i] <= b[i]));
    case PB_STEP_GREATER:     FOR_EACH_ROW(truth(a[i], b[i], a[i] > b[i]));
    case PB_STEP_AT_LEAST:    FOR_EACH_ROW(truth(a[i], b[i], a[i] >= b[i]));
    case PB_STEP_AND:         FOR_EACH_ROW(truth(a[i], b[i], a[i] != 0 && b[i] != 0));
    case PB_STEP_OR:          FOR_EACH_ROW(truth(a[i], b[i], a[i] != 0 || b[i] != 0));
    default:                  FOR_EACH_ROW(number);
  }
  // clang-format on
}

const double *pb_source_compute(const pb_source_block *block, const pb_expression *expression) {
  // Within one nesting, each of the six infix precedences can leave an operand waiting.
  const double *stack[6 * (PB_MAX_NESTING + 1) + 2] = {block->vectors};
  const pb_source *source = block->source;
  for (int i = 0; i <= expression->depth; i++) stack[i] = block->vectors;
  for (int64_t i = 0; i < expression->count; i++) {
    const pb_step *step = &expression->steps[i];
    const double **top = &stack[step->position];
    if (step->operation == PB_STEP_COLUMN) {
      *top = pb_source_vector(block, source->vector_of[step->column]);
    } else {
      double *out = pb_source_vector(block, source->count + step->position);
      apply(step, top[0], top[1], block->count, out);
      *top = out;
    }
  }
  return stack[0];
}
