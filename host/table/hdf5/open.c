// Finding the table in an HDF5 group: its datasets, and which of their axes counts patients.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "host/table/hdf5/scan.h"
#include "host/text/characters.h"

enum { LISTED_GROUPS = 8, DEEPEST_GROUP = 8 };

typedef struct catalog {
  pb_table *table;
  hid_t location;
  pb_dataset *datasets;  // [capacity], in the table's arena
  int64_t count;
  int64_t capacity;
  const char *groups;  // the first few subgroups, as a list
  const char *last_group;
  int group_count;
  bool from_pandas;
  const char *prefix;  // of the links that are being visited
} catalog;

// ---- Listing ----

static const char *matlab_problem(hid_t handle, const char *class) {
  if (strcmp(class, "char") != 0 && H5Aexists(handle, "MATLAB_object_decode") <= 0 &&
      H5Aexists(handle, "MATLAB_empty") <= 0) {
    return NULL;
  }
  return "is MATLAB text, an object or an empty array; save numeric arrays, or use writetable";
}

static const char *size_problem(uint64_t first, uint64_t second) {
  if (first > PB_MAX_ROWS || second > PB_MAX_ROWS)
    return "is longer than the limit of 4,000,000,000 rows";
  if (first > PB_MAX_COLUMNS && second > PB_MAX_COLUMNS)
    return "is wider than the limit of 1,000,000 columns";
  return first == 0 || second == 0 ? "is empty" : NULL;
}

// False for a dataset that is no column at all: a scalar.
static bool measure(pb_table *table, hid_t handle, pb_dataset *dataset) {
  if (!table->options->allow_links && pb_hdf5_leaves_file(handle)) {
    dataset->problem = PB_LINK_PROBLEM;
    return true;
  }
  hsize_t extent[H5S_MAX_RANK] = {1, 1};
  const hid_t space = H5Dget_space(handle);
  dataset->rank = H5Sget_simple_extent_dims(space, extent, NULL);
  pb_hdf5_release(space);
  const char *class = pb_hdf5_string(handle, "MATLAB_class", &table->arena);
  dataset->from_matlab = class != NULL;
  // Codes whose categories cannot be read have their problem already.
  if (!dataset->problem) dataset->problem = size_problem(extent[0], extent[1]);
  if (dataset->rank < 0 || dataset->rank > 2) {
    dataset->problem = "is neither a vector nor a matrix; reshape it to one row for each patient";
  } else if (class && !dataset->problem) {
    dataset->problem = matlab_problem(handle, class);
  }
  for (int axis = 0; axis < 2; axis++) dataset->extent[axis] = (int64_t)extent[axis];
  return dataset->rank != 0;
}

static void note_group(catalog *found, const char *name) {
  if (name[0] == '#' || strcmp(name, "__categories") == 0 || !pb_text_is_utf8(name) ||
      found->group_count++ >= LISTED_GROUPS)
    return;
  found->last_group = name;
  found->groups =
      pb_arena_print(&found->table->arena, "%s%s'%s'", found->groups ? found->groups : "",
                     found->groups ? ", " : "", name);
}

static const char *opening_problem(pb_table *table, bool refused) {
  if (refused) return PB_LINK_PROBLEM;
  return pb_arena_print(&table->arena,
                        "cannot be opened by HDF5 %s (%s); restore what it links to, or write it "
                        "again without libver=\"latest\"",
                        H5_PACKAGE_VERSION, pb_hdf5_last_cause().text);
}

static bool describe_dataset(const catalog *found, hid_t handle, pb_dataset *dataset) {
  pb_table *table = found->table;
  const char *name = pb_hdf5_string(handle, PB_NAME_ATTRIBUTE, &table->arena);
  if (name) dataset->name = name;
  if (!measure(table, handle, dataset)) return false;
  pb_frames_find_categories(table, handle, dataset);
  return !found->from_pandas || pb_frames_name_block(table, found->location, handle, dataset);
}

static void describe_sparse(pb_table *table, hid_t handle, pb_dataset *dataset) {
  const char *name = pb_hdf5_string(handle, PB_NAME_ATTRIBUTE, &table->arena);
  if (name) dataset->name = name;
  pb_hdf5_describe_sparse(table, handle, dataset);
  if (!dataset->problem) dataset->problem = size_problem(dataset->extent[0], dataset->extent[1]);
}

