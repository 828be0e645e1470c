// A CSV file as records of text cells.
#ifndef PB_TABLE_CSV_RECORDS_H
#define PB_TABLE_CSV_RECORDS_H

#include <string.h>

#include "host/table/source.h"

typedef struct pb_record {
  const char *cells;  // trimmed and terminated, one after another
  int64_t line;
  int32_t count;
  int32_t filled;  // cells that are not empty
} pb_record;

typedef struct pb_records {
  char *text;
  int64_t size;
  pb_record *records;  // [count], without the blank ones
  int64_t count;
  int64_t capacity;
  char separator;
} pb_records;

// The caller frees `records` whatever the status.
pb_status pb_records_read(pb_records *records, const pb_table *table, int file, pb_error *error);
void pb_records_free(pb_records *records);

// Refuses when the records and `more` bytes together pass the memory allowed.
pb_status pb_records_check_memory(const pb_records *records, const pb_table *table, int64_t more,
                                  pb_error *error);

static inline const char *pb_next_cell(const char *cell) {
  return cell + strlen(cell) + 1;
}

#endif
