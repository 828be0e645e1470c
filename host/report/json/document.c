#include "host/report/json/document.h"

#include "host/cohort/resampling.h"
#include "host/report/assumptions.h"
#include "host/report/json/values.h"
#include "host/report/mask/mask.h"
#include "host/report/notes.h"
#include "host/system/buffer.h"
#include "kernels/base/status.h"

static json_t *estimates(const pb_effect *effects, int64_t count) {
  json_t *list = json_array();
  for (int64_t i = 0; i < count; i++) {
    const pb_effect *effect = &effects[i];
    json_t *item = OBJECT(
        {"outcome", string(effect->outcome)}, {"estimator", string(effect->estimator)},
        {"estimand", string(effect->estimand)}, {"treated", string(effect->treated)},
        {"control", string(effect->control)}, {"scale", string(effect->scale)},
        {"estimate", real(effect->estimate)}, {"mean_treated", real(effect->mean_treated)},
        {"mean_control", real(effect->mean_control)}, {"se", real(effect->se)},
        {"se_sandwich", real(effect->se_sandwich)}, {"lower", real(effect->lower)},
        {"upper", real(effect->upper)}, {"interval", string(effect->interval)},
        {"reason", string(effect->reason)}, {"rows_used", count_or_null(effect->rows_used)},
        {"failed", count_or_null(effect->failed)},
        {"lower_simultaneous", real(effect->lower_simultaneous)},
        {"upper_simultaneous", real(effect->upper_simultaneous)},
        {"estimate_calibrated", real(effect->estimate_calibrated)},
        {"lower_calibrated", real(effect->lower_calibrated)},
        {"upper_calibrated", real(effect->upper_calibrated)},
        {"bias_allowance", real(effect->bias_allowance)}, {"subgroup", string(effect->subgroup)});
    list = appended(list, effect->versus ? with(item, "versus", string(effect->versus)) : item);
  }
  return list;
}

static json_t *by_arm(const pb_result *result, const int64_t *counts) {
  json_t *list = json_array();
  for (int a = 0; a < result->arm_count; a++) list = appended(list, count_or_null(counts[a]));
  return list;
}

