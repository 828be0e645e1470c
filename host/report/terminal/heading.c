// The head of the text: what was asked, and how it was answered.
#include <inttypes.h>
#include <string.h>

#include "host/report/learning_words.h"
#include "host/report/penalty_words.h"
#include "host/report/terminal/terminal.h"

static const char *shortened(const pb_page *page, const char *terms) {
  enum { LONGEST = 340 };
  if (!terms || strcmp(terms, "1") == 0) return "nothing";
  if (strcmp(terms, ".") == 0) return "every other column";
  return PB_PHRASE(page->arena, "%.*s%s", LONGEST, terms, strlen(terms) > LONGEST ? " ..." : "");
}

static void write_question(const pb_page *page) {
  const pb_result *result = page->result;
  const pb_options *options = &result->options;
  const int64_t groups = pb_result_subgroup_count(result);
  const int64_t outcomes = result->outcome_count / groups;
  if (options->is_blind) {
    PB_PARAGRAPH(page, "Design     ", "for the %s with no outcome read", pb_contrast_words(page));
  } else {
    PB_PARAGRAPH(page, "Question   ", "%s on %s%s", pb_contrast_words(page),
                 outcomes == 1 ? result->outcomes[0].outcome.name
                               : pb_phrase_noun(page->arena, outcomes, "outcome"),
                 pb_horizon_words(page));
  }
  if (options->by) {
    PB_PARAGRAPH(page, "Subgroups  ", "%s of %s, each with its own models",
                 pb_phrase_noun(page->arena, groups, "level"), options->by);
  }
  if (options->instrument && result->arm_count == 2) {
    PB_PARAGRAPH(page, "Instrument ", "%s = %s, against %s", options->instrument,
                 result->arm_levels[PB_TREATED], result->arm_levels[PB_CONTROL]);
  } else if (options->instrument) {
    PB_PARAGRAPH(page, "Instrument ", "%s, as a number", options->instrument);
  }
}

static void write_adjustment(const pb_page *page) {
  const pb_options *options = &page->result->options;
  const char *propensity =
      options->propensity_terms ? options->propensity_terms : options->covariates;
  const char *outcome = options->outcome_terms ? options->outcome_terms : options->covariates;
  const bool weighted = pb_options_need_propensity(options);
  const bool modelled =
      !options->is_blind && (pb_options_need_outcome_model(options) || options->instrument);
  if (options->propensity) {
    PB_PARAGRAPH(page, "Adjusting  ", "with the scores given in %s", options->propensity);
  } else if (weighted && modelled && propensity != outcome) {
    PB_PARAGRAPH(page, "Adjusting  ", "the propensity for %s", shortened(page, propensity));
  } else {
    const char *terms = weighted ? propensity : outcome;
    PB_PARAGRAPH(page, "Adjusting  ", "for %s",
                 shortened(page, weighted || modelled ? terms : NULL));
    return;
  }
  if (modelled) PB_PARAGRAPH(page, "           ", "the outcome for %s", shortened(page, outcome));
}

// Writes a line of clauses with semicolons between, if any is not NULL.
static void write_clauses(const pb_page *page, const char *lead, const char *const *clauses,
                          size_t count) {
  const char *line = pb_join_clauses(page, clauses, count, "; ");
  if (line) PB_PARAGRAPH(page, lead, "%s", line);
}

static void write_scores(const pb_page *page) {
  const pb_options *options = &page->result->options;
  const double trim = options->trim;
  const double clip = options->clip;
  const bool several = page->result->arm_count > 2;
  const char *clauses[] = {
      PB_CLAUSE(page, options->shared_propensity,
                "shared by all rows, whichever outcomes they have"),
      PB_CLAUSE(page, options->link == PB_PROBIT, "from a probit model"),
      PB_CLAUSE(page, trim > 0 && !several, "rows outside %g to %g are trimmed", trim, 1 - trim),
      PB_CLAUSE(page, trim > 0 && several, "rows with any under %g are trimmed", trim),
      PB_CLAUSE(page, clip > 0, "clipped to between %g and %g", clip, 1 - clip),
      PB_CLAUSE(page, pb_options_choose(options, PB_STRATA), "cut into %" PRId64 " strata",
                options->strata),
  };
  write_clauses(page, "Scores     ", clauses, sizeof clauses / sizeof *clauses);
}

