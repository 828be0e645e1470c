// Text into the fields of pb_options. A value that is refused changes nothing.
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "host/options/catalogue.h"
#include "host/options/spec.h"
#include "host/text/plain_locale.h"
#include "kernels/base/status.h"

// `word` is `length` bytes long.
static pb_status choose(const pb_option *option, const char *word, size_t length, int *choice,
                        pb_error *error) {
  char list[256] = "";
  for (int i = 0; option->choices[i]; i++) {
    const char *name = option->choices[i];
    if (strlen(name) == length && strncasecmp(name, word, length) == 0) {
      *choice = i;
      return PB_OK;
    }
    const char *joint = option->choices[i + 1] ? ", " : " or ";
    const size_t used = strlen(list);
    (void)snprintf(list + used, sizeof list - used, "%s%s", i > 0 ? joint : "", name);
  }
  return PB_FAIL(error, PB_BAD_INPUT, "--%s cannot be '%.*s'; use %s", option->info.name,
                 length < 100 ? (int)length : 100, word, list);
}

// A number at the start of `text`, else NaN.
static double read_number(const char *text, const char **rest) {
  char *end = NULL;
  double number = NAN;
  PB_IN_PLAIN_LOCALE(number = strtod(text, &end));
  *rest = end;
  return end == text ? NAN : number;
}

static pb_status parse_count(const pb_option *option, const char *text, int64_t *count,
                             pb_error *error) {
  char *end = NULL;
  errno = 0;
  int64_t value = strtoll(text, &end, 10);
  bool whole = end != text && *end == '\0' && errno == 0;
  if (!whole) {  // R writes a million as 1e+06.
    const char *rest = NULL;
    const double number = read_number(text, &rest);
    whole = *rest == '\0' && fabs(number) < 0x1p53 && number == floor(number);
    value = whole ? (int64_t)number : 0;
  }
  if (!whole || value < option->least || value > option->most) {
    return PB_FAIL(error, PB_BAD_INPUT,
                   "--%s needs a whole number from %" PRId64 " to %" PRId64 ", not '%.100s'",
                   option->info.name, option->least, option->most, text);
  }
  *count = value;
  return PB_OK;
}

static pb_status parse_share(const pb_option *option, const char *text, double *share,
                             pb_error *error) {
  const char *rest = NULL;
  const double value = read_number(text, &rest);
  if (*rest != '\0' || !(value > 0 && value < 1)) {
    return PB_FAIL(error, PB_BAD_INPUT,
                   "--%s needs a number between 0 and 1, such as %s, not '%.100s'",
                   option->info.name, option->info.fallback, text);
  }
  *share = value;
  return PB_OK;
}

static pb_status parse_margin(const pb_option *option, const char *text, double *margin,
                              pb_error *error) {
  const char *rest = NULL;
  const double value = read_number(text, &rest);
  if (*rest != '\0' || !(value >= 0 && value < 0.5)) {
    return PB_FAIL(error, PB_BAD_INPUT,
                   "--%s needs a number from 0 to under 0.5, such as 0.05, not '%.100s'",
                   option->info.name, text);
  }
  *margin = value + 0.0;  // not -0
  return PB_OK;
}

static pb_status parse_limit(const pb_option *option, const char *text, double *limit,
                             pb_error *error) {
  const char *rest = NULL;
  const double value = read_number(text, &rest);
  if (*rest != '\0' || !(value >= 0 && value <= (double)option->most)) {
    return PB_FAIL(error, PB_BAD_INPUT,
                   "--%s needs a number from 0 to %" PRId64 ", such as %s, not '%.100s'",
                   option->info.name, option->most,
                   option->info.fallback ? option->info.fallback : "365", text);
  }
  *limit = value + 0.0;
  return PB_OK;
}

