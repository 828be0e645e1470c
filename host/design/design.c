// Opening a design: which formula serves which model, and the order of the steps.
#include "host/design/state.h"
#include "host/text/plain_locale.h"

static pb_status parse_formulas(pb_design_state *state) {
  const pb_options *options = state->options;
  const bool pooled = options->outcome_model == PB_POOLED;
  pb_formula *propensity = &state->formulas[PB_USE_PROPENSITY];
  pb_formula *outcome = &state->formulas[PB_USE_OUTCOME];
  const char *option = options->outcome_terms ? "--outcome-terms" : "--covariates";
  const char *text = options->outcome_terms ? options->outcome_terms : options->covariates;
  state->variables = (pb_set){.arena = &state->arena, .record_size = sizeof(pb_variable)};
  PB_TRY(
      pb_formula_parse(state, "--unpenalised", options->unpenalised, false, &state->unpenalised));
  state->has_dot = false;
  PB_TRY(pb_formula_parse(state, option, text, pooled, outcome));

  const bool borrowed = !options->propensity_terms && !options->covariates;
  if (!borrowed) {
    option = options->propensity_terms ? "--propensity-terms" : "--covariates";
    text = options->propensity_terms ? options->propensity_terms : options->covariates;
  }
  PB_TRY(pb_formula_parse(state, option, options->propensity ? NULL : text, false, propensity));
  if (borrowed && pooled) pb_terms_drop_treatment(&propensity->terms);
  return PB_OK;
}

// The first parse of a formula with runs only finds where they end.
static pb_status read_formulas(pb_design_state *state) {
  const pb_options *options = state->options;
  pb_formula *outcome = &state->formulas[PB_USE_OUTCOME];
  state->is_apart = PB_NEW(&state->arena, bool, pb_table_column_count(state->table));
  if (!state->is_apart) return PB_OUT_OF_MEMORY(state->error);
  PB_TRY(parse_formulas(state));
  if (state->has_runs) {
    PB_TRY(pb_runs_survey(state));
    PB_TRY(parse_formulas(state));
  }
  PB_TRY(pb_spared_check(state));
  PB_TRY(pb_censoring_gather(state));
  if (pb_options_need_outcome_model(options)) return PB_OK;
  // With no outcome model, its terms are read only where balance would otherwise go unchecked.
  if (options->is_blind || options->propensity) {
    pb_terms_drop_treatment(&outcome->terms);
  } else {
    *outcome = state->formulas[PB_USE_PROPENSITY];
  }
  return PB_OK;
}

static pb_status survey(pb_design_state *state) {
  const int64_t gap_probes = state->gap_probes ? state->source.count : 0;
  const int64_t most = 1 + state->outcome_count + PB_OTHER_ROLES + gap_probes + state->used_count;
  pb_probe **probes = PB_NEW(&state->arena, pb_probe *, most);
  if (!probes) return PB_OUT_OF_MEMORY(state->error);
  int64_t count = 0;
  probes[count++] = &state->treatment.probe;
  for (int64_t k = 0; k < state->outcome_count; k++) probes[count++] = &state->outcomes[k].probe;
  for (int i = 0; i < PB_OTHER_ROLES; i++) {
    if (state->others[i].probe.expression) probes[count++] = &state->others[i].probe;
  }
  for (int64_t i = 0; i < gap_probes; i++) {
    if (state->gap_probes[i].expression) probes[count++] = &state->gap_probes[i];
  }
  for (pb_variable *v = state->first_used; v; v = v->next_used) {
    if (v->probe.expression) probes[count++] = &v->probe;
  }
  return pb_survey(state->table, state->options, probes, count, &state->arena, state->error);
}

// Everything that needs no cell comes first, so that a mistake in the command is reported at once.
static pb_status read_command(pb_design_state *state) {
  PB_TRY(pb_source_begin(&state->source, state->table, &state->arena, state->error));
  PB_TRY(pb_roles_find(state));
  PB_TRY(read_formulas(state));
  return pb_variables_use(state);
}

