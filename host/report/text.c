// A result as a page for a person.
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "host/effect/scale.h"
#include "host/options/plain_locale.h"
#include "host/report/layout.h"
#include "host/report/notes.h"
#include "host/report/phrase.h"
#include "kernels/base/status.h"

enum { MOST_NOTES = 20, WIDEST_NUMBER = 10, MOST_DECIMALS = 7 };

typedef struct page {
  FILE *out;
  pb_arena *arena;
  const pb_result *result;
} page;

#define PARAGRAPH(self, lead, ...) \
  pb_write_paragraph((self)->out, (self)->arena, lead, PB_PHRASE((self)->arena, __VA_ARGS__))

static const char *count(const page *self, int64_t value) {
  return pb_phrase_count(self->arena, value);
}

// Fixed decimals line up; three digits and an exponent take over where they would not do.
static const char *number(const page *self, double value, int decimals) {
  if (!isfinite(value)) return "-";
  const char *fixed = PB_PHRASE(self->arena, "%.*f", decimals, value);
  const bool fits = decimals <= MOST_DECIMALS && strlen(fixed) <= WIDEST_NUMBER;
  return fits ? fixed : PB_PHRASE(self->arena, "%.2e", value);
}

static const char *shortened(const page *self, const char *terms) {
  enum { LONGEST = 340 };
  if (!terms || strcmp(terms, "1") == 0) return "nothing";
  if (strcmp(terms, ".") == 0) return "every other column";
  return PB_PHRASE(self->arena, "%.*s%s", LONGEST, terms, strlen(terms) > LONGEST ? " ..." : "");
}

// ---- The head of the page ----

static void write_question(const page *self) {
  const pb_result *result = self->result;
  const pb_options *options = &result->options;
  const char *outcomes = result->outcome_count == 1
                             ? result->outcomes[0].outcome.name
                             : pb_phrase_noun(self->arena, result->outcome_count, "outcome");
  PARAGRAPH(self, "Question   ", "average effect (ATE) of %s = %s, against %s, on %s",
            options->treatment, result->arm_levels[PB_TREATED], result->arm_levels[PB_CONTROL],
            outcomes);
  const char *propensity =
      options->propensity_terms ? options->propensity_terms : options->covariates;
  const char *outcome = options->outcome_terms ? options->outcome_terms : options->covariates;
  const bool weighted = pb_options_need_propensity(options);
  const bool modelled = pb_options_need_outcome_model(options);
  if (weighted && modelled && propensity != outcome) {
    PARAGRAPH(self, "Adjusting  ", "the propensity for %s", shortened(self, propensity));
    PARAGRAPH(self, "           ", "the outcome for %s", shortened(self, outcome));
  } else {
    const char *terms = weighted ? propensity : outcome;
    PARAGRAPH(self, "Adjusting  ", "for %s", shortened(self, weighted || modelled ? terms : NULL));
  }
}

static void write_rows(const page *self) {
  const pb_result *result = self->result;
  pb_list missing = {0};
  for (int64_t j = 0; j < result->missing_count; j++) {
    const pb_missing_count *column = &result->missing[j];
    const char *item =
        PB_PHRASE(self->arena, "%.80s in %s", column->column, count(self, column->rows));
    pb_list_add(&missing, item, self->arena);
  }
  const int64_t dropped = result->rows_read - result->rows_used;
  PARAGRAPH(self, "Rows       ", "%s used of %s read%s%s", count(self, result->rows_used),
            count(self, result->rows_read),
            dropped > 0 ? PB_PHRASE(self->arena, "; %s incomplete", count(self, dropped)) : "",
            missing.count > 0
                ? PB_PHRASE(self->arena, " (missing: %s)", pb_list_text(&missing, self->arena))
                : "");
}

static void write_method(const page *self) {
  const pb_bootstrap_report *bootstrap = &self->result->bootstrap;
  const pb_options *options = &self->result->options;
  if (bootstrap->replicates == 0) {
    PARAGRAPH(self, "Intervals  ", "from the sandwich error, with no bootstrap");
    return;
  }
  PARAGRAPH(self, "Intervals  ",
            "%s, from %s that refit every model (%s weights, seed %" PRIu64 ")",
            pb_interval_names[options->interval],
            pb_phrase_noun(self->arena, bootstrap->replicates, "replicate"),
            pb_scheme_names[bootstrap->scheme], options->seed);
}

