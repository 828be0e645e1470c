#include "host/cohort/pack.h"

#include "host/design/bounds.h"
#include "host/table/sparse.h"
#include "kernels/base/clones.h"

enum { ALIGNMENT = 64 };
_Static_assert((int)PB_SPARSE_SHARE == PB_SPARSE_COST, "a matrix's `most_entries` counts on it");

#define BLOCK_ARRAY(type, block, offset) ((type *)((char *)(block) + (offset)))

pb_packer *pb_packer_new(const pb_design *design, pb_arena *arena) {
  pb_packer *packer = PB_NEW(arena, pb_packer, 1);
  if (!packer) return NULL;
  packer->design = design;
  int64_t longest = 0;
  for (int matrix = 0; matrix < design->matrix_count; matrix++) {
    packer->is_dense[matrix] = PB_NEW(arena, bool, design->matrices[matrix].column_count);
    if (design->matrices[matrix].sparse_count == 0) continue;
    packer->read_counts[matrix] = PB_NEW(arena, int32_t, PB_BLOCK_ROWS);
    longest = pb_max(longest, design->matrices[matrix].column_count);
  }
  packer->row = PB_NEW(arena, pb_nonzero, 2 * longest);
  return packer;
}

static int64_t reserve(pb_block *header, int64_t count, size_t size) {
  const int64_t offset = pb_round_up(header->bytes, ALIGNMENT);
  header->bytes = pb_round_up(offset + count * (int64_t)size, ALIGNMENT);
  return offset;
}

static void reserve_rows(pb_block *header, const pb_design *design) {
  header->bytes = sizeof *header;
  header->cell_starts = reserve(header, pb_cell_count(design) + 1, sizeof(int32_t));
  header->positions = reserve(header, header->rows, sizeof(uint16_t));
  header->outcomes = reserve(header, design->response_count * header->rows, sizeof(double));
  for (int field = 0; field < PB_FIELDS; field++) {
    if (design->has_field[field])
      header->fields[field] = reserve(header, header->rows, sizeof(double));
  }
}

static size_t value_size(int64_t narrow) {
  return narrow ? sizeof(float) : sizeof(double);
}

static void reserve_panel(pb_block *header, pb_panel *panel, int64_t entries) {
  panel->dense_columns = reserve(header, panel->dense_count, sizeof(int32_t));
  panel->dense = reserve(header, panel->dense_count * header->rows, value_size(panel->narrow));
  panel->row_starts = reserve(header, header->rows + 1, sizeof(int32_t));
  panel->sparse_columns = reserve(header, entries, sizeof(int32_t));
  panel->sparse = reserve(header, entries, value_size(panel->narrow_sparse));
}

int64_t pb_largest_block_bytes(const pb_design *design) {
  pb_block header = {.rows = pb_min(design->rows, PB_BLOCK_ROWS)};
  reserve_rows(&header, design);
  for (int matrix = 0; matrix < design->matrix_count; matrix++) {
    pb_panel panel = {.dense_count = design->matrices[matrix].most_dense};
    reserve_panel(&header, &panel, ALIGNMENT + design->matrices[matrix].most_read);
  }
  return header.bytes;
}

// Counts a column's non-zeros among the rows used, and clears `*narrow` unless all are floats.
PB_CLONED static int64_t survey_column(const double *values, const int32_t *used, int64_t count,
                                       int64_t *narrow) {
  int32_t non_zeros = 0;
  int32_t inexact = 0;
  for (int64_t i = 0; i < count; i++) {
    non_zeros += used[i] & (values[i] != 0);
    inexact += used[i] & ((float)values[i] != values[i]);
  }
  if (inexact) *narrow = 0;
  return non_zeros;
}

// The same for the columns that were read as non-zeros, which it counts by row.
static int64_t survey_entries(pb_packer *packer, int matrix, const int32_t *used, int64_t *narrow) {
  const pb_design_rows *rows = packer->rows;
  const int32_t *column_of = packer->design->matrices[matrix].column_of;
  int64_t entries = 0;
  int inexact = 0;
  for (int64_t i = 0; i < rows->count; i++) {
    int32_t count = 0;
    for (const pb_sparse_rows *s = rows->sparse; used[i] && s < rows->sparse + rows->sparse_count;
         s++) {
      for (const pb_nonzero *e = s->entries + s->starts[i]; e < s->entries + s->starts[i + 1];
           e++) {
        const int is_taken = column_of[e->column] != 0;
        count += is_taken;
        inexact |= is_taken & ((float)e->value != e->value);
      }
    }
    entries += packer->read_counts[matrix][i] = count;
  }
  if (inexact) *narrow = 0;
  return entries;
}

