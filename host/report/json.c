// A result as JSON. Every builder returns NULL when out of memory, and takes over the values
// that it is given, so one check at the end is enough.
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "host/cohort/resampling.h"
#include "host/report/notes.h"
#include "host/system/characters.h"
#include "kernels/base/status.h"

static json_t *real(double value) {
  return isfinite(value) ? json_real(value) : json_null();
}

static json_t *integer(int64_t value) {
  return json_integer(value);
}

static json_t *string(const char *text) {
  if (!text) return json_null();
  char *copy = strdup(text);
  if (!copy) return NULL;
  pb_text_make_utf8(copy);
  json_t *value = json_string_nocheck(copy);
  free(copy);
  return value;
}

static json_t *appended(json_t *array, json_t *value) {
  if (json_array_append_new(array, value) == 0) return array;
  json_decref(array);
  return NULL;
}

static json_t *with(json_t *object, const char *key, json_t *value) {
  if (json_object_set_new(object, key, value) == 0) return object;
  json_decref(object);
  return NULL;
}

typedef struct member {
  const char *key;
  json_t *value;
} member;

static json_t *object_of(const member *members) {
  json_t *object = json_object();
  for (; members->key; members++) object = with(object, members->key, members->value);
  return object;
}

#define OBJECT(...) object_of((const member[]){__VA_ARGS__, {NULL, NULL}})

static json_t *estimates(const pb_result *result) {
  json_t *list = json_array();
  for (int64_t i = 0; i < result->effect_count; i++) {
    const pb_effect *effect = &result->effects[i];
    json_t *item =
        OBJECT({"outcome", string(effect->outcome)}, {"estimator", string(effect->estimator)},
               {"estimand", string(effect->estimand)}, {"treated", string(effect->treated)},
               {"control", string(effect->control)}, {"scale", string(effect->scale)},
               {"estimate", real(effect->estimate)}, {"mean_treated", real(effect->mean_treated)},
               {"mean_control", real(effect->mean_control)}, {"se", real(effect->se)},
               {"se_sandwich", real(effect->se_sandwich)}, {"lower", real(effect->lower)},
               {"upper", real(effect->upper)}, {"interval", string(effect->interval)},
               {"reason", string(effect->reason)}, {"rows_used", integer(effect->rows_used)},
               {"failed", integer(effect->failed)});
    list = appended(list, item);
  }
  return list;
}

static json_t *rows(const pb_result *result) {
  json_t *missing = json_array();
  for (int64_t j = 0; j < result->missing_count; j++) {
    const pb_missing_count *column = &result->missing[j];
    missing = appended(missing,
                       OBJECT({"column", string(column->column)}, {"rows", integer(column->rows)}));
  }
  return OBJECT({"read", integer(result->rows_read)}, {"used", integer(result->rows_used)},
                {"missing", missing});
}

static json_t *percentiles(const double *scores) {
  json_t *object = json_object();
  for (int p = 0; p < PB_PERCENTILES; p++) {
    char key[16];
    (void)snprintf(key, sizeof key, "%g", pb_percentile_points[p]);
    object = with(object, key, real(scores[p]));
  }
  return object;
}

static json_t *arm(const pb_outcome_report *outcome, int index) {
  const pb_arm_report *report = &outcome->arms[index];
  const bool binary = outcome->outcome.family == PB_BINOMIAL;
  const bool scores = pb_outcome_has_scores(outcome);
  return OBJECT(
      {"rows", integer(report->rows)}, {"events", binary ? integer(report->events) : json_null()},
      {"effective_rows", scores ? real(report->effective_rows) : json_null()},
      {"score_percentiles", scores ? percentiles(report->score_percentiles) : json_null()},
      {"rows_without_counterpart",
       scores ? integer(report->rows_without_counterpart) : json_null()});
}

static json_t *terms_in_state(const pb_model_report *report, pb_term_state state) {
  json_t *list = json_array();
  for (int64_t j = 0; j < report->term_count; j++) {
    if (report->states[j] == state) list = appended(list, string(report->terms[j]));
  }
  return list;
}

static json_t *model(const pb_model_report *report) {
  json_t *terms = json_array();
  json_t *coefficients = json_array();
  for (int64_t j = 0; j < report->term_count; j++) {
    terms = appended(terms, string(report->terms[j]));
    coefficients = appended(coefficients, real(report->coefficients[j]));
  }
  return OBJECT({"role", string(report->role)}, {"family", string(pb_family_names[report->family])},
                {"terms", terms}, {"coefficients", coefficients},
                {"set_aside", terms_in_state(report, PB_TERM_ALIASED)},
                {"separating", terms_in_state(report, PB_TERM_SEPARATED)},
                {"separated_rows", integer(report->separated_rows)});
}

