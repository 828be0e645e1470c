// Gives a run its ledger, and whatever its checkpoint has kept.
#include <inttypes.h>
#include <xxhash.h>

#include "host/effect/analysis.h"
#include "host/fit/lasso/lasso.h"
#include "kernels/base/status.h"

static uint64_t chain(uint64_t hash, const char *name) {
  return XXH3_64bits_withSeed(name, strlen(name), hash);
}

// The input's hash ignores the columns' order, which under `.` or a block's name is the order of
// the effects and the coefficients.
static const char *identify(const pb_analysis *analysis, pb_arena *arena) {
  const pb_design *design = analysis->design;
  uint64_t order = 0;
  for (int64_t k = 0; k < design->outcome_count; k++)
    order = chain(order, design->outcomes[k].name);
  for (int64_t k = 0; design->timelines && k < design->outcome_count; k++) {
    const pb_timeline *timeline = &design->timelines[k];
    order = chain(chain(order, timeline->time), timeline->competing ? timeline->competing : "");
  }
  for (int use = 0; use < PB_LENGTHS; use++) {
    const pb_matrix *matrix = pb_matrix_for(design, use);
    for (int64_t j = 0; j < matrix->column_count; j++) order = chain(order, matrix->names[j]);
  }
  for (int64_t j = 0; j < design->covariate_count; j++)
    order = chain(order, design->covariates[j].name);
  return pb_arena_print(arena, "%s-%016" PRIx64, analysis->cohort.census.hash, order);
}

// These two return how many numbers they take, and with NULL only count.

static int64_t describe_bases(const pb_analysis *analysis, double *out) {
  int64_t count = 0;
  for (int matrix = 0; matrix < analysis->design->matrix_count; matrix++) {
    const pb_basis *basis = &analysis->bases.of[matrix];
    if (out) memcpy(out + count, basis->inverse_squares, basis->columns * sizeof *out);
    count += basis->columns;
  }
  return count;
}

static int64_t place_bookmarks(const pb_analysis *analysis, double *bookmarks) {
  int64_t count = 0;
  for (int64_t i = 0; i < analysis->study_count * PB_JOB_MODELS; i++) {
    const pb_case *full = analysis->studies[i / PB_JOB_MODELS].full;
    if (!full->owns[i % PB_JOB_MODELS]) continue;
    pb_fit *fit = full->fits[i % PB_JOB_MODELS];
    if (bookmarks) fit->bookmark = bookmarks + count;
    count += fit->basis->columns + (fit->basis->is_wide ? PB_CHOICE_SIZE : 0);
  }
  return count;
}

// A lasso's bookmark names a column.
static bool has_sound_bookmarks(const pb_analysis *analysis) {
  for (int64_t i = 0; i < analysis->study_count * PB_JOB_MODELS; i++) {
    const pb_case *full = analysis->studies[i / PB_JOB_MODELS].full;
    const pb_fit *fit = full->fits[i % PB_JOB_MODELS];
    if (!full->owns[i % PB_JOB_MODELS] || !fit->basis->is_wide) continue;
    pb_lambda_choice choice;
    memcpy(&choice, fit->bookmark + fit->basis->columns, sizeof choice);
    const int64_t columns = fit->basis->columns / fit->parts;
    if (!(choice.strongest >= 0 && choice.strongest < (double)columns)) return false;
  }
  return true;
}

static pb_status bind_checkpoint(pb_analysis *analysis, pb_error *error) {
  pb_result *result = analysis->result;
  const int64_t first_bookmark = 1 + describe_bases(analysis, NULL);
  pb_lines fits = {1, first_bookmark + place_bookmarks(analysis, NULL), NULL};
  fits.cells = PB_NEW(&analysis->arena, double, fits.width);
  if (!fits.cells) return PB_OUT_OF_MEMORY(error);
  fits.cells[0] = 1;
  describe_bases(analysis, fits.cells + 1);
  place_bookmarks(analysis, fits.cells + first_bookmark);
  PB_TRY(pb_checkpoint_bind(&analysis->checkpoint, result->identity, result->ledger, fits,
                            first_bookmark, error));
  if (!has_sound_bookmarks(analysis))
    return pb_fail_damaged("checkpoint", analysis->options->checkpoint, error);
  result->resumed = pb_ledger_count(&result->ledger, pb_wanted_replicates(analysis->options));
  analysis->cohort.checkpoint = &analysis->checkpoint;
  analysis->cohort.tend = pb_checkpoint_tend;
  return PB_OK;
}

pb_status pb_open_ledger(pb_analysis *analysis, pb_error *error) {
  const pb_options *options = analysis->options;
  pb_result *result = analysis->result;
  result->identity = identify(analysis, &result->arena);
  result->ledger =
      pb_ledger_new(options->replicates, analysis->reported_count + result->curve_value_count,
                    &analysis->checkpoint.found.tables[PB_PARCEL_LEDGER], &result->arena);
  if (result->arena.failed) return PB_OUT_OF_MEMORY(error);
  PB_TRY(pb_team_check_same(options->member, result->identity, "data or orders of columns", error));
  return options->checkpoint ? bind_checkpoint(analysis, error) : PB_OK;
}
