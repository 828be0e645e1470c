#include "host/table/csv/number.h"

#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "host/table/text.h"

enum { MAX_DIGITS = 800, EXACT_DIGITS = 15, EXACT_POWER = 22, HUGE_EXPONENT = 100000 };

// The integer that `digits` spells, times ten to the `exponent`.
typedef struct decimal {
  char digits[MAX_DIGITS + 16];
  int count;
  int exponent;
} decimal;

static bool is_digit(char byte) {
  return byte >= '0' && byte <= '9';
}

static bool skip(const char **at, const char *prefix) {
  if (**at != *prefix || strncmp(*at, prefix, strlen(prefix)) != 0) return false;
  *at += strlen(prefix);
  return true;
}

static bool take_negative(const char **at) {
  return !skip(at, "+") && (skip(at, "-") || skip(at, "\u2212"));
}

static int take_digits(const char **at, decimal *number) {
  const char *next = *at;
  const int before = number->count;
  int count = before;
  while (is_digit(*next) && count < MAX_DIGITS) number->digits[count++] = *next++;
  number->count = count;
  *at = next;
  return count - before;
}

static bool skip_grouping(const char **at, char mark) {
  return skip(at, mark == '.' ? "," : ".") || skip(at, " ") || skip(at, "'") ||
         skip(at, "\u00A0") || skip(at, "\u202F") || skip(at, "\u2019");
}

static bool take_whole_part(const char **at, char mark, decimal *number) {
  const int leading = take_digits(at, number);
  if (leading < 1 || leading > 3 || number->digits[0] == '0') return true;
  while (**at && **at != mark && skip_grouping(at, mark)) {
    if (take_digits(at, number) != 3) return false;
  }
  return true;
}

static bool take_exponent(const char **at, decimal *number) {
  if (!skip(at, "e") && !skip(at, "E")) return true;
  const bool negative = take_negative(at);
  if (!is_digit(**at)) return false;
  int power = 0;
  for (; is_digit(**at); ++*at) {
    if (power < HUGE_EXPONENT) power = 10 * power + (**at - '0');
  }
  number->exponent += negative ? -power : power;
  return true;
}

// With both factors exact, one operation rounds correctly (Clinger 1990). The rest go to strtod,
// spelt without a decimal mark so that the locale has no say.
static double rounded(decimal *number) {
  static const double powers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                  1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                  1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
  const int exponent = number->exponent;
  if (number->count > EXACT_DIGITS || exponent > EXACT_POWER || exponent < -EXACT_POWER) {
    snprintf(number->digits + number->count, 16, "e%d", exponent);
    return strtod(number->digits, NULL);
  }
  int64_t whole = 0;
  for (int i = 0; i < number->count; i++) whole = 10 * whole + (number->digits[i] - '0');
  return exponent < 0 ? (double)whole / powers[-exponent] : (double)whole * powers[exponent];
}

bool pb_read_number(const char *text, char mark, double *value) {
  const double sign = take_negative(&text) ? -1 : 1;
  if (*text > '9') {
    *value = sign * INFINITY;
    return strcasecmp(text, "inf") == 0 || strcasecmp(text, "infinity") == 0;
  }
  decimal number;
  number.count = number.exponent = 0;
  if (!take_whole_part(&text, mark, &number)) return false;
  if (*text == mark) {
    text++;
    number.exponent = -take_digits(&text, &number);
  }
  if (number.count == 0 || !take_exponent(&text, &number) || *text) return false;
  *value = sign * rounded(&number);
  return true;
}

bool pb_is_amount(const char *text) {
  char bare[64];
  size_t size = 0;
  int signs = 0;
  while (*text && size + 1 < sizeof bare) {
    if (skip(&text, "$") || skip(&text, "%") || skip(&text, "\u20AC") || skip(&text, "\u00A3")) {
      signs++;
    } else {
      bare[size++] = *text++;
    }
  }
  if (signs != 1 || *text) return false;
  const char *number = pb_trim(bare, &size);
  bare[number - bare + size] = '\0';
  double value = 0;
  return pb_read_number(number, '.', &value) || pb_read_number(number, ',', &value);
}
