// A replicate's state between two passes as a line of numbers, for the team and the checkpoint; and
// its line in the ledger once it is finished.
#include "host/effect/wave.h"
#include "host/options/catalogue.h"
#include "kernels/base/status.h"

// One walk over a replicate measures its line, writes it or reads it.
typedef struct cursor {
  double *line;  // NULL to measure
  bool reads;
  int64_t at;
  bool *is_sound;  // or NULL. With it the line is only checked.
} cursor;

static void carry(cursor *self, double *values, int64_t count) {
  if (self->line && !self->is_sound) {
    double *cells = self->line + self->at;
    memcpy(self->reads ? values : cells, self->reads ? cells : values, count * sizeof *values);
  }
  self->at += count;
}

// No run comes near this.
enum { MOST_PASSES = 1 << 20 };

static int carry_whole(cursor *self, int value, int most) {
  double cell = value;
  if (self->is_sound) *self->is_sound &= self->line[self->at] >= 0 && self->line[self->at] <= most;
  carry(self, &cell, 1);
  return (int)cell;
}

static void carry_refit(cursor *self, pb_refit *refit) {
  double *sizes[] = {&refit->first_size, &refit->size, &refit->last_move, &refit->earlier_move,
                     &refit->misfit};
  for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) carry(self, sizes[i], 1);
  refit->passes = carry_whole(self, refit->passes, MOST_PASSES);
  refit->is_aliased = carry_whole(self, refit->is_aliased, true);
  carry(self, refit->offset, refit->fit->basis->columns);
  if (!refit->lasso) return;
  refit->phase = carry_whole(self, refit->phase, PB_SETTLED);
  refit->lasso->wants_moments = carry_whole(self, refit->lasso->wants_moments, true);
  refit->lasso->wants_curvatures = carry_whole(self, refit->lasso->wants_curvatures, true);
}

// NULL unless the study refits that model itself.
static pb_refit *own_refit(const pb_wave *wave, int64_t replicate, int64_t study, int model) {
  if (!wave->analysis->studies[study].full->owns[model]) return NULL;
  return pb_wave_trial(wave, replicate, study)->refits[model];
}

// Returns the line's width.
static int64_t carry_replicate(cursor self, const pb_wave *wave, int64_t replicate) {
  (void)carry_whole(&self, (int)replicate + 1, PB_MOST_REPLICATES);
  carry(&self, pb_wave_means(wave, replicate), wave->analysis->mean_count);
  for (int64_t study = 0; study < wave->analysis->study_count; study++) {
    pb_trial *trial = pb_wave_trial(wave, replicate, study);
    trial->state = carry_whole(&self, trial->state, PB_FINISHED);
    trial->passes = carry_whole(&self, trial->passes, MOST_PASSES);
    trial->failure = carry_whole(&self, trial->failure, PB_FAILURES);
    if (trial->cuts) {
      carry(&self, trial->cuts->low, trial->cuts->count);
      carry(&self, trial->cuts->high, trial->cuts->count);
    }
    for (int model = 0; model < PB_JOB_MODELS; model++) {
      pb_refit *refit = own_refit(wave, replicate, study, model);
      if (refit) carry_refit(&self, refit);
    }
  }
  return self.at;
}

static int64_t line_width(const pb_wave *wave) {
  return carry_replicate((cursor){0}, wave, wave->first);
}

static void close_replicate(const pb_wave *wave, int64_t replicate) {
  for (int64_t study = 0; study < wave->analysis->study_count; study++)
    pb_wave_trial(wave, replicate, study)->state = PB_CLOSED;
}

static bool is_under_way(const pb_wave *wave, int64_t replicate, int64_t study) {
  return pb_wave_trial(wave, replicate, study)->state == PB_BATCHED;
}

// A replicate whose line no run could have written starts afresh.
static void resume_replicate(const pb_wave *wave, double *line) {
  bool is_sound = true;
  carry_replicate((cursor){line, .is_sound = &is_sound}, wave, wave->first);
  if (!is_sound) return;
  const int64_t replicate = pb_line_replicate(line);
  if (replicate < wave->first || replicate >= wave->first + wave->count) return;
  carry_replicate((cursor){line, .reads = true}, wave, replicate);
  for (int64_t i = 0; i < wave->analysis->study_count * PB_JOB_MODELS; i++) {
    pb_refit *refit = own_refit(wave, replicate, i / PB_JOB_MODELS, (int)(i % PB_JOB_MODELS));
    if (refit && (!wave->analysis->events || is_under_way(wave, replicate, i / PB_JOB_MODELS)))
      pb_refit_resume(refit);
  }
}

