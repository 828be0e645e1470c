#include "host/design/expression.h"

#include <math.h>
#include <string.h>

// R's precedence, loosest first.
enum { OR = 1, AND, NOT, COMPARISON, SUM, PRODUCT, NEGATION, POWER };

typedef struct infix {
  const char *sign;
  int precedence;
  pb_operation operation;
} infix;

static const infix infixes[] = {
    {"|", OR, PB_STEP_OR},
    {"&", AND, PB_STEP_AND},
    {"==", COMPARISON, PB_STEP_EQUAL},
    {"!=", COMPARISON, PB_STEP_UNEQUAL},
    {"<", COMPARISON, PB_STEP_LESS},
    {"<=", COMPARISON, PB_STEP_AT_MOST},
    {">", COMPARISON, PB_STEP_GREATER},
    {">=", COMPARISON, PB_STEP_AT_LEAST},
    {"+", SUM, PB_STEP_ADD},
    {"-", SUM, PB_STEP_SUBTRACT},
    {"*", PRODUCT, PB_STEP_MULTIPLY},
    {"/", PRODUCT, PB_STEP_DIVIDE},
    {"^", POWER, PB_STEP_POWER},
};

static const struct {
  const char *name;
  double (*function)(double);
} functions[] = {
    {"I", NULL},      {"log", log}, {"log2", log2}, {"log10", log10},
    {"log1p", log1p}, {"exp", exp}, {"sqrt", sqrt}, {"abs", fabs},
};

typedef struct parser {
  pb_tokens *tokens;
  const pb_table *table;
  pb_expression *expression;
} parser;

static void emit(parser *p, pb_step step) {
  pb_expression *expression = p->expression;
  const int height = expression->count ? expression->steps[expression->count - 1].position + 1 : 0;
  step.position = height - pb_operand_count(step.operation);
  if (step.position >= expression->depth) expression->depth = step.position + 1;
  expression->steps[expression->count++] = step;
}

// Squares and cubes are everywhere, and multiplying is many times faster than pow().
static void emit_infix(parser *p, pb_operation operation) {
  const pb_step right = p->expression->steps[p->expression->count - 1];
  if (operation == PB_STEP_POWER && right.operation == PB_STEP_CONSTANT &&
      (right.number == 2 || right.number == 3)) {
    p->expression->count--;
    emit(p, (pb_step){.operation = PB_STEP_WHOLE_POWER, .number = right.number});
  } else {
    emit(p, (pb_step){.operation = operation});
  }
}

static pb_status parse_column(parser *p, const pb_token *name) {
  pb_step step = {.operation = PB_STEP_COLUMN};
  int64_t count = 0;
  PB_TRY(pb_table_find(p->table, name->text, &step.column, &count, p->tokens->error));
  if (count != 1) {
    return PB_REFUSE(p->tokens, name, "a function takes single columns; name one of this block's");
  }
  emit(p, step);
  return PB_OK;
}

static pb_status parse_leaf(parser *p) {
  const pb_token *token = p->tokens->next;
  if (token->kind == PB_TOKEN_END || token->kind == PB_TOKEN_SIGN) {
    return PB_REFUSE(p->tokens, token, "expected a column or a number");
  }
  p->tokens->next++;
  pb_step step = {.operation = PB_STEP_CONSTANT, .number = token->number, .text = token->text};
  if (token->kind == PB_TOKEN_STRING) step.operation = PB_STEP_STRING;
  if (token->kind == PB_TOKEN_NAME) {
    step.number = strcmp(token->text, "TRUE") == 0;
    const bool truth = step.number == 1 || strcmp(token->text, "FALSE") == 0;
    if (!truth || *token->place == '`') return parse_column(p, token);
  }
  emit(p, step);
  return PB_OK;
}

static const infix *next_infix(const parser *p) {
  for (size_t i = 0; i < sizeof infixes / sizeof *infixes; i++) {
    if (pb_token_is(p->tokens->next, infixes[i].sign)) return &infixes[i];
  }
  return NULL;
}

