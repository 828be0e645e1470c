// From the variables that the terms use to their types, levels, knots and vectors.
#include "host/design/levels.h"
#include "host/text/characters.h"

// ---- Roles ----

static pb_status check_column(pb_design_state *state, int64_t column, const char *option) {
  const pb_role *instrument = &state->others[PB_FIELD_INSTRUMENT];
  const char *name = pb_table_column(state->table, column)->name;
  if (state->duty[column] == PB_DUTY_OUTCOME) {
    return PB_FAIL(state->error, PB_BAD_INPUT,
                   "%s holds the outcome '%s'; take it out, since a covariate must be measured "
                   "before treatment",
                   option, name);
  }
  if (instrument->option && (column == instrument->column || column == state->treatment.column)) {
    return PB_FAIL(state->error, PB_BAD_INPUT,
                   "%s holds the %s '%s'; take it out, since adjusting for it would remove the "
                   "instrument's effect on the treatment",
                   option, column == instrument->column ? "instrument" : "treatment", name);
  }
  return PB_OK;
}

static pb_status check_roles(pb_design_state *state, const pb_variable *variable, pb_use use) {
  const char *option = state->formulas[use].option;
  for (int64_t i = 0; i < variable->expression.count; i++) {
    const pb_step *step = &variable->expression.steps[i];
    if (step->operation == PB_STEP_COLUMN) PB_TRY(check_column(state, step->column, option));
  }
  if (!variable->holds_treatment) return PB_OK;
  if (use == PB_USE_PROPENSITY || state->options->outcome_model != PB_POOLED) {
    return PB_FAIL(state->error, PB_BAD_INPUT,
                   "%s holds the treatment '%s'; take it out. Only --outcome-terms may hold it, "
                   "with --outcome-model pooled",
                   option, state->treatment.name);
  }
  // Under another treatment it could take a value that no level or knot provides for.
  if (variable->kind != PB_NUMERIC && !variable->is_treatment) {
    return PB_FAIL(state->error, PB_BAD_INPUT,
                   "%s has the treatment inside %s; interact with it instead, as in "
                   "treatment:ns(x, 3)",
                   option, variable->name);
  }
  return PB_OK;
}

pb_status pb_variables_use(pb_design_state *state) {
  pb_variable **end = &state->first_used;
  pb_variable **end_of_runs = &state->first_run;
  // The censoring model borrows its terms, so a fault is named where the user wrote it.
  static const pb_use uses[] = {PB_USE_PROPENSITY, PB_USE_OUTCOME, PB_USE_CENSORING};
  for (const pb_use *use = uses; use < uses + sizeof uses / sizeof *uses; use++) {
    const pb_terms *terms = &state->formulas[*use].terms;
    for (int64_t i = 0; i < terms->count; i++) {
      for (int k = 0; k < terms->items[i]->degree; k++) {
        pb_variable *variable = terms->items[i]->variables[k];
        PB_TRY(check_roles(state, variable, *use));
        if (variable->used) continue;
        variable->used = true;
        if (variable->kind == PB_RUN) {
          *end_of_runs = variable;
          end_of_runs = &variable->next_used;
          continue;
        }
        *end = variable;
        end = &variable->next_used;
        state->used_count++;
        pb_source_add(&state->source, &variable->expression);
      }
    }
  }
  return PB_OK;
}

// ---- Types ----

static const pb_column *text_column(const pb_design_state *state, const pb_step *step) {
  if (step->operation != PB_STEP_COLUMN) return NULL;
  const pb_column *column = pb_table_column(state->table, step->column);
  return column->type == PB_TEXT ? column : NULL;
}

