#include "host/report/learning_words.h"

#include <inttypes.h>

const char *pb_learner_words(const pb_page *page) {
  static const char *const names[] = {
      [PB_FOREST] = "random forests",
      [PB_BOOSTING] = "boosted trees",
      [PB_GP] = "Gaussian processes",
      [PB_TARNET] = "TARNet networks",
      [PB_CFR] = "counterfactual regression networks",
  };
  const pb_options *options = &page->result->options;
  return PB_CLAUSE(page, pb_is_learned(options), "%s, cross-fitted in %" PRId64 " folds%s",
                   names[options->learner], options->folds,
                   options->cluster ? " of whole clusters" : "");
}

static const char *model_words(const pb_page *page, const char *what,
                               const pb_model_losses *losses) {
  const int decimals = pb_decimals_for(losses->baseline);
  return PB_CLAUSE(page, losses->is_fitted && !isnan(losses->loss), "%s %s (%s with no covariates)",
                   what, pb_page_number(page, losses->loss, decimals),
                   pb_page_number(page, losses->baseline, decimals));
}

const char *pb_loss_words(const pb_page *page, const pb_outcome_report *report) {
  const pb_result *result = page->result;
  if (!result->learning) return NULL;
  const pb_learning *learning = &result->learning[report - result->outcomes];
  const double calibration = result->diagnoses[report->diagnosis].comparisons->calibration.error;
  const char *clauses[] = {
      model_words(page, "the score's log loss is", &learning->score),
      PB_CLAUSE(page, learning->score.is_fitted && !isnan(calibration),
                "its calibration error is %s", pb_page_number(page, calibration, 3)),
      model_words(page,
                  report->outcome.family == PB_BINOMIAL ? "the outcome's log loss is"
                                                        : "the outcome's mean squared error is",
                  &learning->outcome),
  };
  return pb_join_clauses(page, clauses, sizeof clauses / sizeof *clauses, "; ");
}

const char *pb_individuals_words(const pb_page *page) {
  const pb_individuals *all = page->result->individuals;
  if (!all) return NULL;
  const char *predict = page->result->options.predict;
  const char *clauses[] = {
      PB_PHRASE(
          page->arena, "Predictions for %s of %s%s%s",
          all->predicted == PB_HIDDEN ? "the complete ones" : pb_page_count(page, all->predicted),
          pb_phrase_noun(page->arena, all->rows, "row"), predict ? " in " : "",
          pb_or_empty(predict)),
      PB_PHRASE(page->arena, "%s flagged as outside the overlap",
                all->outside == PB_HIDDEN ? "some" : pb_page_count(page, all->outside)),
      all->interval ? PB_PHRASE(page->arena, "each has a %s interval", all->interval)
                    : "they have no intervals of their own",
  };
  return pb_join_clauses(page, clauses, sizeof clauses / sizeof *clauses, "; ");
}

int pb_quintile_decimals(const pb_variation *variation) {
  double size = 0;
  for (int q = 0; q < PB_QUINTILES; q++) {
    const pb_effect *effect = &variation->quintiles[q].effect;
    size = fmax(size, fmax(fabs(effect->estimate), effect->upper - effect->lower));
  }
  return pb_decimals_for(size);
}

const char *pb_quintile_name(int quintile) {
  static const char *const names[PB_QUINTILES] = {"1, lowest", "2", "3", "4", "5, highest"};
  return names[quintile];
}

const char *pb_variation_words(const pb_page *page) {
  if (!page->result->individuals) return NULL;
  const pb_variation *variation = &page->result->individuals->variation;
  if (variation->reason) return PB_PHRASE(page->arena, "not tested: %s", variation->reason);
  const bool varies = variation->p < 1 - page->result->options.level;
  const int decimals = pb_decimals_for(fmax(fabs(variation->slope), variation->se));
  return PB_PHRASE(
      page->arena,
      "%s: the effect %s by %s from one quintile of the held-out prediction to the "
      "next (one-sided p %s)%s",
      varies ? "FOUND" : "not found", variation->slope < 0 ? "falls" : "rises",
      pb_page_number(page, fabs(variation->slope), decimals),
      variation->p < 0.001 ? "< 0.001" : PB_PHRASE(page->arena, "= %.3f", variation->p),
      varies ? "" : ", so the differences between the rows' effects may be noise");
}
