// The curves of a wave's replicates. Passes at the final offsets add each row's weights to its
// bins, for as many lanes and outcomes at a time as memory allows.
#include "host/effect/events/events.h"
#include "kernels/base/status.h"

enum { TILE_BANDS = PB_LANES / PB_BAND_LANES };

typedef struct tracing {
  pb_wave *wave;
  const pb_analysis *analysis;
  int64_t bytes;
  int64_t most_bands;
  double *totals;  // for one pass
  pb_exit_job *exit_jobs;
  const pb_event_study **studies;  // theirs

  // The replicates in hand, with a line for each: its means, and then its curves.
  pb_span replicates;
  pb_lines lines;
  pb_pass pass;
  int64_t live_lanes;
} tracing;

// ---- One pass ----

static const float *gather_offsets(const tracing *self, const pb_study *leader, int model,
                                   pb_arena *arena) {
  const int64_t columns = leader->full->fits[model]->basis->columns;
  float *offsets = PB_NEW(arena, float, columns * self->pass.resampling.lanes);
  for (int64_t lane = 0; offsets && lane < self->live_lanes; lane++) {
    const int64_t replicate = pb_lane_replicate(&self->pass.resampling, lane);
    if (!pb_is_open(self->wave, replicate)) continue;
    const pb_trial *trial = pb_wave_trial(self->wave, replicate, leader->leader);
    float *to = offsets + pb_lane_index(lane, columns);
    for (int64_t j = 0; trial->failure == PB_FAILURES && j < columns; j++)
      to[j * PB_LANES] = (float)trial->refits[model]->offset[j];
  }
  return offsets;
}

static pb_job make_job(const tracing *self, const pb_study *leader, pb_arena *arena) {
  pb_job job = pb_case_job(leader->full);
  job.units.scale = 1;
  for (int model = 0; model <= PB_SCORE_STAGE; model++) {
    if (leader->refitted.at[model]) job.offsets[model] = gather_offsets(self, leader, model, arena);
  }
  job.layout = pb_job_layout(&self->pass, &job);
  return job;
}

static void write_lane(const tracing *self, const pb_event_study *study, int arm,
                       const pb_trace *trace, int64_t lane) {
  const pb_analysis *analysis = self->analysis;
  const pb_options *options = analysis->options;
  const pb_study *rider = study->rider;
  const int64_t replicate = pb_lane_replicate(&self->pass.resampling, lane);
  if (!pb_is_open(self->wave, replicate)) return;
  const bool has_failed =
      pb_wave_trial(self->wave, replicate, rider->leader)->failure != PB_FAILURES;
  double *line = pb_line(&self->lines, replicate - self->replicates.first);
  for (int k = 0; k < options->estimator_count; k++) {
    const int weighting = pb_weighting_of(options->estimators[k]);
    const int64_t column = (int64_t)weighting * PB_BAND_LANES + lane % PB_BAND_LANES;
    for (int measure = 0; measure < PB_MEASURES; measure++) {
      line[rider->first_mean + pb_event_mean(study->bins.arms, weighting, measure, arm)] =
          has_failed ? NAN : trace->measures[measure][column];
    }
    double *curve = line + analysis->events->mean_count +
                    pb_curve_place(options, study->bins.arms, rider->place, k, arm) *
                        analysis->events->times.count;
    for (int step = 0; step < analysis->events->times.count; step++)
      curve[step] = has_failed ? NAN : trace->risks[step][column];
  }
}

static void trace_band(const tracing *self, int64_t index, int64_t band) {
  const pb_event_study *study = self->studies[index];
  const pb_exit_job *job = &self->exit_jobs[index];
  const double *means = self->analysis->means + study->rider->first_mean;
  const int arms = study->bins.arms;
  for (int arm = 0; arm < arms; arm++) {
    pb_trace trace;
    for (int i = 0; i < PB_BAND; i++) {
      trace.measures[PB_LOG_HAZARD][i] =
          means[pb_event_mean(arms, i / PB_BAND_LANES, PB_LOG_HAZARD, arm)];
    }
    pb_trace_arm(&study->bins, arm, &self->analysis->events->times,
                 job->totals + band * job->bin_count * PB_BAND, PB_BAND, &trace);
    for (int64_t lane = band * PB_BAND_LANES;
         lane < pb_min((band + 1) * PB_BAND_LANES, self->live_lanes); lane++)
      write_lane(self, study, arm, &trace, lane);
  }
}

