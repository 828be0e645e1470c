// A result's learners and its effects for individuals, as JSON.
#include "host/result/learning.h"
#include "host/report/json/values.h"

static json_t *model(const pb_model_losses *losses, pb_family family) {
  if (!losses->is_fitted) return json_null();
  json_t *facts = json_object();
  for (int k = 0; k < losses->facts.count; k++)
    facts = with(facts, losses->facts.facts[k].name, real(losses->facts.facts[k].value));
  return OBJECT({"measure", string(family == PB_BINOMIAL ? "log-loss" : "mean-squared-error")},
                {"held_out_loss", real(losses->loss)}, {"baseline_loss", real(losses->baseline)},
                {"fit", facts});
}

static json_t *learning(const pb_result *result) {
  if (!result->learning) return json_null();
  json_t *list = json_array();
  for (int64_t k = 0; k < result->outcome_count; k++) {
    const pb_outcome_report *report = &result->outcomes[k];
    const pb_calibration *calibration =
        &result->diagnoses[report->diagnosis].comparisons->calibration;
    list = appended(
        list,
        OBJECT({"outcome", string(report->outcome.name)}, {"subgroup", string(report->subgroup)},
               {"score_model", model(&result->learning[k].score, PB_BINOMIAL)},
               {"calibration_error", real(calibration->error)},
               {"outcome_model", model(&result->learning[k].outcome, report->outcome.family)}));
  }
  return list;
}

static json_t *quintiles(const pb_variation *variation) {
  if (variation->is_hidden) return json_null();
  json_t *list = json_array();
  for (int q = 0; q < PB_QUINTILES; q++) {
    const pb_effect *effect = &variation->quintiles[q].effect;
    list =
        appended(list, OBJECT({"rows", integer(effect->rows_used)},
                              {"predicted", real(variation->quintiles[q].predicted)},
                              {"estimate", real(effect->estimate)},
                              {"se", real(effect->se_sandwich)}, {"lower", real(effect->lower)},
                              {"upper", real(effect->upper)}, {"reason", string(effect->reason)}));
  }
  return list;
}

static json_t *individuals(const pb_individuals *all) {
  if (!all) return json_null();
  const pb_variation *variation = &all->variation;
  return OBJECT(
      {"rows", count_or_null(all->rows)}, {"predicted", count_or_null(all->predicted)},
      {"outside_overlap", count_or_null(all->outside)}, {"interval", string(all->interval)},
      {"quintiles", quintiles(variation)},
      {"variation", OBJECT({"slope", real(variation->slope)}, {"se", real(variation->se)},
                           {"p", real(variation->p)}, {"reason", string(variation->reason)})});
}

json_t *pb_with_learning(json_t *object, const pb_result *result) {
  object = with(object, "learning", learning(result));
  return with(object, "cate", individuals(result->individuals));
}
