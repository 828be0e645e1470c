// Sparse blocks as AnnData writes them: a group with `data`, `indices` and `indptr`.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "host/table/hdf5/scan.h"
#include "host/table/sparse/compressed.h"

// Our threads decompress chunks up to this size. A larger one waits in the library's cache.
enum { LARGEST_OWN_CHUNK = 1 << 22 };

// Each array is read as a vector of patients would be.
typedef struct array {
  pb_dataset dataset;
  pb_field field;
  pb_pick pick;
  pb_scan_part part;
} array;

typedef struct group {
  const char *link;
  pb_scan owner;  // of the arrays' parts
  array arrays[PB_ARRAYS];
} group;

// ---- Opening the arrays ----

static const char *describe(pb_table *table, hid_t handle, array *a, bool *is_logical) {
  const char *const no_vector = "is missing, or is not a vector of numbers; write it again";
  if (H5Iget_type(handle) != H5I_DATASET) return no_vector;
  if (!table->options->allow_links && pb_hdf5_leaves_file(handle)) return PB_LINK_PROBLEM;
  const hid_t space = H5Dget_space(handle);
  const hid_t stored = H5Dget_type(handle);
  // h5py's booleans are an enumeration.
  *is_logical = H5Tget_class(stored) == H5T_ENUM && H5Tget_member_index(stored, "TRUE") >= 0;
  const hid_t type = *is_logical ? H5Tget_super(stored) : H5Tcopy(stored);
  const H5T_class_t class = H5Tget_class(type);
  const bool fits = H5Sget_simple_extent_ndims(space) == 1 && pb_hdf5_element_count(handle) >= 0 &&
                    (class == H5T_INTEGER || class == H5T_FLOAT || class == H5T_BITFIELD);
  a->dataset = (pb_dataset){.rank = 1, .extent = {pb_hdf5_element_count(handle), 1}};
  a->field = (pb_field){&a->dataset, .member = -1, .type = pb_hdf5_number_type(type)};
  a->field.missing = pb_hdf5_missing_marker(handle, a->field.type.kind, &table->arena);
  pb_hdf5_release(type);
  pb_hdf5_release(stored);
  pb_hdf5_release(space);
  return fits ? NULL : no_vector;
}

// A chunk that spans many blocks of rows would be decompressed for each of them.
static bool suits_threads(const pb_compressed *matrix, const array *a, int64_t chunk) {
  const int64_t readers = matrix->by_columns ? 1 : pb_divide_up(matrix->table->rows, PB_BLOCK_ROWS);
  return chunk > 0 && chunk <= LARGEST_OWN_CHUNK / a->part.element_bytes &&
         chunk <= a->dataset.extent[0] / readers;
}

static pb_status choose_route(pb_compressed *matrix, pb_array which, array *a, pb_error *error) {
  pb_table *table = matrix->table;
  pb_scan_part *part = &a->part;
  pb_scan *owner = &((group *)matrix->source)->owner;
  const hid_t creation = H5Dget_create_plist(part->handle);
  hsize_t chunk = 0;
  pb_hdf5_choose_route(part, creation);
  if (part->route == PB_CHUNKS) H5Pget_chunk(creation, 1, &chunk);
  if (part->route == PB_CHUNKS && !suits_threads(matrix, a, (int64_t)chunk))
    part->route = PB_LIBRARY;
  pb_status status = PB_OK;
  if (part->route == PB_CHUNKS) status = pb_chunks_open(owner, part, creation, error);
  if (part->route == PB_LIBRARY) status = pb_window_open(owner, part, error);
  pb_hdf5_release(creation);
  table->memory_held += part->cache_bytes;
  matrix->pieces[which] = part->route == PB_CHUNKS ? part->band_rows : PB_USUAL_PIECE;
  return status;
}

static pb_status open_array(pb_compressed *matrix, pb_array which, pb_error *error) {
  pb_table *table = matrix->table;
  group *own = matrix->source;
  array *a = &own->arrays[which];
  const bool allow_links = table->options->allow_links;
  const char *link = pb_arena_print(&table->arena, "%s/%s", own->link, pb_array_names[which]);
  if (!link) return PB_OUT_OF_MEMORY(error);
  bool refused = false;
  const hid_t handle =
      pb_hdf5_open_object(((pb_hdf5_table *)table->state)->location, link, allow_links, &refused);
  a->part = (pb_scan_part){&a->dataset, &a->pick, 1, .handle = handle};
  const char *problem = refused ? PB_LINK_PROBLEM : describe(table, handle, a, &matrix->is_logical);
  matrix->lengths[which] = a->dataset.extent[0];
  if (!problem && matrix->lengths[which] > 0)
    problem = pb_hdf5_storage_problem(handle, allow_links, &table->arena);
  if (problem)
    return PB_FAIL_SPARSE(matrix, error, "cannot be read: its `%s` %s", pb_array_names[which],
                          problem);
  a->dataset.link = a->dataset.name = link;
  a->pick = (pb_pick){.field = &a->field, .type = a->field.type};
  return choose_route(matrix, which, a, error);
}

static void close_arrays(pb_compressed *matrix) {
  group *own = matrix->source;
  pb_arena_free(&own->owner.arena);
  for (array *a = own->arrays; a < own->arrays + PB_ARRAYS; a++) {
    PB_QUIETLY(pb_hdf5_release(a->part.memory_type); pb_hdf5_release(a->part.handle));
    *a = (array){0};
  }
}

