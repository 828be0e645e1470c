// These calls are the same from XGBoost 1.7 to 3.
#include "host/learn/trees/xgboost.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <omp.h>
#include <xgboost/c_api.h>

#include "host/text/plain_locale.h"
#include "kernels/base/status.h"

#define FUNCTIONS(EACH)               \
  EACH(XGBoostVersion)                \
  EACH(XGBuildInfo)                   \
  EACH(XGBGetLastError)               \
  EACH(XGDMatrixCreateFromMat_omp)    \
  EACH(XGDMatrixSetInfoFromInterface) \
  EACH(XGDMatrixFree)                 \
  EACH(XGBoosterCreate)               \
  EACH(XGBoosterSetParam)             \
  EACH(XGBoosterUpdateOneIter)        \
  EACH(XGBoosterPredictFromDMatrix)   \
  EACH(XGBoosterPredictFromDense)     \
  EACH(XGBoosterFree)

#define DECLARE(name) __typeof__ (&(name))(name);

struct pb_xgboost {
  FUNCTIONS(DECLARE)
  int major_version;
  int threads;
  int gpu;  // -1 for none
};

// Its threads meet at each level of each tree, so on few rows they only wait for each other.
enum { CELLS_FOR_A_THREAD = 200000 };

typedef struct text {
  char of[256];
} text;

// The library stays loaded, since it has threads and their storage.
static bool load(pb_xgboost *self) {
  void *library = dlopen("libxgboost.so", RTLD_LAZY);
  if (!library) library = dlopen("libxgboost.so.0", RTLD_LAZY);  // as Debian names it
  bool has_all = library != NULL;
#define FIND(name) has_all = has_all && (*(void **)&self->name = dlsym(library, #name));
  FUNCTIONS(FIND)
  return has_all;
}

pb_status pb_xgboost_open(const pb_lesson *lesson, pb_arena *arena, const pb_xgboost **xgboost,
                          pb_error *error) {
  pb_xgboost *self = PB_NEW(arena, pb_xgboost, 1);
  if (!self) return PB_OUT_OF_MEMORY(error);
  if (!load(self)) {
    return PB_FAIL(error, PB_BAD_INPUT,
                   "forest and boosting need XGBoost 1.7 or later (%s). Install Debian's "
                   "libxgboost0, conda's libxgboost or pip's xgboost-cpu, or choose another "
                   "--learner",
                   dlerror());
  }
  *xgboost = self;
  self->XGBoostVersion(&self->major_version, NULL, NULL);
  const int64_t cells = lesson->examples.rows * lesson->examples.columns;
  self->threads = (int)pb_min(lesson->threads, 1 + cells / CELLS_FOR_A_THREAD);
  self->gpu = -1;
  if (lesson->options->device != PB_DEVICE_CUDA) return PB_OK;
  self->gpu = lesson->options->gpus ? __builtin_ctzll(lesson->options->gpus) : 0;
  const char *build = "";
  if (self->XGBuildInfo(&build) == 0 && strstr(build, "\"USE_CUDA\":true")) return PB_OK;
  return PB_FAIL(error, PB_NO_RESOURCE,
                 "this XGBoost was built without CUDA; use --device cpu, or install one with it");
}

// The first line of its message says what happened, and a stack trace follows.
static pb_status check(const pb_xgboost *self, int code, pb_error *error) {
  if (code == 0) return PB_OK;
  const char *message = self->XGBGetLastError();
  return PB_FAIL(error, PB_NO_RESOURCE, "XGBoost failed: %.*s", (int)strcspn(message, "\n"),
                 message);
}

// As NumPy's array interface describes [rows][columns].
static text describe(const float *values, int64_t rows, int64_t columns) {
  text out;
  (void)snprintf(out.of, sizeof out.of,
                 "{\"data\":[%" PRIuPTR ",true],\"shape\":[%" PRId64 ",%" PRId64
                 "],\"typestr\":\"<f4\",\"version\":3}",
                 (uintptr_t)values, rows, columns);
  return out;
}

