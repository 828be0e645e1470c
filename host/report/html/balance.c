// The baseline table, the Love plot and, for a wide cohort, every term as a point.
#include "host/diagnostics/verdict.h"
#include "host/report/html/axis.h"

// Up to WHOLE terms are all listed. Of more, only the worst FEW are.
enum { WHOLE = 60, FEW = 30 };

static int64_t listed_count(const pb_result *result) {
  return result->covariate_count <= WHOLE ? result->covariate_count : FEW;
}

// Among so many flags some nest, as a code does in its parent, and their counts would tell how few
// rows have one without the other.
static bool shows_counts(const pb_result *result) {
  return result->covariate_count <= WHOLE || result->hidden_under == 0;
}

static const char *term_words(const pb_page *page, int64_t j) {
  return pb_phrase_shortened(page->arena, pb_covariate_words(page, j), 160, 110);
}

static bool fails(const pb_page *page, const pb_arm_view *view, int64_t j, int weighting) {
  const pb_options *options = &page->result->options;
  return view->report->has_scores && weighting == pb_judged_weighting(options) &&
         fabs(view->comparison->balance[j].smd[weighting]) > options->max_smd;
}

static void write_smd(const pb_page *page, const pb_arm_view *view, int64_t j, int weighting) {
  pb_markup(
      page, "<td class=\"%s\">%s</td>", fails(page, view, j, weighting) ? "fails" : "",
      pb_smd_words(page, view->diagnosis->states[j], view->comparison->balance[j].smd[weighting]));
}

// ---- The baseline table ----

static const char *summary_words(const pb_page *page, const pb_arm_view *view, int64_t j, int arm,
                                 int weighting) {
  const pb_covariate_state state = view->diagnosis->states[j];
  const pb_arm_summary *summaries = view->diagnosis->summaries + j * page->result->arm_count;
  const pb_arm_summary *own = &summaries[arm];
  if (state.is_hidden || (state.is_flag && state.is_blurred)) return PB_HIDDEN_MARK;
  if (isnan(own->mean[weighting])) return "-";
  if (state.is_flag) {
    const char *share = pb_page_percent(page, own->mean[weighting]);
    if (weighting == PB_AFTER || !shows_counts(page->result)) return share;
    return PB_PHRASE(page->arena, "%s (%s)", pb_page_count(page, own->non_zeros), share);
  }
  const int decimals = pb_decimals_for(
      fmax(summaries[PB_CONTROL].deviation[PB_BEFORE], summaries[view->arm].deviation[PB_BEFORE]));
  return PB_PHRASE(page->arena, "%s (%s)", pb_page_number(page, own->mean[weighting], decimals),
                   pb_page_number(page, own->deviation[weighting], decimals));
}

static void write_term(const pb_page *page, const pb_arm_view *view, int64_t j, bool is_in_order) {
  const pb_covariate *covariate = &page->result->covariates[j];
  const pb_covariate_state state = view->diagnosis->states[j];
  const bool is_level = is_in_order && covariate->factor;
  if (is_level && covariate->level_count > 0)
    pb_markup(page, "<tr><th colspan=\"4\">%s</th></tr>\n",
              pb_factor_words(page, covariate->factor));
  pb_markup(page, "<tr><th class=\"%s\">%s</th>", is_level ? "inner" : "",
            is_level ? covariate->level : term_words(page, j));
  for (int k = 0; k <= view->report->has_scores; k++) {
    pb_markup(page, "<td>%s</td><td>%s</td>", summary_words(page, view, j, view->arm, k),
              summary_words(page, view, j, PB_CONTROL, k));
    write_smd(page, view, j, k);
  }
  const double ratio = view->comparison->balance[j].variance_ratio[view->report->has_scores];
  pb_markup(page, "<td>%s</td></tr>\n", state.is_flag ? "" : pb_page_number(page, ratio, 2));
}

