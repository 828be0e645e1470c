// The systematic errors as JSON.
#include "host/report/controls.h"
#include "host/report/json/values.h"

static json_t *systematic_error(const pb_result *result, const pb_systematic_error *fit) {
  json_t *left_out = json_array();
  for (int64_t i = 0; i < fit->left_out_count; i++)
    left_out = appended(left_out, string(fit->left_out[i]));
  const pb_bias_model *model = fit->model;
  return OBJECT({"estimator", string(fit->estimator)}, {"scale", string(fit->scale)},
                {"treated", string(fit->treated)}, {"subgroup", string(fit->subgroup)},
                {"controls", integer(fit->used)}, {"left_out", left_out},
                {"mean", real(model ? model->mean : NAN)},
                {"sd", real(model ? model->deviation : NAN)},
                {"expected_absolute", real(model ? pb_expected_absolute_bias(model) : NAN)},
                {"misses", integer(fit->misses)},
                {"misses_calibrated", model ? integer(fit->still_misses) : json_null()},
                {"passes", passed(pb_check_systematic_error(result, fit))});
}

json_t *pb_with_systematic_errors(json_t *object, const pb_result *result) {
  json_t *list = json_array();
  for (int64_t i = 0; i < result->systematic_error_count; i++)
    list = appended(list, systematic_error(result, &result->systematic_errors[i]));
  return with(object, "systematic_error", list);
}
