// A wave: a range of replicates that are solved together, pass by pass.
#ifndef PB_EFFECT_WAVE_H
#define PB_EFFECT_WAVE_H

#include "host/cohort/draws.h"
#include "host/effect/analysis.h"
#include "host/fit/refit.h"

// In standard errors: a replicate is accepted once its models' doubts add up to no more than this.
#define PB_MOST_DOUBT 0.01

// A batched pass puts this many edges around each cut of the strata.
enum { PB_CUT_POINTS = 16 };

typedef enum pb_trial_state {
  PB_BATCHED,
  PB_NEEDS_EXACT_FIT,
  PB_FITTED_EXACTLY,
  PB_FINISHED,
  PB_CLOSED,  // its replicate is in the ledger, or is another shard's
} pb_trial_state;

// One study in one replicate.
typedef struct pb_trial {
  pb_trial_state state;
  int passes;
  pb_failure failure;               // PB_FAILURES if there was none
  pb_refit *refits[PB_JOB_MODELS];  // shared as the full sample's fits are; NULL if not needed
  pb_cuts *cuts;                    // NULL without strata
} pb_trial;

typedef struct pb_wave {
  pb_analysis *analysis;
  pb_sampler sampler;
  bool allow_tf32;
  bool *needs_check;  // the GPU's first refits have yet to be compared with the CPU's
  int64_t first;      // a multiple of PB_QUAD
  int64_t count;

  // Or NULL. With it, the wave is the full sample as one replicate, and leaves its line here.
  pb_lines *probe;

  pb_arena arena;
  pb_trial *trials;  // [count][study]
  double *means;     // [count][the analysis's]
  int first_judged;  // the pass after which a trial can be accepted

  // The pass under way. Its jobs are the studies that some replicate has not finished.
  pb_pass pass;
  uint32_t *quads;
  int64_t live_lanes;  // the rest only fill the last tile
  pb_job *jobs;
  int64_t *job_studies;
} pb_wave;

static inline const pb_lines *pb_wave_ledger(const pb_wave *wave) {
  return wave->probe ? wave->probe : &wave->analysis->result->ledger;
}

static inline pb_trial *pb_wave_trial(const pb_wave *wave, int64_t replicate, int64_t study) {
  return &wave->trials[(replicate - wave->first) * wave->analysis->study_count + study];
}

// False for a lane past the wave's last replicate.
static inline bool pb_is_open(const pb_wave *wave, int64_t replicate) {
  return replicate < wave->first + wave->count &&
         pb_wave_trial(wave, replicate, 0)->state != PB_CLOSED;
}

static inline double *pb_wave_means(const pb_wave *wave, int64_t replicate) {
  return wave->means + (replicate - wave->first) * wave->analysis->mean_count;
}

// The members of a team take the quads in turn. Each steps its own, and then tells the others.
static inline bool pb_wave_owns(const pb_wave *wave, int64_t replicate) {
  const pb_member *member = wave->analysis->options->member;
  return replicate / PB_QUAD % pb_team_size(member) == pb_team_rank(member);
}

// Whether this member's passes take a replicate in.
static inline bool pb_wave_sums(const pb_wave *wave, int64_t replicate) {
  return pb_row_team(wave->analysis->options) || pb_wave_owns(wave, replicate);
}

// Whether a study's estimates jump as the model's coefficients change.
static inline bool pb_jumps_with(const pb_study *study, int model) {
  return model == PB_TRIM_STAGE || (study->strata && model < PB_OUTCOME_STAGE);
}

// Takes a wave with its first six members set, runs it to the end, and enters it in the ledger.
pb_status pb_run_wave(pb_wave wave, pb_error *error);

// Lists the quads of those `replicates` that are `wanted` and that this member sums, for a pass
// with `resampling`. Returns their lanes; the last quad fills the rest of its tile.
int64_t pb_list_quads(const pb_wave *wave, pb_span replicates,
                      bool (*wanted)(const pb_wave *, int64_t), pb_resampling *resampling);

// penalties.c. Sets the quantities' biases. `wave` is as for pb_run_wave.
pb_status pb_measure_shrinkage(pb_wave wave, pb_error *error);

// Allocates the trials and draws what they need of the weights.
pb_status pb_start_wave(pb_wave *wave, pb_error *error);

// wave_record.c. Closes the replicates that are not wanted, and takes up those that were paused.
void pb_resume_wave(const pb_wave *wave);

// After trials have moved: tells the team and the checkpoint, and enters finished replicates.
pb_status pb_record_wave(const pb_wave *wave, pb_error *error);

// Enters one with these means, if its trials are all finished.
void pb_enter_replicate(const pb_wave *wave, int64_t replicate, const double *means);

// The passes to come bring the progress to this share of the wave.
void pb_aim_progress(const pb_wave *wave, double share);

// After a pass: steps one lane's models, and finishes the trials that have converged.
void pb_step_lane(const pb_wave *wave, int64_t lane, pb_refit_scratch *scratch);

// One lane's sums of terms from the pass.
pb_sums pb_lane_sums(const pb_wave *wave, int64_t job, int64_t lane);

// Writes a trial's means and its failure. `sums` is NULL if its fits failed.
void pb_finish_trial(const pb_wave *wave, int64_t replicate, int64_t study, const pb_sums *sums,
                     const pb_strata *strata);

// Fits the trials that the batched passes gave up, as the full sample is fitted.
pb_status pb_finish_exactly(pb_wave *wave, pb_error *error);

// Runs the wave's pass on a GPU while the CPU repeats its first lane in double, and compares them.
pb_status pb_run_checked(pb_wave *wave, pb_arena *arena, pb_error *error);

// The parts of that which serve any pass. The second is the failure.
pb_status pb_run_on_both(pb_cohort *cohort, const pb_pass *pass, const pb_pass *shadow,
                         pb_error *error);
pb_status pb_distrust_gpu(pb_error *error);

#endif