static void write_weights(const pb_page *page) {
  const pb_options *options = &page->result->options;
  const char *clauses[] = {
      PB_CLAUSE(page, options->weights, "sampling weights in %s", options->weights),
      PB_CLAUSE(page, options->frequency, "frequencies in %s, which the counts below include",
                options->frequency),
      PB_CLAUSE(page, options->missing_outcome == PB_OUTCOME_WEIGHT,
                "censoring weights for missing outcomes"),
  };
  write_clauses(page, "Weights    ", clauses, sizeof clauses / sizeof *clauses);
}

static void write_rows(const pb_page *page) {
  const pb_result *result = page->result;
  const pb_options *options = &result->options;
  pb_list missing = {0};
  for (int64_t j = 0; j < result->missing_count; j++) {
    const pb_missing_count *column = &result->missing[j];
    const char *rows = pb_page_count(page, column->rows);
    pb_list_add(&missing, PB_PHRASE(page->arena, "%.80s in %s", column->column, rows), page->arena);
  }
  // With any of these, a row can go unused although it is complete.
  const bool other_causes = options->trim > 0 || options->weights || options->frequency ||
                            options->person_time || options->missing_outcome == PB_OUTCOME_WEIGHT;
  const bool is_hidden = result->rows_read == PB_HIDDEN || result->rows_used == PB_HIDDEN;
  const int64_t incomplete = other_causes || is_hidden ? 0 : result->rows_read - result->rows_used;
  PB_PARAGRAPH(
      page, "Rows       ", "%s used%s %s read%s%s%s", pb_page_count(page, result->rows_used),
      !is_hidden && result->rows_used > result->rows_read ? ", from" : " of",
      pb_page_count(page, result->rows_read),
      pb_or_empty(
          PB_CLAUSE(page, incomplete > 0, "; %s incomplete", pb_page_count(page, incomplete))),
      pb_or_empty(PB_CLAUSE(page, missing.count > 0, " (missing: %s)",
                            pb_list_text(&missing, page->arena))),
      options->missing == PB_MISSING_INDICATOR ? "; missing covariates get indicators" : "");
}

static void write_method(const pb_page *page) {
  const pb_bootstrap_report *bootstrap = &page->result->bootstrap;
  const pb_options *options = &page->result->options;
  const char *clauses[] = {
      PB_CLAUSE(page, bootstrap->replicates == 0, "%s",
                pb_is_learned(options) ? "from the influence values; the learners were not refitted"
                                       : "from the sandwich error, with no bootstrap"),
      PB_CLAUSE(page, bootstrap->replicates > 0,
                "%s, from %s that refit every model (%s weights, seed %" PRIu64 ")",
                options->interval == PB_WIDENED ? "normal and widened for the penalty's bias"
                                                : pb_interval_label(options->interval),
                pb_phrase_noun(page->arena, bootstrap->replicates, "replicate"),
                pb_scheme_names[bootstrap->scheme], options->seed),
      PB_CLAUSE(page, options->cluster, "clustered by %s", options->cluster),
      PB_CLAUSE(page, options->propensity, "treating the scores as fixed"),
  };
  write_clauses(page, "Intervals  ", clauses, sizeof clauses / sizeof *clauses);
}

void pb_write_heading(const pb_page *page) {
  write_question(page);
  write_adjustment(page);
  if (pb_learner_words(page)) PB_PARAGRAPH(page, "Learner    ", "%s", pb_learner_words(page));
  if (pb_penalty_clause(page)) PB_PARAGRAPH(page, "Penalty    ", "%s", pb_penalty_clause(page));
  write_scores(page);
  write_weights(page);
  write_rows(page);
  if (!page->result->options.is_blind) write_method(page);
}
