// Any table as one contiguous dataset for each column, so that a job reads only what it uses.
// Sparse blocks stay sparse, and are stored by rows.
#include "host/table/collect.h"
#include "host/table/hdf5/writer.h"
#include "host/table/long/long.h"
#include "host/table/sparse/census.h"
#include "host/table/sweep.h"
#include "host/table/text.h"
#include "host/text/characters.h"

typedef struct sparse_copy {
  pb_sparse *block;
  pb_sparse_census census;
  const pb_writer *writer;
  const pb_slot *slot;
  struct sparse_copy *next;
} sparse_copy;

typedef struct conversion {
  pb_writer writer;
  pb_slot *slots;  // [slot_count]
  int64_t slot_count;
  int64_t *columns;   // [count], as for pb_scan_open
  pb_slot **targets;  // [count]: the slot that each fills
  int64_t count;
  sparse_copy *first_copy;
  pb_long_table *long_table;  // fills the last slot; or NULL
} conversion;

static pb_slot *add_slot(conversion *state, int64_t column) {
  state->columns[state->count] = column;
  return state->targets[state->count++] = &state->slots[state->slot_count++];
}

static void add_values(conversion *state, const pb_table *table, int64_t index,
                       const pb_summary *cells) {
  const pb_column *column = pb_table_column(table, index);
  const pb_summary codes = {table->rows, .least = -1, .most = (double)column->level_count - 1};
  *add_slot(state, index) =
      (pb_slot){column->name,
                column->block,
                pb_narrowest_kind(column->type == PB_TEXT ? &codes : cells, table->rows),
                .levels = column->levels,
                .level_count = column->level_count,
                .flag_labels = column->flag_labels};
}

static void add_identifiers(conversion *state, const pb_table *table, int64_t index) {
  const pb_entry *entry = &table->entries[index];
  *add_slot(state, PB_AS_IDENTIFIER(index)) =
      (pb_slot){entry->column.name, entry->column.block, PB_FLOAT64,
                .identifiers = entry->is_key ? PB_INSTEAD : PB_BESIDE};
  if (!entry->is_key) return;
  char sentence[512];
  snprintf(sentence, sizeof sentence, "column '%s' is kept only as identifiers, because it %s",
           entry->column.name, entry->problem);
  pb_text_make_printable(sentence);
  pb_report_progress(table->options, sentence, -1);
}

static pb_status add_sparse(conversion *state, pb_table *table, pb_sparse *block, pb_error *error) {
  sparse_copy *copy = PB_NEW(&table->arena, sparse_copy, 1);
  const char **names = PB_NEW(&table->arena, const char *, block->width);
  if (!copy || !names) return PB_OUT_OF_MEMORY(error);
  for (int64_t j = 0; j < block->width; j++)
    names[j] = pb_table_column(table, block->first_column + j)->name;
  pb_slot *slot = &state->slots[state->slot_count++];
  *copy = (sparse_copy){block, .writer = &state->writer, slot, state->first_copy};
  state->first_copy = copy;
  PB_TRY(pb_sparse_take_census(table, block, &copy->census, error));
  *slot = (pb_slot){block->name,
                    .kind = pb_narrowest_kind(&copy->census.values, copy->census.entries),
                    .width = block->width,
                    .is_sparse = true,
                    .entries = copy->census.entries,
                    .names = names};
  return PB_OK;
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
    if (!table->entries[i].is_key && !table->entries[i].column.sparse) columns[count++] = i;
  }
  return pb_summarise(table, columns, count, summaries, error);
}

static pb_status plan(pb_table *table, conversion *state, pb_error *error) {
  pb_summary *summaries = PB_NEW(&table->arena, pb_summary, table->count);
  state->slots = PB_NEW(&table->arena, pb_slot, 2 * table->count + 1);
  state->targets = PB_NEW(&table->arena, pb_slot *, 2 * table->count);
  state->columns = PB_NEW(&table->arena, int64_t, 2 * table->count);
  if (table->arena.failed) return PB_OUT_OF_MEMORY(error);
  PB_TRY(summarise_values(table, summaries, error));
  for (int64_t i = 0; i < table->count; i++) {
    const pb_entry *entry = &table->entries[i];
    pb_sparse *block = entry->column.sparse;
    if (block && block->first_column == i) PB_TRY(add_sparse(state, table, block, error));
    if (block) continue;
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
  return pb_writer_put_cells(&state->writer, state->targets[index], first_row, rows, cells, error);
}

static pb_status write_sparse(void *context, int64_t first_row, int64_t rows,
                              const pb_sparse_rows *sparse, pb_error *error) {
  const sparse_copy *copy = context;
  const int64_t *start = &copy->census.block_starts[first_row / PB_BLOCK_ROWS];
  if (sparse->starts[rows] != start[1] - start[0]) {
    return PB_FAIL(error, PB_BAD_INPUT,
                   "the sparse block '%s' changed while it was being read; run again",
                   copy->block->name);
  }
  return pb_writer_put_sparse(copy->writer, copy->slot, (pb_span){first_row, first_row + rows},
                              *start, sparse, copy->block->first_column, error);
}

static pb_status write_all(pb_table *table, conversion *state, const char *output,
                           pb_error *error) {
  PB_TRY(pb_writer_open(&state->writer, output, table->storage, table->rows, state->slots,
                        state->slot_count, error));
  PB_TRY(pb_sweep(table, state->columns, state->count, write_block, state, error));
  for (sparse_copy *copy = state->first_copy; copy; copy = copy->next)
    PB_TRY(
        pb_sparse_sweep(table, copy->block, (pb_span){0, table->rows}, write_sparse, copy, error));
  if (!state->long_table) return PB_OK;
  return pb_long_write(state->long_table, &state->writer, &state->slots[state->slot_count - 1],
                       error);
}

static pb_status convert(pb_table *table, conversion *state, const char *output, pb_error *error) {
  const pb_options *options = table->options;
  if (!options->long_table && (options->long_names || options->row_id || options->block)) {
    return PB_FAIL(error, PB_BAD_INPUT,
                   "--long-names, --row-id and --block need a table of covariates; give it as "
                   "--long-table FILE");
  }
  pb_report_progress(options, "converting", 0);
  PB_TRY(plan(table, state, error));
  if (options->long_table)
    PB_TRY(
        pb_long_open(table, output, &state->long_table, &state->slots[state->slot_count++], error));
  pb_report_progress(options, "converting", 0.5);
  PB_TRY(pb_writer_close(&state->writer, write_all(table, state, output, error), error));
  pb_report_progress(options, "converting", 1);
  return PB_OK;
}

pb_status pb_convert_arrow(struct ArrowArrayStream *stream, const char *name, const char *output,
                           const pb_options *options, pb_error *error) {
  pb_table *table = NULL;
  PB_TRY(pb_table_open((pb_input){name, stream}, options, &table, error));
  conversion state = {0};
  const pb_status status = convert(table, &state, output, error);
  pb_long_close(state.long_table);
  pb_table_close(table);
  return status;
}

pb_status pb_convert(const char *data, const char *output, const pb_options *options,
                     pb_error *error) {
  return pb_convert_arrow(NULL, data, output, options, error);
}
