// A paragraph that can be pasted into a paper. Each function gives sentences, or NULL.
#include <inttypes.h>

#include "host/report/html/html.h"
#include "host/report/learning_words.h"
#include "host/report/penalty_words.h"

// A model's formula, or the count of its terms where that says more.
static const char *terms_words(const pb_page *page, const char *own, pb_model_role role) {
  enum { LONGEST = 400, MOST_TERMS = 60 };
  const pb_result *result = page->result;
  const char *terms = own ? own : result->options.covariates;
  if (!terms || strcmp(terms, "1") == 0) return "no covariates";
  int64_t count = result->covariate_count;
  for (int m = 0; m < result->outcomes->model_count; m++) {
    const pb_model_report *model = &result->outcomes->models[m];
    if (model->role == role) count = pb_max(model->term_count, model->penalty.columns) - 1;
  }
  const bool is_clear = strlen(terms) <= LONGEST && !result->has_dot && count <= MOST_TERMS;
  return is_clear ? terms : pb_phrase_noun(page->arena, count, "term");
}

static const char *question(const pb_page *page) {
  const pb_options *options = &page->result->options;
  const char *clauses[] = {
      PB_CLAUSE(
          page, options->is_blind,
          "Before reading any outcome, we examined the design for the %s in observational data",
          pb_contrast_words(page)),
      PB_CLAUSE(page, !options->is_blind, "We estimated the %s on %s", pb_contrast_words(page),
                options->outcome),
      PB_CLAUSE(page, options->instrument, "with %s as an instrument", options->instrument),
      PB_CLAUSE(page, options->by, "with separate models in each level of %s", options->by),
  };
  return PB_PHRASE(page->arena, "%s.", pb_join_clauses(page, clauses, 4, ", "));
}

static const char *rows(const pb_page *page) {
  const pb_options *options = &page->result->options;
  const bool has_gaps = page->result->missing_count > 0;
  const bool indicates = options->missing == PB_MISSING_INDICATOR;
  const bool censors = options->missing_outcome == PB_OUTCOME_WEIGHT;
  const char *sentences[] = {
      PB_CLAUSE(page, has_gaps && indicates, "Missing covariates were marked by indicators."),
      PB_CLAUSE(page, censors,
                "Rows with an outcome were weighted by the inverse of their probability of having "
                "one, from a logistic model."),
      PB_CLAUSE(page, has_gaps, "Rows with %smissing values were excluded.",
                indicates || censors ? "other " : ""),
      PB_CLAUSE(page, options->weights, "All models used the sampling weights in %s.",
                options->weights),
      PB_CLAUSE(page, options->frequency, "Each row stood for the number of patients in %s.",
                options->frequency),
  };
  return pb_join_clauses(page, sentences, sizeof sentences / sizeof *sentences, " ");
}

static const char *scores(const pb_page *page) {
  const pb_options *options = &page->result->options;
  if (!pb_options_need_propensity(options)) return NULL;
  const bool several = page->result->arm_count > 2;
  const char *model =
      options->link == PB_PROBIT ? "probit" : (several ? "multinomial logistic" : "logistic");
  const char *sentences[] = {
      PB_CLAUSE(page, options->propensity,
                "Propensity scores were taken from %s, and treated as fixed.", options->propensity),
      PB_CLAUSE(page, !options->propensity && pb_is_learned(options),
                "Propensity scores were learned from %s by %s.",
                terms_words(page, options->propensity_terms, PB_ROLE_PROPENSITY),
                pb_learner_words(page)),
      PB_CLAUSE(page, !options->propensity && !pb_is_learned(options),
                "Propensity scores%s came from a %s regression on %s.",
                options->instrument ? " for the instrument" : "", model,
                terms_words(page, options->propensity_terms, PB_ROLE_PROPENSITY)),
      PB_CLAUSE(
          page, options->trim > 0, "Rows with a probability under %g of any arm were trimmed%s.",
          options->trim,
          options->propensity || pb_is_learned(options) ? "" : ", and the model was refitted"),
      PB_CLAUSE(page, options->shared_propensity,
                "All rows shared these scores, and each outcome used its own eligible rows."),
      PB_CLAUSE(page, options->clip > 0, "Scores were clipped to between %g and %g.", options->clip,
                1 - options->clip),
  };
  return pb_join_clauses(page, sentences, sizeof sentences / sizeof *sentences, " ");
}

