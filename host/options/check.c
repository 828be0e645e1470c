// Refusing an estimate whose options lack something, or have no meaning together.
#include <inttypes.h>
#include <string.h>

#include "host/options/catalogue.h"
#include "kernels/base/status.h"

// ---- Combinations ----

typedef struct clash {
  bool holds;
  const char *message;
} clash;

static pb_status refuse_first(const clash *clashes, size_t count, pb_error *error) {
  for (size_t i = 0; i < count; i++) {
    if (clashes[i].holds) return PB_FAIL(error, PB_BAD_INPUT, "%s", clashes[i].message);
  }
  return PB_OK;
}

static pb_status check_estimators(const pb_options *options, pb_error *error) {
  for (int i = 0; i < options->estimator_count; i++) {
    const pb_estimator estimator = options->estimators[i];
    const bool instrumental = estimator == PB_2SLS || estimator == PB_LATE;
    if (instrumental == (options->instrument != NULL)) continue;
    return PB_FAIL(error, PB_BAD_INPUT, "--estimator %s %s", pb_estimator_names[estimator],
                   instrumental ? "needs an instrument; name it with --instrument COLUMN"
                                : "does not use --instrument; choose 2sls or late, or leave "
                                  "--instrument out");
  }
  return PB_OK;
}

#define NOT_FOR_2SLS(option)                                                               \
  option                                                                                   \
      " does not suit 2sls, which has no propensity scores; leave it out, or choose only " \
      "--estimator late"
#define NO_SCORES(option)                                                                          \
  option                                                                                           \
      " does nothing, since no estimator chosen uses propensity scores; leave it out, or add ipw " \
      "to --estimator"

static pb_status check_combinations(const pb_options *o, pb_error *error) {
  const bool instrument = o->instrument != NULL;
  const bool stages = pb_options_choose(o, PB_2SLS);
  const bool scores = pb_options_need_propensity(o);
  const bool probit = o->link == PB_PROBIT;
  const bool only_crude = !pb_options_adjust(o);
  const clash clashes[] = {
      {o->unpenalised && !pb_is_penalised(o),
       "--unpenalised does nothing without a penalty; add --penalty cv, or leave it out"},
      {instrument && o->estimand != PB_ATE,
       "--instrument gives the effect in those whose treatment it changes, and no other; leave "
       "--estimand out"},
      {instrument && o->outcome_model == PB_POOLED,
       "--outcome-model pooled does not suit --instrument, since the treatment is confounded in "
       "such a model; leave it out"},
      {instrument && o->person_time && !o->is_blind,
       "--person-time does not suit --instrument, which gives differences of means and not "
       "rates; leave it out"},
      {instrument && o->family == PB_COUNTS,
       "--family poisson does not suit --instrument, which gives differences of means; leave it "
       "out"},
      {instrument && o->control,
       "--control does not suit --instrument, whose treatment has two levels or is a number; name "
       "the other level with --treated"},
      {instrument && o->negative_controls && !o->is_blind,
       "--negative-controls does not suit --instrument, whose estimates are too far from normal to "
       "calibrate; name them with --outcome, and read their intervals"},
      {!o->negative_controls && pb_options_given(o, "max-systematic-error"),
       "--max-systematic-error does nothing without --negative-controls COLUMNS"},
      {stages && o->propensity_terms,
       "--propensity-terms does not suit 2sls, whose stages share their terms; use --covariates"},
      {stages && o->outcome_terms,
       "--outcome-terms does not suit 2sls, whose stages share their terms; use --covariates"},
      {stages && o->trim > 0, NOT_FOR_2SLS("--trim")},
      {stages && o->clip > 0, NOT_FOR_2SLS("--clip")},
      {stages && o->propensity, NOT_FOR_2SLS("--propensity")},
      {stages && probit, NOT_FOR_2SLS("--propensity-link probit")},
      {stages && !scores && o->gate,
       "--gate judges weights, and 2sls has none; add late to --estimator, or leave --gate out"},
      {stages && !scores && o->save_rows,
       "--save-rows writes scores and weights, and 2sls has none; add late to --estimator, or "
       "leave --save-rows out"},
      {o->save_rows && strcmp(o->save_rows, "-") == 0, "--save-rows needs a file's name"},
      {o->gate && o->propensity && !o->covariates && !o->outcome_terms,
       "--gate has no balance to judge; name the confounders with --covariates"},
      {o->propensity && o->propensity_terms,
       "--propensity gives the scores, so no model is fitted to --propensity-terms; leave one out"},
      {o->propensity && probit,
       "--propensity gives the scores, so no model has --propensity-link probit; leave one out"},
      {o->person_time && (o->family == PB_GAUSSIAN || o->family == PB_BINOMIAL),
       "--person-time is for counts; use --family poisson, or leave --person-time out"},
      {pb_options_given(o, "strata") && !pb_options_choose(o, PB_STRATA),
       "--strata does nothing without its estimator; add strata to --estimator, or leave it out"},
      {pb_is_penalised(o) && instrument,
       "--penalty does not suit --instrument, whose intervals rest on the sandwich error; leave "
       "one "
       "out"},
      {pb_is_penalised(o) && !pb_options_need_outcome_model(o) && (!scores || o->propensity) &&
           o->missing_outcome != PB_OUTCOME_WEIGHT,
       "--penalty does nothing, since no model is fitted; leave it out"},
      {!scores && o->clip > 0, NO_SCORES("--clip")},
      {!scores && probit, NO_SCORES("--propensity-link probit")},
      {!scores && o->propensity, NO_SCORES("--propensity")},
      {only_crude && o->missing_outcome == PB_OUTCOME_WEIGHT,
       "--missing-outcome weight does not suit the crude estimator alone, which adjusts for "
       "nothing; add ipw to --estimator, or leave it out"},
  };
  return refuse_first(clashes, sizeof clashes / sizeof *clashes, error);
}

