// Making, copying, resolving and reading back a set of options.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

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
  if (options) memset(options->given, 0, sizeof options->given);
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

void pb_options_on_stop(pb_options *options, pb_poll_function *function, void *context) {
  options->stop = function;
  options->stop_context = context;
}

void pb_options_on_save(pb_options *options, pb_poll_function *function, void *context) {
  options->save = function;
  options->save_context = context;
}

void pb_options_join_team(pb_options *options, const pb_team *team) {
  options->team = *team;
}

const char *pb_options_text(const pb_options *options, const char *name) {
  const int64_t index = pb_catalogue_find(name);
  if (index < 0 || pb_catalogue[index].type != PB_OPTION_TEXT) return NULL;
  return pb_options_setting(options, index, NULL).text;
}

pb_status pb_check_stop(const pb_options *options, pb_error *error) {
  if (!options->stop || !options->stop(options->stop_context)) return PB_OK;
  return PB_FAIL(error, PB_STOPPED, "stopped before the end, as asked");
}

pb_options pb_options_copy(const pb_options *options, pb_arena *arena) {
  pb_options copy = *options;
  copy.arena = (pb_arena){0};
  copy.member = NULL;
  for (int64_t i = 0; i < pb_catalogue_size; i++) {
    if (pb_catalogue[i].type != PB_OPTION_TEXT) continue;
    const char **text = (const char **)((char *)&copy + pb_catalogue[i].offset);
    if (*text) *text = pb_arena_print(arena, "%s", *text);
  }
  return copy;
}

bool pb_options_given(const pb_options *options, const char *name) {
  const int64_t index = pb_catalogue_find(name);
  return index >= 0 && options->given[index];
}

// A design is diagnosed as it would be weighted.
static void resolve_blind(pb_options *options) {
  options->estimators[0] = PB_IPW;
  options->estimator_count = 1;
  options->family = PB_FAMILY_AUTO;
  options->missing_outcome = PB_OUTCOME_DROP;
  options->replicates = options->save_weights = options->shard = 0;
  options->checkpoint = NULL;
  options->shared_propensity = false;
  for (int64_t i = 0; i < pb_catalogue_size; i++) {
    if (!(pb_catalogue[i].info.commands & PB_COMMAND_DIAGNOSE)) options->given[i] = false;
  }
}

void pb_options_resolve(pb_options *options) {
  if (pb_is_learned(options) && !pb_options_given(options, "replicates")) options->replicates = 0;
  if (pb_is_learned(options) && options->device == PB_DEVICE_AUTO) options->device = PB_DEVICE_CPU;
  if (options->is_cate) {
    options->estimators[0] = PB_AIPW;
    options->estimator_count = 1;
  }
  if (options->is_blind) {
    resolve_blind(options);
    return;
  }
  if (options->instrument && !pb_options_given(options, "estimator")) {
    options->estimators[0] = PB_2SLS;
    options->estimator_count = 1;
  }
  if (options->time && !pb_options_given(options, "estimator")) {
    options->estimators[0] = PB_CRUDE;
    options->estimators[1] = PB_IPW;
    options->estimator_count = 2;
  }
  if (options->time && options->family == PB_FAMILY_AUTO) options->family = PB_BINOMIAL;
  if (pb_is_penalised(options) && options->interval == PB_INTERVAL_AUTO)
    options->interval = PB_WIDENED;
  if (options->person_time && options->family == PB_FAMILY_AUTO) options->family = PB_COUNTS;
}

// Exponential weights cover too little in small cohorts: see docs/validation.md.
pb_scheme pb_choose_scheme(const pb_options *options) {
  return options->resample == PB_SCHEME_AUTO ? PB_POISSON : options->resample;
}

bool pb_options_choose(const pb_options *options, pb_estimator estimator) {
  for (int i = 0; i < options->estimator_count; i++) {
    if (options->estimators[i] == estimator) return true;
  }
  return false;
}

bool pb_options_adjust(const pb_options *options) {
  return options->estimator_count > 1 || options->estimators[0] != PB_CRUDE;
}

enum { SCORES = 1, OUTCOME_MODEL = 2 };

static const unsigned estimator_needs[PB_ESTIMATORS] = {
    [PB_IPW] = SCORES,
    [PB_IPW_HT] = SCORES,
    [PB_GFORMULA] = OUTCOME_MODEL,
    [PB_AIPW] = SCORES | OUTCOME_MODEL,
    [PB_AIPW_HT] = SCORES | OUTCOME_MODEL,
    [PB_IPWRA] = SCORES | OUTCOME_MODEL,
    [PB_STRATA] = SCORES,
    [PB_2SLS] = OUTCOME_MODEL,
    [PB_LATE] = SCORES | OUTCOME_MODEL,
};

static bool any_needs(const pb_options *options, unsigned need) {
  for (int i = 0; i < options->estimator_count; i++) {
    if (estimator_needs[options->estimators[i]] & need) return true;
  }
  return false;
}

bool pb_options_need_propensity(const pb_options *options) {
  const bool tilted = options->estimand == PB_ATO || options->estimand == PB_ATM;
  return any_needs(options, SCORES) || (tilted && pb_options_choose(options, PB_GFORMULA)) ||
         options->trim > 0;
}

bool pb_options_need_outcome_model(const pb_options *options) {
  return any_needs(options, OUTCOME_MODEL);
}

static const char *estimator_list(const pb_options *options, pb_arena *arena) {
  const char *list = pb_estimator_names[options->estimators[0]];
  for (int i = 1; list && i < options->estimator_count; i++) {
    list = pb_arena_print(arena, "%s,%s", list, pb_estimator_names[options->estimators[i]]);
  }
  return list;
}

const char *pb_name_gpus(uint64_t gpus, pb_arena *arena) {
  if (gpus == PB_EVERY_GPU) return "cuda:all";
  const char *list = "cuda";
  for (char joint = ':'; list && gpus; gpus &= gpus - 1, joint = ',')
    list = pb_arena_print(arena, "%s%c%d", list, joint, __builtin_ctzll(gpus));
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
    case PB_OPTION_PENALTY:
      if (options->penalty == PB_PENALTY_CV) return text_setting("cv");
      return (pb_setting){PB_SETTING_REAL, .real = options->penalty};
    case PB_OPTION_SHARE:
    case PB_OPTION_MARGIN:
    case PB_OPTION_LIMIT:
      if (*(const double *)field == 0 && !option->info.fallback) return text_setting(NULL);
      return (pb_setting){PB_SETTING_REAL, .real = *(const double *)field};
    case PB_OPTION_ESTIMATORS:
      return text_setting(estimator_list(options, arena));
    case PB_OPTION_DEVICE:
      if (options->device != PB_DEVICE_CUDA) break;
      return text_setting(pb_name_gpus(options->gpus, arena));
    case PB_OPTION_SHARD:
      if (options->shard == 0) return text_setting(NULL);
      return text_setting(
          pb_arena_print(arena, "%" PRId64 "/%" PRId64, options->shard, options->shard_count));
    case PB_OPTION_CHOICE:
      break;
  }
  return text_setting(option->choices[*(const int *)field]);
}
