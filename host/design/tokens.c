#include "host/design/tokens.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "host/design/bounds.h"

static const char spaces[] = " \t\r\n";

static bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

static bool is_name_byte(char c) {
  const int lower = c | ('a' - 'A');
  return (lower >= 'a' && lower <= 'z') || is_digit(c) || c == '.' || c == '_' ||
         (unsigned char)c >= 0x80;
}

static bool starts_number(const char *text) {
  return is_digit(text[text[0] == '.']);
}

// 0 if no bare name starts here.
static size_t name_length(const char *text) {
  size_t length = 0;
  while (is_name_byte(text[length])) length++;
  return starts_number(text) || (length == 1 && text[0] == '.') ? 0 : length;
}

const char *pb_name_quote(const char *name) {
  return name[0] && name_length(name) == strlen(name) ? "" : "`";
}

static size_t sign_length(const char *text) {
  const bool comparison = strchr("<>=!", text[0]) && text[1] == '=';
  return comparison ? 2 : 1;
}

// Reads the token at `token->place`, copying its text to `copy`, and sets `*end` past it.
static pb_status read_token(const pb_tokens *tokens, pb_token *token, char *copy,
                            const char **end) {
  const char *start = token->place;
  const bool quoted = strchr("`\"'", *start);
  size_t length = name_length(start);
  if (quoted) {
    const char *closing = strchr(start + 1, *start);
    if (!closing) return PB_REFUSE(tokens, token, "this quotation mark is never closed");
    token->kind = *start == '`' ? PB_TOKEN_NAME : PB_TOKEN_STRING;
    length = (size_t)(closing - ++start);
  } else if (starts_number(start)) {
    char *after = NULL;
    token->kind = PB_TOKEN_NUMBER;
    token->number = strtod(start, &after);
    length = (size_t)(after - start);
    if (is_name_byte(*after)) {
      return PB_REFUSE(tokens, token, "a name that starts with a digit needs backticks around it");
    }
  } else if (length > 0) {
    token->kind = PB_TOKEN_NAME;
  } else {
    token->kind = PB_TOKEN_SIGN;
    length = sign_length(start);
  }
  token->text = memcpy(copy, start, length);
  *end = start + length + quoted;
  return PB_OK;
}

pb_status pb_tokens_read(pb_tokens *tokens, const char *option, const char *formula,
                         pb_arena *arena, pb_error *error) {
  const int64_t length = (int64_t)strlen(formula);
  if (length > PB_MAX_FORMULA_BYTES) {
    return PB_FAIL(error, PB_BAD_INPUT, "%s is over %d bytes long; use . or a block's name", option,
                   PB_MAX_FORMULA_BYTES);
  }
  pb_token *list = PB_NEW(arena, pb_token, length + 1);
  char *copy = PB_NEW(arena, char, 2 * length);
  if (!list || !copy) return PB_OUT_OF_MEMORY(error);
  *tokens = (pb_tokens){.option = option, .next = list, .error = error};
  for (const char *rest = formula;;) {
    pb_token *token = &list[tokens->count++];
    *token = (pb_token){.kind = PB_TOKEN_END, .text = "", .place = rest + strspn(rest, spaces)};
    if (!*token->place) return PB_OK;
    PB_TRY(read_token(tokens, token, copy, &rest));
    copy += strlen(copy) + 1;
  }
}

bool pb_token_is(const pb_token *token, const char *sign) {
  return token->kind == PB_TOKEN_SIGN && strcmp(token->text, sign) == 0;
}

bool pb_tokens_at_call(const pb_tokens *tokens) {
  return tokens->next->kind == PB_TOKEN_NAME && pb_token_is(tokens->next + 1, "(");
}

bool pb_tokens_accept(pb_tokens *tokens, const char *sign) {
  const bool found = pb_token_is(tokens->next, sign);
  tokens->next += found;
  return found;
}

pb_status pb_tokens_descend(pb_tokens *tokens) {
  if (++tokens->nesting <= PB_MAX_NESTING) return PB_OK;
  return PB_REFUSE(tokens, tokens->next, "nested over %d deep; simplify it", PB_MAX_NESTING);
}

pb_status pb_tokens_close(pb_tokens *tokens) {
  tokens->nesting--;
  return pb_tokens_accept(tokens, ")") ? PB_OK : PB_REFUSE(tokens, tokens->next, "expected )");
}

void pb_tokens_explain(const pb_tokens *tokens, const pb_token *token, const char *format, ...) {
  char reason[512];
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(reason, sizeof reason, format, arguments);
  va_end(arguments);
  pb_error *error = tokens->error;
  if (token->kind == PB_TOKEN_END) {
    (void)PB_FAIL(error, PB_BAD_INPUT, "%s, at its end: %s", tokens->option, reason);
    return;
  }
  int shown = (int)strnlen(token->place, 30);
  while ((token->place[shown] & 0xC0) == 0x80) shown++;  // ends on a whole UTF-8 character
  (void)PB_FAIL(error, PB_BAD_INPUT, "%s, at \"%.*s%s\": %s", tokens->option, shown, token->place,
                token->place[shown] ? "..." : "", reason);
}

static char *print_token(char *out, const pb_token *token, bool after_operand) {
  const char *before = "";
  if (token->kind == PB_TOKEN_NAME) before = pb_name_quote(token->text);
  if (token->kind == PB_TOKEN_STRING) before = "\"";
  if (token->kind == PB_TOKEN_SIGN && after_operand && !strchr("()/^,", token->text[0])) {
    before = " ";
  }
  const char *after = pb_token_is(token, ",") ? " " : before;
  return stpcpy(stpcpy(stpcpy(out, before), token->text), after);
}

const char *pb_tokens_print(const pb_token *first, const pb_token *end, pb_arena *arena) {
  char *text = PB_NEW(arena, char, (end->place - first->place) + 2 * (end - first) + 1);
  if (!text) return NULL;
  char *out = text;
  bool after_operand = false;
  for (const pb_token *token = first; token < end; token++) {
    out = print_token(out, token, after_operand);
    after_operand = token->kind != PB_TOKEN_SIGN || pb_token_is(token, ")");
  }
  return text;
}
