// Writing contiguous datasets. HDF5 lays the file out and closes it; threads then fill it
// themselves. That is parallel, and a full disk never meets the library, which cannot recover.
#ifndef PB_TABLE_HDF5_WRITER_H
#define PB_TABLE_HDF5_WRITER_H

#include "host/system/output.h"
#include "host/table/hdf5/cells.h"
#include "host/table/hdf5/library.h"

// A dataset to write. Unset strings are left out.
typedef struct pb_slot {
  const char *name;
  const char *block;
  pb_cell_kind kind;  // a signed integer, PB_UINT8, PB_UINT16, PB_FLOAT32 or PB_FLOAT64
  int64_t width;      // of a matrix; 0 for a vector
  const char *const *levels;
  int64_t level_count;
  const char *const *flag_labels;  // [2]
  const char *identifiers;         // PB_INSTEAD or PB_BESIDE
  int64_t address;                 // set by pb_writer_open

  // A sparse block is a csr_matrix, as AnnData writes one. `address` is that of its `data`.
  bool is_sparse;
  int64_t entries;
  const char *const *names;  // [width], or NULL
  int64_t indices_address, indptr_address;
} pb_slot;

// The narrowest that holds these cells exactly.
pb_cell_kind pb_narrowest_kind(const pb_summary *cells, int64_t rows);

typedef struct pb_writer {
  pb_output output;
  int file;
} pb_writer;

// Whatever the status, pb_writer_close follows.
pb_status pb_writer_open(pb_writer *writer, const char *path, const char *input, int64_t rows,
                         pb_slot *slots, int64_t count, pb_error *error);

// Threads may call it together.
pb_status pb_writer_put(const pb_writer *writer, const pb_slot *slot, int64_t first_row,
                        int64_t rows, const void *cells, pb_error *error);

// The same for up to PB_BLOCK_ROWS cells of a vector, which it narrows to the slot's kind.
pb_status pb_writer_put_cells(const pb_writer *writer, const pb_slot *slot, int64_t first_row,
                              int64_t rows, const double *cells, pb_error *error);

// Up to PB_BLOCK_ROWS rows of a sparse block, whose first column has the number `first_column`.
pb_status pb_writer_put_sparse(const pb_writer *writer, const pb_slot *slot, pb_span rows,
                               int64_t first_entry, const pb_sparse_rows *sparse,
                               int64_t first_column, pb_error *error);

// A sparse block's `data` and `indices`, as vectors.
static inline pb_slot pb_slot_data(const pb_slot *slot) {
  return (pb_slot){"data", .kind = slot->kind, .address = slot->address};
}
static inline pb_slot pb_slot_indices(const pb_slot *slot) {
  return (pb_slot){"indices", .kind = PB_INT32, .address = slot->indices_address};
}

// Reads back what was put.
pb_status pb_writer_get(const pb_writer *writer, const pb_slot *slot, int64_t first_row,
                        int64_t rows, void *cells, pb_error *error);

// Sets an attribute of the file.
pb_status pb_writer_note(const pb_writer *writer, const char *name, double value, pb_error *error);

// The file appears only if `status` is PB_OK.
pb_status pb_writer_close(pb_writer *writer, pb_status status, pb_error *error);

#endif
