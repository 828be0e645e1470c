// A formula as a list of terms, by R's rules and in R's order.
#include <string.h>

#include "host/design/state.h"

// Terms handled while expanding one formula. It bounds time and memory whatever the formula is.
enum { MOST_WORK = 100 * PB_MAX_TERMS };

typedef struct parser {
  pb_design_state *state;
  pb_tokens tokens;
  pb_step *free_steps;
  pb_set terms;
  int64_t earlier_rank;  // the last that an earlier formula gave out
  int64_t marks;
  int64_t work;
} parser;

// ---- The algebra of terms ----

static pb_status spend(parser *p, int64_t work) {
  p->work += work;
  if (p->work <= MOST_WORK && p->terms.count <= PB_MAX_TERMS) return PB_OK;
  return PB_FAIL(
      p->state->error, PB_BAD_INPUT,
      "%s expands to too many terms (a model may have %d columns); use fewer columns "
      "or interactions%s",
      p->tokens.option, PB_MAX_COLUMNS,
      p->state->has_runs ? ". A wider sparse block can only stand alone, with --penalty" : "");
}

static pb_status append(parser *p, pb_terms *list, pb_formula_term *term) {
  PB_TRY(spend(p, 1));
  if (list->count == list->capacity) {
    const int64_t capacity = 2 * list->capacity + 1;
    pb_formula_term **items = PB_NEW(&p->state->arena, pb_formula_term *, capacity);
    if (!items) return PB_OUT_OF_MEMORY(p->state->error);
    for (int64_t i = 0; i < list->count; i++) items[i] = list->items[i];
    *list = (pb_terms){items, list->count, capacity};
  }
  list->items[list->count++] = term;
  return PB_OK;
}

static pb_status append_all(parser *p, pb_terms *list, const pb_terms *more) {
  for (int64_t i = 0; i < more->count; i++) PB_TRY(append(p, list, more->items[i]));
  return PB_OK;
}

// Equal terms are one object.
static pb_status append_equal(parser *p, pb_terms *list, const pb_formula_term *like) {
  pb_formula_term *term = pb_set_record(&p->terms, like->variables, sizeof like->variables);
  if (!term) return PB_OUT_OF_MEMORY(p->state->error);
  if (term->degree == 0) *term = *like;
  return append(p, list, term);
}

// Takes out the terms of `unwanted`, and every repeat.
static void prune(parser *p, pb_terms *list, const pb_terms *unwanted) {
  const int64_t mark = ++p->marks;
  for (int64_t i = 0; unwanted && i < unwanted->count; i++) unwanted->items[i]->mark = mark;
  int64_t kept = 0;
  for (int64_t i = 0; i < list->count; i++) {
    pb_formula_term *term = list->items[i];
    if (term->mark != mark) list->items[kept++] = term;
    term->mark = mark;
  }
  list->count = kept;
}

// The next parse takes a run's columns one by one.
static void break_up(parser *p, const pb_variable *variable) {
  if (variable->kind == PB_RUN)
    memset(p->state->is_apart + variable->first_column, true, (size_t)variable->width);
}

static pb_status append_union(parser *p, pb_terms *list, const pb_formula_term *a,
                              const pb_formula_term *b) {
  break_up(p, a->variables[0]);
  break_up(p, b->variables[0]);
  pb_formula_term both = {0};
  for (int i = 0, j = 0; i < a->degree || j < b->degree;) {
    if (both.degree == PB_MAX_DEGREE) {
      return PB_FAIL(p->state->error, PB_BAD_INPUT,
                     "%s has an interaction of over %d variables; use a lower order",
                     p->tokens.option, PB_MAX_DEGREE);
    }
    const int64_t rank_a = i < a->degree ? a->variables[i]->rank : INT64_MAX;
    const int64_t rank_b = j < b->degree ? b->variables[j]->rank : INT64_MAX;
    both.variables[both.degree++] = rank_a <= rank_b ? a->variables[i] : b->variables[j];
    i += rank_a <= rank_b;
    j += rank_b <= rank_a;
  }
  return append_equal(p, list, &both);
}