// ---- Event times, and outcomes with their own rows ----

static pb_status check_times(const pb_options *o, pb_error *error) {
  const int suited = pb_options_choose(o, PB_CRUDE) + pb_options_choose(o, PB_IPW);
  const bool weighs = o->missing_outcome == PB_OUTCOME_WEIGHT;
  const clash clashes[] = {
      {!o->time && o->horizon > 0, "--horizon does nothing without --time COLUMN"},
      {!o->time && o->competing, "--competing does nothing without --time COLUMN"},
      {o->time && o->instrument, "--instrument does not suit --time; leave one of them out"},
      {o->time && o->person_time,
       "--person-time, which gives rates, does not suit --time, which gives curves; leave one out"},
      {o->time && o->family != PB_BINOMIAL,
       "with --time the outcome is the event's flag; leave --family out"},
      {o->time && suited < o->estimator_count,
       "event times have the estimators crude and ipw; leave the others out of --estimator"},
      {o->time && (o->outcome_terms || o->outcome_model == PB_POOLED),
       "event times have no outcome model; leave --outcome-terms and --outcome-model out"},
      {o->time && weighs,
       "--missing-outcome weight does not suit --time; give a row that is lost the time at which "
       "it was last seen, and a flag of 0"},
      {o->time && !(o->horizon >= 1e-100),
       "--time needs --horizon, the positive time at which the risks are compared"},
      {o->shared_propensity && weighs,
       "--shared-propensity takes a missing outcome as not eligible, and --missing-outcome weight "
       "takes it as lost; leave one out"},
      {o->shared_propensity && o->instrument,
       "--shared-propensity does not suit --instrument; leave it out, and pass --missing drop"},
  };
  return refuse_first(clashes, sizeof clashes / sizeof *clashes, error);
}

// ---- Flexible models ----

#define NOT_LEARNED(option, why) \
  option " does not suit a flexible --learner, " why "; leave one of them out"

static pb_status check_network(const pb_options *o, pb_error *error) {
  const bool shapes_penalty = pb_options_given(o, "distance") || o->learn_weights;
  const clash clashes[] = {
      {shapes_penalty && o->learner != PB_CFR,
       "--distance and --learn-weights do nothing without --learner cfr"},
      {o->propensity_head && o->learner == PB_CFR,
       "--propensity-head needs the differences between the arms that cfr removes; use --learner "
       "tarnet, or leave it out"},
      {o->propensity_head && o->learner != PB_TARNET,
       "--propensity-head does nothing without --learner tarnet"},
      {o->propensity_head && o->propensity,
       "--propensity-head and --propensity both give the scores; leave one of them out"},
      {(shapes_penalty || o->propensity_head) && !o->is_blind && !pb_options_need_outcome_model(o),
       "--distance, --learn-weights and --propensity-head belong to the outcome's network, which "
       "no estimator chosen uses; add aipw to --estimator, or leave them out"},
  };
  return refuse_first(clashes, sizeof clashes / sizeof *clashes, error);
}

