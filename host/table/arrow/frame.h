// A data frame in memory, as Arrow batches whose buffers are read in place.
#ifndef PB_TABLE_ARROW_FRAME_H
#define PB_TABLE_ARROW_FRAME_H

#include "host/table/arrow/abi.h"
#include "host/table/hdf5/cells.h"
#include "host/table/source.h"
#include "host/table/text.h"

typedef enum pb_arrow_layout {
  PB_UNREADABLE,
  PB_NULLS,
  PB_BITS,
  PB_NUMBERS,
  PB_DECIMALS,
  PB_STRINGS,  // this and the rest are text
  PB_LARGE_STRINGS,
  PB_STRING_VIEWS,
} pb_arrow_layout;

typedef struct pb_arrow_type {
  pb_arrow_layout layout;
  pb_cell_kind kind;  // of PB_NUMBERS
  int bytes;          // of a decimal
  int scale;
} pb_arrow_type;

// An entry's source.
typedef struct pb_arrow_column {
  int64_t field;
  int64_t width;     // of the fixed-size list that holds it, or 0
  int64_t position;  // in that list
  int64_t spacing;   // bytes from one plain number to the next
  bool has_dictionary;
  pb_cell_kind index_kind;
  pb_arrow_type type;  // of the values
} pb_arrow_column;

typedef struct pb_arrow_batch {
  struct ArrowArray array;
  int64_t first_row;
} pb_arrow_batch;

typedef struct pb_frame {
  pb_arrow_batch *batches;  // [count], none of them empty
  int64_t count;
  int64_t capacity;
} pb_frame;

// For a stream that is released already, or whose last call failed.
pb_status pb_fail_stream(const char *name, struct ArrowArrayStream *stream, pb_error *error);

// `layout` and `names` are the field's paribus:sparse and paribus:columns, and the second is cut
// up. `types` are those of its three children.
pb_status pb_arrow_add_sparse(pb_table *table, const char *name, const char *layout, char *names,
                              int64_t field, const pb_arrow_type *types, pb_error *error);

extern const pb_scanner pb_arrow_scanner;
pb_status pb_arrow_collect(pb_table *table, pb_entry *const *entries, int64_t count,
                           pb_error *error);

// One cell of an array; `index` includes the array's offset.
const char *pb_arrow_text(pb_arrow_layout layout, const struct ArrowArray *array, int64_t index,
                          size_t *size);
void pb_arrow_numeral(pb_arrow_type type, const struct ArrowArray *array, int64_t index,
                      char text[PB_NUMERAL_BYTES]);
double pb_arrow_decimal(pb_arrow_type type, const struct ArrowArray *array, int64_t index,
                        bool identifier);

#endif