// Makes `literal` the cell that holds its text in the column of `step`.
static pb_status bind_level(pb_design_state *state, const pb_variable *variable,
                            const pb_step *step, pb_step *literal) {
  const pb_column *column = pb_table_column(state->table, step->column);
  for (int64_t level = 0; level < column->level_count; level++) {
    if (!pb_text_is_level(literal->text, column->levels[level])) continue;
    literal->operation = PB_STEP_CONSTANT;
    literal->number = (double)level;
    if (step->column == state->treatment.column) return PB_OK;  // compared as its arm
    return pb_refuse_respelling(state, column, column->levels, column->level_count, level);
  }
  char list[1024] = "too many to list";
  if (!pb_levels_look_like_ids(state, column->level_count)) {
    pb_levels_list(column->levels, column->level_count, list, sizeof list);
  }
  return PB_FAIL_IN(state, state->error, PB_BAD_INPUT,
                    "in %s, the column '%s' has no level \"%s\"; its levels are %s", variable->name,
                    column->name, literal->text, list);
}

// The column's step if the three from `first` on test text for equality with a literal.
static pb_step *compared_text(const pb_design_state *state, const pb_expression *expression,
                              pb_step *first, pb_step **literal) {
  if (first + 2 >= expression->steps + expression->count) return NULL;
  if (first[2].operation != PB_STEP_EQUAL && first[2].operation != PB_STEP_UNEQUAL) return NULL;
  pb_step *column = first + (first->text != NULL);
  *literal = first + (first->text == NULL);
  return (*literal)->text && text_column(state, column) ? column : NULL;
}

static pb_status bind_text(pb_design_state *state, const pb_variable *variable) {
  const pb_expression *expression = &variable->expression;
  for (int64_t i = 0; i < expression->count; i++) {
    pb_step *step = &expression->steps[i];
    pb_step *literal = NULL;
    const pb_step *compared = compared_text(state, expression, step, &literal);
    const pb_column *text = text_column(state, step);
    if (compared) {
      PB_TRY(bind_level(state, variable, compared, literal));
      i += 2;
    } else if (text) {
      return PB_FAIL_IN(state, state->error, PB_BAD_INPUT,
                        "%s needs numbers, and the column '%s' is text; use it as a term by "
                        "itself, or compare it with a level, as in I(x == \"yes\")",
                        variable->name, text->name);
    } else if (step->operation == PB_STEP_STRING) {
      return PB_FAIL(state->error, PB_BAD_INPUT,
                     "in %s, \"%s\" can only be compared with a text column, by == or !=",
                     variable->name, step->text);
    }
  }
  return PB_OK;
}

static pb_status bind(pb_design_state *state, pb_variable *variable) {
  if (variable->is_treatment) return PB_OK;  // its type waits for the arms
  const pb_expression *expression = &variable->expression;
  const bool bare = pb_expression_column(expression) >= 0;
  if (bare && variable->kind != PB_SPLINE && text_column(state, expression->steps)) {
    variable->kind = PB_FACTOR;
  } else {
    PB_TRY(bind_text(state, variable));
  }
  const bool logical = variable->kind != PB_SPLINE && pb_expression_is_logical(expression);
  if (logical) {
    static const double levels[] = {0, 1};
    static const char *const labels[] = {"FALSE", "TRUE"};
    variable->kind = PB_FACTOR;
    variable->level_count = 2;
    variable->levels = levels;
    variable->labels = labels;
  } else if (variable->kind != PB_NUMERIC) {
    variable->probe = (pb_probe){
        .expression = expression, .most_values = PB_MAX_FACTOR_LEVELS, .parts = variable->df};
  }
  variable->computed = !bare || variable->kind == PB_SPLINE || variable->holds_treatment;
  return PB_OK;
}

pb_status pb_variables_bind(pb_design_state *state) {
  for (pb_variable *v = state->first_used; v; v = v->next_used) PB_TRY(bind(state, v));
  return PB_OK;
}

// ---- What the survey found ----

static pb_status finish_factor(pb_design_state *state, pb_variable *factor) {
  PB_TRY(pb_refuse_many_levels(state, factor));
  const pb_probe *probe = &factor->probe;
  const char **labels = PB_NEW(&state->arena, const char *, probe->value_count);
  const pb_column *text = factor->computed ? NULL : text_column(state, factor->expression.steps);
  for (int64_t i = 0; labels && i < probe->value_count; i++) {
    labels[i] = pb_level_label(text, probe->values[i], &state->arena);
  }
  factor->level_count = probe->value_count;
  factor->levels = probe->values;
  factor->labels = labels;
  if (state->arena.failed) return PB_OUT_OF_MEMORY(state->error);
  for (int64_t i = 0; text && i < factor->level_count; i++) {
    PB_TRY(pb_refuse_respelling(state, text, labels, factor->level_count, i));
  }
  return PB_OK;
}