// "a, b and c"
static const char *series(const pb_page *page, const char *const *items, int count) {
  if (count == 1) return items[0];
  return PB_PHRASE(page->arena, "%s and %s", pb_join_clauses(page, items, (size_t)count - 1, ", "),
                   items[count - 1]);
}

static const char *outcome_models(const pb_page *page) {
  static const char *const names[] = {
      [PB_GAUSSIAN] = "linear", [PB_BINOMIAL] = "logistic", [PB_COUNTS] = "Poisson"};
  const pb_result *result = page->result;
  const pb_options *options = &result->options;
  if (!pb_options_need_outcome_model(options)) {
    return PB_CLAUSE(page, options->instrument && !options->is_blind,
                     "Both stages adjusted for %s.", terms_words(page, NULL, PB_ROLE_PARTIALLING));
  }
  const bool repeats = pb_options_need_propensity(options) && !options->propensity &&
                       !options->propensity_terms && !options->outcome_terms;
  if (pb_is_learned(options)) {
    if (repeats) return "Outcomes were learned in the same way.";
    return PB_PHRASE(page->arena, "Outcomes were learned from %s by %s.",
                     terms_words(page, options->outcome_terms, PB_ROLE_OUTCOME),
                     pb_learner_words(page));
  }
  const char *kinds[3] = {0};
  int count = 0;
  for (pb_family family = PB_GAUSSIAN; family <= PB_COUNTS; family++) {
    int64_t k = 0;
    while (k < result->outcome_count && result->outcomes[k].outcome.family != family) k++;
    if (k < result->outcome_count) kinds[count++] = names[family];
  }
  return PB_PHRASE(
      page->arena, "Outcomes were modelled by %s regression on %s, %s%s.",
      series(page, kinds, count),
      repeats ? "the same terms" : terms_words(page, options->outcome_terms, PB_ROLE_OUTCOME),
      options->outcome_model == PB_POOLED ? "in one model with the treatment as a term"
                                          : "separately in each arm",
      pb_or_empty(PB_CLAUSE(page, options->person_time, ", with log(%s) as an offset",
                            options->person_time)));
}

static const char *estimators(const pb_page *page) {
  static const char *const names[PB_ESTIMATORS] = {
      [PB_CRUDE] = "an unadjusted comparison",
      [PB_IPW] = "inverse probability weighting (IPW) with normalised weights",
      [PB_IPW_HT] = "Horvitz–Thompson weighting",
      [PB_GFORMULA] = "the g-formula",
      [PB_AIPW] = "augmented inverse probability weighting (AIPW)",
      [PB_AIPW_HT] = "AIPW with unnormalised weights",
      [PB_IPWRA] = "weighted regression adjustment",
      [PB_STRATA] = "stratification on the propensity score",
      [PB_2SLS] = "two-stage least squares",
      [PB_LATE] = "a doubly robust estimator of the effect in compliers",
  };
  const pb_options *options = &page->result->options;
  if (options->is_blind) return NULL;
  const char *chosen[PB_ESTIMATORS] = {0};
  for (int i = 0; i < options->estimator_count; i++) {
    chosen[i] = names[options->estimators[i]];
    if (options->estimators[i] == PB_STRATA)
      chosen[i] = PB_PHRASE(page->arena, "%s (%" PRId64 " strata)", chosen[i], options->strata);
  }
  return PB_PHRASE(page->arena, "Effects were estimated by %s.",
                   series(page, chosen, options->estimator_count));
}

static const char *event_times(const pb_page *page) {
  const pb_options *options = &page->result->options;
  return PB_CLAUSE(
      page, page->result->curve_length > 0,
      "Risks and restricted mean survival times%s came from weighted %s curves, and marginal "
      "%shazard "
      "ratios from Cox models with Breslow's ties. Censoring was assumed independent of the event "
      "and the covariates within each arm.",
      pb_horizon_words(page), options->competing ? "Aalen–Johansen" : "Kaplan–Meier",
      options->competing ? "cause-specific " : "");
}