// Whether the link leads to columns, be they usable or not.
static bool follow(catalog *found, pb_dataset *dataset, bool entered) {
  pb_table *table = found->table;
  bool refused = false;
  const hid_t handle =
      pb_hdf5_open_object(found->location, dataset->link, table->options->allow_links, &refused);
  if (handle < 0) {
    dataset->problem = opening_problem(table, refused);
    return true;
  }
  bool is_column = H5Iget_type(handle) == H5I_DATASET && describe_dataset(found, handle, dataset);
  if (!entered && pb_hdf5_is_sparse(table, handle)) {
    describe_sparse(table, handle, dataset);
    is_column = true;
  } else if (H5Iget_type(handle) == H5I_GROUP && !entered) {
    is_column = pb_frames_is_column(table, handle) &&
                pb_frames_enter_column(table, handle, dataset) && follow(found, dataset, true);
    if (!is_column) note_group(found, dataset->link);
  }
  pb_hdf5_release(handle);
  return is_column;
}

static void note_link(catalog *found, const char *link) {
  pb_dataset dataset = {.link = pb_arena_print(&found->table->arena, "%s%s", found->prefix, link)};
  if (!dataset.link) return;
  const char *slash = strrchr(dataset.link, '/');
  dataset.name = slash ? slash + 1 : dataset.link;
  if (follow(found, &dataset, false) && found->count < found->capacity)
    found->datasets[found->count++] = dataset;
}

static herr_t visit_link(hid_t group, const char *link, const H5L_info_t *about, void *context) {
  (void)group, (void)about;
  const catalog *found = context;
  // The row labels of an AnnData file would be refused by every formula with a dot.
  if (!*found->prefix || strcmp(link, "_index") != 0) note_link(context, link);
  return 0;
}

// In the order of creation where the file recorded it, else by name.
static herr_t visit_links(catalog *found, hid_t group) {
  unsigned order = 0;
  const hid_t creation = H5Gget_create_plist(group);
  H5Pget_link_creation_order(creation, &order);
  pb_hdf5_release(creation);
  return H5Literate(group, order & H5P_CRT_ORDER_TRACKED ? H5_INDEX_CRT_ORDER : H5_INDEX_NAME,
                    H5_ITER_INC, NULL, visit_link, found);
}

static const char *slash_after(const char *name) {
  return name[strlen(name) - 1] == '/' ? "" : "/";
}

// Without a valid `group`, `name` is the one dataset.
static pb_status list(catalog *found, const char *name, hid_t group, pb_error *error) {
  const bool is_group = group >= 0;
  pb_table *table = found->table;
  H5G_info_t about = {.nlinks = 1};
  if (is_group) H5Gget_info(group, &about);
  if (about.nlinks > PB_MAX_COLUMNS) {
    return PB_FAIL(error, PB_BAD_INPUT, "%s has more than the limit of %d datasets", table->path,
                   PB_MAX_COLUMNS);
  }
  found->capacity = (int64_t)about.nlinks + 1;
  found->datasets = PB_NEW(&table->arena, pb_dataset, found->capacity);
  if (!found->datasets) return PB_OUT_OF_MEMORY(error);
  if (!is_group) {
    note_link(found, name);
  } else if (visit_links(found, group) < 0) {
    return PB_FAIL(error, PB_BAD_INPUT, "%s is damaged (%s); copy or write it again", table->path,
                   pb_hdf5_last_cause().text);
  }
  if (found->groups) {
    table->hint = pb_arena_print(&table->arena, "To read a group (%s), name it as in %s:%s%sNAME",
                                 found->groups, table->path, name, slash_after(name));
  }
  return table->arena.failed ? PB_OUT_OF_MEMORY(error) : PB_OK;
}

