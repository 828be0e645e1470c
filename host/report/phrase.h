// Pieces of sentences. Each is "" once the arena has failed, so check that at the end.
#ifndef PB_REPORT_PHRASE_H
#define PB_REPORT_PHRASE_H

#include "host/text/characters.h"
#include "kernels/base/arena.h"
#include "kernels/base/kinds.h"

#define PB_PHRASE(arena, ...) pb_or_empty(pb_arena_print(arena, __VA_ARGS__))

// Stands for a count, or another number, that masking has hidden.
#define PB_HIDDEN_MARK "*"

static inline const char *pb_or_empty(const char *text) {
  return text ? text : "";
}

// What this family's mean is called: mean, risk or rate.
const char *pb_phrase_mean(pb_family family, bool capital);

const char *pb_phrase_count(pb_arena *arena, int64_t count);                   // 1,629
const char *pb_phrase_noun(pb_arena *arena, int64_t count, const char *noun);  // 1 row, 2 rows

// A name in about `columns` columns of a terminal. A longer one keeps its last `end_bytes` and
// loses its middle, since levels and the codes of health records often differ only at their ends.
const char *pb_phrase_shortened(pb_arena *arena, const char *name, int columns, int end_bytes);

// A list that stays short: "a, b, c and 120 more". Starts zeroed.
typedef struct pb_list {
  const char *shown;
  int64_t count;
} pb_list;

void pb_list_add(pb_list *list, const char *item, pb_arena *arena);
const char *pb_list_text(const pb_list *list, pb_arena *arena);

#endif
