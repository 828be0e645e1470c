// What a shard's result file holds for `merge`: its ledger, and the rest of its result.
#ifndef PB_SAVED_SHARD_H
#define PB_SAVED_SHARD_H

#include "host/result/result.h"
#include "host/saved/parcel.h"

#define PB_SHARD "shard"  // the kind of parcel, and the dataset that holds it

// As pb_parcel_pack.
pb_bytes pb_shard_pack(const pb_result *result);

// Gathers shards into the result of a whole run, which then lacks only its conclusion.
typedef struct pb_gathering {
  pb_result *result;
  pb_options *options;  // the first shard's
  const char *first_path;
  const char *identity;
  const char **paths;  // [shards]: of those that have come
} pb_gathering;

// Set `result` to an empty one, and zero the rest. Afterwards, free `options`.
pb_status pb_gather_shard(pb_gathering *self, const char *path, pb_bytes bytes, pb_error *error);
pb_status pb_check_gathering(const pb_gathering *self, pb_error *error);

#endif
