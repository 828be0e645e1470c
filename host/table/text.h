// The text of a cell, whatever file it came from.
#ifndef PB_TABLE_TEXT_H
#define PB_TABLE_TEXT_H

#include <stdbool.h>
#include <stddef.h>

#define PB_ENCODING_ADVICE "name the file's encoding, as in --encoding windows-1252"

// `bytes` as terminated UTF-8, which the caller frees. On failure it is NULL, errno is ENOMEM,
// EINVAL for an unknown encoding or EILSEQ for bad bytes, and `*size` is where they are.
char *pb_recode(const char *encoding, const char *bytes, size_t *size);

// Narrows a range to leave out spaces, tabs and no-break spaces at both ends.
const char *pb_trim(const char *text, size_t *size);

// Empty, NA, NaN or a full stop.
bool pb_is_missing(const char *text, size_t size);

// With the fewest digits that tell it from its neighbours, and a whole number in full.
enum { PB_NUMERAL_BYTES = 32 };
void pb_spell_real(double value, bool single, char text[PB_NUMERAL_BYTES]);

#endif
