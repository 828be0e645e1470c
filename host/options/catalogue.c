#include "host/options/catalogue.h"

#include <string.h>

const char *const pb_estimator_names[] = {"crude", "ipw",     "ipw-ht", "gformula",
                                          "aipw",  "aipw-ht", "ipwra",  "strata",
                                          "2sls",  "late",    NULL};
const char *const pb_estimand_names[] = {"ate", "att", "atc", "ato", "atm", NULL};
const char *const pb_interval_names[] = {"percentile", "normal", "basic", "bca",
                                         "widened",    "auto",   NULL};
const char *const pb_scheme_names[] = {"auto", "exponential", "poisson", "multinomial", NULL};
const char *const pb_family_names[] = {"auto", "gaussian", "binomial", "poisson", NULL};
const char *const pb_link_names[] = {"logit", "probit", NULL};
const char *const pb_learner_names[] = {"glm", "forest", "boosting", "gp", "tarnet", "cfr", NULL};

static const char *const outcome_models[] = {"per-arm", "pooled", NULL};
static const char *const distances[] = {"mmd", "wasserstein", NULL};
static const char *const missing_rules[] = {"limit", "drop", "indicator", NULL};
static const char *const missing_outcome_rules[] = {"drop", "weight", NULL};
static const char *const devices[] = {"auto", "cpu", "cuda", NULL};
static const char *const cohort_kinds[] = {"dense", "ehr", "sparse", NULL};
static const char *const orientations[] = {"rows", "columns", NULL};
static const char *const truth_values[] = {"false", "true", NULL};

static const char question[] = "The question";
static const char times[] = "Event times";
static const char models[] = "Models";
static const char learners[] = "Flexible models";
static const char scores[] = "Propensity scores";
static const char sample[] = "The rows";
static const char cohort[] = "The cohort";
static const char covariates[] = "Covariates from a long table";
static const char randomness[] = "Random numbers";
static const char uncertainty[] = "Intervals";
static const char diagnostics[] = "Diagnostics";
static const char reading[] = "Reading the table";
static const char batch[] = "Batch jobs";
static const char machine[] = "The machine";

enum {
  ESTIMATE = PB_COMMAND_ESTIMATE,
  BOTH = PB_COMMAND_ESTIMATE | PB_COMMAND_DIAGNOSE,
  SIMULATE = PB_COMMAND_SIMULATE,
  CATE = PB_COMMAND_CATE,
  EFFECTS = ESTIMATE | CATE,
  ANALYSES = BOTH | CATE,
  READERS = ANALYSES | PB_COMMAND_INSPECT | PB_COMMAND_CONVERT,
};

#define FIELD(kind, field) .type = PB_OPTION_##kind, .offset = offsetof(pb_options, field)