static pb_status open_arrays(pb_compressed *matrix, pb_error *error) {
  close_arrays(matrix);
  pb_status status = PB_OK;
  for (pb_array which = 0; which < PB_ARRAYS && status == PB_OK; which++)
    PB_QUIETLY(status = open_array(matrix, which, error));
  return status;
}

// ---- Reading them ----

static pb_status fetch(const pb_table *table, const pb_scan_part *part, int64_t first,
                       int64_t count, char *bytes, pb_error *error) {
  if (part->route == PB_DIRECT) {
    const char *cause =
        pb_direct_read(part, first * part->element_bytes, count * part->element_bytes, bytes);
    return cause ? pb_fail_part(table, part, first, cause, error) : PB_OK;
  }
  pb_status status = PB_OK;
  if (part->route == PB_CHUNKS) {
    status = pb_chunks_load(part, first / part->band_rows, 0, bytes);
    if (status == PB_NO_RESOURCE) return PB_OUT_OF_MEMORY(error);
    return status == PB_OK ? PB_OK : pb_fail_part(table, part, first, "a chunk is damaged", error);
  }
#pragma omp critical(pb_hdf5)
  PB_QUIETLY(status = pb_window_read(table, part, first, count, bytes, error));
  return status;
}

static pb_status read_array(const pb_compressed *matrix, pb_array which, int64_t first,
                            int64_t count, double *values, pb_error *error) {
  const array *a = &((const group *)matrix->source)->arrays[which];
  const int64_t size = a->part.element_bytes;
  char *bytes = malloc(matrix->pieces[which] * size);
  if (!bytes) return PB_OUT_OF_MEMORY(error);
  const pb_status status = fetch(matrix->table, &a->part, first, count, bytes, error);
  const int64_t skipped = a->part.route == PB_CHUNKS ? first % a->part.band_rows : 0;
  if (status == PB_OK) pb_decode(a->pick.type, bytes + skipped * size, size, count, values);
  free(bytes);
  PB_TRY(status);
  const double missing = a->field.missing;
  if (which == PB_DATA && !isnan(missing)) {
    for (int64_t i = 0; i < count; i++) values[i] = values[i] == missing ? NAN : values[i];
  }
  return PB_OK;
}

// ---- The group ----

bool pb_hdf5_is_sparse(pb_table *table, hid_t handle) {
  const char *layout = pb_hdf5_string(handle, "encoding-type", &table->arena);
  return H5Iget_type(handle) == H5I_GROUP && layout &&
         (strcmp(layout, "csr_matrix") == 0 || strcmp(layout, "csc_matrix") == 0);
}

static const char *read_shape(hid_t handle, int64_t extent[2]) {
  const hid_t attribute = H5Aopen(handle, "shape", H5P_DEFAULT);
  double shape[2] = {0, 0};
  const bool read = attribute >= 0 && pb_hdf5_element_count(attribute) == 2 &&
                    H5Aread(attribute, H5T_NATIVE_DOUBLE, shape) >= 0;
  pb_hdf5_release(attribute);
  for (int axis = 0; axis < 2; axis++) {
    if (!read || shape[axis] < 0 || shape[axis] != floor(shape[axis]))
      return "is a sparse block without two whole numbers in its attribute `shape`; write it again";
    extent[axis] = (int64_t)fmin(shape[axis], (double)(PB_MAX_ROWS + 1));
  }
  return NULL;
}

void pb_hdf5_describe_sparse(pb_table *table, hid_t handle, pb_dataset *dataset) {
  const char *layout = pb_hdf5_string(handle, "encoding-type", &table->arena);
  dataset->rank = 2;
  dataset->is_sparse = true;
  dataset->compressed_axis = layout && strcmp(layout, "csc_matrix") == 0;
  dataset->problem = read_shape(handle, dataset->extent);
  dataset->names = pb_hdf5_strings(handle, "columns", &table->arena, &dataset->name_count);
  if (dataset->names || dataset->problem || H5Lexists(handle, "columns", H5P_DEFAULT) <= 0) return;
  dataset->names = pb_frames_words(table, handle, "columns", &dataset->name_count);
  if (!dataset->names) dataset->problem = "has `columns` that are not names; store them as text";
}

pb_status pb_hdf5_add_sparse(pb_table *table, const pb_dataset *dataset, pb_error *error) {
  static const pb_array_reader reader = {open_arrays, close_arrays, read_array};
  const int64_t width = dataset->extent[1 - dataset->patient_axis];
  const char *problem = dataset->problem;
  if (!problem && dataset->names && dataset->name_count != width) {
    problem = pb_arena_print(&table->arena, "has %" PRId64 " columns, but %" PRId64 " names", width,
                             dataset->name_count);
  }
  if (problem)
    return pb_table_add(table, (pb_entry){{.name = dataset->name}, .problem = problem}, error);
  group *own = PB_NEW(&table->arena, group, 1);
  if (table->arena.failed || !own) return PB_OUT_OF_MEMORY(error);
  *own = (group){dataset->link, .owner.table = table};
  const pb_compressed like = {.block = {dataset->name, .width = width},
                              .by_columns = dataset->compressed_axis != dataset->patient_axis,
                              .reader = &reader,
                              .source = own};
  return pb_table_add_sparse(table, like, dataset->names, error);
}
