#include "host/report/page.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "host/report/controls.h"
#include "host/report/mask/mask.h"
#include "host/system/buffer.h"
#include "host/text/characters.h"
#include "host/text/plain_locale.h"
#include "kernels/base/status.h"

enum { WIDEST_NUMBER = 10, MOST_DECIMALS = 7, WIDEST_LABEL = 20, RATIO_DECIMALS = 3 };

pb_status pb_render(const pb_result *result, bool always_masks, void write(const pb_page *),
                    char **text, pb_error *error) {
  pb_buffer buffer;
  pb_arena arena = {0};
  const pb_page page = {pb_buffer_open(&buffer), &arena,
                        pb_without_controls(pb_shown_result(result, always_masks, &arena), &arena)};
  if (page.out && page.result) PB_IN_PLAIN_LOCALE(write(&page));
  *text = pb_buffer_close(&buffer, !arena.failed);
  pb_arena_free(&arena);
  return *text ? PB_OK : PB_OUT_OF_MEMORY(error);
}

const char *pb_join_clauses(const pb_page *page, const char *const *clauses, size_t count,
                            const char *between) {
  const char *line = NULL;
  for (size_t i = 0; i < count; i++) {
    if (!clauses[i]) continue;
    line = line ? PB_PHRASE(page->arena, "%s%s%s", line, between, clauses[i]) : clauses[i];
  }
  return line;
}

int pb_footnote_number(pb_footnotes *footnotes, const char *text) {
  int index = 0;
  while (index < footnotes->count && !pb_same_text(footnotes->texts[index], text)) index++;
  if (index == footnotes->count) footnotes->texts[footnotes->count++] = text;
  return index + 1;
}

const char *pb_page_percent(const pb_page *page, double share) {
  return isnan(share) ? "-" : PB_PHRASE(page->arena, "%.1f%%", 100 * share);
}

const char *pb_page_count(const pb_page *page, int64_t count) {
  return pb_phrase_count(page->arena, count);
}

// Fixed decimals line up; three digits and an exponent take over where they would not do.
const char *pb_page_number(const pb_page *page, double value, int decimals) {
  if (!isfinite(value)) return "-";
  const char *fixed = PB_PHRASE(page->arena, "%.*f", decimals, value);
  const bool fits = decimals <= MOST_DECIMALS && strlen(fixed) <= WIDEST_NUMBER;
  return fits ? fixed : PB_PHRASE(page->arena, "%.2e", value);
}

static const char *one_line(const pb_page *page, const char *name) {
  char *label = pb_arena_print(page->arena, "%s", name);
  if (!label) return "";
  pb_text_make_printable(label);
  for (char *each = label; (each = strchr(each, '\n'));) *each = ' ';
  return label;
}

const char *pb_page_label(const pb_page *page, const char *name) {
  return pb_phrase_shortened(page->arena, one_line(page, name), WIDEST_LABEL, 6);
}

// A name as long as a sentence needs more of its end to be known.
const char *pb_page_term_label(const pb_page *page, const char *name) {
  enum { SENTENCE_BYTES = 60 };
  if (strlen(name) <= SENTENCE_BYTES) return pb_page_label(page, name);
  return pb_phrase_shortened(page->arena, one_line(page, name), 34, 26);
}

int pb_decimals_for(double value) {
  return value > 0 && isfinite(value) ? (int)fmax(0, 2 - floor(log10(value))) : 2;
}

// A run ends where its first estimator, arm and scale come round again.
pb_effect_run pb_effect_run_at(const pb_effect *effects, int64_t left) {
  pb_effect_run run = {effects, .scales = 1};
  while (run.scales < left && !pb_same_text(effects[run.scales].scale, effects->scale))
    run.scales++;
  do {
    run.count += run.scales;
  } while (run.count < left && !(pb_same_text(effects[run.count].estimator, effects->estimator) &&
                                 pb_same_text(effects[run.count].treated, effects->treated)));
  return run;
}

// Three digits of the smallest error that is more than rounding, or else of the means.
int pb_run_decimals(pb_effect_run run, int64_t place) {
  if (pb_is_ratio(pb_run_scale(run, place))) return RATIO_DECIMALS;
  double error = INFINITY;
  double size = 0;
  for (int64_t i = place; i < run.count; i += run.scales) {
    const pb_effect *effect = &run.first[i];
    const double mean = fmax(fabs(effect->mean_treated), fabs(effect->mean_control));
    size = fmax(size, isnan(mean) ? fabs(effect->estimate) : mean);
    const double own = isnan(effect->se_sandwich) ? effect->se : effect->se_sandwich;
    // Restricted means share their first digits when events are too few for an interval.
    const bool counts = effect->interval || pb_run_scale(run, place) == PB_RMST_DIFFERENCE;
    if (counts && own > 1e-12 * size) error = fmin(error, own);
  }
  return pb_decimals_for(isinf(error) ? size : error);
}

const char *pb_limit_words(const pb_page *page, const pb_effect *effect, double lower, double upper,
                           int decimals) {
  if (!effect->interval) return "-";
  if (isnan(lower) && isnan(upper)) return "unbounded";
  return PB_PHRASE(page->arena, "%s to %s", pb_page_number(page, lower, decimals),
                   isnan(upper) ? "infinity" : pb_page_number(page, upper, decimals));
}
