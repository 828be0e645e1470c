#include "host/report/phrase.h"

#include <string.h>

#include "host/result/findings.h"
#include "host/text/characters.h"

enum { MOST_SHOWN = 6 };

const char *pb_phrase_mean(pb_family family, bool capital) {
  if (family == PB_BINOMIAL) return capital ? "Risk" : "risk";
  if (family == PB_COUNTS) return capital ? "Rate" : "rate";
  return capital ? "Mean" : "mean";
}

const char *pb_phrase_count(pb_arena *arena, int64_t count) {
  if (count == PB_HIDDEN) return PB_HIDDEN_MARK;
  if (count < 1000) return PB_PHRASE(arena, "%d", (int)count);
  return PB_PHRASE(arena, "%s,%03d", pb_phrase_count(arena, count / 1000), (int)(count % 1000));
}

const char *pb_phrase_noun(pb_arena *arena, int64_t count, const char *noun) {
  if (count == PB_HIDDEN) return PB_PHRASE(arena, "some %ss", noun);
  return PB_PHRASE(arena, "%s %s%s", pb_phrase_count(arena, count), noun, count == 1 ? "" : "s");
}

const char *pb_phrase_shortened(pb_arena *arena, const char *name, int columns, int end_bytes) {
  const size_t length = strlen(name);
  if (length <= (size_t)end_bytes || !name[pb_text_fitting(name, columns)]) return name;
  const char *end = name + length - end_bytes;
  while ((*end & 0xC0) == 0x80) end++;
  const int start = (int)pb_text_fitting(name, columns - end_bytes - 2);
  return PB_PHRASE(arena, "%.*s..%s", start, name, end);
}

void pb_list_add(pb_list *list, const char *item, pb_arena *arena) {
  if (list->count++ >= MOST_SHOWN) return;
  list->shown = PB_PHRASE(arena, "%s%s%s", pb_or_empty(list->shown), list->shown ? ", " : "",
                          pb_phrase_shortened(arena, pb_or_empty(item), 100, 70));
}

const char *pb_list_text(const pb_list *list, pb_arena *arena) {
  if (list->count <= MOST_SHOWN) return pb_or_empty(list->shown);
  return PB_PHRASE(arena, "%s and %s more", list->shown,
                   pb_phrase_count(arena, list->count - MOST_SHOWN));
}