static json_t *outcomes(const pb_result *result) {
  json_t *list = json_array();
  for (int64_t k = 0; k < result->outcome_count; k++) {
    const pb_outcome_report *report = &result->outcomes[k];
    json_t *models = json_array();
    for (int m = 0; m < report->model_count; m++)
      models = appended(models, model(&report->models[m]));
    json_t *item =
        OBJECT({"name", string(report->outcome.name)},
               {"family", string(pb_family_names[report->outcome.family])},
               {"event", string(report->outcome.event)}, {"treated", arm(report, PB_TREATED)},
               {"control", arm(report, PB_CONTROL)}, {"models", models});
    list = appended(list, item);
  }
  return list;
}

static json_t *bootstrap(const pb_bootstrap_report *report) {
  const bool ran = report->replicates > 0;
  json_t *failures = OBJECT({"empty_arm", integer(report->failures[PB_EMPTY_ARM])},
                            {"no_convergence", integer(report->failures[PB_NO_CONVERGENCE])},
                            {"undefined", integer(report->failures[PB_UNDEFINED])});
  return OBJECT({"replicates", integer(report->replicates)}, {"failed", integer(report->failed)},
                {"failures", failures},
                {"resample", string(ran ? pb_scheme_names[report->scheme] : NULL)},
                {"weight_stream", integer(PB_WEIGHT_STREAM_VERSION)},
                {"mean_passes", ran ? real(report->mean_passes) : json_null()},
                {"refitted_exactly", integer(report->refitted_exactly)});
}

static json_t *setting(pb_setting value) {
  if (value.kind == PB_SETTING_TEXT) return string(value.text);
  if (value.kind == PB_SETTING_REAL) return real(value.real);
  return value.kind == PB_SETTING_SWITCH ? json_boolean(value.integer) : integer(value.integer);
}

static json_t *settings(const pb_options *options, pb_arena *arena) {
  json_t *object = json_object();
  const pb_option_info *info = NULL;
  for (int64_t i = 0; (info = pb_option_at(i)); i++) {
    if (!(info->commands & PB_COMMAND_ESTIMATE)) continue;
    object = with(object, info->name, setting(pb_options_setting(options, i, arena)));
  }
  return object;
}

static json_t *run(const pb_result *result) {
  json_t *seconds = OBJECT({"read", real(result->read_seconds)}, {"fit", real(result->fit_seconds)},
                           {"bootstrap", real(result->bootstrap_seconds)});
  return OBJECT({"device", string(result->device)}, {"device_name", string(result->device_name)},
                {"threads", integer(result->threads)}, {"memory", integer(result->memory)},
                {"streamed", json_boolean(result->streamed)}, {"seconds", seconds});
}

static json_t *document(const pb_result *result, pb_arena *arena) {
  json_t *notes = json_array();
  for (const pb_note *note = pb_result_notes(result, arena); note; note = note->next) {
    notes = appended(notes, string(note->text));
  }
  json_t *assumptions = json_array();
  for (const char *const *each = pb_assumptions; *each; each++) {
    assumptions = appended(assumptions, string(*each));
  }
  json_t *input = OBJECT({"path", string(result->data)}, {"hash", string(result->input_hash)});
  return OBJECT({"format", integer(PB_RESULT_FORMAT)}, {"version", string(pb_version())},
                {"input", input}, {"rows", rows(result)}, {"estimates", estimates(result)},
                {"notes", notes}, {"assumptions", assumptions},
                {"bootstrap", bootstrap(&result->bootstrap)}, {"outcomes", outcomes(result)},
                {"settings", settings(&result->options, arena)}, {"run", run(result)});
}

pb_status pb_result_json(const pb_result *result, char **json, pb_error *error) {
  pb_arena arena = {0};
  json_t *root = document(result, &arena);
  // Escapes keep a name's control characters away from a terminal.
  *json = root && !arena.failed ? json_dumps(root, JSON_INDENT(2) | JSON_ENSURE_ASCII) : NULL;
  json_decref(root);
  pb_arena_free(&arena);
  return *json ? PB_OK : PB_OUT_OF_MEMORY(error);
}
