#include "host/design/newcomers.h"

#include <stdlib.h>
#include <string.h>

#include "host/design/evaluator.h"
#include "host/design/levels.h"
#include "host/text/plain_locale.h"
#include "kernels/base/order.h"

struct pb_newcomers {
  pb_arena arena;
  // Copies of the design's, with vectors of full length, and with messages about this table. The
  // source still describes the design's own table.
  pb_design design;
  pb_design_state state;
  pb_evaluator *evaluator;

  pb_scan *scan;
  int64_t count;
  int64_t *columns;  // [count], in this table
  int64_t *vectors;  // [count]: where each goes
  double *cells;     // [count][PB_BLOCK_ROWS], as read
};

// ---- Columns ----

static pb_status add_column(pb_newcomers *self, int64_t vector, pb_error *error) {
  for (int64_t k = 0; k < self->count; k++) {
    if (self->vectors[k] == vector) return PB_OK;
  }
  const char *name = pb_source_column(&self->state.source, vector)->name;
  int64_t width = 0;
  PB_TRY(pb_table_find(self->state.table, name, &self->columns[self->count], &width, error));
  self->vectors[self->count++] = vector;
  if (width == 1) return PB_OK;
  return PB_FAIL_IN(&self->state, error, PB_BAD_INPUT,
                    "'%s' is a matrix here, and one column in the data; rename it", name);
}

static pb_status find_columns(pb_newcomers *self, pb_error *error) {
  const pb_design_state *state = &self->state;
  for (const pb_variable *v = state->first_used; v; v = v->next_used) {
    for (const pb_step *step = v->expression.steps;
         step < v->expression.steps + v->expression.count; step++) {
      if (step->operation == PB_STEP_COLUMN && step->column != state->treatment.column)
        PB_TRY(add_column(self, state->source.vector_of[step->column], error));
    }
  }
  if (self->count == 0) return PB_OK;
  PB_TRY(pb_scan_open(state->table, self->columns, self->count, &self->scan, error));
  for (int64_t k = 0; k < self->count; k++) {
    const pb_column *own = pb_table_column(state->table, self->columns[k]);
    if (own->type == PB_NUMBER || own->level_count == 0 ||
        pb_source_column(&state->source, self->vectors[k])->type == PB_TEXT)
      continue;
    return PB_FAIL_IN(state, error, PB_BAD_INPUT,
                      "the column '%s' is text, but in %s it holds numbers; write it the same way",
                      own->name, pb_table_path(state->source.table));
  }
  return PB_OK;
}

pb_status pb_newcomers_open(const pb_design *design, pb_table *table, pb_newcomers **newcomers,
                            pb_error *error) {
  pb_newcomers *self = *newcomers = calloc(1, sizeof **newcomers);
  if (!self) return PB_OUT_OF_MEMORY(error);
  self->design = *design;
  self->design.state = &self->state;
  self->state = *design->state;
  self->state.table = table;
  self->state.source.stride = pb_min(pb_table_rows(table), PB_BLOCK_ROWS);
  const int64_t most = self->state.source.count;
  self->columns = PB_NEW(&self->arena, int64_t, most);
  self->vectors = PB_NEW(&self->arena, int64_t, most);
  self->cells = PB_NEW(&self->arena, double, most * self->state.source.stride);
  self->evaluator = pb_evaluator_new(&self->design);
  if (self->arena.failed || !self->evaluator) return PB_OUT_OF_MEMORY(error);
  return find_columns(self, error);
}

void pb_newcomers_close(pb_newcomers *newcomers) {
  if (!newcomers) return;
  pb_scan_close(newcomers->scan);
  pb_evaluator_free(newcomers->evaluator);
  pb_arena_free(&newcomers->arena);
  free(newcomers);
}

int64_t pb_newcomers_memory(const pb_newcomers *newcomers) {
  const pb_source *source = &newcomers->state.source;
  return (source->count + source->vector_count) * source->stride * (int64_t)sizeof(double) +
         (newcomers->scan ? pb_scan_memory(newcomers->scan, PB_BLOCK_ROWS) : 0);
}

// ---- Cells ----

typedef struct label {
  const char *text;
  char digits[32];
} label;

static void find_label(const pb_column *column, double cell, label *out) {
  out->text = column->type == PB_TEXT ? column->levels[(int64_t)cell] : out->digits;
  if (column->type == PB_NUMBER) (void)snprintf(out->digits, sizeof out->digits, "%.15g", cell);
}

// A column of levels such as 01, 02 and 3+ is numeric in a file that has only the first two. This
// is the one level that reads as such a number, or else -1.
static double find_number(const pb_column *known, double cell) {
  double found = -1;
  for (int64_t k = 0; k < known->level_count; k++) {
    char *end = NULL;
    if (strtod(known->levels[k], &end) != cell || *end != '\0') continue;
    if (found >= 0) return -1;
    found = (double)k;
  }
  return found;
}

static int compare_texts(const void *a, const void *b) {
  return strcmp(*(const char *const *)a, *(const char *const *)b);
}