// The CPU repeats the first outcome's first band while the GPU works. Rounding and the rows that it
// carries across a trimming limit stay far below the limit on their distance.
static pb_status run_checked(const tracing *self, pb_arena *arena, pb_error *error) {
  const double limit = self->analysis->options->trim > 0 ? 1e-2 : 1e-3;
  pb_exit_job host = self->exit_jobs[0];
  host.totals = PB_NEW(arena, double, host.bin_count *PB_BAND);
  if (!host.totals) return PB_OUT_OF_MEMORY(error);
  pb_pass shadow = self->pass;
  shadow.resampling.lanes = PB_LANES;
  shadow.bands = shadow.exit_job_count = 1;
  shadow.exit_jobs = &host;
  PB_TRY(pb_run_on_both(&self->wave->analysis->cohort, &self->pass, &shadow, error));
  double distance = 0;
  double size = 0;
  for (int64_t i = 0; i < host.bin_count * PB_BAND; i++) {
    distance += fabs(host.totals[i] - self->exit_jobs[0].totals[i]);
    size += host.totals[i];
  }
  return distance <= limit * size || !isfinite(size) ? PB_OK : pb_distrust_gpu(error);
}

static pb_status run_pass(tracing *self, pb_arena *arena, pb_error *error) {
  pb_cohort *cohort = &self->wave->analysis->cohort;
  const pb_pass *pass = &self->pass;
  if (pass->exit_job_count == 0) return PB_OK;
  const bool checks = cohort->sums_on_gpu && self->replicates.first == self->wave->first &&
                      self->studies[0] == self->analysis->events->studies;
  PB_TRY(checks ? run_checked(self, arena, error) : pb_cohort_run(cohort, pass, error));
#pragma omp parallel for schedule(dynamic) num_threads(cohort->budget.threads)
  for (int64_t task = 0; task < pass->exit_job_count * pass->bands; task++)
    trace_band(self, task / pass->bands, task % pass->bands);
  self->pass.exit_job_count = 0;
  return PB_OK;
}

// `leaders` are those of one set of rows, by subgroup.
static pb_status trace_row_set(tracing *self, pb_study *const *leaders, pb_arena *arena,
                               pb_error *error) {
  const pb_design *design = self->analysis->design;
  const pb_events *events = self->analysis->events;
  pb_pass *pass = &self->pass;
  pb_job *jobs = PB_NEW(arena, pb_job, design->group_count);
  for (int group = 0; jobs && group < design->group_count; group++)
    jobs[group] = make_job(self, leaders[group], arena);
  if (arena->failed) return PB_OUT_OF_MEMORY(error);
  pass->jobs = jobs;
  pass->job_count = design->group_count;
  int64_t bytes = 0;
  int64_t cells = 0;
  for (const pb_event_study *study = events->studies; study < events->studies + events->count;
       study++) {
    if (design->outcomes[study->rider->outcome].row_group != leaders[0]->outcome) continue;
    pb_exit_job job = pb_event_job(study);
    const int64_t own = pb_exit_job_bytes(design, job.bin_count, pass->bands);
    if (bytes + own + pb_exit_pass_bytes(design, pass->bands) > self->bytes ||
        pass->exit_job_count == PB_MOST_EXIT_JOBS) {
      PB_TRY(run_pass(self, arena, error));
      bytes = cells = 0;
    }
    job.totals = self->totals + cells;
    bytes += own;
    cells += pb_exit_totals_size(pass, &job);
    self->studies[pass->exit_job_count] = study;
    self->exit_jobs[pass->exit_job_count++] = job;
  }
  return run_pass(self, arena, error);
}

// ---- Some replicates ----