static pb_status parse_penalty(const char *text, double *penalty, pb_error *error) {
  const bool is_chosen = strcasecmp(text, "cv") == 0;
  const char *rest = NULL;
  const double value = read_number(text, &rest);
  if (!is_chosen && (*rest != '\0' || !(value >= 0 && isfinite(value)))) {
    return PB_FAIL(error, PB_BAD_INPUT,
                   "--penalty needs cv, or a number from 0 up such as 0.001, not '%.100s'", text);
  }
  *penalty = is_chosen ? PB_PENALTY_CV : value + 0.0;
  return PB_OK;
}

// K, M, G and T are powers of 1024, as in Slurm, with or without B or iB.
static pb_status parse_bytes(const pb_option *option, const char *text, int64_t *bytes,
                             pb_error *error) {
  static const char units[] = "KMGT";
  const char *rest = NULL;
  double value = read_number(text, &rest);
  const char *unit = *rest ? strchr(units, toupper((unsigned char)*rest)) : NULL;
  if (unit) {
    value = ldexp(value, 10 * (int)(unit - units + 1));
    rest++;
  }
  const bool ended = !*rest || strcasecmp(rest, "B") == 0 || (unit && strcasecmp(rest, "iB") == 0);
  if (!ended || !(value >= 0x1p20 && value < 0x1p62)) {
    return PB_FAIL(error, PB_BAD_INPUT,
                   "--%s needs a size of at least 1M, such as 500M or 2G, not '%.100s'",
                   option->info.name, text);
  }
  *bytes = (int64_t)value;
  return PB_OK;
}

static pb_status parse_estimators(const pb_option *option, const char *text, pb_options *options,
                                  pb_error *error) {
  static const char gaps[] = ", ";
  pb_estimator chosen[PB_ESTIMATORS] = {0};
  bool seen[PB_ESTIMATORS] = {false};
  int count = 0;
  text += strspn(text, gaps);
  do {
    const size_t length = strcspn(text, gaps);
    int estimator = 0;
    PB_TRY(choose(option, text, length, &estimator, error));
    if (!seen[estimator]) chosen[count++] = (pb_estimator)estimator;
    seen[estimator] = true;
    text += length + strspn(text + length, gaps);
  } while (*text);
  memcpy(options->estimators, chosen, sizeof chosen);
  options->estimator_count = count;
  return PB_OK;
}

// One of the counts in a list, which is `length` bytes long.
static bool read_listed(const pb_option *option, const char *text, size_t length, int64_t *count) {
  char word[32];
  pb_error unused;
  (void)snprintf(word, sizeof word, "%.*s", (int)length, text);
  return length < sizeof word && parse_count(option, word, count, &unused) == PB_OK;
}

// `text` starts at the colon.
static pb_status read_gpus(const pb_option *option, const char *text, uint64_t *gpus,
                           pb_error *error) {
  *gpus = strcasecmp(text, ":all") == 0 ? PB_EVERY_GPU : 0;
  for (int64_t index = 0; *gpus != PB_EVERY_GPU && *text++; text += strcspn(text, ",")) {
    if (!read_listed(option, text, strcspn(text, ","), &index)) return PB_BAD_INPUT;
    if (index >= PB_MOST_GPUS) {
      return PB_FAIL(error, PB_NO_RESOURCE,
                     "there is no CUDA device %" PRId64 "; at most %d are used", index,
                     PB_MOST_GPUS);
    }
    if (*gpus >> index & 1) return PB_BAD_INPUT;
    *gpus |= UINT64_C(1) << index;
  }
  return PB_OK;
}

static pb_status parse_device(const pb_option *option, const char *text, pb_options *options,
                              pb_error *error) {
  const char *colon = strchr(text, ':');
  uint64_t gpus = 0;
  int kind = 0;
  pb_status status = choose(option, text, strcspn(text, ":"), &kind, error);
  if (status == PB_OK && colon)
    status = kind == PB_DEVICE_CUDA ? read_gpus(option, colon, &gpus, error) : PB_BAD_INPUT;
  if (status == PB_BAD_INPUT) {
    return PB_FAIL(error, status,
                   "--device cannot be '%.100s'; use auto, cpu, cuda, cuda:N, a list such as "
                   "cuda:0,1, or cuda:all; `paribus devices` lists them",
                   text);
  }
  PB_TRY(status);
  options->device = (pb_device_kind)kind;
  options->gpus = gpus;
  return PB_OK;
}

