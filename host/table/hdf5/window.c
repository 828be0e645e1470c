// The route through H5Dread: text, unusual numbers, other filters, and virtual datasets.
#include <errno.h>
#include <lzf.h>
#include <stdlib.h>

#include "host/table/collect.h"
#include "host/table/hdf5/scan.h"

enum { TEXT_PIECE_BYTES = 1 << 20, TYPICAL_STRING_BYTES = 64 };

// ---- Filters ----

// h5py's LZF is not part of HDF5. Its third parameter is the chunk's size.
static size_t undo_lzf(unsigned flags, size_t parameter_count, const unsigned parameters[],
                       size_t size, size_t *capacity, void **buffer) {
  if (!(flags & H5Z_FLAG_REVERSE)) return 0;
  size_t room = parameter_count > 2 && parameters[2] > 0 ? parameters[2] : 4 * size;
  for (; room <= UINT32_MAX; room *= 2) {
    void *out = H5allocate_memory(room, false);
    if (!out) return 0;
    const size_t got = lzf_decompress(*buffer, size, out, room);
    const bool too_small = got == 0 && errno == E2BIG;
    H5free_memory(got ? *buffer : out);
    if (got) *buffer = out, *capacity = room;
    if (!too_small) return got;
  }
  return 0;
}

const char *pb_hdf5_filter_problem(hid_t creation, pb_arena *arena) {
  static const H5Z_class2_t lzf = {H5Z_CLASS_T_VERS, PB_FILTER_LZF, 0, 1, "lzf", NULL, NULL,
                                   undo_lzf};
  for (int i = 0; i < H5Pget_nfilters(creation); i++) {
    char name[32] = "";
    const H5Z_filter_t filter =
        H5Pget_filter2(creation, i, NULL, NULL, NULL, sizeof name, name, NULL);
    if (H5Zfilter_avail(filter) > 0 || (filter == PB_FILTER_LZF && H5Zregister(&lzf) >= 0))
      continue;
    return pb_arena_print(arena,
                          "needs HDF5's filter %d (%s); install that plugin, or write the file "
                          "with gzip or LZF",
                          filter, name);
  }
  return NULL;
}

// ---- Reading ----

static int64_t span(const pb_scan_part *part) {
  return part->picks[part->pick_count - 1].field->position - part->picks->field->position + 1;
}

pb_status pb_window_read(const pb_table *table, const pb_scan_part *part, int64_t first_row,
                         int64_t rows, char *buffer, pb_error *error) {
  const int axis = part->dataset->patient_axis;
  hsize_t start[2];
  hsize_t count[2];
  start[axis] = first_row;
  count[axis] = rows;
  start[1 - axis] = part->picks->field->position;
  count[1 - axis] = span(part);
  const hid_t in_memory = H5Screate_simple(part->dataset->rank, count, NULL);
  const hid_t in_file = H5Dget_space(part->handle);
  pb_status status = PB_OK;
  if (H5Sselect_hyperslab(in_file, H5S_SELECT_SET, start, NULL, count, NULL) < 0 ||
      H5Dread(part->handle, part->memory_type, in_memory, in_file, H5P_DEFAULT, buffer) < 0) {
    status = pb_fail_part(table, part, first_row, pb_hdf5_last_cause().text, error);
  }
  pb_hdf5_release(in_file);
  pb_hdf5_release(in_memory);
  return status;
}

// Looks up each string's code or identifier, or without `codes` collects the strings.
static pb_status code_strings(pb_table *table, const pb_scan_part *part, const char *buffer,
                              int64_t first_row, int64_t rows, double *codes, pb_error *error) {
  const pb_pick *pick = part->picks;
  for (int64_t i = 0; i < rows; i++) {
    size_t size = 0;
    const char *text = pb_hdf5_text_at(part->text, buffer, i, &size);
    if (!codes) {
      pb_collect_text(table, pick->entry, text, size, first_row + i);
      continue;
    }
    codes[i] = pb_code_text(pick->entry, pick->identifier, text, size);
    if (codes[i] < 0) return pb_fail_changed(table, error);
  }
  return PB_OK;
}

static pb_status read_strings(pb_table *table, const pb_scan_part *part, int64_t first_row,
                              int64_t rows, double *codes, pb_error *error) {
  const int64_t step = TEXT_PIECE_BYTES / pb_max(TYPICAL_STRING_BYTES, (int64_t)part->text.size);
  for (int64_t done = 0; done < rows && (codes || !part->picks->entry->problem); done += step) {
    if (!codes) PB_TRY(pb_check_stop(table->options, error));
    const int64_t count = pb_min(step, rows - done);
    const int64_t row = first_row + done;
    char *buffer = calloc(count, part->text.size);
    if (!buffer) return PB_OUT_OF_MEMORY(error);
    pb_status status = pb_window_read(table, part, row, count, buffer, error);
    if (status == PB_OK) {
      status = code_strings(table, part, buffer, row, count, codes ? codes + done : NULL, error);
    }
    // What a failed read left in the buffer may not be pointers.
    pb_hdf5_text_free(part->text, buffer, status == PB_BAD_INPUT ? 0 : count);
    PB_TRY(status);
  }
  return PB_OK;
}

