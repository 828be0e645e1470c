#include "host/learn/deal.h"

#include <stdlib.h>
#include <xxhash.h>

#include "kernels/math/weights.h"

typedef struct ticket {
  uint64_t key;
  int64_t row;
} ticket;

static int compare_tickets(const void *left, const void *right) {
  const ticket *a = left;
  const ticket *b = right;
  return a->key != b->key ? (a->key > b->key) - (a->key < b->key)
                          : (a->row > b->row) - (a->row < b->row);
}

static int64_t end_of_run(const ticket *tickets, int64_t rows, int64_t first) {
  int64_t end = first;
  while (end < rows && tickets[end].key == tickets[first].key) end++;
  return end;
}

static void shuffle(const pb_lesson *lesson, bool by_unit, ticket *tickets) {
  for (int64_t row = 0; row < lesson->examples.rows; row++) {
    const pb_words words =
        pb_philox(lesson->seed, by_unit ? lesson->units[row] : row, 1, PB_DRAW_ROW);
    tickets[row] = (ticket){(uint64_t)words.word[0] << 32 | words.word[1], row};
  }
  qsort(tickets, lesson->examples.rows, sizeof *tickets, compare_tickets);
}

// Returns whether the first part leaves rows to learn from.
static bool cut(const ticket *tickets, int64_t rows, int parts, int64_t dealt, pb_deal *deal) {
  deal->parts = 0;
  for (int part = 1; part <= parts; part++) {
    const int64_t at = dealt * part / parts;
    if (at <= deal->cuts[deal->parts]) continue;
    deal->cuts[++deal->parts] = end_of_run(tickets, rows, at - 1);
  }
  return parts > 1 ? deal->parts > 1 : deal->cuts[1] <= rows / 2;
}

pb_deal pb_deal_units(const pb_lesson *lesson, int parts, int64_t dealt, pb_arena *arena) {
  const int64_t rows = lesson->examples.rows;
  pb_deal deal = {.order = PB_NEW(arena, int64_t, rows)};
  pb_arena scratch = {0};
  ticket *tickets = PB_NEW(&scratch, ticket, rows);
  arena->failed |= scratch.failed;
  for (int attempt = 0; !arena->failed && attempt < 2; attempt++) {
    shuffle(lesson, attempt == 0, tickets);
    if (cut(tickets, rows, parts, dealt, &deal)) break;
  }
  for (int64_t i = 0; !arena->failed && i < rows; i++) deal.order[i] = tickets[i].row;
  pb_arena_free(&scratch);
  return deal;
}

int64_t pb_draw_below(int64_t count, uint64_t seed, uint64_t draw) {
  const pb_words words = pb_philox(seed, draw, 0, PB_DRAW_ROW);
  return (int64_t)((words.word[0] * 0x1p16 + (words.word[1] >> 16)) * 0x1p-48 * (double)count);
}

// ---- Repeated rows ----

static uint64_t hash_row(pb_examples examples, int64_t row, uint64_t seed) {
  return XXH3_64bits_withSeed(examples.x + row * examples.columns,
                              examples.columns * sizeof *examples.x, seed);
}

// Up to 10 rows and 5% of all; or up to 1% if they share their arm too.
static bool may_be_copies(int64_t size, int64_t treated, int64_t rows) {
  const bool has_one_arm = treated == 0 || treated == size;
  return (size <= 10 && 20 * size <= rows) || (has_one_arm && 100 * size <= rows);
}

bool pb_bind_twins(const pb_examples *sets, int set_count, const uint8_t *arms, int64_t *units) {
  const int64_t rows = sets->rows;
  pb_arena arena = {0};
  ticket *tickets = PB_NEW(&arena, ticket, rows);
  if (!tickets) return false;
  for (int64_t row = 0; row < rows; row++) {
    tickets[row].row = row;
    for (int set = 0; set < set_count; set++)
      tickets[row].key = hash_row(sets[set], row, tickets[row].key);
  }
  qsort(tickets, rows, sizeof *tickets, compare_tickets);
  for (int64_t first = 0, end = 0; first < rows; first = end) {
    end = end_of_run(tickets, rows, first);
    int64_t treated = 0;
    for (int64_t i = first; i < end; i++) treated += arms[tickets[i].row] == PB_TREATED;
    if (!may_be_copies(end - first, treated, rows)) continue;
    for (int64_t i = first; i < end; i++) units[tickets[i].row] = units[tickets[first].row];
  }
  pb_arena_free(&arena);
  return true;
}

static bool agree(const pb_lesson *lesson, const ticket *tickets, int64_t count) {
  const int64_t first = tickets->row;
  for (const ticket *each = tickets; each < tickets + count; each++) {
    if (lesson->arms[each->row] != lesson->arms[first]) return false;
    if (lesson->y && lesson->y[each->row] != lesson->y[first]) return false;
  }
  return true;
}

const double *pb_count_copies(const pb_lesson *lesson, pb_arena *arena) {
  const int64_t rows = lesson->examples.rows;
  double *copies = PB_NEW(arena, double, rows);
  ticket *tickets = PB_NEW(arena, ticket, rows);
  if (arena->failed) return NULL;
  for (int64_t row = 0; row < rows; row++)
    tickets[row] = (ticket){hash_row(lesson->examples, row, lesson->units[row]), row};
  qsort(tickets, rows, sizeof *tickets, compare_tickets);
  int64_t margins[2] = {0};  // the twins that agree, less nine for each that does not
  for (int64_t first = 0, end = 0; first < rows; first = end) {
    end = end_of_run(tickets, rows, first);
    const bool are_copies = agree(lesson, tickets + first, end - first);
    for (int64_t i = first; i < end; i++) {
      copies[tickets[i].row] = are_copies ? (double)(end - first) : 1;
      if (end - first > 1) margins[lesson->arms[tickets[i].row]] += are_copies ? 1 : -9;
    }
  }
  return margins[0] >= 0 && margins[1] >= 0 ? copies : NULL;
}
