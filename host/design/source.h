// The columns that a sweep reads, and arithmetic on one block of them.
#ifndef PB_DESIGN_SOURCE_H
#define PB_DESIGN_SOURCE_H

#include <math.h>

#include "host/design/bounds.h"
#include "host/design/expression.h"
#include "kernels/math/portable.h"

// A thread's work space is a list of vectors, each with a value for every row of a block.
// The first hold the columns as read, and the stack for expressions follows them.
typedef struct pb_source {
  pb_table *table;
  pb_scan *scan;
  int64_t count;
  int64_t *columns;    // [count], in the table; negative for PB_AS_IDENTIFIER
  int64_t *vector_of;  // by what `columns` may hold; -1 if it is not read
  int depth;           // of the stack
  int64_t vector_count;
  int64_t stride;  // between vectors
} pb_source;

// Begin, add every expression's columns, then open. The owner closes `scan`.
pb_status pb_source_begin(pb_source *source, pb_table *table, pb_arena *arena, pb_error *error);
void pb_source_add(pb_source *source, const pb_expression *expression);
pb_status pb_source_open(pb_source *source, pb_error *error);

// Reserves `count` adjacent vectors of an open source, and returns the first.
int64_t pb_source_reserve(pb_source *source, int64_t count);

static inline bool pb_source_is_identifier(const pb_source *source, int64_t vector) {
  return source->columns[vector] < 0;
}

// A vector's column in the table, however it is read.
static inline int64_t pb_source_index(const pb_source *source, int64_t vector) {
  const int64_t column = source->columns[vector];
  return column < 0 ? PB_AS_IDENTIFIER(column) : column;
}

static inline const pb_column *pb_source_column(const pb_source *source, int64_t vector) {
  return pb_table_column(source->table, pb_source_index(source, vector));
}

typedef struct pb_source_block {
  const pb_source *source;
  double *vectors;  // [source->vector_count][source->stride]
  int64_t first_row;
  int64_t count;
  pb_sparse_rows *sparse;  // from pb_scan_new_rows, or NULL if only cells are wanted
} pb_source_block;

pb_status pb_source_read(pb_source_block *block, int64_t index, pb_error *error);

static inline double *pb_source_vector(const pb_source_block *block, int64_t vector) {
  return block->vectors + vector * block->source->stride;
}

// The expression's value in each row, valid until the next call. NaN in gives NaN out.
const double *pb_source_compute(const pb_source_block *block, const pb_expression *expression);

// False for NaN too.
static inline bool pb_is_usable(double value) {
  return fabs(value) <= PB_MAX_MAGNITUDE;
}

#endif
