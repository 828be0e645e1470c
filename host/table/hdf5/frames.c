// Data frames as pandas and AnnData lay them out. Pickled parts are never decoded.
#include <string.h>

#include "host/table/hdf5/dataset.h"

static bool says(pb_table *table, hid_t object, const char *attribute, const char *word) {
  const char *value = pb_hdf5_string(object, attribute, &table->arena);
  return value && strstr(value, word);
}

// A dataset beside another, or an invalid handle. It must be in the file itself.
static hid_t open_inside(pb_table *table, hid_t group, const char *name) {
  bool refused = false;
  const hid_t handle = pb_hdf5_open_object(group, name, false, &refused);
  const hid_t creation = H5Dget_create_plist(handle);
  const bool readable = creation >= 0 && !pb_hdf5_storage_problem(handle, false, &table->arena) &&
                        !pb_hdf5_filter_problem(creation, &table->arena);
  pb_hdf5_release(creation);
  if (readable) return handle;
  pb_hdf5_release(handle);
  return H5I_INVALID_HID;
}

// Releases `handle`.
static const char **words_in(pb_table *table, hid_t handle, int64_t *count) {
  const char **words = handle < 0 ? NULL : pb_hdf5_words(handle, &table->arena, count);
  pb_hdf5_release(handle);
  return words;
}

const char **pb_frames_words(pb_table *table, hid_t group, const char *name, int64_t *count) {
  return words_in(table, open_inside(table, group, name), count);
}

// ---- pandas ----

pb_status pb_frames_check(pb_table *table, hid_t group, bool *from_pandas, pb_error *error) {
  const char *layout = pb_hdf5_string(group, "pandas_type", &table->arena);
  *from_pandas = layout != NULL;
  if (layout && (strcmp(layout, "frame") != 0 || !says(table, group, "axis0_variety", "regular"))) {
    return PB_FAIL(error, PB_BAD_INPUT,
                   "%s holds a pandas table whose column names are pickled or nested, or a series; "
                   "save a plain data frame with to_csv, or to_hdf(format='fixed')",
                   table->path);
  }
  if (H5Aexists(group, "MATLAB_sparse") > 0) {
    return PB_FAIL(
        error, PB_BAD_INPUT,
        "%s: that group is a sparse matrix of MATLAB's; store it dense, or as AnnData does",
        table->path);
  }
  return PB_OK;
}

bool pb_frames_name_block(pb_table *table, hid_t group, hid_t handle, pb_dataset *dataset) {
  const char *suffix = strrchr(dataset->link, '_');
  if (!suffix || strcmp(suffix, "_values") != 0) return false;
  char items[64];
  snprintf(items, sizeof items, "%.*s_items", (int)(suffix - dataset->link), dataset->link);
  dataset->names = pb_frames_words(table, group, items, &dataset->name_count);
  dataset->from_pandas = true;
  if (!dataset->names) {
    dataset->problem =
        "has column names that are pickled, or compressed with Blosc or the like; save the data "
        "frame again with text names and complib='zlib'";
  } else if (says(table, handle, "PSEUDOATOM", "object")) {
    dataset->problem =
        "was pickled by pandas, as text and objects are; make it numbers, or save the data frame "
        "with to_csv";
  }
  return true;
}

// ---- AnnData ----

static const char *const unnamed =
    "has categories that cannot be read as text or numbers; store it as text";

hid_t pb_frames_open(pb_table *table, hid_t group, const char *name) {
  bool refused = false;
  const hid_t frame = pb_hdf5_open_object(group, name, false, &refused);
  if (H5Iget_type(frame) == H5I_GROUP && says(table, frame, "encoding-type", "dataframe"))
    return frame;
  pb_hdf5_release(frame);
  return H5I_INVALID_HID;
}

// AnnData numbers the columns that nobody has named.
static bool count_from_zero(const char **names, int64_t count) {
  char number[24];
  for (int64_t j = 0; j < count; j++) {
    snprintf(number, sizeof number, "%lld", (long long)j);
    if (strcmp(names[j], number) != 0) return false;
  }
  return true;
}

void pb_frames_name_matrix(pb_table *table, hid_t var, pb_dataset *matrix) {
  const char *index = pb_hdf5_string(var, "_index", &table->arena);
  const char *nullable = index ? pb_arena_print(&table->arena, "%s/values", index) : NULL;
  if (!nullable || matrix->problem) return;
  int64_t count = 0;
  const char **names = pb_frames_words(table, var, index, &count);
  if (!names) names = pb_frames_words(table, var, nullable, &count);
  if (!names || count_from_zero(names, count)) return;
  matrix->names = names;
  matrix->name_count = count;
}

void pb_frames_find_categories(pb_table *table, hid_t handle, pb_dataset *dataset) {
  if (H5Aexists(handle, "categories") <= 0) return;
  const hid_t attribute = H5Aopen(handle, "categories", H5P_DEFAULT);
  const hid_t type = H5Aget_type(attribute);
  hobj_ref_t reference = 0;
  if (H5Tget_class(type) == H5T_REFERENCE) {
    const bool found = H5Aget_storage_size(attribute) == sizeof reference &&
                       H5Aread(attribute, H5T_STD_REF_OBJ, &reference) >= 0;
    const hid_t target =
        found ? H5Rdereference2(handle, H5P_DEFAULT, H5R_OBJECT, &reference) : H5I_INVALID_HID;
    dataset->categories = pb_frames_words(table, target, ".", &dataset->category_count);
    if (!dataset->categories) dataset->problem = unnamed;
    pb_hdf5_release(target);
  }
  pb_hdf5_release(type);
  pb_hdf5_release(attribute);
}

bool pb_frames_is_column(pb_table *table, hid_t group) {
  return says(table, group, "encoding-type", "categorical") ||
         says(table, group, "encoding-type", "nullable-");
}

bool pb_frames_enter_column(pb_table *table, hid_t group, pb_dataset *dataset) {
  const bool categorical = says(table, group, "encoding-type", "categorical");
  if (categorical) {
    dataset->categories = pb_frames_words(table, group, "categories", &dataset->category_count);
    if (!dataset->categories) dataset->problem = unnamed;
  } else {
    dataset->mask_link = pb_arena_print(&table->arena, "%s/mask", dataset->link);
  }
  const char *link =
      pb_arena_print(&table->arena, "%s/%s", dataset->link, categorical ? "codes" : "values");
  if (link) dataset->link = link;
  return link != NULL;
}

const char *pb_frames_read_mask(pb_table *table, pb_dataset *dataset) {
  const hid_t handle =
      open_inside(table, ((const pb_hdf5_table *)table->state)->location, dataset->mask_link);
  const bool fits = table->memory_held + table->rows <= table->memory_allowed / 2;
  int8_t *mask = fits && pb_hdf5_element_count(handle) == table->rows
                     ? PB_NEW(&table->arena, int8_t, table->rows)
                     : NULL;
  if (mask && H5Dread(handle, H5T_NATIVE_INT8, H5S_ALL, H5S_ALL, H5P_DEFAULT, mask) >= 0) {
    dataset->mask = mask;
    table->memory_held += table->rows;
  }
  pb_hdf5_release(handle);
  return dataset->mask ? NULL
                       : "has a mask of missing values that is damaged or too large for --memory; "
                         "store it as floats with NaN";
}
