// Sandwich errors of the contrasts of event times. A row's influence is its weight times its bin's
// slope, plus its share of the propensity model's score times H^-1 gradient. One sweep sums the
// gradients, and a second the influence values. Outcomes go in bundles, which share a tile's work.
#include <omp.h>

#include "host/effect/events/events.h"
#include "host/effect/influence.h"
#include "kernels/base/status.h"
#include "kernels/cpu/tile_rows.h"

typedef struct member {
  const pb_event_study *study;
  const pb_fit *fit;     // the propensity model; NULL if the scores count as fixed
  int first_weighted;    // of its contrasts; the earlier ones are crude
  double *slopes;        // [bins][contrasts], after zeros for PB_NO_BIN
  double *directions;    // [part][weighted contrasts][columns]; the gradients at first
  double *cluster_sums;  // [contrasts][clusters], or NULL
} member;

typedef struct worker {
  pb_scratch scratch;
  double *gradients;  // [the bundle's members][as `directions`]
  double *influence;  // [the bundle's members][contrasts][PB_BLOCK_ROWS]
  pb_influence_moments *moments;
} worker;

typedef struct sandwich {
  pb_analysis *analysis;
  pb_pass pass;
  pb_influence_moments *moments;  // [quantities]
  int contrasts;                  // of each member
  int64_t columns;
  int64_t gradient_size;  // of each member
  int64_t bundle_size;
  worker *workers;

  // The outcomes in hand. Members with one leader are adjacent.
  int64_t member_count;
  member *members;
  int64_t bundle_count;
  int64_t *bundles;  // [bundle_count + 1]: where each starts
  bool has_directions;
} sandwich;

// ---- One tile of rows ----

// out[contrast from `first`][stride]: each row's slope times its `weights`, by weighting.
static void spread_slopes(const sandwich *self, const member *own, const tile_task *tile, int first,
                          const double *const *weights, double *out, int64_t stride) {
  const pb_exit_job binning = pb_event_job(own->study);
  const double *exits = pb_block_outcome(tile->block, binning.response) + tile->first;
  const double *slopes[PB_TILE_ROWS];
  for (int i = 0; i < tile->count; i++)
    slopes[i] = own->slopes + (int64_t)pb_exit_bin(&binning, tile->arm, exits[i]) * self->contrasts;
  for (int k = first; k < self->contrasts; k++, out += stride) {
    const double *factors = weights[k >= own->first_weighted];
    for (int i = 0; i < tile->count; i++) out[i] = slopes[i][k] * factors[i];
  }
}

static void add_gradients(const sandwich *self, const member *own, const tile_task *tile,
                          const pb_rows_f64 *rows, double *gradients) {
  const pb_scratch *scratch = tile->scratch;
  const int64_t weighted = self->contrasts - own->first_weighted;
  for (int part = 0; part < own->fit->parts; part++) {
    pb_vector_f64 moves;
    PB_EACH_ROW moves[i] = rows->exposure->weight[i] * scratch->tilt_slopes->inverse[part][i];
    spread_slopes(self, own, tile, own->first_weighted, (const double *[]){NULL, moves},
                  (double *)scratch->values, PB_TILE_ROWS);
    pb_tile_add_products(scratch->tiles, (double *)scratch->values, weighted,
                         gradients + part * weighted * self->columns);
  }
}

static void write_influence(const sandwich *self, const member *own, const tile_task *tile,
                            const pb_rows_f64 *rows, double *out) {
  const pb_scratch *scratch = tile->scratch;
  const double *weights = rows->exposure->weight;
  const int64_t weighted = self->contrasts - own->first_weighted;
  pb_vector_f64 inverses;
  PB_EACH_ROW inverses[i] = weights[i] > 0 ? weights[i] * rows->exposure->inverse[i] : 0;
  spread_slopes(self, own, tile, 0, (const double *[]){weights, inverses}, out, PB_BLOCK_ROWS);
  for (int part = 0; own->fit && part < own->fit->parts; part++) {
    pb_tile_multiply(scratch->tiles, own->directions + part * weighted * self->columns, weighted,
                     (double *)scratch->projections);
    for (int64_t k = 0; k < weighted; k++) {
      double *influence = out + (own->first_weighted + k) * PB_BLOCK_ROWS;
      PB_EACH_ROW influence[i] += weights[i] * rows->cells[part][i] * scratch->projections[k][i];
    }
  }
}