static json_t *rows(const pb_result *result) {
  json_t *missing = json_array();
  for (int64_t j = 0; j < result->missing_count; j++) {
    const pb_missing_count *column = &result->missing[j];
    missing = appended(
        missing, OBJECT({"column", string(column->column)}, {"rows", count_or_null(column->rows)},
                        {"by_arm", by_arm(result, column->by_arm)}));
  }
  const pb_attrition *lost = &result->attrition;
  json_t *excluded = OBJECT({"weightless", count_or_null(lost->weightless)},
                            {"incomplete", count_or_null(lost->incomplete)},
                            {"no_outcome", count_or_null(lost->unanswered)});
  return OBJECT({"read", count_or_null(result->rows_read)},
                {"used", count_or_null(result->rows_used)}, {"missing", missing},
                {"read_by_arm", by_arm(result, lost->by_arm)}, {"excluded", excluded});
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

static json_t *arm(const pb_result *result, const pb_outcome_report *outcome, int index) {
  const pb_arm_report *report = &outcome->arms[index];
  const pb_family family = outcome->outcome.family;
  const bool scores = outcome->has_scores;
  return OBJECT(
      {"level", string(result->arm_levels[index])}, {"rows", count_or_null(report->rows)},
      {"rows_trimmed", count_or_null(report->rows_trimmed)},
      {"rows_clipped", count_or_null(report->rows_clipped)},
      {"rows_censored", count_or_null(report->rows_censored)},
      {"events", family != PB_GAUSSIAN ? count_or_null(report->events) : json_null()},
      {"person_time", family == PB_COUNTS ? real(report->person_time) : json_null()},
      {"effective_rows", scores ? real(report->effective_rows) : json_null()},
      {"score_percentiles", scores ? percentiles(report->score_percentiles) : json_null()},
      {"rows_without_counterpart",
       scores ? count_or_null(report->rows_without_counterpart) : json_null()});
}

static json_t *terms_in_state(const pb_model_report *report, pb_term_state state) {
  json_t *list = json_array();
  for (int64_t j = 0; j < report->term_count; j++) {
    if (report->states[j] == state) list = appended(list, string(report->terms[j]));
  }
  return list;
}

static const char *role(const pb_model_report *report) {
  static const char *const names[] = {
      [PB_ROLE_TRIMMING] = "trimming",
      [PB_ROLE_PROPENSITY] = "propensity",
      [PB_ROLE_CENSORING] = "censoring",
      [PB_ROLE_OUTCOME] = "pooled",
      [PB_ROLE_WEIGHTED_OUTCOME] = "weighted-outcome",
      [PB_ROLE_UPTAKE] = "uptake",
      [PB_ROLE_PARTIALLING] = "partialling",
  };
  if (report->role != PB_ROLE_OUTCOME || report->arm == PB_EVERY_ARM) return names[report->role];
  return report->arm == PB_CONTROL ? "control" : "treated";
}

static const char *link_name(const pb_result *result, const pb_model_report *report) {
  if (report->family != PB_BINOMIAL) return report->family == PB_COUNTS ? "log" : "identity";
  const bool scores = pb_gives_scores(report->role);
  return pb_link_names[scores ? result->options.link : PB_LOGIT];
}

static json_t *penalty(const pb_penalty_report *report) {
  if (report->columns == 0) return json_null();
  return OBJECT({"lambda", real(report->lambda)}, {"largest_lambda", real(report->largest_lambda)},
                {"held_out_loss", real(report->held_out_loss)},
                {"held_out_null_loss", real(report->null_loss)},
                {"columns", integer(report->penalised)}, {"kept", integer(report->kept)});
}

static json_t *model(const pb_result *result, const pb_model_report *report) {
  json_t *terms = json_array();
  json_t *coefficients = json_array();
  for (int64_t j = 0; j < report->term_count; j++) {
    terms = appended(terms, string(report->terms[j]));
    coefficients = appended(coefficients, real(report->coefficients[j]));
  }
  const char *level = report->arm == PB_EVERY_ARM ? NULL : result->arm_levels[report->arm];
  return OBJECT(
      {"role", string(role(report))}, {"arm", string(level)},
      {"response", string(report->response)}, {"family", string(pb_family_names[report->family])},
      {"link", string(link_name(result, report))}, {"terms", terms}, {"coefficients", coefficients},
      {"set_aside", terms_in_state(report, PB_TERM_ALIASED)},
      {"separating", terms_in_state(report, PB_TERM_SEPARATED)},
      {"separated_rows", count_or_null(report->separated_rows)},
      {"penalty", penalty(&report->penalty)});
}

static json_t *first_stages(const pb_outcome_report *outcome) {
  if (outcome->first_stage_count == 0) return json_null();
  json_t *list = json_array();
  for (int i = 0; i < outcome->first_stage_count; i++) {
    const pb_first_stage *stage = &outcome->first_stages[i];
    list = appended(list, OBJECT({"estimator", string(pb_estimator_names[stage->estimator])},
                                 {"estimate", real(stage->estimate)}, {"se", real(stage->se)},
                                 {"f", real(stage->f)}));
  }
  return list;
}

static json_t *outcome(const pb_result *result, const pb_outcome_report *report) {
  json_t *arms = json_array();
  for (int a = 0; a < result->arm_count; a++) arms = appended(arms, arm(result, report, a));
  json_t *models = json_array();
  for (int m = 0; m < report->model_count; m++) {
    models = appended(models, model(result, &report->models[m]));
  }
  const bool two_arms = result->arm_count == 2;
  const char *family = report->outcome.name ? pb_family_names[report->outcome.family] : NULL;
  json_t *object =
      OBJECT({"name", string(report->outcome.name)}, {"family", string(family)},
             {"event", string(report->outcome.event)}, {"subgroup", string(report->subgroup)},
             {"time", string(report->time)}, {"competing", string(report->competing)},
             {"negative_control", json_boolean(report->outcome.is_control)},
             {"clusters", report->clusters > 0 ? integer(report->clusters) : json_null()},
             {"treated", two_arms ? arm(result, report, PB_TREATED) : json_null()},
             {"control", two_arms ? arm(result, report, PB_CONTROL) : json_null()}, {"arms", arms},
             {"first_stage", first_stages(report)}, {"models", models});
  return pb_with_appraisal(object, result, report);
}

static json_t *outcomes(const pb_result *result) {
  json_t *list = json_array();
  for (int64_t k = 0; k < result->outcome_count; k++) {
    list = appended(list, outcome(result, &result->outcomes[k]));
  }
  return list;
}

static json_t *bootstrap(const pb_bootstrap_report *report) {
  const bool ran = report->replicates > 0;
  json_t *failures = OBJECT({"empty_arm", integer(report->failures[PB_EMPTY_ARM])},
                            {"empty_stratum", integer(report->failures[PB_EMPTY_STRATUM])},
                            {"no_convergence", integer(report->failures[PB_NO_CONVERGENCE])},
                            {"undefined", integer(report->failures[PB_UNDEFINED])});
  return OBJECT({"replicates", integer(report->replicates)}, {"failed", integer(report->failed)},
                {"failures", failures},
                {"resample", string(ran ? pb_scheme_names[report->scheme] : NULL)},
                {"weight_stream", integer(PB_WEIGHT_STREAM_VERSION)},
                {"mean_passes", ran ? real(report->mean_passes) : json_null()},
                {"refitted_exactly", integer(report->refitted_exactly)});
}

static json_t *settings(const pb_options *options, pb_arena *arena) {
  json_t *object = json_object();
  const pb_option_info *info = NULL;
  for (int64_t i = 0; (info = pb_option_at(i)); i++) {
    if (!pb_options_take(options, info)) continue;
    object = with(object, info->name, pb_setting_json(pb_options_setting(options, i, arena)));
  }
  return object;
}

static json_t *run(const pb_result *result) {
  const char *split = result->splits_rows ? "rows" : "replicates";
  json_t *seconds = OBJECT({"read", real(result->read_seconds)}, {"fit", real(result->fit_seconds)},
                           {"bootstrap", real(result->bootstrap_seconds)});
  return OBJECT({"device", string(result->device)}, {"device_name", string(result->device_name)},
                {"threads", integer(result->threads)}, {"memory", integer(result->memory)},
                {"streamed", json_boolean(result->streamed)}, {"ranks", integer(result->ranks)},
                {"split", string(result->ranks > 1 ? split : NULL)},
                {"resumed", integer(result->resumed)}, {"seconds", seconds});
}

static json_t *document(const pb_result *result, pb_arena *arena) {
  json_t *notes = json_array();
  for (const pb_note *note = pb_result_notes(result, arena); note; note = note->next) {
    notes = appended(notes, string(note->text));
  }
  json_t *assumptions = json_array();
  const pb_assumptions stated = pb_result_assumptions(result);
  for (int i = 0; i < stated.count; i++) {
    assumptions = appended(assumptions, string(stated.texts[i]));
  }
  json_t *input = OBJECT({"path", string(result->data)}, {"hash", string(result->input_hash)});
  json_t *answer = OBJECT(
      {"format", integer(PB_RESULT_FORMAT)}, {"version", string(pb_version())}, {"input", input},
      {"rows", rows(result)}, {"estimates", estimates(result->effects, result->effect_count)},
      {"subgroup_differences", estimates(result->differences, result->difference_count)},
      {"notes", notes}, {"assumptions", assumptions}, {"bootstrap", bootstrap(&result->bootstrap)},
      {"outcomes", outcomes(result)});
  answer = pb_with_diagnostics(pb_with_curves(answer, result), result);
  answer = pb_with_systematic_errors(answer, result);
  answer = pb_with_learning(answer, result);
  answer = with(answer, "spec", pb_spec_of(&result->options, result->data));
  answer = with(answer, "settings", settings(&result->options, arena));
  return with(answer, "run", run(result));
}

char *pb_shown_json(const pb_result *shown) {
  pb_arena arena = {0};
  json_t *root = document(shown, &arena);
  // Escapes keep a name's control characters away from a terminal.
  pb_buffer buffer;
  const bool is_whole = pb_buffer_open(&buffer) && !arena.failed &&
                        json_dumpf(root, buffer.out, JSON_INDENT(2) | JSON_ENSURE_ASCII) == 0;
  char *text = pb_buffer_close(&buffer, is_whole);
  json_decref(root);
  pb_arena_free(&arena);
  return pb_insert_balance(text, shown);
}

pb_status pb_result_json(const pb_result *result, char **json, pb_error *error) {
  pb_arena arena = {0};
  const pb_result *shown = pb_shown_result(result, false, &arena);
  *json = shown ? pb_shown_json(shown) : NULL;
  pb_arena_free(&arena);
  return *json ? PB_OK : PB_OUT_OF_MEMORY(error);
}