static void write_arm_heading(const pb_page *page, const pb_arm_view *view, int arm,
                              int weighting) {
  const pb_arm_report *report = &view->report->arms[arm];
  pb_markup(page, "<th>%s<small>%s&nbsp;=&nbsp;%s</small></th>", pb_arm_words(page, arm),
            weighting == PB_BEFORE ? "n" : "ESS",
            weighting == PB_BEFORE ? pb_page_count(page, report->rows)
                                   : pb_effective_words(page, report));
}

static void write_table(const pb_page *page, const pb_arm_view *view) {
  const pb_result *result = page->result;
  const int64_t listed = listed_count(result);
  const bool is_whole = listed == result->covariate_count;
  const int64_t *order = pb_rank_covariates(page, view->comparison, PB_BEFORE);
  if (!order) return;
  pb_markup(page,
            "<figure><table><caption><b>Baseline characteristics%s.</b> %s"
            "Values are mean (SD), or %s.%s SMD, standardised mean difference; VR, variance "
            "ratio%s.</caption><thead>",
            view->place,
            PB_CLAUSE(page, !is_whole, "The %d of %s terms that differed most before weighting. ",
                      FEW, pb_page_count(page, result->covariate_count)),
            shows_counts(result) ? "n (%)" : "%",
            result->options.weights ? " All but n use the sampling weights." : "",
            view->report->has_scores ? "; ESS, effective sample size" : "");
  if (view->report->has_scores) {
    pb_markup(page,
              "<tr><td></td><th colspan=\"3\">Before weighting</th>"
              "<th colspan=\"4\">After weighting</th></tr>");
  }
  pb_markup(page, "<tr><th>Term</th>");
  for (int k = 0; k <= view->report->has_scores; k++) {
    write_arm_heading(page, view, view->arm, k);
    write_arm_heading(page, view, PB_CONTROL, k);
    pb_markup(page, "<th>SMD</th>");
  }
  pb_markup(page, "<th>VR</th></tr></thead><tbody>\n");
  for (int64_t i = 0; i < listed; i++) write_term(page, view, is_whole ? i : order[i], is_whole);
  pb_markup(page, "</tbody></table></figure>\n");
}

// ---- Plots ----

static int64_t hidden_count(const pb_page *page, const pb_arm_view *view) {
  int64_t count = 0;
  for (int64_t j = 0; j < page->result->covariate_count; j++)
    count += view->diagnosis->states[j].is_hidden;
  return count;
}

static void close_figure(const pb_page *page, const pb_arm_view *view) {
  const int64_t hidden = hidden_count(page, view);
  if (hidden > 0) {
    pb_markup(page, " Not drawn, to protect small counts: %s, which the verdict does include.",
              pb_phrase_noun(page->arena, hidden, "term"));
  }
  pb_markup(page, "</figcaption></figure>\n");
}

static pb_axis smd_axis(const pb_page *page, const char *title) {
  return (pb_axis){0, 1.2 * page->result->options.max_smd, .title = title};
}