static pb_status parse_shard(const pb_option *option, const char *text, pb_options *options,
                             pb_error *error) {
  const char *slash = strchr(text, '/');
  int64_t index = 0;
  int64_t count = 0;
  if (!slash || !read_listed(option, text, slash - text, &index) ||
      !read_listed(option, slash + 1, strlen(slash + 1), &count) || index > count) {
    return PB_FAIL(error, PB_BAD_INPUT,
                   "--shard needs I/N with I from 1 to N, such as 2/8, not '%.100s'", text);
  }
  options->shard = index;
  options->shard_count = count;
  return PB_OK;
}

// Reports show a column's name as it is given, so it keeps its backticks only if a comma or a space
// at either end needs them.
static bool is_needlessly_quoted(const pb_option *option, const char *text) {
  if (!option->info.value || strcmp(option->info.value, "COLUMN") != 0 || *text != '`')
    return false;
  const size_t length = strcspn(text + 1, "`,");
  return length > 0 && strcmp(text + 1 + length, "`") == 0 && !strchr(" \t", text[1]) &&
         !strchr(" \t", text[length]);
}

static pb_status parse_text(const pb_option *option, const char *text, pb_arena *arena,
                            const char **field, pb_error *error) {
  if (option->choices) {
    int choice = 0;
    PB_TRY(choose(option, text, strlen(text), &choice, error));
    text = option->choices[choice];
  }
  const char *copy = is_needlessly_quoted(option, text)
                         ? pb_arena_print(arena, "%.*s", (int)strlen(text) - 2, text + 1)
                         : pb_arena_print(arena, "%s", text);
  if (!copy) return PB_OUT_OF_MEMORY(error);
  *field = copy;
  return PB_OK;
}

static pb_status parse(const pb_option *option, const char *text, pb_options *options,
                       pb_error *error) {
  void *field = (char *)options + option->offset;
  int choice = 0;
  int64_t count = 0;
  switch (option->type) {
    case PB_OPTION_TEXT:
      return parse_text(option, text, &options->arena, field, error);
    case PB_OPTION_SWITCH:
      PB_TRY(choose(option, text, strlen(text), &choice, error));
      *(bool *)field = choice;
      break;
    case PB_OPTION_CHOICE:
      return choose(option, text, strlen(text), field, error);
    case PB_OPTION_COUNT:
      return parse_count(option, text, field, error);
    case PB_OPTION_THREADS:
      PB_TRY(parse_count(option, text, &count, error));
      *(int *)field = (int)count;
      break;
    case PB_OPTION_SHARE:
      return parse_share(option, text, field, error);
    case PB_OPTION_MARGIN:
      return parse_margin(option, text, field, error);
    case PB_OPTION_LIMIT:
      return parse_limit(option, text, field, error);
    case PB_OPTION_PENALTY:
      return parse_penalty(text, field, error);
    case PB_OPTION_BYTES:
      return parse_bytes(option, text, field, error);
    case PB_OPTION_ESTIMATORS:
      return parse_estimators(option, text, options, error);
    case PB_OPTION_DEVICE:
      return parse_device(option, text, options, error);
    case PB_OPTION_SHARD:
      return parse_shard(option, text, options, error);
  }
  return PB_OK;
}

pb_status pb_options_set(pb_options *options, const char *name, const char *value,
                         pb_error *error) {
  const int64_t index = pb_catalogue_find(name);
  if (index < 0) return PB_FAIL(error, PB_BAD_INPUT, "there is no option --%.100s", name);
  if (!value || !*value) return PB_FAIL(error, PB_BAD_INPUT, "--%s needs a value", name);
  if (strcmp(name, "spec") == 0) PB_TRY(pb_spec_load(options, value, error));
  PB_TRY(parse(&pb_catalogue[index], value, options, error));
  options->given[index] = true;
  return PB_OK;
}
