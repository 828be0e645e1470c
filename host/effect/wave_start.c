#include <omp.h>

#include "host/effect/wave.h"
#include "kernels/base/status.h"
#include "kernels/cpu/vector_kernels.h"

// A replicate's cut is nearly always within this many log odds of the full sample's, over the root
// of the number of independent rows in the smaller arm.
static const double CUT_REACH = 10;

// [replicate][the rare rows' units]
static const float *weigh_rare_rows(pb_wave *wave, const pb_rare_rows *rare, pb_weigher *weighers) {
  const int64_t lanes = wave->pass.resampling.lanes;
  float *draws = PB_NEW(&wave->arena, float, lanes * rare->count);
  if (!draws || rare->count == 0) return draws;
#pragma omp parallel for num_threads(wave->analysis->cohort.budget.threads)
  for (int64_t tile = 0; tile < lanes / PB_LANES; tile++) {
    pb_weigher *weigher = &weighers[omp_get_thread_num()];
    pb_weigher_start(weigher, &wave->pass.resampling, tile);
    for (int64_t first = 0; first < rare->count; first += PB_STRIP_ROWS) {
      pb_lanes strip[PB_STRIP_ROWS];
      const int64_t count = pb_min(PB_STRIP_ROWS, rare->count - first);
      pb_choose_kernels(0).weigh(weigher, rare->units + first, count, strip);
      for (int lane = 0; lane < PB_LANES; lane++) {
        float *to = draws + (tile * PB_LANES + lane) * rare->count + first;
        for (int64_t i = 0; i < count; i++) to[i] = strip[i][lane];
      }
    }
  }
  return draws;
}

// What the studies that use a fit ask of its refits. A small share of the doubt that is allowed is
// negligible, for the most sensitive of them.
static void set_demands(const pb_analysis *analysis, const pb_study *owner, int model,
                        pb_refit *refit) {
  double sensitivity = 0;
  for (const pb_study *study = owner;
       study < analysis->studies + analysis->study_count && study->leader == owner->leader;
       study++) {
    if (study->full->fits[model] != refit->fit) continue;
    sensitivity = fmax(sensitivity, study->sensitivities[model]);
    refit->must_be_still |= pb_jumps_with(study, model);
  }
  refit->negligible_doubt = PB_MOST_DOUBT / (refit->fit->penalty ? 1 : 5) / sensitivity;
  double units = pb_fit_information(refit->fit);
  if (owner->tally.clusters > 0) units = fmin(units, (double)owner->tally.clusters);
  refit->least_misfit = units > 0 ? sqrt(pb_fit_rank(refit->fit) / units) : 1;
}

// [count]
static pb_refit *new_refits(pb_wave *wave, const pb_study *study, int model, pb_weigher *weighers) {
  pb_refit like = {study->full->fits[model], .rare = &study->rare[model]};
  const int64_t columns = like.fit->basis->columns;
  const float *draws = weigh_rare_rows(wave, like.rare, weighers);
  pb_refit *refits = PB_NEW(&wave->arena, pb_refit, wave->count);
  // Laid out by pair, so that the pages of pairs that no replicate reaches are never touched.
  like.pair_stride = wave->count * 2 * columns;
  const int pairs = like.fit->penalty ? 0 : PB_MOST_REFIT_PASSES;
  double *vectors = PB_NEW(&wave->arena, double, (pairs + 1) * like.pair_stride);
  pb_lasso *lassos = like.fit->penalty ? pb_lassos_new(like.fit, wave->count, &wave->arena) : NULL;
  if (wave->arena.failed) return NULL;
  set_demands(wave->analysis, study, model, &like);
  for (int64_t i = 0; i < wave->count; i++) {
    refits[i] = like;
    refits[i].rare_draws = draws + i * like.rare->count;
    refits[i].offset = vectors + i * 2 * columns;
    refits[i].step = refits[i].offset + columns;
    refits[i].pairs = refits[i].offset + like.pair_stride;
    refits[i].lasso = lassos ? &lassos[i] : NULL;
  }
  return refits;
}

