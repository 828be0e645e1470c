#include "host/table/identifier.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "host/table/csv/number.h"
#include "host/table/text.h"
#include "host/text/characters.h"

typedef enum value_kind { POSITIVE, NEGATIVE, REAL, TEXT } value_kind;

// The longest that a program prints a double in.
enum { NUMBER_BYTES = 24 };

static double hash(value_kind kind, const void *bytes, size_t size) {
  return (double)(XXH3_64bits_withSeed(bytes, size, kind) >> 12);
}

double pb_identify_integer(bool negative, uint64_t magnitude) {
  return hash(negative && magnitude ? NEGATIVE : POSITIVE, &magnitude, sizeof magnitude);
}

double pb_identify_number(double value) {
  if (isnan(value)) return NAN;
  if (value != trunc(value) || fabs(value) >= 0x1p64) return hash(REAL, &value, sizeof value);
  return pb_identify_integer(value < 0, (uint64_t)fabs(value));
}

// Only what a program would print for a number counts as one: 7, 7.0, 7.5 and 1e+05. The codes
// 007, 7.10 and 1E5 are text. It is NaN for those.
static double identify_numeral(const char *text) {
  const char *digits = text + (*text == '-');
  const char *rest = digits + strspn(digits, "0123456789");
  if (rest == digits || (*digits == '0' && rest > digits + 1)) return NAN;
  if (!*rest || (*rest == '.' && !rest[1 + strspn(rest + 1, "0")])) {
    uint64_t whole = 0;
    for (const char *at = digits; at < rest; at++) {
      if (__builtin_mul_overflow(whole, 10, &whole) ||
          __builtin_add_overflow(whole, *at - '0', &whole)) {
        return NAN;
      }
    }
    return pb_identify_integer(digits > text, whole);
  }
  if (*rest == '.') rest += 1 + strspn(rest + 1, "0123456789");
  const bool printed = *rest ? (*rest | ' ') == 'e' && strspn(rest + 1, "+-") : rest[-1] != '0';
  double value = 0;
  return printed && pb_read_number(text, '.', &value) ? pb_identify_number(value) : NAN;
}

double pb_identify_text(const char *text, size_t size) {
  if (pb_is_missing(text, size)) return NAN;
  if (size <= NUMBER_BYTES) {
    char terminated[NUMBER_BYTES + 1] = "";
    memcpy(terminated, text, size);
    const double numeral = identify_numeral(terminated);
    if (!isnan(numeral)) return numeral;
  }
  char *composed = pb_text_composed(text, size);
  const double identifier =
      composed ? hash(TEXT, composed, strlen(composed)) : hash(TEXT, text, size);
  free(composed);
  return identifier;
}

void pb_identify_cells(const pb_column *column, double *cells, int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    const bool is_level = column->type == PB_TEXT && !isnan(cells[i]);
    const char *level = is_level ? column->levels[(int64_t)cells[i]] : NULL;
    cells[i] = level ? pb_identify_text(level, strlen(level)) : pb_identify_number(cells[i]);
  }
}
