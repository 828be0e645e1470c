// The format of checkpoints and shards: the line "paribus KIND VERSION", a line of JSON, the tables
// that it lists as little-endian doubles, and the XXH128 of all that.
#ifndef PB_SAVED_PARCEL_H
#define PB_SAVED_PARCEL_H

#include <jansson.h>

#include "host/result/ledger.h"

enum { PB_PARCEL_FORMAT = 1 };

// Each line of a table starts with a number that is not 0; other lines are not stored.
enum { PB_PARCEL_LEDGER, PB_PARCEL_FITS, PB_PARCEL_PAUSED, PB_PARCEL_TABLES };

typedef struct pb_parcel {
  json_t *header;
  pb_lines tables[PB_PARCEL_TABLES];
} pb_parcel;

typedef struct pb_bytes {
  char *data;
  size_t size;
} pb_bytes;

// What the replicates of a run depend on. NULL when out of memory.
json_t *pb_parcel_header(const pb_options *options, const char *data, const char *input_hash);

// The caller frees `data`, which is NULL when out of memory.
pb_bytes pb_parcel_pack(const char *kind, const pb_parcel *parcel);

// Whether the first bytes of a file could be those of a parcel of that kind.
bool pb_parcel_is(const char *kind, pb_bytes start);

// The tables go into `arena`, and the caller frees `*options` and releases the header, also after a
// failure. `options` are the stored run's, resolved.
pb_status pb_parcel_unpack(const char *kind, const char *path, pb_bytes bytes, pb_arena *arena,
                           pb_parcel *parcel, pb_options **options, pb_error *error);

static inline const char *pb_parcel_text(const pb_parcel *parcel, const char *key) {
  const char *text = json_string_value(json_object_get(parcel->header, key));
  return text ? text : "";
}

pb_status pb_fail_damaged(const char *kind, const char *path, pb_error *error);

#endif