static void plan_panel(pb_packer *packer, int matrix, const int32_t *used) {
  const pb_design_rows *rows = packer->rows;
  pb_panel *panel = &packer->header.panels[matrix];
  bool *is_dense = packer->is_dense[matrix];
  *panel = (pb_panel){.narrow = 1, .narrow_sparse = 1};
  int64_t entries =
      packer->read_counts[matrix] ? survey_entries(packer, matrix, used, &panel->narrow_sparse) : 0;
  for (int64_t column = 0; column < packer->design->matrices[matrix].column_count; column++) {
    if (!rows->columns[matrix][column]) continue;
    int64_t narrow = 1;
    const int64_t non_zeros =
        survey_column(rows->columns[matrix][column], used, rows->count, &narrow);
    is_dense[column] = column == 0 || non_zeros * PB_SPARSE_COST > packer->header.rows;
    panel->dense_count += is_dense[column];
    entries += is_dense[column] ? 0 : non_zeros;
    *(is_dense[column] ? &panel->narrow : &panel->narrow_sparse) &= narrow;
  }
  panel->narrow &= panel->narrow_sparse;
  reserve_panel(&packer->header, panel, entries);
}

// A counting sort, which keeps the file's order within a cell.
static void sort_by_cell(pb_packer *packer) {
  const pb_design_rows *rows = packer->rows;
  const int cells = pb_cell_count(packer->design);
  int32_t *starts = memset(packer->cell_starts, 0, (cells + 1) * sizeof(int32_t));
  for (int64_t i = 0; i < rows->count; i++) {
    if (rows->cell[i] != PB_ROW_DROPPED) starts[rows->cell[i] + 1]++;
  }
  for (int cell = 0; cell < cells; cell++) starts[cell + 1] += starts[cell];
  memcpy(packer->cursors, starts, cells * sizeof(int32_t));
  for (int64_t i = 0; i < rows->count; i++) {
    if (rows->cell[i] != PB_ROW_DROPPED)
      packer->order[packer->cursors[rows->cell[i]]++] = (uint16_t)i;
  }
  packer->header.rows = starts[cells];
}

int64_t pb_plan_block(pb_packer *packer, const pb_design_rows *rows) {
  pb_block *header = &packer->header;
  packer->rows = rows;
  header->index = rows->first_row / PB_BLOCK_ROWS;
  sort_by_cell(packer);
  reserve_rows(header, packer->design);
  int32_t used[PB_BLOCK_ROWS] = {0};
  for (int64_t i = 0; i < rows->count; i++) used[i] = rows->cell[i] != PB_ROW_DROPPED;
  for (int matrix = 0; matrix < packer->design->matrix_count; matrix++)
    plan_panel(packer, matrix, used);
  return header->bytes;
}

static void gather(const pb_packer *packer, const double *from, bool narrow, void *array,
                   int64_t slot) {
  const int64_t count = packer->header.rows;
  if (narrow) {
    float *to = (float *)array + slot * count;
    for (int64_t i = 0; i < count; i++) to[i] = (float)from[packer->order[i]];
  } else {
    double *to = (double *)array + slot * count;
    for (int64_t i = 0; i < count; i++) to[i] = from[packer->order[i]];
  }
}

static void pack_dense(const pb_packer *packer, int matrix, pb_block *block) {
  const pb_panel *panel = &block->panels[matrix];
  int64_t slot = 0;
  for (int64_t column = 0; slot < panel->dense_count; column++) {
    if (!packer->is_dense[matrix][column]) continue;
    BLOCK_ARRAY(int32_t, block, panel->dense_columns)[slot] = (int32_t)column;
    gather(packer, packer->rows->columns[matrix][column], panel->narrow,
           BLOCK_ARRAY(char, block, panel->dense), slot++);
  }
}

// Sets each row's start, and points its cursor there.
PB_CLONED static void start_sparse_rows(pb_packer *packer, int matrix, int32_t *starts) {
  const pb_design_rows *rows = packer->rows;
  const int64_t count = rows->count;
  int32_t *restrict cursors = memset(packer->cursors, 0, sizeof packer->cursors);
  if (packer->read_counts[matrix])
    memcpy(cursors, packer->read_counts[matrix], sizeof packer->cursors);
  for (int64_t column = 0; column < packer->design->matrices[matrix].column_count; column++) {
    const double *values = rows->columns[matrix][column];
    if (!values || packer->is_dense[matrix][column]) continue;
    for (int64_t i = 0; i < count; i++) cursors[i] += values[i] != 0;
  }
  starts[0] = 0;
  for (int64_t row = 0; row < packer->header.rows; row++) {
    starts[row + 1] = starts[row] + cursors[packer->order[row]];
    cursors[packer->order[row]] = starts[row];
  }
}

