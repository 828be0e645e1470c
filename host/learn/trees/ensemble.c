// A grown ensemble's predictions.
#include "host/learn/trees/ensemble.h"

#include "host/learn/odds.h"
#include "host/learn/trees/index.h"
#include "kernels/base/status.h"
#include "kernels/math/portable.h"

enum { ROWS_AT_ONCE = 1 << 16, MOST_LOG_ODDS = 20 };

double pb_ensemble_departure(const pb_ensemble *ensemble, double margin) {
  if (!ensemble->is_chance) return margin;
  if (!ensemble->is_logistic)
    margin = pb_log_odds(ensemble->mean + ensemble->spread * margin, MOST_LOG_ODDS);
  return margin - pb_log_odds(ensemble->mean, MOST_LOG_ODDS);
}

double pb_ensemble_mean(const pb_ensemble *ensemble, double away) {
  if (!ensemble->is_chance) return ensemble->mean + ensemble->spread * away;
  return pb_chance(pb_log_odds(ensemble->mean, MOST_LOG_ODDS) + away);
}

static pb_status add_margins(const pb_xgboost *xgboost, const pb_ensemble *ensemble,
                             pb_examples examples, double *sums, pb_error *error) {
  if (!examples.x) return PB_OUT_OF_MEMORY(error);
  for (int k = 0; k < ensemble->count; k++) {
    const float *margins = NULL;
    PB_TRY(pb_booster_predict(xgboost, ensemble->boosters[k], ensemble->rounds[k], examples,
                              &margins, error));
    for (int64_t i = 0; i < examples.rows; i++) sums[i] += (double)margins[i] / ensemble->count;
  }
  return PB_OK;
}

pb_status pb_ensemble_predict(const pb_xgboost *xgboost, const pb_ensemble *ensemble,
                              pb_examples examples, double *means, pb_error *error) {
  for (int64_t i = 0; i < examples.rows; i++) means[i] = 0;
  for (int64_t first = 0; first < examples.rows; first += ROWS_AT_ONCE) {
    const pb_examples some = {pb_min(ROWS_AT_ONCE, examples.rows - first), examples.columns,
                              examples.x + first * examples.columns};
    pb_arena arena = {0};
    const pb_status status = add_margins(
        xgboost, ensemble, pb_with_index(some, ensemble->slopes, &arena), means + first, error);
    pb_arena_free(&arena);
    PB_TRY(status);
  }
  for (int64_t i = 0; i < examples.rows; i++) {
    means[i] = ensemble->count == 0
                   ? ensemble->mean
                   : pb_ensemble_mean(
                         ensemble, ensemble->stretch * pb_ensemble_departure(ensemble, means[i]));
  }
  return PB_OK;
}

void pb_ensemble_free(const pb_xgboost *xgboost, pb_ensemble *ensemble) {
  for (int k = 0; k < ensemble->count; k++) pb_booster_free(xgboost, ensemble->boosters[k]);
  pb_arena_free(&ensemble->arena);
}
