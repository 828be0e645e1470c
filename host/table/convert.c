// Any table as one contiguous dataset for each column, so that a job reads only what it uses.
#include "host/system/characters.h"
#include "host/table/collect.h"
#include "host/table/hdf5/writer.h"
#include "host/table/sweep.h"
#include "host/table/text.h"

typedef struct conversion {
  pb_writer writer;
  pb_slot *slots;    // [count]
  int64_t *columns;  // [count]: what fills each, as for pb_scan_open
  int64_t count;
} conversion;

// The least int32 is left out because it reads back as missing.
static pb_cell_kind narrowest(const pb_summary *cells, int64_t rows) {
  if (!cells->fractional && cells->present == rows) {
    if (cells->least >= INT8_MIN && cells->most <= INT8_MAX) return PB_INT8;
    if (cells->least >= 0 && cells->most <= UINT8_MAX) return PB_UINT8;
    if (cells->least >= INT16_MIN && cells->most <= INT16_MAX) return PB_INT16;
    if (cells->least >= 0 && cells->most <= UINT16_MAX) return PB_UINT16;
    if (cells->least > INT32_MIN && cells->most <= INT32_MAX) return PB_INT32;
  }
  return cells->needs_double ? PB_FLOAT64 : PB_FLOAT32;
}

static void add_values(conversion *state, const pb_table *table, int64_t index,
                       const pb_summary *cells) {
  const pb_column *column = pb_table_column(table, index);
  const pb_summary codes = {table->rows, .least = -1, .most = (double)column->level_count - 1};
  state->columns[state->count] = index;
  state->slots[state->count++] =
      (pb_slot){column->name,
                column->block,
                narrowest(column->type == PB_TEXT ? &codes : cells, table->rows),
                .levels = column->levels,
                .level_count = column->level_count,
                .flag_labels = column->flag_labels};
}

static void add_identifiers(conversion *state, const pb_table *table, int64_t index) {
  const pb_entry *entry = &table->entries[index];
  state->columns[state->count] = PB_AS_IDENTIFIER(index);
  state->slots[state->count++] = (pb_slot){entry->column.name, entry->column.block, PB_FLOAT64,
                                           .identifiers = entry->is_key ? PB_INSTEAD : PB_BESIDE};
  if (!entry->is_key) return;
  char sentence[512];
  snprintf(sentence, sizeof sentence, "column '%s' is kept only as identifiers, because it %s",
           entry->column.name, entry->problem);
  pb_text_make_printable(sentence);
  pb_report_progress(table->options, sentence, -1);
}

// A column of identifiers cannot be read as values, which is no reason to stop.
static pb_status summarise_values(pb_table *table, pb_summary *summaries, pb_error *error) {
  int64_t *columns = pb_every_column(table);
  if (!columns) return PB_OUT_OF_MEMORY(error);
  for (const pb_entry *entry = table->entries; entry < table->entries + table->count; entry++) {
    if (entry->problem && !entry->is_key)
      return pb_fail_column(table, entry->column.name, entry->problem, error);
  }
  PB_TRY(pb_collect_levels(table, columns, table->count, error));
  int64_t count = 0;
  for (int64_t i = 0; i < table->count; i++) {
    if (!table->entries[i].is_key) columns[count++] = i;
  }
  return pb_summarise(table, columns, count, summaries, error);
}

static pb_status plan(pb_table *table, conversion *state, pb_error *error) {
  pb_summary *summaries = PB_NEW(&table->arena, pb_summary, table->count);
  state->slots = PB_NEW(&table->arena, pb_slot, 2 * table->count);
  state->columns = PB_NEW(&table->arena, int64_t, 2 * table->count);
  if (table->arena.failed) return PB_OUT_OF_MEMORY(error);
  PB_TRY(summarise_values(table, summaries, error));
  for (int64_t i = 0; i < table->count; i++) {
    const pb_entry *entry = &table->entries[i];
    const bool inexact =
        entry->column.type == PB_NUMBER && (entry->inexact || pb_may_be_rounded(&summaries[i]));
    if (!entry->is_key) add_values(state, table, i, &summaries[i]);
    if (entry->is_key || inexact) add_identifiers(state, table, i);
  }
  return PB_OK;
}

static pb_status write_block(void *context, int64_t index, int64_t first_row, int64_t rows,
                             const double *cells, pb_error *error) {
  const conversion *state = context;
  return pb_writer_put_cells(&state->writer, &state->slots[index], first_row, rows, cells, error);
}

static pb_status convert(pb_table *table, const char *output, pb_error *error) {
  conversion state = {0};
  pb_report_progress(table->options, "converting", 0);
  PB_TRY(plan(table, &state, error));
  pb_report_progress(table->options, "converting", 0.5);
  pb_status status = pb_writer_open(&state.writer, output, table->storage, table->rows, state.slots,
                                    state.count, error);
  if (status == PB_OK)
    status = pb_sweep(table, state.columns, state.count, write_block, &state, error);
  PB_TRY(pb_writer_close(&state.writer, status, error));
  pb_report_progress(table->options, "converting", 1);
  return PB_OK;
}

pb_status pb_convert_arrow(struct ArrowArrayStream *stream, const char *name, const char *output,
                           const pb_options *options, pb_error *error) {
  pb_table *table = NULL;
  PB_TRY(pb_table_open((pb_input){name, stream}, options, &table, error));
  const pb_status status = convert(table, output, error);
  pb_table_close(table);
  return status;
}

pb_status pb_convert(const char *data, const char *output, const pb_options *options,
                     pb_error *error) {
  return pb_convert_arrow(NULL, data, output, options, error);
}
