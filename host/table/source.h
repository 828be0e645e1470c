// What a file format gives to the table layer. Private to this folder.
#ifndef PB_TABLE_SOURCE_H
#define PB_TABLE_SOURCE_H

#include "host/table/summary.h"
#include "host/table/table.h"
#include "kernels/base/status.h"
#include "kernels/math/portable.h"

#define PB_MAX_ROWS INT64_C(4000000000)
enum { PB_MAX_COLUMNS = 1000000 };

typedef struct pb_entry {
  pb_column column;
  const char *problem;        // continues "column 'name' ..."; NULL if none is known
  bool identifies;            // the problem does not keep it from being read as identifiers
  bool is_key;                // the problem is that of a column of identifiers, not of a faulty one
  bool inexact;               // its numbers may not tell its identifiers apart
  const char *labels;         // what its numbers stand for, as a list for a person, or NULL
  bool announced;             // the user has been told of them
  const pb_summary *summary;  // if opening the file gave it
  struct pb_levels *strings;  // of text that is stored cell by cell, from its first scan on
  double *held[2];            // [rows] each, or NULL: its cells, and its identifiers
  void *source;               // the format's own description
} pb_entry;

// Where a format that is stored row by row puts one column of a range.
typedef struct pb_request {
  pb_entry *entry;
  bool identifier;
  double *cells;
} pb_request;

// The table layer checks every argument first. A function that has nothing to do may be NULL.
typedef struct pb_format {
  void (*close)(pb_table *table);
  // Gives each cell of these text columns to pb_collect_text.
  pb_status (*collect)(pb_table *table, pb_entry *const *entries, int64_t count, pb_error *error);
  int64_t (*line_of)(const pb_table *table, int64_t row);  // 0 if it cannot be found
  const struct pb_scanner *scanner;

  // For the scanner pb_buffered.
  pb_status (*load)(pb_table *table, const pb_request *requests, int64_t count, int64_t first_row,
                    int64_t rows, pb_error *error);
  bool seeks_slowly;

  // Before its first scan: makes a column of codes text, always or if some are not whole numbers.
  void (*take_as_codes)(pb_entry *entry, bool always);
} pb_format;

typedef struct pb_scanner {
  pb_status (*open)(pb_scan *scan, pb_error *error);
  void (*close)(pb_scan *scan);
  int64_t (*memory)(const pb_scan *scan, int64_t rows);
  pb_status (*prepare)(pb_scan *scan, int64_t first_row, int64_t rows, pb_error *error);
  pb_status (*read)(const pb_scan *scan, int64_t first_row, int64_t rows, double *cells,
                    int64_t stride, pb_error *error);
} pb_scanner;

extern const pb_scanner pb_buffered;

struct pb_table {
  pb_arena arena;
  const pb_options *options;
  int threads;
  int64_t memory_allowed;
  int64_t memory_held;
  const char *path;      // for messages
  const char *storage;   // the path to open, which differs for a pipe
  int spool;             // what came through a pipe, or -1
  const char *encoding;  // of the text that the format delivers; NULL for UTF-8
  const char *hint;      // what else to try when a name is not found, or NULL
  bool read_once;        // so keeping columns would gain nothing
  int64_t rows;
  pb_entry *entries;  // [count]
  int64_t count;
  int64_t capacity;
  const pb_format *format;
  void *state;
  struct pb_name *names;  // [name_room]: a hash table of its columns and blocks
  int64_t name_room;
};

// find.c. Once the table has all its columns. Check the arena afterwards.
void pb_table_index_names(pb_table *table);

struct pb_scan {
  pb_arena arena;
  pb_table *table;
  int64_t *columns;   // [count]: those that the format reads, which are in no sparse block
  bool *identifiers;  // [count]: which of them are read so
  int64_t count;
  int64_t first_prepared;
  int64_t end_prepared;
  int64_t chunks_loaded;
  struct pb_sparse_scan *sparse;  // NULL if it reads no sparse block
  void *state;
};

// An empty table, which `fill` gives its format and columns. It is NULL on failure.
// `fill` sets `format` first, so that a half-opened table can be closed.
typedef pb_status pb_table_filler(pb_table *table, void *context, pb_error *error);
pb_status pb_table_make(const char *name, const pb_options *options, pb_table_filler *fill,
                        void *context, pb_table **table, pb_error *error);

// `entry`'s strings live in the table's arena. A name that is not UTF-8 becomes its problem.
pb_status pb_table_add(pb_table *table, pb_entry entry, pb_error *error);

typedef enum pb_package { PB_STATA, PB_SPSS, PB_SAS, PB_SAS_TRANSPORT } pb_package;

pb_table_filler pb_arrow_open;  // its context is the stream
pb_status pb_csv_open(pb_table *table, pb_error *error);
pb_status pb_hdf5_open(pb_table *table, const char *group, pb_error *error);
pb_status pb_package_open(pb_table *table, pb_package package, pb_error *error);

static inline pb_status pb_fail_column(const pb_table *table, const char *name, const char *problem,
                                       pb_error *error) {
  if (!problem) return PB_OUT_OF_MEMORY(error);
  return PB_FAIL(error, PB_BAD_INPUT, "%s: column '%s' %s", table->path, name, problem);
}

static inline pb_status pb_fail_changed(const pb_table *table, pb_error *error) {
  return PB_FAIL(error, PB_BAD_INPUT, "%s changed while it was being read; run again", table->path);
}

static inline pb_status pb_fail_wide(const pb_table *table, pb_error *error) {
  return PB_FAIL(error, PB_BAD_INPUT, "%s has more than the limit of 1,000,000 columns",
                 table->path);
}

static inline pb_status pb_fail_long(const pb_table *table, pb_error *error) {
  return PB_FAIL(error, PB_BAD_INPUT, "%s has more than the limit of 4,000,000,000 rows",
                 table->path);
}

#endif
