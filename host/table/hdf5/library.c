#include "host/table/hdf5/library.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "host/table/levels.h"
#include "host/table/text.h"

void pb_hdf5_release(hid_t handle) {
  if (handle > 0) H5Idec_ref(handle);
}

static herr_t keep_innermost(unsigned depth, const H5E_error2_t *entry, void *context) {
  pb_hdf5_cause *cause = context;
  if (depth == 0 && entry->desc) snprintf(cause->text, sizeof cause->text, "%s", entry->desc);
  return 0;
}

pb_hdf5_cause pb_hdf5_last_cause(void) {
  pb_hdf5_cause cause = {"no reason given"};
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_innermost, &cause);
  H5Eclear2(H5E_DEFAULT);
  cause.text[strcspn(cause.text, "\n")] = '\0';
  return cause;
}

// File access through a plain descriptor and without locks, which some mounts lack.
static hid_t file_access(void) {
  const hid_t access = H5Pcreate(H5P_FILE_ACCESS);
  H5Pset_fapl_sec2(access);
#if H5_VERSION_GE(1, 12, 1) || (H5_VERS_MINOR == 10 && H5_VERS_RELEASE >= 7)
  H5Pset_file_locking(access, false, true);
#endif
  return access;
}

// HDF5 keeps the handle of a dataset or file that it could not write while closing it, and then
// crashes when the process exits. So a dataset keeps nothing back, and a file is flushed, which
// makes it whole, and then closed into memory.
hid_t pb_hdf5_write_access(void) {
  const hid_t access = file_access();
  H5Pset_sieve_buf_size(access, 0);
  return access;
}

bool pb_hdf5_finish(hid_t file) {
  int *descriptor = NULL;
  if (H5Fget_vfd_handle(file, H5P_DEFAULT, (void **)&descriptor) < 0) return false;
  bool is_whole = H5Fflush(file, H5F_SCOPE_LOCAL) >= 0;
  is_whole = is_whole && close(dup(*descriptor)) == 0;  // where NFS reports a failure
  const int cause = errno;
  const int sink = memfd_create("closing", MFD_CLOEXEC);
  dup3(sink, *descriptor, O_CLOEXEC);
  close(sink);
  if (!is_whole) H5Fflush(file, H5F_SCOPE_LOCAL);  // which mends what a failed flush leaves
  H5Fclose(file);
  errno = cause;
  return is_whole;
}

// Closes a property list without forgetting why the call before it failed.
static void release_keeping_cause(hid_t list) {
  const hid_t stack = H5Eget_current_stack();
  pb_hdf5_release(list);
  H5Eset_current_stack(stack);
}

hid_t pb_hdf5_open_file(const char *path) {
  const hid_t access = file_access();
  hid_t file = H5Fopen(path, H5F_ACC_RDONLY, access);
  release_keeping_cause(access);
  return file;
}

static herr_t refuse_link(const char *parent_file, const char *parent_group, const char *file,
                          const char *object, unsigned *flags, hid_t access, void *refused) {
  (void)parent_file, (void)parent_group, (void)file, (void)object, (void)flags, (void)access;
  *(bool *)refused = true;
  return -1;
}

hid_t pb_hdf5_open_object(hid_t location, const char *name, bool allow_links, bool *refused) {
  *refused = false;
  const hid_t access = H5Pcreate(H5P_LINK_ACCESS);
  const bool ready = allow_links || H5Pset_elink_cb(access, refuse_link, refused) >= 0;
  const hid_t object = ready ? H5Oopen(location, name, access) : H5I_INVALID_HID;
  release_keeping_cause(access);
  return object;
}

const char *pb_hdf5_file_name(hid_t object, pb_arena *arena) {
  const int64_t size = pb_max(0, H5Fget_name(object, NULL, 0)) + 1;
  char *name = PB_NEW(arena, char, size);
  if (name) H5Fget_name(object, name, size);
  return name;
}

pb_hdf5_text pb_hdf5_text_of(hid_t type) {
  const bool variable = H5Tis_variable_str(type) > 0;
  return (pb_hdf5_text){variable, variable ? sizeof(char *) : H5Tget_size(type)};
}

const char *pb_hdf5_text_at(pb_hdf5_text text, const char *buffer, int64_t index, size_t *size) {
  const char *start = text.variable ? ((char *const *)buffer)[index] : buffer + index * text.size;
  if (!start) start = "";
  *size = text.variable ? strlen(start) : strnlen(start, text.size);
  return pb_trim(start, size);
}

void pb_hdf5_text_free(pb_hdf5_text text, char *buffer, int64_t count) {
  for (int64_t i = 0; buffer && text.variable && i < count; i++) {
    H5free_memory(((char **)buffer)[i]);
  }
  free(buffer);
}

int64_t pb_hdf5_element_count(hid_t object) {
  const hid_t space = (H5Iget_type(object) == H5I_ATTR ? H5Aget_space : H5Dget_space)(object);
  const int64_t count = H5Sget_simple_extent_npoints(space);
  pb_hdf5_release(space);
  return count;
}