pb_status pb_window_collect(pb_table *table, const pb_scan_part *part, pb_error *error) {
  const pb_span rows = pb_own_rows(table->options, table->rows);
  return read_strings(table, part, rows.first, pb_span_length(rows), NULL, error);
}

// ---- Opening ----

// Cells that pb_decode knows come as they are stored, and other numbers as doubles.
static void choose_memory_type(pb_scan_part *part) {
  const pb_field *field = part->picks->field;
  const hid_t stored = H5Dget_type(part->handle);
  hid_t cell = field->member < 0 ? H5Tcopy(stored) : H5Tget_member_type(stored, field->member);
  if (field->type.kind == PB_OTHER_NUMBER) {
    pb_hdf5_release(cell);
    cell = H5Tcopy(H5T_NATIVE_DOUBLE);
  }
  if (field->type.kind == PB_STRING) part->text = pb_hdf5_text_of(cell);
  part->memory_type = cell;
  if (field->member >= 0) {
    char *name = H5Tget_member_name(stored, field->member);
    part->memory_type = H5Tcreate(H5T_COMPOUND, H5Tget_size(cell));
    H5Tinsert(part->memory_type, name, 0, cell);
    H5free_memory(name);
    pb_hdf5_release(cell);
  }
  pb_hdf5_release(stored);
  for (pb_pick *pick = part->picks; pick < part->picks + part->pick_count; pick++) {
    if (pick->type.kind > PB_FLOAT64) pick->type = (pb_cell_type){PB_FLOAT64, false};
  }
}

// A cache of one band of chunks lets a sweep decompress each of them once.
static void reopen_with_cache(const pb_table *table, pb_scan_part *part, hid_t creation) {
  enum { STORED_REFERENCE_BYTES = 16 };
  hsize_t chunk[2] = {1, 1};
  if (H5Pget_layout(creation) != H5D_CHUNKED || H5Pget_chunk(creation, 2, chunk) < 0) return;
  const int64_t width = pb_max(1, (int64_t)chunk[1 - part->dataset->patient_axis]);
  const int64_t across = pb_divide_up(span(part) - 1, width) + 1;
  const int64_t element = part->element_bytes + (part->text.variable ? STORED_REFERENCE_BYTES : 0);
  part->cache_bytes = across * pb_min(UINT32_MAX, (int64_t)(chunk[0] * chunk[1]) * element);
  const hid_t access = H5Pcreate(H5P_DATASET_ACCESS);
  H5Pset_chunk_cache(access, 4 * across + 1, part->cache_bytes, 1);
  pb_hdf5_release(part->handle);
  part->handle = H5Dopen2(((pb_hdf5_table *)table->state)->location, part->dataset->link, access);
  pb_hdf5_release(access);
}

pb_status pb_window_open(pb_scan *scan, pb_scan_part *part, pb_error *error) {
  choose_memory_type(part);
  const hid_t creation = H5Dget_create_plist(part->handle);
  const char *problem = pb_hdf5_filter_problem(creation, &scan->arena);
  reopen_with_cache(scan->table, part, creation);
  pb_hdf5_release(creation);
  if (problem || scan->arena.failed) {
    return pb_fail_column(scan->table, part->dataset->name, problem, error);
  }
  part->element_bytes = pb_cell_size(part->picks->type.kind);
  part->ring_bands = part->tile_count = 1;
  return PB_OK;
}

int64_t pb_window_memory(const pb_scan_part *part, int64_t rows) {
  return rows * span(part) * part->element_bytes + part->cache_bytes +
         (part->text.size ? TEXT_PIECE_BYTES : 0);
}

pb_status pb_window_prepare(pb_table *table, pb_scan_part *part, int64_t first_row, int64_t rows,
                            pb_error *error) {
  const int64_t bytes = rows * span(part) * part->element_bytes;
  if (bytes > part->tile_bytes) {
    free(part->ring);
    part->ring = malloc(bytes);
    part->tile_bytes = part->ring ? bytes : 0;
    if (!part->ring) return PB_OUT_OF_MEMORY(error);
  }
  const bool by_rows = part->dataset->patient_axis == 0;
  part->origin = first_row;
  part->band_rows = rows;
  part->row_step = part->element_bytes * (by_rows ? span(part) : 1);
  for (pb_pick *pick = part->picks; pick < part->picks + part->pick_count; pick++) {
    const int64_t position = pick->field->position - part->picks->field->position;
    pick->offset = position * part->element_bytes * (by_rows ? 1 : rows);
  }
  if (!part->text.size) return pb_window_read(table, part, first_row, rows, part->ring, error);
  return read_strings(table, part, first_row, rows, (double *)part->ring, error);
}
