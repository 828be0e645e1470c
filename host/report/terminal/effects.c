// The tables of estimates: one for each run of effects, and one of simultaneous limits.
#include <math.h>

#include "host/inference/scale.h"
#include "host/report/controls.h"
#include "host/report/terminal/terminal.h"

static const char *simultaneous_limits(const pb_page *page, const pb_effect *effect, int decimals) {
  return pb_limit_words(page, effect, effect->lower_simultaneous, effect->upper_simultaneous,
                        decimals);
}

// ---- One run of effects ----

enum {
  ESTIMATOR,
  ARM,
  TREATED,
  CONTROL,
  ESTIMATE,
  LIMITS,
  SIMULTANEOUS,
  SE,
  SANDWICH,
  MARK = PB_GRID_COLUMNS - 1,
};

typedef struct table {
  const pb_page *page;
  pb_effect_run run;
  pb_family family;
  bool has_arms;  // a row for each arm, and not two means in each row
  bool has_means;
  bool simultaneous;  // a column of such limits
  pb_grid_row *rows;
  int64_t row_count;
  pb_footnotes footnotes;
} table;

static const char *scale_heading(const table *self, pb_scale scale) {
  if (scale == PB_RMST_DIFFERENCE) return self->has_means ? "difference" : "RMST difference";
  if (scale == PB_HAZARD_RATIO) return self->run.first->versus ? "ratio of HRs" : "hazard ratio";
  if (scale == PB_DIFFERENCE) {
    return self->run.first->versus || self->run.first->treated ? "difference" : "per unit";
  }
  if (self->run.first->versus) {
    return scale == PB_ODDS_RATIO ? "ratio of ORs" : "ratio of RRs";
  }
  if (scale == PB_ODDS_RATIO) return "odds ratio";
  return self->family == PB_COUNTS ? "rate ratio" : "risk ratio";
}

static void add_heading(table *self, pb_scale scale) {
  const pb_result *result = self->page->result;
  const char **row = self->rows[self->row_count++];
  row[ESTIMATE] = scale_heading(self, scale);
  row[LIMITS] = PB_PHRASE(self->page->arena, "%.10g%% interval", 100 * result->options.level);
  if (self->simultaneous) row[SIMULTANEOUS] = "simultaneous";
  if (result->bootstrap.replicates > 0) row[SE] = "se boot";
  row[SANDWICH] = "se sandwich";
  if (self->has_means && scale == PB_RMST_DIFFERENCE) row[ESTIMATOR] = "RMST";
  if (pb_is_ratio(scale)) {
    row[MARK] = "(log)";
  } else if (self->has_means && self->has_arms) {
    row[TREATED] = scale == PB_DIFFERENCE ? pb_phrase_mean(self->family, false) : "mean";
  } else if (self->has_means) {
    row[TREATED] = "treated";
    row[CONTROL] = "control";
  }
}

static void add_control(table *self, const pb_effect *effect, int decimals) {
  const char **row = self->rows[self->row_count++];
  row[ESTIMATOR] = effect->estimator;
  row[ARM] = pb_page_label(self->page, effect->control);
  row[TREATED] = pb_page_number(self->page, effect->mean_control, decimals);
}

static void add_effect(table *self, const pb_effect *effect, pb_scale scale, int decimals) {
  const pb_page *page = self->page;
  const bool means = self->has_means && !pb_is_ratio(scale);
  const bool opens = pb_same_text(effect->treated, self->run.first->treated);
  if (opens && means && self->has_arms) add_control(self, effect, decimals);
  const char **row = self->rows[self->row_count++];
  if (opens && !(means && self->has_arms)) row[ESTIMATOR] = effect->estimator;
  if (self->has_arms) row[ARM] = pb_page_label(page, effect->treated);
  if (means) row[TREATED] = pb_page_number(page, effect->mean_treated, decimals);
  if (means && !self->has_arms) row[CONTROL] = pb_page_number(page, effect->mean_control, decimals);
  row[ESTIMATE] = pb_page_number(page, effect->estimate, decimals);
  row[LIMITS] = pb_limit_words(page, effect, effect->lower, effect->upper, decimals);
  if (self->simultaneous) row[SIMULTANEOUS] = simultaneous_limits(page, effect, decimals);
  if (page->result->bootstrap.replicates > 0) row[SE] = pb_page_number(page, effect->se, decimals);
  row[SANDWICH] = pb_page_number(page, effect->se_sandwich, decimals);
  row[MARK] =
      PB_CLAUSE(page, effect->reason, "[%d]", pb_footnote_number(&self->footnotes, effect->reason));
  if (isnan(effect->estimate_calibrated)) return;
  row = self->rows[self->row_count++];
  row[self->has_arms ? ARM : ESTIMATOR] = "  calibrated";
  row[ESTIMATE] = pb_page_number(page, effect->estimate_calibrated, decimals);
  row[LIMITS] = pb_calibrated_limit_words(page, effect, decimals);
}

