// How firm each effect is: its replicates, the estimators' agreement, and unmeasured confounding.
#include "host/inference/scale.h"
#include "host/report/html/axis.h"

enum { BINS = 30 };

static const char *contrast_name(const pb_page *page, const pb_outcome_report *report,
                                 const char *treated) {
  const char *clauses[] = {pb_report_words(page, report),
                           PB_CLAUSE(page, page->result->arm_count > 2, "%s against %s", treated,
                                     page->result->arm_levels[PB_CONTROL])};
  return pb_join_clauses(page, clauses, 2, ", ");
}

// ---- Plots ----

static void write_replicates(const pb_page *page, const pb_outcome_report *report,
                             const pb_effect *effect) {
  const pb_result *result = page->result;
  const double *values = result->replicates + (effect - result->effects);
  const int64_t end = result->bootstrap.replicates * result->effect_count;
  pb_plot plot = {
      "Bootstrap distribution",
      {effect->estimate, effect->estimate,
       .title = pb_capitalised(page, pb_scale_words(page, report->outcome.family, PB_DIFFERENCE))},
      {0, 5, .title = "Replicates"}};
  // The rare wild replicate goes into an outer bar.
  const double reach = 2.5 * (effect->upper - effect->lower);
  for (int64_t i = 0; i < end; i += result->effect_count) {
    if (!(fabs(values[i] - effect->estimate) > reach)) pb_axis_include(&plot.x, values[i]);
  }
  pb_axis_round(&plot.x);
  double counts[BINS] = {0};
  for (int64_t i = 0; i < end; i += result->effect_count) {
    if (isnan(values[i])) continue;
    pb_axis_include(&plot.y,
                    ++counts[pb_min(BINS - 1, (int)(BINS * pb_axis_place(&plot.x, values[i])))]);
  }
  pb_axis_round(&plot.y);
  pb_plot_open(page, &plot);
  const double width = (plot.x.high - plot.x.low) / BINS;
  for (int k = 0; k < BINS; k++) {
    const double left = plot.x.low + k * width;
    if (counts[k] > 0) pb_plot_box(page, &plot, "control outer", left, 0, left + width, counts[k]);
  }
  const double marks[] = {effect->estimate, effect->lower, effect->upper};
  for (int k = 0; k < 3; k++) {
    if (marks[k] >= plot.x.low && marks[k] <= plot.x.high)
      pb_plot_line(page, &plot, k == 0 ? "span" : "guide", marks[k], 0, marks[k], plot.y.high);
  }
  pb_plot_close(page, &plot);
}

// Out to a little past the factor at which the bounds reach no effect.
static void write_bounds(const pb_page *page, const pb_outcome_report *report, int arm) {
  const pb_sensitivity *arms = report->appraisal.sensitivity;
  const double tipping = arms[arm].tipping_gamma;
  int count = 1;
  while (count < PB_GAMMAS && pb_gammas[count - 1] < fmax(2, 1.2 * tipping)) count++;
  pb_plot plot = {
      "Bounds under unmeasured confounding",
      {1, pb_gammas[count - 1], .title = "Factor Γ on the odds of treatment"},
      {.title = pb_capitalised(page, pb_scale_words(page, report->outcome.family, PB_DIFFERENCE))}};
  const pb_range widest = pb_effect_bounds(arms, arm, count - 1);
  pb_axis_include(&plot.y, widest.low);
  pb_axis_include(&plot.y, widest.high);
  pb_axis_round(&plot.y);
  pb_plot_open(page, &plot);
  pb_markup(page, "<polygon class=\"band\" points=\"");
  for (int k = 1 - count; k < count; k++) {
    const int gamma = k < 0 ? -k : k;
    const pb_range range = pb_effect_bounds(arms, arm, gamma);
    pb_markup(page, "%g,%g ", pb_plot_x(&plot, pb_gammas[gamma]),
              pb_plot_y(&plot, k < 0 ? range.low : range.high));
  }
  pb_markup(page, "\"/>");
  pb_plot_line(page, &plot, "guide", 1, 0, plot.x.high, 0);
  if (tipping <= plot.x.high) pb_plot_point(page, &plot, "dot", tipping, 0, 3.6);
  pb_plot_close(page, &plot);
}

// Returns whether there was anything to draw.
static bool write_figure(const pb_page *page, const pb_outcome_report *report, int arm) {
  const pb_effect *effect = pb_lead_effect(page->result, report, arm);
  const pb_sensitivity *bounds = report->appraisal.sensitivity;
  const bool has_replicates = page->result->bootstrap.replicates > 0 && isfinite(effect->estimate);
  if (!has_replicates && !bounds) return false;
  pb_markup(page, "<figure><div class=\"panels\">");
  if (has_replicates) write_replicates(page, report, effect);
  if (bounds) write_bounds(page, report, arm);
  pb_markup(page, "</div><figcaption><b>Uncertainty in the effect%s.</b>",
            pb_caption_place(page, contrast_name(page, report, effect->treated)));
  if (has_replicates) {
    pb_markup(
        page,
        " The replicates are those of %s; the solid line is its estimate, and the dashed lines "
        "its interval.",
        effect->estimator);
  }
  if (bounds) {
    pb_markup(page,
              " The band holds every weighted estimate that is possible if each row's true odds of "
              "treatment differ from the fitted ones by up to Γ; it leaves out sampling error.");
    if (isfinite(bounds[arm].tipping_gamma))
      pb_markup(page, " It reaches no effect at Γ = %s.",
                pb_page_number(page, bounds[arm].tipping_gamma, 2));
  }
  pb_markup(page, "</figcaption></figure>\n");
  return true;
}

