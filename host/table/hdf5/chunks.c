// Chunked datasets. H5Dread would decompress under the library's one lock, so threads take turns
// only to fetch a chunk as it is stored.
#include <libdeflate.h>
#include <lzf.h>
#include <stdlib.h>
#include <string.h>

#include "host/table/hdf5/scan.h"

static H5Z_filter_t filter_at(hid_t creation, int index, unsigned *parameter) {
  size_t count = 1;
  unsigned flags = 0;
  return H5Pget_filter2(creation, index, &flags, &count, parameter, 0, NULL, NULL);
}

// An optional shuffle, then optionally gzip or LZF.
bool pb_chunks_accept(pb_scan_part *part, hid_t creation) {
  const int count = H5Pget_nfilters(creation);
  int next = 0;
  unsigned parameter = 0;
  part->shuffle_index = part->compression_index = -1;
  if (next < count && filter_at(creation, next, &parameter) == H5Z_FILTER_SHUFFLE &&
      parameter == part->element_bytes) {
    part->shuffle_index = next++;
  }
  if (next < count) part->compression = filter_at(creation, next, &parameter);
  if (part->compression == H5Z_FILTER_DEFLATE || part->compression == PB_FILTER_LZF) {
    part->compression_index = next++;
  }
  unsigned unfiltered_edges = 0;
  H5Pget_chunk_opts(creation, &unfiltered_edges);
  return next == count && !unfiltered_edges &&
         pb_hdf5_has_every_chunk(part->handle, &part->chunk_count);
}

pb_status pb_chunks_open(pb_scan *scan, pb_scan_part *part, hid_t creation, pb_error *error) {
  hsize_t chunk[2] = {1, 1};
  H5Pget_chunk(creation, 2, chunk);
  const double bytes = (double)chunk[0] * (double)chunk[1] * (double)part->element_bytes;
  if (bytes < 1 || bytes > UINT32_MAX) {
    return pb_fail_part(scan->table, part, 0, "its chunks are past the limit of 4 GB", error);
  }
  const int axis = part->dataset->patient_axis;
  const int64_t steps[2] = {(int64_t)chunk[1] * part->element_bytes, part->element_bytes};
  const int64_t width = (int64_t)chunk[1 - axis];
  part->band_rows = (int64_t)chunk[axis];
  part->row_step = steps[axis];
  part->tile_bytes = (int64_t)bytes;
  part->tile_positions = PB_NEW(&scan->arena, int64_t, part->pick_count);
  if (!part->tile_positions) return PB_OUT_OF_MEMORY(error);
  for (pb_pick *pick = part->picks; pick < part->picks + part->pick_count; pick++) {
    const int64_t within = pick->field->position % width;
    const int64_t start = pick->field->position - within;
    if (part->tile_count == 0 || part->tile_positions[part->tile_count - 1] != start) {
      part->tile_positions[part->tile_count++] = start;
    }
    pick->tile = part->tile_count - 1;
    pick->offset = within * steps[1 - axis] + pick->field->offset;
  }
  return PB_OK;
}

// The most that any range of `rows` rows touches.
static int64_t bands_for(const pb_scan_part *part, int64_t rows) {
  const int64_t all =
      pb_divide_up(part->dataset->extent[part->dataset->patient_axis], part->band_rows);
  return pb_min(all, pb_divide_up(rows - 1, part->band_rows) + 1);
}

int64_t pb_chunks_memory(const pb_scan_part *part, int64_t rows) {
  int64_t bytes = 0;
  const int64_t tiles = bands_for(part, rows) * part->tile_count;
  return __builtin_mul_overflow(tiles, part->tile_bytes, &bytes) ? INT64_MAX / 2 : bytes;
}

// ---- One chunk ----

typedef struct stored_chunk {
  char *bytes;
  hsize_t size;
  uint32_t skipped;  // a bit for each filter that was not applied
} stored_chunk;

static pb_status fetch(hid_t handle, const hsize_t *corner, int64_t most, stored_chunk *chunk) {
  if (H5Dget_chunk_storage_size(handle, corner, &chunk->size) < 0 || chunk->size == 0 ||
      chunk->size > (hsize_t)most) {
    return PB_BAD_INPUT;
  }
  chunk->bytes = malloc(chunk->size);
  if (!chunk->bytes) return PB_NO_RESOURCE;
#if H5_VERSION_GE(2, 0, 0)
  size_t room = chunk->size;
  const herr_t read =
      H5Dread_chunk2(handle, H5P_DEFAULT, corner, &chunk->skipped, chunk->bytes, &room);
#else
  const herr_t read = H5Dread_chunk(handle, H5P_DEFAULT, corner, &chunk->skipped, chunk->bytes);
#endif
  return read < 0 ? PB_BAD_INPUT : PB_OK;
}

static pb_status decompress(const pb_scan_part *part, const stored_chunk *chunk, char *out) {
  const size_t size = part->tile_bytes;
  if (part->compression == PB_FILTER_LZF) {
    return lzf_decompress(chunk->bytes, chunk->size, out, size) == size ? PB_OK : PB_BAD_INPUT;
  }
  struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
  if (!inflater) return PB_NO_RESOURCE;
  const enum libdeflate_result result =
      libdeflate_zlib_decompress(inflater, chunk->bytes, chunk->size, out, size, NULL);
  libdeflate_free_decompressor(inflater);
  return result == LIBDEFLATE_SUCCESS ? PB_OK : PB_BAD_INPUT;
}

static inline __attribute__((always_inline)) void interleave(const char *restrict planes,
                                                             int64_t width, int64_t count,
                                                             char *restrict out) {
  for (int64_t i = 0; i < count; i++) {
    for (int64_t byte = 0; byte < width; byte++) out[i * width + byte] = planes[byte * count + i];
  }
}

