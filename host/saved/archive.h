// All of a result that does not depend on its replicates, as JSON that gives back the same bits.
#ifndef PB_SAVED_ARCHIVE_H
#define PB_SAVED_ARCHIVE_H

#include <jansson.h>

#include "host/result/result.h"

// NULL when out of memory.
json_t *pb_archive(const pb_result *result);

// Fills an empty result, but for its options and ledger. False if `archive` lacks something, or
// the result's arena has failed.
bool pb_restore(json_t *archive, pb_result *result);

#endif
