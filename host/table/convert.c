// Any table as one contiguous dataset for each column, so that a job reads only what it uses.
#include <math.h>

#include "host/table/hdf5/writer.h"
#include "host/table/sweep.h"

typedef struct conversion {
  pb_writer writer;
  pb_slot *slots;  // [the table's columns]
} conversion;

// The least int32 is left out because it reads back as missing.
static pb_cell_kind narrowest(const pb_summary *cells) {
  if (!cells->fractional && cells->missing == 0) {
    if (cells->least >= INT8_MIN && cells->most <= INT8_MAX) return PB_INT8;
    if (cells->least >= 0 && cells->most <= UINT8_MAX) return PB_UINT8;
    if (cells->least >= INT16_MIN && cells->most <= INT16_MAX) return PB_INT16;
    if (cells->least >= 0 && cells->most <= UINT16_MAX) return PB_UINT16;
    if (cells->least > INT32_MIN && cells->most <= INT32_MAX) return PB_INT32;
  }
  return cells->needs_double ? PB_FLOAT64 : PB_FLOAT32;
}

static pb_slot slot_for(const pb_column *column, const pb_summary *cells) {
  const pb_summary codes = {.least = -1, .most = (double)column->level_count - 1};
  return (pb_slot){column->name, column->block, narrowest(column->type == PB_TEXT ? &codes : cells),
                   .levels = column->levels, .level_count = column->level_count};
}

static pb_status write_block(void *context, int64_t column, int64_t first_row, int64_t rows,
                             const double *cells, pb_error *error) {
  const conversion *state = context;
  const pb_slot *slot = &state->slots[column];
  const int64_t size = pb_cell_size(slot->kind);
  if (size == 8) return pb_writer_put(&state->writer, slot, first_row, rows, cells, error);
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
  return pb_writer_put(&state->writer, slot, first_row, rows, &narrow, error);
}

static pb_status convert(pb_table *table, const char *output, pb_error *error) {
  pb_summary *summaries = PB_NEW(&table->arena, pb_summary, table->count);
  conversion state = {.slots = PB_NEW(&table->arena, pb_slot, table->count)};
  if (!summaries || !state.slots) return PB_OUT_OF_MEMORY(error);
  pb_report_progress(table->options, "converting", 0);
  PB_TRY(pb_summarise(table, 0, table->count, summaries, error));
  for (int64_t i = 0; i < table->count; i++) {
    state.slots[i] = slot_for(pb_table_column(table, i), &summaries[i]);
  }
  pb_report_progress(table->options, "converting", 0.5);
  pb_status status = pb_writer_open(&state.writer, output, table->path, table->rows, state.slots,
                                    table->count, error);
  if (status == PB_OK) status = pb_sweep(table, 0, table->count, write_block, &state, error);
  PB_TRY(pb_writer_close(&state.writer, status, error));
  pb_report_progress(table->options, "converting", 1);
  return PB_OK;
}

pb_status pb_convert(const char *data, const char *output, const pb_options *options,
                     pb_error *error) {
  pb_table *table = NULL;
  PB_TRY(pb_table_open(data, options, &table, error));
  const pb_status status = convert(table, output, error);
  pb_table_close(table);
  return status;
}