// ---- One block, for one bundle ----

static void run_tile(const sandwich *self, worker *hands, const member *first, int64_t count,
                     const pb_job *job, const tile_task *tile) {
  load_tiles(tile);
  const pb_rows_f64 rows = evaluate(tile, job, PB_FULL_SAMPLE);
  if (!self->has_directions) pb_find_tilt_slopes(&rows, hands->scratch.tilt_slopes);
  for (int64_t m = 0; m < count; m++) {
    if (self->has_directions) {
      write_influence(self, first + m, tile, &rows,
                      hands->influence + m * self->contrasts * PB_BLOCK_ROWS + tile->first);
    } else {
      add_gradients(self, first + m, tile, &rows, hands->gradients + m * self->gradient_size);
    }
  }
}

static pb_span rows_of(const sandwich *self, const member *own, const pb_block *block) {
  const int cell = own->study->rider->job.group * self->pass.arms;
  return (pb_span){pb_cell_start(block, cell), pb_cell_start(block, cell + self->pass.arms)};
}

static void run_block(const sandwich *self, worker *hands, const member *first, int64_t count,
                      const pb_block *block) {
  const pb_job job = pb_case_job(self->analysis->studies[first->study->rider->leader].full);
  memset(hands->gradients, 0, count * self->gradient_size * sizeof(double));
  memset(hands->moments, 0, count * self->contrasts * sizeof *hands->moments);
  tile_task tile = {&self->pass, block, &hands->scratch, .arm = 0};
  for (; tile.arm < self->pass.arms; tile.arm++) {
    const int cell = job.group * self->pass.arms + tile.arm;
    const int64_t end = pb_cell_start(block, cell + 1);
    for (tile.first = pb_cell_start(block, cell); tile.first < end; tile.first += PB_TILE_ROWS) {
      tile.count = (int)pb_min(PB_TILE_ROWS, end - tile.first);
      run_tile(self, hands, first, count, &job, &tile);
    }
  }
  if (!self->has_directions || first->cluster_sums) return;
  const pb_span rows = rows_of(self, first, block);
  const int64_t copies = block->fields[PB_FIELD_FREQUENCY];
  for (int64_t k = 0; k < count * self->contrasts; k++) {
    pb_add_moments(&(pb_form){1, {{.slope = 1}}},
                   (const double *[]){hands->influence + k * PB_BLOCK_ROWS},
                   copies ? PB_BLOCK_ARRAY(double, block, copies) : NULL, rows.first, rows.end,
                   &hands->moments[k]);
  }
}

static void merge_member(const sandwich *self, const worker *hands, const member *own, int64_t m,
                         const pb_block *block) {
  if (!self->has_directions) {
    pb_add_scaled(self->gradient_size, 1, hands->gradients + m * self->gradient_size,
                  own->directions);
    return;
  }
  const pb_span rows = rows_of(self, own, block);
  for (int64_t k = 0, at = m * self->contrasts; k < self->contrasts; k++, at++) {
    pb_influence_moments *moments = &self->moments[own->study->rider->first_contrast + k];
    pb_merge_moments(moments, hands->moments[at], 1);
    for (int64_t row = rows.first; own->cluster_sums && row < rows.end; row++) {
      own->cluster_sums[k * self->analysis->design->cluster_count + pb_block_unit(block, row)] +=
          hands->influence[at * PB_BLOCK_ROWS + row];
    }
  }
}

