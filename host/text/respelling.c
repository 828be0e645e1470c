// Telling when two levels are one word, typed in two ways. Signs that can carry meaning always
// count, so A+ is not A-, nor 1.5 15.
#include <string.h>
#include <utf8proc.h>

#include "host/text/characters.h"

enum { LONGEST_FOLD = 32 };

// Reads a text one folded character at a time, since most pairs differ at their first.
typedef struct reader {
  const char *start;
  const char *at;
  const char *end;
  int32_t folded[LONGEST_FOLD];  // [count]: what the last character stands for
  int64_t count;
  int64_t next;
} reader;

// Without punctuation at its end, and quotation or emphasis marks around it.
static void begin(reader *self, const char *text) {
  const char *end = text + strlen(text);
  while (end - text > 1 && strchr(".,;:!", end[-1])) end--;
  for (; end - text > 2 && *text == end[-1] && strchr("\"'*_", *text); end--) text++;
  self->start = self->at = text;
  self->end = end;
  self->count = self->next = 0;
}

static bool is_letter(char byte) {
  return (byte | ' ') >= 'a' && (byte | ' ') <= 'z';
}

// As in non-smoker and non_smoker.
static bool joins_words(const reader *self) {
  const char *at = self->at;
  return (*at == '-' || *at == '_') && at > self->start && is_letter(at[-1]) && is_letter(at[1]);
}

static void fold_next(reader *self) {
  const utf8proc_option_t alike =
      UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE | UTF8PROC_LUMP;
  self->next = 0;
  if ((unsigned char)*self->at < 0x80) {
    self->count = !joins_words(self);
    self->folded[0] = is_letter(*self->at) ? *self->at | ' ' : *self->at;
    self->at++;
    return;
  }
  int32_t code = 0;
  const utf8proc_ssize_t size = utf8proc_iterate((const uint8_t *)self->at, -1, &code);
  self->at += size > 0 ? size : 1;
  self->count =
      size > 0 ? utf8proc_decompose_char(code, self->folded, LONGEST_FOLD, alike, NULL) : 0;
}

// The next folded character that is not a space; 0 at the end.
static int32_t next_folded(reader *self) {
  for (;;) {
    while (self->next < self->count) {
      const int32_t code = self->folded[self->next++];
      if (code > ' ') return code;
    }
    if (self->at >= self->end) return 0;
    fold_next(self);
  }
}

static bool are_alike(const char *a, const char *b) {
  reader left;
  reader right;
  begin(&left, a);
  begin(&right, b);
  for (;;) {
    const int32_t code = next_folded(&left);
    if (code != next_folded(&right)) return false;
    if (code == 0) return true;
  }
}

const char *pb_text_respelling(const char *const *texts, int64_t count, int64_t index) {
  for (int64_t i = 0; i < count; i++) {
    if (i != index && are_alike(texts[i], texts[index])) return texts[i];
  }
  return NULL;
}
