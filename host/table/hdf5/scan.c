// Sorting a scan's columns into parts, and choosing each part's route.
#include "host/table/hdf5/scan.h"

#include <inttypes.h>
#include <stdlib.h>

pb_status pb_fail_part(const pb_table *table, const pb_scan_part *part, int64_t row,
                       const char *cause, pb_error *error) {
  return PB_FAIL(error, PB_BAD_INPUT,
                 "%s: dataset '%s' cannot be read from row %" PRId64
                 " (%s); copy or write the file again",
                 table->path, part->dataset->name, row + 1, cause);
}

// The table lists columns by dataset, then by member or position.
static int compare_picks(const void *a, const void *b) {
  const pb_entry *left = ((const pb_pick *)a)->entry;
  const pb_entry *right = ((const pb_pick *)b)->entry;
  return (left > right) - (left < right);
}

// References to text take more room in the file than in memory, which moves the members of a
// record that has any.
static bool has_fixed_size(hid_t type) {
  if (H5Tget_class(type) != H5T_COMPOUND) return true;
  bool fixed = true;
  for (int i = 0; fixed && i < H5Tget_nmembers(type); i++) {
    const hid_t member = H5Tget_member_type(type, i);
    const H5T_class_t class = H5Tget_class(member);
    fixed = class == H5T_INTEGER || class == H5T_FLOAT || class == H5T_ENUM ||
            class == H5T_BITFIELD || (class == H5T_STRING && H5Tis_variable_str(member) == 0);
    pb_hdf5_release(member);
  }
  return fixed;
}

static int descriptor_of(hid_t handle) {
  const hid_t file = H5Iget_file_id(handle);
  void *descriptor = NULL;
  H5Fget_vfd_handle(file, H5P_DEFAULT, &descriptor);
  pb_hdf5_release(file);
  return descriptor ? *(const int *)descriptor : -1;
}

static bool find_bytes(pb_scan_part *part) {
  const haddr_t address = H5Dget_offset(part->handle);
  const int64_t *extent = part->dataset->extent;
  const double bytes = (double)extent[0] * (double)extent[1] * (double)part->element_bytes;
  if (part->file < 0 || (double)address + bytes > 0x1p62) return false;
  part->address = (int64_t)address;
  return true;
}

static pb_route choose_route(pb_scan_part *part, hid_t creation) {
  const hid_t type = H5Dget_type(part->handle);
  const bool raw = part->picks->type.kind <= PB_FLOAT64 && has_fixed_size(type);
  part->element_bytes = (int64_t)H5Tget_size(type);
  pb_hdf5_release(type);
  if (!raw || H5Pget_external_count(creation) > 0) return PB_LIBRARY;
  const H5D_layout_t layout = H5Pget_layout(creation);
  if (layout == H5D_CONTIGUOUS && find_bytes(part)) return PB_DIRECT;
  return layout == H5D_CHUNKED && pb_chunks_accept(part, creation) ? PB_CHUNKS : PB_LIBRARY;
}

void pb_hdf5_choose_route(pb_scan_part *part, hid_t creation) {
  part->file = descriptor_of(part->handle);
  part->route = choose_route(part, creation);
}

static bool can_share(const pb_scan_part *part, const pb_pick *pick) {
  const pb_field *first = part->picks->field;
  if (pick->field->dataset != part->dataset) return false;
  if (part->route != PB_LIBRARY) return pick->type.kind <= PB_FLOAT64;
  return first->type.kind != PB_STRING && pick->field->member == first->member;
}

static void open_direct(const pb_table *table, pb_scan_part *part) {
  const bool by_rows = part->dataset->patient_axis == 0;
  const int64_t position_step = part->element_bytes * (by_rows ? 1 : table->rows);
  part->row_step = part->element_bytes * (by_rows ? part->dataset->extent[1] : 1);
  for (pb_pick *pick = part->picks; pick < part->picks + part->pick_count; pick++) {
    pick->offset = pick->field->position * position_step + pick->field->offset;
  }
}

// Takes as many of the `available` picks as can share the first one's bytes.
static pb_status open_part(pb_scan *scan, pb_scan_part *part, int64_t available, pb_error *error) {
  pb_table *table = scan->table;
  pb_dataset *dataset = part->picks->field->dataset;
  part->dataset = dataset;
  part->handle = H5Dopen2(((pb_hdf5_table *)table->state)->location, dataset->link, H5P_DEFAULT);
  if (part->handle < 0) return pb_fail_part(table, part, 0, pb_hdf5_last_cause().text, error);
  if (!dataset->checked) {
    dataset->problem =
        pb_hdf5_storage_problem(part->handle, table->options->allow_links, &scan->arena);
    if (!dataset->problem && dataset->mask_link)
      dataset->problem = pb_frames_read_mask(table, dataset);
    dataset->checked = true;
  }
  if (dataset->problem) return pb_fail_column(table, dataset->name, dataset->problem, error);

  const hid_t creation = H5Dget_create_plist(part->handle);
  pb_hdf5_choose_route(part, creation);
  part->pick_count = 1;
  while (part->pick_count < available && can_share(part, &part->picks[part->pick_count])) {
    part->pick_count++;
  }
  pb_status status = PB_OK;
  if (part->route == PB_DIRECT) open_direct(table, part);
  if (part->route == PB_CHUNKS) status = pb_chunks_open(scan, part, creation, error);
  if (part->route == PB_LIBRARY) status = pb_window_open(scan, part, error);
  pb_hdf5_release(creation);
  return status;
}