static void write_figures(const pb_page *page) {
  const pb_result *result = page->result;
  const int others = (int)pb_max(1, result->arm_count - 1);
  int64_t next = 0;
  for (int drawn = 0; drawn < PB_MOST_PANELS && next < result->outcome_count * others; next++)
    drawn += write_figure(page, &result->outcomes[next / others], (int)(next % others) + 1);
  if (next < result->outcome_count * others)
    pb_markup(page, "<p>Only the first %d effects are drawn.</p>\n", PB_MOST_PANELS);
}

// ---- Tables: each has a heading over the rows of each report that has any ----

typedef struct table {
  const char *head;  // markup
  bool is_open;
} table;

static void start_report(const pb_page *page, table *self, const pb_outcome_report *report) {
  if (!self->is_open) fprintf(page->out, "<figure><table>%s<tbody>\n", self->head);
  self->is_open = true;
  const char *name = pb_report_words(page, report);
  if (name) pb_markup(page, "<tr class=\"group\"><th colspan=\"3\">%s</th></tr>\n", name);
}

static void start_row(const pb_page *page, const pb_effect *effect, const char *name) {
  const pb_result *result = page->result;
  pb_markup(
      page, "<tr><th class=\"%s\">%s%s</th>", result->outcome_count > 1 ? "inner" : "", name,
      PB_CLAUSE(page, result->arm_count > 2, ": %s against %s", effect->treated, effect->control));
}

static void close_table(const pb_page *page, const table *self) {
  if (self->is_open) pb_markup(page, "</tbody></table></figure>\n");
}

static void write_disagreements(const pb_page *page) {
  const pb_result *result = page->result;
  table self = {
      .head =
          "<caption><b>Does the models' form matter?</b> The estimators lean on different "
          "models, so a gap beyond chance shows that one model is wrong. Intervals come from "
          "the replicates that they share.</caption><thead><tr><th>Estimators</th><th>Gap</th>"
          "<th>Interval</th><th>Beyond chance</th></tr></thead>"};
  for (int64_t k = 0; k < result->outcome_count; k++) {
    const pb_outcome_report *report = &result->outcomes[k];
    for (int i = 0; i < report->appraisal.disagreement_count; i++) {
      const pb_disagreement *found = &report->appraisal.disagreements[i];
      const pb_effect *first = &result->effects[found->effects[0]];
      const int decimals = pb_run_decimals(pb_report_run(result, report), PB_DIFFERENCE);
      const bool is_judged = !isnan(found->limits.low);
      if (i == 0) start_report(page, &self, report);
      start_row(page, first,
                PB_PHRASE(page->arena, "%s − %s", pb_estimator_title(first->estimator),
                          pb_estimator_title(result->effects[found->effects[1]].estimator)));
      pb_markup(page, "<td>%s</td><td>%s</td><td class=\"%s\">%s</td></tr>\n",
                pb_page_number(page, found->gap, decimals),
                is_judged
                    ? pb_limit_words(page, first, found->limits.low, found->limits.high, decimals)
                    : "-",
                found->matters ? "fails" : "", is_judged ? (found->matters ? "yes" : "no") : "-");
    }
  }
  close_table(page, &self);
}

static void write_e_values(const pb_page *page) {
  const pb_result *result = page->result;
  table self = {
      .head =
          "<caption><b>E-values.</b> The least risk ratio that an unmeasured confounder must "
          "have with both treatment and outcome to explain the estimate away, or to bring its "
          "interval to no effect.</caption><thead><tr><th>Estimator</th>"
          "<th>For the estimate</th><th>For the interval</th></tr></thead>"};
  for (int64_t k = 0; k < result->outcome_count; k++) {
    const pb_appraisal *appraisal = &result->outcomes[k].appraisal;
    for (int i = 0; i < appraisal->e_value_count; i++) {
      const pb_e_value *found = &appraisal->e_values[i];
      const pb_effect *effect = &result->effects[found->effect];
      if (i == 0) start_report(page, &self, &result->outcomes[k]);
      start_row(page, effect, pb_estimator_title(effect->estimator));
      pb_markup(page, "<td>%s</td><td>%s</td></tr>\n", pb_page_number(page, found->estimate, 2),
                pb_page_number(page, found->limit, 2));
    }
  }
  close_table(page, &self);
}

void pb_html_robustness(const pb_page *page) {
  const pb_result *result = page->result;
  if (result->options.is_blind) return;
  pb_markup(page, "<h2>Robustness</h2>\n");
  write_figures(page);
  write_disagreements(page);
  write_e_values(page);
  bool withholds = false;
  for (int64_t i = 0; i < result->effect_count; i++)
    withholds |= result->effects[i].failed == PB_HIDDEN;
  if (withholds) pb_markup(page, "<p>An estimate that is withheld is left out here too.</p>\n");
  if (result->options.instrument) {
    pb_markup(page,
              "<p>E-values and bounds concern confounding of the treatment, and do not apply to an "
              "instrument.</p>\n");
  }
}
