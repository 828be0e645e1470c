// The datasets of an HDF5 group, and the columns in them.
#ifndef PB_TABLE_HDF5_DATASET_H
#define PB_TABLE_HDF5_DATASET_H

#include "host/table/hdf5/cells.h"
#include "host/table/hdf5/library.h"
#include "host/table/levels.h"

#define PB_LINK_PROBLEM "is stored in another file; give --allow-links if you trust this one"

typedef struct pb_dataset {
  const char *link;  // from the table's location
  const char *name;
  const char *problem;
  int rank;
  int64_t extent[2];  // the second is 1 for a vector
  int patient_axis;
  bool from_matlab;
  bool from_pandas;
  bool from_anndata;
  bool is_sparse;       // it is a group of three arrays
  int compressed_axis;  // of such a one: the axis that `indptr` runs along
  bool checked;         // its storage is known to be whole

  // What a data frame keeps beside the dataset, or NULL.
  const char **names;  // [name_count]
  int64_t name_count;
  const char **categories;  // [category_count]: what the codes from 0 stand for
  int64_t category_count;
  const char *mask_link;
  const int8_t *mask;  // [rows], from the first scan on: not 0 where a cell is missing
} pb_dataset;

// What a stored integer stands for: a level's code, 0 or 1, or NaN.
typedef struct pb_meaning {
  double stored;
  double value;
} pb_meaning;

int pb_compare_meanings(const void *a, const void *b);  // by what is stored

// A column's source.
typedef struct pb_field {
  pb_dataset *dataset;
  int64_t position;  // along the axis that is not the patients'
  int member;        // of a compound type, or -1
  int64_t offset;    // of that member, in bytes
  pb_cell_type type;
  double missing;              // a stored value that means missing, or NaN
  const pb_meaning *meanings;  // [meaning_count], ascending; NULL for plain numbers
  int64_t meaning_count;
  bool hashed;                   // it holds identifiers already
  struct pb_field *identifiers;  // where `convert` put the column's, or NULL
} pb_field;

typedef struct pb_hdf5_table {
  hid_t file;
  hid_t location;
  bool converted;  // Paribus wrote it
} pb_hdf5_table;

// Adds the columns of a dataset whose patient axis is known, or one that carries its problem.
pb_status pb_hdf5_add_columns(pb_table *table, pb_dataset *dataset, hid_t handle, pb_error *error);

pb_cell_type pb_hdf5_number_type(hid_t type);
double pb_hdf5_missing_marker(hid_t handle, pb_cell_kind kind, pb_arena *arena);  // or NaN

// Whether a dataset keeps its values in other files. It opens none of them.
bool pb_hdf5_leaves_file(hid_t handle);

// Why the values that HDF5 would return are not all the user's, or NULL if they are.
const char *pb_hdf5_storage_problem(hid_t handle, bool allow_links, pb_arena *arena);

// Why HDF5 cannot undo a dataset's filters, or NULL. It teaches the library LZF where that is
// needed.
const char *pb_hdf5_filter_problem(hid_t creation, pb_arena *arena);

// Whether every chunk of a chunked dataset was written; `*written` is how many were.
bool pb_hdf5_has_every_chunk(hid_t handle, int64_t *written);

// ---- Sparse blocks ----

bool pb_hdf5_is_sparse(pb_table *table, hid_t handle);
void pb_hdf5_describe_sparse(pb_table *table, hid_t handle, pb_dataset *dataset);
pb_status pb_hdf5_add_sparse(pb_table *table, const pb_dataset *dataset, pb_error *error);

// ---- Data frames ----

// A dataset of words in a group, or NULL.
const char **pb_frames_words(pb_table *table, hid_t group, const char *name, int64_t *count);

// The data frame `name` of a group, or an invalid handle.
hid_t pb_frames_open(pb_table *table, hid_t group, const char *name);

// Names the columns of AnnData's X by the index of `var`.
void pb_frames_name_matrix(pb_table *table, hid_t var, pb_dataset *matrix);

// Refuses a group whose datasets are not columns.
pb_status pb_frames_check(pb_table *table, hid_t group, bool *from_pandas, pb_error *error);

// Whether a dataset of a pandas group holds columns; if so, it gets their names.
bool pb_frames_name_block(pb_table *table, hid_t group, hid_t handle, pb_dataset *dataset);

void pb_frames_find_categories(pb_table *table, hid_t handle, pb_dataset *dataset);

// Whether a group is one column, with categories or a mask. Entering makes `dataset` its values,
// and fails only for lack of memory.
bool pb_frames_is_column(pb_table *table, hid_t group);
bool pb_frames_enter_column(pb_table *table, hid_t group, pb_dataset *dataset);

// The dataset's problem, or NULL.
const char *pb_frames_read_mask(pb_table *table, pb_dataset *dataset);

#endif
