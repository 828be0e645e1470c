// UTF-8 that came from the user.
#ifndef PB_REPORT_CHARACTERS_H
#define PB_REPORT_CHARACTERS_H

#include <stddef.h>

// Replaces each byte that is not part of a UTF-8 character with a question mark.
void pb_text_make_utf8(char *text);

// How many bytes of `text` fit in `columns` columns of a terminal.
size_t pb_text_fitting(const char *text, int columns);

#endif
