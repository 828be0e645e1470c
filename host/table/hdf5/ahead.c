// Asking the kernel for the rows after a range, so that the disk works while the caller computes.
// The pages are only cached, never mapped, so they count against no cap on memory.
#include <fcntl.h>

#include "host/table/hdf5/scan.h"

// Linux cuts each request down to the device's window, which may be this small.
enum { REQUEST_BYTES = 1 << 17 };

// HDF5 finds a chunk's address by walking the whole index. Reading this many bytes takes far longer
// than passing one chunk there.
enum { BYTES_PER_INDEXED_CHUNK = 4096 };

static void advise(const pb_scan_part *part, int64_t address, int64_t size) {
  for (int64_t done = 0; done < size; done += REQUEST_BYTES) {
    posix_fadvise(part->file, address + done, pb_min(REQUEST_BYTES, size - done),
                  POSIX_FADV_WILLNEED);
  }
}

static void advise_direct(const pb_scan_part *part, int64_t first_row, int64_t rows) {
  const bool by_rows = part->dataset->patient_axis == 0;
  for (int64_t i = 0; i < (by_rows ? 1 : part->pick_count); i++) {
    const int64_t column = by_rows ? 0 : part->picks[i].offset - part->picks[i].field->offset;
    advise(part, part->address + column + first_row * part->row_step, rows * part->row_step);
  }
}

// Advises all from one chunk to another, if no more than twice their `count` could lie between.
static bool advise_span(const pb_scan_part *part, const int64_t bands[2], int64_t first_tile,
                        int64_t last_tile) {
  haddr_t addresses[2] = {HADDR_UNDEF, HADDR_UNDEF};
  hsize_t size = 0;
  for (int i = 0; i < 2; i++) {
    hsize_t corner[2];
    unsigned skipped = 0;
    pb_chunks_corner(part, bands[i], i ? last_tile : first_tile, corner);
    H5Dget_chunk_info_by_coord(part->handle, corner, &skipped, &addresses[i], &size);
  }
  const int64_t chunks = (bands[1] - bands[0] + 1) * (last_tile - first_tile + 1);
  if (addresses[1] == HADDR_UNDEF || addresses[1] < addresses[0] ||
      addresses[1] - addresses[0] > (haddr_t)(2 * chunks * part->tile_bytes)) {
    return false;
  }
  advise(part, (int64_t)addresses[0], (int64_t)(addresses[1] - addresses[0] + size));
  return true;
}

// Writers put chunks in order, either a band at a time or a column at a time.
static void advise_chunks(const pb_scan_part *part, int64_t first_row, int64_t rows) {
  const int64_t bands[2] = {pb_divide_up(first_row, part->band_rows),
                            (first_row + rows - 1) / part->band_rows};
  const int64_t column_bytes = (bands[1] - bands[0] + 1) * part->tile_bytes;
  const int64_t search_bytes = part->chunk_count * BYTES_PER_INDEXED_CHUNK;
  if (search_bytes > column_bytes * part->tile_count ||
      advise_span(part, bands, 0, part->tile_count - 1))
    return;
  for (int64_t tile = 0; search_bytes <= column_bytes && tile < part->tile_count; tile++)
    advise_span(part, bands, tile, tile);
}

void pb_hdf5_read_ahead(const pb_scan_part *part, int64_t first_row, int64_t rows) {
  if (rows <= 0 || part->file < 0) return;
  if (part->route == PB_DIRECT) advise_direct(part, first_row, rows);
  if (part->route == PB_CHUNKS) PB_QUIETLY(advise_chunks(part, first_row, rows));
}