// Appends left:right to `list`.
static pb_status interact(parser *p, const pb_terms *left, const pb_terms *right, pb_terms *list) {
  if (left->count == 0 || right->count == 0) {
    return PB_FAIL(p->state->error, PB_BAD_INPUT,
                   "%s has an interaction with no terms on one side; for arithmetic use I()",
                   p->tokens.option);
  }
  for (int64_t i = 0; i < left->count; i++) {
    for (int64_t j = 0; j < right->count; j++) {
      PB_TRY(append_union(p, list, left->items[i], right->items[j]));
    }
  }
  prune(p, list, NULL);
  return PB_OK;
}

// ---- Variables ----

static pb_status append_variable(parser *p, pb_terms *list, pb_variable *variable) {
  if (variable->rank <= p->earlier_rank) variable->rank = ++p->state->last_rank;
  return append_equal(p, list, &(pb_formula_term){.variables = {variable}, .degree = 1});
}

pb_variable *pb_column_variable(pb_design_state *state, int64_t column) {
  pb_variable *variable = pb_set_record(&state->variables, &column, sizeof column);
  if (!variable || variable->name) return variable;
  const char *name = pb_table_column(state->table, column)->name;
  const char *quote = pb_name_quote(name);
  pb_step *step = PB_NEW(&state->arena, pb_step, 1);
  variable->name = pb_arena_print(&state->arena, "%s%s%s", quote, name, quote);
  if (!step || !variable->name) return NULL;
  *step = (pb_step){.operation = PB_STEP_COLUMN, .column = column};
  variable->expression = (pb_expression){step, 1, 1};
  variable->is_treatment = variable->holds_treatment = column == state->treatment.column;
  return variable;
}

static pb_status append_column(parser *p, pb_terms *list, int64_t column, bool named) {
  pb_variable *variable = pb_column_variable(p->state, column);
  if (!variable) return PB_OUT_OF_MEMORY(p->state->error);
  variable->named |= named;
  return append_variable(p, list, variable);
}

static pb_status append_run(parser *p, pb_terms *list, int64_t column, int64_t width) {
  pb_design_state *state = p->state;
  const int64_t key[2] = {column, width};
  pb_variable *run = pb_set_record(&state->variables, key, sizeof key);
  const pb_column *first = pb_table_column(state->table, column);
  if (!run) return PB_OUT_OF_MEMORY(state->error);
  if (!run->name) *run = (pb_variable){first->name, PB_RUN, .first_column = column, .width = width};
  state->has_runs = true;
  return append_variable(p, list, run);
}

// Without `named`, it leaves out the columns that have a role.
static pb_status append_columns(parser *p, pb_terms *list, int64_t column, int64_t end,
                                bool named) {
  while (column < end) {
    const int64_t width = pb_run_length(p->state, column, end);
    if (width > 0) {
      PB_TRY(append_run(p, list, column, width));
    } else if (named || p->state->duty[column] == PB_DUTY_NONE) {
      PB_TRY(append_column(p, list, column, named));
    }
    column += width > 0 ? width : 1;
  }
  return PB_OK;
}

static pb_status parse_name(parser *p, pb_terms *list) {
  int64_t first = 0;
  int64_t count = 0;
  PB_TRY(pb_table_find(p->state->table, p->tokens.next++->text, &first, &count, p->state->error));
  p->state->is_apart[first] |= count == 1;
  return append_columns(p, list, first, first + count, true);
}

static pb_status expand_dot(parser *p, pb_terms *list) {
  pb_design_state *state = p->state;
  state->has_dot = true;
  return append_columns(p, list, 0, pb_table_column_count(state->table), false);
}

// Moves past a whole number from 1 to `most`, and returns it; else 0.
static int accept_count(pb_tokens *tokens, int most) {
  const pb_token *token = tokens->next;
  const double number = token->kind == PB_TOKEN_NUMBER ? token->number : 0;
  if (number < 1 || number > most || number != floor(number)) return 0;
  tokens->next++;
  return (int)number;
}

static pb_status parse_df(pb_tokens *tokens, int *df) {
  if (pb_tokens_accept(tokens, ",")) {
    if (strcmp(tokens->next->text, "df") == 0 && pb_token_is(tokens->next + 1, "=")) {
      tokens->next += 2;
    }
    *df = accept_count(tokens, PB_MAX_SPLINE_DF);
  }
  if (*df) return PB_OK;
  return PB_REFUSE(tokens, tokens->next, "write ns(x, df), with a whole df from 1 to %d",
                   PB_MAX_SPLINE_DF);
}

