// The curves of event times as JSON: a record for each outcome, subgroup, estimator and arm.
#include "host/report/json/values.h"

// The number at `offset` in each point.
static json_t *column(const pb_curve_point *points, int64_t length, size_t offset, bool is_count) {
  json_t *list = json_array();
  for (int64_t k = 0; k < length; k++) {
    const void *field = (const char *)&points[k] + offset;
    list = appended(
        list, is_count ? count_or_null(*(const int64_t *)field) : real(*(const double *)field));
  }
  return list;
}

#define REALS(field, index) \
  column(points, length, offsetof(pb_curve_point, field) + (index) * sizeof(double), false)
#define COUNTS(field) column(points, length, offsetof(pb_curve_point, field), true)

static json_t *curve(const pb_result *result, const pb_outcome_report *report,
                     pb_estimator estimator, int arm) {
  const int64_t length = result->curve_length;
  const pb_curve_point *points = report->curves + arm * length;
  const size_t weighting = (size_t)pb_weighting_of(estimator);
  return OBJECT({"outcome", string(report->outcome.name)}, {"subgroup", string(report->subgroup)},
                {"estimator", string(pb_estimator_names[estimator])},
                {"arm", string(result->arm_levels[arm])}, {"time", REALS(time, (size_t)0)},
                {"risk", REALS(risk, weighting)}, {"lower", REALS(lower, weighting)},
                {"upper", REALS(upper, weighting)}, {"at_risk", COUNTS(at_risk)},
                {"events", COUNTS(exits[PB_EVENT])}, {"competing", COUNTS(exits[PB_COMPETING])},
                {"censored", COUNTS(exits[PB_CENSORED])});
}

json_t *pb_with_curves(json_t *object, const pb_result *result) {
  json_t *list = json_array();
  for (int64_t k = 0; result->curve_length > 0 && k < result->outcome_count; k++) {
    for (int i = 0; i < result->options.estimator_count * result->arm_count; i++) {
      list = appended(
          list, curve(result, &result->outcomes[k],
                      result->options.estimators[i / result->arm_count], i % result->arm_count));
    }
  }
  return with(object, "curves", list);
}
