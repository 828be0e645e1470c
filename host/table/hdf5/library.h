// Small conveniences over the HDF5 library.
#ifndef PB_TABLE_HDF5_LIBRARY_H
#define PB_TABLE_HDF5_LIBRARY_H

#include <hdf5.h>

#include "host/table/source.h"

// Runs a statement without HDF5 printing its error stack, and restores the caller's setting.
#define PB_QUIETLY(statement) \
  do {                        \
    H5E_BEGIN_TRY {           \
      statement;              \
    }                         \
    H5E_END_TRY;              \
  } while (0)

// The attributes that `convert` and `simulate` write.
#define PB_FORMAT_ATTRIBUTE "paribus_format"
#define PB_NAME_ATTRIBUTE "column_name"
#define PB_BLOCK_ATTRIBUTE "column_block"
#define PB_LEVELS_ATTRIBUTE "levels"
#define PB_FLAG_LABELS_ATTRIBUTE "flag_labels"
#define PB_IDENTIFIERS_ATTRIBUTE "identifiers"

// How a dataset of identifiers stands to its column's values: in their place, or just after them.
#define PB_INSTEAD "instead"
#define PB_BESIDE "beside"

// A file has the first version that can hold it, so that older programs read what they can. The
// second brought datasets of identifiers, and the third sparse blocks.
enum { PB_FIRST_FORMAT = 1, PB_IDENTIFIERS_FORMAT = 2, PB_FORMAT_VERSION = 3 };

enum { PB_MAX_STRING_BYTES = 1 << 16 };

// Closes any kind of handle, and ignores one that failed to open.
void pb_hdf5_release(hid_t handle);

// The innermost reason for the call that has just failed.
typedef struct pb_hdf5_cause {
  char text[256];
} pb_hdf5_cause;
pb_hdf5_cause pb_hdf5_last_cause(void);

// A file to be written takes the first's list, and ends with the second, which tells whether all of
// it was written.
hid_t pb_hdf5_write_access(void);
bool pb_hdf5_finish(hid_t file);

hid_t pb_hdf5_open_file(const char *path);

// Opens an object. Unless `allow_links`, a link to another file fails and sets `*refused`.
hid_t pb_hdf5_open_object(hid_t location, const char *name, bool allow_links, bool *refused);

// A file's name, in `arena`.
const char *pb_hdf5_file_name(hid_t object, pb_arena *arena);

// A string attribute as [*count] strings in `arena`; NULL if there is no such attribute.
const char **pb_hdf5_strings(hid_t object, const char *name, pb_arena *arena, int64_t *count);
const char *pb_hdf5_string(hid_t object, const char *name, pb_arena *arena);

// The same for a dataset of strings, or of numbers or booleans, which are spelt out.
const char **pb_hdf5_words(hid_t dataset, pb_arena *arena, int64_t *count);

// Of a dataset or an attribute.
int64_t pb_hdf5_element_count(hid_t object);

// A numeric attribute with one value; NaN if there is none.
double pb_hdf5_number(hid_t object, const char *name);

// A negative `count` makes a scalar.
bool pb_hdf5_set_attribute(hid_t object, const char *name, hid_t type, int64_t count,
                           const void *values);

// The text of element `index` in a buffer of the string type `type`, trimmed.
typedef struct pb_hdf5_text {
  bool variable;
  size_t size;  // of an element
} pb_hdf5_text;
pb_hdf5_text pb_hdf5_text_of(hid_t type);
const char *pb_hdf5_text_at(pb_hdf5_text text, const char *buffer, int64_t index, size_t *size);
void pb_hdf5_text_free(pb_hdf5_text text, char *buffer, int64_t count);

#endif