// AnnData's table is the columns of `obs`, and then X.
static pb_status list_anndata(catalog *found, const char *name, hid_t obs, hid_t var,
                              pb_error *error) {
  found->prefix = "obs/";
  PB_TRY(list(found, name, obs, error));
  found->table->hint = found->groups = NULL;
  found->group_count = 0;
  const int64_t columns = found->count;
  found->prefix = "";
  if (H5Lexists(found->location, "X", H5P_DEFAULT) > 0) note_link(found, "X");
  if (found->count == columns) return PB_OK;
  found->datasets[columns].from_anndata = true;
  pb_frames_name_matrix(found->table, var, &found->datasets[columns]);
  return PB_OK;
}

static pb_status list_group(catalog *found, const char *name, pb_error *error) {
  const hid_t obs = pb_frames_open(found->table, found->location, "obs");
  const hid_t var = pb_frames_open(found->table, found->location, "var");
  const pb_status status = obs >= 0 && var >= 0 ? list_anndata(found, name, obs, var, error)
                                                : list(found, name, found->location, error);
  pb_hdf5_release(obs);
  pb_hdf5_release(var);
  return status;
}

// ---- The number of patients ----

// The axis that would count patients if nothing else told.
static int usual_axis(const pb_table *table, const pb_dataset *dataset) {
  if (dataset->from_pandas || dataset->from_anndata) return 0;
  if (dataset->extent[0] == 1 || dataset->extent[1] == 1) return dataset->extent[1] > 1;
  const char *given = table->options->patients_in;
  return given ? strcmp(given, "columns") == 0 : dataset->from_matlab;
}

