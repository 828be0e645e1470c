// The table of systematic errors.
#include "host/report/controls.h"

#include "host/report/terminal/terminal.h"

static const char *short_place(const pb_page *page, const char *subgroup, const char *arm) {
  const char *labels[] = {subgroup ? pb_page_label(page, subgroup) : NULL,
                          page->result->arm_count > 2 ? pb_page_label(page, arm) : NULL};
  return pb_join_clauses(page, labels, 2, ", ");
}

void pb_write_controls(const pb_page *page) {
  const pb_result *result = page->result;
  const int64_t count = result->systematic_error_count;
  pb_grid_row *rows = PB_NEW(page->arena, pb_grid_row, count + 1);
  if (!rows || count == 0) return;
  memcpy((void *)rows[0], (const void *)pb_bias_headings, sizeof pb_bias_headings);
  rows[0][PB_BIAS_PLACE] = short_place(page, result->options.by, result->options.treatment);
  for (int64_t i = 0; i < count; i++) {
    const pb_systematic_error *fit = &result->systematic_errors[i];
    pb_fill_bias_row(page, fit, rows[i + 1]);
    rows[i + 1][PB_BIAS_PLACE] = short_place(page, fit->subgroup, fit->treated);
  }
  fputs("\nSystematic error, from the negative controls; --json has their own estimates\n",
        page->out);
  pb_write_grid(page->out, rows, count + 1, PB_BIAS_LABELS);
  fputc('\n', page->out);
  PB_PARAGRAPH(page, "  ", "%s", pb_bias_legend(page));
}
