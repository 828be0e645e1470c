#include "host/report/hdf5_result.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host/saved/shard.h"
#include "host/table/hdf5/library.h"

// Weights are written a block of rows and this many replicates at a time.
enum { SLAB_REPLICATES = 256 };

// Each HDF5 call fails on an invalid handle, so a chain of them is checked once, at its end.

static hid_t create_dataset(hid_t file, const char *name, hid_t type, hid_t space) {
  return H5Dcreate2(file, name, type, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
}

// Closes `space`.
static bool write_whole(hid_t file, const char *name, hid_t type, hid_t space, const void *data) {
  const hid_t dataset = create_dataset(file, name, type, space);
  const bool written = H5Sget_simple_extent_npoints(space) == 0 ||
                       H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, data) >= 0;
  H5Sclose(space);
  return H5Dclose(dataset) >= 0 && written;
}

static bool write_json(hid_t file, const char *json) {
  const hid_t type = H5Tcopy(H5T_C_S1);
  const bool written = H5Tset_size(type, strlen(json) + 1) >= 0 &&
                       write_whole(file, "json", type, H5Screate(H5S_SCALAR), json);
  H5Tclose(type);
  return written;
}

static hid_t matrix_space(int64_t rows, int64_t columns) {
  return H5Screate_simple(2, (const hsize_t[]){(hsize_t)rows, (hsize_t)columns}, NULL);
}

// `slab` is [PB_BLOCK_ROWS][SLAB_REPLICATES].
static bool write_slab(hid_t dataset, const pb_result *result, int64_t first_row,
                       int64_t first_replicate, double *slab) {
  const int64_t rows = pb_min(PB_BLOCK_ROWS, result->rows_read - first_row);
  const int64_t count = pb_min(SLAB_REPLICATES, result->options.save_weights - first_replicate);
  double weights[PB_BLOCK_ROWS];
  for (int64_t b = 0; b < count; b++) {
    pb_row_weights_get(result->row_weights, first_replicate + b, first_row / PB_BLOCK_ROWS,
                       weights);
    for (int64_t i = 0; i < rows; i++) slab[i * count + b] = weights[i];
  }
  const hsize_t start[] = {(hsize_t)first_row, (hsize_t)first_replicate};
  const hsize_t shape[] = {(hsize_t)rows, (hsize_t)count};
  const hid_t memory = matrix_space(rows, count);
  const hid_t stored = H5Dget_space(dataset);
  const bool written = H5Sselect_hyperslab(stored, H5S_SELECT_SET, start, NULL, shape, NULL) >= 0 &&
                       H5Dwrite(dataset, H5T_NATIVE_DOUBLE, memory, stored, H5P_DEFAULT, slab) >= 0;
  H5Sclose(memory);
  H5Sclose(stored);
  return written;
}

static bool write_weights(hid_t file, const pb_result *result) {
  const int64_t count = result->options.save_weights;
  if (count == 0) return true;
  double *slab = malloc(sizeof *slab * PB_BLOCK_ROWS * SLAB_REPLICATES);
  const hid_t space = matrix_space(result->rows_read, count);
  const hid_t dataset = create_dataset(file, "weights", H5T_NATIVE_DOUBLE, space);
  bool written = slab != NULL;
  for (int64_t row = 0; written && row < result->rows_read; row += PB_BLOCK_ROWS) {
    for (int64_t first = 0; written && first < count; first += SLAB_REPLICATES) {
      written = write_slab(dataset, result, row, first, slab);
    }
  }
  free(slab);
  H5Sclose(space);
  return H5Dclose(dataset) >= 0 && written;
}

static bool write_shard(hid_t file, pb_bytes shard) {
  return !shard.data || write_whole(file, PB_SHARD, H5T_NATIVE_UCHAR,
                                    H5Screate_simple(1, &(hsize_t){shard.size}, NULL), shard.data);
}

static bool write_file(const char *path, const pb_result *result, const char *json,
                       pb_bytes shard) {
  const hid_t access = pb_hdf5_write_access();
  const hid_t file = H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, access);
  H5Pclose(access);
  const int format = PB_RESULT_FORMAT;
  const bool written = pb_hdf5_set_attribute(file, "format", H5T_NATIVE_INT, -1, &format) &&
                       write_json(file, json) &&
                       write_whole(file, "replicates", H5T_NATIVE_DOUBLE,
                                   matrix_space(result->bootstrap.replicates, result->effect_count),
                                   result->replicates) &&
                       write_weights(file, result) && write_shard(file, shard);
  return pb_hdf5_finish(file) && written;
}

// The disk is asked for the room before any of it is written. Returns an errno value.
static int check_room(const char *path, const pb_result *result, size_t other_bytes) {
  enum { METADATA_BYTES = 1 << 14 };
  const double cells = (double)result->bootstrap.replicates * (double)result->effect_count +
                       (double)result->rows_read * (double)result->options.save_weights;
  if (cells > 0x1p58) return EFBIG;
  const int file = open(path, O_WRONLY | O_CLOEXEC);
  if (file < 0) return errno;
  const size_t bytes = (size_t)cells * sizeof(double) + other_bytes + METADATA_BYTES;
  const int cause = posix_fallocate(file, 0, (off_t)bytes);
  close(file);
  return cause;
}

int pb_write_hdf5_result(const char *path, const pb_result *result, const char *json) {
  const pb_bytes shard = result->options.shard ? pb_shard_pack(result) : (pb_bytes){0};
  if (result->options.shard && !shard.data) return ENOMEM;
  int cause = check_room(path, result, strlen(json) + shard.size);
  errno = 0;
  if (cause == 0)
    PB_QUIETLY(if (!write_file(path, result, json, shard)) cause = errno ? errno : EIO);
  free(shard.data);
  return cause;
}