static bool uses_interval(const pb_result *result, const char *method) {
  for (int64_t i = 0; i < result->effect_count; i++) {
    if (pb_same_text(result->effects[i].interval, method)) return true;
  }
  return false;
}

static const char *intervals(const pb_page *page) {
  const pb_result *result = page->result;
  const pb_options *options = &result->options;
  const char *method = pb_interval_label(options->interval);
  const bool resamples = uses_interval(result, method);
  const char *sentences[] = {
      PB_CLAUSE(page, resamples,
                "We give %.10g%% %s intervals from %s bootstrap replicates (%s weights), each of "
                "which refitted every model.",
                100 * options->level, options->interval == PB_BCA ? "BCa" : method,
                pb_page_count(page, result->bootstrap.replicates),
                result->bootstrap.scheme == PB_POISSON ? "Poisson"
                                                       : pb_scheme_names[result->bootstrap.scheme]),
      PB_CLAUSE(page,
                (resamples || pb_is_learned(options)) && options->interval == PB_INTERVAL_AUTO,
                "Any whose error came from a few observations was widened to allow for that."),
      PB_CLAUSE(page, resamples && options->interval == PB_WIDENED,
                "These are normal intervals with one limit moved out, to allow for the bias of "
                "shrinkage, by three times what halving the penalty changed in the estimate."),
      PB_CLAUSE(page, uses_interval(result, "sandwich"),
                "%s%.10g%% intervals came from the sandwich variance of the stacked estimating "
                "equations.",
                resamples ? "Other " : "The ", 100 * options->level),
      PB_CLAUSE(page, uses_interval(result, "influence"),
                "The doubly robust %.10g%% intervals came from the influence values, without "
                "refitting the learners.",
                100 * options->level),
      PB_CLAUSE(page, options->is_cate,
                "We tested for variation in the effect by the trend of its doubly robust estimates "
                "over the quintiles of its held-out predictions."),
      PB_CLAUSE(page, uses_interval(result, "score"),
                "With under 5 events in an arm, we used a score interval."),
      PB_CLAUSE(page, uses_interval(result, "anderson-rubin"),
                "With a first-stage F under 104.7, we used the Anderson–Rubin interval."),
      PB_CLAUSE(page, result->systematic_error_count > 0,
                "Intervals were also calibrated by negative control outcomes, from a normal "
                "distribution of their bias, allowing for the uncertainty of its mean and spread."),
      PB_CLAUSE(page, options->cluster && !options->is_blind, "Errors were clustered by %s.",
                options->cluster),
  };
  return pb_join_clauses(page, sentences, sizeof sentences / sizeof *sentences, " ");
}

static const char *diagnostics(const pb_page *page) {
  const pb_result *result = page->result;
  const pb_options *options = &result->options;
  const bool has_e_values = !options->is_blind && !options->instrument;
  const char *sentences[] = {
      PB_CLAUSE(page, result->diagnoses->verdict.balance != PB_UNCHECKED,
                "We judged balance by absolute standardised mean differences of at most %g, and "
                "overlap by at least %g%% of rows having a preference score from 0.3 to 0.7.",
                options->max_smd, 100 * options->min_equipoise),
      PB_CLAUSE(page, has_e_values,
                "Sensitivity to unmeasured confounding was assessed by E-values%s.",
                pb_options_need_propensity(options) && !options->time
                    ? " and the marginal sensitivity model"
                    : ""),
  };
  return pb_join_clauses(page, sentences, 2, " ");
}

void pb_html_methods(const pb_page *page) {
  const char *sentences[] = {question(page),
                             rows(page),
                             scores(page),
                             outcome_models(page),
                             pb_penalty_sentences(page),
                             estimators(page),
                             event_times(page),
                             intervals(page),
                             diagnostics(page)};
  pb_markup(page, "<p>%s Analyses used Paribus %s.</p>\n",
            pb_join_clauses(page, sentences, sizeof sentences / sizeof *sentences, " "),
            pb_version());
}