// ---- One outcome's estimates ----

enum { ESTIMATOR, TREATED, CONTROL, ESTIMATE, LIMITS, SE, SANDWICH, MARK = PB_GRID_COLUMNS - 1 };

// An outcome's effects: by estimator, then scale.
typedef struct effects {
  const pb_effect *first;
  int64_t count;
  int64_t scales;
} effects;

typedef struct footnotes {
  const char **texts;
  int count;
} footnotes;

static const char *footnote_mark(const page *self, footnotes *notes, const char *reason) {
  if (!reason) return NULL;
  int index = 0;
  while (index < notes->count && strcmp(notes->texts[index], reason) != 0) index++;
  if (index == notes->count) notes->texts[notes->count++] = reason;
  return PB_PHRASE(self->arena, "[%d]", index + 1);
}

// Enough decimals for three digits of the smallest error that is more than rounding, or else of
// the means.
static int difference_decimals(effects group) {
  double error = INFINITY;
  double size = 0;
  for (int64_t i = 0; i < group.count; i += group.scales) {
    const pb_effect *effect = &group.first[i];
    size = fmax(size, fmax(fabs(effect->mean_treated), fabs(effect->mean_control)));
    if (effect->interval && effect->se_sandwich > 1e-12 * size)
      error = fmin(error, effect->se_sandwich);
  }
  if (isinf(error)) error = size > 0 ? size : 1;
  return (int)fmax(0, 2 - floor(log10(error)));
}

static void fill_heading(const page *self, pb_grid_row row, const pb_effect *effect) {
  const bool difference = strcmp(effect->scale, "difference") == 0;
  const bool odds = strcmp(effect->scale, "odds-ratio") == 0;
  row[LIMITS] = PB_PHRASE(self->arena, "%.10g%% interval", 100 * self->result->options.level);
  if (self->result->bootstrap.replicates > 0) row[SE] = "se boot";
  row[SANDWICH] = "se sandwich";
  row[MARK] = difference ? NULL : "(log)";
  row[ESTIMATE] = odds ? "odds ratio" : "risk ratio";
  if (!difference) return;
  row[TREATED] = "treated";
  row[CONTROL] = "control";
  row[ESTIMATE] = "difference";
}

static void fill_effect(const page *self, pb_grid_row row, const pb_effect *effect, int decimals) {
  if (strcmp(effect->scale, "difference") == 0) {
    row[TREATED] = number(self, effect->mean_treated, decimals);
    row[CONTROL] = number(self, effect->mean_control, decimals);
  }
  row[ESTIMATOR] = effect->estimator;
  row[ESTIMATE] = number(self, effect->estimate, decimals);
  row[LIMITS] =
      effect->interval
          ? PB_PHRASE(self->arena, "%s to %s", number(self, effect->lower, decimals),
                      isnan(effect->upper) ? "infinity" : number(self, effect->upper, decimals))
          : "-";
  if (self->result->bootstrap.replicates > 0) row[SE] = number(self, effect->se, decimals);
  row[SANDWICH] = number(self, effect->se_sandwich, decimals);
}

static void write_effects(const page *self, effects group) {
  enum { RATIO_DECIMALS = 3 };
  pb_grid_row *rows = PB_NEW(self->arena, pb_grid_row, group.count + 2 * group.scales);
  footnotes notes = {.texts = PB_NEW(self->arena, const char *, group.count)};
  if (!rows || !notes.texts) return;
  int64_t used = 0;
  for (int64_t scale = 0; scale < group.scales; scale++) {
    const int decimals = scale == PB_DIFFERENCE ? difference_decimals(group) : RATIO_DECIMALS;
    used += scale > 0;
    fill_heading(self, rows[used++], &group.first[scale]);
    for (int64_t i = scale; i < group.count; i += group.scales) {
      fill_effect(self, rows[used], &group.first[i], decimals);
      rows[used++][MARK] = footnote_mark(self, &notes, group.first[i].reason);
    }
  }
  pb_write_grid(self->out, rows, used);
  if (notes.count > 0) fputc('\n', self->out);
  for (int i = 0; i < notes.count; i++) {
    PARAGRAPH(self, PB_PHRASE(self->arena, "  [%d] ", i + 1), "%s", notes.texts[i]);
  }
}

// ---- One outcome's arms ----

