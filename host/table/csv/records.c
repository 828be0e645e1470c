#include "host/table/csv/records.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "host/table/csv/number.h"
#include "host/table/text.h"

pb_records pb_records_of(pb_view view, char separator) {
  return (pb_records){view.text,
                      view.text + view.size,
                      separator,
                      {view.text, 0},
                      .fault = memchr(view.text, '\0', view.size) ? PB_ZERO_BYTE : PB_NO_FAULT};
}

void pb_records_free(pb_records *records) {
  free(records->cells);
  free(records->unquoted);
  records->cells = NULL;
  records->unquoted = NULL;
}

static bool ends_line(char byte) {
  return byte == '\n' || byte == '\r';
}

// A bit for each separator, quote and line end in PB_VIEW_PADDING bytes.
static inline uint64_t marks_at(const char *at, char separator) {
  typedef char bytes __attribute__((vector_size(16)));
  typedef uint64_t words __attribute__((vector_size(16)));
  _Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the first byte is the lowest");
  const uint64_t gather = 0x0102040810204080;  // brings each byte's lowest bit to the top byte
  uint64_t marks = 0;
#pragma GCC unroll 4
  for (int i = 0; i < PB_VIEW_PADDING; i += (int)sizeof(bytes)) {
    bytes next;
    memcpy(&next, at + i, sizeof next);
    const words found =
        (words)(((next == separator) | (next == '"') | (next == '\n') | (next == '\r')) & 1);
    marks |= (found[0] * gather >> 56 | found[1] * gather >> 56 << 8) << i;
  }
  return marks;
}

// Taking marks from a word of bits spares each cell a loop, and a wait for the cell before it.
static inline const char *next_mark(pb_marks *marks, char separator) {
  while (!marks->bits) {
    marks->bits = marks_at(marks->end, separator);
    marks->end += PB_VIEW_PADDING;
  }
  const char *mark = marks->end - PB_VIEW_PADDING + __builtin_ctzll(marks->bits);
  marks->bits &= marks->bits - 1;
  return mark;
}

static inline pb_cell trimmed(const char *text, const char *end) {
  pb_cell cell = {text, end - text};
  if (text < end && ((signed char)*text <= ' ' || (signed char)end[-1] <= ' '))
    cell.text = pb_trim(text, &cell.size);
  return cell;
}

static pb_cell undouble(pb_records *records, pb_cell cell) {
  if (!records->unquoted) records->unquoted = calloc(records->end - cell.text + PB_CELL_PADDING, 1);
  if (!records->unquoted) {
    records->fault = PB_NO_MEMORY;
    return cell;
  }
  char *copy = records->unquoted + records->unquoted_size;
  size_t size = 0;
  for (size_t i = 0; i < cell.size; i += 1 + (cell.text[i] == '"')) copy[size++] = cell.text[i];
  records->unquoted_size += (int64_t)size;
  return (pb_cell){copy, size};
}

// From an opening quote to the mark that ends its cell. `*cell` is what came before the quote.
static const char *take_quoted(pb_records *records, const char *open, pb_cell *cell) {
  const char separator = records->separator;
  const char *close = next_mark(&records->marks, separator);
  bool doubled = false;
  int64_t lines = 0;
  for (; close < records->end && (*close != '"' || close[1] == '"');
       close = next_mark(&records->marks, separator)) {
    lines += *close == '\n';
    doubled |= *close == '"';
    if (*close == '"') next_mark(&records->marks, separator);
  }
  const char *mark = close < records->end ? next_mark(&records->marks, separator) : open;
  if (cell->size > 0 || *mark == '"' || trimmed(close + 1, mark).size > 0) {
    records->fault = PB_STRAY_QUOTE;
    return open;
  }
  records->lines += lines;
  *cell = trimmed(open + 1, close);
  if (doubled) *cell = undouble(records, *cell);
  return mark;
}

static bool grow(pb_records *records) {
  const int64_t capacity = pb_max(256, 2 * records->capacity);
  pb_cell *cells = realloc(records->cells, capacity * sizeof *cells);
  if (!cells) {
    records->fault = PB_NO_MEMORY;
    return false;
  }
  records->cells = cells;
  records->capacity = capacity;
  return true;
}

// Fills `cells` from `count` on, up to the end of the line, a quote, or the end of the room.
// The last cell's mark is returned. It is the inner loop, so all that it needs is in registers.
static inline const char *take_plain(pb_records *records, const char *at) {
  const char separator = records->separator;
  pb_marks marks = records->marks;
  pb_cell *cell = records->cells + records->count;
  const pb_cell *end = records->cells + records->capacity;
  const char *mark = NULL;
  do {
    mark = next_mark(&marks, separator);
    *cell++ = trimmed(at, mark);
    at = mark + 1;
  } while (*mark == separator && cell < end);
  records->marks = marks;
  records->count = cell - records->cells;
  return mark;
}

// Whether the record has any text.
static bool split(pb_records *records) {
  records->line = records->lines;
  records->count = 0;
  const char *mark = NULL;
  do {
    if (records->count == records->capacity && !grow(records)) return false;
    mark = take_plain(records, mark ? mark + 1 : records->at);
    if (*mark == '"') mark = take_quoted(records, mark, &records->cells[records->count - 1]);
    records->count = pb_min(records->count, PB_MAX_COLUMNS + 1);
  } while (*mark == records->separator);
  if (records->fault) return false;
  if (mark[0] == '\r' && mark[1] == '\n') mark = next_mark(&records->marks, records->separator);
  records->at = mark + 1;
  records->lines++;
  for (int64_t i = 0; i < records->count; i++) {
    if (records->cells[i].size > 0) return true;
  }
  return false;
}

bool pb_records_next(pb_records *records) {
  while (!records->fault && records->at < records->end) {
    if (split(records)) return true;
  }
  return false;
}

// Stray quotes are refused, so up to the first of them an even count means outside a cell.
int64_t pb_records_cut(pb_view view, int64_t least) {
  if (least >= view.size) return 0;
  unsigned char quoted = 0;
  for (int64_t i = 0; i < least; i++) quoted ^= view.text[i] == '"';
  for (int64_t i = least; i + 1 < view.size; i++) {
    quoted ^= view.text[i] == '"';
    if (!quoted && ends_line(view.text[i]))
      return i + 1 + (view.text[i] == '\r' && view.text[i + 1] == '\n');
  }
  return 0;
}

pb_status pb_fail_records(const pb_table *table, pb_fault fault, int64_t line, int64_t cell,
                          pb_error *error) {
  switch (fault) {
    case PB_STRAY_QUOTE:
      return PB_FAIL(error, PB_BAD_INPUT,
                     "%s: line %" PRId64 ", cell %" PRId64
                     " has a stray or unclosed quotation mark; put the whole cell in quotes "
                     "and double those inside it, or check --separator",
                     table->path, line, cell);
    case PB_ZERO_BYTE:
      return PB_FAIL(
          error, PB_BAD_INPUT,
          "%s is not CSV text, as it holds zero bytes, nor an HDF5, SAS, Stata or SPSS file. For "
          "UTF-16 text, give "
          "--encoding utf-16; unpack an archive; save a spreadsheet as CSV",
          table->path);
    case PB_LONG_LINE:
      return PB_FAIL(error, PB_BAD_INPUT,
                     "%s: line %" PRId64
                     " is longer than the limit, which is 64 MB or an eighth of --memory",
                     table->path, line);
    default:
      return PB_OUT_OF_MEMORY(error);
  }
}
