#include "host/table/text.h"

#include <errno.h>
#include <float.h>
#include <iconv.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "host/text/plain_locale.h"

char *pb_recode(const char *encoding, const char *bytes, size_t *size) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if ((intptr_t)converter == -1) return NULL;
  // A byte becomes at most four, and pages that stay untouched cost nothing.
  size_t room = 4 * *size;
  size_t left = *size;
  char *text = malloc(room + 1);
  char *in = (char *)bytes;
  char *out = text;
  const bool done = text && iconv(converter, &in, &left, &out, &room) != (size_t)-1;
  iconv_close(converter);
  if (done) {
    *out = '\0';
    *size = out - text;
    return text;
  }
  const int cause = text ? EILSEQ : ENOMEM;
  free(text);
  *size -= left;
  errno = cause;
  return NULL;
}

static bool is_blank(char byte) {
  return byte == ' ' || byte == '\t';
}
static bool is_no_break(const char *at) {
  return at[0] == '\xC2' && at[1] == '\xA0';
}

const char *pb_trim(const char *text, size_t *size) {
  const char *end = text + *size;
  while (text < end && (is_blank(*text) || (end - text > 1 && is_no_break(text)))) {
    text += is_blank(*text) ? 1 : 2;
  }
  while (text < end && (is_blank(end[-1]) || (end - text > 1 && is_no_break(end - 2)))) {
    end -= is_blank(end[-1]) ? 1 : 2;
  }
  *size = end - text;
  return text;
}

bool pb_is_missing(const char *text, size_t size) {
  return size == 0 || (size == 1 && text[0] == '.') ||
         (size == 2 && text[0] == 'N' && text[1] == 'A') ||
         (size == 3 && text[0] > '9' && strncasecmp(text, "nan", 3) == 0);
}

static void print_real(double value, bool single, char text[PB_NUMERAL_BYTES]) {
  if (value == trunc(value) && fabs(value) < 0x1p64) {
    snprintf(text, PB_NUMERAL_BYTES, "%.0f", value + 0.0);
    return;
  }
  for (int digits = single ? FLT_DIG : DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
    snprintf(text, PB_NUMERAL_BYTES, "%.*g", digits, value);
    if ((single ? strtof(text, NULL) : strtod(text, NULL)) == value) return;
  }
}

void pb_spell_real(double value, bool single, char text[PB_NUMERAL_BYTES]) {
  PB_IN_PLAIN_LOCALE(print_real(value, single, text));
}
