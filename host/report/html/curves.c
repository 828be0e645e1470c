// The curves of event times, with their bands and the numbers at risk.
#include "host/report/html/axis.h"

// Okabe and Ito's colours follow the page's two, and the last are Tol's.
static const char *const colours[PB_MOST_ARMS] = {
    "var(--control)", "var(--treated)", "#009e73", "#cc79a7", "#e69f00",
    "#56b4e9",        "#000",           "#882255", "#999933", "#332288"};

typedef struct figure {
  const pb_page *page;
  const pb_outcome_report *report;
  int64_t length;
  pb_plot plot;
  bool has_bands;
  bool has_gaps;  // points that are masked
} figure;

static void write_vertex(const figure *self, double time, double risk) {
  pb_markup(self->page, "%g,%g ", pb_plot_x(&self->plot, time), pb_plot_y(&self->plot, risk));
}

static void write_band(figure *self, int arm, int weighting) {
  const pb_curve_point *points = self->report->curves + arm * self->length;
  pb_markup(self->page, "<polygon class=\"ribbon\" style=\"fill:%s\" points=\"", colours[arm]);
  for (int64_t i = 0; i < 2 * self->length; i++) {
    const bool is_upper = i < self->length;
    const pb_curve_point *point = &points[is_upper ? i : 2 * self->length - 1 - i];
    if (isnan(point->lower[weighting])) continue;
    self->has_bands = true;
    write_vertex(self, point->time, is_upper ? point->upper[weighting] : point->lower[weighting]);
  }
  pb_markup(self->page, "\"/>");
}

static void write_line(figure *self, int arm, int weighting) {
  const pb_curve_point *points = self->report->curves + arm * self->length;
  pb_markup(self->page, "<polyline class=\"curve\" style=\"stroke:%s\" points=\"", colours[arm]);
  write_vertex(self, 0, 0);
  for (const pb_curve_point *point = points; point < points + self->length; point++) {
    self->has_gaps |= isnan(point->risk[weighting]) && self->page->result->hidden_under > 0;
    if (!isnan(point->risk[weighting])) write_vertex(self, point->time, point->risk[weighting]);
  }
  pb_markup(self->page, "\"/>");
}

static bool is_drawn(const figure *self, pb_estimator estimator) {
  for (int64_t i = 0; i < self->length * self->page->result->arm_count; i++) {
    if (!isnan(self->report->curves[i].risk[pb_weighting_of(estimator)])) return true;
  }
  return false;
}

static void write_panel(figure *self, pb_estimator estimator) {
  const pb_page *page = self->page;
  const int arms = page->result->arm_count;
  self->plot.name = pb_estimator_title(pb_estimator_names[estimator]);
  pb_plot_open(page, &self->plot);
  for (int arm = 0; arm < arms; arm++) write_band(self, arm, pb_weighting_of(estimator));
  for (int place = 0; place < arms; place++) {
    const int arm = pb_arm_in_place(page->result, place);
    write_line(self, arm, pb_weighting_of(estimator));
    pb_markup(page, "<text class=\"start\" style=\"fill:%s\" x=\"%g\" y=\"%g\">%s</text>",
              colours[arm], pb_plot_x(&self->plot, 0) + 8,
              pb_plot_y(&self->plot, self->plot.y.high) + 12 + 14 * place,
              pb_page_label(page, pb_arm_words(page, arm)));
  }
  pb_plot_close(page, &self->plot);
}

