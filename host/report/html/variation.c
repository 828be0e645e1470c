// Effects for individuals: the doubly robust effect by quintile of the held-out prediction.
#include "host/inference/scale.h"
#include "host/report/html/axis.h"
#include "host/report/learning_words.h"

static pb_axis find_axis(const pb_page *page, const pb_variation *variation) {
  const pb_result *result = page->result;
  const double average = result->effects->estimate;
  pb_axis axis = {average, average,
                  .title = pb_capitalised(
                      page, pb_scale_words(page, result->outcomes->outcome.family, PB_DIFFERENCE))};
  for (const pb_quintile *each = variation->quintiles; each < variation->quintiles + PB_QUINTILES;
       each++) {
    pb_axis_include(&axis, each->predicted);
    pb_axis_include(&axis, each->effect.estimate);
    pb_axis_include(&axis, each->effect.lower);
    pb_axis_include(&axis, each->effect.upper);
  }
  pb_axis_round(&axis);
  return axis;
}

static void write_figure(const pb_page *page, const pb_variation *variation) {
  const pb_axis axis = find_axis(page, variation);
  const int decimals = pb_quintile_decimals(variation);
  const char *reasons[PB_QUINTILES];
  pb_footnotes footnotes = {reasons, 0};
  pb_markup(page,
            "<figure><table class=\"strips\"><thead><tr><th>Quintile</th><th></th>"
            "<th>Estimate (%s CI)</th><th>Predicted</th><th>Rows</th></tr></thead><tbody>\n",
            PB_PHRASE(page->arena, "%.10g%%", 100 * page->result->options.level));
  for (int q = 0; q < PB_QUINTILES; q++) {
    const pb_effect *effect = &variation->quintiles[q].effect;
    pb_markup(page, "<tr><th>%s</th>", pb_quintile_name(q));
    pb_strip_open(page, &axis, page->result->effects->estimate);
    if (effect->interval) pb_strip_line(page, &axis, "span", effect->lower, effect->upper);
    pb_strip_point(page, &axis, "ring", variation->quintiles[q].predicted);
    pb_strip_point(page, &axis, "dot", effect->estimate);
    pb_strip_close(page);
    pb_markup(page, "<td>%s%s<sup>%s</sup></td><td>%s</td><td>%s</td></tr>\n",
              pb_page_number(page, effect->estimate, decimals),
              PB_CLAUSE(page, effect->interval, " (%s)",
                        pb_limit_words(page, effect, effect->lower, effect->upper, decimals)),
              PB_CLAUSE(page, effect->reason, "%d", pb_footnote_number(&footnotes, effect->reason)),
              pb_page_number(page, variation->quintiles[q].predicted, decimals),
              pb_page_count(page, effect->rows_used));
  }
  pb_strip_axis(page, &axis);
  pb_markup(page,
            "<figcaption><b>The effect by quintile of its prediction.</b> Each row was ranked by "
            "a model that had not seen it. Dots and lines are the doubly robust estimates, rings "
            "are the mean predictions, and the dashed line is the average effect. If the "
            "predictions are right, the dots follow the rings.");
  pb_html_footnotes(page, &footnotes);
  pb_markup(page, "</figcaption></figure>\n");
}

void pb_html_variation(const pb_page *page) {
  const pb_individuals *all = page->result->individuals;
  if (!all) return;
  pb_markup(page, "<h2>Effects for individuals</h2>\n<p>%s.</p>\n", pb_individuals_words(page));
  if (all->variation.is_hidden) {
    pb_markup(page,
              "<p>The quintiles are withheld, since they would give away a small count.</p>\n");
  } else {
    write_figure(page, &all->variation);
  }
}
