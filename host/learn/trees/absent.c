// The trees of a build without XGBoost.
#include "host/learn/learner.h"
#include "kernels/base/status.h"

static int64_t bytes(int64_t rows, int64_t columns, int threads) {
  (void)rows, (void)columns, (void)threads;
  return 0;
}

static pb_status fit(const pb_lesson *lesson, pb_learned *model, pb_error *error) {
  (void)lesson, (void)model;
  return PB_FAIL(error, PB_BAD_INPUT,
                 "this Paribus was built without XGBoost, which forest and boosting need. Install "
                 "libxgboost-dev and build it again, or choose another --learner");
}

static void release(pb_learned *model) {
  (void)model;
}

const pb_learner pb_forest_learner = {.bytes = bytes, .fit = fit, .free = release};
const pb_learner pb_boosting_learner = {.bytes = bytes, .fit = fit, .free = release};
