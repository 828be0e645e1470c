#include "host/table/hdf5/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "host/table/hdf5/scan.h"

// Generous bounds on what HDF5 stores beside the cells.
enum { FILE_BYTES = 1 << 14, DATASET_BYTES = 1 << 10, LEVEL_BYTES = 64 };

static pb_status fail(const pb_writer *writer, const char *cause, pb_error *error) {
  return PB_FAIL(error, PB_NO_RESOURCE, "cannot write %s: %s", writer->output.path, cause);
}

// The least int32 is left out because it reads back as missing.
pb_cell_kind pb_narrowest_kind(const pb_summary *cells, int64_t rows) {
  if (!cells->fractional && cells->present == rows) {
    if (cells->least >= INT8_MIN && cells->most <= INT8_MAX) return PB_INT8;
    if (cells->least >= 0 && cells->most <= UINT8_MAX) return PB_UINT8;
    if (cells->least >= INT16_MIN && cells->most <= INT16_MAX) return PB_INT16;
    if (cells->least >= 0 && cells->most <= UINT16_MAX) return PB_UINT16;
    if (cells->least > INT32_MIN && cells->most <= INT32_MAX) return PB_INT32;
  }
  return cells->needs_double ? PB_FLOAT64 : PB_FLOAT32;
}

static int64_t row_bytes(const pb_slot *slot) {
  return pb_max(1, slot->width) * pb_cell_size(slot->kind);
}

static int64_t sparse_bytes(const pb_slot *slot, int64_t rows) {
  int64_t bytes = FILE_BYTES + (rows + 1) * 8 + slot->entries * (4 + pb_cell_size(slot->kind));
  for (int64_t j = 0; slot->names && j < slot->width; j++)
    bytes += LEVEL_BYTES + (int64_t)strlen(slot->names[j]);
  return bytes;
}

static pb_status check_room(const pb_writer *writer, int64_t rows, const pb_slot *slots,
                            int64_t count, pb_error *error) {
  int64_t bytes = FILE_BYTES;
  for (const pb_slot *slot = slots; slot < slots + count; slot++) {
    bytes += DATASET_BYTES + 2 * (int64_t)strlen(slot->name) +
             (slot->is_sparse ? sparse_bytes(slot, rows) : rows * row_bytes(slot));
    for (int i = 0; slot->flag_labels && i < 2; i++) {
      bytes += LEVEL_BYTES + (int64_t)strlen(slot->flag_labels[i]);
    }
    for (int64_t i = 0; i < slot->level_count; i++) {
      bytes += LEVEL_BYTES + (int64_t)strlen(slot->levels[i]);
    }
  }
  struct statvfs disk;
  if (fstatvfs(writer->file, &disk) == 0 && disk.f_blocks > 0 &&
      (double)disk.f_bavail * (double)disk.f_frsize < (double)bytes) {
    return PB_FAIL(error, PB_NO_RESOURCE,
                   "cannot write %s: the disk lacks the %" PRId64 " MB needed", writer->output.path,
                   pb_divide_up(bytes, 1 << 20));
  }
  return ftruncate(writer->file, bytes) == 0 ? PB_OK : fail(writer, strerror(errno), error);
}

static hid_t text_type(void) {
  const hid_t text = H5Tcopy(H5T_C_S1);
  H5Tset_size(text, H5T_VARIABLE);
  H5Tset_cset(text, H5T_CSET_UTF8);
  return text;
}

static bool describe(hid_t dataset, const pb_slot *slot, bool renamed) {
  const hid_t text = text_type();
  const bool done =
      (!renamed || pb_hdf5_set_attribute(dataset, PB_NAME_ATTRIBUTE, text, -1, &slot->name)) &&
      (!slot->block ||
       pb_hdf5_set_attribute(dataset, PB_BLOCK_ATTRIBUTE, text, -1, &slot->block)) &&
      (!slot->identifiers ||
       pb_hdf5_set_attribute(dataset, PB_IDENTIFIERS_ATTRIBUTE, text, -1, &slot->identifiers)) &&
      (!slot->flag_labels ||
       pb_hdf5_set_attribute(dataset, PB_FLAG_LABELS_ATTRIBUTE, text, 2, slot->flag_labels)) &&
      (!slot->levels ||
       pb_hdf5_set_attribute(dataset, PB_LEVELS_ATTRIBUTE, text, slot->level_count, slot->levels));
  pb_hdf5_release(text);
  return done;
}

