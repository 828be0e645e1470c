// What a whole sparse block is like, for `inspect` and `convert`.
#ifndef PB_TABLE_SPARSE_CENSUS_H
#define PB_TABLE_SPARSE_CENSUS_H

#include "host/table/source.h"
#include "host/table/sparse.h"

typedef struct pb_sparse_census {
  pb_summary values;      // of its non-zeros
  int64_t entries;        // those, and the missing cells
  int64_t *block_starts;  // [blocks + 1], in the table's arena: the entries in earlier rows
} pb_sparse_census;

pb_status pb_sparse_take_census(pb_table *table, pb_sparse *block, pb_sparse_census *census,
                                pb_error *error);

#endif
