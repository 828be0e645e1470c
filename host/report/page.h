// What the parts of a report for a person share, as text or as HTML.
#ifndef PB_REPORT_PAGE_H
#define PB_REPORT_PAGE_H

#include <stdio.h>

#include "host/report/phrase.h"
#include "host/result/result.h"

typedef struct pb_page {
  FILE *out;
  pb_arena *arena;
  const pb_result *result;
} pb_page;

#define PB_CLAUSE(page, holds, ...) ((holds) ? PB_PHRASE((page)->arena, __VA_ARGS__) : NULL)

// Those that are not NULL, with `between` them; NULL if all are.
const char *pb_join_clauses(const pb_page *page, const char *const *clauses, size_t count,
                            const char *between);

// Collects what `write` prints. The page's result is masked if `always_masks`, or the user asked,
// and lacks the negative controls' own outcomes.
pb_status pb_render(const pb_result *result, bool always_masks, void write(const pb_page *),
                    char **text, pb_error *error);

// Cells for a grid.
const char *pb_page_count(const pb_page *page, int64_t count);
const char *pb_page_number(const pb_page *page, double value, int decimals);
const char *pb_page_label(const pb_page *page, const char *name);
const char *pb_page_term_label(const pb_page *page,
                               const char *name);  // from any bytes; kept short

const char *pb_page_percent(const pb_page *page, double share);

// The distinct reasons under a table or a figure, in the order that they are first cited.
typedef struct pb_footnotes {
  const char **texts;  // with room for one for each citation
  int count;
} pb_footnotes;

// From 1. Adds `text` if it is new.
int pb_footnote_number(pb_footnotes *footnotes, const char *text);

// Enough decimals for three digits of `value`.
int pb_decimals_for(double value);

// The effects of one outcome in one subgroup: by estimator, treated arm and scale.
typedef struct pb_effect_run {
  const pb_effect *first;
  int64_t count;
  int64_t scales;
} pb_effect_run;

// The run that starts at `effects`, of which `left` remain.
pb_effect_run pb_effect_run_at(const pb_effect *effects, int64_t left);

// The scale in that place of the run. A difference is first, and a ratio second.
static inline pb_scale pb_run_scale(pb_effect_run run, int64_t place) {
  return pb_scale_named(run.first[place].scale);
}

// The decimals that suit a run's effects on that scale.
int pb_run_decimals(pb_effect_run run, int64_t place);

// "2.5 to 4.4", for any limits of an effect.
const char *pb_limit_words(const pb_page *page, const pb_effect *effect, double lower, double upper,
                           int decimals);

#endif