// pb_tokens_descend bounds the depth of the recursion.
static pb_status parse_from(parser *p, int loosest);

static pb_status parse_nested(parser *p, int loosest) {
  PB_TRY(pb_tokens_descend(p->tokens));
  PB_TRY(parse_from(p, loosest));
  p->tokens->nesting--;
  return PB_OK;
}

static pb_status parse_to_closing(parser *p) {
  PB_TRY(pb_tokens_descend(p->tokens));
  PB_TRY(parse_from(p, OR));
  if (pb_token_is(p->tokens->next, "=")) {
    return PB_REFUSE(p->tokens, p->tokens->next, "write == to compare");
  }
  return pb_tokens_close(p->tokens);
}

static pb_status parse_call(parser *p) {
  const pb_token *name = p->tokens->next;
  for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
    if (strcmp(name->text, functions[i].name) != 0) continue;
    p->tokens->next += 2;
    PB_TRY(parse_to_closing(p));
    const pb_step step = {.operation = PB_STEP_FUNCTION, .function = functions[i].function};
    if (step.function) emit(p, step);
    return PB_OK;
  }
  return PB_REFUSE(p->tokens, name,
                   "no such function here; there are I, log, log2, log10, log1p, exp, sqrt and "
                   "abs, and outermost also factor, C and ns");
}

static pb_status parse_prefixed(parser *p, int precedence, pb_operation operation) {
  PB_TRY(parse_nested(p, precedence));
  emit(p, (pb_step){.operation = operation});
  return PB_OK;
}

static pb_status parse_operand(parser *p) {
  if (pb_tokens_accept(p->tokens, "-")) return parse_prefixed(p, NEGATION, PB_STEP_NEGATE);
  if (pb_tokens_accept(p->tokens, "!")) return parse_prefixed(p, NOT, PB_STEP_NOT);
  if (pb_tokens_accept(p->tokens, "+")) return parse_nested(p, NEGATION);
  if (pb_tokens_accept(p->tokens, "(")) return parse_to_closing(p);
  return pb_tokens_at_call(p->tokens) ? parse_call(p) : parse_leaf(p);
}

static pb_status parse_from(parser *p, int loosest) {
  PB_TRY(parse_operand(p));
  bool compared = false;
  for (const infix *sign = next_infix(p); sign && sign->precedence >= loosest;
       sign = next_infix(p)) {
    if (compared && sign->precedence == COMPARISON) {
      return PB_REFUSE(p->tokens, p->tokens->next, "comparisons do not chain; join them with &");
    }
    compared = sign->precedence == COMPARISON;
    p->tokens->next++;
    // Only ^ groups from the right.
    PB_TRY(sign->precedence == POWER ? parse_nested(p, POWER)
                                     : parse_from(p, sign->precedence + 1));
    emit_infix(p, sign->operation);
  }
  return PB_OK;
}

pb_status pb_expression_parse(pb_tokens *tokens, const pb_table *table, pb_expression *expression) {
  return parse_from(&(parser){tokens, table, expression}, OR);
}

pb_status pb_expression_parse_call(pb_tokens *tokens, const pb_table *table,
                                   pb_expression *expression) {
  return parse_call(&(parser){tokens, table, expression});
}

int64_t pb_expression_column(const pb_expression *expression) {
  const pb_step *step = expression->steps;
  return expression->count == 1 && step->operation == PB_STEP_COLUMN ? step->column : -1;
}

bool pb_expression_reads(const pb_expression *expression, int64_t column) {
  for (int64_t i = 0; i < expression->count; i++) {
    const pb_step *step = &expression->steps[i];
    if (step->operation == PB_STEP_COLUMN && step->column == column) return true;
  }
  return false;
}

bool pb_expression_is_logical(const pb_expression *expression) {
  const pb_operation last = expression->steps[expression->count - 1].operation;
  return last == PB_STEP_NOT || last >= PB_STEP_EQUAL;
}
