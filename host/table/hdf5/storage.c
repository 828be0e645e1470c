// HDF5 returns zeros, with success, for values that are not there. These checks come first.
#include <string.h>
#include <sys/stat.h>

#include "host/table/hdf5/dataset.h"

enum { MAX_VIRTUAL_DEPTH = 4, NAME_BYTES = 4096 };

static const char *const never_written = "was created but never written; write the file again";

static size_t mapping_count(hid_t creation) {
  size_t count = 0;
  if (H5Pget_layout(creation) == H5D_VIRTUAL) H5Pget_virtual_count(creation, &count);
  return count;
}

bool pb_hdf5_leaves_file(hid_t handle) {
  const hid_t creation = H5Dget_create_plist(handle);
  bool leaves = H5Pget_external_count(creation) > 0;
  for (size_t i = 0, count = mapping_count(creation); i < count && !leaves; i++) {
    char file[4] = "";
    H5Pget_virtual_filename(creation, i, file, sizeof file);
    leaves = strcmp(file, ".") != 0;
  }
  pb_hdf5_release(creation);
  return leaves;
}

bool pb_hdf5_has_every_chunk(hid_t handle, int64_t *written) {
  const hid_t creation = H5Dget_create_plist(handle);
  const hid_t space = H5Dget_space(handle);
  hsize_t extent[H5S_MAX_RANK] = {0};
  hsize_t chunk[H5S_MAX_RANK] = {0};
  hsize_t stored = 0;
  H5Sget_simple_extent_dims(space, extent, NULL);
  const int rank = H5Pget_chunk(creation, H5S_MAX_RANK, chunk);
  double expected = 1;
  for (int i = 0; i < rank; i++) {
    expected *= (double)pb_divide_up((int64_t)extent[i], pb_max(1, (int64_t)chunk[i]));
  }
  H5Dget_num_chunks(handle, space, &stored);
  pb_hdf5_release(space);
  pb_hdf5_release(creation);
  *written = (int64_t)stored;
  return (double)stored >= expected;
}

// Gaps are meant only if the writer chose a value for them.
static bool has_own_fill(hid_t creation) {
  H5D_fill_value_t fill = H5D_FILL_VALUE_DEFAULT;
  H5Pfill_value_defined(creation, &fill);
  return fill == H5D_FILL_VALUE_USER_DEFINED;
}

static const char *chunk_problem(hid_t handle, hid_t creation) {
  int64_t written = 0;
  if (pb_hdf5_has_every_chunk(handle, &written)) return NULL;
  if (written == 0) return never_written;
  return has_own_fill(creation) ? NULL : "has chunks that were never written; write the file again";
}

static const char *external_problem(hid_t handle, hid_t creation) {
  const hid_t type = H5Dget_type(handle);
  double left = (double)pb_hdf5_element_count(handle) * (double)H5Tget_size(type);
  pb_hdf5_release(type);
  for (int i = 0; i < H5Pget_external_count(creation) && left > 0; i++) {
    char name[NAME_BYTES] = "";
    off_t offset = 0;
    hsize_t size = 0;
    struct stat about;
    H5Pget_external(creation, i, sizeof name - 1, name, &offset, &size);
    const double used = (double)size < left ? (double)size : left;
    if (stat(name, &about) != 0 || (double)about.st_size < (double)offset + used) {
      return "is stored in another file, which is missing or too short";
    }
    left -= used;
  }
  return NULL;
}

// In HDF5's order: an absolute name, beside the virtual dataset's file, then the current folder.
static hid_t open_source_file(hid_t handle, const char *name, pb_arena *arena) {
  if (strcmp(name, ".") == 0) return H5Iget_file_id(handle);
  if (name[0] == '/') {
    const hid_t file = pb_hdf5_open_file(name);
    if (file >= 0) return file;
    name = strrchr(name, '/') + 1;
  }
  const char *own = pb_hdf5_file_name(handle, arena);
  const char *slash = own ? strrchr(own, '/') : NULL;
  const char *beside =
      slash ? pb_arena_print(arena, "%.*s/%s", (int)(slash - own), own, name) : NULL;
  const hid_t file = beside ? pb_hdf5_open_file(beside) : H5I_INVALID_HID;
  return file >= 0 ? file : pb_hdf5_open_file(name);
}

static const char *problem_at(hid_t handle, bool allow_links, int depth, pb_arena *arena);

static const char *source_problem(hid_t handle, hid_t creation, size_t index, bool allow_links,
                                  int depth, pb_arena *arena) {
  char name[NAME_BYTES] = "";
  H5Pget_virtual_filename(creation, index, name, sizeof name);
  const hid_t file = open_source_file(handle, name, arena);
  H5Pget_virtual_dsetname(creation, index, name, sizeof name);
  bool refused = false;
  const hid_t source = pb_hdf5_open_object(file, name, allow_links, &refused);
  const char *problem = "is a virtual dataset whose source is gone; restore it, or write a copy";
  if (refused) problem = PB_LINK_PROBLEM;
  if (H5Iget_type(source) == H5I_DATASET) problem = problem_at(source, allow_links, depth, arena);
  pb_hdf5_release(source);
  pb_hdf5_release(file);
  return problem;
}

static const char *virtual_problem(hid_t handle, hid_t creation, bool allow_links, int depth,
                                   pb_arena *arena) {
  if (depth == MAX_VIRTUAL_DEPTH) return "is a virtual dataset nested too deeply; write a copy";
  double mapped = 0;
  for (size_t i = 0, count = mapping_count(creation); i < count; i++) {
    const char *problem = source_problem(handle, creation, i, allow_links, depth + 1, arena);
    if (problem) return problem;
    const hid_t selection = H5Pget_virtual_vspace(creation, i);
    const hssize_t points = H5Sget_select_npoints(selection);
    mapped += (double)(points < 0 ? pb_hdf5_element_count(handle) : points);  // negative: unlimited
    pb_hdf5_release(selection);
  }
  if (mapped >= (double)pb_hdf5_element_count(handle) || (mapped > 0 && has_own_fill(creation)))
    return NULL;
  return "is a virtual dataset with parts that have no source; write a whole copy";
}

static const char *problem_at(hid_t handle, bool allow_links, int depth, pb_arena *arena) {
  if (!allow_links && pb_hdf5_leaves_file(handle)) return PB_LINK_PROBLEM;
  const hid_t creation = H5Dget_create_plist(handle);
  const H5D_layout_t layout = H5Pget_layout(creation);
  const char *problem = NULL;
  if (layout == H5D_VIRTUAL) {
    problem = virtual_problem(handle, creation, allow_links, depth, arena);
  } else if (layout == H5D_CHUNKED) {
    problem = chunk_problem(handle, creation);
  } else if (H5Pget_external_count(creation) > 0) {
    problem = external_problem(handle, creation);
  } else if (H5Dget_storage_size(handle) == 0) {
    problem = never_written;
  }
  pb_hdf5_release(creation);
  return problem;
}

const char *pb_hdf5_storage_problem(hid_t handle, bool allow_links, pb_arena *arena) {
  return problem_at(handle, allow_links, 0, arena);
}
