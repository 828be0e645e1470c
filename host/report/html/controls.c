// The negative controls: each estimate against its standard error, and the fits.
#include "host/report/controls.h"

#include "host/inference/normal.h"
#include "host/report/html/axis.h"

enum { EDGE_POINTS = 24 };

static double on_axis(const pb_systematic_error *fit, double value) {
  return fit->is_log ? exp(value) : value;
}

// Where estimates have calibrated intervals that hold no effect.
static void draw_region(const pb_page *page, const pb_plot *plot, const pb_systematic_error *fit,
                        const pb_bias_forecast *forecast, double tail) {
  pb_markup(page, "<path class=\"band\" d=\"");
  for (int k = 0; k < 2 * EDGE_POINTS; k++) {
    const int side = k < EDGE_POINTS ? -1 : 1;
    const double error =
        plot->y.high * (side < 0 ? k : 2 * EDGE_POINTS - 1 - k) / (EDGE_POINTS - 1);
    const double limit = on_axis(fit, pb_bias_limit(forecast, error, tail, side));
    pb_markup(page, "%s%g %g", k == 0 ? "M" : "L", pb_plot_x(plot, limit), pb_plot_y(plot, error));
  }
  pb_markup(page, "Z\"/>");
}

static void draw_point(const pb_page *page, const pb_plot *plot, const pb_systematic_error *fit,
                       const pb_bias_point *point) {
  const char *style = point->still_misses ? "ring" : "control";
  pb_markup(page, "<g><title>%s</title>", point->outcome);
  pb_plot_point(page, plot, point->is_control ? style : "treated",
                on_axis(fit, point->estimate.value), point->estimate.error,
                point->is_control ? 2.6 : 4.5);
  pb_markup(page, "</g>");
}

static void draw_fit(const pb_page *page, const pb_systematic_error *fit) {
  const double tail = (1 - page->result->options.level) / 2;
  const double critical = -pb_normal_quantile(tail);
  const double none = on_axis(fit, 0);
  const char *place = pb_bias_place_words(page, fit);
  pb_plot plot = {
      place ? place : pb_estimator_title(fit->estimator),
      {none, none, pb_capitalised(page, pb_bias_scale_words(page, fit)), .is_log = fit->is_log},
      {0, 0, .title = fit->is_log ? "Standard error of the log ratio" : "Standard error"}};
  for (int64_t i = 0; i < fit->point_count; i++) {
    pb_axis_include(&plot.x, on_axis(fit, fit->points[i].estimate.value));
    pb_axis_include(&plot.y, fit->points[i].estimate.error);
  }
  pb_axis_round(&plot.y);
  pb_bias_forecast forecast;
  pb_forecast_bias(fit->model, NULL, &forecast);
  for (int side = -1; side <= 1; side += 2) {
    pb_axis_include(&plot.x, on_axis(fit, side * critical * plot.y.high));
    pb_axis_include(&plot.x, on_axis(fit, pb_bias_limit(&forecast, plot.y.high, tail, side)));
  }
  pb_axis_round(&plot.x);
  pb_plot_open(page, &plot);
  draw_region(page, &plot, fit, &forecast, tail);
  for (int side = -1; side <= 1; side += 2) {
    pb_plot_line(page, &plot, "guide", none, 0, on_axis(fit, side * critical * plot.y.high),
                 plot.y.high);
  }
  // The outcomes go on top.
  for (int is_control = 1; is_control >= 0; is_control--) {
    for (int64_t i = 0; i < fit->point_count; i++) {
      if (fit->points[i].is_control == is_control) draw_point(page, &plot, fit, &fit->points[i]);
    }
  }
  pb_plot_close(page, &plot);
}

// Those of the verdict, and if that is one, the unadjusted estimates before it.
static void write_figure(const pb_page *page) {
  const pb_result *result = page->result;
  const pb_systematic_error *fits = result->systematic_errors;
  const pb_systematic_error *drawn[PB_MOST_PANELS];
  int count = 0;
  for (int64_t i = 0; i < result->systematic_error_count && count < PB_MOST_PANELS; i++) {
    if (fits[i].model && pb_check_systematic_error(result, &fits[i]) != PB_UNCHECKED)
      drawn[count++] = &fits[i];
  }
  if (count == 0) return;
  const bool is_alone = count == 1 && !pb_bias_place_words(page, drawn[0]);
  pb_markup(page, "<figure><div class=\"panels\">");
  for (int64_t i = 0; is_alone && i < result->systematic_error_count; i++) {
    if (fits[i].model && &fits[i] != drawn[0] && pb_same_text(fits[i].scale, drawn[0]->scale) &&
        pb_same_text(fits[i].estimator, pb_estimator_names[PB_CRUDE])) {
      draw_fit(page, &fits[i]);
    }
  }
  for (int k = 0; k < count; k++) draw_fit(page, drawn[k]);
  pb_markup(page,
            "</div><figcaption><b>Estimates against their standard errors%s.</b> Small points are "
            "negative controls, and large ones the outcomes. Between the dashed lines a plain "
            "interval holds no effect, and in the shaded region a calibrated one does. An open "
            "point is a control that the others do not explain.</figcaption></figure>\n",
            pb_caption_place(page, is_alone ? NULL : drawn[0]->estimator));
}

static void write_row(const pb_page *page, const char *const *row, const char *tag) {
  pb_markup(page, "<tr><th>%s</th>", pb_join_clauses(page, row, PB_BIAS_LABELS, ", "));
  for (int k = PB_BIAS_LABELS; k < PB_BIAS_COLUMNS; k++)
    pb_markup(page, "<%s>%s</%s>", tag, row[k], tag);
  pb_markup(page, "</tr>\n");
}

void pb_html_controls(const pb_page *page) {
  const pb_result *result = page->result;
  if (result->systematic_error_count == 0) return;
  pb_markup(page, "<h2>Negative controls</h2>\n");
  write_figure(page);
  pb_markup(page,
            "<figure><table><caption><b>Systematic error, as a normal distribution of the "
            "bias.</b> %s</caption><thead>",
            pb_bias_legend(page));
  write_row(page, pb_bias_headings, "th");
  pb_markup(page, "</thead><tbody>\n");
  for (int64_t i = 0; i < result->systematic_error_count; i++) {
    const char *row[PB_BIAS_COLUMNS];
    pb_fill_bias_row(page, &result->systematic_errors[i], row);
    write_row(page, row, "td");
  }
  pb_markup(page, "</tbody></table></figure>\n");
}