static bool add_dataset(hid_t parent, const char *link, hid_t creation, int64_t rows, pb_slot *slot,
                        bool renamed) {
  const hid_t types[PB_OTHER_NUMBER] = {
      [PB_INT8] = H5T_NATIVE_INT8,     [PB_UINT8] = H5T_NATIVE_UINT8,
      [PB_INT16] = H5T_NATIVE_INT16,   [PB_UINT16] = H5T_NATIVE_UINT16,
      [PB_INT32] = H5T_NATIVE_INT32,   [PB_INT64] = H5T_NATIVE_INT64,
      [PB_FLOAT32] = H5T_NATIVE_FLOAT, [PB_FLOAT64] = H5T_NATIVE_DOUBLE};
  const hsize_t extent[2] = {rows, slot->width};
  const hid_t space = H5Screate_simple(slot->width ? 2 : 1, extent, NULL);
  const hid_t dataset =
      H5Dcreate2(parent, link, types[slot->kind], space, H5P_DEFAULT, creation, H5P_DEFAULT);
  slot->address = (int64_t)H5Dget_offset(dataset);
  const bool done =
      dataset >= 0 && (slot->address > 0 || rows == 0) && describe(dataset, slot, renamed);
  pb_hdf5_release(dataset);
  pb_hdf5_release(space);
  return done;
}

// So many names need a dataset.
static bool add_names(hid_t group, hid_t text, const pb_slot *slot) {
  const hid_t space = H5Screate_simple(1, &(hsize_t){slot->width}, NULL);
  const hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
  H5Pset_obj_track_times(creation, false);
  const hid_t dataset =
      H5Dcreate2(group, "columns", text, space, H5P_DEFAULT, creation, H5P_DEFAULT);
  const bool done = H5Dwrite(dataset, text, H5S_ALL, H5S_ALL, H5P_DEFAULT, slot->names) >= 0;
  pb_hdf5_release(dataset);
  pb_hdf5_release(creation);
  pb_hdf5_release(space);
  return done;
}

static bool add_sparse(hid_t file, const char *link, hid_t creation, int64_t rows, pb_slot *slot,
                       bool renamed) {
  const char *const encoding[2] = {"csr_matrix", "0.1.0"};
  const int64_t shape[2] = {rows, slot->width};
  const hid_t timeless = H5Pcreate(H5P_GROUP_CREATE);
  H5Pset_obj_track_times(timeless, false);
  const hid_t group = H5Gcreate2(file, link, H5P_DEFAULT, timeless, H5P_DEFAULT);
  const hid_t text = text_type();
  pb_slot data = pb_slot_data(slot);
  pb_slot indices = pb_slot_indices(slot);
  pb_slot indptr = {"indptr", .kind = PB_INT64};
  const bool done = describe(group, slot, renamed) &&
                    pb_hdf5_set_attribute(group, "encoding-type", text, -1, &encoding[0]) &&
                    pb_hdf5_set_attribute(group, "encoding-version", text, -1, &encoding[1]) &&
                    pb_hdf5_set_attribute(group, "shape", H5T_NATIVE_INT64, 2, shape) &&
                    add_dataset(group, data.name, creation, slot->entries, &data, false) &&
                    add_dataset(group, indices.name, creation, slot->entries, &indices, false) &&
                    add_dataset(group, indptr.name, creation, rows + 1, &indptr, false) &&
                    (!slot->names || add_names(group, text, slot));
  slot->address = data.address;
  slot->indices_address = indices.address;
  slot->indptr_address = indptr.address;
  pb_hdf5_release(text);
  pb_hdf5_release(group);
  pb_hdf5_release(timeless);
  return done;
}

