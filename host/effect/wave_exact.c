#include "host/effect/budget.h"
#include "host/effect/wave.h"
#include "kernels/base/status.h"

enum { MOST_CASES = 64 };

static bool has_converged(const pb_case *self) {
  for (int model = 0; model < PB_JOB_MODELS; model++) {
    if (self->fits[model] && self->fits[model]->state != PB_FIT_CONVERGED) return false;
  }
  return true;
}

// `trials` are indices into the wave's. Each gets a quad of lanes to itself.
static pb_status fit_trials(pb_wave *wave, const int64_t *trials, int64_t count, pb_arena *arena,
                            pb_error *error) {
  pb_analysis *analysis = wave->analysis;
  pb_case cases[MOST_CASES];
  uint32_t quads[MOST_CASES];
  for (int64_t i = 0; i < MOST_CASES; i++) {
    const int64_t replicate = wave->first + trials[i % count] / analysis->study_count;
    quads[i] = (uint32_t)(replicate / PB_QUAD);
    if (i >= count) continue;
    const pb_study *study = &analysis->studies[trials[i] % analysis->study_count];
    pb_case_start(&cases[i], &analysis->cohort, analysis->bases, study->full->outcome,
                  analysis->needs, NULL, arena);
    cases[i].lane = i * PB_QUAD + replicate % PB_QUAD;
  }
  if (arena->failed) return PB_OUT_OF_MEMORY(error);
  pb_pass pass = wave->pass;
  pass.kind = PB_PASS_FIT;
  pass.resampling.quads = quads;
  pass.resampling.lanes = pb_round_up(count * PB_QUAD, PB_LANES);
  PB_TRY(pb_fit_cases(&analysis->cohort, pass, cases, count, error));
  for (int64_t i = 0; i < count; i++) {
    const pb_sums sums = pb_case_sums(&cases[i]);
    pb_finish_trial(wave, pb_lane_replicate(&pass.resampling, cases[i].lane),
                    trials[i] % analysis->study_count, has_converged(&cases[i]) ? &sums : NULL);
  }
  return PB_OK;
}

pb_status pb_finish_exactly(pb_wave *wave, pb_error *error) {
  const pb_cohort *cohort = &wave->analysis->cohort;
  const int64_t affordable = cohort->budget.wave_bytes / 8 / pb_case_bytes(cohort->design);
  const int64_t most = pb_max(1, pb_min(MOST_CASES, affordable));
  const int64_t end = wave->count * wave->analysis->study_count;
  for (int64_t next = 0; next < end;) {
    int64_t trials[MOST_CASES];
    int64_t count = 0;
    for (; next < end && count < most; next++) {
      if (wave->trials[next].state == PB_NEEDS_EXACT_FIT) trials[count++] = next;
    }
    pb_arena arena = {0};
    const pb_status status = count ? fit_trials(wave, trials, count, &arena, error) : PB_OK;
    pb_arena_free(&arena);
    PB_TRY(status);
  }
  return PB_OK;
}
