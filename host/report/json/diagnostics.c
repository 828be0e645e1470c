// The diagnostics in the JSON result.
#include "host/diagnostics/verdict.h"
#include "host/report/json/values.h"
#include "host/system/buffer.h"

// Adds `name`_before and `name`_after.
static json_t *with_both(json_t *object, const char *name, const double values[PB_WEIGHTINGS]) {
  for (int k = 0; k < PB_WEIGHTINGS; k++) {
    char key[64];
    (void)snprintf(key, sizeof key, "%s_%s", name, k == PB_BEFORE ? "before" : "after");
    object = with(object, key, real(values[k]));
  }
  return object;
}

// ---- Balance ----

static json_t *term(const pb_result *result, const pb_diagnosis *diagnosis, int arm, int64_t j) {
  const pb_balance *balance = &diagnosis->comparisons[arm - 1].balance[j];
  const pb_arm_summary *summaries = diagnosis->summaries + j * result->arm_count;
  const double judged = fabs(balance->smd[pb_judged_weighting(&result->options)]);
  const bool is_judged = diagnosis->verdict.balance != PB_UNCHECKED && !isnan(judged);
  json_t *row =
      with_both(OBJECT({"term", string(result->covariates[j].name)}), "smd", balance->smd);
  row = with(row, "balanced",
             is_judged ? json_boolean(judged <= result->options.max_smd) : json_null());
  row = with_both(row, "variance_ratio", balance->variance_ratio);
  row = with_both(row, "mean_treated", summaries[arm].mean);
  row = with_both(row, "mean_control", summaries[PB_CONTROL].mean);
  row = with_both(row, "sd_treated", summaries[arm].deviation);
  row = with_both(row, "sd_control", summaries[PB_CONTROL].deviation);
  row = with(row, "treated", string(result->arm_levels[arm]));
  row = with(row, "subgroup", string(result->outcomes[diagnosis->report].subgroup));
  return with(row, "diagnosis", integer(diagnosis - result->diagnoses));
}

// A list of a million terms takes half a gigabyte, so later diagnoses then give only failures.
static bool lists_every_term(const pb_result *result, int64_t diagnosis) {
  enum { MOST_TERMS = 1000000 };
  return diagnosis == 0 ||
         (diagnosis + 1) * (result->arm_count - 1) * result->covariate_count <= MOST_TERMS;
}

static bool write_balance(FILE *out, const pb_result *result, int64_t index, const char **lead) {
  const pb_diagnosis *diagnosis = &result->diagnoses[index];
  const int weighting = pb_judged_weighting(&result->options);
  for (int arm = PB_TREATED; arm < result->arm_count; arm++) {
    for (int64_t j = 0; j < result->covariate_count; j++) {
      const double smd = diagnosis->comparisons[arm - 1].balance[j].smd[weighting];
      if (!lists_every_term(result, index) && !(fabs(smd) > result->options.max_smd)) continue;
      json_t *row = term(result, diagnosis, arm, j);
      fprintf(out, "%s\n    ", *lead);
      const bool is_written = json_dumpf(row, out, JSON_ENSURE_ASCII) == 0;
      json_decref(row);
      if (!is_written) return false;
      *lead = ",";
    }
  }
  return true;
}

char *pb_insert_balance(char *document, const pb_result *result) {
  static const char opening[] = "\n  \"balance\": [";
  pb_buffer buffer;
  bool is_written = pb_buffer_open(&buffer) && document;
  if (is_written) {
    const char *rest = strstr(document, opening) + strlen(opening);
    const char *lead = "";
    fwrite(document, rest - document, 1, buffer.out);
    for (int64_t i = 0; is_written && i < result->diagnosis_count; i++)
      is_written = write_balance(buffer.out, result, i, &lead);
    fputs(*lead ? "\n  " : "", buffer.out);
    fputs(rest, buffer.out);
  }
  free(document);
  return pb_buffer_close(&buffer, is_written);
}

// ---- Overlap ----

static json_t *bars(const pb_histogram *histogram) {
  json_t *list = json_array();
  for (const pb_bar *bar = histogram->bars; bar < histogram->bars + histogram->count; bar++) {
    if (bar->rows == 0) continue;
    json_t *item =
        OBJECT({"from", real(bar->low)}, {"to", real(bar->high)}, {"rows", integer(bar->rows)});
    list = appended(list, with_both(item, "share", bar->share));
  }
  return list;
}

static json_t *calibration(const pb_calibration *found) {
  json_t *list = json_array();
  for (int k = 0; k < found->count; k++) {
    const struct pb_calibration_group *group = &found->groups[k];
    list =
        appended(list, OBJECT({"rows", integer(group->rows)}, {"expected", real(group->expected)},
                              {"observed", real(group->observed)}));
  }
  return list;
}

static json_t *comparison(const pb_result *result, const pb_comparison *found, int arm) {
  json_t *object = OBJECT(
      {"treated", string(result->arm_levels[arm])},
      {"control", string(result->arm_levels[PB_CONTROL])}, {"equipoise", real(found->equipoise)},
      {"equipoise_is_lower_bound", json_boolean(found->understates_equipoise)},
      {"auc", real(found->auc)}, {"calibration_error", real(found->calibration.error)});
  object = with_both(with_both(object, "mmd", found->mmd), "mmd_by_chance", found->mmd_by_chance);
  object = with(object, "mmd_frequencies", integer(result->frequency_count));
  object = with(object, "calibration", calibration(&found->calibration));
  return with(object, "preference_scores",
              OBJECT({"treated", bars(&found->histograms[PB_TREATED])},
                     {"control", bars(&found->histograms[PB_CONTROL])}));
}

