// A CSV file is never held. One pass cuts it into pieces of whole records and learns what its
// columns are; later passes parse the pieces that cover the rows asked for.
#ifndef PB_TABLE_CSV_FILE_H
#define PB_TABLE_CSV_FILE_H

#include "host/table/csv/number.h"
#include "host/table/csv/records.h"

enum { PB_PIECE_BYTES = 1 << 17, PB_SHOWN_BYTES = 40 };

typedef struct pb_piece {
  int64_t offset;  // in the text
  int64_t size;
  int64_t first_row;
  int64_t first_line;
  uint64_t hash;  // tells if the file changes between passes
} pb_piece;

// The cells of one kind in a column, and the first of them.
typedef struct pb_sighting {
  int64_t count;
  int64_t piece;
  int64_t line;  // within the piece
  char text[PB_SHOWN_BYTES];
} pb_sighting;

typedef struct pb_tally {
  pb_summary numbers[PB_COMMA + 1];  // of the plain cells, and of the others with each mark
  bool inexact;                      // some cell has leading zeros, or too many digits
  bool has_prose;                    // some word is not a code such as A17
  bool has_unlettered;  // a word that is not a letter with digits after it, as V58.61 is
  pb_sighting seen[PB_SPELLINGS];
} pb_tally;

// An entry's source.
typedef struct pb_csv_column {
  int64_t position;  // in the record
  pb_spelling mark;  // PB_POINT or PB_COMMA
  pb_summary summary;
  const char *stray_word;  // the problem if its words turn out to be strays among numbers
  int64_t present;
  bool has_unlettered;  // as in its tally
} pb_csv_column;

typedef struct pb_csv {
  pb_stream *stream;
  char separator;
  const char **names;  // [width]
  int64_t width;
  int64_t least_width;  // without the empty names at the end
  int64_t header_line;
  int64_t batch_bytes;  // how much text the threads parse at once
  pb_piece *pieces;     // [piece_count + 1]; the last is empty, and starts where the rows end
  int64_t piece_count;
} pb_csv;

// Sets the separator and the names. `*body` is where the rows start.
pb_status pb_csv_find_header(pb_table *table, pb_piece *body, pb_error *error);

// Sets the pieces and the number of rows. `tallies` is [threads][width], zeroed; the first gets the
// totals.
pb_status pb_csv_survey(pb_table *table, pb_piece body, pb_tally *tallies, int threads,
                        pb_error *error);

pb_status pb_csv_add_columns(pb_table *table, const pb_tally *tallies, pb_error *error);

// Gives a text column its problem if its levels show a few words, repeated among many numbers.
void pb_csv_check_levels(pb_entry *entry);

void pb_csv_take_as_codes(pb_entry *entry, bool always);

// The functions of pb_format.
pb_status pb_csv_collect(pb_table *table, pb_entry *const *entries, int64_t count, pb_error *error);
int64_t pb_csv_line_of(const pb_table *table, int64_t row);
pb_status pb_csv_load(pb_table *table, const pb_request *requests, int64_t count, int64_t first_row,
                      int64_t rows, pb_error *error);

static inline int64_t pb_longest_line(const pb_table *table) {
  return pb_min(INT64_C(1) << 26, table->memory_allowed / 8);
}

// A record may lack the header's unnamed last cells.
static inline pb_cell pb_cell_at(const pb_records *records, int64_t position) {
  static const char empty[PB_CELL_PADDING];
  return position < records->count ? records->cells[position] : (pb_cell){empty, 0};
}

#endif
