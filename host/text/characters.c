#include "host/text/characters.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "paribus/paribus.h"

enum { INVALID = -1 };

// The code point at `text`, or INVALID with a length of 1.
static int32_t decode(const char *text, size_t *length) {
  int32_t code = INVALID;
  const utf8proc_ssize_t size = utf8proc_iterate((const uint8_t *)text, -1, &code);
  *length = size > 0 ? (size_t)size : 1;
  return code;
}

bool pb_same_text(const char *first, const char *second) {
  return first && second ? strcmp(first, second) == 0 : first == second;
}

bool pb_text_is_utf8(const char *text) {
  size_t length = 0;
  while (*text && decode(text, &length) != INVALID) text += length;
  return !*text;
}

static bool is_invalid(int32_t code) {
  return code == INVALID;
}

// Includes the marks that reverse the direction of text, which could reorder a line of numbers.
static bool is_unprintable(int32_t code) {
  return (code < ' ' && code != '\n') || (code >= 0x7F && code <= 0x9F) ||
         (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
}

static void replace(char *text, bool (*unwanted)(int32_t)) {
  for (size_t length = 0; *text; text += length) {
    if (unwanted(decode(text, &length))) memset(text, '?', length);
  }
}

void pb_text_make_utf8(char *text) {
  replace(text, is_invalid);
}

void pb_text_make_printable(char *text) {
  replace(text, is_unprintable);
}

size_t pb_text_fitting(const char *text, int columns) {
  enum { FIRST_EAST_ASIAN = 0x2E80 };
  size_t size = 0;
  for (size_t length = 0; text[size]; size += length) {
    columns -= decode(text + size, &length) >= FIRST_EAST_ASIAN ? 2 : 1;
    if (columns < 0) break;
  }
  return size;
}

char *pb_text_composed(const char *text, size_t size) {
  enum { FIRST_ACCENT_BYTE = 0xCC };  // nothing before U+0300 composes
  size_t plain = 0;
  while (plain < size && (unsigned char)text[plain] < FIRST_ACCENT_BYTE) plain++;
  uint8_t *composed = NULL;
  if (plain < size) {
    utf8proc_map((const uint8_t *)text, (utf8proc_ssize_t)size, &composed,
                 UTF8PROC_STABLE | UTF8PROC_COMPOSE);
  }
  return (char *)composed;
}

bool pb_text_is_level(const char *text, const char *level) {
  char *composed = pb_text_composed(text, strlen(text));
  const bool same = strcmp(composed ? composed : text, level) == 0;
  free(composed);
  return same;
}