// Text becomes the design's number for it, or -1.
static void place_cells(const pb_newcomers *self, int64_t k) {
  const pb_source_block *block = &self->evaluator->block;
  const pb_column *own = pb_table_column(self->state.table, self->columns[k]);
  const pb_column *known = pb_source_column(block->source, self->vectors[k]);
  double *out = memcpy(pb_source_vector(block, self->vectors[k]),
                       self->cells + k * block->source->stride, block->count * sizeof(double));
  for (int64_t i = 0; known->type == PB_TEXT && i < block->count; i++) {
    if (isnan(out[i])) continue;
    if (own->type == PB_NUMBER) {
      out[i] = find_number(known, out[i]);
      continue;
    }
    const char *const *found = (const char *const *)bsearch(
        (const void *)&own->levels[(int64_t)out[i]], (const void *)known->levels,
        known->level_count, sizeof *known->levels, compare_texts);
    out[i] = found ? (double)(found - known->levels) : -1;
  }
}

static bool is_indicated(const pb_newcomers *self, const pb_variable *variable, int64_t i) {
  const pb_indicator *indicator = (const pb_indicator *)variable->indicator;  // its first member
  for (int64_t k = 0; indicator && k < indicator->source_count; k++) {
    if (isnan(pb_source_vector(&self->evaluator->block, indicator->sources[k])[i])) return true;
  }
  return false;
}

static void drop_incomplete(const pb_newcomers *self) {
  const pb_evaluator *e = self->evaluator;
  memset(e->dropped, 0, e->block.count);
  for (const pb_variable *v = self->state.first_used; v; v = v->next_used) {
    for (const pb_step *step = v->expression.steps;
         step < v->expression.steps + v->expression.count; step++) {
      if (step->operation != PB_STEP_COLUMN) continue;
      const double *cells = pb_source_vector(&e->block, e->block.source->vector_of[step->column]);
      for (int64_t i = 0; i < e->block.count; i++) {
        if (isnan(cells[i]) && !is_indicated(self, v, i)) e->dropped[i] = PB_INCOMPLETE;
      }
    }
  }
  for (int64_t i = 0; i < e->block.count; i++)
    e->cell[i] = e->dropped[i] ? PB_ROW_DROPPED : PB_CONTROL;
}

// ---- Levels ----

static pb_status refuse_level(const pb_newcomers *self, const pb_variable *factor, int64_t i,
                              pb_error *error) {
  const pb_source_block *block = &self->evaluator->block;
  label level;
  find_label(&(pb_column){.type = PB_NUMBER}, pb_source_vector(block, factor->vector[0])[i],
             &level);
  const int64_t column = pb_expression_column(&factor->expression);
  for (int64_t k = 0; column >= 0 && k < self->count; k++) {
    if (self->vectors[k] != block->source->vector_of[column]) continue;
    find_label(pb_table_column(self->state.table, self->columns[k]),
               self->cells[k * block->source->stride + i], &level);
  }
  char place[64];
  char list[1024];
  pb_table_locate(self->state.table, block->first_row + i, place, sizeof place);
  pb_levels_list(factor->labels, factor->level_count, list, sizeof list);
  return PB_FAIL(error, PB_BAD_INPUT,
                 "%s, %s: %s has the level \"%.60s\", which no row of %s has, so there is nothing "
                 "to predict it from. Its levels there are %s; recode the cell, or leave it empty",
                 pb_table_path(self->state.table), place, factor->name, level.text,
                 pb_table_path(block->source->table), list);
}

static pb_status check_levels(const pb_newcomers *self, pb_error *error) {
  const pb_evaluator *e = self->evaluator;
  for (const pb_variable *v = self->state.first_used; v; v = v->next_used) {
    const double *values = pb_source_vector(&e->block, v->vector[0]);
    for (int64_t i = 0; v->kind == PB_FACTOR && i < e->block.count; i++) {
      if (!e->dropped[i] &&
          !bsearch(&values[i], v->levels, v->level_count, sizeof *values, pb_compare_doubles))
        return refuse_level(self, v, i, error);
    }
  }
  return PB_OK;
}

static pb_status code_block(const pb_newcomers *self, pb_error *error) {
  const pb_evaluator *e = self->evaluator;
  const pb_source_block *block = &e->block;
  if (self->scan) {
    PB_TRY(pb_scan_prepare(self->scan, block->first_row, block->count, error));
    PB_TRY(pb_scan_read(self->scan, block->first_row, block->count, self->cells,
                        block->source->stride, error));
  }
  for (int64_t k = 0; k < self->count; k++) place_cells(self, k);
  drop_incomplete(self);
  for (const pb_variable *v = self->state.first_used; v; v = v->next_used) {
    if (!v->computed)
      PB_TRY(pb_check_term(e, pb_source_vector(block, v->vector[0]), v->name, error));
  }
  PB_TRY(pb_evaluate_terms(e, error));
  return check_levels(self, error);
}

pb_status pb_newcomers_code(pb_newcomers *newcomers, int64_t block, pb_design_rows *rows,
                            pb_error *error) {
  pb_evaluator *e = newcomers->evaluator;
  *rows = e->rows;
  rows->first_row = e->block.first_row = block * PB_BLOCK_ROWS;
  rows->count = e->block.count =
      pb_min(pb_table_rows(newcomers->state.table) - rows->first_row, PB_BLOCK_ROWS);
  pb_status status = PB_OK;
  PB_IN_PLAIN_LOCALE(status = code_block(newcomers, error));
  return status;
}
