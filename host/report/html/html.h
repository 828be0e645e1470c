// The report as one page, with no script and nothing to fetch. template.html holds its frame and
// its styles, and these parts fill the {{slots}}.
#ifndef PB_REPORT_HTML_HTML_H
#define PB_REPORT_HTML_HTML_H

#include "host/report/words.h"

// ---- markup.c ----

// The format is markup, with only %s, %d, %g and %%. Every %s is escaped, so that users' text stays
// text, and gets true minus signs. %g is a coordinate.
void pb_markup(const pb_page *page, const char *format, ...) __attribute__((format(printf, 2, 3)));

// Escapes `text`, and leaves its hyphens alone.
void pb_verbatim(const pb_page *page, const char *text);

// At the end of a caption.
void pb_html_footnotes(const pb_page *page, const pb_footnotes *footnotes);

// ": `place`", or nothing if that is NULL.
const char *pb_caption_place(const pb_page *page, const char *place);

// Of the product's own words, which start with a small ASCII letter.
const char *pb_capitalised(const pb_page *page, const char *words);

// An effective size. A small one has a decimal, so that it is not taken for a count.
const char *pb_effective_words(const pb_page *page, const pb_arm_report *arm);

// "12 (3.4%)", or the count alone if `of` is hidden.
const char *pb_count_and_share(const pb_page *page, int64_t count, int64_t of);

// ---- views.c: what gets figures of its own ----

enum { PB_MOST_PANELS = 12 };

// One arm against the control, in one diagnosis.
typedef struct pb_arm_view {
  const pb_diagnosis *diagnosis;
  const pb_outcome_report *report;
  const pb_comparison *comparison;
  int arm;
  const char *place;  // tells it from the others, for a caption
} pb_arm_view;

// Calls `write` for the first PB_MOST_PANELS, and says so if there are more.
void pb_html_views(const pb_page *page, void write(const pb_page *, const pb_arm_view *));

// ---- The slots ----

void pb_html_title(const pb_page *page);
void pb_html_answer(const pb_page *page);
void pb_html_effects(const pb_page *page);
void pb_html_controls(const pb_page *page);
void pb_html_variation(const pb_page *page);
void pb_html_curves(const pb_page *page);
void pb_html_rows(const pb_page *page);
void pb_html_balance(const pb_page *page);
void pb_html_overlap(const pb_page *page);
void pb_html_robustness(const pb_page *page);
void pb_html_methods(const pb_page *page);
void pb_html_notes(const pb_page *page);
void pb_html_record(const pb_page *page);

// ---- answer.c ----

// "Doubly robust (AIPW)"
const char *pb_estimator_title(const char *estimator);

// "risk difference", "rate ratio" and so on.
const char *pb_scale_words(const pb_page *page, pb_family family, int64_t scale);

#endif
