// Opening a CSV file, and sizing its passes to the memory allowed.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "host/table/csv/file.h"

enum { PIECES_PER_THREAD = 16, STREAM_BYTES = 1 << 19, COLUMN_BYTES = 512 };

static void close_table(pb_table *table) {
  pb_csv *csv = table->state;
  pb_stream_close(csv->stream);
  free(csv->pieces);
}

static pb_status find_columns(pb_table *table, pb_piece body, pb_error *error) {
  pb_csv *csv = table->state;
  const int64_t thread_bytes = csv->width * (int64_t)sizeof(pb_tally);
  table->memory_held += STREAM_BYTES + csv->width * COLUMN_BYTES;
  if (table->memory_held + thread_bytes > table->memory_allowed) {
    return PB_FAIL(error, PB_NO_RESOURCE,
                   "%s: its %" PRId64 " columns need %" PRId64 " MB; raise --memory", table->path,
                   csv->width, pb_divide_up(table->memory_held + thread_bytes, 1 << 20));
  }
  const int64_t share = table->memory_allowed / 32;
  const int threads = (int)pb_max(1, pb_min(table->threads, 4 * share / thread_bytes));
  const int64_t pieces =
      pb_min((int64_t)table->threads * PIECES_PER_THREAD, share / PB_PIECE_BYTES);
  csv->batch_bytes = pb_max(2, pieces) * PB_PIECE_BYTES;
  pb_tally *tallies = calloc(threads * csv->width, sizeof *tallies);
  if (!tallies) return PB_OUT_OF_MEMORY(error);
  pb_status status = pb_csv_survey(table, body, tallies, threads, error);
  if (status == PB_OK) status = pb_csv_add_columns(table, tallies, error);
  free(tallies);
  table->memory_held +=
      pb_min(csv->batch_bytes, csv->pieces ? csv->pieces[csv->piece_count].offset : 0);
  return status;
}

pb_status pb_csv_open(pb_table *table, pb_error *error) {
  static const pb_format format = {close_table,         pb_csv_collect,
                                   pb_csv_line_of,      &pb_buffered,
                                   .load = pb_csv_load, .take_as_codes = pb_csv_take_as_codes};
  const char *mark = table->options->decimal;
  if (mark && strcmp(mark, ".") != 0 && strcmp(mark, ",") != 0) {
    return PB_FAIL(error, PB_BAD_INPUT, "--decimal takes . or ,");
  }
  pb_csv *csv = table->state = PB_NEW(&table->arena, pb_csv, 1);
  if (!csv) return PB_OUT_OF_MEMORY(error);
  table->format = &format;
  pb_piece body;
  PB_TRY(pb_stream_open(table, &csv->stream, error));
  PB_TRY(pb_csv_find_header(table, &body, error));
  if (csv->least_width == 1) table->hint = "It was read as one column; check --separator";
  return find_columns(table, body, error);
}
