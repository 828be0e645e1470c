#include "host/options/spec.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "host/text/characters.h"
#include "host/text/plain_locale.h"
#include "kernels/base/status.h"

// ---- Reading ----

// NULL for anything but a string, a number or a truth value.
static const char *scalar_text(const json_t *value, pb_arena *arena) {
  if (json_is_string(value)) return json_string_value(value);
  if (json_is_boolean(value)) return json_is_true(value) ? "true" : "false";
  if (json_is_integer(value))
    return pb_arena_print(arena, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
  const char *text = NULL;
  if (json_is_real(value))
    PB_IN_PLAIN_LOCALE(text = pb_arena_print(arena, "%.17g", json_real_value(value)));
  return text;
}

// A list is one of terms, or one with commas, if the option takes either.
static const char *value_text(const pb_option_info *info, const json_t *value, pb_arena *arena) {
  if (!json_is_array(value)) return scalar_text(value, arena);
  const char *word = info->value ? info->value : "";
  const bool has_terms = strcmp(word, "TERMS") == 0;
  if (!has_terms && strcmp(word, "COLUMNS") != 0 && strcmp(word, "LIST") != 0) return NULL;
  const char *joint = has_terms ? " + " : ",";
  size_t size = 1;
  for (size_t i = 0; i < json_array_size(value); i++) {
    if (!json_is_string(json_array_get(value, i))) return NULL;
    size += json_string_length(json_array_get(value, i)) + strlen(joint);
  }
  char *list = PB_NEW(arena, char, size);
  char *end = list;
  for (size_t i = 0; list && i < json_array_size(value); i++)
    end = stpcpy(stpcpy(end, i ? joint : ""), json_string_value(json_array_get(value, i)));
  return list;
}

static pb_status apply_option(pb_options *options, const char *key, const json_t *value,
                              pb_arena *arena, pb_error *error) {
  char name[64];
  (void)snprintf(name, sizeof name, "%s", key);
  for (char *at = name; (at = strchr(at, '_'));) *at = '-';
  const int64_t index = pb_catalogue_find(name);
  if (index < 0 || strcmp(name, "spec") == 0) {
    return PB_FAIL(
        error, PB_BAD_INPUT,
        "'%s' is no option of a spec. Its keys are \"data\" and the options without their "
        "dashes, but --json, --output and --report go on the command line",
        name);
  }
  if (json_is_null(value) || pb_options_given(options, name)) return PB_OK;
  const char *text = value_text(&pb_catalogue[index].info, value, arena);
  if (arena->failed) return PB_OUT_OF_MEMORY(error);
  if (!text) {
    return PB_FAIL(error, PB_BAD_INPUT,
                   "'%s' needs a string, a number, true or false; lists of strings are for terms, "
                   "outcomes and estimators",
                   name);
  }
  return pb_options_set(options, name, text, error);
}

pb_status pb_spec_apply(pb_options *options, json_t *spec, const char *name, pb_error *error) {
  if (!json_is_object(spec)) {
    return PB_FAIL(error, PB_BAD_INPUT,
                   "%s must hold one JSON object, as in {\"treatment\": \"t\", \"seed\": 7}", name);
  }
  const pb_options before = *options;
  pb_arena arena = {0};
  pb_error cause;
  pb_status status = PB_OK;
  for (void *at = json_object_iter(spec); status == PB_OK && at;
       at = json_object_iter_next(spec, at)) {
    status =
        apply_option(options, json_object_iter_key(at), json_object_iter_value(at), &arena, &cause);
  }
  pb_arena_free(&arena);
  if (status == PB_OK) return PB_OK;
  const pb_arena strings = options->arena;
  *options = before;
  options->arena = strings;
  return PB_FAIL(error, status, "%s: %s", name, cause.message);
}

pb_status pb_spec_load(pb_options *options, const char *path, pb_error *error) {
  FILE *file = fopen(path, "re");
  if (!file && errno == ENOMEM) return PB_OUT_OF_MEMORY(error);
  if (!file) return PB_FAIL(error, PB_BAD_INPUT, "cannot open %s: %s", path, strerror(errno));
  const int mark = fscanf(file, "\xEF\xBB\xBF");  // as Windows editors start a file
  (void)mark;
  json_error_t fault;
  errno = 0;
  json_t *root = json_loadf(file, JSON_REJECT_DUPLICATES, &fault);
  const bool lacks_memory = !root && errno == ENOMEM;
  (void)fclose(file);
  if (lacks_memory) return PB_OUT_OF_MEMORY(error);
  if (!root) {
    return PB_FAIL(error, PB_BAD_INPUT, "%s, line %d: %s; a spec is JSON in UTF-8", path,
                   fault.line, fault.text);
  }
  json_t *in_result = json_object_get(root, "spec");
  const pb_status status =
      pb_spec_apply(options, json_is_object(in_result) ? in_result : root, path, error);
  json_decref(root);
  return status;
}

// ---- Writing ----

json_t *pb_text_json(const char *text) {
  if (!text) return json_null();
  char *copy = strdup(text);
  if (!copy) return NULL;
  pb_text_make_utf8(copy);
  json_t *value = json_string_nocheck(copy);
  free(copy);
  return value;
}

json_t *pb_setting_json(pb_setting setting) {
  if (setting.kind == PB_SETTING_REAL) return json_real(setting.real);
  if (setting.kind == PB_SETTING_SWITCH) return json_boolean(setting.integer);
  if (setting.kind == PB_SETTING_INTEGER) return json_integer(setting.integer);
  return pb_text_json(setting.text);
}

static pb_options with_scheme(const pb_options *options) {
  pb_options copy = *options;
  copy.resample = pb_choose_scheme(options);
  return copy;
}

json_t *pb_spec_of(const pb_options *options, const char *data) {
  const pb_options pinned = with_scheme(options);
  pb_arena arena = {0};
  json_t *spec = json_object();
  int failed = json_object_set_new(spec, "data", pb_text_json(data));
  for (int64_t i = 0; i < pb_catalogue_size; i++) {
    const pb_option *option = &pb_catalogue[i];
    if (option->scope == PB_SCOPE_RUN || !pb_options_take(options, &option->info)) continue;
    if (!option->is_pinned && !pb_options_given(options, option->info.name)) continue;
    failed |= json_object_set_new(spec, option->info.name,
                                  pb_setting_json(pb_options_setting(&pinned, i, &arena)));
  }
  failed |= arena.failed;
  pb_arena_free(&arena);
  if (failed) json_decref(spec);
  return failed ? NULL : spec;
}

// ---- Comparing ----

static const char *describe(const pb_options *options, int64_t index, pb_arena *arena) {
  const pb_options pinned = with_scheme(options);
  const pb_setting setting = pb_options_setting(&pinned, index, arena);
  const char *name = pb_catalogue[index].info.name;
  if (setting.kind == PB_SETTING_REAL)
    return pb_arena_print(arena, "--%s %.15g", name, setting.real);
  if (setting.kind == PB_SETTING_INTEGER)
    return pb_arena_print(arena, "--%s %" PRId64, name, setting.integer);
  if (!setting.text) return pb_arena_print(arena, "%s--%s", setting.integer ? "" : "no ", name);
  char *text = pb_arena_print(arena, "--%s '%s'", name, setting.text);
  if (text) pb_text_make_utf8(text);
  return text;
}

// Columns and terms may be quoted and spaced in any way. Their names are part of the data's hash.
static bool means_the_same(const pb_option_info *info, const char *first, const char *second) {
  const char *word = info->value ? info->value : "";
  const bool has_names = strstr(word, "COLUMN") || strcmp(word, "TERMS") == 0;
  for (const char *ignored = has_names ? "` \n" : "";; first++, second++) {
    first += strspn(first, ignored);
    second += strspn(second, ignored);
    if (*first != *second || !*first) return *first == *second;
  }
}

pb_status pb_check_alike(const pb_options *const options[2], const char *const names[2],
                         pb_scope scope, const char *advice, pb_error *error) {
  pb_arena arena = {0};
  pb_status status = PB_OK;
  for (int64_t i = 0; status == PB_OK && i < pb_catalogue_size; i++) {
    if (pb_catalogue[i].scope > scope) continue;
    const char *first = describe(options[0], i, &arena);
    const char *second = describe(options[1], i, &arena);
    if (arena.failed) {
      status = PB_OUT_OF_MEMORY(error);
    } else if (!means_the_same(&pb_catalogue[i].info, first, second)) {
      status = PB_FAIL(error, PB_BAD_INPUT, "%s has %.400s, but %s has %.400s; %s", names[0], first,
                       names[1], second, advice);
    }
  }
  pb_arena_free(&arena);
  return status;
}