static bool add_slot(hid_t file, hid_t creation, int64_t rows, int64_t index, pb_slot *slot) {
  // A name that HDF5 cannot take, or has already, goes into an attribute.
  const bool renamed = !*slot->name || strchr(slot->name, '/') || strcmp(slot->name, ".") == 0 ||
                       H5Lexists(file, slot->name, H5P_DEFAULT) != 0;
  char substitute[32];
  snprintf(substitute, sizeof substitute, "(column %" PRId64 ")", index + 1);
  return (slot->is_sparse ? add_sparse : add_dataset)(file, renamed ? substitute : slot->name,
                                                      creation, rows, slot, renamed);
}

static bool lay_out(const char *path, int64_t rows, pb_slot *slots, int64_t count) {
  const hid_t access = pb_hdf5_write_access();
  const hid_t ordered = H5Pcreate(H5P_FILE_CREATE);
  const hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
  // Version 1.8 of the format lets an attribute hold any number of levels.
  H5Pset_libver_bounds(access, H5F_LIBVER_V18, H5F_LIBVER_V18);
  H5Pset_link_creation_order(ordered, H5P_CRT_ORDER_TRACKED | H5P_CRT_ORDER_INDEXED);
  H5Pset_alloc_time(creation, H5D_ALLOC_TIME_EARLY);
  H5Pset_fill_time(creation, H5D_FILL_TIME_NEVER);
  // Without time stamps the same input gives the same bytes.
  H5Pset_obj_track_times(ordered, false);
  H5Pset_obj_track_times(creation, false);
  const hid_t file = H5Fcreate(path, H5F_ACC_TRUNC, ordered, access);
  int version = PB_FIRST_FORMAT;
  for (int64_t i = 0; i < count; i++) {
    if (slots[i].identifiers && version == PB_FIRST_FORMAT) version = PB_IDENTIFIERS_FORMAT;
    if (slots[i].is_sparse) version = PB_FORMAT_VERSION;
  }
  bool done =
      file >= 0 && pb_hdf5_set_attribute(file, PB_FORMAT_ATTRIBUTE, H5T_NATIVE_INT, -1, &version);
  for (int64_t i = 0; done && i < count; i++) done = add_slot(file, creation, rows, i, &slots[i]);
  pb_hdf5_release(creation);
  pb_hdf5_release(ordered);
  pb_hdf5_release(access);
  return pb_hdf5_finish(file) && done;
}

pb_status pb_writer_open(pb_writer *writer, const char *path, const char *input, int64_t rows,
                         pb_slot *slots, int64_t count, pb_error *error) {
  writer->file = -1;
  PB_TRY(pb_output_begin(&writer->output, path, input, error));
  writer->file = open(writer->output.temporary, O_RDWR | O_CLOEXEC);
  if (writer->file < 0) return fail(writer, strerror(errno), error);
  PB_TRY(check_room(writer, rows, slots, count, error));
  bool done = false;
  PB_QUIETLY(done = lay_out(writer->output.temporary, rows, slots, count));
  return done ? PB_OK : fail(writer, "HDF5 could not lay the file out", error);
}

pb_status pb_writer_put(const pb_writer *writer, const pb_slot *slot, int64_t first_row,
                        int64_t rows, const void *cells, pb_error *error) {
  const int64_t at = slot->address + first_row * row_bytes(slot);
  for (int64_t done = 0, size = rows * row_bytes(slot); done < size;) {
    const ssize_t put = pwrite(writer->file, (const char *)cells + done, size - done, at + done);
    if (put < 0 && errno != EINTR) return fail(writer, strerror(errno), error);
    done += pb_max(put, 0);
  }
  // The disk starts on each whole stretch at once, which leaves little for the final sync.
  enum { STRETCH = 1 << 20 };
  const int64_t first = at / STRETCH * STRETCH;
  const int64_t end = (at + rows * row_bytes(slot)) / STRETCH * STRETCH;
  if (end > first) (void)sync_file_range(writer->file, first, end - first, SYNC_FILE_RANGE_WRITE);
  return PB_OK;
}

