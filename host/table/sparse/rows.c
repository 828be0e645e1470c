// PB_BLOCK_ROWS rows of a compressed matrix. As in SciPy, a row's entries may be in any order,
// repeated ones add up, and zeros may be stored.
#include <stdlib.h>
#include <string.h>

#include "host/table/sparse/compressed.h"

// ---- Sorting ----

static int64_t end_of_stretch(const pb_nonzero *entries, int64_t first, int64_t count) {
  int64_t end = pb_min(first + 1, count);
  while (end < count && entries[end - 1].column <= entries[end].column) end++;
  return end;
}

// Merges the ascending stretches before and after `middle`.
static void merge(pb_nonzero *entries, int64_t middle, int64_t count, pb_nonzero *spare) {
  memcpy(spare, entries, middle * sizeof *spare);
  for (int64_t left = 0, right = middle; left < middle;) {
    const bool from_right = right < count && entries[right].column < spare[left].column;
    entries[left + right - middle] = from_right ? entries[right] : spare[left];
    right += from_right;
    left += !from_right;
  }
}

void pb_sort_nonzeros(pb_nonzero *entries, int64_t count, pb_nonzero *spare) {
  for (int64_t stretches = 2; stretches > 1;) {
    stretches = 0;
    for (int64_t first = 0; first < count; stretches++) {
      const int64_t middle = end_of_stretch(entries, first, count);
      const int64_t end = end_of_stretch(entries, middle, count);
      if (middle < end) merge(entries + first, middle - first, end - first, spare);
      first = end;
    }
  }
}

pb_status pb_sort_rows(pb_sparse_rows *sparse, int64_t rows, pb_error *error) {
  const int32_t *starts = sparse->starts;
  int64_t longest = 1;
  for (int64_t i = 0; i < rows; i++) longest = pb_max(longest, starts[i + 1] - starts[i]);
  pb_nonzero *spare = malloc(longest * sizeof *spare);
  if (!spare) return PB_OUT_OF_MEMORY(error);
  for (int64_t i = 0; i < rows; i++)
    pb_sort_nonzeros(sparse->entries + starts[i], starts[i + 1] - starts[i], spare);
  free(spare);
  return PB_OK;
}

// ---- The canonical form ----

static bool is_canonical(const pb_sparse_rows *sparse, int64_t rows) {
  int faults = 0;
  for (int64_t i = 0; i < rows && !faults; i++) {
    int32_t previous = -1;
    for (int64_t k = sparse->starts[i]; k < sparse->starts[i + 1]; k++) {
      faults |= (sparse->entries[k].column <= previous) | (sparse->entries[k].value == 0);
      previous = sparse->entries[k].column;
    }
  }
  return !faults;
}

static void add_repeats(pb_sparse_rows *sparse, int64_t rows, bool is_logical) {
  pb_nonzero *entries = sparse->entries;
  int32_t kept = 0;
  for (int64_t i = 0, k = 0; i < rows; i++) {
    for (const int64_t end = sparse->starts[i + 1]; k < end;) {
      pb_nonzero sum = entries[k++];
      while (k < end && entries[k].column == sum.column) sum.value += entries[k++].value;
      if (is_logical && sum.value > 1) sum.value = 1;
      if (sum.value != 0) entries[kept++] = sum;
    }
    sparse->starts[i + 1] = kept;
  }
}

// ---- Reading ----

typedef struct copy {
  pb_nonzero *next;
  int32_t first_column;
} copy;

static pb_status copy_entries(void *context, int64_t first, int64_t count, const double *indices,
                              const double *values, pb_error *error) {
  (void)first, (void)error;
  copy *c = context;
  const copy own = *c;
  for (int64_t i = 0; i < count; i++)
    own.next[i] = (pb_nonzero){own.first_column + (int32_t)indices[i], values[i]};
  c->next += count;
  return PB_OK;
}

static pb_status read_by_rows(const pb_compressed *matrix, int64_t block, int64_t rows,
                              pb_sparse_rows *out, pb_error *error) {
  const pb_span entries = {matrix->block_starts[block], matrix->block_starts[block + 1]};
  int64_t starts[PB_BLOCK_ROWS + 1];
  PB_TRY(pb_compressed_starts(matrix, block * PB_BLOCK_ROWS, rows + 1, starts, error));
  if (starts[0] != entries.first || starts[rows] != entries.end)
    return pb_fail_changed(matrix->table, error);
  for (int64_t i = 0; i <= rows; i++) out->starts[i] = (int32_t)(starts[i] - entries.first);
  copy c = {out->entries, (int32_t)matrix->block.first_column};
  return pb_compressed_entries(matrix, entries, true, copy_entries, &c, error);
}

pb_status pb_compressed_read(const pb_compressed *matrix, int64_t block, pb_sparse_rows *out,
                             pb_error *error) {
  const int64_t rows = pb_min(PB_BLOCK_ROWS, matrix->table->rows - block * PB_BLOCK_ROWS);
  const int64_t *starts = matrix->block_starts;
  if (!matrix->by_columns) {
    PB_TRY(read_by_rows(matrix, block, rows, out, error));
  } else if (block >= matrix->window.first && block < matrix->window.end) {
    const int64_t at = starts[block] - starts[matrix->window.first];
    pb_rows_from_places(matrix->places + at, matrix->values + at, starts[block + 1] - starts[block],
                        matrix->block.first_column, out);
  } else {
    return PB_FAIL_SPARSE(matrix, error, "%s", "was read before it was prepared");
  }
  if (is_canonical(out, rows)) return PB_OK;
  PB_TRY(pb_sort_rows(out, rows, error));
  add_repeats(out, rows, matrix->is_logical);
  return PB_OK;
}
