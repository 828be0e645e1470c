// The scores of the two arms, their calibration, and how uneven the weights are.
#include "host/report/html/axis.h"

// ---- Plots ----

static double density(const pb_bar *bar, int weighting) {
  return bar->rows > 0 ? bar->share[weighting] / (bar->high - bar->low) : 0;
}

static void write_histograms(const pb_page *page, const pb_arm_view *view, int weighting) {
  static const char *const styles[2][2] = {{"control", "control pooled"},
                                           {"treated", "treated pooled"}};
  const pb_histogram *sides = view->comparison->histograms;
  pb_plot plot = {weighting == PB_BEFORE ? "Before weighting" : "After weighting",
                  {0, 1, .title = "Preference score"},
                  {.title = "Density", .is_mirrored = true}};
  for (int side = 0; side < 2; side++) {
    for (int k = 0; k < sides[side].count * PB_WEIGHTINGS; k++)
      pb_axis_include(&plot.y, 1.1 * density(&sides[side].bars[k / 2], k % 2));
  }
  plot.y.low = -plot.y.high;
  pb_plot_open(page, &plot);
  pb_plot_box(page, &plot, "zone", PB_EQUIPOISE_LOW, plot.y.low, PB_EQUIPOISE_HIGH, plot.y.high);
  for (int side = 0; side < 2; side++) {
    const int sign = side == PB_TREATED ? 1 : -1;
    for (const pb_bar *bar = sides[side].bars; bar < sides[side].bars + sides[side].count; bar++) {
      if (bar->rows == 0) continue;
      pb_plot_box(page, &plot, styles[side][bar->is_pooled], bar->low, 0, bar->high,
                  sign * density(bar, weighting));
    }
    pb_markup(page, "<text class=\"%s %s\" x=\"%g\" y=\"%g\">%s</text>", styles[side][0],
              side == PB_TREATED ? "start" : "end", pb_plot_x(&plot, side == PB_TREATED ? 0.02 : 1),
              pb_plot_y(&plot, sign * 0.9 * plot.y.high) + 4,
              pb_page_label(page, pb_arm_words(page, side == PB_TREATED ? view->arm : PB_CONTROL)));
  }
  pb_plot_line(page, &plot, "axis", 0, 0, 1, 0);
  pb_plot_close(page, &plot);
}

static void write_calibration(const pb_page *page, const pb_calibration *calibration) {
  pb_plot plot = {"Calibration", .x = {.title = "Mean propensity score"}};
  for (int k = 0; k < calibration->count; k++)
    pb_axis_include(&plot.x,
                    fmax(calibration->groups[k].expected, calibration->groups[k].observed));
  pb_axis_round(&plot.x);
  plot.y = (pb_axis){0, plot.x.high, .title = "Share treated"};
  pb_plot_open(page, &plot);
  pb_plot_line(page, &plot, "guide", 0, 0, plot.x.high, plot.x.high);
  for (int k = 0; k < calibration->count; k++) {
    pb_plot_point(page, &plot, "dot", calibration->groups[k].expected,
                  calibration->groups[k].observed, 3.4);
  }
  pb_plot_close(page, &plot);
}

static void write_distance(const pb_page *page, const pb_comparison *comparison) {
  pb_plot plot = {"Distance between the arms",
                  {0, 2, .has_no_ticks = true},
                  .y = {.title = "Maximum mean discrepancy"}};
  for (int k = 0; k < PB_WEIGHTINGS; k++)
    pb_axis_include(&plot.y, 1.12 * fmax(comparison->mmd[k], comparison->mmd_by_chance[k]));
  pb_axis_round(&plot.y);
  pb_plot_open(page, &plot);
  for (int k = 0; k < PB_WEIGHTINGS; k++) {
    const double chance = comparison->mmd_by_chance[k];
    pb_plot_box(page, &plot, "band", k + 0.25, 0, k + 0.75, comparison->mmd[k]);
    pb_plot_line(page, &plot, "guide", k + 0.1, chance, k + 0.9, chance);
    pb_markup(page, "<text x=\"%g\" y=\"%g\">%s</text><text x=\"%g\" y=\"%g\">%s weighting</text>",
              pb_plot_x(&plot, k + 0.5), pb_plot_y(&plot, fmax(comparison->mmd[k], chance)) - 6,
              pb_page_number(page, comparison->mmd[k], 4), pb_plot_x(&plot, k + 0.5),
              pb_plot_y(&plot, 0) + 17, k == PB_BEFORE ? "Before" : "After");
  }
  pb_plot_close(page, &plot);
}

