// Terms as the columns of design matrices, coded and named as by R's model.matrix.
#include <string.h>

#include "host/design/state.h"
#include "host/table/sparse.h"

typedef struct builder {
  pb_design_state *state;
  pb_design *design;
  const pb_formula *formula;
  pb_use use;
  int shift;
  pb_set margins;  // of bool: the terms so far, each also without any one of its variables
  int64_t count;
  const char **names;
  int64_t *vectors;
  bool *is_spared;
  int64_t sparse_count;  // of the columns, those in runs
  int64_t most_read;
  int32_t *column_of;  // as in pb_matrix
  pb_set blocks;       // of bool: the sparse blocks that `most_read` counts
} builder;

// The record of `term` without its variable `omitted`, which may be -1.
static bool *margin(builder *b, const pb_formula_term *term, int omitted) {
  const pb_variable *rest[PB_MAX_DEGREE] = {0};
  int count = 0;
  for (int k = 0; k < term->degree; k++) {
    if (k != omitted) rest[count++] = term->variables[k];
  }
  return pb_set_record(&b->margins, rest, sizeof rest);
}

// A factor goes without its first level if an earlier term holds the rest of this one, where the
// intercept holds nothing. A lone level stays, so that the fit can name it as a constant.
static pb_status find_spans(builder *b, const pb_formula_term *term, int64_t *first, int64_t *end) {
  for (int k = term->degree - 1; k >= -1; k--) {
    bool *held = margin(b, term, k);
    if (!held) return PB_OUT_OF_MEMORY(b->state->error);
    if (k >= 0) {
      const pb_variable *v = term->variables[k];
      first[k] = v->level_count > 1 && (*held || term->degree == 1);
      end[k] = v->kind == PB_FACTOR ? v->level_count : 1;
      if (v->kind == PB_SPLINE) end[k] = v->df;
    }
    *held = true;
  }
  return PB_OK;
}

// NULL when out of memory.
static const char *column_name(pb_arena *arena, const pb_formula_term *term, const int64_t *index) {
  const char *name = "";
  for (int k = 0; name && k < term->degree; k++) {
    const pb_variable *v = term->variables[k];
    char number[16] = "";
    if (v->df > 1) (void)snprintf(number, sizeof number, "%d", (int)index[k] + 1);
    name = pb_arena_print(arena, "%s%s%s%s", name, k ? ":" : "", v->name,
                          v->kind == PB_FACTOR ? v->labels[index[k]] : number);
  }
  return name;
}

// A product that any matrix already has is not computed again. -1 when out of memory.
static int64_t product_vector(pb_design_state *state, const pb_product *like) {
  if (like->part_count == 1 && isnan(like->parts[0].level)) return like->parts[0].vector;
  pb_product *product =
      pb_set_record(&state->products, like->parts, (size_t)like->part_count * sizeof(pb_part));
  if (!product) return -1;
  if (!product->name) {
    *product = *like;
    product->vector = pb_source_reserve(&state->source, 1);
    product->next = state->first_product;
    state->first_product = product;
  }
  return product->vector;
}

pb_status pb_refuse_many_columns(const pb_design_state *state, const pb_formula *formula) {
  return PB_FAIL(
      state->error, PB_BAD_INPUT,
      "%s expands to over %d columns%s; use fewer columns, levels or interactions%s",
      formula->option, PB_MAX_COLUMNS,
      pb_is_penalised(state->options) ? " beside those of sparse blocks" : "",
      pb_is_penalised(state->options)
          ? ""
          : ", or give --penalty cv, with which sparse blocks may bring up to 1,000,000");
}

static pb_status check_room(const builder *b, int64_t cells, int64_t in_runs) {
  const int64_t count = b->count - 1 + cells + in_runs;
  const bool is_penalised = pb_is_penalised(b->state->options);
  if (count - (is_penalised ? b->sparse_count + in_runs : 0) > PB_MAX_COLUMNS)
    return pb_refuse_many_columns(b->state, b->formula);
  if (count <= PB_MAX_PENALISED_COLUMNS) return PB_OK;
  return PB_FAIL(b->state->error, PB_BAD_INPUT, "%s expands to over the limit of 1,000,000 columns",
                 b->formula->option);
}