static pb_status check_learner(const pb_options *o, pb_error *error) {
  PB_TRY(check_network(o, error));
  if (!pb_is_learned(o)) {
    if (o->is_cate || !pb_options_given(o, "folds")) return PB_OK;
    return PB_FAIL(error, PB_BAD_INPUT, "--folds does nothing without a flexible --learner");
  }
  const bool has_models =
      pb_options_need_outcome_model(o) || (pb_options_need_propensity(o) && !o->propensity);
  const clash clashes[] = {
      {pb_is_penalised(o), NOT_LEARNED("--penalty", "which limits its own fit")},
      {o->time, NOT_LEARNED("--time", "which does not model event times")},
      {o->instrument, NOT_LEARNED("--instrument", "which compares the treatment's arms")},
      {o->family == PB_COUNTS,
       NOT_LEARNED("--family poisson, or --person-time,", "which does not model rates")},
      {o->missing_outcome == PB_OUTCOME_WEIGHT,
       NOT_LEARNED("--missing-outcome weight", "which has no censoring model")},
      {o->outcome_model == PB_POOLED,
       NOT_LEARNED("--outcome-model pooled", "which decides what the arms share")},
      {o->link == PB_PROBIT, NOT_LEARNED("--propensity-link probit", "which has no link")},
      {o->shared_propensity,
       NOT_LEARNED("--shared-propensity", "which fits each outcome's own rows")},
      {pb_options_choose(o, PB_IPWRA),
       NOT_LEARNED("--estimator ipwra", "whose doubly robust estimator is aipw")},
      {o->shard, NOT_LEARNED("--shard", "which has no replicates to share out")},
      {o->checkpoint, NOT_LEARNED("--checkpoint", "which has no replicates to save")},
      {o->replicates > 0,
       "a flexible --learner is not refitted in a bootstrap, and its interval comes from the "
       "influence values; leave --replicates out, or give 0"},
      {o->team.size > 1 || __builtin_popcountll(o->gpus) > 1,
       "a flexible --learner runs in one process, on at most one GPU; use paribus in place of "
       "paribus-mpi, and name one device"},
      {!has_models,
       "--learner does nothing, since no estimator chosen fits a model; add aipw to "
       "--estimator, or leave --learner out"},
  };
  return refuse_first(clashes, sizeof clashes / sizeof *clashes, error);
}

// A spec, or a caller of the library, can set options that the command does not offer.
static pb_status check_cate(const pb_options *options, pb_error *error) {
  for (int64_t i = 0; i < pb_catalogue_size; i++) {
    const pb_option *option = &pb_catalogue[i];
    const bool is_foreign =
        option->info.commands & PB_COMMAND_ESTIMATE && !pb_options_take(options, &option->info);
    if (!is_foreign || !options->given[i] || option->type == PB_OPTION_ESTIMATORS) continue;
    return PB_FAIL(error, PB_BAD_INPUT, "--%s is not an option of cate; leave it out",
                   option->info.name);
  }
  if (options->team.size <= 1 && __builtin_popcountll(options->gpus) <= 1) return PB_OK;
  return PB_FAIL(error, PB_BAD_INPUT, "cate runs in one process, on at most one GPU");
}

// ---- What is lacking ----

static pb_status check_roles(const pb_options *options, pb_error *error) {
  if (options->treatment && (options->outcome || options->is_blind)) return PB_OK;
  const char *role = options->treatment ? "outcome" : "treatment";
  return PB_FAIL(error, PB_BAD_INPUT,
                 "name the %s with --%s COLUMN; `paribus inspect DATA` lists the columns", role,
                 role);
}