static pb_status finish_spline(pb_design_state *state, pb_variable *variable) {
  variable->spline = PB_NEW(&state->arena, pb_spline, 1);
  if (!variable->spline) return PB_OUT_OF_MEMORY(state->error);
  if (pb_spline_make(variable->spline, variable->df, variable->probe.values)) return PB_OK;
  return PB_FAIL_IN(state, state->error, PB_BAD_INPUT,
                    "%s has no knot between its least and greatest value, since too many values "
                    "are equal or missing; use the column as it is, or as a factor",
                    variable->name);
}

static pb_status add_missing_level(pb_design_state *state, pb_variable *factor) {
  const int64_t count = factor->level_count;
  double *levels = PB_NEW(&state->arena, double, count + 1);
  const char **labels = PB_NEW(&state->arena, const char *, count + 1);
  if (!levels || !labels) return PB_OUT_OF_MEMORY(state->error);
  for (int64_t i = 0; i < count; i++) {
    levels[i] = factor->levels[i];
    labels[i] = factor->labels[i];
  }
  levels[count] = PB_MISSING_LEVEL;
  labels[count] = "(missing)";
  factor->level_count++;
  factor->levels = levels;
  factor->labels = labels;
  return PB_OK;
}

static void place(pb_design_state *state, pb_variable *variable) {
  pb_source *source = &state->source;
  const int width = variable->kind == PB_SPLINE ? variable->df : 1;
  variable->computed |= variable->indicator != NULL;
  for (int shift = 0; shift < pb_variable_shifts(state, variable); shift++) {
    variable->vector[shift] = variable->computed
                                  ? pb_source_reserve(source, width)
                                  : source->vector_of[pb_expression_column(&variable->expression)];
  }
}

void pb_variable_finish_arm(pb_design_state *state, pb_variable *treatment) {
  static const double arms[PB_MOST_ARMS] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9};
  if (state->arm_count > 2 || text_column(state, treatment->expression.steps)) {
    treatment->kind = PB_FACTOR;
  }
  if (treatment->kind == PB_FACTOR) {
    treatment->level_count = state->arm_count;
    treatment->levels = arms;
    treatment->labels = state->treatment.labels;
  }
  for (int shift = 0; shift < pb_shift_count(state); shift++) {
    int64_t *vector = &state->arm_vectors[shift];
    if (*vector == 0) *vector = pb_source_reserve(&state->source, 1);
    treatment->vector[shift] = *vector;
  }
}

// An expression sees a text treatment as its arm, so that "Yes" and "yes" stay one level.
static void recode_treatment_levels(const pb_design_state *state, const pb_expression *expression) {
  for (int64_t i = 0; i < expression->count; i++) {
    pb_step *literal = NULL;
    const pb_step *compared = compared_text(state, expression, &expression->steps[i], &literal);
    if (!compared || compared->column != state->treatment.column) continue;
    literal->number = pb_role_code(&state->treatment, literal->number);
  }
}

static pb_status finish(pb_design_state *state, pb_variable *variable) {
  if (variable->is_treatment) {
    pb_variable_finish_arm(state, variable);
    return PB_OK;
  }
  const bool factor = variable->kind == PB_FACTOR;
  if (variable->probe.expression) {
    PB_TRY(factor ? finish_factor(state, variable) : finish_spline(state, variable));
  }
  if (factor && variable->indicator) PB_TRY(add_missing_level(state, variable));
  recode_treatment_levels(state, &variable->expression);
  place(state, variable);
  return PB_OK;
}

pb_status pb_variables_finish(pb_design_state *state) {
  for (pb_variable *v = state->first_used; v; v = v->next_used) PB_TRY(finish(state, v));
  return PB_OK;
}