const pb_option pb_catalogue[] = {
    {{"treatment", "COLUMN", NULL, question, ANALYSES, "the column that holds the arms"},
     FIELD(TEXT, treatment)},
    {{"treated", "LEVEL", NULL, question, ANALYSES,
      "the treated arm's level, unless the column is 0/1, true/false or yes/no"},
     FIELD(TEXT, treated)},
    {{"control", "LEVEL", NULL, question, ANALYSES,
      "the control arm's level; with three or more arms, each other arm is compared with it"},
     FIELD(TEXT, control)},
    {{"outcome", "COLUMNS", NULL, question, ANALYSES,
      "one or more outcomes, with commas between; a matrix's name means all its columns"},
     FIELD(TEXT, outcome)},
    {{"negative-controls", "COLUMNS", NULL, question, BOTH,
      "outcomes that the treatment cannot affect, at least 5; they show the bias, and calibrate "
      "the intervals"},
     FIELD(TEXT, negative_controls)},
    {{"event", "LEVEL", NULL, question, EFFECTS,
      "the level that is the event, for an outcome of two words other than true/false or yes/no"},
     FIELD(TEXT, event)},
    {{"covariates", "TERMS", NULL, question, ANALYSES,
      "what both models adjust for, as in R: + - : * factor(x) log(x) I(x^2) ns(x, df); "
      ". is every other column and 1 is none"},
     FIELD(TEXT, covariates)},
    {{"estimand", "NAME", "ate", question, ANALYSES,
      "the average effect in everyone (ate), the treated (att) or the controls (atc), or under "
      "overlap (ato) or matching (atm) weights"},
     FIELD(CHOICE, estimand),
     .is_pinned = true,
     .choices = pb_estimand_names},
    {{"by", "COLUMN", NULL, question, BOTH, "estimate the effect in each of its subgroups"},
     FIELD(TEXT, by)},
    {{"instrument", "COLUMN", NULL, question, BOTH,
      "an instrument for the treatment; the estimator is then 2sls, or late"},
     FIELD(TEXT, instrument)},

    {{"time", "COLUMNS", NULL, times, BOTH,
      "when each outcome's follow-up ends; the outcome is then the event's flag, and the "
      "estimators "
      "are crude and ipw"},
     FIELD(TEXT, time)},
    {{"horizon", "TIME", NULL, times, ESTIMATE, "the time at which the arms' risks are compared"},
     FIELD(LIMIT, horizon),
     .most = 1000000000000000},
    {{"competing", "COLUMNS", NULL, times, BOTH,
      "flags of an event that rules the outcome out, or the outcome's level that does"},
     FIELD(TEXT, competing)},

    {{"estimator", "LIST", "crude,ipw,gformula,aipw", models, ESTIMATE,
      "any of crude, ipw, ipw-ht, gformula, aipw, aipw-ht, ipwra and strata; with an instrument, "
      "2sls and late"},
     FIELD(ESTIMATORS, estimators),
     .is_pinned = true,
     .choices = pb_estimator_names},
    {{"propensity-terms", "TERMS", NULL, models, ANALYSES,
      "the propensity model's terms, in place of --covariates"},
     FIELD(TEXT, propensity_terms)},
    {{"outcome-terms", "TERMS", NULL, models, ANALYSES,
      "the outcome model's terms, in place of --covariates"},
     FIELD(TEXT, outcome_terms)},
    {{"family", "NAME", "auto", models, EFFECTS,
      "gaussian, binomial, poisson, or auto: binomial for 0/1 or two words"},
     FIELD(CHOICE, family),
     .choices = pb_family_names},
    {{"person-time", "COLUMN", NULL, models, BOTH,
      "each row's time at risk; the outcomes are then counts, and the means rates"},
     FIELD(TEXT, person_time)},
    {{"outcome-model", "NAME", "per-arm", models, ANALYSES,
      "per-arm, or pooled: one model with the treatment as a term"},
     FIELD(CHOICE, outcome_model),
     .choices = outcome_models},
    {{"penalty", "LAMBDA", "0", models, ANALYSES,
      "an L1 penalty on standardised columns, as in glmnet; cv gives each model the one of least "
      "held-out loss"},
     FIELD(PENALTY, penalty)},
    {{"unpenalised", "TERMS", NULL, models, ANALYSES, "those of the models' terms that it spares"},
     FIELD(TEXT, unpenalised)},

    {{"learner", "NAME", "glm", learners, ANALYSES,
      "glm (regression), forest, boosting, gp (a Gaussian process), or the networks tarnet and "
      "cfr"},
     FIELD(CHOICE, learner),
     .choices = pb_learner_names},
    {{"folds", "COUNT", "5", learners, ANALYSES,
      "each fold's rows are predicted by models that are fitted to the others"},
     FIELD(COUNT, folds),
     .least = 2,
     .most = PB_MOST_FOLDS},
    {{"distance", "NAME", "mmd", learners, EFFECTS,
      "what cfr penalises between the arms: mmd (maximum mean discrepancy) or wasserstein"},
     FIELD(CHOICE, distance),
     .choices = distances},
    {{"learn-weights", NULL, "false", learners, EFFECTS,
      "cfr also learns weights for its rows that bring the arms together"},
     FIELD(SWITCH, learn_weights),
     .choices = truth_values},
    {{"propensity-head", NULL, "false", learners, EFFECTS,
      "tarnet takes the scores from a third head of the outcome's network (Dragonnet)"},
     FIELD(SWITCH, propensity_head),
     .choices = truth_values},
    {{"predict", "FILE", NULL, learners, CATE,
      "predict the rows of this table, which needs only the covariates, in place of DATA's"},
     FIELD(TEXT, predict),
     .scope = PB_SCOPE_RUN},

    {{"propensity-link", "NAME", "logit", scores, ANALYSES, "logit or probit"},
     FIELD(CHOICE, link),
     .choices = pb_link_names},
    {{"propensity", "COLUMN", NULL, scores, BOTH,
      "your own scores, in place of a fitted model; intervals treat them as fixed"},
     FIELD(TEXT, propensity)},
    {{"shared-propensity", NULL, "false", scores, ESTIMATE,
      "fit one model to all rows, for outcomes that are missing where a row is not eligible"},
     FIELD(SWITCH, shared_propensity),
     .choices = truth_values},
    {{"trim", "BOUND", "0", scores, ANALYSES,
      "drop rows whose score is outside [BOUND, 1 - BOUND], and refit"},
     FIELD(MARGIN, trim)},
    {{"clip", "BOUND", "0", scores, ANALYSES, "move scores into [BOUND, 1 - BOUND]"},
     FIELD(MARGIN, clip)},
    {{"strata", "COUNT", "5", scores, ESTIMATE, "strata of the score, for --estimator strata"},
     FIELD(COUNT, strata),
     .least = 2,
     .most = PB_MOST_STRATA},

    {{"weights", "COLUMN", NULL, sample, ANALYSES, "sampling weights, which enter every fit"},
     FIELD(TEXT, weights)},
    {{"frequency", "COLUMN", NULL, sample, ANALYSES, "how many patients each row stands for"},
     FIELD(TEXT, frequency)},
    {{"cluster", "COLUMN", NULL, sample, ANALYSES,
      "the unit that is resampled, such as a site or a patient with several rows"},
     FIELD(TEXT, cluster)},
    {{"missing", "RULE", "limit", sample, ANALYSES,
      "incomplete rows are dropped and counted; limit stops if they are over 20%, drop goes on, "
      "and indicator keeps rows that lack only covariates"},
     FIELD(CHOICE, missing),
     .choices = missing_rules},
    {{"missing-outcome", "RULE", "drop", sample, ESTIMATE,
      "drop, or weight: by the inverse of the modelled chance of having the outcome"},
     FIELD(CHOICE, missing_outcome),
     .choices = missing_outcome_rules},

    {{"replicates", "COUNT", "1000", uncertainty, EFFECTS,
      "bootstrap replicates, each refitting every model; 0 gives the sandwich interval"},
     FIELD(COUNT, replicates),
     .scope = PB_SCOPE_RESULT,
     .is_pinned = true,
     .most = PB_MOST_REPLICATES},
    {{"resample", "SCHEME", "auto", uncertainty, EFFECTS,
      "auto, exponential (the Bayesian bootstrap), poisson, or multinomial (the classical one)"},
     FIELD(CHOICE, resample),
     .is_pinned = true,
     .choices = pb_scheme_names},
    {{"interval", "METHOD", "auto", uncertainty, EFFECTS,
      "auto, percentile, normal, basic or bca; the last two not with exponential weights. auto is "
      "percentile, made wider if a few rows carry the error; with a penalty it is widened, which "
      "allows for its bias"},
     FIELD(CHOICE, interval),
     .scope = PB_SCOPE_RESULT,
     .is_pinned = true,
     .choices = pb_interval_names},
    {{"level", "SHARE", "0.95", uncertainty, EFFECTS, "the confidence level"},
     FIELD(SHARE, level),
     .scope = PB_SCOPE_RESULT,
     .is_pinned = true},
    {{"save-weights", "COUNT", "0", uncertainty, ESTIMATE,
      "add each row's weight in the first COUNT replicates to the --output file"},
     FIELD(COUNT, save_weights),
     .scope = PB_SCOPE_RUN,
     .most = PB_MOST_REPLICATES},

    {{"gate", NULL, "false", diagnostics, ANALYSES,
      "exit with status 5, after writing every result, if balance, overlap or bias fails"},
     FIELD(SWITCH, gate),
     .scope = PB_SCOPE_RESULT,
     .choices = truth_values},
    {{"max-smd", "LIMIT", "0.1", diagnostics, ANALYSES,
      "balance passes if no standardised mean difference after weighting is larger"},
     FIELD(LIMIT, max_smd),
     .scope = PB_SCOPE_RESULT,
     .most = 10},
    {{"max-systematic-error", "LIMIT", "0.25", diagnostics, ESTIMATE,
      "the negative controls pass if the expected absolute bias of a log ratio is no larger"},
     FIELD(LIMIT, max_systematic_error),
     .scope = PB_SCOPE_RESULT,
     .most = 10},
    {{"min-equipoise", "SHARE", "0.2", diagnostics, ANALYSES,
      "overlap passes if this share of the rows has a preference score from 0.3 to 0.7"},
     FIELD(LIMIT, min_equipoise),
     .scope = PB_SCOPE_RESULT,
     .most = 1},
    {{"min-cell", "COUNT", "11", diagnostics, ANALYSES,
      "hide smaller counts, and what would give them away, in the report; if given, also in the "
      "table and the JSON; 0 hides nothing"},
     FIELD(COUNT, min_cell),
     .scope = PB_SCOPE_RESULT,
     .most = 1000000},
    {{"save-rows", "FILE", NULL, diagnostics, BOTH,
      "write each row's arm, score and weight as CSV, or as HDF5 if the name ends in .h5"},
     FIELD(TEXT, save_rows),
     .scope = PB_SCOPE_RUN},

    {{"rows", "COUNT", "100000", cohort, SIMULATE, "patients"},
     FIELD(COUNT, rows),
     .scope = PB_SCOPE_RUN,
     .least = 1,
     .most = INT64_C(1) << 40},
    {{"columns", "COUNT", "50", cohort, SIMULATE, "covariates"},
     FIELD(COUNT, columns),
     .scope = PB_SCOPE_RUN,
     .least = 1,
     .most = 1000000},
    {{"kind", "NAME", "dense", cohort, SIMULATE,
      "dense; ehr: mostly rare flags; or sparse: a sparse block of flags, as from health records"},
     FIELD(CHOICE, kind),
     .scope = PB_SCOPE_RUN,
     .choices = cohort_kinds},
    {{"non-zeros", "COUNT", "0", cohort, SIMULATE,
      "the mean number of flags in a row, with --kind sparse; 0 is a fiftieth of the columns"},
     FIELD(COUNT, non_zeros),
     .scope = PB_SCOPE_RUN,
     .most = 500000},

    {{"long-table", "FILE", NULL, covariates, PB_COMMAND_CONVERT,
      "a table of rowId, covariateId and covariateValue, which becomes a sparse block"},
     FIELD(TEXT, long_table),
     .scope = PB_SCOPE_RUN},
    {{"long-names", "FILE", NULL, covariates, PB_COMMAND_CONVERT,
      "a table of covariateId and covariateName, which names the block's columns"},
     FIELD(TEXT, long_names),
     .scope = PB_SCOPE_RUN},
    {{"row-id", "COLUMN", NULL, covariates, PB_COMMAND_CONVERT,
      "the patients' column that the long table refers to, if it is not rowId"},
     FIELD(TEXT, row_id),
     .scope = PB_SCOPE_RUN},
    {{"block", "NAME", NULL, covariates, PB_COMMAND_CONVERT, "the block's name, if it is not X"},
     FIELD(TEXT, block),
     .scope = PB_SCOPE_RUN},

    {{"seed", "NUMBER", "1", randomness, ANALYSES | SIMULATE,
      "the same seed gives the same draws on any machine"},
     FIELD(COUNT, seed),
     .is_pinned = true,
     .most = INT64_MAX},

    {{"encoding", "NAME", NULL, reading, READERS,
      "of text that is not UTF-8, such as windows-1252 or utf-16"},
     FIELD(TEXT, encoding),
     .scope = PB_SCOPE_SPEC},
    {{"separator", "CHARACTER", NULL, reading, READERS,
      "between a CSV file's cells, or the word tab; found from the file if unset"},
     FIELD(TEXT, separator),
     .scope = PB_SCOPE_SPEC},
    {{"decimal", "CHARACTER", NULL, reading, READERS,
      "a CSV file's decimal mark, a point or a comma; found from the file if unset"},
     FIELD(TEXT, decimal),
     .scope = PB_SCOPE_SPEC},
    {{"patients-in", "AXIS", NULL, reading, READERS,
      "rows or columns: where the patients are in a square HDF5 matrix"},
     FIELD(TEXT, patients_in),
     .scope = PB_SCOPE_SPEC,
     .choices = orientations},
    {{"allow-links", NULL, "false", reading, READERS,
      "follow an HDF5 file's links and storage into other files"},
     FIELD(SWITCH, allow_links),
     .scope = PB_SCOPE_SPEC,
     .choices = truth_values},

    {{"spec", "FILE.json", NULL, batch, ANALYSES,
      "take DATA and the options that are not given here from a JSON object, or from a result"},
     FIELD(TEXT, spec),
     .scope = PB_SCOPE_RUN},
    {{"data", "DATA", NULL, batch, 0, "in a spec, the table"},
     FIELD(TEXT, data),
     .scope = PB_SCOPE_SPEC},
    {{"checkpoint", "FILE", NULL, batch, ESTIMATE,
      "save the work here, also on SIGTERM and SIGUSR1, and resume from it if it exists"},
     FIELD(TEXT, checkpoint),
     .scope = PB_SCOPE_RUN},
    {{"checkpoint-every", "SECONDS", "60", batch, ESTIMATE, "the time between saves"},
     FIELD(LIMIT, checkpoint_every),
     .most = 10000000,
     .scope = PB_SCOPE_RUN},
    {{"shard", "I/N", NULL, batch, ESTIMATE,
      "compute share I of N of the replicates, into an --output file for `paribus merge`"},
     FIELD(SHARD, shard),
     .least = 1,
     .most = PB_MOST_REPLICATES,
     .scope = PB_SCOPE_RUN},

    {{"device", "NAME", "auto", machine, ANALYSES,
      "cpu, cuda, some GPUs as in cuda:0,1, cuda:all, or auto: a GPU if there is one and the job "
      "is large"},
     FIELD(DEVICE, device),
     .scope = PB_SCOPE_RUN,
     .choices = devices,
     .most = INT32_MAX},
    {{"threads", "COUNT", NULL, machine, READERS | SIMULATE,
      "if unset, the cores that affinity, OMP_NUM_THREADS and the cgroup allow"},
     FIELD(THREADS, threads),
     .scope = PB_SCOPE_RUN,
     .least = 1,
     .most = 1024},
    {{"memory", "SIZE", NULL, machine, READERS | SIMULATE,
      "a cap such as 500M or 2G; if unset, what the cgroup and the machine allow"},
     FIELD(BYTES, memory),
     .scope = PB_SCOPE_RUN},
};

const int64_t pb_catalogue_size = sizeof pb_catalogue / sizeof *pb_catalogue;
_Static_assert(sizeof pb_catalogue / sizeof *pb_catalogue <= PB_MOST_OPTIONS, "see `given`");

const pb_option_info *pb_option_at(int64_t index) {
  return index >= 0 && index < pb_catalogue_size ? &pb_catalogue[index].info : NULL;
}

int64_t pb_catalogue_find(const char *name) {
  for (int64_t i = 0; i < pb_catalogue_size; i++) {
    if (strcmp(pb_catalogue[i].info.name, name) == 0) return i;
  }
  return -1;
}
