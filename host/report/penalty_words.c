#include "host/report/penalty_words.h"

// OHDSI's CohortMethod stops at this correlation with the treatment.
static const double HIGH_CORRELATION = 0.5;

// The one that every outcome shares, or NULL.
static const pb_penalty_report *sole_propensity(const pb_result *result) {
  const pb_outcome_report *first = result->outcomes;
  for (int m = 0; result->diagnosis_count == 1 && m < first->model_count; m++) {
    if (first->models[m].role == PB_ROLE_PROPENSITY) return &first->models[m].penalty;
  }
  return NULL;
}

const char *pb_penalty_clause(const pb_page *page) {
  const pb_options *options = &page->result->options;
  if (!pb_is_penalised(options)) return NULL;
  const bool is_chosen = options->penalty == PB_PENALTY_CV;
  const pb_penalty_report *scores = sole_propensity(page->result);
  const char *clauses[] = {
      PB_CLAUSE(page, is_chosen, "L1, with each model's lambda by %d-fold cross-validation",
                PB_PENALTY_FOLDS),
      PB_CLAUSE(page, !is_chosen, "L1, with lambda = %g", options->penalty),
      PB_CLAUSE(page, options->unpenalised, "sparing %.200s", options->unpenalised),
      PB_CLAUSE(page, scores, "the propensity model keeps %s of %s%s",
                pb_phrase_count(page->arena, scores->kept),
                pb_phrase_noun(page->arena, scores->penalised, "column"),
                pb_or_empty(PB_CLAUSE(page, is_chosen && isfinite(scores->lambda),
                                      ", at lambda = %.3g", scores->lambda))),
  };
  return pb_join_clauses(page, clauses, sizeof clauses / sizeof *clauses, "; ");
}

const char *pb_penalty_sentences(const pb_page *page) {
  const pb_options *options = &page->result->options;
  if (!pb_is_penalised(options)) return NULL;
  const char *lambda =
      options->penalty == PB_PENALTY_CV
          ? PB_PHRASE(page->arena, "whose strength was chosen once by %d-fold cross-validation",
                      PB_PENALTY_FOLDS)
          : PB_PHRASE(page->arena, "of strength %g", options->penalty);
  return PB_PHRASE(
      page->arena, "Each model had a lasso penalty on its standardised columns, %s%s.", lambda,
      pb_or_empty(PB_CLAUSE(page, options->unpenalised, ", sparing %.400s", options->unpenalised)));
}

const char *pb_zeroed_note(const pb_model_report *model, const char *name, pb_arena *arena) {
  const pb_penalty_report *penalty = &model->penalty;
  if (penalty->penalised == 0 || penalty->kept > 0) return NULL;
  const bool spares = penalty->columns > penalty->penalised + 1;
  return PB_PHRASE(arena, "The penalty zeroes every column of the %s%s.", name,
                   spares ? " but those that it spares" : ", which so adjusts for nothing");
}

const char *pb_copy_note(const pb_model_report *model, pb_arena *arena) {
  if (!model->penalty.strongest || !(model->penalty.correlation > HIGH_CORRELATION)) return NULL;
  return PB_PHRASE(arena,
                   "'%s' has a correlation of %.1f with the treatment. If it only records the "
                   "treatment, take it out of the covariates.",
                   model->penalty.strongest, model->penalty.correlation);
}
