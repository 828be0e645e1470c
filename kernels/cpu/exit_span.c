#include "kernels/cpu/exit_span.h"

#include <sys/mman.h>

#include "kernels/base/clones.h"

// A run is summed in float, so it is kept short. Its rows are asked for well before they are added.
enum { LONGEST_RUN = 128, ROWS_AHEAD = 24 };

// One exit job's rows in the span.
typedef struct pb_exit_list {
  int32_t *bins;     // by row; once sorted, by run
  int32_t *ends;     // [bin_count], for the sort
  int32_t *order;    // the rows that have a bin, by bin
  uint8_t *lengths;  // by run
  int64_t run_count;
} list;

// A band is read at random, and small pages would miss the TLB at most rows.
static float *new_bands(int64_t cells, pb_arena *arena) {
  enum { PAGE_CELLS = (2 << 20) / sizeof(float) };
  float *bands = PB_NEW(arena, float, cells + PAGE_CELLS);
  if (!bands) return NULL;
  bands += PAGE_CELLS - (uintptr_t)bands / sizeof(float) % PAGE_CELLS;
  (void)madvise(bands, cells * sizeof(float), MADV_HUGEPAGE);
  return bands;
}

void pb_exit_span_open(pb_exit_span *span, const pb_pass *pass, int threads, pb_arena *arena) {
  const int64_t rows = pb_span_rows(pass->resampling.table_rows);
  *span =
      (pb_exit_span){pass, threads, rows, .bands = new_bands(pass->bands * rows * PB_BAND, arena),
                     .lists = PB_NEW(arena, list, pass->exit_job_count)};
  for (int64_t k = 0; span->lists && k < pass->exit_job_count; k++) {
    span->lists[k] =
        (list){PB_NEW(arena, int32_t, rows), PB_NEW(arena, int32_t, pass->exit_jobs[k].bin_count),
               PB_NEW(arena, int32_t, rows + ROWS_AHEAD), PB_NEW(arena, uint8_t, rows), 0};
  }
#pragma omp parallel for num_threads(threads)
  for (int64_t task = 0; task < pass->exit_job_count * pass->bands; task++) {
    const pb_exit_job *job = &pass->exit_jobs[task / pass->bands];
    const int64_t size = job->bin_count * PB_BAND;
    memset(job->totals + task % pass->bands * size, 0, size * sizeof(double));
  }
}

static void find_bins(const pb_pass *pass, const pb_exit_job *job, const pb_block *block,
                      int32_t *bins) {
  const double *exits = pb_block_outcome(block, job->response);
  for (int64_t row = 0; row < PB_BLOCK_ROWS; row++) bins[row] = PB_NO_BIN;
  for (int arm = 0; arm < pass->arms; arm++) {
    const int cell = pass->jobs[job->job].group * pass->arms + arm;
    const int64_t end = pb_cell_start(block, cell + 1);
    for (int64_t row = pb_cell_start(block, cell); row < end; row++)
      bins[row] = pb_exit_bin(job, arm, exits[row]);
  }
}

void pb_exit_span_take(pb_exit_span *span, const pb_block *const *blocks, int64_t count) {
  const pb_pass *pass = span->pass;
#pragma omp parallel for num_threads(span->threads)
  for (int64_t task = 0; task < pass->exit_job_count * count; task++) {
    find_bins(pass, &pass->exit_jobs[task / count], blocks[task % count],
              span->lists[task / count].bins + (span->blocks + task % count) * PB_BLOCK_ROWS);
  }
  span->blocks += count;
  if (span->blocks * PB_BLOCK_ROWS == span->capacity) pb_exit_span_flush(span);
}

// A counting sort, which keeps the rows' order within a bin.
static void sort_rows(list *self, int32_t rows, int64_t bin_count) {
  int32_t *ends = memset(self->ends, 0, bin_count * sizeof *ends);
  for (int32_t row = 0; row < rows; row++) {
    if (self->bins[row] != PB_NO_BIN) ends[self->bins[row]]++;
  }
  for (int32_t bin = 0, start = 0; bin < bin_count; bin++) {
    const int32_t count = ends[bin];
    ends[bin] = start;
    start += count;
  }
  for (int32_t row = 0; row < rows; row++) {
    if (self->bins[row] != PB_NO_BIN) self->order[ends[self->bins[row]]++] = row;
  }
  self->run_count = 0;
  for (int32_t bin = 0, at = 0; bin < bin_count; bin++) {
    while (at < ends[bin]) {
      self->bins[self->run_count] = bin;
      at += self->lengths[self->run_count++] = (uint8_t)pb_min(ends[bin] - at, LONGEST_RUN);
    }
  }
}

PB_CLONED static void add_runs(const list *self, const float *restrict band,
                               double *restrict totals) {
  const int32_t *row = self->order;
  for (int64_t run = 0; run < self->run_count; run++) {
    float sums[PB_BAND] = {0};
    for (const int32_t *end = row + self->lengths[run]; row < end; row++) {
      __builtin_prefetch(band + (int64_t)row[ROWS_AHEAD] * PB_BAND);
      const float *weights = band + (int64_t)*row * PB_BAND;
#pragma omp simd
      for (int i = 0; i < PB_BAND; i++) sums[i] += weights[i];
    }
    double *to = totals + (int64_t)self->bins[run] * PB_BAND;
#pragma omp simd
    for (int i = 0; i < PB_BAND; i++) to[i] += sums[i];
  }
}

void pb_exit_span_flush(pb_exit_span *span) {
  const pb_pass *pass = span->pass;
  const int64_t jobs = span->blocks > 0 ? pass->exit_job_count : 0;
#pragma omp parallel num_threads(span->threads)
  {
#pragma omp for schedule(dynamic)
    for (int64_t k = 0; k < jobs; k++) {
      sort_rows(&span->lists[k], (int32_t)span->blocks * PB_BLOCK_ROWS,
                pass->exit_jobs[k].bin_count);
    }
#pragma omp for schedule(dynamic)
    for (int64_t task = 0; task < jobs * pass->bands; task++) {
      const pb_exit_job *job = &pass->exit_jobs[task % jobs];
      const int64_t band = task / jobs;
      add_runs(&span->lists[task % jobs], span->bands + band * span->capacity * PB_BAND,
               job->totals + band * job->bin_count * PB_BAND);
    }
  }
  span->blocks = 0;
}