static void start_model(pb_wave *wave, int64_t index, int model, pb_weigher *weighers) {
  const pb_study *study = &wave->analysis->studies[index];
  const int stage = pb_stage_of(model);
  pb_refit *refits = study->full->owns[model] ? new_refits(wave, study, model, weighers) : NULL;
  for (int64_t i = 0; !wave->arena.failed && i < wave->count; i++) {
    pb_trial *trial = pb_wave_trial(wave, wave->first + i, index);
    if (!refits) {
      trial->refits[model] =
          stage <= PB_SCORE_STAGE ? trial[-1].refits[model] : trial->refits[model - 1];
      continue;
    }
    trial->refits[model] = &refits[i];
    for (int earlier = 0; earlier < stage; earlier++) {
      if (pb_is_upstream(&study->job.recipe, earlier, stage))
        refits[i].upstream[earlier] = trial->refits[earlier];
    }
    if (refits[i].lasso) pb_lasso_refit_reset(&refits[i]);
  }
}

static void start_cuts(pb_wave *wave, int64_t index) {
  const pb_study *study = &wave->analysis->studies[index];
  double units = fmin(pb_effective_rows(study->tally.arms[PB_CONTROL].plain),
                      pb_effective_rows(study->tally.arms[PB_TREATED].plain));
  if (study->tally.clusters > 0) units = fmin(units, 4 * (double)study->tally.clusters);
  pb_cuts like = {study->strata->count - 1, .points = PB_CUT_POINTS};
  for (int cut = 0; cut < like.count; cut++) {
    like.low[cut] = study->strata->cuts[cut] - CUT_REACH / sqrt(units);
    like.high[cut] = study->strata->cuts[cut] + CUT_REACH / sqrt(units);
  }
  pb_cuts *cuts = PB_NEW(&wave->arena, pb_cuts, wave->count);
  for (int64_t i = 0; cuts && i < wave->count; i++) {
    cuts[i] = like;
    pb_wave_trial(wave, wave->first + i, index)->cuts = &cuts[i];
  }
}

pb_status pb_start_wave(pb_wave *wave, pb_error *error) {
  const pb_analysis *analysis = wave->analysis;
  const int threads = analysis->cohort.budget.threads;
  pb_arena *arena = &wave->arena;
  wave->trials = PB_NEW(arena, pb_trial, wave->count * analysis->study_count);
  wave->means = PB_NEW(arena, double, wave->count * analysis->mean_count);
  wave->jobs = PB_NEW(arena, pb_job, analysis->study_count);
  wave->job_studies = PB_NEW(arena, int64_t, analysis->study_count);
  wave->pass = pb_analysis_pass(analysis, PB_PASS_SCORES);
  wave->pass.jobs = wave->jobs;
  wave->pass.resampling = pb_draw_replicates(&wave->sampler, wave->first,
                                             pb_round_up(wave->count, PB_LANES), threads, arena);
  wave->quads = PB_NEW(arena, uint32_t, wave->pass.resampling.lanes / PB_QUAD);
  pb_weigher *weighers = PB_NEW(arena, pb_weigher, threads);
  for (int64_t index = 0; !arena->failed && index < analysis->study_count; index++) {
    const pb_study *study = &analysis->studies[index];
    for (int model = 0; model < PB_OUTCOME_STAGE + wave->pass.arms; model++) {
      if (study->refitted.at[pb_stage_of(model)]) start_model(wave, index, model, weighers);
    }
    if (study->strata) start_cuts(wave, index);
  }
  wave->pass.resampling.quads = wave->quads;
  // The only fold is the full sample.
  wave->pass.resampling.folds = wave->pass.resampling.holds_out = wave->probe != NULL;
  return arena->failed ? PB_OUT_OF_MEMORY(error) : PB_OK;
}
