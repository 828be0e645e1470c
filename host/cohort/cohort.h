// A design's blocks together with the back end that runs passes over them.
#ifndef PB_COHORT_COHORT_H
#define PB_COHORT_COHORT_H

#include "host/cohort/store.h"
#include "kernels/backend.h"

// How the memory cap is shared out; see host/effect/budget.h.
typedef struct pb_budget {
  int threads;
  int64_t batch_blocks;
  int64_t keep_bytes;   // for blocks that stay in memory
  int64_t wave_bytes;   // for the replicates under way
  int64_t row_values;   // that one row pass may return
  int64_t event_bytes;  // for the work on the bins of event times
} pb_budget;

typedef struct pb_opened {
  const pb_backend *backend;
  pb_device *device;
} pb_opened;

typedef struct pb_cohort {
  const pb_options *options;
  pb_design *design;
  pb_budget budget;
  pb_store *store;
  pb_census census;   // there once the table has been read: after the first pass at the latest
  int64_t rows_used;  // likewise: by some outcome, each counted as its frequency
  pb_opened cpu;
  pb_opened gpu;  // zero when the passes run on the CPU
  int gpu_index;
  bool sums_on_gpu;  // some of each sum comes from a GPU, if only from another member's
  // A small share of the blocks, on which a fit can find a good start. 0 if there are too few.
  int64_t pilot_blocks;
  struct pb_checkpoint *checkpoint;  // given to `tend` between batches; or NULL
  pb_status (*tend)(struct pb_checkpoint *checkpoint, pb_error *error);

  // Each pass moves the stage's progress from `progress` to `progress_goal`.
  const char *stage;
  double progress;
  double progress_goal;
} pb_cohort;

static inline const pb_opened *pb_cohort_runner(const pb_cohort *cohort) {
  return cohort->gpu.device ? &cohort->gpu : &cohort->cpu;
}

// The host memory that the CUDA libraries may take for themselves.
#define PB_CUDA_HOST_BYTES (INT64_C(1) << 30)

// How many dense columns would take as much room as a row of the matrix may in a block.
static inline int64_t pb_stored_width(const pb_design *design, int matrix) {
  const pb_matrix *own = &design->matrices[matrix];
  return own->most_dense + 2 * own->most_entries / pb_max(1, pb_min(design->rows, PB_BLOCK_ROWS));
}

// --device cuda, or --device auto with a job that is large enough and memory for CUDA.
bool pb_wants_gpu(const pb_design *design, const pb_options *options);

// Opens the device while it reads the table. `cuda` is the back end for --device cuda, or NULL to
// load the module. Close the cohort even after a failure.
pb_status pb_cohort_open(pb_cohort *cohort, pb_design *design, const pb_options *options,
                         const pb_budget *budget, const pb_backend *cuda, pb_error *error);
void pb_cohort_close(pb_cohort *cohort);

// A pass over this cohort's designs, with no jobs yet.
pb_pass pb_cohort_pass(const pb_cohort *cohort, pb_pass_kind kind, const pb_basis *bases);

// Sees one batch, after any pass has taken it.
typedef void pb_visitor_function(void *context, const pb_block *const *blocks, int64_t count);

// What goes through the cohort. Any part may be left out.
typedef struct pb_sweep_plan {
  const pb_pass *pass;
  const pb_pass *shadow;  // the CPU runs it on each batch while the device works
  pb_visitor_function *visit;
  void *context;
  bool is_pilot;  // only the first `pilot_blocks`
} pb_sweep_plan;

// The totals are those of all the members' rows. A visitor sees only this member's.
pb_status pb_cohort_sweep(pb_cohort *cohort, const pb_sweep_plan *plan, pb_error *error);

static inline pb_status pb_cohort_run(pb_cohort *cohort, const pb_pass *pass, pb_error *error) {
  const pb_sweep_plan plan = {pass, NULL, NULL, NULL, false};
  return pb_cohort_sweep(cohort, &plan, error);
}

#endif