static void add_blocks(void *context, const pb_block *const *blocks, int64_t count) {
  const sandwich *self = context;
#pragma omp parallel for ordered schedule(dynamic) \
    num_threads(self->analysis->cohort.budget.threads)
  for (int64_t task = 0; task < count * self->bundle_count; task++) {
    worker *hands = &self->workers[omp_get_thread_num()];
    const int64_t *bundle = self->bundles + task / count;
    const member *first = self->members + bundle[0];
    run_block(self, hands, first, bundle[1] - bundle[0], blocks[task % count]);
#pragma omp ordered
    for (int64_t m = 0; m < bundle[1] - bundle[0]; m++)
      merge_member(self, hands, first + m, m, blocks[task % count]);
  }
}

// ---- Some outcomes ----

static bool is_defined(const pb_analysis *analysis, int64_t quantity) {
  return isfinite(pb_quantity_value(analysis->quantities, quantity, analysis->means));
}

static void find_slopes(const sandwich *self, const member *own, double *scratch) {
  const pb_analysis *analysis = self->analysis;
  const pb_study *rider = own->study->rider;
  const int arms = self->pass.arms;
  for (int k = 0; k < self->contrasts; k++) {
    if (!is_defined(analysis, rider->first_contrast + k)) continue;
    const pb_form form =
        pb_linearise(analysis->quantities, rider->first_contrast + k, analysis->means);
    const pb_slope_task task = {&own->study->bins, own->study->sums + (k >= own->first_weighted),
                                scratch, own->slopes + k, self->contrasts};
    for (const struct pb_form_term *term = form.terms; term < form.terms + form.count; term++) {
      const int mean = (int)(term->mean - rider->first_mean);
      pb_add_bin_slopes(&task, mean / arms % PB_MEASURES, mean % arms, analysis->means[term->mean],
                        term->slope);
    }
  }
}

static void add_member(sandwich *self, const pb_event_study *study, pb_arena *arena) {
  const pb_analysis *analysis = self->analysis;
  const pb_options *options = analysis->options;
  const pb_study *leader = &analysis->studies[study->rider->leader];
  const int64_t bins = pb_bin_count(&study->bins);
  const int64_t clusters = analysis->design->cluster_count;
  const int64_t place = self->member_count++;
  member *own = &self->members[place];
  *own = (member){
      study,
      pb_has_event_gradients(analysis) ? leader->full->fits[PB_SCORE_STAGE] : NULL,
      pb_options_choose(options, PB_CRUDE) ? self->contrasts / options->estimator_count : 0,
      PB_NEW(arena, double, (1 + bins) * self->contrasts),
      PB_NEW(arena, double, self->gradient_size),
      clusters > 0 ? PB_NEW(arena, double, clusters * self->contrasts) : NULL};
  double *scratch = PB_NEW(arena, double, 2 * bins);
  if (arena->failed) return;
  own->slopes += self->contrasts;
  find_slopes(self, own, scratch);
  const bool joins = place > 0 && own[-1].study->rider->leader == study->rider->leader &&
                     place - self->bundles[self->bundle_count - 1] < self->bundle_size;
  self->bundle_count += !joins;
  self->bundles[self->bundle_count] = self->member_count;
}

// Turns the gradients into directions. `lengths` gets theirs under the Hessian, by contrast.
static void solve(const sandwich *self, const member *own, double *vector, double *lengths) {
  const pb_fit *fit = own->fit;
  const int64_t weighted = self->contrasts - own->first_weighted;
  const size_t bytes = self->columns * sizeof(double);
  for (int64_t k = 0; k < weighted; k++) {
    double *first = own->directions + k * self->columns;
    for (int64_t part = 0; part < fit->parts; part++)
      memcpy(vector + part * self->columns, first + part * weighted * self->columns, bytes);
    pb_set_aside_transposed(fit->basis, &fit->gram, vector, fit->scratch);
    pb_solve(&fit->hessian, vector);
    lengths[own->first_weighted + k] = pb_factor_norm(&fit->hessian, vector);
    for (int64_t j = 0; j < fit->parts * self->columns; j++)
      first[j / self->columns * weighted * self->columns + j % self->columns] =
          fit->scale * vector[j];
  }
}

