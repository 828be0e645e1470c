// What a run with a learner, or cate, needs of the design and of memory.
#include <inttypes.h>

#include "host/effect/cate/cate.h"
#include "kernels/base/status.h"

static const int64_t LEAST_FOR_PASSES = 64 << 20;

bool pb_learns_together(const pb_options *options) {
  return options->propensity_head && !options->propensity && pb_options_need_outcome_model(options);
}

static pb_status check_design(const pb_design *design, const pb_options *options, pb_error *error) {
  if (design->arm_count != 2) {
    return PB_FAIL(error, PB_BAD_INPUT,
                   "%s compares two arms, and '%s' has %d levels; keep the rows of two of them",
                   options->is_cate ? "cate" : "a flexible --learner", design->treatment,
                   design->arm_count);
  }
  if (!pb_is_learned(options)) return PB_OK;
  if (design->matrices[0].column_count < 2 ||
      pb_matrix_for(design, PB_USE_OUTCOME)->column_count < 2) {
    return PB_FAIL(error, PB_BAD_INPUT,
                   "a flexible --learner needs a covariate in each model; name some with "
                   "--covariates, or leave --learner out");
  }
  if (pb_learns_together(options) &&
      (design->outcome_count > 1 || design->matrix_of[PB_USE_OUTCOME] != 0)) {
    return PB_FAIL(error, PB_BAD_INPUT,
                   "--propensity-head takes the scores from the outcome's network, so it needs one "
                   "outcome, and the same terms in both models");
  }
  return PB_OK;
}

// What stays until the end: the predictors of each outcome, or the predictions for individuals.
static int64_t kept_bytes(const pb_analysis *analysis) {
  const pb_design *design = analysis->design;
  return 3 * pb_row_set_count(design) * design->rows * (int64_t)sizeof(double) +
         (analysis->cate ? pb_cate_bytes(analysis) : 0);
}

// How many patients the frequencies stand for is not known until they are read.
int64_t pb_learning_bytes(const pb_analysis *analysis) {
  const pb_design *design = analysis->design;
  const int64_t bytes = pb_patients_bytes(design, analysis->options, design->rows);
  if (!design->has_field[PB_FIELD_FREQUENCY]) return bytes;
  return pb_max(bytes,
                (analysis->result->memory - kept_bytes(analysis) - LEAST_FOR_PASSES) / 4 * 3);
}

pb_status pb_plan_learning(const pb_analysis *analysis, int64_t *cap, pb_error *error) {
  const pb_options *options = analysis->options;
  if (!pb_is_learned(options) && !options->is_cate) return PB_OK;
  PB_TRY(check_design(analysis->design, options, error));
  const int64_t bytes = kept_bytes(analysis) + pb_learning_bytes(analysis);
  if (bytes + LEAST_FOR_PASSES > *cap) {
    return PB_FAIL(error, PB_NO_RESOURCE,
                   "%s holds its rows in memory, and these need %" PRId64 " MiB of which %" PRId64
                   " may be used. Raise --memory, or use fewer rows or terms; estimate with "
                   "--learner glm streams any number of rows",
                   options->is_cate ? "cate" : "a flexible --learner",
                   pb_divide_up(bytes + LEAST_FOR_PASSES, 1 << 20), *cap >> 20);
  }
  *cap -= bytes;
  return PB_OK;
}