static bool lists_covariates(const builder *b) {
  return b->use == PB_USE_PROPENSITY || b->use == PB_USE_OUTCOME;
}

static pb_covariate covariate_at(const builder *b, int64_t column) {
  return (pb_covariate){.name = b->names[column],
                        .place = b->use == PB_USE_OUTCOME ? PB_IN_OUTCOME : PB_IN_PROPENSITY,
                        .index = column};
}

static pb_status add_run(builder *b, const pb_variable *run) {
  pb_design_state *state = b->state;
  PB_TRY(check_room(b, 0, run->width));
  const pb_sparse *block = pb_table_column(state->table, run->first_column)->sparse;
  bool *is_counted = pb_set_record(&b->blocks, &block->first_column, sizeof block->first_column);
  if (!b->column_of)
    b->column_of = PB_NEW(&state->arena, int32_t, pb_table_column_count(state->table));
  if (!is_counted || !b->column_of) return PB_OUT_OF_MEMORY(state->error);
  b->most_read += *is_counted ? 0 : block->most_entries;
  *is_counted = true;
  const int64_t first = b->count;
  for (int64_t j = run->first_column; j < run->first_column + run->width; j++, b->count++) {
    const char *name = pb_table_column(state->table, j)->name;
    b->names[b->count] = *pb_name_quote(name) ? pb_arena_print(&state->arena, "`%s`", name) : name;
    b->vectors[b->count] = ~j;
    b->column_of[j] = (int32_t)b->count;
  }
  b->sparse_count += run->width;
  if (!lists_covariates(b)) return PB_OK;
  return pb_covariates_add_run(b->design, run, b->names + first, covariate_at(b, first));
}

static pb_status add_column(builder *b, const pb_formula_term *term, const int64_t *index) {
  pb_design_state *state = b->state;
  PB_TRY(check_room(b, 1, 0));
  pb_product product = {.name = column_name(&state->arena, term, index),
                        .part_count = term->degree};
  for (int k = 0; k < term->degree; k++) {
    const pb_variable *v = term->variables[k];
    const int64_t vector = v->vector[v->holds_treatment ? b->shift : 0];
    product.parts[k] = v->kind == PB_FACTOR ? (pb_part){vector, v->levels[index[k]]}
                                            : (pb_part){vector + index[k], NAN};
  }
  const int64_t vector = product.name ? product_vector(state, &product) : -1;
  if (vector < 0) return PB_OUT_OF_MEMORY(state->error);
  b->names[b->count] = product.name;
  b->vectors[b->count++] = vector;
  if (!lists_covariates(b)) return PB_OK;
  return pb_covariates_add(b->design, term, index[0], vector, covariate_at(b, b->count - 1));
}

// The first variable's columns vary fastest.
static pb_status add_term(builder *b, const pb_formula_term *term) {
  if (term->variables[0]->kind == PB_RUN) return add_run(b, term->variables[0]);
  int64_t first[PB_MAX_DEGREE] = {0};
  int64_t end[PB_MAX_DEGREE] = {0};
  int64_t index[PB_MAX_DEGREE];
  PB_TRY(find_spans(b, term, first, end));
  memcpy(index, first, sizeof index);
  for (int k = 0; k < term->degree; k++) {
    if (end[k] == 0) return PB_OK;  // a factor that is always missing, which the census reports
  }
  for (int k = 0; k < term->degree;) {
    PB_TRY(add_column(b, term, index));
    for (k = 0; k < term->degree && ++index[k] == end[k]; k++) index[k] = first[k];
  }
  return PB_OK;
}