static const member *member_of(const sandwich *self, int64_t contrast) {
  const pb_study *rider = &self->analysis->studies[self->analysis->quantities[contrast].study];
  for (const member *own = self->members; own < self->members + self->member_count; own++) {
    if (own->study->rider == rider) return own;
  }
  return NULL;
}

// A gap is between two subgroups, which have no row in common but may share clusters.
static void finish_quantity(const sandwich *self, int64_t index) {
  pb_quantity *quantity = &self->analysis->quantities[index];
  const bool is_gap = quantity->kind == PB_GAP;
  const int64_t parts[2] = {is_gap ? quantity->left : index, is_gap ? quantity->right : index};
  const member *members[2] = {member_of(self, parts[0]), NULL};
  if (!members[0] || !is_defined(self->analysis, index)) return;
  members[1] = member_of(self, parts[1]);
  const int64_t clusters = self->analysis->design->cluster_count;
  const pb_form form = {1 + is_gap, {{.slope = 1}, {.slope = -1}}};
  const double *vectors[2] = {NULL, NULL};
  pb_influence_moments sums = {0};
  for (int k = 0; k < form.count; k++) {
    const int64_t own = parts[k] - members[k]->study->rider->first_contrast;
    if (clusters > 0) vectors[k] = members[k]->cluster_sums + own * clusters;
    pb_merge_moments(&sums, self->moments[parts[k]], form.terms[k].slope);
  }
  pb_add_moments(&form, vectors, NULL, 0, clusters, &sums);
  pb_set_error(quantity, sums,
               pb_cluster_factor(self->analysis->design, members[0]->study->rider,
                                 members[1]->study->rider));
}

static pb_status sweep(sandwich *self, bool has_directions, pb_error *error) {
  pb_analysis *analysis = self->analysis;
  pb_member *team = pb_row_team(analysis->options);
  self->has_directions = has_directions;
  PB_TRY(pb_cohort_sweep(&analysis->cohort, &(pb_sweep_plan){.visit = add_blocks, .context = self},
                         error));
  for (const member *own = self->members; own < self->members + self->member_count; own++) {
    if (!has_directions) {
      PB_TRY(pb_team_add(team, own->directions, self->gradient_size, error));
      continue;
    }
    PB_TRY(pb_team_add(team, &self->moments[own->study->rider->first_contrast].squares,
                       PB_INFLUENCE_MOMENTS * self->contrasts, error));
    PB_TRY(pb_team_add(team, own->cluster_sums, self->contrasts * analysis->design->cluster_count,
                       error));
  }
  return PB_OK;
}

static void note_sensitivity(const sandwich *self, const member *own, const double *lengths) {
  const pb_study *rider = own->study->rider;
  double *sensitivity = &self->analysis->studies[rider->leader].sensitivities[PB_SCORE_STAGE];
  for (int k = 0; k < self->contrasts; k++) {
    const double error = self->analysis->quantities[rider->first_contrast + k].error;
    if (error > PB_NEGLIGIBLE * lengths[k]) *sensitivity = fmax(*sensitivity, lengths[k] / error);
  }
}

static pb_status run_outcomes(sandwich *self, pb_span outcomes, pb_arena *arena, pb_error *error) {
  const pb_analysis *analysis = self->analysis;
  const int groups = self->pass.groups;
  self->member_count = self->bundle_count = 0;
  for (int group = 0; group < groups; group++) {
    for (int64_t outcome = outcomes.first; outcome < outcomes.end; outcome++)
      add_member(self, &analysis->events->studies[outcome * groups + group], arena);
  }
  double *lengths = PB_NEW(arena, double, self->member_count * self->contrasts);
  double *vector = PB_NEW(arena, double, self->columns * self->pass.arms);
  if (arena->failed) return PB_OUT_OF_MEMORY(error);
  if (self->members->fit) PB_TRY(sweep(self, false, error));
  for (int64_t m = 0; self->members->fit && m < self->member_count; m++)
    solve(self, &self->members[m], vector, lengths + m * self->contrasts);
  PB_TRY(sweep(self, true, error));
  for (int64_t index = 0; index < analysis->quantity_count; index++) finish_quantity(self, index);
  for (int64_t m = 0; m < self->member_count; m++)
    note_sensitivity(self, &self->members[m], lengths + m * self->contrasts);
  return PB_OK;
}

