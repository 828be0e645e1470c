// A SciPy matrix, read in place. Its field has the children indptr, indices and data, each with
// its own length.
#include <stdlib.h>
#include <string.h>

#include "host/table/arrow/frame.h"
#include "host/table/sparse/compressed.h"

typedef struct arrays {
  int64_t field;
  pb_cell_kind kinds[PB_ARRAYS];
} arrays;

static const struct ArrowArray *array_of(const pb_compressed *matrix, pb_array which) {
  const pb_frame *frame = matrix->table->state;
  return frame->batches->array.children[((const arrays *)matrix->source)->field]->children[which];
}

static pb_status open_arrays(pb_compressed *matrix, pb_error *error) {
  if (((const pb_frame *)matrix->table->state)->count != 1)
    return PB_FAIL_SPARSE(matrix, error, "%s", "must come in one batch");
  for (pb_array which = 0; which < PB_ARRAYS; which++) {
    matrix->lengths[which] = array_of(matrix, which)->length;
    matrix->pieces[which] = PB_USUAL_PIECE;
  }
  return PB_OK;
}

static pb_status read_array(const pb_compressed *matrix, pb_array which, int64_t first,
                            int64_t count, double *values, pb_error *error) {
  (void)error;
  const struct ArrowArray *array = array_of(matrix, which);
  const pb_cell_type type = {((const arrays *)matrix->source)->kinds[which], false};
  const int64_t size = pb_cell_size(type.kind);
  pb_decode(type, (const char *)array->buffers[1] + (array->offset + first) * size, size, count,
            values);
  return PB_OK;
}

pb_status pb_arrow_add_sparse(pb_table *table, const char *name, const char *layout, char *names,
                              int64_t field, const pb_arrow_type *types, pb_error *error) {
  static const pb_array_reader reader = {open_arrays, NULL, read_array};
  char *rest = NULL;
  const int64_t width = strtoll(layout, &rest, 10);
  arrays *own = PB_NEW(&table->arena, arrays, 1);
  if (!own) return PB_OUT_OF_MEMORY(error);
  own->field = field;
  bool is_readable = width > 0;
  for (pb_array which = 0; which < PB_ARRAYS; which++) {
    own->kinds[which] = types[which].kind;
    is_readable &= types[which].layout == PB_NUMBERS;
  }
  if (!is_readable) {
    const char *problem = "is a sparse matrix without columns or numbers";
    return pb_table_add(table, (pb_entry){{.name = name}, .problem = problem}, error);
  }
  const pb_compressed like = {.block = {name, .width = width},
                              .by_columns = strstr(rest, "csc") != NULL,
                              .is_logical = strstr(rest, "bool") != NULL,
                              .reader = &reader,
                              .source = own};
  if (width > PB_MAX_COLUMNS) return pb_fail_wide(table, error);
  const char **lines = PB_NEW(&table->arena, const char *, width);
  if (!lines) return PB_OUT_OF_MEMORY(error);
  for (int64_t j = 0; j < width; j++) lines[j] = names ? strsep(&names, "\n") : "";
  return pb_table_add_sparse(table, like, lines, error);
}
