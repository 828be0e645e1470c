// SAS, Stata and SPSS files, which ReadStat parses row by row.
#ifndef PB_TABLE_PACKAGES_FILE_H
#define PB_TABLE_PACKAGES_FILE_H

#include <readstat.h>

#include "host/table/source.h"

enum { PB_SHOWN_LABELS = 6 };

typedef struct pb_label {
  const char *set;
  double value;
  const char *text;
} pb_label;

// An entry's source. Entries are in the file's order, one for each variable.
typedef struct pb_package_variable {
  bool is_string;
  const char *set;         // of labels, or NULL
  const pb_label *labels;  // [label_count], by value
  int64_t label_count;
  const pb_label *seen[PB_SHOWN_LABELS + 1];  // the first that rows have
  int seen_count;
  bool has_unlabelled;
  pb_summary summary;
} pb_package_variable;

typedef struct pb_package_file {
  pb_package package;
  pb_label *labels;  // [label_count], by set and value once they are bound
  int64_t label_count;
  int64_t label_capacity;
  int64_t cells_passed;
  pb_status stopped;
  pb_error why_stopped;
} pb_package_file;

static inline bool pb_is_sas(pb_package package) {
  return package == PB_SAS || package == PB_SAS_TRANSPORT;
}

// Gives `context` to the handlers. No `rows` means all of them. A handler aborts only for lack of
// memory, or through pb_package_go_on.
pb_status pb_package_parse(const pb_table *table, readstat_callbacks_t handlers, void *context,
                           int64_t first_row, int64_t rows, pb_error *error);

// What a handler of values returns. Now and then it asks whether to stop.
int pb_package_go_on(pb_table *table);

// NaN for every kind of missing value.
double pb_package_number(readstat_value_t value, readstat_variable_t *variable);

// The functions of pb_format.
pb_status pb_package_collect(pb_table *table, pb_entry *const *entries, int64_t count,
                             pb_error *error);
pb_status pb_package_load(pb_table *table, const pb_request *requests, int64_t count,
                          int64_t first_row, int64_t rows, pb_error *error);

// ---- SAS ----

// Adds the labels of the format catalogue that lies beside the file, if there is one.
pb_status pb_sas_read_catalogue(pb_table *table, pb_error *error);

// Refuses a transport file that ends within a row or that holds several tables, which ReadStat
// would read as rows. `*declared_rows` is set if the file counts them.
pb_status pb_sas_check_transport(pb_table *table, int64_t row_bytes, int64_t *declared_rows,
                                 pb_error *error);

static inline pb_status pb_fail_cut(const pb_table *table, pb_error *error) {
  return PB_FAIL(error, PB_BAD_INPUT, "%s is cut short; copy or write it again", table->path);
}

// ---- Value labels, in the order of use ----

const char *pb_labels_name(pb_table *table, const char *set);  // as sets are compared
int pb_labels_add(const char *set, readstat_value_t value, const char *text,
                  void *context);  // a table
void pb_labels_bind(pb_table *table);
void pb_labels_observe(pb_package_variable *variable, double value);
void pb_labels_decide(pb_table *table, pb_entry *entry);
const pb_label *pb_label_of(const pb_package_variable *variable, double value);  // or NULL

#endif
