// Effects for individuals: the quintiles, and the test of variation.
#include "host/report/learning_words.h"
#include "host/report/terminal/terminal.h"

static void write_quintiles(const pb_page *page, const pb_variation *variation) {
  const int decimals = pb_quintile_decimals(variation);
  const char *reasons[PB_QUINTILES];
  pb_footnotes footnotes = {reasons, 0};
  pb_grid_row rows[1 + PB_QUINTILES] = {
      {"quintile", "rows", "predicted", "doubly robust",
       PB_PHRASE(page->arena, "%.10g%% interval", 100 * page->result->options.level)}};
  for (int q = 0; q < PB_QUINTILES; q++) {
    const pb_effect *effect = &variation->quintiles[q].effect;
    const char **row = rows[1 + q];
    row[0] = pb_quintile_name(q);
    row[1] = pb_page_count(page, effect->rows_used);
    row[2] = pb_page_number(page, variation->quintiles[q].predicted, decimals);
    row[3] = pb_page_number(page, effect->estimate, decimals);
    row[4] = pb_limit_words(page, effect, effect->lower, effect->upper, decimals);
    row[PB_GRID_COLUMNS - 1] =
        PB_CLAUSE(page, effect->reason, "[%d]", pb_footnote_number(&footnotes, effect->reason));
  }
  pb_write_grid(page->out, rows, 1 + PB_QUINTILES, 1);
  pb_write_footnotes(page, &footnotes);
  fputc('\n', page->out);
}

void pb_write_individuals(const pb_page *page) {
  const pb_individuals *all = page->result->individuals;
  if (!all) return;
  fputs("\nEffects for individuals\n", page->out);
  if (!all->variation.is_hidden) write_quintiles(page, &all->variation);
  PB_PARAGRAPH(page, "  Variation    ", "%s", pb_variation_words(page));
  PB_PARAGRAPH(page, "  Individuals  ", "%s", pb_individuals_words(page));
}