static json_t *verdict(const pb_result *result, pb_verdict found) {
  const char *worst = found.worst == PB_NO_COVARIATE ? NULL : result->covariates[found.worst].name;
  return OBJECT({"balance", passed(found.balance)}, {"overlap", passed(found.overlap)},
                {"unbalanced_terms", integer(found.unbalanced)}, {"worst_term", string(worst)},
                {"largest_smd", real(found.smd)}, {"equipoise", real(found.equipoise)});
}

static json_t *diagnosis(const pb_result *result, const pb_diagnosis *found) {
  json_t *weights = json_array();
  json_t *comparisons = json_array();
  for (int arm = 0; arm < result->arm_count; arm++) {
    const pb_weight_spread *spread = &found->weights[arm];
    weights = appended(weights, OBJECT({"level", string(result->arm_levels[arm])},
                                       {"ess", real(spread->effective_rows)},
                                       {"coefficient_of_variation", real(spread->variation)},
                                       {"top_share", real(spread->top_share)}));
    if (arm == PB_CONTROL) continue;
    comparisons = appended(comparisons, comparison(result, &found->comparisons[arm - 1], arm));
  }
  const pb_outcome_report *report = pb_diagnosed(result, found);
  return OBJECT(
      {"outcome", string(report->outcome.name)}, {"subgroup", string(report->subgroup)},
      {"verdict", verdict(result, found->verdict)}, {"weights", weights},
      {"comparisons", comparisons},
      {"lists_every_term", json_boolean(lists_every_term(result, found - result->diagnoses))});
}

static json_t *effective_rows(const pb_result *result, int arm) {
  const bool is_single = result->diagnosis_count == 1 && result->arm_count == 2;
  return real(is_single ? result->diagnoses->weights[arm].effective_rows : NAN);
}

json_t *pb_with_diagnostics(json_t *object, const pb_result *result) {
  json_t *list = json_array();
  for (int64_t i = 0; i < result->diagnosis_count; i++)
    list = appended(list, diagnosis(result, &result->diagnoses[i]));
  object = with(object, "ess",
                OBJECT({"treated", effective_rows(result, PB_TREATED)},
                       {"control", effective_rows(result, PB_CONTROL)}));
  object = with(with(object, "diagnostics", list), "balance", json_array());
  return with(object, "hidden_under",
              result->hidden_under > 0 ? integer(result->hidden_under) : json_null());
}

// ---- One outcome ----

static json_t *e_values(const pb_result *result, const pb_appraisal *appraisal) {
  json_t *list = json_array();
  for (int i = 0; i < appraisal->e_value_count; i++) {
    const pb_e_value *found = &appraisal->e_values[i];
    const pb_effect *effect = &result->effects[found->effect];
    list = appended(
        list, OBJECT({"estimator", string(effect->estimator)}, {"treated", string(effect->treated)},
                     {"estimate", real(found->estimate)}, {"limit", real(found->limit)}));
  }
  return list;
}

static json_t *disagreements(const pb_result *result, const pb_appraisal *appraisal) {
  json_t *list = json_array();
  for (int i = 0; i < appraisal->disagreement_count; i++) {
    const pb_disagreement *found = &appraisal->disagreements[i];
    const pb_effect *first = &result->effects[found->effects[0]];
    list = appended(
        list,
        OBJECT({"estimator", string(first->estimator)},
               {"versus", string(result->effects[found->effects[1]].estimator)},
               {"treated", string(first->treated)}, {"gap", real(found->gap)},
               {"lower", real(found->limits.low)}, {"upper", real(found->limits.high)},
               {"matters", isnan(found->limits.low) ? json_null() : json_boolean(found->matters)}));
  }
  return list;
}

static json_t *sensitivity(const pb_result *result, const pb_sensitivity *arms) {
  json_t *list = json_array();
  for (int arm = PB_TREATED; arms && arm < result->arm_count; arm++) {
    json_t *bounds = json_array();
    for (int k = 0; k < PB_GAMMAS; k++) {
      const pb_range range = pb_effect_bounds(arms, arm, k);
      bounds = appended(bounds, OBJECT({"gamma", real(pb_gammas[k])}, {"lower", real(range.low)},
                                       {"upper", real(range.high)}));
    }
    list = appended(list,
                    OBJECT({"treated", string(result->arm_levels[arm])},
                           {"tipping_gamma", real(arms[arm].tipping_gamma)}, {"bounds", bounds}));
  }
  return list;
}

json_t *pb_with_appraisal(json_t *object, const pb_result *result,
                          const pb_outcome_report *report) {
  object = with(object, "diagnosis", integer(report->diagnosis));
  object = with(object, "disagreements", disagreements(result, &report->appraisal));
  object = with(object, "e_values", e_values(result, &report->appraisal));
  return with(object, "sensitivity", sensitivity(result, report->appraisal.sensitivity));
}
