// Paragraphs and tables for a terminal.
#ifndef PB_REPORT_TERMINAL_LAYOUT_H
#define PB_REPORT_TERMINAL_LAYOUT_H

#include <stdio.h>

#include "kernels/base/arena.h"

// Wraps `text` within 100 columns, hanging under `lead`. `text` may hold any bytes.
void pb_write_paragraph(FILE *out, pb_arena *arena, const char *lead, const char *text);

enum { PB_GRID_COLUMNS = 17 };

// Cells are printable UTF-8. A NULL one is blank, and a column that is all NULL takes no room.
typedef const char *pb_grid_row[PB_GRID_COLUMNS];

// The first `labels` columns and the last are set to the left, and the others to the right.
void pb_write_grid(FILE *out, pb_grid_row *rows, int64_t count, int labels);

// Whether the grid stays within 100 columns.
bool pb_grid_fits(pb_grid_row *rows, int64_t count);

#endif