static pb_status open_scan(pb_scan *scan, pb_error *error) {
  pb_hdf5_scan *state = PB_NEW(&scan->arena, pb_hdf5_scan, 1);
  pb_pick *picks = PB_NEW(&scan->arena, pb_pick, scan->count);
  pb_scan_part *parts = PB_NEW(&scan->arena, pb_scan_part, scan->count);
  if (!state || !picks || !parts) return PB_OUT_OF_MEMORY(error);
  state->parts = parts;
  scan->state = state;
  for (int64_t i = 0; i < scan->count; i++) {
    pb_entry *entry = &scan->table->entries[scan->columns[i]];
    pb_field *field = entry->source;
    if (scan->identifiers[i] && field->identifiers) field = field->identifiers;
    picks[i] =
        (pb_pick){entry, field, field->type, scan->identifiers[i] && !field->hashed, .output = i};
  }
  qsort(picks, scan->count, sizeof *picks, compare_picks);
  pb_status status = PB_OK;
  for (int64_t taken = 0; taken < scan->count && status == PB_OK;) {
    pb_scan_part *part = &parts[state->count++];
    part->picks = picks + taken;
    PB_QUIETLY(status = open_part(scan, part, scan->count - taken, error));
    taken += part->pick_count;
  }
  return status;
}

static void close_scan(pb_scan *scan) {
  const pb_hdf5_scan *state = scan->state;
  for (pb_scan_part *part = state->parts; part < state->parts + state->count; part++) {
    PB_QUIETLY(pb_hdf5_release(part->memory_type); pb_hdf5_release(part->handle));
    free(part->ring);
  }
}

static int64_t memory(const pb_scan *scan, int64_t rows) {
  enum { OPEN_DATASET_BYTES = 1 << 14 };
  const pb_hdf5_scan *state = scan->state;
  const int threads = scan->table->threads;
  // In doubles, since a file may declare sizes whose sum overflows.
  double held = 0;
  int64_t reading = 0;
  int64_t largest_chunk = 0;
  int64_t chunks = 0;
  for (const pb_scan_part *part = state->parts; part < state->parts + state->count; part++) {
    held += OPEN_DATASET_BYTES;
    if (part->route == PB_DIRECT) reading = pb_max(reading, pb_direct_memory(part));
    if (part->route == PB_LIBRARY) held += (double)pb_window_memory(part, rows);
    if (part->route != PB_CHUNKS) continue;
    const int64_t bytes = pb_chunks_memory(part, rows);
    held += (double)bytes;
    chunks = pb_min(threads, chunks + bytes / part->tile_bytes);
    largest_chunk = pb_max(largest_chunk, part->tile_bytes);
  }
  // A thread that decompresses holds a chunk as stored, and again before unshuffling.
  held += (double)threads * (double)reading + 2.0 * (double)(chunks * largest_chunk);
  return held < 0x1p60 ? (int64_t)held : INT64_C(1) << 60;
}

static pb_status prepare(pb_scan *scan, int64_t first_row, int64_t rows, pb_error *error) {
  const pb_hdf5_scan *state = scan->state;
  bool chunked = false;
  for (pb_scan_part *part = state->parts; part < state->parts + state->count; part++) {
    chunked |= part->route == PB_CHUNKS;
    if (part->route != PB_LIBRARY) continue;
    pb_status status = PB_OK;
    PB_QUIETLY(status = pb_window_prepare(scan->table, part, first_row, rows, error));
    PB_TRY(status);
  }
  if (chunked) PB_TRY(pb_chunks_prepare(scan, first_row, rows, error));
  const int64_t next = first_row + rows;
  for (const pb_scan_part *part = state->parts; part < state->parts + state->count; part++) {
    pb_hdf5_read_ahead(part, next, pb_min(rows, scan->table->rows - next));
  }
  return PB_OK;
}

const pb_scanner pb_hdf5_scanner = {open_scan, close_scan, memory, prepare, pb_hdf5_read};

// A scan of a column's identifiers needs no levels, so it can open the dataset to collect them.
pb_status pb_hdf5_collect(pb_table *table, pb_entry *const *entries, int64_t count,
                          pb_error *error) {
  for (int64_t i = 0; i < count; i++) {
    const int64_t column = PB_AS_IDENTIFIER(entries[i] - table->entries);
    pb_scan *scan = NULL;
    PB_TRY(pb_scan_open(table, &column, 1, &scan, error));
    pb_status status = PB_OK;
    PB_QUIETLY(status = pb_window_collect(table, ((pb_hdf5_scan *)scan->state)->parts, error));
    pb_scan_close(scan);
    PB_TRY(status);
  }
  return PB_OK;
}
