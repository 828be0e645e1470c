#include <omp.h>

#include "host/cohort/resampling.h"
#include "host/effect/wave.h"
#include "kernels/base/status.h"
#include "kernels/cpu/vector_kernels.h"

static void draw_ranges(pb_wave *wave) {
  pb_resampling *resampling = &wave->pass.resampling;
  const int64_t ranges = pb_divide_up(resampling->table_rows, PB_RANGE_ROWS);
  uint16_t *draws = PB_NEW(&wave->arena, uint16_t, resampling->lanes * ranges);
  if (!draws) return;
#pragma omp parallel for num_threads(wave->analysis->cohort.budget.threads)
  for (int64_t lane = 0; lane < resampling->lanes; lane++) {
    pb_split_draws(resampling->seed, resampling->table_rows, wave->first + lane, 0, ranges,
                   draws + lane * ranges);
  }
  resampling->draws = draws;
  resampling->first_replicate = wave->first;
  resampling->replicate_count = resampling->lanes;
  resampling->range_count = ranges;
}

// [tile][rare rows]
static const pb_lanes *weigh_rare_rows(pb_wave *wave, const pb_rare_rows *rare,
                                       pb_weigher *weighers) {
  const int64_t tiles = wave->pass.resampling.lanes / PB_LANES;
  pb_lanes *weights = PB_NEW(&wave->arena, pb_lanes, tiles * rare->count);
  if (!weights || rare->count == 0) return (const pb_lanes *)weights;
#pragma omp parallel for num_threads(wave->analysis->cohort.budget.threads)
  for (int64_t tile = 0; tile < tiles; tile++) {
    pb_weigher *weigher = &weighers[omp_get_thread_num()];
    pb_weigher_start(weigher, &wave->pass.resampling, tile);
    pb_choose_kernels(0).weigh(weigher, rare->table_rows, rare->count,
                               weights + tile * rare->count);
  }
  return (const pb_lanes *)weights;
}

// A small share of what is allowed, for the most sensitive outcome that uses the fit.
static double negligible_doubt(const pb_analysis *analysis, const pb_fit *fit, int model) {
  double sensitivity = 0;
  for (const pb_study *study = analysis->studies; study < analysis->studies + analysis->study_count;
       study++) {
    if (study->full->fits[model] == fit)
      sensitivity = fmax(sensitivity, study->sensitivities[model]);
  }
  return PB_MOST_DOUBT / 5 / sensitivity;
}

// [count]
static pb_refit *new_refits(pb_wave *wave, const pb_study *study, int model, pb_weigher *weighers) {
  const pb_fit *fit = study->full->fits[model];
  const pb_rare_rows *rare = &study->rare[model];
  const int64_t columns = fit->basis->columns;
  const pb_lanes *weights = weigh_rare_rows(wave, rare, weighers);
  pb_refit *refits = PB_NEW(&wave->arena, pb_refit, wave->count);
  // Laid out by pair, so that the pages of pairs that no replicate reaches are never touched.
  const int64_t pair_stride = wave->count * 2 * columns;
  double *vectors = PB_NEW(&wave->arena, double, (PB_MOST_REFIT_PASSES + 1) * pair_stride);
  if (wave->arena.failed) return NULL;
  const double negligible = negligible_doubt(wave->analysis, fit, model);
  for (int64_t i = 0; i < wave->count; i++) {
    double *own = vectors + i * 2 * columns;
    refits[i] = (pb_refit){fit,
                           rare,
                           weights[i / PB_LANES * rare->count] + i % PB_LANES,
                           .offset = own,
                           .step = own + columns,
                           .negligible_doubt = negligible,
                           .pairs = own + pair_stride,
                           .pair_stride = pair_stride};
  }
  return refits;
}

static void start_study(pb_wave *wave, int64_t index, pb_weigher *weighers) {
  const pb_study *study = &wave->analysis->studies[index];
  for (int model = 0; model < PB_JOB_MODELS; model++) {
    if (!pb_is_refitted(wave->analysis, model)) continue;
    const bool is_owned = pb_case_owns(study->full, model);
    pb_refit *refits = is_owned ? new_refits(wave, study, model, weighers) : NULL;
    for (int64_t i = 0; !wave->arena.failed && i < wave->count; i++) {
      pb_trial *trial = pb_wave_trial(wave, wave->first + i, index);
      if (is_owned) {
        trial->refits[model] = &refits[i];
      } else {
        trial->refits[model] =
            model == PB_PROPENSITY_MODEL ? trial[-1].refits[model] : trial->refits[model - 1];
      }
    }
  }
}

pb_status pb_start_wave(pb_wave *wave, pb_error *error) {
  const pb_analysis *analysis = wave->analysis;
  const int64_t lanes = pb_round_up(wave->count, PB_LANES);
  pb_arena *arena = &wave->arena;
  wave->trials = PB_NEW(arena, pb_trial, wave->count * analysis->study_count);
  wave->quads = PB_NEW(arena, uint32_t, lanes / PB_QUAD);
  wave->jobs = PB_NEW(arena, pb_job, analysis->study_count);
  wave->job_studies = PB_NEW(arena, int64_t, analysis->study_count);
  pb_weigher *weighers = PB_NEW(arena, pb_weigher, analysis->cohort.budget.threads);
  if (arena->failed) return PB_OUT_OF_MEMORY(error);

  for (int64_t quad = 0; quad < lanes / PB_QUAD; quad++)
    wave->quads[quad] = (uint32_t)(wave->first / PB_QUAD + quad);
  wave->pass = pb_cohort_pass(&analysis->cohort, PB_PASS_SCORES, analysis->bases);
  wave->pass.jobs = wave->jobs;
  wave->pass.resampling =
      (pb_resampling){analysis->result->bootstrap.scheme, analysis->options->seed,
                      analysis->cohort.design->rows, lanes, .quads = wave->quads};
  if (wave->pass.resampling.scheme == PB_MULTINOMIAL) draw_ranges(wave);
  for (int64_t index = 0; !arena->failed && index < analysis->study_count; index++)
    start_study(wave, index, weighers);
  return arena->failed ? PB_OUT_OF_MEMORY(error) : PB_OK;
}
