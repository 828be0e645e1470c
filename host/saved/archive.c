// One walk over the result both writes and reads. The fields' names and the enums' numbers are
// part of the shards' format.
#include "host/saved/archive.h"

#include <stdlib.h>

#include "host/options/spec.h"

typedef struct walk {
  pb_result *result;
  bool reads;
  bool failed;
} walk;

// An object, or a list whose items are taken in order.
typedef struct node {
  walk *all;
  json_t *json;
  size_t next;
} node;

static json_t *get(node *at, const char *key) {
  json_t *value = key ? json_object_get(at->json, key) : json_array_get(at->json, at->next++);
  at->all->failed |= !value;
  return value;
}

static json_t *put(node *at, const char *key, json_t *value) {
  const int failed =
      key ? json_object_set_new(at->json, key, value) : json_array_append_new(at->json, value);
  at->all->failed |= failed;
  return failed ? NULL : value;
}

static node open_node(node *at, const char *key, json_t *(*make)(void)) {
  return (node){at->all, at->all->reads ? get(at, key) : put(at, key, make()), 0};
}

// ---- Values. Each takes the key of an object, or NULL in a list. ----

typedef void carrier(node *at, const char *key, void *item);

static void carry_real(node *at, const char *key, void *item) {
  double *value = item;
  if (at->all->reads) {
    const json_t *json = get(at, key);
    *value = json_is_string(json) ? strtod(json_string_value(json), NULL) : json_number_value(json);
  } else if (isfinite(*value)) {
    put(at, key, json_real(*value));
  } else {
    put(at, key, json_sprintf("%f", *value));
  }
}

static void carry_text(node *at, const char *key, void *item) {
  const char **text = item;
  if (at->all->reads) {
    const char *stored = json_string_value(get(at, key));
    *text = stored ? pb_arena_print(&at->all->result->arena, "%s", stored) : NULL;
  } else {
    put(at, key, pb_text_json(*text));
  }
}

// A text that is never NULL.
static void carry_name(node *at, const char *key, void *item) {
  carry_text(at, key, item);
  at->all->failed |= at->all->reads && !*(const char **)item;
}

// Far more than any cohort has of anything, and yet sums of counts cannot overflow.
#define MOST_COUNT (INT64_C(1) << 48)

// A number outside the range fails the walk, and reads as `least`.
static int64_t read_whole(node *at, const char *key, int64_t least, int64_t most) {
  const json_t *json = get(at, key);
  const int64_t value = json_integer_value(json);
  const bool fits = json_is_integer(json) && value >= least && value <= most;
  at->all->failed |= !fits;
  return fits ? value : least;
}

#define CARRY_WHOLE(at, key, value, least, most)                         \
  ((at)->all->reads ? (void)((value) = read_whole(at, key, least, most)) \
                    : (void)put(at, key, json_integer(value)))

static void carry_count(node *at, const char *key, void *item) {
  CARRY_WHOLE(at, key, *(int64_t *)item, 0, MOST_COUNT);
}

static void carry_term_state(node *at, const char *key, void *item) {
  CARRY_WHOLE(at, key, *(pb_term_state *)item, 0, PB_TERM_SEPARATED);
}

static void carry_items(node *at, const char *key, void *items, int64_t count, size_t size,
                        carrier *carry) {
  node list = open_node(at, key, json_array);
  for (int64_t i = 0; !at->all->failed && i < count; i++)
    carry(&list, NULL, (char *)items + i * size);
}

// `items` points to a pointer.
static void carry_array(node *at, const char *key, void *items, int64_t count, size_t size,
                        carrier *carry) {
  void *array = NULL;
  if (at->all->reads) {
    at->all->failed |= json_array_size(get(at, key)) != (size_t)count;
    array = at->all->failed ? NULL : pb_arena_take(&at->all->result->arena, count, size);
    at->all->failed |= !array;
    memcpy(items, (void *)&array, sizeof array);
  }
  memcpy((void *)&array, items, sizeof array);
  carry_items(at, key, array, count, size, carry);
}

