// Making, copying, checking and reading back a set of options.
#include <inttypes.h>
#include <stdlib.h>

#include "host/options/catalogue.h"
#include "kernels/base/status.h"

const char *pb_version(void) {
  return PB_VERSION;
}

void pb_text_free(char *text) {
  free(text);
}

pb_options *pb_options_new(void) {
  pb_options *options = calloc(1, sizeof *options);
  for (int64_t i = 0; options && i < pb_catalogue_size; i++) {
    const pb_option_info *info = &pb_catalogue[i].info;
    pb_error error;
    if (info->fallback && pb_options_set(options, info->name, info->fallback, &error) != PB_OK) {
      pb_options_free(options);
      return NULL;
    }
  }
  return options;
}

void pb_options_free(pb_options *options) {
  if (options) pb_arena_free(&options->arena);
  free(options);
}

void pb_options_on_progress(pb_options *options, pb_progress_function *function, void *context) {
  options->progress = function;
  options->progress_context = context;
}

pb_options pb_options_copy(const pb_options *options, pb_arena *arena) {
  pb_options copy = *options;
  copy.arena = (pb_arena){0};
  for (int64_t i = 0; i < pb_catalogue_size; i++) {
    if (pb_catalogue[i].type != PB_OPTION_TEXT) continue;
    const char **text = (const char **)((char *)&copy + pb_catalogue[i].offset);
    if (*text) *text = pb_arena_print(arena, "%s", *text);
  }
  return copy;
}

// Whether an estimator other than the crude one and the two given is chosen.
static bool adjusts_beyond(const pb_options *options, pb_estimator first, pb_estimator second) {
  for (int i = 0; i < options->estimator_count; i++) {
    const pb_estimator estimator = options->estimators[i];
    if (estimator != PB_CRUDE && estimator != first && estimator != second) return true;
  }
  return false;
}

bool pb_options_need_propensity(const pb_options *options) {
  return adjusts_beyond(options, PB_GFORMULA, PB_GFORMULA);
}

bool pb_options_need_outcome_model(const pb_options *options) {
  return adjusts_beyond(options, PB_IPW, PB_IPW_HT);
}

static pb_status check_roles(const pb_options *options, pb_error *error) {
  if (!options->treatment || !options->outcome) {
    const char *role = options->treatment ? "outcome" : "treatment";
    return PB_FAIL(error, PB_BAD_INPUT,
                   "name the %s with --%s COLUMN; `paribus inspect DATA` lists the columns", role,
                   role);
  }
  if (options->covariates) return PB_OK;
  if (options->propensity_terms && !options->outcome_terms &&
      pb_options_need_outcome_model(options)) {
    return PB_FAIL(error, PB_BAD_INPUT,
                   "the outcome model has no terms; give --outcome-terms or --covariates, or "
                   "choose --estimator ipw");
  }
  if (options->outcome_terms && !options->propensity_terms && pb_options_need_propensity(options)) {
    return PB_FAIL(error, PB_BAD_INPUT,
                   "the propensity model has no terms; give --propensity-terms or --covariates, or "
                   "choose --estimator gformula");
  }
  if (!options->propensity_terms && !options->outcome_terms &&
      adjusts_beyond(options, PB_CRUDE, PB_CRUDE)) {
    return PB_FAIL(error, PB_BAD_INPUT,
                   "name the confounders with --covariates \"age + sex\" (. is every other "
                   "column), or choose --estimator crude to adjust for nothing");
  }
  return PB_OK;
}

pb_status pb_options_check_estimate(const pb_options *options, pb_error *error) {
  PB_TRY(check_roles(options, error));
  if (options->replicates == 1) {
    return PB_FAIL(
        error, PB_BAD_INPUT,
        "one replicate has no spread; give --replicates 2 or more, or 0 for the sandwich interval");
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

static const char *estimator_list(const pb_options *options, pb_arena *arena) {
  const char *list = pb_estimator_names[options->estimators[0]];
  for (int i = 1; list && i < options->estimator_count; i++) {
    list = pb_arena_print(arena, "%s,%s", list, pb_estimator_names[options->estimators[i]]);
  }
  return list;
}

static pb_setting text_setting(const char *text) {
  return (pb_setting){PB_SETTING_TEXT, .text = text};
}

// An option with no default is unset while it is 0.
static pb_setting integer_setting(const pb_option *option, int64_t value) {
  if (value == 0 && !option->info.fallback) return text_setting(NULL);
  return (pb_setting){PB_SETTING_INTEGER, .integer = value};
}

pb_setting pb_options_setting(const pb_options *options, int64_t index, pb_arena *arena) {
  const pb_option *option = &pb_catalogue[index];
  const void *field = (const char *)options + option->offset;
  switch (option->type) {
    case PB_OPTION_TEXT:
      return text_setting(*(const char *const *)field);
    case PB_OPTION_SWITCH:
      return (pb_setting){PB_SETTING_SWITCH, .integer = *(const bool *)field};
    case PB_OPTION_COUNT:
    case PB_OPTION_BYTES:
      return integer_setting(option, *(const int64_t *)field);
    case PB_OPTION_THREADS:
      return integer_setting(option, *(const int *)field);
    case PB_OPTION_SHARE:
      return (pb_setting){PB_SETTING_REAL, .real = *(const double *)field};
    case PB_OPTION_ESTIMATORS:
      return text_setting(estimator_list(options, arena));
    case PB_OPTION_DEVICE:
      if (options->device != PB_DEVICE_CUDA) break;
      return text_setting(pb_arena_print(arena, "cuda:%d", options->device_index));
    case PB_OPTION_CHOICE:
      break;
  }
  return text_setting(option->choices[*(const int *)field]);
}