static pb_status finish_roles(pb_design_state *state, pb_design *design) {
  PB_TRY(pb_arms_code(state, design));
  PB_TRY(pb_groups_code(state, design));
  PB_TRY(pb_responses_code(state, design));
  return pb_fields_finish(state, design);
}

static pb_status finish_terms(pb_design_state *state, pb_design *design) {
  design->has_dot = state->has_dot;
  PB_TRY(pb_gaps_find(state));
  PB_TRY(pb_variables_finish(state));
  PB_TRY(pb_censoring_finish(state, design));
  for (pb_use use = 0; use <= PB_USE_OUTCOME; use++) {
    PB_TRY(pb_gaps_add_terms(state, &state->formulas[use]));
  }
  return pb_matrices_expand(state, design);
}

static pb_status build(pb_design_state *state, pb_design *design) {
  PB_TRY(read_command(state));
  PB_TRY(pb_source_open(&state->source, state->error));
  PB_TRY(pb_fields_check_types(state));
  PB_TRY(pb_variables_bind(state));
  PB_TRY(pb_refuse_swept_identifiers(state));
  PB_TRY(pb_runs_open(state));
  PB_TRY(pb_gaps_ask(state));
  PB_TRY(survey(state));
  PB_TRY(finish_roles(state, design));
  PB_TRY(finish_terms(state, design));
  return pb_census_begin(state, design);
}

pb_status pb_design_open(pb_table *table, const pb_options *options, pb_design **design,
                         pb_error *error) {
  *design = NULL;
  pb_arena arena = {0};
  pb_design *made = PB_NEW(&arena, pb_design, 1);
  pb_design_state *state = PB_NEW(&arena, pb_design_state, 1);
  if (!made || !state) {
    pb_arena_free(&arena);
    return PB_OUT_OF_MEMORY(error);
  }
  *state = (pb_design_state){.arena = arena, .table = table, .options = options, .error = error};
  *made = (pb_design){pb_table_rows(table), pb_own_blocks(options, pb_table_rows(table)),
                      .state = state};
  pb_status status = PB_OK;
  PB_IN_PLAIN_LOCALE(status = build(state, made));
  state->error = NULL;
  if (status == PB_OK) {
    *design = made;
  } else {
    pb_design_close(made);
  }
  return status;
}

void pb_design_close(pb_design *design) {
  if (!design) return;
  pb_scan_close(design->state->source.scan);
  pb_clusters_free(&design->state->clusters);
  pb_arena_free(&design->state->arena);
}

int64_t pb_design_memory(const pb_design *design, int threads, int64_t rows) {
  // Generous allowances for what describes a vector (names, terms, pointers), and for the rest.
  enum {
    PER_VECTOR = 4096,
    PER_VECTOR_AND_THREAD = 64,
    PER_RUN_COLUMN = 192,
    PER_ROW = 6,
    PER_SHIFT = 1 << 18,
    FIXED = 1 << 20
  };
  const pb_source *source = &design->state->source;
  const int64_t evaluator =
      source->vector_count * (source->stride * (int64_t)sizeof(double) + PER_VECTOR_AND_THREAD) +
      PER_ROW * (int64_t)PB_BLOCK_ROWS;
  const int64_t hashes = pb_divide_up(design->rows, PB_BLOCK_ROWS) * (int64_t)sizeof(XXH128_hash_t);
  const int64_t tallies =
      pb_row_set_count(design) * pb_cell_count(design) * (int64_t)sizeof(int64_t);
  const int64_t shifts = pb_shift_count(design->state) * (int64_t)PER_SHIFT;
  const int64_t in_runs =
      design->state->run_column_count *
      (PER_RUN_COLUMN + design->matrix_count * (threads + 1) * (int64_t)PER_VECTOR_AND_THREAD);
  return FIXED + in_runs + shifts + tallies + pb_clusters_memory(&design->state->clusters) +
         source->vector_count * PER_VECTOR + hashes + threads * evaluator +
         pb_scan_memory(source->scan, rows);
}

pb_status pb_design_prepare(pb_design *design, int64_t first_row, int64_t rows, pb_error *error) {
  return pb_scan_prepare(design->state->source.scan, first_row, rows, error);
}