void pb_resume_wave(const pb_wave *wave) {
  if (wave->probe) return;
  const pb_analysis *analysis = wave->analysis;
  const pb_checkpoint *checkpoint = analysis->cohort.checkpoint;
  const bool fits = checkpoint && checkpoint->paused.width == line_width(wave);
  for (int64_t i = 0; fits && i < checkpoint->paused.count; i++)
    resume_replicate(wave, pb_line(&checkpoint->paused, i));
  for (int64_t replicate = wave->first; replicate < wave->first + wave->count; replicate++) {
    if (replicate < pb_wanted_replicates(analysis->options).first ||
        pb_ledger_has(&analysis->result->ledger, replicate))
      close_replicate(wave, replicate);
  }
}

static pb_status share_lines(const pb_wave *wave, pb_arena *arena, pb_error *error) {
  const pb_cohort *cohort = &wave->analysis->cohort;
  pb_lines lines = {.width = line_width(wave)};
  lines.cells = PB_NEW(arena, double, wave->count *lines.width);
  if (!lines.cells) return PB_OUT_OF_MEMORY(error);
  for (int64_t replicate = wave->first; replicate < wave->first + wave->count; replicate++) {
    if (!pb_is_open(wave, replicate)) continue;
    double *line = pb_line(&lines, lines.count++);
    if (pb_wave_owns(wave, replicate)) carry_replicate((cursor){.line = line}, wave, replicate);
  }
  PB_TRY(pb_team_add(cohort->options->member, lines.cells, lines.count * lines.width, error));
  for (int64_t i = 0; i < lines.count; i++) {
    double *line = pb_line(&lines, i);
    if (!pb_wave_owns(wave, pb_line_replicate(line)))
      carry_replicate((cursor){line, .reads = true}, wave, pb_line_replicate(line));
  }
  return cohort->checkpoint && !wave->probe ? pb_checkpoint_pause(cohort->checkpoint, lines, error)
                                            : PB_OK;
}

// Returns whether an effect is undefined.
static bool write_values(const pb_wave *wave, const double *means, double *values) {
  const pb_analysis *analysis = wave->analysis;
  bool is_undefined = false;
  for (int64_t place = 0; place < analysis->reported_count; place++) {
    const int64_t index = analysis->reported[place];
    const pb_scale scale = analysis->quantities[index].scale;
    const double value =
        pb_on_own_scale(scale, pb_quantity_value(analysis->quantities, index, means));
    values[place] = !pb_is_ratio(scale) && isinf(value) ? NAN : value;
    is_undefined |= place < analysis->result->effect_count && isnan(values[place]);
  }
  return is_undefined;
}

void pb_enter_replicate(const pb_wave *wave, int64_t replicate, const double *means) {
  pb_failure failure = PB_FAILURES;
  int64_t passes = 0;
  bool is_exact = false;
  for (int64_t study = 0; study < wave->analysis->study_count; study++) {
    const pb_trial *trial = pb_wave_trial(wave, replicate, study);
    if (trial->state != PB_FINISHED && trial->state != PB_FITTED_EXACTLY) return;
    if (failure == PB_FAILURES) failure = trial->failure;
    passes = pb_max(passes, trial->passes);
    is_exact |= trial->state == PB_FITTED_EXACTLY;
  }
  double *line = pb_line(pb_wave_ledger(wave), replicate);
  if (write_values(wave, means, line + PB_LINE_VALUES) && failure == PB_FAILURES)
    failure = PB_UNDEFINED;
  line[PB_LINE_NUMBER] = (double)(replicate + 1);
  line[PB_LINE_FAILURE] = failure == PB_FAILURES ? 0 : 1 + failure;
  line[PB_LINE_PASSES] = (double)passes;
  line[PB_LINE_IS_EXACT] = is_exact;
  close_replicate(wave, replicate);
}

pb_status pb_record_wave(const pb_wave *wave, pb_error *error) {
  const pb_cohort *cohort = &wave->analysis->cohort;
  if (cohort->options->member || cohort->checkpoint) {
    pb_arena arena = {0};
    const pb_status status = share_lines(wave, &arena, error);
    pb_arena_free(&arena);
    PB_TRY(status);
  }
  // With event times, the means are yet to be traced.
  for (int64_t i = 0; !wave->analysis->events && i < wave->count; i++)
    pb_enter_replicate(wave, wave->first + i, pb_wave_means(wave, wave->first + i));
  return PB_OK;
}