static int compare_lengths(const void *a, const void *b) {
  return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

// The length with the most votes: two for a dataset's usual axis and one for a matrix's other.
static pb_status count_patients(const catalog *found, pb_error *error) {
  int64_t *votes = calloc(3 * found->count + 1, sizeof *votes);
  if (!votes) return PB_OUT_OF_MEMORY(error);
  int64_t count = 0;
  for (const pb_dataset *each = found->datasets; each < found->datasets + found->count; each++) {
    if (each->problem) continue;
    const int axis = usual_axis(found->table, each);
    votes[count++] = each->extent[axis];
    // Single values are often settings kept beside the data.
    if (each->extent[axis] > 1) votes[count++] = each->extent[axis];
    if (each->extent[1 - axis] > 1) votes[count++] = each->extent[1 - axis];
  }
  qsort(votes, count, sizeof *votes, compare_lengths);
  for (int64_t i = 0, run = 0, best = 0; i < count; i++) {
    run = i > 0 && votes[i] > 1 && votes[i] == votes[i - 1] ? run + 1 : 1;
    if (run < best) continue;
    best = run;
    found->table->rows = votes[i];
  }
  free(votes);
  if (count > 0) return PB_OK;
  const pb_dataset *first = found->datasets;
  return pb_fail_column(
      found->table,
      first->name_count > 0 && first->names && !first->is_sparse ? *first->names : first->name,
      first->problem, error);
}

static const char *orient(pb_table *table, pb_dataset *dataset) {
  const int64_t *extent = dataset->extent;
  const int usual = usual_axis(table, dataset);
  dataset->patient_axis = extent[usual] == table->rows ? usual : 1 - usual;
  if (extent[dataset->patient_axis] != table->rows) {
    return pb_arena_print(&table->arena,
                          "has length %" PRId64 ", but other columns have %" PRId64
                          " rows; store one value for each patient, or move it to another group",
                          extent[usual], table->rows);
  }
  if (extent[1 - dataset->patient_axis] > PB_MAX_COLUMNS) {
    return "is wider than the limit of 1,000,000 columns";
  }
  if (extent[0] == extent[1] && extent[0] > 1 && !dataset->from_pandas && !dataset->from_anndata &&
      !table->options->patients_in) {
    return "is a square matrix; give --patients-in rows or --patients-in columns";
  }
  return NULL;
}

static pb_status add_datasets(const catalog *found, pb_error *error) {
  for (pb_dataset *each = found->datasets; each < found->datasets + found->count; each++) {
    if (!each->problem) each->problem = orient(found->table, each);
    if (each->is_sparse) {
      PB_TRY(pb_hdf5_add_sparse(found->table, each, error));
      continue;
    }
    const hid_t handle =
        each->problem ? H5I_INVALID_HID : H5Dopen2(found->location, each->link, H5P_DEFAULT);
    const pb_status status = pb_hdf5_add_columns(found->table, each, handle, error);
    pb_hdf5_release(handle);
    PB_TRY(status);
  }
  return PB_OK;
}

// ---- The file ----

// A group that holds nothing but one group stands for it, as pandas' key and MATLAB's struct do.
static pb_status open_location(pb_table *table, const char *name, int depth, pb_error *error) {
  pb_hdf5_table *state = table->state;
  bool refused = false;
  pb_hdf5_release(state->location);
  state->location = pb_hdf5_open_object(state->file, name, table->options->allow_links, &refused);
  if (state->location < 0) {
    return PB_FAIL(error, PB_BAD_INPUT, "%s: '%s' %s", table->path, name,
                   refused ? PB_LINK_PROBLEM : "is not a group or dataset in it");
  }
  catalog found = {.table = table, .prefix = ""};
  PB_TRY(pb_frames_check(table, state->location, &found.from_pandas, error));
  const bool is_group = H5Iget_type(state->location) == H5I_GROUP &&
                        !pb_frames_is_column(table, state->location) &&
                        !pb_hdf5_is_sparse(table, state->location);
  if (!is_group) {
    pb_hdf5_release(state->location);
    state->location = H5Gopen2(state->file, "/", H5P_DEFAULT);
  }
  found.location = state->location;
  PB_TRY(is_group ? list_group(&found, name, error) : list(&found, name, H5I_INVALID_HID, error));
  if (found.count > 0) {
    PB_TRY(count_patients(&found, error));
    return add_datasets(&found, error);
  }
  if (found.group_count != 1 || depth == DEEPEST_GROUP) {
    return PB_FAIL(error, PB_BAD_INPUT, "%s has no vectors or matrices in '%s'%s%s", table->path,
                   name, found.groups ? ". " : "", found.groups ? table->hint : "");
  }
  table->hint = NULL;
  const char *inner =
      pb_arena_print(&table->arena, "%s%s%s", name, slash_after(name), found.last_group);
  return inner ? open_location(table, inner, depth + 1, error) : PB_OUT_OF_MEMORY(error);
}

static pb_status open_table(pb_table *table, pb_hdf5_table *state, const char *name,
                            pb_error *error) {
  state->file = pb_hdf5_open_file(table->path);
  if (state->file < 0) {
    return PB_FAIL(error, PB_BAD_INPUT,
                   "%s is cut short, damaged or still being written (%s); copy or write it again",
                   table->path, pb_hdf5_last_cause().text);
  }
  const double version = pb_hdf5_number(state->file, PB_FORMAT_ATTRIBUTE);
  state->converted = !isnan(version);
  // A converted file is UTF-8, whatever its original was.
  table->encoding = state->converted ? NULL : table->options->encoding;
  if (version > PB_FORMAT_VERSION) {
    return PB_FAIL(error, PB_BAD_INPUT,
                   "%s has format %g, from a newer Paribus; upgrade, or convert the original again",
                   table->path, version);
  }
  return open_location(table, name, 0, error);
}

static void close_table(pb_table *table) {
  const pb_hdf5_table *state = table->state;
  PB_QUIETLY(pb_hdf5_release(state->location); pb_hdf5_release(state->file));
}

pb_status pb_hdf5_open(pb_table *table, const char *group, pb_error *error) {
  static const pb_format format = {close_table, pb_hdf5_collect, .scanner = &pb_hdf5_scanner};
  hbool_t takes_turns = false;
  H5is_library_threadsafe(&takes_turns);
  if (!takes_turns && table->options->member && table->options->member->in_process > 1) {
    return PB_FAIL(error, PB_NO_RESOURCE,
                   "several GPUs in one process need a thread-safe HDF5, which this one is not; "
                   "run paribus-mpi with a rank for each GPU");
  }
  table->state = PB_NEW(&table->arena, pb_hdf5_table, 1);
  if (!table->state) return PB_OUT_OF_MEMORY(error);
  table->format = &format;
  pb_status status = PB_OK;
  PB_QUIETLY(status = open_table(table, table->state, group, error));
  return status;
}
