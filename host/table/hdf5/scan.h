// Reading chosen columns of an HDF5 table. Those that share stored bytes make a part, and each
// part takes the fastest route that its storage allows.
#ifndef PB_TABLE_HDF5_SCAN_H
#define PB_TABLE_HDF5_SCAN_H

#include "host/table/hdf5/dataset.h"

typedef enum pb_route {
  PB_DIRECT,   // contiguous: each thread reads the file itself
  PB_CHUNKS,   // raw chunks from HDF5, decompressed by our threads
  PB_LIBRARY,  // H5Dread, on one thread
} pb_route;

enum { PB_FILTER_LZF = 32000 };

// A column in a part. In memory, its cell of row r is `offset + r * row_step` into its tile.
typedef struct pb_pick {
  pb_entry *entry;
  pb_field *field;
  pb_cell_type type;  // as the route delivers it
  bool identifier;
  int64_t output;  // its place in the scan
  int64_t tile;    // within a band
  int64_t offset;
} pb_pick;

// Prepared rows lie in a ring of bands. A band is the tiles that cover `band_rows` rows: chunks,
// or the one range that H5Dread returned.
typedef struct pb_scan_part {
  const pb_dataset *dataset;
  pb_pick *picks;  // [pick_count], by ascending position
  int64_t pick_count;
  pb_route route;
  hid_t handle;
  int64_t element_bytes;
  int64_t row_step;

  char *ring;  // [ring_bands][tile_count][tile_bytes]
  int64_t ring_bands;
  int64_t first_band;  // the ring holds bands from this one
  int64_t end_band;    // up to this one
  int64_t origin;      // the row at which band 0 starts
  int64_t band_rows;
  int64_t tile_count;
  int64_t tile_bytes;

  int file;  // HDF5's own descriptor, which stays open while the dataset does; or -1

  // PB_DIRECT
  int64_t address;

  // PB_CHUNKS
  int64_t *tile_positions;  // [tile_count]: where each starts across the dataset
  int64_t chunk_count;      // in the dataset
  int shuffle_index;        // in the filter pipeline, or -1
  int compression_index;
  H5Z_filter_t compression;

  // PB_LIBRARY
  hid_t memory_type;
  pb_hdf5_text text;
  int64_t cache_bytes;
} pb_scan_part;

extern const pb_scanner pb_hdf5_scanner;
pb_status pb_hdf5_collect(pb_table *table, pb_entry *const *entries, int64_t count,
                          pb_error *error);
pb_status pb_hdf5_read(const pb_scan *scan, int64_t first_row, int64_t rows, double *cells,
                       int64_t stride, pb_error *error);

typedef struct pb_hdf5_scan {
  pb_scan_part *parts;  // [count]
  int64_t count;
} pb_hdf5_scan;

// ---- Routes ----

// For an open dataset. It also sets the part's `file` and `element_bytes`.
void pb_hdf5_choose_route(pb_scan_part *part, hid_t creation);

int64_t pb_direct_memory(const pb_scan_part *part);  // for each thread
// NULL, or why it failed.
const char *pb_direct_read(const pb_scan_part *part, int64_t at, int64_t size, char *buffer);

// Whether we can undo a dataset's filters ourselves; if so, `part` records them.
bool pb_chunks_accept(pb_scan_part *part, hid_t creation);
pb_status pb_chunks_open(pb_scan *scan, pb_scan_part *part, hid_t creation, pb_error *error);
void pb_chunks_corner(const pb_scan_part *part, int64_t band, int64_t tile, hsize_t corner[2]);
// Threads may call it together. It gives no message.
pb_status pb_chunks_load(const pb_scan_part *part, int64_t band, int64_t tile, char *out);
int64_t pb_chunks_memory(const pb_scan_part *part, int64_t rows);
pb_status pb_chunks_prepare(pb_scan *scan, int64_t first_row, int64_t rows, pb_error *error);

pb_status pb_window_open(pb_scan *scan, pb_scan_part *part, pb_error *error);
pb_status pb_window_collect(pb_table *table, const pb_scan_part *part, pb_error *error);
pb_status pb_window_read(const pb_table *table, const pb_scan_part *part, int64_t first_row,
                         int64_t rows, char *buffer, pb_error *error);
int64_t pb_window_memory(const pb_scan_part *part, int64_t rows);
pb_status pb_window_prepare(pb_table *table, pb_scan_part *part, int64_t first_row, int64_t rows,
                            pb_error *error);

void pb_hdf5_read_ahead(const pb_scan_part *part, int64_t first_row, int64_t rows);

pb_status pb_fail_part(const pb_table *table, const pb_scan_part *part, int64_t row,
                       const char *cause, pb_error *error);

#endif
