// Forest plots: a figure for each outcome, with a table for each scale.
#include "host/inference/scale.h"
#include "host/report/controls.h"
#include "host/report/html/axis.h"

// Past this many effects, only those of the lead estimator are drawn.
enum { MOST_EFFECTS = 240 };

// Consecutive runs of one outcome.
typedef struct forest {
  const pb_page *page;
  const pb_outcome *outcome;
  pb_effect_run all;
  bool has_means;
  pb_footnotes footnotes;
} forest;

static bool is_drawn(const forest *self, const pb_effect *effect) {
  const pb_result *result = self->page->result;
  return result->effect_count <= MOST_EFFECTS ||
         pb_same_text(effect->estimator, pb_lead_estimator(result));
}

static const char *scale_title(const forest *self, pb_scale scale) {
  const pb_page *page = self->page;
  const char *words = pb_scale_words(page, self->outcome->family, scale);
  if (self->all.first->versus)
    return PB_PHRASE(page->arena, "%s %ss", pb_is_ratio(scale) ? "Ratio of" : "Difference in",
                     words);
  return pb_capitalised(page, words);
}

static pb_axis find_axis(const forest *self, int64_t place) {
  const pb_scale scale = pb_run_scale(self->all, place);
  const bool is_ratio = pb_is_ratio(scale);
  pb_axis axis = {is_ratio, is_ratio, scale_title(self, scale), .is_log = is_ratio};
  for (int64_t i = place; i < self->all.count; i += self->all.scales) {
    const pb_effect *effect = &self->all.first[i];
    if (!is_drawn(self, effect)) continue;
    pb_axis_include(&axis, effect->estimate);
    pb_axis_include(&axis, effect->lower);
    pb_axis_include(&axis, effect->upper);
    pb_axis_include(&axis, effect->lower_calibrated);
    pb_axis_include(&axis, effect->upper_calibrated);
  }
  pb_axis_round(&axis);
  return axis;
}

// A heading stands over the rows of each subgroup, and with several arms over each estimator's.
static const char *heading_of(const pb_page *page, const pb_effect *effect) {
  const pb_result *result = page->result;
  const char *clauses[] = {
      PB_CLAUSE(page, effect->subgroup, "%s = %s%s%s", result->options.by, effect->subgroup,
                effect->versus ? " against " : "", pb_or_empty(effect->versus)),
      result->arm_count > 2 ? pb_estimator_title(effect->estimator) : NULL};
  return pb_join_clauses(page, clauses, 2, ": ");
}

static void write_effect(forest *self, const pb_effect *effect, const pb_axis *axis, int decimals) {
  const pb_page *page = self->page;
  const pb_result *result = page->result;
  const bool leads = result->options.estimator_count > 1 && result->arm_count <= 2 &&
                     pb_same_text(effect->estimator, pb_lead_estimator(result));
  pb_markup(page, "<tr class=\"%s\"><th class=\"%s\">%s</th>", leads ? "strong" : "",
            heading_of(page, effect) ? "inner" : "",
            result->arm_count > 2
                ? PB_PHRASE(page->arena, "%s against %s", effect->treated, effect->control)
                : pb_estimator_title(effect->estimator));
  pb_strip_open(page, axis, axis->is_log);
  if (effect->interval) {
    pb_strip_line(page, axis, "span", isnan(effect->lower) ? axis->low : effect->lower,
                  isnan(effect->upper) ? axis->high : effect->upper);
  }
  pb_strip_point(page, axis, "dot", effect->estimate);
  pb_strip_close(page);
  pb_markup(
      page, "<td>%s%s<sup>%s</sup></td>",
      effect->failed == PB_HIDDEN ? "withheld" : pb_page_number(page, effect->estimate, decimals),
      PB_CLAUSE(page, effect->interval, " (%s)",
                pb_limit_words(page, effect, effect->lower, effect->upper, decimals)),
      PB_CLAUSE(page, effect->reason, "%d", pb_footnote_number(&self->footnotes, effect->reason)));
  if (self->has_means && !axis->is_log) {
    pb_markup(page, "<td>%s</td><td>%s</td>", pb_page_number(page, effect->mean_treated, decimals),
              pb_page_number(page, effect->mean_control, decimals));
  }
  pb_markup(page, "</tr>\n");
}