static pb_status trace_replicates(tracing *self, pb_error *error) {
  const pb_analysis *analysis = self->analysis;
  const pb_options *options = analysis->options;
  const int groups = analysis->design->group_count;
  const int64_t cells = pb_span_length(self->replicates) * self->lines.width;
  memset(self->lines.cells, 0, cells * sizeof(double));
  self->live_lanes =
      pb_list_quads(self->wave, self->replicates, pb_is_open, &self->pass.resampling);
  self->pass.bands = pb_divide_up(self->live_lanes, PB_BAND_LANES);
  for (int64_t place = 0; self->live_lanes > 0 && place < analysis->study_count; place += groups) {
    pb_arena arena = {0};
    const pb_status status = trace_row_set(self, analysis->grid + place, &arena, error);
    pb_arena_free(&arena);
    PB_TRY(status);
  }
  if (!pb_row_team(options)) PB_TRY(pb_team_add(options->member, self->lines.cells, cells, error));
  for (int64_t replicate = self->replicates.first; replicate < self->replicates.end; replicate++) {
    if (!pb_is_open(self->wave, replicate)) continue;
    const double *line = pb_line(&self->lines, replicate - self->replicates.first);
    memcpy(
        pb_line(pb_wave_ledger(self->wave), replicate) + PB_LINE_VALUES + analysis->reported_count,
        line + analysis->events->mean_count, analysis->result->curve_value_count * sizeof *line);
    pb_enter_replicate(self->wave, replicate, line);
  }
  return pb_record_wave(self->wave, error);
}

// ---- The wave ----

// Two tiles of lanes if all the outcomes then fit. Otherwise a tile, or as much of one as the
// largest outcome allows.
static int64_t choose_bands(const tracing *self) {
  const pb_design *design = self->analysis->design;
  const pb_events *events = self->analysis->events;
  int64_t all = pb_exit_pass_bytes(design, PB_MOST_BANDS);
  int64_t largest = 0;
  for (int64_t k = 0; k < events->count; k++) {
    all += pb_exit_job_bytes(design, pb_bin_count(&events->studies[k].bins), PB_MOST_BANDS);
    largest = pb_max(largest, pb_bin_count(&events->studies[k].bins));
  }
  int64_t bands = all <= self->bytes ? PB_MOST_BANDS : TILE_BANDS;
  while (bands > 1 &&
         pb_exit_job_bytes(design, largest, bands) + pb_exit_pass_bytes(design, bands) >
             self->bytes)
    bands--;
  return bands;
}

static pb_status trace_wave(pb_wave *wave, pb_arena *arena, pb_error *error) {
  pb_analysis *analysis = wave->analysis;
  const pb_events *events = analysis->events;
  pb_member *member = analysis->options->member;
  tracing self = {wave, analysis, analysis->cohort.budget.event_bytes, .pass = wave->pass};
  PB_TRY(pb_team_least(member, &self.bytes, error));
  self.most_bands = choose_bands(&self);
  int64_t bins = 0;
  for (int64_t k = 0; k < events->count; k++) bins += pb_bin_count(&events->studies[k].bins);
  const int64_t stride =
      self.most_bands * PB_BAND_LANES * (pb_row_team(analysis->options) ? 1 : pb_team_size(member));
  self.totals = PB_NEW(arena, double, pb_min(bins * self.most_bands * PB_BAND, self.bytes / 8));
  self.pass.exit_jobs = self.exit_jobs = PB_NEW(arena, pb_exit_job, events->count);
  self.studies = PB_NEW(arena, const pb_event_study *, events->count);
  self.lines = (pb_lines){.count = pb_min(stride, wave->count),
                          .width = events->mean_count + analysis->result->curve_value_count};
  self.lines.cells = PB_NEW(arena, double, self.lines.count *self.lines.width);
  if (arena->failed) return PB_OUT_OF_MEMORY(error);
  self.pass.kind = PB_PASS_EXITS;
  self.pass.allow_tf32 = false;
  const int64_t end = wave->first + wave->count;
  for (int64_t first = wave->first; first < end; first += stride) {
    self.replicates = (pb_span){first, pb_min(first + stride, end)};
    const double done = (double)(self.replicates.end - wave->first) / (double)wave->count;
    pb_aim_progress(wave, PB_FITTING_SHARE + (1 - PB_FITTING_SHARE) * done);
    PB_TRY(trace_replicates(&self, error));
  }
  return PB_OK;
}

pb_status pb_trace_wave(pb_wave *wave, pb_error *error) {
  pb_arena arena = {0};
  const pb_status status = trace_wave(wave, &arena, error);
  pb_arena_free(&arena);
  return status;
}