pb_status pb_tree_data_new(const pb_xgboost *xgboost, pb_examples examples, const float *labels,
                           const float *weights, pb_tree_data **data, pb_error *error) {
  int code = xgboost->XGDMatrixCreateFromMat_omp(examples.x, examples.rows, examples.columns, NAN,
                                                 (DMatrixHandle *)data, xgboost->threads);
  const struct {
    const char *name;
    const float *values;
  } fields[] = {{"label", labels}, {"weight", weights}};
  for (int k = 0; code == 0 && k < 2; k++) {
    if (!fields[k].values) continue;
    code = xgboost->XGDMatrixSetInfoFromInterface(*data, fields[k].name,
                                                  describe(fields[k].values, examples.rows, 1).of);
  }
  return check(xgboost, code, error);
}

void pb_tree_data_free(const pb_xgboost *xgboost, pb_tree_data *data) {
  if (data) (void)xgboost->XGDMatrixFree(data);
}

static int set_number(const pb_xgboost *self, pb_booster *booster, pb_tree_setting setting) {
  text value;
  PB_IN_PLAIN_LOCALE((void)snprintf(value.of, sizeof value.of, "%.10g", setting.value));
  return self->XGBoosterSetParam(booster, setting.name, value.of);
}

static int set_device(const pb_xgboost *self, pb_booster *booster) {
  if (self->gpu < 0) return 0;
  if (self->major_version < 2) {
    return self->XGBoosterSetParam(booster, "tree_method", "gpu_hist") ||
           set_number(self, booster, (pb_tree_setting){"gpu_id", self->gpu});
  }
  text name;
  (void)snprintf(name.of, sizeof name.of, "cuda:%d", self->gpu);
  return self->XGBoosterSetParam(booster, "device", name.of);
}

pb_status pb_booster_new(const pb_xgboost *xgboost, const pb_tree_plan *plan, pb_booster **booster,
                         pb_error *error) {
  // It keeps the predictors of these rows, so that each round adds only its own trees.
  DMatrixHandle kept[] = {plan->training, plan->held_out};
  const char *objective = plan->is_logistic ? "binary:logistic" : "reg:squarederror";
  int code = xgboost->XGBoosterCreate(kept, plan->held_out ? 2 : 1, (BoosterHandle *)booster) ||
             xgboost->XGBoosterSetParam(*booster, "verbosity", "0") ||
             xgboost->XGBoosterSetParam(*booster, "objective", objective) ||
             xgboost->XGBoosterSetParam(*booster, "tree_method", "hist") ||
             set_number(xgboost, *booster, (pb_tree_setting){"nthread", xgboost->threads}) ||
             set_device(xgboost, *booster);
  for (const pb_tree_setting *each = plan->settings; code == 0 && each->name; each++)
    code = set_number(xgboost, *booster, *each);
  return check(xgboost, code, error);
}

void pb_booster_free(const pb_xgboost *xgboost, pb_booster *booster) {
  if (booster) (void)xgboost->XGBoosterFree(booster);
}

static text ask_for_margins(int rounds) {
  text out;
  (void)snprintf(out.of, sizeof out.of,
                 "{\"type\":1,\"training\":false,\"iteration_begin\":0,\"iteration_end\":%d,"
                 "\"strict_shape\":false,\"missing\":NaN,\"cache_id\":0}",
                 rounds);
  return out;
}

pb_status pb_booster_grow(const pb_xgboost *xgboost, pb_booster *booster, const pb_tree_plan *plan,
                          int round, const float **margins, pb_error *error) {
  const bst_ulong *shape = NULL;
  bst_ulong dimensions = 0;
  // From version 2 it takes no more threads than OpenMP's default, which is 1 for OpenBLAS's sake.
  const int usual = omp_get_max_threads();
  omp_set_num_threads(xgboost->threads);
  const int code = xgboost->XGBoosterUpdateOneIter(booster, round, plan->training) ||
                   (plan->held_out && xgboost->XGBoosterPredictFromDMatrix(
                                          booster, plan->held_out, ask_for_margins(0).of, &shape,
                                          &dimensions, margins));
  omp_set_num_threads(usual);
  return check(xgboost, code, error);
}

pb_status pb_booster_predict(const pb_xgboost *xgboost, pb_booster *booster, int rounds,
                             pb_examples examples, const float **margins, pb_error *error) {
  const bst_ulong *shape = NULL;
  bst_ulong dimensions = 0;
  const int code = xgboost->XGBoosterPredictFromDense(
      booster, describe(examples.x, examples.rows, examples.columns).of, ask_for_margins(rounds).of,
      NULL, &shape, &dimensions, margins);
  return check(xgboost, code, error);
}
