#include "host/report/notes.h"

#include <math.h>
#include <string.h>

#include "host/report/phrase.h"

const char *const pb_assumptions[] = {
    "no unmeasured confounding",
    "overlap: every patient could have had either treatment",
    "covariates measured before treatment",
    NULL,
};

// Outcomes often share a propensity model, so a sentence is kept once with those it concerns.
typedef struct entry {
  pb_note note;
  pb_list outcomes;
} entry;

typedef struct notebook {
  pb_arena *arena;
  pb_note *first;
  const char *outcome;  // the one being looked at, or NULL
} notebook;

static void note(notebook *book, const char *text) {
  pb_note **link = &book->first;
  while (*link && strcmp((*link)->text, text) != 0) link = &(*link)->next;
  entry *found = *link ? (entry *)*link : PB_NEW(book->arena, entry, 1);
  if (!found) return;
  found->note.text = text;
  *link = &found->note;
  if (book->outcome) pb_list_add(&found->outcomes, book->outcome, book->arena);
}

#define NOTE(book, ...) note(book, PB_PHRASE((book)->arena, __VA_ARGS__))

static const char *arm_noun(int arm) {
  return arm == PB_TREATED ? "treated row" : "control";
}

static const char *model_name(const pb_model_report *model, pb_arena *arena) {
  if (strcmp(model->role, "propensity") == 0) return "propensity model";
  if (strcmp(model->role, "pooled") == 0) return "outcome model";
  return PB_PHRASE(arena, "%s arm's outcome model", model->role);
}

static void note_model(notebook *book, const pb_model_report *model) {
  pb_arena *arena = book->arena;
  pb_list aliased = {0};
  pb_list separating = {0};
  for (int64_t j = 0; j < model->term_count; j++) {
    if (model->states[j] == PB_TERM_ALIASED) pb_list_add(&aliased, model->terms[j], arena);
    if (model->states[j] == PB_TERM_SEPARATED) pb_list_add(&separating, model->terms[j], arena);
  }
  if (aliased.count > 0) {
    NOTE(book, "The %s sets aside, as constant or collinear: %s.", model_name(model, arena),
         pb_list_text(&aliased, arena));
  }
  if (separating.count > 0 || model->separated_rows > 0) {
    NOTE(book, "The %s separates %s, fitted at the limit of 0 or 1%s%s.", model_name(model, arena),
         pb_phrase_noun(arena, model->separated_rows, "row"), separating.count > 0 ? ", by: " : "",
         pb_list_text(&separating, arena));
  }
}

// Whether a twentieth of this arm has odds of being in the other that are under a twentieth of
// the cohort's. Effective sizes miss this, since nobody is there to carry the large weight.
static bool has_thin_tail(const pb_outcome_report *outcome, int arm) {
  enum { FIFTH = 1, NINETY_FIFTH = PB_PERCENTILES - 2 };
  const double *scores = outcome->arms[arm].score_percentiles;
  const double other = arm == PB_CONTROL ? scores[FIFTH] : 1 - scores[NINETY_FIFTH];
  const double usual_odds = (double)outcome->arms[1 - arm].rows / (double)outcome->arms[arm].rows;
  return other / (1 - other) < usual_odds / 20;
}

static void note_overlap(notebook *book, const pb_outcome_report *outcome, int arm) {
  pb_arena *arena = book->arena;
  const pb_arm_report *report = &outcome->arms[arm];
  if (report->rows_without_counterpart > 0) {
    NOTE(book,
         "No counterpart in the other arm for %s (a fitted probability under 1e-6): what would "
         "have happened to them there is extrapolated.",
         pb_phrase_noun(arena, report->rows_without_counterpart, arm_noun(arm)));
  }
  if (report->effective_rows < (double)report->rows / 2) {
    NOTE(book, "Poor overlap: with their weights, %s are worth only %s.",
         pb_phrase_noun(arena, report->rows, arm_noun(arm)),
         pb_phrase_count(arena, llround(report->effective_rows)));
  } else if (has_thin_tail(outcome, 1 - arm)) {
    NOTE(book, "Poor overlap: over 5%% of the %ss have scores at which %ss are scarce.",
         arm_noun(1 - arm), arm_noun(arm));
  }
}

static void note_failures(notebook *book, const pb_bootstrap_report *bootstrap) {
  static const char *const causes[PB_FAILURES] = {
      [PB_EMPTY_ARM] = "had an empty arm",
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

bool pb_outcome_has_scores(const pb_outcome_report *outcome) {
  return outcome->model_count > 0 && strcmp(outcome->models[0].role, "propensity") == 0;
}

const pb_note *pb_result_notes(const pb_result *result, pb_arena *arena) {
  notebook book = {.arena = arena};
  note_failures(&book, &result->bootstrap);
  for (int64_t k = 0; k < result->outcome_count; k++) {
    const pb_outcome_report *outcome = &result->outcomes[k];
    book.outcome = outcome->outcome.name;
    if (pb_outcome_has_scores(outcome)) {
      for (int arm = 0; arm < PB_ARMS; arm++) note_overlap(&book, outcome, arm);
    }
    for (int m = 0; m < outcome->model_count; m++) note_model(&book, &outcome->models[m]);
  }
  for (pb_note *each = book.first; each; each = each->next) {
    const pb_list *outcomes = &((const entry *)each)->outcomes;
    if (outcomes->count == 0 || outcomes->count == result->outcome_count) continue;
    each->text = PB_PHRASE(arena, "[%s] %s", pb_list_text(outcomes, arena), each->text);
  }
  return book.first;
}