// A score is never shown as 0 or 1 unless it is.
static const char *score(const page *self, double value) {
  if (value > 0 && value < 0.001) return PB_PHRASE(self->arena, "%.0e", value);
  return value > 0.999 && value < 1 ? ">0.999" : number(self, value, 3);
}

static void write_arms(const page *self, const pb_outcome_report *outcome) {
  enum { ARM, ROWS, EVENTS, EFFECTIVE, PERCENTILES };
  const bool binary = outcome->outcome.family == PB_BINOMIAL;
  const bool scores = pb_outcome_has_scores(outcome);
  pb_grid_row rows[1 + PB_ARMS] = {{[ROWS] = "rows",
                                    [EVENTS] = binary ? "events" : NULL,
                                    [EFFECTIVE] = scores ? "effective" : NULL}};
  for (int p = 0; scores && p < PB_PERCENTILES; p++) {
    rows[0][PERCENTILES + p] =
        PB_PHRASE(self->arena, "%s%g%%", p == 0 ? "propensity: " : "", pb_percentile_points[p]);
  }
  for (int arm = 0; arm < PB_ARMS; arm++) {
    const pb_arm_report *report = &outcome->arms[arm];
    const char **row = rows[PB_ARMS - arm];
    row[ARM] = arm == PB_TREATED ? "treated" : "control";
    row[ROWS] = count(self, report->rows);
    if (binary) row[EVENTS] = count(self, report->events);
    if (!scores) continue;
    row[EFFECTIVE] =
        isfinite(report->effective_rows) ? count(self, llround(report->effective_rows)) : "-";
    for (int p = 0; p < PB_PERCENTILES; p++) {
      row[PERCENTILES + p] = score(self, report->score_percentiles[p]);
    }
  }
  fputc('\n', self->out);
  pb_write_grid(self->out, rows, 1 + PB_ARMS);
}

// Returns how many of the effects from `first` on are this outcome's.
static int64_t write_outcome(const page *self, const pb_outcome_report *report, int64_t first) {
  const pb_result *result = self->result;
  const pb_outcome *outcome = &report->outcome;
  const bool binary = outcome->family == PB_BINOMIAL;
  const int64_t scales = binary ? PB_SCALES : 1;
  const effects group = {&result->effects[first], scales * result->options.estimator_count, scales};
  fputc('\n', self->out);
  PARAGRAPH(self, "", "%s %s%s%s", binary ? "Risk of" : "Mean of", outcome->name,
            outcome->event ? " = " : "", pb_or_empty(outcome->event));
  write_effects(self, group);
  write_arms(self, report);
  return group.count;
}

// ---- The foot of the page ----

static void write_notes(const page *self) {
  int64_t total = 0;
  for (const pb_note *note = pb_result_notes(self->result, self->arena); note; note = note->next) {
    if (total == 0) fputs("\nNotes\n", self->out);
    if (total++ < MOST_NOTES) PARAGRAPH(self, "  - ", "%s", note->text);
  }
  if (total > MOST_NOTES) {
    PARAGRAPH(self, "  - ", "--json gives %s more.", count(self, total - MOST_NOTES));
  }
}

static void write_assumptions(const page *self) {
  fputs("\nThese are causal effects only if the models suit the data, and given\n", self->out);
  for (const char *const *each = pb_assumptions; *each; each++)
    PARAGRAPH(self, "  - ", "%s", *each);
}

static void write_page(const page *self) {
  const pb_result *result = self->result;
  write_question(self);
  write_rows(self);
  write_method(self);
  int64_t first = 0;
  for (int64_t k = 0; k < result->outcome_count; k++) {
    first += write_outcome(self, &result->outcomes[k], first);
  }
  write_notes(self);
  write_assumptions(self);
}

pb_status pb_result_text(const pb_result *result, char **text, pb_error *error) {
  size_t size = 0;
  pb_arena arena = {0};
  *text = NULL;
  const page self = {open_memstream(text, &size), &arena, result};
  if (!self.out) return PB_OUT_OF_MEMORY(error);
  PB_IN_PLAIN_LOCALE(write_page(&self));
  const bool written = !arena.failed && !ferror(self.out);
  pb_arena_free(&arena);
  if (fclose(self.out) == 0 && written && *text) return PB_OK;
  free(*text);
  *text = NULL;
  return PB_OUT_OF_MEMORY(error);
}
