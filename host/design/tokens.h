// The words and signs of a formula.
#ifndef PB_DESIGN_TOKENS_H
#define PB_DESIGN_TOKENS_H

#include "kernels/base/arena.h"
#include "kernels/base/status.h"

typedef enum pb_token_kind {
  PB_TOKEN_END,
  PB_TOKEN_NAME,
  PB_TOKEN_NUMBER,
  PB_TOKEN_STRING,
  PB_TOKEN_SIGN,
} pb_token_kind;

typedef struct pb_token {
  pb_token_kind kind;
  const char *text;  // without any quotes
  double number;
  const char *place;  // in the formula
} pb_token;

typedef struct pb_tokens {
  const char *option;    // the formula's, such as "--covariates"
  const pb_token *next;  // the last is PB_TOKEN_END
  int64_t count;
  int nesting;
  pb_error *error;
} pb_tokens;

pb_status pb_tokens_read(pb_tokens *tokens, const char *option, const char *formula,
                         pb_arena *arena, pb_error *error);

bool pb_token_is(const pb_token *token, const char *sign);

// Whether the next tokens are a name and "(".
bool pb_tokens_at_call(const pb_tokens *tokens);

// Moves past `sign` if it is next.
bool pb_tokens_accept(pb_tokens *tokens, const char *sign);

// Around everything that the parsers recurse into. The second moves past ")".
pb_status pb_tokens_descend(pb_tokens *tokens);
pb_status pb_tokens_close(pb_tokens *tokens);

// Writes a message that quotes the formula from `token` on.
void pb_tokens_explain(const pb_tokens *tokens, const pb_token *token, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
#define PB_REFUSE(tokens, token, ...) (pb_tokens_explain(tokens, token, __VA_ARGS__), PB_BAD_INPUT)

// Tokens [first, end) spaced as R prints them. NULL when out of memory.
const char *pb_tokens_print(const pb_token *first, const pb_token *end, pb_arena *arena);

// "`" if a formula needs backticks around `name`, else "".
const char *pb_name_quote(const char *name);

#endif