static void write_view(const pb_page *page, const pb_arm_view *view) {
  const pb_comparison *comparison = view->comparison;
  if (comparison->histograms->count == 0) {
    pb_markup(page, "<p>The scores are withheld to protect small counts%s.</p>\n", view->place);
    return;
  }
  pb_markup(page, "<figure><div class=\"panels\">");
  for (int k = 0; k < PB_WEIGHTINGS; k++) write_histograms(page, view, k);
  pb_markup(
      page,
      "</div><figcaption><b>Overlap%s.</b> The preference score is the propensity that a row "
      "would have if the arms were equally large. The shaded band is equipoise, which holds "
      "%s%s of the rows. A pale bar pools neighbours that have few rows.</figcaption></figure>\n"
      "<figure><div class=\"panels\">",
      view->place, comparison->understates_equipoise ? "at least " : "",
      pb_page_percent(page, pb_shown_equipoise(comparison->equipoise)));
  write_calibration(page, &comparison->calibration);
  const bool has_distance = !isnan(comparison->mmd[PB_AFTER]);
  if (has_distance) write_distance(page, comparison);
  pb_markup(
      page,
      "</div><figcaption><b>The propensity model%s.</b> Groups of rows with calibrated scores "
      "lie on the diagonal. Their mean distance from it is %s, and the area under the ROC "
      "curve is %s.%s</figcaption></figure>\n",
      view->place, pb_page_number(page, comparison->calibration.error, 3),
      pb_page_number(page, comparison->auc, 3),
      has_distance ? " The discrepancy compares the arms' joint distributions of covariates; "
                     "dashed lines show what random arms of the same effective sizes would give."
                   : "");
}

// ---- Weights ----

static void write_arm(const pb_page *page, const pb_diagnosis *diagnosis, int arm, bool is_inner) {
  const pb_arm_report *report = &pb_diagnosed(page->result, diagnosis)->arms[arm];
  const pb_weight_spread *spread = &diagnosis->weights[arm];
  pb_markup(page,
            "<tr><th class=\"%s\">%s</th><td>%s</td><td>%s</td><td>%s</td><td>%s</td><td>%s</td>",
            is_inner ? "inner" : "", pb_arm_words(page, arm), pb_page_count(page, report->rows),
            pb_effective_words(page, report), pb_page_number(page, spread->variation, 2),
            pb_page_percent(page, spread->top_share),
            pb_page_count(page, report->rows_without_counterpart));
  if (page->result->options.clip > 0)
    pb_markup(page, "<td>%s</td>", pb_page_count(page, report->rows_clipped));
  pb_markup(page, "</tr>\n");
}

static void write_weights(const pb_page *page) {
  const pb_result *result = page->result;
  pb_markup(
      page,
      "<figure><table><caption><b>Weights.</b> A row has no counterpart if its "
      "fitted probability of an arm that the estimand needs is under one in a million.</caption>"
      "<thead><tr><th>Arm</th><th>Rows</th><th>Effective size</th><th>SD / mean</th>"
      "<th>Held by the top 1%%</th><th>No counterpart</th>");
  if (result->options.clip > 0) pb_markup(page, "<th>Clipped</th>");
  pb_markup(page, "</tr></thead><tbody>\n");
  for (int64_t i = 0; i < result->diagnosis_count; i++) {
    const char *place = pb_diagnosis_words(page, &result->diagnoses[i]);
    if (place) pb_markup(page, "<tr class=\"group\"><th colspan=\"6\">%s</th></tr>\n", place);
    for (int k = 0; k < result->arm_count; k++)
      write_arm(page, &result->diagnoses[i], pb_arm_in_place(result, k), place != NULL);
  }
  pb_markup(page, "</tbody></table></figure>\n");
}

void pb_html_overlap(const pb_page *page) {
  if (!page->result->outcomes->has_scores) {
    pb_markup(page,
              "<p>Two-stage least squares has no propensity scores or weights to examine.</p>\n");
    return;
  }
  pb_html_views(page, write_view);
  write_weights(page);
}
