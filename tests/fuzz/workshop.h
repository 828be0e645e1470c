// A temporary folder with a small cohort, in which the fuzz targets and the faults' runs work.
#ifndef PB_TESTS_FUZZ_WORKSHOP_H
#define PB_TESTS_FUZZ_WORKSHOP_H

#include <stdlib.h>

#include "host/saved/parcel.h"
#include "kernels/base/status.h"

#define REQUIRE(condition) \
  ((condition) ? (void)0   \
               : (dprintf(2, "%s:%d: not so: %s\n", __FILE__, __LINE__, #condition), abort()))
#define COUNT(array) (sizeof(array) / sizeof *(array))

// Moves into the folder, which is removed when this process exits. It holds cohort.csv, and for
// each analysis the spec NAME.json.
void enter_workshop(void);
void remove_tree(const char *path);

// Between them, they fill every part of a shard and a checkpoint.
typedef struct analysis {
  const char *name;
  const char *spec;  // with ' for "
} analysis;
enum { ANALYSES = 8 };
extern const analysis analyses[ANALYSES];

// `settings` are names and values in turn, and end with NULL.
pb_options *options_of(const char *const *settings);
#define OPTIONS(...) options_of((const char *const[]){__VA_ARGS__, NULL})

void save(const char *path, const void *bytes, size_t size);

// These two end the bytes with a 0, and the caller frees them. A missing file's are NULL.
pb_bytes load(const char *path);
char *as_text(pb_bytes bytes);

#endif