// ---- All of them ----

static void hire_workers(sandwich *self, pb_arena *arena) {
  const int threads = self->analysis->cohort.budget.threads;
  pb_job widest = self->analysis->studies->job;
  widest.means = self->contrasts;
  pb_pass pass = self->pass;
  pass.jobs = &widest;
  pass.job_count = 1;
  self->workers = PB_NEW(arena, worker, threads);
  for (worker *hands = self->workers; hands && hands < self->workers + threads; hands++) {
    const int64_t contrasts = self->bundle_size * self->contrasts;
    pb_scratch_allocate(&hands->scratch, &pass, 0, arena);
    hands->gradients = PB_NEW(arena, double, self->bundle_size * self->gradient_size);
    hands->influence = PB_NEW(arena, double, contrasts *PB_BLOCK_ROWS);
    hands->moments = PB_NEW(arena, pb_influence_moments, contrasts);
  }
}

// The end of the outcomes from `first` that fit in `bytes`, of which there is at least one.
static int64_t take_outcomes(const pb_analysis *analysis, int64_t first, int64_t bytes) {
  const pb_design *design = analysis->design;
  int64_t end = first;
  for (; end < design->outcome_count; end++) {
    int64_t bins = 0;
    for (int group = 0; group < design->group_count; group++)
      bins += pb_bin_count(&analysis->events->studies[end * design->group_count + group].bins);
    bytes -= pb_event_sandwich_bytes(analysis, bins);
    if (bytes < 0 && end > first) break;
  }
  return end;
}

static pb_status find_errors(pb_analysis *analysis, pb_arena *scratch, pb_error *error) {
  const pb_events *events = analysis->events;
  sandwich self = {analysis,
                   pb_analysis_pass(analysis, PB_PASS_SLOPES),
                   PB_NEW(scratch, pb_influence_moments, analysis->quantity_count),
                   events->studies->rider->contrast_count,
                   .members = PB_NEW(scratch, member, events->count),
                   .bundles = PB_NEW(scratch, int64_t, events->count + 1)};
  self.columns = pb_stage_columns(&self.pass, PB_SCORE_STAGE);
  if (pb_has_event_gradients(analysis))
    self.gradient_size =
        (self.pass.arms - 1) * self.columns * self.contrasts / analysis->options->estimator_count;
  self.bundle_size = pb_max(1, pb_min(PB_BUNDLE_CONTRASTS / self.contrasts, events->count));
  hire_workers(&self, scratch);
  if (scratch->failed) return PB_OUT_OF_MEMORY(error);
  int64_t bytes = analysis->cohort.budget.event_bytes;
  PB_TRY(pb_team_least(analysis->options->member, &bytes, error));
  for (pb_span outcomes = {0, 0}; outcomes.end < analysis->design->outcome_count;) {
    outcomes = (pb_span){outcomes.end, take_outcomes(analysis, outcomes.end, bytes)};
    pb_arena arena = {0};
    const pb_status status = run_outcomes(&self, outcomes, &arena, error);
    pb_arena_free(&arena);
    PB_TRY(status);
  }
  return PB_OK;
}

pb_status pb_find_event_errors(pb_analysis *analysis, pb_error *error) {
  pb_arena scratch = {0};
  const pb_status status = find_errors(analysis, &scratch, error);
  pb_arena_free(&scratch);
  return status;
}
