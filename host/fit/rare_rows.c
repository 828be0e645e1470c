// Decides which of the rows found are worth a factorisation in every replicate.
#include "host/fit/rare_rows.h"

#include "kernels/base/status.h"

// Swaying rows matter if they hold this share of the curvature in some direction.
static const double CURVATURE_SHARE = 0.5;

void pb_filter_rare_rows(pb_rare_rows *rare, double cutoff) {
  int64_t count = 0;
  int64_t entries = 0;
  rare->work = 0;
  for (int64_t i = 0; i < rare->count; i++) {
    pb_rare_row row = rare->rows[i];
    if (!pb_stands_out(&row, cutoff)) continue;
    const int64_t length = row.end - row.start;
    memmove(rare->columns + entries, rare->columns + row.start, length * sizeof *rare->columns);
    memmove(rare->values + entries, rare->values + row.start, length * sizeof *rare->values);
    row.start = entries;
    row.end = entries += length;
    rare->work += pb_rare_work(&row);
    rare->table_rows[count] = rare->table_rows[i];
    rare->rows[count++] = row;
  }
  rare->count = count;
}

// `rest` is the fit's Gram matrix without the supporting rows, or its Hessian without any of them.
static void factorise_rest(const pb_rare_rows *rare, const pb_fit *fit, bool is_gram,
                           pb_factor *rest) {
  const pb_factor *whole = is_gram ? &fit->gram : &fit->hessian;
  pb_factor_matrix(whole, rest->lower);
  for (int64_t j = 0; j < rest->size; j++) {
    const double cancellation = 1e-12 * rest->lower[j * rest->size + j];
    rest->limits[j] = whole->skipped[j] ? INFINITY : fmax(whole->limits[j], cancellation);
  }
  for (int64_t i = 0; i < rare->count; i++) {
    const double weight = is_gram ? rare->rows[i].support > 1 : rare->rows[i].curvature;
    pb_rare_add_square(rare, i, -weight, rest->size, rest->lower);
  }
  pb_factorise(rest);
}

// Only the rows that reach into a direction which the others lack can take a column with them.
static void keep_true_supports(pb_rare_rows *rare, const pb_fit *fit, bool *reaches) {
  factorise_rest(rare, fit, true, &rare->rest);
  for (int64_t j = 0; j < rare->rest.size; j++) {
    if (!rare->rest.skipped[j] || fit->gram.skipped[j]) continue;
    pb_residual_direction(&rare->rest, j, fit->scratch);
    for (int64_t i = 0; i < rare->count; i++) {
      const double along = pb_rare_dot(rare, i, fit->scratch);
      reaches[i] |= along * along > fit->gram.limits[j];
    }
  }
  for (int64_t i = 0; i < rare->count; i++) {
    if (!reaches[i]) rare->rows[i].support = 0;
    rare->may_alias |= rare->rows[i].support > 1;
  }
  pb_filter_rare_rows(rare, 1);
}

static bool holds_much_curvature(const pb_rare_rows *rare, const pb_fit *fit) {
  for (int64_t j = 0; j < rare->rest.size; j++) {
    const double left = rare->rest.pivots[j] / fit->hessian.pivots[j];
    if (!fit->hessian.skipped[j] && left < 1 - CURVATURE_SHARE) return true;
  }
  return false;
}

pb_status pb_settle_rare_rows(pb_rare_rows *rare, const pb_fit *fit, pb_arena *arena,
                              pb_error *error) {
  const int64_t columns = fit->basis->columns;
  if (rare->count == 0) return PB_OK;
  pb_factor_allocate(&rare->rest, columns, arena);
  rare->rest_hessian = PB_NEW(arena, double, columns *columns);
  rare->rest_gram = PB_NEW(arena, double, columns *columns);
  bool *reaches = PB_NEW(arena, bool, rare->count);
  if (arena->failed) return PB_OUT_OF_MEMORY(error);

  keep_true_supports(rare, fit, reaches);
  if (rare->may_alias) {
    factorise_rest(rare, fit, true, &rare->rest);
    pb_factor_matrix(&rare->rest, rare->rest_gram);
  }
  factorise_rest(rare, fit, false, &rare->rest);
  pb_factor_matrix(&rare->rest, rare->rest_hessian);
  if (!rare->may_alias && !holds_much_curvature(rare, fit)) rare->count = 0;
  return PB_OK;
}