static void write_calibrated(const pb_page *page, const pb_effect *effect, const pb_axis *axis,
                             int decimals) {
  if (isnan(effect->estimate_calibrated)) return;
  pb_markup(page, "<tr><th class=\"inner\"><i>calibrated</i></th>");
  pb_strip_open(page, axis, axis->is_log);
  pb_strip_line(page, axis, "span",
                isnan(effect->lower_calibrated) ? axis->low : effect->lower_calibrated,
                isnan(effect->upper_calibrated) ? axis->high : effect->upper_calibrated);
  pb_strip_point(page, axis, "ring", effect->estimate_calibrated);
  pb_strip_close(page);
  pb_markup(page, "<td>%s (%s)</td></tr>\n",
            pb_page_number(page, effect->estimate_calibrated, decimals),
            pb_calibrated_limit_words(page, effect, decimals));
}

static void write_scale(forest *self, int64_t place) {
  const pb_page *page = self->page;
  const pb_axis axis = find_axis(self, place);
  const int decimals = pb_run_decimals(self->all, place);
  const char *mean = pb_run_scale(self->all, place) == PB_RMST_DIFFERENCE
                         ? "RMST"
                         : pb_phrase_mean(self->outcome->family, true);
  pb_markup(
      page,
      "<table class=\"strips\"><thead><tr><th>Estimator</th><th></th><th>Estimate (%s CI)</th>",
      PB_PHRASE(page->arena, "%.10g%%", 100 * page->result->options.level));
  if (self->has_means && !axis.is_log)
    pb_markup(page, "<th>%s, treated</th><th>%s, control</th>", mean, mean);
  pb_markup(page, "</tr></thead><tbody>\n");
  const char *heading = NULL;
  for (int64_t i = place; i < self->all.count; i += self->all.scales) {
    const pb_effect *effect = &self->all.first[i];
    if (!is_drawn(self, effect)) continue;
    if (!pb_same_text(heading, heading_of(page, effect))) {
      heading = heading_of(page, effect);
      pb_markup(page, "<tr class=\"group\"><th>%s</th>", heading);
      pb_strip_open(page, &axis, axis.is_log);
      pb_strip_close(page);
      pb_markup(page, "</tr>\n");
    }
    write_effect(self, effect, &axis, decimals);
    write_calibrated(page, effect, &axis, decimals);
  }
  pb_strip_axis(page, &axis);
}

static void write_forest(const pb_page *page, const pb_outcome *outcome, const pb_effect *first,
                         int64_t count) {
  const pb_result *result = page->result;
  forest self = {page,
                 outcome,
                 {first, count, pb_effect_run_at(first, count).scales},
                 !result->options.instrument && !first->versus,
                 .footnotes.texts = PB_NEW(page->arena, const char *, count)};
  if (!self.footnotes.texts) return;
  pb_markup(page, "<figure>");
  for (int64_t place = 0; place < self.all.scales; place++) write_scale(&self, place);
  pb_markup(
      page,
      "<figcaption><b>%s on %s.</b> Lines are confidence intervals, and the dashed line is no %s.",
      first->versus ? "Differences between subgroups in the effect" : "Estimated effect",
      pb_outcome_words(page, outcome), first->versus ? "difference" : "effect");
  if (result->effect_count > MOST_EFFECTS) pb_markup(page, " The JSON result has every estimator.");
  pb_html_footnotes(page, &self.footnotes);
  pb_markup(page, "</figcaption></figure>\n");
}

static void write_first_stages(const pb_page *page) {
  for (int64_t k = 0; k < page->result->outcome_count; k++) {
    const pb_outcome_report *report = &page->result->outcomes[k];
    for (int i = 0; i < report->first_stage_count; i++) {
      const pb_first_stage *stage = &report->first_stages[i];
      const int decimals = pb_decimals_for(stage->se);
      pb_markup(page,
                "<p>First stage of %s%s. The instrument changes the treatment by %s (standard "
                "error %s), and F is %s.</p>\n",
                pb_estimator_names[stage->estimator],
                pb_caption_place(page, pb_report_words(page, report)),
                pb_page_number(page, stage->estimate, decimals),
                pb_page_number(page, stage->se, decimals), pb_page_number(page, stage->f, 1));
    }
  }
}

void pb_html_effects(const pb_page *page) {
  const pb_result *result = page->result;
  const int64_t groups = pb_result_subgroup_count(result);
  const pb_effect *differences = result->differences;
  for (int64_t k = 0; !result->options.is_blind && k < result->outcome_count; k += groups) {
    const pb_outcome_report *report = &result->outcomes[k];
    write_forest(page, &report->outcome, result->effects + report->first_effect,
                 groups * report->effect_count);
    if (groups == 1) continue;
    write_forest(page, &report->outcome, differences, (groups - 1) * report->effect_count);
    differences += (groups - 1) * report->effect_count;
  }
  write_first_stages(page);
}
