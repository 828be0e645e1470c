// The comparisons that get figures of their own.
#include "host/report/html/html.h"

void pb_html_views(const pb_page *page, void write(const pb_page *, const pb_arm_view *)) {
  const pb_result *result = page->result;
  const int others = result->arm_count - 1;
  const int64_t count = result->diagnosis_count * others;
  for (int64_t i = 0; i < pb_min(count, PB_MOST_PANELS); i++) {
    const pb_diagnosis *diagnosis = &result->diagnoses[i / others];
    const int arm = (int)(i % others) + 1;
    const char *clauses[] = {PB_CLAUSE(page, others > 1, "%s against %s", pb_arm_words(page, arm),
                                       result->arm_levels[PB_CONTROL]),
                             pb_diagnosis_words(page, diagnosis)};
    write(page, &(pb_arm_view){diagnosis, pb_diagnosed(result, diagnosis),
                               &diagnosis->comparisons[arm - 1], arm,
                               pb_caption_place(page, pb_join_clauses(page, clauses, 2, ", "))});
  }
  if (count > PB_MOST_PANELS) {
    pb_markup(page,
              "<p>These are the first %d of %s comparisons. The JSON result has them all.</p>\n",
              PB_MOST_PANELS, pb_page_count(page, count));
  } else if (count == 0) {
    pb_markup(page, "<p>The instrument is a number, so there are no arms to compare.</p>\n");
  }
}