static const char **copy_strings(pb_hdf5_text text, const char *buffer, int64_t count,
                                 pb_arena *arena) {
  size_t size = 0;
  int64_t total = count;
  for (int64_t i = 0; i < count; i++) {
    pb_hdf5_text_at(text, buffer, i, &size);
    total += (int64_t)size;
  }
  const char **strings = PB_NEW(arena, const char *, count);
  char *copy = PB_NEW(arena, char, total);
  if (!strings || !copy) return NULL;
  for (int64_t i = 0; i < count; i++, copy += size + 1) {
    const char *start = pb_hdf5_text_at(text, buffer, i, &size);
    strings[i] = memcpy(copy, start, size);
  }
  return strings;
}

static bool read_whole(hid_t object, hid_t type, void *buffer) {
  if (H5Iget_type(object) == H5I_ATTR) return H5Aread(object, type, buffer) >= 0;
  return H5Dread(object, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, buffer) >= 0;
}

static const char **read_strings(hid_t object, hid_t type, int64_t count, pb_arena *arena) {
  if (H5Tget_class(type) != H5T_STRING || count < 0 || count > PB_MAX_LEVELS) return NULL;
  const pb_hdf5_text text = pb_hdf5_text_of(type);
  char *buffer = calloc(count + 1, text.size);
  arena->failed |= !buffer;
  const bool done = buffer && read_whole(object, type, buffer);
  const char **strings = done ? copy_strings(text, buffer, count, arena) : NULL;
  pb_hdf5_text_free(text, buffer, done ? count : 0);
  return strings;
}

const char **pb_hdf5_strings(hid_t object, const char *name, pb_arena *arena, int64_t *count) {
  if (H5Aexists(object, name) <= 0) return NULL;
  const hid_t attribute = H5Aopen(object, name, H5P_DEFAULT);
  const hid_t type = H5Aget_type(attribute);
  *count = pb_hdf5_element_count(attribute);
  const char **strings = read_strings(attribute, type, *count, arena);
  pb_hdf5_release(type);
  pb_hdf5_release(attribute);
  return strings;
}

static const char **spell_integers(hid_t dataset, int64_t count, pb_arena *arena) {
  if (count > PB_MAX_COLUMNS) return NULL;
  int64_t *numbers = PB_NEW(arena, int64_t, count);
  const char **words = PB_NEW(arena, const char *, count);
  if (!numbers || !words || !read_whole(dataset, H5T_NATIVE_INT64, numbers)) return NULL;
  for (int64_t i = 0; i < count; i++) words[i] = pb_arena_print(arena, "%" PRId64, numbers[i]);
  return arena->failed ? NULL : words;
}

// As pandas' categories are spelt in memory. h5py's booleans are an enumeration.
static const char **spell_others(hid_t dataset, hid_t type, int64_t count, pb_arena *arena) {
  const bool is_logical = H5Tget_class(type) == H5T_ENUM && H5Tget_nmembers(type) == 2 &&
                          H5Tget_member_index(type, "TRUE") == 1;
  if (count > PB_MAX_COLUMNS || (!is_logical && H5Tget_class(type) != H5T_FLOAT)) return NULL;
  double *numbers = PB_NEW(arena, double, count);
  const char **words = PB_NEW(arena, const char *, count);
  if (!numbers || !words || !read_whole(dataset, H5T_NATIVE_DOUBLE, numbers)) return NULL;
  for (int64_t i = 0; i < count; i++) {
    char numeral[PB_NUMERAL_BYTES];
    pb_spell_real(numbers[i], H5Tget_size(type) == sizeof(float), numeral);
    const char *truth = numbers[i] != 0 ? "True" : "False";
    words[i] = is_logical ? truth : pb_arena_print(arena, "%s", numeral);
  }
  return arena->failed ? NULL : words;
}

const char **pb_hdf5_words(hid_t dataset, pb_arena *arena, int64_t *count) {
  const hid_t type = H5Dget_type(dataset);
  *count = pb_hdf5_element_count(dataset);
  const char **words = H5Tget_class(type) == H5T_INTEGER
                           ? spell_integers(dataset, *count, arena)
                           : read_strings(dataset, type, *count, arena);
  if (!words) words = spell_others(dataset, type, *count, arena);
  pb_hdf5_release(type);
  return words;
}

const char *pb_hdf5_string(hid_t object, const char *name, pb_arena *arena) {
  int64_t count = 0;
  const char **strings = pb_hdf5_strings(object, name, arena, &count);
  return strings && count == 1 ? strings[0] : NULL;
}

double pb_hdf5_number(hid_t object, const char *name) {
  if (H5Aexists(object, name) <= 0) return NAN;
  const hid_t attribute = H5Aopen(object, name, H5P_DEFAULT);
  double value = NAN;
  if (pb_hdf5_element_count(attribute) != 1 || H5Aread(attribute, H5T_NATIVE_DOUBLE, &value) < 0)
    value = NAN;
  pb_hdf5_release(attribute);
  return value;
}

bool pb_hdf5_set_attribute(hid_t object, const char *name, hid_t type, int64_t count,
                           const void *values) {
  const hsize_t extent = count;
  const hid_t space = count < 0 ? H5Screate(H5S_SCALAR) : H5Screate_simple(1, &extent, NULL);
  const hid_t attribute = H5Acreate2(object, name, type, space, H5P_DEFAULT, H5P_DEFAULT);
  const bool done = attribute >= 0 && (count == 0 || H5Awrite(attribute, type, values) >= 0);
  pb_hdf5_release(attribute);
  pb_hdf5_release(space);
  return done;
}