// Within a struct's carrier, these name a field of `self`.
#define STRUCT(type)                                          \
  type *self = item; /* NOLINT(bugprone-macro-parentheses) */ \
  node fields = open_node(at, key, json_object)
#define WITHIN(field, least, most) CARRY_WHOLE(&fields, #field, self->field, least, most)
#define WHOLE(field) WITHIN(field, 0, sizeof self->field < sizeof(int64_t) ? INT32_MAX : MOST_COUNT)
#define FIELD(field, carry) carry(&fields, #field, (void *)&self->field)
#define REAL(field) FIELD(field, carry_real)
#define TEXT(field) FIELD(field, carry_text)
#define NAME(field) FIELD(field, carry_name)
#define ITEMS(field, carry)                                                                   \
  carry_items(&fields, #field, (void *)self->field, sizeof self->field / sizeof *self->field, \
              sizeof *self->field, carry)
#define ARRAY(field, count, carry) \
  carry_array(&fields, #field, (void *)&self->field, count, sizeof *self->field, carry)

// ---- Rows and covariates ----

static void carry_missing(node *at, const char *key, void *item) {
  STRUCT(pb_missing_count);
  NAME(column), WHOLE(rows), ITEMS(by_arm, carry_count), WHOLE(has_indicator);
}

static void carry_attrition(node *at, const char *key, void *item) {
  STRUCT(pb_attrition);
  ITEMS(by_arm, carry_count), WHOLE(weightless), WHOLE(incomplete), WHOLE(unanswered);
}

static void carry_covariate(node *at, const char *key, void *item) {
  STRUCT(pb_covariate);
  NAME(name), TEXT(factor), TEXT(level), WHOLE(level_count);
  WITHIN(gaps, PB_NO_COVARIATE, at->all->result->covariate_count - 1);
  WHOLE(is_derived), WITHIN(place, 0, PB_IN_NO_COLUMN), WITHIN(index, -1, MOST_COUNT);
}

// ---- Diagnoses ----

static void carry_covariate_state(node *at, const char *key, void *item) {
  STRUCT(pb_covariate_state);
  WHOLE(is_flag);
}

static void carry_summary(node *at, const char *key, void *item) {
  STRUCT(pb_arm_summary);
  ITEMS(mean, carry_real), ITEMS(deviation, carry_real), WHOLE(non_zeros), WHOLE(rarest);
}

static void carry_balance(node *at, const char *key, void *item) {
  STRUCT(pb_balance);
  ITEMS(smd, carry_real), ITEMS(variance_ratio, carry_real);
}

static void carry_bar(node *at, const char *key, void *item) {
  STRUCT(pb_bar);
  REAL(low), REAL(high), WHOLE(is_in_equipoise), WHOLE(is_pooled);
  WHOLE(rows), ITEMS(share, carry_real), REAL(expected);
}

static void carry_histogram(node *at, const char *key, void *item) {
  STRUCT(pb_histogram);
  WITHIN(count, 0, PB_BARS), ITEMS(bars, carry_bar);
}

static void carry_calibration_group(node *at, const char *key, void *item) {
  STRUCT(struct pb_calibration_group);
  WHOLE(rows), REAL(expected), REAL(observed);
}

static void carry_comparison(node *at, const char *key, void *item) {
  STRUCT(pb_comparison);
  ARRAY(balance, at->all->result->covariate_count, carry_balance);
  REAL(prevalence), ITEMS(histograms, carry_histogram);
  WITHIN(calibration.count, 0, PB_CALIBRATION_GROUPS);
  ITEMS(calibration.groups, carry_calibration_group);
  REAL(calibration.error), REAL(equipoise), WHOLE(understates_equipoise), REAL(auc);
  ITEMS(mmd, carry_real), ITEMS(mmd_by_chance, carry_real);
}

static void carry_weight_spread(node *at, const char *key, void *item) {
  STRUCT(pb_weight_spread);
  REAL(effective_rows), REAL(variation), REAL(top_share);
}

static void carry_verdict(node *at, const char *key, void *item) {
  STRUCT(pb_verdict);
  WITHIN(balance, 0, PB_FAILED), WITHIN(overlap, 0, PB_FAILED), WHOLE(unbalanced);
  WITHIN(worst, PB_NO_COVARIATE, at->all->result->covariate_count - 1);
  REAL(smd), REAL(equipoise), WHOLE(understates_equipoise);
}

static void carry_diagnosis(node *at, const char *key, void *item) {
  const pb_result *result = at->all->result;
  STRUCT(pb_diagnosis);
  WHOLE(report), ARRAY(states, result->covariate_count, carry_covariate_state);
  ARRAY(summaries, result->covariate_count * result->arm_count, carry_summary);
  ARRAY(comparisons, result->arm_count - 1, carry_comparison);
  ITEMS(weights, carry_weight_spread), FIELD(verdict, carry_verdict);
}

// ---- Outcomes ----

static void carry_arm(node *at, const char *key, void *item) {
  STRUCT(pb_arm_report);
  WHOLE(rows), WHOLE(rows_trimmed), WHOLE(rows_clipped), WHOLE(rows_censored), WHOLE(events);
  REAL(person_time), REAL(effective_rows), ITEMS(score_percentiles, carry_real);
  WHOLE(rows_without_counterpart), WHOLE(rarest);
}

static void carry_penalty(node *at, const char *key, void *item) {
  STRUCT(pb_penalty_report);
  REAL(lambda), REAL(largest_lambda), REAL(held_out_loss), REAL(null_loss);
  WHOLE(columns), WHOLE(penalised), WHOLE(kept), TEXT(strongest), REAL(correlation);
}

static void carry_model(node *at, const char *key, void *item) {
  STRUCT(pb_model_report);
  WITHIN(role, 0, PB_ROLE_PARTIALLING), WITHIN(arm, PB_EVERY_ARM, at->all->result->arm_count - 1);
  NAME(response), WITHIN(family, PB_GAUSSIAN, PB_COUNTS), WHOLE(separated_rows);
  WHOLE(term_count), ARRAY(terms, self->term_count, carry_name);
  ARRAY(coefficients, self->term_count, carry_real);
  ARRAY(states, self->term_count, carry_term_state);
  if (self->penalty.columns || json_object_get(fields.json, "penalty"))
    FIELD(penalty, carry_penalty);
}

static void carry_first_stage(node *at, const char *key, void *item) {
  STRUCT(pb_first_stage);
  WITHIN(estimator, 0, PB_ESTIMATORS - 1), REAL(estimate), REAL(se), REAL(f);
}

static void carry_range(node *at, const char *key, void *item) {
  STRUCT(pb_range);
  REAL(low), REAL(high);
}

static void carry_sensitivity(node *at, const char *key, void *item) {
  STRUCT(pb_sensitivity);
  ITEMS(means, carry_range), REAL(tipping_gamma);
}

static void carry_point(node *at, const char *key, void *item) {
  STRUCT(pb_curve_point);
  REAL(time), ITEMS(risk, carry_real), WHOLE(at_risk), ITEMS(exits, carry_count);
}

static void carry_outcome(node *at, const char *key, void *item) {
  STRUCT(pb_outcome_report);
  TEXT(outcome.name), WITHIN(outcome.family, PB_GAUSSIAN, PB_COUNTS), TEXT(outcome.event);
  WHOLE(outcome.row_group);
  WHOLE(outcome.is_censored), TEXT(subgroup), WHOLE(has_scores), WHOLE(clusters);
  ITEMS(arms, carry_arm), WHOLE(model_count), ARRAY(models, self->model_count, carry_model);
  WITHIN(first_stage_count, 0, 2), ITEMS(first_stages, carry_first_stage);
  REAL(spread), WHOLE(first_effect), WHOLE(effect_count);
  WITHIN(diagnosis, 0, at->all->result->diagnosis_count - 1);
  if (self->outcome.is_control || json_object_get(fields.json, "outcome.is_control"))
    WHOLE(outcome.is_control);
  if (self->appraisal.sensitivity || json_object_get(fields.json, "appraisal.sensitivity"))
    ARRAY(appraisal.sensitivity, at->all->result->arm_count, carry_sensitivity);
  if (!self->curves && !json_object_get(fields.json, "curves")) return;
  NAME(time), TEXT(competing);
  ARRAY(curves, at->all->result->arm_count * at->all->result->curve_length, carry_point);
}

// ---- Effects, before their intervals ----

static void carry_effect(node *at, const char *key, void *item) {
  STRUCT(pb_effect);
  NAME(outcome), NAME(estimator), NAME(estimand), TEXT(treated), TEXT(control), NAME(scale);
  REAL(estimate), REAL(mean_treated), REAL(mean_control), REAL(se_sandwich);
  WHOLE(rows_used), TEXT(subgroup), TEXT(versus);
}

static void carry_side(node *at, const char *key, void *item) {
  STRUCT(pb_side);
  REAL(rows), REAL(events), REAL(person_time), REAL(effective_rows);
}

static void carry_evidence(node *at, const char *key, void *item) {
  STRUCT(pb_evidence);
  WITHIN(scale, 0, PB_SCALES - 1), REAL(acceleration), WHOLE(clusters);
  WITHIN(family, PB_GAUSSIAN, PB_COUNTS), WITHIN(side_count, 1, 4), ITEMS(sides, carry_side);
  if (self->bias != 0 || json_object_get(fields.json, "bias")) REAL(bias);
  if (self->influential != 0 || json_object_get(fields.json, "influential"))
    REAL(influential), REAL(adjustment);
}

static void carry_dossier(node *at, const char *key, void *item) {
  STRUCT(pb_dossier);
  FIELD(effect, carry_effect), FIELD(evidence, carry_evidence), WHOLE(has_instrument);
  ITEMS(instrument.effects, carry_real), ITEMS(instrument.variances, carry_real);
  REAL(instrument.covariance);
}

static void carry_result(node fields) {
  pb_result *self = fields.all->result;
  NAME(data), TEXT(data_path), NAME(input_hash), WITHIN(arm_count, 1, PB_MOST_ARMS);
  ITEMS(arm_levels, carry_text);
  WHOLE(rows_read), WHOLE(rows_used), FIELD(attrition, carry_attrition), WHOLE(has_dot);
  WHOLE(missing_count), ARRAY(missing, self->missing_count, carry_missing);
  WHOLE(covariate_count), ARRAY(covariates, self->covariate_count, carry_covariate);
  WHOLE(diagnosis_count), ARRAY(diagnoses, self->diagnosis_count, carry_diagnosis);
  WHOLE(frequency_count);
  if (self->curve_length > 0 || json_object_get(fields.json, "curve_length"))
    WITHIN(curve_length, 0, PB_MOST_CURVE_TIMES), WHOLE(curve_value_count);
  WHOLE(outcome_count), ARRAY(outcomes, self->outcome_count, carry_outcome);
  if (self->wholes || json_object_get(fields.json, "wholes"))
    ARRAY(wholes, self->diagnosis_count, carry_outcome);
  WHOLE(effect_count), WHOLE(difference_count);
  ARRAY(dossiers, self->effect_count + self->difference_count, carry_dossier);
  NAME(device), NAME(device_name), WHOLE(threads), WITHIN(memory, 0, INT64_MAX);
  WHOLE(streamed);
  WHOLE(ranks), WHOLE(splits_rows), WHOLE(resumed);
  REAL(read_seconds), REAL(fit_seconds), REAL(bootstrap_seconds);
}

json_t *pb_archive(const pb_result *result) {
  walk all = {.result = (pb_result *)result};
  json_t *archive = json_object();
  carry_result((node){&all, archive, 0});
  if (all.failed) json_decref(archive);
  return all.failed ? NULL : archive;
}

bool pb_restore(json_t *archive, pb_result *result) {
  walk all = {result, .reads = true};
  carry_result((node){&all, archive, 0});
  return !all.failed && !result->arena.failed;
}