// Differences between subgroups have no means, which leaves room for their simultaneous limits.
static bool shows_simultaneous(const pb_result *result, pb_effect_run run) {
  if (!run.first->versus || (result->difference_count == run.count && result->arm_count <= 2)) {
    return false;
  }
  for (int64_t i = 0; i < run.count; i++) {
    if (isfinite(run.first[i].lower_simultaneous)) return true;
  }
  return false;
}

void pb_write_effects(const pb_page *page, pb_effect_run run, pb_family family) {
  table self = {
      page,
      run,
      family,
      .has_arms = page->result->arm_count > 2,
      .has_means = !page->result->options.instrument && !run.first->versus,
      .simultaneous = shows_simultaneous(page->result, run),
      .rows = PB_NEW(page->arena, pb_grid_row, 3 * (run.count + run.scales)),
      .footnotes.texts = PB_NEW(page->arena, const char *, run.count),
  };
  if (!self.rows || !self.footnotes.texts) return;
  for (int64_t place = 0; place < run.scales; place++) {
    const int decimals = pb_run_decimals(run, place);
    self.row_count += place > 0;
    add_heading(&self, pb_run_scale(run, place));
    for (int64_t i = place; i < run.count; i += run.scales) {
      add_effect(&self, &run.first[i], pb_run_scale(run, place), decimals);
    }
  }
  pb_write_grid(page->out, self.rows, self.row_count, ARM + 1);
  if (self.footnotes.count > 0) fputc('\n', page->out);
  pb_write_footnotes(page, &self.footnotes);
}

void pb_write_footnotes(const pb_page *page, const pb_footnotes *footnotes) {
  for (int i = 0; i < footnotes->count; i++)
    PB_PARAGRAPH(page, PB_PHRASE(page->arena, "  [%d] ", i + 1), "%s", footnotes->texts[i]);
}

// ---- Simultaneous limits: a row for each contrast, and a column for each scale ----

enum { OUTCOME_LABEL = ESTIMATOR + 1, SUBGROUP_LABEL, ARM_LABEL, FIRST_SCALE };

static void fill_contrast(const pb_page *page, pb_grid_row row, pb_effect_run run, int64_t index) {
  const pb_result *result = page->result;
  const pb_effect *effect = &run.first[index];
  if (result->outcome_count > pb_result_subgroup_count(result)) {
    row[OUTCOME_LABEL] = pb_page_label(page, effect->outcome);
  }
  if (effect->subgroup) row[SUBGROUP_LABEL] = pb_page_label(page, effect->subgroup);
  if (result->arm_count > 2) row[ARM_LABEL] = pb_page_label(page, effect->treated);
  for (int64_t place = 0; place < run.scales; place++) {
    row[FIRST_SCALE + pb_run_scale(run, place)] =
        simultaneous_limits(page, effect + place, pb_run_decimals(run, place));
  }
}

// Returns how many rows it filled.
static int64_t fill_estimator(const pb_page *page, pb_grid_row *rows, const char *estimator) {
  const pb_result *result = page->result;
  int64_t count = 0;
  for (int64_t first = 0; first < result->effect_count;) {
    const pb_effect_run run =
        pb_effect_run_at(result->effects + first, result->effect_count - first);
    for (int64_t i = 0; i < run.count; i += run.scales) {
      if (pb_same_text(run.first[i].estimator, estimator))
        fill_contrast(page, rows[count++], run, i);
    }
    first += run.count;
  }
  rows[0][ESTIMATOR] = estimator;
  return count;
}

void pb_write_simultaneous_limits(const pb_page *page) {
  const pb_result *result = page->result;
  const pb_options *options = &result->options;
  if (result->outcome_count == 1 && result->arm_count <= 2) return;
  pb_grid_row *rows = PB_NEW(page->arena, pb_grid_row, result->effect_count + 2);
  if (!rows) return;
  int64_t count = 1;
  for (int i = 0; i < options->estimator_count; i++) {
    count += fill_estimator(page, rows + count, pb_estimator_names[options->estimators[i]]);
  }
  const char *headings[FIRST_SCALE + PB_SCALES] = {
      [OUTCOME_LABEL] = "outcome",
      [SUBGROUP_LABEL] = pb_page_label(page, pb_or_empty(options->by)),
      [ARM_LABEL] = pb_page_label(page, options->treatment),
      [FIRST_SCALE + PB_DIFFERENCE] = result->effects->treated ? "difference" : "per unit",
      [FIRST_SCALE + PB_RATIO] = "ratio",
      [FIRST_SCALE + PB_ODDS_RATIO] = "odds ratio",
      [FIRST_SCALE + PB_RMST_DIFFERENCE] = "RMST difference",
      [FIRST_SCALE + PB_HAZARD_RATIO] = "hazard ratio",
  };
  for (int64_t i = 1; i < count; i++) {
    for (int column = 0; column < FIRST_SCALE + PB_SCALES; column++) {
      if (rows[i][column]) rows[0][column] = headings[column];
    }
  }
  fputc('\n', page->out);
  PB_PARAGRAPH(page, "",
               "Simultaneous %.10g%% intervals: those of one estimator and scale all hold together",
               100 * options->level);
  pb_write_grid(page->out, rows, count, FIRST_SCALE);
}
