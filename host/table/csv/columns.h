// Deciding what each column of a CSV file holds.
#ifndef PB_TABLE_CSV_COLUMNS_H
#define PB_TABLE_CSV_COLUMNS_H

#include "host/table/csv/records.h"

// Adds the columns under `header`, whose rows follow it. An entry's source is its [rows] doubles.
pb_status pb_csv_add_columns(pb_table *table, const pb_records *records, const pb_record *header,
                             pb_error *error);

#endif
