// Telling a file's format from its content.
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host/table/source.h"

static bool has_at(int file, int64_t at, const char *signature) {
  char bytes[32];
  const ssize_t size = (ssize_t)strlen(signature);
  return pread(file, bytes, size, at) == size && memcmp(bytes, signature, size) == 0;
}

// The signature is at 0, or after a user block of 512 bytes times a power of two.
static bool is_hdf5(int file, int64_t size) {
  for (int64_t at = 0; at < size; at = pb_max(512, 2 * at)) {
    if (has_at(file, at, "\211HDF\r\n\032\n")) return true;
  }
  return false;
}

static bool is_from_package(int file, pb_package *package) {
  static const struct {
    int64_t at;
    const char *signature;
    pb_package package;
  } signs[] = {{0, "<stata_dta>", PB_STATA},
               {1, "\1\1", PB_STATA},  // before Stata 13: the byte order, then the file type
               {1, "\2\1", PB_STATA},
               {0, "$FL2", PB_SPSS},
               {0, "$FL3", PB_SPSS},
               {12, "\xC2\xEA\x81\x60", PB_SAS},
               {0, "HEADER RECORD*******LIB", PB_SAS_TRANSPORT}};
  for (size_t i = 0; i < sizeof signs / sizeof *signs; i++) {
    *package = signs[i].package;
    if (has_at(file, signs[i].at, signs[i].signature)) return true;
  }
  return false;
}

// Cuts `file.h5:/group` at the colon, unless the whole names a file.
static const char *split_group(char *data) {
  if (access(data, F_OK) == 0) return NULL;
  for (char *colon = strchr(data, ':'); colon; colon = strchr(colon + 1, ':')) {
    *colon = '\0';
    if (access(data, F_OK) == 0) return colon[1] ? colon + 1 : NULL;
    *colon = ':';
  }
  return NULL;
}

// A pipe can be read only once, so its bytes stay in memory, as a file with no name.
static pb_status spool(pb_table *table, int pipe, pb_error *error) {
  table->spool = memfd_create("input", MFD_CLOEXEC);
  table->storage = pb_arena_print(&table->arena, "/proc/self/fd/%d", table->spool);
  if (table->spool < 0 || !table->storage) return PB_OUT_OF_MEMORY(error);
  char bytes[1 << 16];
  while (table->memory_held <= table->memory_allowed / 2) {
    PB_TRY(pb_check_stop(table->options, error));
    const ssize_t got = TEMP_FAILURE_RETRY(read(pipe, bytes, sizeof bytes));
    if (got == 0) return PB_OK;
    if (got < 0)
      return PB_FAIL(error, PB_BAD_INPUT, "cannot read %s: %s", table->path, strerror(errno));
    if (write(table->spool, bytes, got) != got) return PB_OUT_OF_MEMORY(error);
    table->memory_held += got;
  }
  return PB_FAIL(error, PB_NO_RESOURCE,
                 "%s is a pipe, which is held in memory, and it brings over half of --memory; "
                 "raise that, or name a file, which may be gzipped",
                 table->path);
}

static pb_status open_format(pb_table *table, int file, const char *group, pb_error *error) {
  struct stat about;
  if (fstat(file, &about) != 0 || S_ISDIR(about.st_mode)) {
    return PB_FAIL(error, PB_BAD_INPUT, "%s is a folder; name a data file", table->path);
  }
  if (!S_ISREG(about.st_mode)) {
    if (table->options->member) {
      return PB_FAIL(error, PB_BAD_INPUT,
                     "%s is a pipe, which several ranks or GPUs cannot share; save it first",
                     table->path);
    }
    PB_TRY(spool(table, file, error));
    file = table->spool;
    if (is_hdf5(file, table->memory_held)) {
      return PB_FAIL(error, PB_BAD_INPUT, "%s is a pipe, and HDF5 must be a file; save it first",
                     table->path);
    }
  }
  if (is_hdf5(file, about.st_size)) return pb_hdf5_open(table, group ? group : "/", error);
  if (group) {
    return PB_FAIL(error, PB_BAD_INPUT, "%s is not an HDF5 file, so it has no group '%s'",
                   table->path, group);
  }
  if (has_at(file, 0, "PAR1\x15") || has_at(file, 0, "ARROW1")) {
    return PB_FAIL(error, PB_BAD_INPUT,
                   "%s is a Parquet or Arrow file, which the Python package reads; there, "
                   "paribus.convert(path, \"cohort.h5\") makes a file for this program",
                   table->path);
  }
  pb_package package = PB_STATA;
  if (!is_from_package(file, &package)) return pb_csv_open(table, error);
#ifdef PB_WITH_READSTAT
  return pb_package_open(table, package, error);
#else
  return PB_FAIL(error, PB_BAD_INPUT,
                 "%s is a SAS, Stata or SPSS file, and this Paribus was built without ReadStat; "
                 "install libreadstat-dev and build it again, or save the data as CSV",
                 table->path);
#endif
}

static pb_status open_file(pb_table *table, void *context, pb_error *error) {
  (void)context;
  char *path = pb_arena_print(&table->arena, "%s", table->path);
  if (!path) return PB_OUT_OF_MEMORY(error);
  table->path = table->storage = path;
  const char *group = split_group(path);
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return PB_FAIL(error, PB_BAD_INPUT, "cannot open %s: %s", path, strerror(errno));
  const pb_status status = open_format(table, file, group, error);
  close(file);
  return status;
}

pb_status pb_table_open(pb_input input, const pb_options *options, pb_table **table,
                        pb_error *error) {
  const pb_status status = pb_table_make(
      input.name, options, input.stream ? pb_arrow_open : open_file, input.stream, table, error);
  pb_input_release(input);
  return status;
}
