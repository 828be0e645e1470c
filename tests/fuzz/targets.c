// What follows the parsing, in any target.
#include "tests/fuzz/targets.h"

#include <math.h>

#include "host/design/design.h"

// Returns whether the rows in use are finite, and the sparse ones ascend and hold no zero.
static bool is_tidy(const pb_design *design, const pb_design_rows *rows) {
  bool holds = true;
  for (int64_t j = 0; j < design->matrices->column_count; j++) {
    const double *column = rows->columns[0][j];
    for (int64_t i = 0; column && i < rows->count; i++)
      holds &= rows->cell[i] == PB_ROW_DROPPED || isfinite(column[i]);
  }
  for (int64_t k = 0; k < rows->sparse_count * rows->count; k++) {
    const pb_sparse_rows *block = &rows->sparse[k / rows->count];
    const int32_t *start = block->starts + k % rows->count;
    for (const pb_nonzero *at = block->entries + start[0]; at < block->entries + start[1]; at++)
      holds &= at->value != 0 && (at == block->entries + start[0] || at[-1].column < at->column);
  }
  return holds;
}

static pb_status evaluate(pb_design *design, pb_evaluator *evaluator, pb_error *error) {
  if (!evaluator) return PB_OUT_OF_MEMORY(error);
  PB_TRY(pb_design_prepare(design, 0, design->rows, error));
  for (int64_t block = 0; block * PB_BLOCK_ROWS < design->rows; block++) {
    pb_design_rows rows;
    PB_TRY(pb_design_evaluate(evaluator, block, true, &rows, error));
    REQUIRE(is_tidy(design, &rows));
  }
  pb_census census;
  return pb_design_census(design, &census, error);
}

pb_status sweep_table(pb_table *table, pb_options *options, pb_error *error) {
  pb_design *design = NULL;
  pb_options_resolve(options);
  pb_status status = pb_design_open(table, options, &design, error);
  if (status == PB_OK) {
    pb_evaluator *evaluator = pb_evaluator_new(design);
    status = evaluate(design, evaluator, error);
    pb_evaluator_free(evaluator);
  }
  pb_design_close(design);
  return status;
}

pb_status sweep(pb_input input, pb_options *options, pb_error *error) {
  pb_table *table = NULL;
  PB_TRY(pb_table_open(input, options, &table, error));
  const pb_status status = sweep_table(table, options, error);
  pb_table_close(table);
  return status;
}

pb_status inspect(pb_input input, const pb_options *options, pb_error *error) {
  char *text = NULL;
  const pb_status status = pb_inspect_arrow(input.stream, input.name, options, &text, error);
  pb_text_free(text);
  return status;
}

void render(const pb_result *result, pb_error *error) {
  pb_status (*const renderers[])(const pb_result *, char **, pb_error *) = {
      pb_result_text, pb_result_json, pb_result_html};
  for (size_t k = 0; k < COUNT(renderers); k++) {
    char *text = NULL;
    REQUIRE(renderers[k](result, &text, error) == PB_OK);
    pb_text_free(text);
  }
  pb_result_gate(result, error);
}
