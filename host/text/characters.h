// UTF-8 that came from the user.
#ifndef PB_TEXT_CHARACTERS_H
#define PB_TEXT_CHARACTERS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Either may be NULL.
bool pb_same_text(const char *first, const char *second);

bool pb_text_is_utf8(const char *text);

// Replaces each byte that is not part of a UTF-8 character with a question mark.
void pb_text_make_utf8(char *text);

// How many bytes of `text` fit in `columns` columns of a terminal.
size_t pb_text_fitting(const char *text, int columns);

// `text` with its accents joined to their letters (Unicode's NFC), which the caller frees.
// It is NULL where `text` has to stay as it is.
char *pb_text_composed(const char *text, size_t size);

// Whether typed `text` is `level`, which is composed.
bool pb_text_is_level(const char *text, const char *level);

// The first of `texts` that differs from `texts[index]` only in letter case, spacing, the form of
// its characters or punctuation that carries no meaning; else NULL.
const char *pb_text_respelling(const char *const *texts, int64_t count, int64_t index);

#endif