static void write_love_plot(const pb_page *page, const pb_arm_view *view) {
  const pb_result *result = page->result;
  const int64_t listed =
      pb_min(listed_count(result), result->covariate_count - hidden_count(page, view));
  const bool is_whole = result->covariate_count <= WHOLE;
  const int64_t *order =
      pb_rank_covariates(page, view->comparison, is_whole ? PB_BEFORE : PB_AFTER);
  if (!order || listed == 0) return;
  pb_axis axis = smd_axis(page, "Absolute standardised mean difference");
  for (int64_t i = 0; i < listed * PB_WEIGHTINGS; i++)
    pb_axis_include(&axis, fabs(view->comparison->balance[order[i / 2]].smd[i % 2]));
  pb_axis_round(&axis);
  pb_markup(page,
            "<figure><table class=\"strips love\"><thead><tr><th>Term</th><th></th>"
            "<th>○&nbsp;Before</th><th>●&nbsp;After</th></tr></thead><tbody>\n");
  for (int64_t i = 0; i < listed; i++) {
    const int64_t j = order[i];
    const double *smd = view->comparison->balance[j].smd;
    pb_markup(page, "<tr><th>%s</th>", term_words(page, j));
    pb_strip_open(page, &axis, result->options.max_smd);
    pb_strip_line(page, &axis, "faint", axis.low, axis.high);
    pb_strip_point(page, &axis, "ring", fabs(smd[PB_BEFORE]));
    pb_strip_point(page, &axis, fails(page, view, j, PB_AFTER) ? "dot fails" : "dot",
                   fabs(smd[PB_AFTER]));
    pb_strip_close(page);
    for (int k = 0; k < PB_WEIGHTINGS; k++) write_smd(page, view, j, k);
    pb_markup(page, "</tr>\n");
  }
  pb_strip_axis(page, &axis);
  pb_markup(page,
            "<figcaption><b>Balance before and after weighting%s.</b> %sThe dashed line is the "
            "limit of %s.",
            view->place,
            PB_CLAUSE(page, !is_whole, "The %s that differ most after weighting. ",
                      pb_phrase_noun(page->arena, listed, "term")),
            PB_PHRASE(page->arena, "%g", result->options.max_smd));
  close_figure(page, view);
}

// Points that would cover each other are drawn once, which bounds the page's size.
static void write_scatter(const pb_page *page, const pb_arm_view *view) {
  enum { CELLS = 128 };
  const pb_result *result = page->result;
  const pb_balance *balance = view->comparison->balance;
  const double limit = result->options.max_smd;
  pb_plot plot = {
      pb_phrase_noun(page->arena, result->covariate_count - hidden_count(page, view), "term"),
      smd_axis(page, "|SMD| before weighting"), smd_axis(page, "|SMD| after weighting")};
  bool *is_taken = PB_NEW(page->arena, bool, (int64_t)(CELLS + 1) * (CELLS + 1));
  if (!is_taken) return;
  for (int64_t j = 0; j < result->covariate_count; j++) {
    pb_axis_include(&plot.x, fabs(balance[j].smd[PB_BEFORE]));
    pb_axis_include(&plot.y, fabs(balance[j].smd[PB_AFTER]));
  }
  pb_axis_round(&plot.x);
  pb_axis_round(&plot.y);
  pb_markup(page, "<figure><div class=\"panels\">");
  pb_plot_open(page, &plot);
  for (int64_t j = 0; j < result->covariate_count; j++) {
    const double before = fabs(balance[j].smd[PB_BEFORE]);
    const double after = fabs(balance[j].smd[PB_AFTER]);
    bool *cell = &is_taken[lround(CELLS * pb_axis_place(&plot.x, before)) * (CELLS + 1) +
                           lround(CELLS * pb_axis_place(&plot.y, after))];
    if (isnan(after) || *cell) continue;
    *cell = true;
    pb_plot_point(page, &plot, fails(page, view, j, PB_AFTER) ? "dot fails" : "speck", before,
                  after, 1.8);
  }
  pb_plot_line(page, &plot, "guide", 0, limit, plot.x.high, limit);
  pb_plot_close(page, &plot);
  pb_markup(
      page,
      "</div><figcaption><b>Balance of every term%s.</b> Each point is a term, and those under "
      "the dashed line are balanced after weighting.",
      view->place);
  close_figure(page, view);
}

static void write_view(const pb_page *page, const pb_arm_view *view) {
  if (view->report->arms[PB_CONTROL].rows == PB_HIDDEN) {
    pb_markup(page, "<p>Withheld to protect small counts%s.</p>\n", view->place);
    return;
  }
  write_table(page, view);
  if (!view->report->has_scores) return;
  if (page->result->covariate_count > WHOLE) write_scatter(page, view);
  write_love_plot(page, view);
}

void pb_html_balance(const pb_page *page) {
  if (page->result->covariate_count == 0) {
    pb_markup(page, "<p>No covariates were named, so there is no balance to judge.</p>\n");
  } else {
    pb_html_views(page, write_view);
  }
}