static pb_status check_terms(const pb_options *o, pb_error *error) {
  const bool none = !o->propensity_terms && !o->outcome_terms;
  // A randomised instrument needs no adjustment.
  if (o->covariates || (none && o->instrument)) return PB_OK;
  const bool propensity = pb_options_need_propensity(o) && !o->propensity && !o->propensity_terms;
  const bool outcome = pb_options_need_outcome_model(o) && !o->outcome_terms;
  const clash clashes[] = {
      {o->is_blind && propensity && !o->outcome_terms,
       "name the confounders with --covariates \"age + sex\" (. is every other column), or give "
       "scores with --propensity COLUMN"},
      {o->is_blind && propensity,
       "the propensity model has no terms; give --propensity-terms or --covariates"},
      {none && propensity && o->trim > 0,
       "--trim needs propensity scores; name the confounders with --covariates \"age + sex\", or "
       "give scores with --propensity COLUMN"},
      {none && (propensity || outcome) && !o->propensity,
       "name the confounders with --covariates \"age + sex\" (. is every other column), or choose "
       "--estimator crude to adjust for nothing"},
      {outcome && !o->instrument,
       "the outcome model has no terms; give --outcome-terms or --covariates, or choose "
       "--estimator ipw"},
      {propensity && !o->instrument && o->estimand < PB_ATO && o->trim == 0,
       "the propensity model has no terms; give --propensity-terms or --covariates, or choose "
       "--estimator gformula"},
      {outcome, "the outcome model has no terms; give --outcome-terms or --covariates"},
      {propensity, "the propensity model has no terms; give --propensity-terms or --covariates"},
  };
  return refuse_first(clashes, sizeof clashes / sizeof *clashes, error);
}

// ---- Intervals ----

static pb_status check_inference(const pb_options *options, pb_error *error) {
  if (options->replicates == 1) {
    return PB_FAIL(
        error, PB_BAD_INPUT,
        "one replicate has no spread; give --replicates 2 or more, or 0 for the sandwich interval");
  }
  if (options->interval == PB_WIDENED && !pb_is_penalised(options)) {
    return PB_FAIL(
        error, PB_BAD_INPUT,
        "--interval widened allows for a penalty's bias, and there is no --penalty; leave it out");
  }
  const bool reads_skew = options->interval == PB_BASIC || options->interval == PB_BCA;
  const char *interval = pb_interval_names[options->interval];
  if (reads_skew && options->resample == PB_EXPONENTIAL) {
    return PB_FAIL(error, PB_BAD_INPUT,
                   "--interval %s does not suit --resample exponential, whose replicates are twice "
                   "as skewed as the estimate; use --resample poisson or --interval percentile",
                   interval);
  }
  if (reads_skew && options->replicates == 0) {
    return PB_FAIL(error, PB_BAD_INPUT,
                   "--interval %s needs replicates; raise --replicates, or leave --interval out "
                   "for the sandwich interval",
                   interval);
  }
  if (options->save_weights > options->replicates) {
    return PB_FAIL(error, PB_BAD_INPUT,
                   "--save-weights %" PRId64 " is more than the %" PRId64
                   " replicates; lower it, or raise --replicates",
                   options->save_weights, options->replicates);
  }
  return PB_OK;
}

// ---- Batch jobs ----

static pb_status check_batch(const pb_options *o, pb_error *error) {
  const clash clashes[] = {
      {o->shard && o->replicates < 2 * o->shard_count,
       "--shard needs at least two replicates in each share; raise --replicates, which counts "
       "those of all the shards, or use fewer shards"},
      {o->shard && o->save_weights,
       "--save-weights does not suit --shard; save them in a run of their own, with the same seed"},
      {o->checkpoint && strcmp(o->checkpoint, "-") == 0, "--checkpoint needs a file's name"},
      {!o->checkpoint && pb_options_given(o, "checkpoint-every"),
       "--checkpoint-every does nothing without --checkpoint FILE"},
  };
  return refuse_first(clashes, sizeof clashes / sizeof *clashes, error);
}

pb_status pb_options_check_estimate(const pb_options *options, pb_error *error) {
  PB_TRY(check_roles(options, error));
  if (options->is_cate) PB_TRY(check_cate(options, error));
  PB_TRY(check_learner(options, error));
  if (!options->is_blind) PB_TRY(check_times(options, error));
  if (!options->is_blind) PB_TRY(check_estimators(options, error));
  PB_TRY(check_combinations(options, error));
  PB_TRY(check_terms(options, error));
  PB_TRY(check_batch(options, error));
  return options->is_blind ? PB_OK : check_inference(options, error);
}