// A shuffled chunk holds every element's first byte, then every second byte, and so on.
// Constant widths let the compiler use vector shuffles.
static void unshuffle(const char *planes, int64_t width, int64_t count, char *out) {
  if (width == 2) {
    interleave(planes, 2, count, out);
  } else if (width == 4) {
    interleave(planes, 4, count, out);
  } else if (width == 8) {
    interleave(planes, 8, count, out);
  } else {
    interleave(planes, width, count, out);
  }
}

static bool applied(const stored_chunk *chunk, int index) {
  return index >= 0 && !(chunk->skipped >> index & 1);
}

static pb_status undo_filters(const pb_scan_part *part, stored_chunk *chunk, char *tile) {
  const bool shuffled = applied(chunk, part->shuffle_index) && part->element_bytes > 1;
  if (applied(chunk, part->compression_index)) {
    if (!shuffled) return decompress(part, chunk, tile);
    char *planes = malloc(part->tile_bytes);
    const pb_status status = planes ? decompress(part, chunk, planes) : PB_NO_RESOURCE;
    free(chunk->bytes);
    chunk->bytes = planes;
    PB_TRY(status);
  } else if (chunk->size != (hsize_t)part->tile_bytes) {
    return PB_BAD_INPUT;
  }
  if (shuffled) {
    unshuffle(chunk->bytes, part->element_bytes, part->tile_bytes / part->element_bytes, tile);
  } else {
    memcpy(tile, chunk->bytes, part->tile_bytes);
  }
  return PB_OK;
}

void pb_chunks_corner(const pb_scan_part *part, int64_t band, int64_t tile, hsize_t corner[2]) {
  corner[part->dataset->patient_axis] = band * part->band_rows;
  corner[1 - part->dataset->patient_axis] = part->tile_positions[tile];
}

pb_status pb_chunks_load(const pb_scan_part *part, int64_t band, int64_t tile, char *out) {
  hsize_t corner[2];
  pb_chunks_corner(part, band, tile, corner);
  stored_chunk chunk = {0};
  pb_status status = PB_OK;
#pragma omp critical(pb_hdf5)
  {
    PB_QUIETLY(status = fetch(part->handle, corner, 2 * part->tile_bytes + 1024, &chunk));
    // Errors left on another thread's stack keep HDF5 from closing.
    if (status != PB_OK) H5Eclear2(H5E_DEFAULT);
  }
  if (status == PB_OK) status = undo_filters(part, &chunk, out);
  free(chunk.bytes);
  return status;
}

static pb_status load(pb_scan *scan, const pb_scan_part *part, int64_t band, int64_t tile) {
  __atomic_fetch_add(&scan->chunks_loaded, 1, __ATOMIC_RELAXED);
  char *slot = part->ring + (band % part->ring_bands * part->tile_count + tile) * part->tile_bytes;
  return pb_chunks_load(part, band, tile, slot);
}

// ---- A range of rows ----

static bool make_room(pb_scan_part *part, int64_t rows) {
  if (bands_for(part, rows) <= part->ring_bands) return true;
  free(part->ring);
  part->ring = malloc(pb_chunks_memory(part, rows));
  part->ring_bands = part->ring ? bands_for(part, rows) : 0;
  part->first_band = part->end_band = 0;
  return part->ring != NULL;
}

typedef struct failure {
  pb_status status;
  const pb_scan_part *part;
  int64_t row;
} failure;

// Every thread of the team calls this. None waits at its end, so small datasets overlap.
static void load_bands(pb_scan *scan, const pb_scan_part *part, int64_t first_row, int64_t rows,
                       failure *first) {
  const int64_t first_band = first_row / part->band_rows;
  const int64_t tiles =
      (pb_divide_up(first_row + rows, part->band_rows) - first_band) * part->tile_count;
#pragma omp for schedule(dynamic) nowait
  for (int64_t i = 0; i < tiles; i++) {
    const int64_t band = first_band + i / part->tile_count;
    if (band >= part->first_band && band < part->end_band) continue;
    const failure own = {load(scan, part, band, i % part->tile_count), part,
                         band * part->band_rows};
    if (own.status == PB_OK) continue;
#pragma omp critical(pb_hdf5)
    if (!first->part || part < first->part || (part == first->part && own.row < first->row)) {
      *first = own;
    }
  }
}

pb_status pb_chunks_prepare(pb_scan *scan, int64_t first_row, int64_t rows, pb_error *error) {
  const pb_hdf5_scan *state = scan->state;
  pb_scan_part *const end = state->parts + state->count;
  for (pb_scan_part *part = state->parts; part < end; part++) {
    if (part->route == PB_CHUNKS && !make_room(part, rows)) return PB_OUT_OF_MEMORY(error);
  }
  failure first = {PB_OK, NULL, 0};
#pragma omp parallel num_threads(scan->table->threads)
  for (const pb_scan_part *part = state->parts; part < end; part++) {
    if (part->route == PB_CHUNKS) load_bands(scan, part, first_row, rows, &first);
  }
  for (pb_scan_part *part = state->parts; part < end; part++) {
    if (part->route != PB_CHUNKS) continue;
    part->first_band = first_row / part->band_rows;
    part->end_band = first.part ? 0 : pb_divide_up(first_row + rows, part->band_rows);
  }
  if (!first.part) return PB_OK;
  if (first.status == PB_NO_RESOURCE) return PB_OUT_OF_MEMORY(error);
  return pb_fail_part(scan->table, first.part, first.row, "a chunk is damaged", error);
}