static void write_at_risk(const figure *self) {
  const pb_page *page = self->page;
  pb_markup(page, "<table><thead><tr><th>At risk at time</th>");
  for (int64_t k = 0; k < self->length; k++) {
    if (pb_is_landmark(k, self->length))
      pb_markup(page, "<th>%s</th>", PB_PHRASE(page->arena, "%.10g", self->report->curves[k].time));
  }
  pb_markup(page, "</tr></thead><tbody>\n");
  for (int place = 0; place < page->result->arm_count; place++) {
    const int arm = pb_arm_in_place(page->result, place);
    pb_markup(page, "<tr><th style=\"color:%s\">%s</th>", colours[arm], pb_arm_words(page, arm));
    for (int64_t k = 0; k < self->length; k++) {
      if (!pb_is_landmark(k, self->length)) continue;
      pb_markup(page, "<td>%s</td>",
                pb_page_count(page, self->report->curves[arm * self->length + k].at_risk));
    }
    pb_markup(page, "</tr>\n");
  }
  pb_markup(page, "</tbody></table>");
}

static void write_caption(const figure *self) {
  const pb_page *page = self->page;
  const pb_result *result = page->result;
  const pb_outcome_report *report = self->report;
  const char *sentences[] = {
      PB_CLAUSE(page, report->competing, "Aalen–Johansen estimates, with %s as a competing event.",
                report->competing),
      PB_CLAUSE(page, !report->competing, "One minus the Kaplan–Meier estimates."),
      PB_CLAUSE(page, !self->has_gaps, "Lines join %d times.", (int)self->length),
      PB_CLAUSE(page, self->has_gaps, "Lines join times that are at least %s events apart.",
                pb_page_count(page, result->hidden_under)),
      PB_CLAUSE(page, self->has_bands, "Bands are pointwise %.10g%% bootstrap intervals.",
                100 * result->options.level),
      "The numbers at risk are unweighted.",
  };
  pb_markup(
      page, "<figcaption><b>Risk of %s over time%s.</b> %s</figcaption>",
      pb_outcome_words(page, &report->outcome),
      PB_CLAUSE(page, report->subgroup, ", where %s = %s", result->options.by, report->subgroup),
      pb_join_clauses(page, sentences, sizeof sentences / sizeof *sentences, " "));
}

static void write_figure(const pb_page *page, const pb_outcome_report *report) {
  const pb_options *options = &page->result->options;
  figure self = {page, report, page->result->curve_length,
                 .plot = {.x = {0, options->horizon, .title = pb_page_label(page, report->time)},
                          .y = {.title = "Risk"}}};
  bool is_withheld = true;
  for (int k = 0; k < options->estimator_count; k++) {
    const int weighting = pb_weighting_of(options->estimators[k]);
    is_withheld &= !is_drawn(&self, options->estimators[k]);
    for (int64_t i = 0; i < self.length * page->result->arm_count; i++) {
      pb_axis_include(&self.plot.y, report->curves[i].risk[weighting]);
      pb_axis_include(&self.plot.y, report->curves[i].upper[weighting]);
    }
  }
  if (is_withheld) {
    pb_markup(page, "<p>The curves are withheld to protect small counts%s.</p>\n",
              pb_caption_place(page, pb_report_words(page, report)));
    return;
  }
  pb_axis_round(&self.plot.y);
  pb_markup(page, "<figure><div class=\"panels\">");
  for (int k = 0; k < options->estimator_count; k++) {
    if (is_drawn(&self, options->estimators[k])) write_panel(&self, options->estimators[k]);
  }
  pb_markup(page, "</div>");
  write_at_risk(&self);
  write_caption(&self);
  pb_markup(page, "</figure>\n");
}

void pb_html_curves(const pb_page *page) {
  const pb_result *result = page->result;
  if (result->curve_length == 0) return;
  pb_markup(page, "<h2>Risk over time</h2>\n");
  int64_t count = 0;
  for (int64_t k = 0; k < result->outcome_count; k++) {
    const pb_outcome_report *report = &result->outcomes[k];
    if (!report->outcome.is_control && count++ < PB_MOST_PANELS) write_figure(page, report);
  }
  if (count > PB_MOST_PANELS) {
    pb_markup(page, "<p>These are the first %d of %s. The JSON result has them all.</p>\n",
              PB_MOST_PANELS, pb_page_count(page, count));
  }
}