pb_status pb_writer_put_cells(const pb_writer *writer, const pb_slot *slot, int64_t first_row,
                              int64_t rows, const double *cells, pb_error *error) {
  const int64_t size = pb_cell_size(slot->kind);
  if (size == 8) return pb_writer_put(writer, slot, first_row, rows, cells, error);
  union {
    uint8_t one[PB_BLOCK_ROWS];
    uint16_t two[PB_BLOCK_ROWS];
    int32_t four[PB_BLOCK_ROWS];
    float real[PB_BLOCK_ROWS];
  } narrow;
  for (int64_t i = 0; i < rows; i++) {
    if (slot->kind == PB_FLOAT32) {
      narrow.real[i] = (float)cells[i];
      continue;
    }
    const int32_t whole = isnan(cells[i]) ? -1 : (int32_t)cells[i];  // only codes can be missing
    if (size == 1) narrow.one[i] = (uint8_t)whole;
    if (size == 2) narrow.two[i] = (uint16_t)whole;
    if (size == 4) narrow.four[i] = whole;
  }
  return pb_writer_put(writer, slot, first_row, rows, &narrow, error);
}

pb_status pb_writer_put_sparse(const pb_writer *writer, const pb_slot *slot, pb_span rows,
                               int64_t first_entry, const pb_sparse_rows *sparse,
                               int64_t first_column, pb_error *error) {
  const pb_slot data = pb_slot_data(slot);
  const pb_slot indices = pb_slot_indices(slot);
  const pb_slot indptr = {.kind = PB_INT64, .address = slot->indptr_address};
  const int64_t count = pb_span_length(rows);
  for (int64_t done = 0; done < sparse->starts[count]; done += PB_BLOCK_ROWS) {
    const int64_t size = pb_min(PB_BLOCK_ROWS, sparse->starts[count] - done);
    int32_t columns[PB_BLOCK_ROWS];
    double values[PB_BLOCK_ROWS];
    for (int64_t k = 0; k < size; k++) {
      columns[k] = (int32_t)(sparse->entries[done + k].column - first_column);
      values[k] = sparse->entries[done + k].value;
    }
    PB_TRY(pb_writer_put(writer, &indices, first_entry + done, size, columns, error));
    PB_TRY(pb_writer_put_cells(writer, &data, first_entry + done, size, values, error));
  }
  int64_t starts[PB_BLOCK_ROWS + 1];
  for (int64_t i = 0; i <= count; i++) starts[i] = first_entry + sparse->starts[i];
  return pb_writer_put(writer, &indptr, rows.first, count + 1, starts, error);
}

pb_status pb_writer_get(const pb_writer *writer, const pb_slot *slot, int64_t first_row,
                        int64_t rows, void *cells, pb_error *error) {
  const pb_scan_part stored = {.file = writer->file, .address = slot->address};
  const char *cause =
      pb_direct_read(&stored, first_row * row_bytes(slot), rows * row_bytes(slot), cells);
  return cause ? fail(writer, cause, error) : PB_OK;
}

static bool note(const char *path, const char *name, double value) {
  const hid_t access = pb_hdf5_write_access();
  const hid_t file = H5Fopen(path, H5F_ACC_RDWR, access);
  pb_hdf5_release(access);
  const bool done = pb_hdf5_set_attribute(file, name, H5T_NATIVE_DOUBLE, -1, &value);
  return pb_hdf5_finish(file) && done;
}

pb_status pb_writer_note(const pb_writer *writer, const char *name, double value, pb_error *error) {
  bool done = false;
  PB_QUIETLY(done = note(writer->output.temporary, name, value));
  return done ? PB_OK : fail(writer, "HDF5 could not add an attribute", error);
}

pb_status pb_writer_close(pb_writer *writer, pb_status status, pb_error *error) {
  if (writer->file >= 0 && close(writer->file) != 0 && status == PB_OK) {
    status = fail(writer, strerror(errno), error);
  }
  return pb_output_end(&writer->output, status, error);
}
