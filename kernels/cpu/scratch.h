// The memory that the CPU's passes work in.
#ifndef PB_CPU_SCRATCH_H
#define PB_CPU_SCRATCH_H

#include "kernels/cpu/tile.h"
#include "kernels/cpu/weigher.h"
#include "kernels/math/penalised_rows.h"
#include "kernels/math/slope_rows.h"

enum {
  PB_STRIP_ROWS = 48,
  PB_STRIP_BLOCKS = 2,  // prepared at a time, for each thread
  // With so many columns that their lanes cannot stay in the second-level cache, a pass keeps a
  // span of rows there instead, and takes the sparse products by column.
  PB_MOST_NEAR_COLUMNS = 2048,
  PB_SPAN_ROWS = 18 * PB_STRIP_ROWS,
};

// One thread's.
typedef struct pb_scratch {
  pb_weigher *weigher;

  // For a tile of rows in double.
  pb_tile tiles[PB_USES];  // by matrix
  pb_evaluation *evaluation;
  pb_tilt_slopes *tilt_slopes;
  pb_vector_f64 *terms;
  pb_vector_f64 *values;
  pb_vector_f64 *projections;  // [means]

  // For a strip or a span of rows in float.
  pb_lanes *draws;      // [row]
  pb_lanes *cells;      // [row][slot]
  pb_lanes *fit_lines;  // [stage][PB_FIT_LINES][row]
  pb_exposure_f32 *exposures;
  pb_workings_f32 *workings;

  // Where PB_PASS_EXITS writes a block's weights: [band][band_rows][PB_BAND]. The caller sets them.
  float *bands;
  int64_t band_rows;
} pb_scratch;

typedef struct pb_column_entry {
  int32_t row;  // in its span
  float value;
} pb_column_entry;

// A column's entries in one span, which begin where the run before it ends.
typedef struct pb_column_run {
  int32_t column, end;
} pb_column_run;

// Between the cells of neighbouring rows. It is odd, so that one slot's use all the cache's sets.
static inline int64_t pb_cell_pitch(int64_t slots) {
  return slots | 1;
}

typedef struct pb_strip_matrix {
  int64_t dense_count;
  int32_t *dense_columns;
  float *dense;         // [strip][dense_count][PB_STRIP_ROWS]; a cell starts a new strip
  int32_t *row_starts;  // [rows + 1], into the next two
  int32_t *sparse_columns;
  float *sparse;

  // The same entries, with each span's sorted by column; or NULL.
  pb_column_entry *entries;
  pb_column_run *runs;
  int32_t *span_runs;  // [spans + 1]: each one's first; a cell starts a new span
  int32_t *cursors;    // [columns], zero between sorts
} pb_strip_matrix;

// A block made ready for the float passes: rounded, cut into strips that stay in the first-level
// cache, and anchored at the full-sample fit. All replicates then share it.
typedef struct pb_strips {
  const pb_block *block;
  pb_strip_matrix matrices[PB_USES];
  int64_t rows_at_once;  // a strip or a span
  pb_unit *units;        // [rows]
  int64_t anchor_size;   // of the largest recipe
  float *anchors;        // [cell][the cell's jobs][the cell's rows][anchor_size]
  int64_t group_jobs;    // the most jobs that one subgroup has
} pb_strips;

// The anchor of a block's `row`, which is in `cell`, for the job that is number `place` among those
// of its subgroup.
static inline float *pb_anchor_of(const pb_strips *strips, int cell, int64_t place, int64_t row) {
  const int64_t start = pb_cell_start(strips->block, cell);
  const int64_t rows = pb_cell_start(strips->block, cell + 1) - start;
  return strips->anchors +
         (start * strips->group_jobs + place * rows + row - start) * strips->anchor_size;
}

// For any block. Check the arena afterwards.
void pb_scratch_allocate(pb_scratch *scratch, const pb_pass *pass, int variant, pb_arena *arena);
void pb_strips_allocate(pb_strips *strips, const pb_pass *pass, pb_arena *arena);

#endif
