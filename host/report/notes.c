#include "host/report/notes.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "host/report/penalty_words.h"
#include "host/report/words.h"
#include "kernels/math/recipe.h"

// Outcomes often share a propensity model, so a sentence is kept once with those it concerns.
typedef struct entry {
  pb_note note;
  pb_list outcomes;
  const pb_outcome_report *latest;  // of those
} entry;

typedef struct notebook {
  pb_arena *arena;
  const pb_result *result;
  int64_t subgroups;
  pb_note *first;
  const pb_outcome_report *outcome;  // the one being looked at, or NULL
} notebook;

static const char *outcome_label(const notebook *book) {
  const pb_outcome_report *report = book->outcome;
  if (!report->subgroup) return report->outcome.name;
  const char *subgroup =
      PB_PHRASE(book->arena, "%s = %s", book->result->options.by, report->subgroup);
  if (book->subgroups == book->result->outcome_count) return subgroup;
  return PB_PHRASE(book->arena, "%s where %s", report->outcome.name, subgroup);
}

static void note(notebook *book, const char *text) {
  pb_note **link = &book->first;
  while (*link && strcmp((*link)->text, text) != 0) link = &(*link)->next;
  entry *found = *link ? (entry *)*link : PB_NEW(book->arena, entry, 1);
  if (!found) return;
  found->note.text = text;
  *link = &found->note;
  if (!book->outcome || found->latest == book->outcome) return;
  found->latest = book->outcome;
  pb_list_add(&found->outcomes, outcome_label(book), book->arena);
}

#define NOTE(book, ...) note(book, PB_PHRASE((book)->arena, __VA_ARGS__))

// ---- Words for arms and models ----

static bool has_plain_arms(const pb_result *result) {
  return result->arm_count == 2 && !result->options.instrument;
}

static const char *arm_rows(const notebook *book, int arm, bool plural) {
  const char *ending = plural ? "s" : "";
  if (has_plain_arms(book->result)) {
    return PB_PHRASE(book->arena, "%s%s", arm == PB_TREATED ? "treated row" : "control", ending);
  }
  return PB_PHRASE(book->arena, "row%s with %s", ending,
                   pb_arm_condition(book->result, arm, book->arena));
}

static const char *counted_rows(const notebook *book, int arm, int64_t count) {
  return PB_PHRASE(book->arena, "%s %s",
                   count == PB_HIDDEN ? "some" : pb_phrase_count(book->arena, count),
                   arm_rows(book, arm, count != 1));
}

static const char *model_name(const notebook *book, const pb_model_report *model) {
  static const char *const names[] = {
      [PB_ROLE_TRIMMING] = "propensity model before trimming",
      [PB_ROLE_PROPENSITY] = "propensity model",
      [PB_ROLE_CENSORING] = "censoring model",
      [PB_ROLE_OUTCOME] = "outcome model",
      [PB_ROLE_WEIGHTED_OUTCOME] = "weighted outcome model",
      [PB_ROLE_UPTAKE] = "treatment model",
      [PB_ROLE_PARTIALLING] = "two-stage model",
  };
  const char *name = names[model->role];
  const bool scores = pb_gives_scores(model->role);
  if (scores || model->arm == PB_EVERY_ARM) return name;
  if (has_plain_arms(book->result)) {
    return PB_PHRASE(book->arena, "%s arm's %s", model->arm == PB_TREATED ? "treated" : "control",
                     name);
  }
  return PB_PHRASE(book->arena, "%s for %s", name,
                   pb_arm_condition(book->result, model->arm, book->arena));
}

// ---- Models ----