static pb_status read_call(parser *p, pb_variable *call) {
  pb_tokens *tokens = &p->tokens;
  const char *function = tokens->next->text;
  if (strcmp(function, "ns") == 0) call->kind = PB_SPLINE;
  if (strcmp(function, "factor") == 0 || strcmp(function, "as.factor") == 0 ||
      strcmp(function, "C") == 0) {
    call->kind = PB_FACTOR;
  }
  if (call->kind == PB_NUMERIC) {
    return pb_expression_parse_call(tokens, p->state->table, &call->expression);
  }
  tokens->next += 2;
  PB_TRY(pb_tokens_descend(tokens));
  PB_TRY(pb_expression_parse(tokens, p->state->table, &call->expression));
  if (call->kind == PB_SPLINE) PB_TRY(parse_df(tokens, &call->df));
  return pb_tokens_close(tokens);
}

static pb_status parse_call(parser *p, pb_terms *list) {
  pb_design_state *state = p->state;
  const pb_token *first = p->tokens.next;
  pb_variable call = {.expression.steps = p->free_steps, .named = true};
  PB_TRY(read_call(p, &call));
  for (int64_t i = 0; i < call.expression.count; i++, p->free_steps++) {
    if (p->free_steps->operation == PB_STEP_COLUMN) state->is_apart[p->free_steps->column] = true;
  }
  call.holds_treatment = pb_expression_reads(&call.expression, state->treatment.column);
  call.name = pb_tokens_print(first, p->tokens.next, &state->arena);
  if (!call.name) return PB_OUT_OF_MEMORY(state->error);

  // factor(treatment) is the treatment, which a pooled model must hold only once.
  const bool treatment =
      call.kind == PB_FACTOR && pb_expression_column(&call.expression) == state->treatment.column;
  pb_variable *variable = treatment
                              ? pb_column_variable(state, state->treatment.column)
                              : pb_set_record(&state->variables, call.name, strlen(call.name));
  if (!variable) return PB_OUT_OF_MEMORY(state->error);
  if (!variable->name) *variable = call;
  variable->kind = call.kind;
  return append_variable(p, list, variable);
}

// ---- The grammar, from the tightest rule to the loosest. Each fills an empty list. ----

static pb_status refuse_no_intercept(parser *p, const pb_token *token) {
  return PB_REFUSE(&p->tokens, token,
                   "every model keeps its intercept, since the estimates would otherwise depend "
                   "on where each covariate has its zero; take this out");
}

static pb_status parse_number(parser *p) {
  const pb_token *token = p->tokens.next++;
  if (token->number == 0) return refuse_no_intercept(p, token);
  if (token->number == 1) return PB_OK;
  return PB_REFUSE(&p->tokens, token,
                   "a number is not a term; use I() for arithmetic, or backticks around a name");
}

// pb_tokens_descend bounds the depth of the recursion.
static pb_status parse_sum(parser *p, pb_terms *list, bool subtracted);

static pb_status parse_atom(parser *p, pb_terms *list, bool subtracted) {
  pb_tokens *tokens = &p->tokens;
  const pb_token *token = tokens->next;
  if (pb_tokens_at_call(tokens)) return parse_call(p, list);
  if (token->kind == PB_TOKEN_NAME) return parse_name(p, list);
  if (token->kind == PB_TOKEN_NUMBER) {
    return subtracted && token->number == 1 ? refuse_no_intercept(p, token - 1) : parse_number(p);
  }
  if (pb_tokens_accept(tokens, ".")) return expand_dot(p, list);
  if (!pb_tokens_accept(tokens, "(")) {
    return PB_REFUSE(tokens, token, "expected a term%s",
                     token->kind == PB_TOKEN_STRING ? "; a name takes backticks, not quotes" : "");
  }
  PB_TRY(pb_tokens_descend(tokens));
  PB_TRY(parse_sum(p, list, subtracted));
  return pb_tokens_close(tokens);
}

