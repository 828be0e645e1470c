// The Gaussian process as a learner: search for the settings, choose a basis, and condition on
// every row.
#include <stdlib.h>

#include "host/learn/gp/posterior.h"
#include "host/learn/gp/search.h"
#include "kernels/base/status.h"
#include "kernels/math/portable.h"

enum { MOST_COLUMNS = 1000 };

// As if every stage held its room at once, and every column were curved.
static int64_t most_bytes(int64_t rows, int64_t columns, int threads) {
  const int64_t features = (PB_GP_PARTS + PB_GP_CURVE_TERMS) * (columns + 1);
  const int64_t point = features + PB_GP_PARTS * (columns + 3);
  const int64_t inducing = rows <= PB_GP_EXACT_ROWS ? rows : PB_GP_MOST_INDUCING;
  const int64_t size = inducing + PB_GP_PARTS * (columns + 1);
  const int64_t block = pb_min(rows, pb_gp_last_block_rows(rows));
  const int64_t desks =
      pb_min(threads * block, PB_GP_SEARCH_ROWS + block) * (4 * block + point + features + 5);
  const int64_t strips = threads * PB_GP_STRIP_ROWS * (point + inducing);
  const int64_t samples = pb_min(rows, PB_GP_START_ROWS) * (columns + 4);
  const int64_t pool = pb_min(rows, PB_GP_POOL_ROWS) * (point + inducing);
  const int64_t model = inducing * point + 4 * size * size;
  const int64_t tiles = PB_GP_TILE_ROWS * (4 * size + 5);
  return (int64_t)sizeof(double) * (8 * rows + desks + strips + samples + pool + model + tiles);
}

static void state_facts(const pb_gp_model *model, pb_learned *learned) {
  const pb_gp_kernel *kernel = &model->kernel;
  const double *direction = kernel->settings + kernel->direction_at;
  pb_add_fact(learned, "inducing_points", model->basis.inducing.count);
  pb_add_fact(learned, "has_projection", pb_dot(kernel->columns, direction, direction) > 0);
}

static pb_status fit_model(const pb_lesson *lesson, pb_gp_model *model, pb_arena *scratch,
                           pb_error *error) {
  pb_gp_kernel *kernel = &model->kernel;
  pb_gp_kernel_make(kernel, lesson, &model->arena);
  double *settings = PB_NEW(&model->arena, double, kernel->setting_count);
  const pb_gp_rows rows = pb_gp_rows_of(lesson, kernel, &model->centre, &model->unit, scratch);
  if (model->arena.failed || scratch->failed) return PB_OUT_OF_MEMORY(error);
  PB_TRY(pb_gp_search(kernel, &rows, lesson, settings, error));
  PB_TRY(pb_gp_choose_basis(kernel, &rows, lesson->seed, &model->basis, &model->arena, error));
  return pb_gp_condition(model, &rows, lesson->seed, error);
}

static pb_status fit(const pb_lesson *lesson, pb_learned *learned, pb_error *error) {
  if (lesson->examples.columns > MOST_COLUMNS) {
    return PB_FAIL(error, PB_BAD_INPUT,
                   "--learner gp takes at most %d columns, and the covariates make %lld",
                   MOST_COLUMNS, (long long)lesson->examples.columns);
  }
  pb_gp_model *model = learned->state = malloc(sizeof *model);
  if (!model) return PB_OUT_OF_MEMORY(error);
  *model = (pb_gp_model){.threads = lesson->threads,
                         .backend = lesson->backend,
                         .device = lesson->device,
                         .options = lesson->options};
  learned->has_scores = !lesson->y;
  pb_arena scratch = {0};
  const pb_status status = fit_model(lesson, model, &scratch, error);
  pb_arena_free(&scratch);
  if (status == PB_OK) state_facts(model, learned);
  return status;
}

static pb_status predict(const pb_learned *learned, pb_examples examples, pb_predictions out,
                         pb_error *error) {
  return pb_gp_predict(learned->state, examples, out, error);
}

static void free_model(pb_learned *learned) {
  pb_gp_model *model = learned->state;
  if (model) pb_arena_free(&model->arena);
  free(model);
  learned->state = NULL;
}

const pb_learner pb_gp_learner = {true, most_bytes, fit, predict, free_model};
