// How near a typed name is to a known one. It is inline, as the program uses it beside the library.
#ifndef PB_TEXT_SPELLING_H
#define PB_TEXT_SPELLING_H

#include <ctype.h>
#include <string.h>

// Levenshtein's distance between the starts of two names, ignoring letter case.
static inline int pb_spelling_distance(const char *a, const char *b) {
  enum { COMPARED = 64 };
  const int a_length = (int)strnlen(a, COMPARED);
  const int b_length = (int)strnlen(b, COMPARED);
  int costs[COMPARED + 1];
  for (int j = 0; j <= COMPARED; j++) costs[j] = j;
  for (int i = 0; i < a_length; i++) {
    int diagonal = costs[0]++;
    for (int j = 0; j < b_length; j++) {
      const int change = diagonal + (tolower((unsigned char)a[i]) != tolower((unsigned char)b[j]));
      diagonal = costs[j + 1];
      const int gap = 1 + (costs[j] < diagonal ? costs[j] : diagonal);
      costs[j + 1] = change < gap ? change : gap;
    }
  }
  return costs[b_length];
}

#endif
