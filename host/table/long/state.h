// What the steps of converting a long table share.
#ifndef PB_TABLE_LONG_STATE_H
#define PB_TABLE_LONG_STATE_H

#include "host/table/long/long.h"

// An id is known by its hash, and by its number where it has one; else that is NaN.
typedef struct pb_id {
  double hash;
  double number;
} pb_id;

// Ids, numbered as they are added.
typedef struct pb_ids {
  int64_t count;
  pb_id *ids;
  uint32_t *slots;  // [mask + 1]: a hash table of 1 + an id's number
  uint64_t mask;
} pb_ids;

enum { PB_ROW_ID, PB_COVARIATE_ID, PB_VALUE, PB_LONG_COLUMNS };

struct pb_long_table {
  pb_arena arena;
  pb_table *patients;
  pb_table *table;
  int64_t columns[PB_LONG_COLUMNS];
  const char *row_id;  // the patients' column
  pb_ids rows;
  pb_ids covariates;
  int32_t *column_of;     // [covariates.count]: its place in the block
  const char **labels;    // [the block's columns]: each one's id, as text
  int64_t *block_starts;  // [blocks + 1]: the entries of earlier patients
};

// ---- ids.c ----

int64_t pb_ids_bytes(int64_t most);
pb_ids pb_ids_new(int64_t most, pb_arena *arena);  // check the arena afterwards
int64_t pb_ids_find(const pb_ids *ids, pb_id id);  // or -1
void pb_ids_add(pb_ids *ids, pb_id id);            // a new one

// An id of `column` as it was written, in `arena`.
const char *pb_id_label(const pb_column *column, pb_id id, pb_arena *arena);

// ---- lines.c ----

// The column called `name`, whatever its capitals and underscores; else -1.
int64_t pb_find_loosely(const pb_table *table, const char *name);

// See pb_format.
void pb_take_as_codes(pb_table *table, int64_t column, bool always);

typedef struct pb_long_line {
  int64_t row;
  pb_id ids[2];
  double value;
} pb_long_line;

// These show `take` each line in order, and refuse a missing id. The first has one or two
// `columns`: an id, and a value. The second reads the long table.
typedef pb_status pb_long_line_taker(void *context, const pb_long_line *line, pb_error *error);
pb_status pb_read_lines(pb_table *table, const int64_t *columns, int count,
                        pb_long_line_taker *take, void *context, pb_error *error);
pb_status pb_read_entries(const pb_long_table *self, pb_long_line_taker *take, void *context,
                          pb_error *error);

typedef struct pb_place {
  char text[64];
} pb_place;
pb_place pb_place_of(const pb_table *table, int64_t row);

// ---- names.c: orders the block's columns by id, and names them ----

pb_status pb_long_name_columns(pb_long_table *self, const char *output, pb_slot *slot,
                               pb_error *error);

// Opens a table beside the patients', which `output` must not replace.
pb_status pb_open_companion(const pb_table *patients, const char *path, const char *output,
                            pb_table **table, pb_error *error);

#endif
