#include "host/fit/lasso/free_basis.h"

#include "host/fit/basis.h"
#include "kernels/base/status.h"
#include "kernels/cpu/tile.h"

// Float resolves a column whose residual has this share of its squared length.
static const double RESOLVED = 1e-5;

pb_basis pb_narrow_basis(pb_basis basis, const int32_t *kept, int64_t count, pb_arena *arena) {
  pb_basis narrow;
  pb_basis_allocate(&narrow, count, arena);
  int32_t *places = PB_NEW(arena, int32_t, basis.columns);
  if (arena->failed) return narrow;
  narrow.design_columns = basis.columns;
  narrow.places = places;
  narrow.centres = basis.centres;
  narrow.scales = basis.scales;
  for (int64_t k = 0; k < count; k++) places[kept[k]] = 1;
  for (int32_t j = 0, next = 0; j < basis.columns; j++)
    places[j] = places[j] ? next++ : PB_LEFT_OUT;
  for (int64_t r = 0; r < basis.replaced_count; r++) {
    if (places[basis.replaced[r]] == PB_LEFT_OUT) continue;
    double *vector = narrow.transform + narrow.replaced_count * count;
    narrow.replaced[narrow.replaced_count++] = places[basis.replaced[r]];
    for (int64_t k = 0; k < count; k++)
      vector[places[kept[k]]] = basis.transform[r * basis.columns + kept[k]];
  }
  return narrow;
}

typedef struct search {
  int matrix;
  pb_basis narrow;
  pb_tile tile;
  pb_factor gram;
} search;

static void add_blocks(void *context, const pb_block *const *blocks, int64_t count) {
  search *self = context;
  double ones[PB_TILE_ROWS];
  for (int i = 0; i < PB_TILE_ROWS; i++) ones[i] = 1;
  for (int64_t i = 0; i < count; i++) {
    for (int64_t first = 0; first < blocks[i]->rows; first += PB_TILE_ROWS) {
      pb_tile_load(&self->tile, blocks[i], self->matrix, &self->narrow, first,
                   pb_min(PB_TILE_ROWS, blocks[i]->rows - first));
      pb_tile_add_gram(&self->tile, ones, self->gram.lower);
    }
  }
}

static bool is_resolved(const search *self) {
  for (int64_t j = 0; j < self->narrow.columns; j++) {
    const double share = self->gram.pivots[j] * self->narrow.inverse_squares[j];
    if (pb_basis_uses(&self->narrow, j) && share < RESOLVED) return false;
  }
  return true;
}

// It leaves nothing replaced if the columns will do as they are.
static pb_status refine(pb_cohort *cohort, search *self, double *floors, pb_error *error) {
  const int64_t cells = self->narrow.columns * self->narrow.columns;
  bool changed = true;
  for (int round = 0; changed; round++) {
    if (round == PB_MOST_REFINEMENTS) return pb_refuse_collinear(error);
    memset(self->gram.lower, 0, cells * sizeof(double));
    PB_TRY(pb_cohort_sweep(cohort, &(pb_sweep_plan){.visit = add_blocks, .context = self}, error));
    PB_TRY(pb_team_add(pb_row_team(cohort->options), self->gram.lower, cells, error));
    changed = false;
    PB_TRY(pb_refine_basis(&self->narrow, &self->gram, floors, &changed, error));
    if (round > 0 || !is_resolved(self)) continue;
    self->narrow.replaced_count = 0;
    break;
  }
  return PB_OK;
}

// Check the arena afterwards.
static void widen(const pb_basis *narrow, const int32_t *spared, pb_basis *basis, pb_arena *arena) {
  basis->replaced_count = narrow->replaced_count;
  basis->replaced = PB_NEW(arena, int32_t, narrow->replaced_count);
  basis->transform = PB_NEW(arena, double, narrow->replaced_count * basis->columns);
  for (int64_t r = 0; !arena->failed && r < narrow->replaced_count; r++) {
    basis->replaced[r] = spared[narrow->replaced[r]];
    basis->inverse_squares[basis->replaced[r]] = narrow->inverse_squares[narrow->replaced[r]];
    for (int64_t k = 0; k < narrow->columns; k++)
      basis->transform[r * basis->columns + spared[k]] = narrow->transform[r * narrow->columns + k];
  }
}

pb_status pb_choose_free_basis(pb_cohort *cohort, int matrix, const int32_t *spared, int64_t count,
                               pb_basis *basis, pb_arena *arena, pb_error *error) {
  if (count <= 2) return PB_OK;  // one column is centred already
  pb_arena scratch = {0};
  search self = {matrix, .narrow = pb_narrow_basis(*basis, spared, count, &scratch)};
  pb_tile_allocate(&self.tile, &self.narrow, 1, 0, &scratch);
  pb_factor_allocate(&self.gram, count, &scratch);
  double *floors = PB_NEW(&scratch, double, count);
  const pb_status status =
      scratch.failed ? PB_OUT_OF_MEMORY(error) : refine(cohort, &self, floors, error);
  if (status == PB_OK) widen(&self.narrow, spared, basis, arena);
  pb_arena_free(&scratch);
  return status == PB_OK && arena->failed ? PB_OUT_OF_MEMORY(error) : status;
}
