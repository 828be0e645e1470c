#include "host/system/characters.h"

#include <locale.h>
#include <string.h>
#include <wctype.h>

#include "paribus/paribus.h"

enum { INVALID = -1 };

// The code point at `text`, or INVALID with a length of 1.
static int32_t decode(const char *text, size_t *length) {
  static const int32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
  const unsigned char *bytes = (const unsigned char *)text;
  *length = 1;
  if (bytes[0] < 0x80) return bytes[0];
  if (bytes[0] < 0xC0 || bytes[0] > 0xF4) return INVALID;
  const size_t count = 2U + (bytes[0] >= 0xE0) + (bytes[0] >= 0xF0);
  int32_t code = bytes[0] & (0x7F >> count);
  for (size_t i = 1; i < count; i++) {
    if ((bytes[i] & 0xC0) != 0x80) return INVALID;
    code = code << 6 | (bytes[i] & 0x3F);
  }
  if (code < least[count] || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) return INVALID;
  *length = count;
  return code;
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

// Moves `*text` past its next character that is not a space, and returns that in lower case.
static wint_t next_folded(const char **text, locale_t letters) {
  enum { NO_BREAK_SPACE = 0xA0 };
  int32_t code = 0;
  for (size_t length = 0; **text && code == 0; *text += length) {
    code = decode(*text, &length);
    if (code <= ' ' || code == NO_BREAK_SPACE) code = 0;
  }
  return letters ? towlower_l((wint_t)code, letters) : towlower((wint_t)code);
}

static bool are_alike(const char *a, const char *b, locale_t letters) {
  for (;;) {
    const wint_t letter = next_folded(&a, letters);
    if (letter != next_folded(&b, letters)) return false;
    if (letter == 0) return true;
  }
}

const char *pb_text_respelling(const char *const *texts, int64_t count, int64_t index) {
  locale_t letters = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
  int64_t i = 0;
  while (i < count && (i == index || !are_alike(texts[i], texts[index], letters))) i++;
  if (letters) freelocale(letters);
  return i < count ? texts[i] : NULL;
}
