#include "host/effect/budget.h"

#include <inttypes.h>

#include "host/cohort/pack.h"
#include "host/effect/estimators.h"
#include "host/fit/refit.h"
#include "host/system/machine.h"
#include "kernels/base/status.h"
#include "kernels/cpu/strips.h"

static const int64_t MEBIBYTE = 1 << 20;
static const int64_t PROGRAM_BYTES = 32 * (1 << 20);  // code and libraries
static const int64_t GPU_BATCH_BYTES = 1 << 29;
static const int64_t WORTH_ANNOUNCING = 20000000;  // cells

static int64_t columns_of(const pb_design *design, int use) {
  return design->matrices[design->matrix_of[use]].column_count;
}

static int64_t widest(const pb_design *design) {
  return pb_max(columns_of(design, PB_SCORE), columns_of(design, PB_OWN));
}

int64_t pb_replicate_bytes(const pb_design *design) {
  const int64_t vectors = 2 * PB_MOST_REFIT_PASSES + 4;  // pairs, offset, step and totals
  const int64_t model_bytes = vectors * widest(design) * 8 + (int64_t)sizeof(pb_refit);
  return design->outcome_count * PB_JOB_MODELS * model_bytes + design->rows / PB_RANGE_ROWS * 2;
}

int64_t pb_case_bytes(const pb_design *design) {
  const int64_t squares = 2 * PB_JOB_MODELS + 2 * PB_ARMS;  // factors and totals
  return (squares * widest(design) + 32) * widest(design) * 8;
}

// Everything but the blocks that are kept, the rare rows and the waves.
static int64_t fixed_bytes(const pb_design *design, const pb_options *options,
                           const pb_budget *budget) {
  const int64_t columns = widest(design);
  const int64_t rows = pb_min(design->rows, PB_BLOCK_ROWS);
  const int64_t outcomes = design->outcome_count;
  const int64_t tile = design->matrix_count * columns * (PB_TILE_ROWS * 28 + columns * 8);
  const int64_t strips =
      PB_STRIP_BLOCKS * rows *
      (design->matrix_count * columns * 4 + outcomes * (int64_t)sizeof(pb_anchor));
  const int64_t partials =
      pb_max(4 * columns * columns * 8, outcomes * 4 * (columns + PB_TERMS) * PB_LANES * 4);
  const int64_t thread = tile + strips + partials + 2 * MEBIBYTE;
  const int64_t results = (options->replicates + 64) * outcomes * PB_MOST_CONTRASTS * 8;
  const int64_t fits =
      outcomes * (2 * pb_case_bytes(design) + (int64_t)PB_ARMS * PB_SCORE_BINS * 8);
  return PROGRAM_BYTES + budget->threads * thread + results + fits +
         budget->batch_blocks * pb_largest_block_bytes(design) +
         pb_design_memory(design, budget->threads, budget->batch_blocks * PB_BLOCK_ROWS);
}

static int64_t choose_batch(const pb_design *design, const pb_options *options, int64_t cap,
                            int threads) {
  const int64_t block_bytes = pb_largest_block_bytes(design);
  const int64_t wanted =
      pb_wants_gpu(design, options) ? pb_min(128, GPU_BATCH_BYTES / block_bytes) : 4L * threads;
  const int64_t affordable = pb_max(threads, pb_min(wanted, cap / 16 / block_bytes));
  return pb_max(1, pb_min(affordable, pb_block_count(design)));
}

static void announce(const pb_design *design, const pb_options *options, int64_t cap,
                     int64_t working, const pb_budget *budget) {
  if (design->rows * widest(design) < WORTH_ANNOUNCING) return;
  const int64_t cohort_bytes = pb_block_count(design) * pb_largest_block_bytes(design);
  char sentence[256];
  (void)snprintf(sentence, sizeof sentence,
                 "%" PRId64 " rows and %" PRId64 " columns need at most %" PRId64 " of the %" PRId64
                 " MiB allowed%s",
                 design->rows, widest(design),
                 (working + pb_min(cohort_bytes, budget->keep_bytes)) / MEBIBYTE, cap / MEBIBYTE,
                 cohort_bytes > budget->keep_bytes
                     ? "; rows that do not fit are read again in each pass"
                     : "");
  pb_report_progress(options, sentence, -1);
}

pb_status pb_plan_budget(const pb_design *design, const pb_options *options, int64_t cap,
                         pb_budget *budget, pb_error *error) {
  const int64_t replicate_bytes = options->replicates ? pb_replicate_bytes(design) : 0;
  const int64_t least_wave = PB_LANES * replicate_bytes;
  int64_t fixed = 0;
  for (budget->threads = pb_threads_allowed(options);; budget->threads--) {
    budget->batch_blocks = choose_batch(design, options, cap, budget->threads);
    if (fixed_bytes(design, options, budget) + least_wave > cap)
      budget->batch_blocks = budget->threads;
    fixed = fixed_bytes(design, options, budget);
    if (fixed + least_wave <= cap) break;
    if (budget->threads > 1) continue;
    return PB_FAIL(error, PB_NO_RESOURCE,
                   "this job needs at least %" PRId64 " MiB of memory and may use %" PRId64
                   " MiB. Raise --memory, or use fewer terms or outcomes",
                   pb_divide_up(fixed + least_wave, MEBIBYTE), cap / MEBIBYTE);
  }
  const int64_t spare = cap - fixed - least_wave;
  const int64_t wave_replicates =
      pb_min(pb_round_up(options->replicates, PB_LANES), PB_MOST_WAVE_REPLICATES);
  const int64_t models = options->replicates ? 2 * design->outcome_count + 1 : 0;
  const int64_t rare_entries = models * pb_rare_entry_limit(design->rows, widest(design));
  const int64_t rare_bytes = pb_min(rare_entries * 32, spare / 8);
  const int64_t wanted = wave_replicates * replicate_bytes + pb_min(rare_entries * 64, spare / 16);
  budget->wave_bytes = pb_max(least_wave, pb_min(wanted, least_wave + spare / 2));
  const int64_t staging = 2 * budget->batch_blocks * pb_largest_block_bytes(design);
  const int64_t cuda_bytes = pb_wants_gpu(design, options) ? PB_CUDA_HOST_BYTES + staging : 0;
  const int64_t working = pb_min(cap, fixed + rare_bytes + budget->wave_bytes + cuda_bytes);
  budget->keep_bytes = cap - working;
  announce(design, options, cap, working, budget);
  return PB_OK;
}