// The design's matrix with the builder's columns, which is added if there is none yet.
static int keep(const builder *b, pb_design *design) {
  const int64_t **vectors = b->state->matrix_vectors;
  for (int m = 0; m < design->matrix_count; m++) {
    if (design->matrices[m].column_count == b->count &&
        memcmp(vectors[m], b->vectors, (size_t)b->count * sizeof(int64_t)) == 0) {
      return m;
    }
  }
  const int64_t rows = pb_min(design->rows, PB_BLOCK_ROWS);
  const int64_t most_dense = b->count - b->sparse_count;
  const int64_t most_read = pb_min(b->most_read, b->sparse_count * rows);
  design->matrices[design->matrix_count] =
      (pb_matrix){.column_count = b->count,
                  .names = b->names,
                  .is_spared = b->is_spared,
                  .most_dense = most_dense,
                  .most_entries = (most_dense - 1) * (rows / PB_SPARSE_SHARE) + most_read,
                  .sparse_count = b->sparse_count,
                  .most_read = most_read,
                  .column_of = b->column_of};
  vectors[design->matrix_count] = b->vectors;
  return design->matrix_count++;
}

static pb_status expand(pb_design_state *state, pb_design *design, const pb_formula *formula,
                        pb_use use) {
  const int64_t room = PB_MAX_COLUMNS + 1 + state->run_column_count;
  builder b = {
      .state = state,
      .design = design,
      .formula = formula,
      .use = use,
      .shift = use > PB_USE_OUTCOME ? (int)use - PB_USE_OUTCOME : 0,
      .margins = {.arena = &state->arena, .record_size = sizeof(bool)},
      .count = 1,
      .names = PB_NEW(&state->arena, const char *, room),
      .vectors = PB_NEW(&state->arena, int64_t, room),
      .is_spared = PB_NEW(&state->arena, bool, room),
      .blocks = {.arena = &state->arena, .record_size = sizeof(bool)},
  };
  if (!b.names || !b.vectors || !b.is_spared) return PB_OUT_OF_MEMORY(state->error);
  b.names[0] = "(Intercept)";
  b.vectors[0] = state->intercept_vector;
  b.is_spared[0] = true;
  for (int64_t i = 0; i < formula->terms.count; i++) {
    const int64_t first = b.count;
    PB_TRY(add_term(&b, formula->terms.items[i]));
    memset(b.is_spared + first, pb_is_spared(state, formula->terms.items[i]),
           (size_t)(b.count - first));
  }
  if (state->arena.failed) return PB_OUT_OF_MEMORY(state->error);
  if (b.most_read > INT32_MAX - PB_MAX_COLUMNS * PB_BLOCK_ROWS) {
    return PB_FAIL_IN(state, state->error, PB_BAD_INPUT,
                      "%s takes in over 2,000,000,000 non-zeros of %d adjacent rows",
                      formula->option, PB_BLOCK_ROWS);
  }
  design->matrix_of[use] = keep(&b, design);
  return PB_OK;
}

pb_status pb_matrices_expand(pb_design_state *state, pb_design *design) {
  state->products = (pb_set){.arena = &state->arena, .record_size = sizeof(pb_product)};
  state->intercept_vector = pb_source_reserve(&state->source, 1);
  const pb_formula *outcome = &state->formulas[PB_USE_OUTCOME];
  const pb_formula *censoring = &state->formulas[PB_USE_CENSORING];
  // With the user's own scores, matrix 0 is the outcome's, so that nothing idle is stored.
  const pb_formula *first =
      state->options->propensity ? outcome : &state->formulas[PB_USE_PROPENSITY];
  PB_TRY(pb_covariates_begin(state, design));
  PB_TRY(expand(state, design, first, PB_USE_PROPENSITY));
  for (int shift = 0; shift < state->arm_count; shift++) {
    design->matrix_of[PB_USE_OUTCOME + shift] = design->matrix_of[PB_USE_OUTCOME];
    if (shift < pb_shift_count(state))
      PB_TRY(expand(state, design, outcome, PB_USE_OUTCOME + shift));
  }
  if (censoring->terms.count > 0) PB_TRY(expand(state, design, censoring, PB_USE_CENSORING));
  return pb_covariates_finish(design);
}
