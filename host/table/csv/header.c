// Finding the separator and the header among a CSV file's first records.
#include <inttypes.h>
#include <string.h>

#include "host/table/csv/file.h"

enum { SAMPLE_BYTES = 1 << 18, FEWEST_LINES = 16, SAMPLE_RECORDS = 64, LEADING_RECORDS = 100 };

// Whole records from the top of the file, and several of them however wide they are.
static pb_status take_sample(const pb_table *table, pb_view *sample, pb_error *error) {
  const pb_csv *csv = table->state;
  for (int64_t size = SAMPLE_BYTES;; size = pb_min(4 * size, pb_longest_line(table))) {
    PB_TRY(pb_stream_view(csv->stream, 0, size, sample, error));
    if (sample->size < size || memchr(sample->text, '\0', size)) return PB_OK;
    int64_t whole = 0;
    int64_t lines = 0;
    for (int64_t next = 1; next > 0; whole += next, lines++) {
      next = pb_records_cut((pb_view){sample->text + whole, size - whole}, 0);
    }
    if (lines <= FEWEST_LINES && size < pb_longest_line(table)) continue;
    if (whole > 0) sample->size = whole;
    if (whole > 0 || memchr(sample->text, '"', size)) return PB_OK;
    return pb_fail_records(table, PB_LONG_LINE, 1, 0, error);
  }
}

// ---- The separator ----

// The most of the first records that `separator` cuts to one width; then that width.
static int64_t score(pb_view sample, char separator) {
  pb_records records = pb_records_of(sample, separator);
  int64_t widths[SAMPLE_RECORDS];
  int count = 0;
  while (count < SAMPLE_RECORDS && pb_records_next(&records)) widths[count++] = records.count;
  pb_records_free(&records);
  int64_t best = 0;
  for (int i = 0; i < count; i++) {
    int64_t alike = 0;
    for (int j = 0; j < count; j++) alike += widths[j] == widths[i];
    if (widths[i] > 1) best = pb_max(best, (alike << 32) + widths[i]);
  }
  return best;
}

static pb_status guess_separator(const pb_table *table, pb_view sample, pb_error *error) {
  pb_csv *csv = table->state;
  int64_t best = 0;
  bool tied = false;
  csv->separator = ',';
  for (const char *candidate = ",;\t|"; *candidate; candidate++) {
    const int64_t points = score(sample, *candidate);
    if (points == 0 || points < best) continue;
    tied = points == best;
    best = points;
    csv->separator = *candidate;
  }
  if (!tied) return PB_OK;
  return PB_FAIL(error, PB_BAD_INPUT, "%s: more than one separator fits; name it with --separator",
                 table->path);
}

static bool skip(pb_view *sample, const char *prefix, int64_t size) {
  if (sample->size < size || strncmp(sample->text, prefix, strlen(prefix)) != 0) return false;
  *sample = (pb_view){sample->text + size, sample->size - size};
  return true;
}

// Passes a byte order mark, and Excel's first line `sep=;`.
static pb_status choose_separator(const pb_table *table, pb_view *sample, pb_error *error) {
  pb_csv *csv = table->state;
  skip(sample, "\uFEFF", 3);
  if (strcspn(sample->text, "\r\n") == 5 && sample->text[4] != '"' && skip(sample, "sep=", 5))
    csv->separator = sample->text[-1];
  const char *given = table->options->separator;
  if (!given) return csv->separator ? PB_OK : guess_separator(table, *sample, error);
  if (strcmp(given, "tab") == 0 || strcmp(given, "\\t") == 0) given = "\t";
  if (strlen(given) != 1 || strchr("\"\r\n", *given)) {
    return PB_FAIL(error, PB_BAD_INPUT, "--separator takes one character, or `tab`");
  }
  csv->separator = *given;
  return PB_OK;
}

// ---- The header ----

static int64_t filled(const pb_records *records) {
  int64_t count = 0;
  for (int64_t i = 0; i < records->count; i++) count += records->cells[i].size > 0;
  return count;
}

// Titles and notes fill at most half as many cells as the table does.
static bool move_to_header(pb_records *records) {
  pb_records ahead = *records;
  int64_t fullest = 0;
  for (int i = 0; i < LEADING_RECORDS && pb_records_next(&ahead); i++)
    fullest = pb_max(fullest, filled(&ahead));
  pb_records_free(&ahead);
  while (pb_records_next(records)) {
    const int64_t count = filled(records);
    const bool row_names = records->cells->size == 0 && count + 1 == records->count;
    if (2 * (count + row_names) > fullest) return true;
  }
  return false;
}

static pb_status take_names(pb_table *table, const pb_records *header, pb_error *error) {
  pb_csv *csv = table->state;
  if (header->count > PB_MAX_COLUMNS) return pb_fail_wide(table, error);
  csv->width = header->count;
  csv->header_line = header->line + 1;
  csv->names = PB_NEW(&table->arena, const char *, csv->width);
  bool has_a_name = false;
  for (int64_t i = 0; i < csv->width && !table->arena.failed; i++) {
    const pb_cell cell = header->cells[i];
    double values[PB_COMMA + 1];
    has_a_name |= pb_read_cell(cell.text, cell.size, values) >= PB_AMOUNT;
    csv->names[i] = pb_arena_print(&table->arena, "%.*s", (int)cell.size, cell.text);
    if (cell.size > 0) csv->least_width = i + 1;
  }
  if (table->arena.failed) return PB_OUT_OF_MEMORY(error);
  if (has_a_name) return PB_OK;
  return PB_FAIL(error, PB_BAD_INPUT,
                 "%s: line %" PRId64 " holds only numbers; add a header line of column names",
                 table->path, csv->header_line);
}

pb_status pb_csv_find_header(pb_table *table, pb_piece *body, pb_error *error) {
  pb_view sample;
  PB_TRY(take_sample(table, &sample, error));
  const char *top = sample.text;
  PB_TRY(choose_separator(table, &sample, error));
  pb_records records = pb_records_of(sample, ((const pb_csv *)table->state)->separator);
  pb_status status = PB_OK;
  if (move_to_header(&records)) {
    status = take_names(table, &records, error);
  } else if (records.fault) {
    status = pb_fail_records(table, records.fault, records.line + 1, records.count, error);
  } else {
    status = PB_FAIL(error, PB_BAD_INPUT, "%s is empty", table->path);
  }
  *body = (pb_piece){.offset = pb_min(records.at - top, records.end - top),
                     .first_line = records.lines + 1};
  pb_records_free(&records);
  return status;
}