// What follows `prefix` in `text`; NULL if it does not start so, or is NULL.
static const char *after(const char *text, const char *prefix) {
  const size_t length = strlen(prefix);
  return text && strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

static bool ends_part(const char *rest) {
  return rest && (*rest == '\0' || *rest == ':');
}

// Whether `part` of a term starts with the --by column, as a number or as one of its levels.
static bool is_subgroup_part(const notebook *book, const char *part) {
  const char *inner = after(part, "factor(") ? after(part, "factor(") : after(part, "C(");
  const char *name = inner ? inner : part;
  const char *quote = *name == '`' ? "`" : "";
  const char *rest = after(after(after(name, quote), book->result->options.by), quote);
  if (inner) rest = after(rest, ")");
  for (int64_t g = 0; rest && g < book->subgroups; g++) {
    if (ends_part(after(rest, book->result->outcomes[g].subgroup))) return true;
  }
  return ends_part(rest);
}

// Inside a subgroup, such a term is bound to be set aside.
static bool involves_subgroup(const notebook *book, const char *term) {
  if (!book->outcome->subgroup) return false;
  for (const char *part = term; part; part = after(strchr(part, ':'), ":")) {
    if (is_subgroup_part(book, part)) return true;
  }
  return false;
}

static void note_model(notebook *book, const pb_model_report *model) {
  pb_arena *arena = book->arena;
  pb_list aliased = {0};
  pb_list separating = {0};
  for (int64_t j = 0; j < model->term_count; j++) {
    if (model->states[j] == PB_TERM_ALIASED && !involves_subgroup(book, model->terms[j])) {
      pb_list_add(&aliased, model->terms[j], arena);
    }
    if (model->states[j] == PB_TERM_SEPARATED) pb_list_add(&separating, model->terms[j], arena);
  }
  const char *penalty_notes[] = {pb_zeroed_note(model, model_name(book, model), arena),
                                 pb_copy_note(model, arena)};
  for (int k = 0; k < 2; k++) {
    if (penalty_notes[k]) note(book, penalty_notes[k]);
  }
  if (aliased.count > 0) {
    NOTE(book, "The %s sets aside, as constant or collinear: %s.", model_name(book, model),
         pb_list_text(&aliased, arena));
  }
  if (separating.count > 0 || model->separated_rows != 0) {
    NOTE(book, "The %s separates %s, fitted at the limit of %s%s%s.", model_name(book, model),
         pb_phrase_noun(arena, model->separated_rows, "row"),
         model->family == PB_COUNTS ? "0" : "0 or 1", separating.count > 0 ? ", by: " : "",
         pb_list_text(&separating, arena));
  }
}

// ---- Overlap ----

// Of two arms: whether a twentieth of this one has odds of being in the other that are under a
// twentieth of the cohort's. Effective sizes miss this, since nobody is there to carry the weight.
static bool has_thin_tail(const pb_outcome_report *outcome, int arm) {
  enum { FIFTH = 1, NINETY_FIFTH = PB_PERCENTILES - 2 };
  const double *scores = outcome->arms[arm].score_percentiles;
  const double other = arm == PB_CONTROL ? scores[FIFTH] : 1 - scores[NINETY_FIFTH];
  const double usual_odds = (double)outcome->arms[1 - arm].rows / (double)outcome->arms[arm].rows;
  return other / (1 - other) < usual_odds / 20;
}

// Whether the target population includes every row of this arm.
static bool is_target(pb_estimand estimand, int arm) {
  return estimand == PB_ATE || estimand == (arm == PB_TREATED ? PB_ATT : PB_ATC);
}

static void note_overlap(notebook *book, int arm) {
  const pb_options *options = &book->result->options;
  const pb_arm_report *report = &book->outcome->arms[arm];
  const bool two_arms = book->result->arm_count == 2;
  if (report->rows_without_counterpart != 0) {
    NOTE(book,
         "No counterpart in %s arm for %s (a fitted probability under 1e-6): what would "
         "have happened to them there is extrapolated.",
         two_arms ? "the other" : "another",
         counted_rows(book, arm, report->rows_without_counterpart));
  }
  if (report->effective_rows < (double)report->rows / 2) {
    // Sampling and censoring weights also shrink the effective size.
    const bool other_weights = options->weights || report->rows_censored != 0;
    NOTE(book, "%s: with their weights, %s are worth only %s.",
         other_weights ? "Uneven weights" : "Poor overlap", counted_rows(book, arm, report->rows),
         pb_phrase_count(book->arena, llround(report->effective_rows)));
  } else if (two_arms && is_target(options->estimand, 1 - arm) &&
             has_thin_tail(book->outcome, 1 - arm)) {
    NOTE(book, "Poor overlap: over 5%% of the %s have scores at which %s are scarce.",
         arm_rows(book, 1 - arm, true), arm_rows(book, arm, true));
  }
}

// ---- The whole run ----

static void note_method(notebook *book) {
  const pb_options *options = &book->result->options;
  const bool augmented = pb_options_choose(options, PB_AIPW) ||
                         pb_options_choose(options, PB_AIPW_HT) ||
                         pb_options_choose(options, PB_IPWRA);
  if (augmented && (options->estimand == PB_ATO || options->estimand == PB_ATM)) {
    note(book,
         "The scores define this population, so they must be right: a good outcome model "
         "does not make up for them.");
  }
  if (options->shared_propensity) {
    note(book,
         "One propensity model serves every outcome, and it, balance and overlap use all the rows. "
         "Each outcome's estimates and counts use only the rows that have it.");
  }
  if (options->competing && !options->is_blind) {
    note(book,
         "With competing events the risks are cumulative incidences, the hazard ratio is "
         "cause-specific, and the restricted mean (RMST) is the time free of both events.");
  }
  if (options->propensity && !options->is_blind) {
    note(book,
         "The errors and intervals treat the given scores as fixed, and so leave out the "
         "effect of estimating them.");
  }
  if (pb_is_learned(options) && !options->is_blind) {
    note(book,
         pb_is_tilted(options->estimand) || options->trim > 0
             ? "The learners were not refitted: intervals come from the influence values, and are "
               "for the population that these scores define."
             : "The learners were not refitted: intervals come from the influence values, and hold "
               "if both models are near the truth. Another --seed gives other folds.");
  } else if (options->trim > 0 && !options->is_blind) {
    note(book,
         "The effect is among the rows kept after trimming. The sandwich error treats that "
         "set as fixed; each replicate trims anew.");
  }
  if (pb_options_choose(options, PB_STRATA) && !pb_is_learned(options)) {
    note(book,
         "The sandwich error of strata treats the strata as fixed; each replicate cuts them anew.");
  }
}

static void note_design(notebook *book) {
  const pb_result *result = book->result;
  if (result->options.is_blind && result->has_dot && !result->options.outcome) {
    note(book,
         "The term . took in every other column. If the table holds outcomes, keep them out by "
         "naming them with --outcome; they are then not read.");
  }
  if (result->hidden_under == 0) return;
  NOTE(book,
       "Counts of rows from 1 to %s are hidden (" PB_HIDDEN_MARK
       "), and so are larger counts and other numbers that would give one away.",
       pb_phrase_count(book->arena, result->hidden_under - 1));
}

static void note_failures(notebook *book, const pb_bootstrap_report *bootstrap) {
  static const char *const causes[PB_FAILURES] = {
      [PB_EMPTY_ARM] = "had an empty arm",
      [PB_EMPTY_STRATUM] = "had a stratum with an empty arm",
      [PB_NO_CONVERGENCE] = "did not converge",
      [PB_UNDEFINED] = "gave an undefined value",
  };
  if (bootstrap->failed == 0) return;
  pb_arena *arena = book->arena;
  pb_list list = {0};
  for (int cause = 0; cause < PB_FAILURES; cause++) {
    if (bootstrap->failures[cause] == 0) continue;
    const char *count = pb_phrase_count(arena, bootstrap->failures[cause]);
    pb_list_add(&list, PB_PHRASE(arena, "%s %s", count, causes[cause]), arena);
  }
  NOTE(book, "%s of %s failed for at least one estimate: %s.",
       pb_phrase_count(arena, bootstrap->failed),
       pb_phrase_noun(arena, bootstrap->replicates, "replicate"), pb_list_text(&list, arena));
}

static void note_shard(notebook *book) {
  const pb_options *options = &book->result->options;
  if (options->shard == 0) return;
  NOTE(book,
       "This is only shard %" PRId64 " of %" PRId64
       ", and its intervals rest on its own share of the "
       "replicates. `paribus merge` gives the result. A shard's file hides no small count.",
       options->shard, options->shard_count);
}

const pb_note *pb_result_notes(const pb_result *result, pb_arena *arena) {
  notebook book = {arena, result, .subgroups = pb_result_subgroup_count(result)};
  note_shard(&book);
  note_design(&book);
  note_method(&book);
  note_failures(&book, &result->bootstrap);
  for (int64_t k = 0; k < result->outcome_count; k++) {
    const pb_outcome_report *outcome = &result->outcomes[k];
    book.outcome = outcome;
    for (int arm = 0; outcome->has_scores && arm < result->arm_count; arm++)
      note_overlap(&book, arm);
    for (int m = 0; m < outcome->model_count; m++) note_model(&book, &outcome->models[m]);
  }
  for (pb_note *each = book.first; each; each = each->next) {
    const pb_list *outcomes = &((const entry *)each)->outcomes;
    if (outcomes->count == 0 || outcomes->count == result->outcome_count) continue;
    each->text = PB_PHRASE(arena, "[%s] %s", pb_list_text(outcomes, arena), each->text);
  }
  return book.first;
}