static inline void put_entry(pb_block *block, const pb_panel *panel, int64_t at, pb_nonzero entry) {
  BLOCK_ARRAY(int32_t, block, panel->sparse_columns)[at] = entry.column;
  if (panel->narrow_sparse) {
    BLOCK_ARRAY(float, block, panel->sparse)[at] = (float)entry.value;
  } else {
    BLOCK_ARRAY(double, block, panel->sparse)[at] = entry.value;
  }
}

// Merges a row's entries from `rows->sparse` with those that it has already.
static void merge_row(pb_packer *packer, int matrix, pb_block *block, int64_t row) {
  const pb_panel panel = block->panels[matrix];
  const pb_design_rows *rows = packer->rows;
  const int32_t *column_of = packer->design->matrices[matrix].column_of;
  const int64_t i = packer->order[row];
  const int64_t start = BLOCK_ARRAY(int32_t, block, panel.row_starts)[row];
  pb_nonzero *entries = packer->row;
  int64_t count = 0;
  for (int64_t at = start; at < packer->cursors[i]; at++) {
    entries[count++] = (pb_nonzero){BLOCK_ARRAY(int32_t, block, panel.sparse_columns)[at],
                                    pb_panel_value(block, &panel, panel.sparse, at)};
  }
  for (const pb_sparse_rows *s = rows->sparse; s < rows->sparse + rows->sparse_count; s++) {
    const pb_nonzero *end = s->entries + s->starts[i + 1];
    for (const pb_nonzero *e = s->entries + s->starts[i]; e < end; e++) {
      const int32_t column = column_of[e->column];
      entries[count] = (pb_nonzero){column, e->value};
      count += column != 0;
    }
  }
  pb_sort_nonzeros(entries, count, entries + count);
  for (int64_t k = 0; k < count; k++) put_entry(block, &panel, start + k, entries[k]);
}

static void pack_sparse(pb_packer *packer, int matrix, pb_block *block) {
  const pb_panel *panel = &block->panels[matrix];
  const pb_design_rows *rows = packer->rows;
  start_sparse_rows(packer, matrix, BLOCK_ARRAY(int32_t, block, panel->row_starts));
  for (int64_t column = 0; column < packer->design->matrices[matrix].column_count; column++) {
    const double *values = rows->columns[matrix][column];
    if (!values || packer->is_dense[matrix][column]) continue;
    for (int64_t i = 0; i < rows->count; i++) {
      if (values[i] == 0 || rows->cell[i] == PB_ROW_DROPPED) continue;
      put_entry(block, panel, packer->cursors[i]++, (pb_nonzero){(int32_t)column, values[i]});
    }
  }
  for (int64_t row = 0; packer->read_counts[matrix] && row < block->rows; row++)
    merge_row(packer, matrix, block, row);
}

void pb_pack_block(pb_packer *packer, pb_block *block) {
  *block = packer->header;
  memcpy(BLOCK_ARRAY(char, block, block->cell_starts), packer->cell_starts,
         (pb_cell_count(packer->design) + 1) * sizeof(int32_t));
  for (int field = 0; field < PB_FIELDS; field++) {
    if (!block->fields[field]) continue;
    gather(packer, packer->rows->fields[field], false,
           BLOCK_ARRAY(char, block, block->fields[field]), 0);
  }
  memcpy(BLOCK_ARRAY(char, block, block->positions), packer->order, block->rows * sizeof(uint16_t));
  for (int64_t outcome = 0; outcome < packer->design->response_count; outcome++) {
    gather(packer, packer->rows->outcomes[outcome], false,
           BLOCK_ARRAY(char, block, block->outcomes), outcome);
  }
  for (int matrix = 0; matrix < packer->design->matrix_count; matrix++) {
    pack_dense(packer, matrix, block);
    pack_sparse(packer, matrix, block);
  }
}

void pb_unpack_row(const pb_block *block, int matrix, int64_t columns, int64_t row, double *out) {
  const pb_panel *panel = &block->panels[matrix];
  const int32_t *dense = PB_BLOCK_ARRAY(int32_t, block, panel->dense_columns);
  const int32_t *sparse = PB_BLOCK_ARRAY(int32_t, block, panel->sparse_columns);
  const int32_t *starts = PB_BLOCK_ARRAY(int32_t, block, panel->row_starts);
  memset(out, 0, columns * sizeof *out);
  for (int64_t slot = 0; slot < panel->dense_count; slot++)
    out[dense[slot]] = pb_panel_value(block, panel, panel->dense, slot * block->rows + row);
  for (int32_t at = starts[row]; at < starts[row + 1]; at++)
    out[sparse[at]] = pb_panel_value(block, panel, panel->sparse, at);
}