static pb_status parse_power(parser *p, pb_terms *list, bool subtracted) {
  const pb_token *first = p->tokens.next;
  PB_TRY(parse_atom(p, list, subtracted));
  if (!pb_tokens_accept(&p->tokens, "^")) return PB_OK;
  const int order = accept_count(&p->tokens, PB_MAX_DEGREE);
  const bool one_term =
      list->count == 1 && !pb_token_is(first, ".") && list->items[0]->variables[0]->kind != PB_RUN;
  if (!order || one_term || first->kind == PB_TOKEN_NAME) {
    return PB_REFUSE(&p->tokens, first,
                     "outside I(), ^ crosses the terms of a sum up to an order from 1 to %d, as in "
                     "(a + b)^2; for a power write I(x^2)",
                     PB_MAX_DEGREE);
  }
  const pb_terms base = *list;
  for (int i = 1; i < order; i++) {
    const pb_terms lower = *list;
    *list = (pb_terms){0};
    PB_TRY(interact(p, &base, &lower, list));
  }
  return PB_OK;
}

static pb_status parse_interaction(parser *p, pb_terms *list, bool subtracted) {
  PB_TRY(parse_power(p, list, subtracted));
  while (pb_tokens_accept(&p->tokens, ":")) {
    const pb_terms left = *list;
    pb_terms right = {0};
    *list = (pb_terms){0};
    PB_TRY(parse_power(p, &right, subtracted));
    PB_TRY(interact(p, &left, &right, list));
  }
  return PB_OK;
}

static pb_status parse_crossing(parser *p, pb_terms *list, bool subtracted) {
  PB_TRY(parse_interaction(p, list, subtracted));
  while (pb_tokens_accept(&p->tokens, "*")) {
    const pb_terms left = *list;  // appending leaves these items as they are
    pb_terms right = {0};
    PB_TRY(parse_interaction(p, &right, subtracted));
    PB_TRY(append_all(p, list, &right));
    PB_TRY(interact(p, &left, &right, list));
  }
  return PB_OK;
}

static pb_status parse_sum(parser *p, pb_terms *list, bool subtracted) {
  pb_tokens *tokens = &p->tokens;
  (void)pb_tokens_accept(tokens, "+");
  do {
    const bool minus = pb_tokens_accept(tokens, "-");
    pb_terms right = {0};
    PB_TRY(parse_crossing(p, &right, subtracted != minus));
    if (minus) prune(p, list, &right);
    // Pruning allocates nothing, and costs a small part of what appending does.
    PB_TRY(minus ? spend(p, list->count / 64) : append_all(p, list, &right));
  } while (pb_tokens_accept(tokens, "+") || pb_tokens_accept(tokens, ",") ||
           pb_token_is(tokens->next, "-"));
  prune(p, list, NULL);
  return PB_OK;
}

static pb_status refuse_leftover(const pb_tokens *tokens) {
  const pb_token *token = tokens->next;
  const char *advice = "expected + between terms; a name with spaces or signs needs backticks";
  if (token->kind == PB_TOKEN_SIGN && strchr("/<>=!&|", token->text[0])) {
    advice = "arithmetic and comparisons go inside I()";
  }
  if (pb_token_is(token, "~")) advice = "give only the terms to the right of ~";
  if (pb_token_is(token, ")")) advice = "this ) closes nothing";
  return PB_REFUSE(tokens, token, "%s", advice);
}

pb_status pb_formula_parse(pb_design_state *state, const char *option, const char *text,
                           bool pooled, pb_formula *formula) {
  parser p = {.state = state,
              .earlier_rank = state->last_rank,
              .terms = {.arena = &state->arena, .record_size = sizeof(pb_formula_term)}};
  PB_TRY(pb_tokens_read(&p.tokens, option, text ? text : "1", &state->arena, state->error));
  p.free_steps = PB_NEW(&state->arena, pb_step, p.tokens.count);
  if (!p.free_steps) return PB_OUT_OF_MEMORY(state->error);
  (void)pb_tokens_accept(&p.tokens, "~");
  pb_terms written = {0};
  PB_TRY(parse_sum(&p, &written, false));
  if (p.tokens.next->kind != PB_TOKEN_END) return refuse_leftover(&p.tokens);

  *formula = (pb_formula){.option = option};
  if (pooled) PB_TRY(append_column(&p, &formula->terms, state->treatment.column, true));
  PB_TRY(pb_terms_sort(state, written.items, written.count));
  PB_TRY(append_all(&p, &formula->terms, &written));
  prune(&p, &formula->terms, NULL);
  return PB_OK;
}
