// Numbers as people write them, read with correct rounding in any locale.
#ifndef PB_TABLE_CSV_NUMBER_H
#define PB_TABLE_CSV_NUMBER_H

#include <stdbool.h>

// `mark` is '.' or ','. Thousands may be grouped by the other one, a space or an apostrophe.
bool pb_read_number(const char *text, char mark, double *value);

// Whether `text` is a number with a currency or per cent sign.
bool pb_is_amount(const char *text);

#endif
