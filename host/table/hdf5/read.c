// From stored bytes to columns of doubles. Nothing here calls HDF5, so threads never wait.
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host/table/hdf5/scan.h"
#include "host/table/identifier.h"

// A piece of the file stays in L2 while it is transposed. A strip's rows, one cache line of each
// at a time, stay in L1.
enum { PIECE_BYTES = 1 << 17, LEAST_PIECE_ROWS = 16, STRIP_ROWS = 128 };

// Where a range of rows goes: `cells` is [the scan's columns][stride].
typedef struct target {
  double *cells;
  int64_t stride;
  int64_t first_row;
  int64_t end_row;
} target;

static double *place(const target *out, const pb_pick *pick, int64_t row) {
  return out->cells + pick->output * out->stride + (row - out->first_row);
}

static bool identifies_numbers(const pb_pick *pick) {
  return pick->identifier && !pick->field->meanings && pick->field->type.kind != PB_STRING;
}

static void decode(const pb_pick *pick, const char *bytes, int64_t step, int64_t count,
                   double *values) {
  if (identifies_numbers(pick)) {
    pb_decode_identifiers(pick->type, bytes, step, count, pick->field->missing, values);
  } else {
    pb_decode(pick->type, bytes, step, count, values);
  }
}

// `bytes` is at `row` in the first tile.
static void transpose(const pb_scan_part *part, const char *bytes, int64_t row, int64_t rows,
                      const target *out) {
  const int64_t strip = part->row_step > part->element_bytes ? STRIP_ROWS : rows;
  for (int64_t done = 0; done < rows; done += strip, bytes += strip * part->row_step) {
    for (const pb_pick *pick = part->picks; pick < part->picks + part->pick_count; pick++) {
      decode(pick, bytes + pick->tile * part->tile_bytes + pick->offset, part->row_step,
             pb_min(strip, rows - done), place(out, pick, row + done));
    }
  }
}

static void read_ring(const pb_scan_part *part, const target *out) {
  for (int64_t row = out->first_row; row < out->end_row;) {
    const int64_t band = (row - part->origin) / part->band_rows;
    const int64_t within = (row - part->origin) % part->band_rows;
    const int64_t rows = pb_min(part->band_rows - within, out->end_row - row);
    const char *tiles = part->ring + band % part->ring_bands * part->tile_count * part->tile_bytes;
    transpose(part, tiles + within * part->row_step, row, rows, out);
    row += rows;
  }
}

// ---- Straight from the file ----

static int64_t piece_rows(const pb_scan_part *part) {
  return pb_min(PB_BLOCK_ROWS, pb_max(LEAST_PIECE_ROWS, PIECE_BYTES / part->row_step));
}

int64_t pb_direct_memory(const pb_scan_part *part) {
  return piece_rows(part) * part->row_step;
}

const char *pb_direct_read(const pb_scan_part *part, int64_t at, int64_t size, char *buffer) {
  for (int64_t done = 0; done < size;) {
    const ssize_t got = pread(part->file, buffer + done, size - done, part->address + at + done);
    if (got == 0) return "the file is cut short";
    if (got < 0 && errno != EINTR) return strerror(errno);
    done += pb_max(got, 0);
  }
  return NULL;
}

static const char *read_piece(const pb_scan_part *part, int64_t row, int64_t rows, char *buffer,
                              const target *out) {
  const int64_t at = row * part->row_step;
  const int64_t size = rows * part->row_step;
  if (part->dataset->patient_axis == 0) {
    const char *cause = pb_direct_read(part, at, size, buffer);
    if (!cause) transpose(part, buffer, row, rows, out);
    return cause;
  }
  for (const pb_pick *pick = part->picks; pick < part->picks + part->pick_count; pick++) {
    const int64_t member = pick->field->offset;
    const char *cause = pb_direct_read(part, at + pick->offset - member, size, buffer);
    if (cause) return cause;
    decode(pick, buffer + member, part->row_step, rows, place(out, pick, row));
  }
  return NULL;
}

static pb_status read_direct(const pb_table *table, const pb_scan_part *part, const target *out,
                             pb_error *error) {
  char *buffer = malloc(pb_direct_memory(part));
  if (!buffer) return PB_OUT_OF_MEMORY(error);
  const int64_t step = piece_rows(part);
  pb_status status = PB_OK;
  for (int64_t row = out->first_row; row < out->end_row && status == PB_OK; row += step) {
    const char *cause = read_piece(part, row, pb_min(step, out->end_row - row), buffer, out);
    if (cause) status = pb_fail_part(table, part, row, cause, error);
  }
  free(buffer);
  return status;
}

// ---- Missing markers and codes ----

static const pb_meaning *find_meaning(const pb_field *field, double stored) {
  // Codes usually count from 0.
  if (stored >= 0 && stored < (double)field->meaning_count &&
      field->meanings[(int64_t)stored].stored == stored) {
    return &field->meanings[(int64_t)stored];
  }
  return bsearch(&(pb_meaning){stored, 0}, field->meanings, field->meaning_count,
                 sizeof(pb_meaning), pb_compare_meanings);
}

static pb_status interpret(const pb_table *table, const pb_pick *pick, const target *out,
                           pb_error *error) {
  const pb_field *field = pick->field;
  double *values = place(out, pick, out->first_row);
  const int64_t rows = out->end_row - out->first_row;
  const int8_t *mask = field->dataset->mask;
  for (int64_t i = 0; mask && i < rows; i++) values[i] = mask[out->first_row + i] ? NAN : values[i];
  if (identifies_numbers(pick) || field->type.kind == PB_STRING) return PB_OK;
  const double missing = field->missing;
  if (!isnan(missing)) {
    for (int64_t i = 0; i < rows; i++) values[i] = values[i] == missing ? NAN : values[i];
  }
  for (int64_t i = 0; field->meanings && i < rows; i++) {
    if (isnan(values[i])) continue;
    const pb_meaning *meaning = find_meaning(field, values[i]);
    if (!meaning) {
      return PB_FAIL(error, PB_BAD_INPUT,
                     "%s: column '%s' has the code %.0f at row %" PRId64
                     ", which is none of its levels; correct the cell",
                     table->path, pick->entry->column.name, values[i], out->first_row + i + 1);
    }
    values[i] = meaning->value;
  }
  if (pick->identifier) pb_identify_cells(&pick->entry->column, values, rows);
  return PB_OK;
}

pb_status pb_hdf5_read(const pb_scan *scan, int64_t first_row, int64_t rows, double *cells,
                       int64_t stride, pb_error *error) {
  const pb_hdf5_scan *state = scan->state;
  const target out = {cells, stride, first_row, first_row + rows};
  for (const pb_scan_part *part = state->parts; part < state->parts + state->count; part++) {
    if (part->route == PB_DIRECT) {
      PB_TRY(read_direct(scan->table, part, &out, error));
    } else {
      read_ring(part, &out);
    }
    for (int64_t i = 0; i < part->pick_count; i++) {
      PB_TRY(interpret(scan->table, &part->picks[i], &out, error));
    }
  }
  return PB_OK;
}
