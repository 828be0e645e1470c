#include "host/report/terminal/layout.h"

#include <string.h>

#include "host/text/characters.h"
#include "paribus/paribus.h"

enum { PAGE_COLUMNS = 100, GAP = 2 };

// A line break and the indent after it become one space.
static void join_lines(char *text) {
  char *out = text;
  while (*text) {
    const size_t gap = *text == '\n' ? strspn(text, "\n ") : 0;
    if (gap) *(text += gap - 1) = ' ';
    *out++ = *text++;
  }
  *out = '\0';
}

void pb_write_paragraph(FILE *out, pb_arena *arena, const char *lead, const char *text) {
  char *rest = pb_arena_print(arena, "%s", text);
  if (!rest) return;
  pb_text_make_printable(rest);
  join_lines(rest);
  const int indent = (int)strlen(lead);
  for (; *rest; lead = "") {
    size_t length = pb_text_fitting(rest, PAGE_COLUMNS - indent);
    const char *space = rest[length] ? memrchr(rest, ' ', length + 1) : NULL;
    if (space) length = (size_t)(space - rest);
    fprintf(out, "%-*s%.*s\n", indent, lead, (int)length, rest);
    rest += length + strspn(rest + length, " ");
  }
}

static int width_of(const char *cell) {
  if (!cell) return 0;
  int width = (int)strlen(cell);
  while (width > 0 && !cell[pb_text_fitting(cell, width - 1)]) width--;
  return width;
}

// `widths` starts at 0. Returns the whole grid's width.
static int measure(pb_grid_row *rows, int64_t count, int widths[PB_GRID_COLUMNS]) {
  int total = 0;
  for (int column = 0; column < PB_GRID_COLUMNS; column++) {
    for (int64_t i = 0; i < count; i++) {
      const int width = width_of(rows[i][column]);
      if (width > widths[column]) widths[column] = width;
    }
    if (widths[column] > 0) total += GAP + widths[column];
  }
  return total;
}

static void write_row(FILE *out, const pb_grid_row row, const int *widths, int labels) {
  int owed = 0;  // spaces wait for a cell to follow them, so that no line ends in one
  for (int column = 0; column < PB_GRID_COLUMNS; column++) {
    if (widths[column] == 0) continue;
    const char *cell = row[column] ? row[column] : "";
    const int spare = widths[column] - width_of(cell);
    const bool left = column < labels || column == PB_GRID_COLUMNS - 1;
    owed += GAP + (left ? 0 : spare);
    if (*cell) {
      fprintf(out, "%*s%s", owed, "", cell);
      owed = 0;
    }
    owed += left ? spare : 0;
  }
  fputc('\n', out);
}

void pb_write_grid(FILE *out, pb_grid_row *rows, int64_t count, int labels) {
  int widths[PB_GRID_COLUMNS] = {0};
  measure(rows, count, widths);
  for (int64_t i = 0; i < count; i++) write_row(out, rows[i], widths, labels);
}

bool pb_grid_fits(pb_grid_row *rows, int64_t count) {
  int widths[PB_GRID_COLUMNS] = {0};
  return measure(rows, count, widths) <= PAGE_COLUMNS;
}
