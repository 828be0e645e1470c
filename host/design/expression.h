// Arithmetic on columns, such as the inside of I(), as steps in postfix order.
#ifndef PB_DESIGN_EXPRESSION_H
#define PB_DESIGN_EXPRESSION_H

#include "host/design/tokens.h"
#include "host/table/table.h"

typedef enum pb_operation {
  // No operand.
  PB_STEP_COLUMN,
  PB_STEP_CONSTANT,
  PB_STEP_STRING,  // becomes a constant once the levels are known
  // One operand.
  PB_STEP_FUNCTION,
  PB_STEP_WHOLE_POWER,
  PB_STEP_NEGATE,
  PB_STEP_NOT,
  // Two operands.
  PB_STEP_ADD,
  PB_STEP_SUBTRACT,
  PB_STEP_MULTIPLY,
  PB_STEP_DIVIDE,
  PB_STEP_POWER,
  // Two operands, and the result is true or false.
  PB_STEP_EQUAL,
  PB_STEP_UNEQUAL,
  PB_STEP_LESS,
  PB_STEP_AT_MOST,
  PB_STEP_GREATER,
  PB_STEP_AT_LEAST,
  PB_STEP_AND,
  PB_STEP_OR,
} pb_operation;

static inline int pb_operand_count(pb_operation operation) {
  return (operation >= PB_STEP_FUNCTION) + (operation >= PB_STEP_ADD);
}

typedef struct pb_step {
  pb_operation operation;
  int position;      // on the stack, of its result and of its first operand
  int64_t column;    // in the table
  double number;     // the constant or the whole power
  const char *text;  // a constant or string as written
  double (*function)(double);
} pb_step;

typedef struct pb_expression {
  pb_step *steps;
  int64_t count;
  int depth;  // of the stack
} pb_expression;

// Appends to `expression->steps`, which has room for a step a token.
// The first reads as far as it can; the second reads one function call.
pb_status pb_expression_parse(pb_tokens *tokens, const pb_table *table, pb_expression *expression);
pb_status pb_expression_parse_call(pb_tokens *tokens, const pb_table *table,
                                   pb_expression *expression);

// The table's column if the expression is nothing more, else -1.
int64_t pb_expression_column(const pb_expression *expression);
bool pb_expression_reads(const pb_expression *expression, int64_t column);
bool pb_expression_is_logical(const pb_expression *expression);

#endif
