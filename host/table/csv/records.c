#include "host/table/csv/records.h"

#include <csv.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host/table/text.h"

enum { PIECE_BYTES = 1 << 16, SAMPLE_RECORDS = 64, SAMPLE_STEP = 1024 };

pb_status pb_records_check_memory(const pb_records *records, const pb_table *table, int64_t more,
                                  pb_error *error) {
  const int64_t needed =
      records->size + records->count * (int64_t)sizeof(pb_record) + table->memory_held + more;
  if (needed <= table->memory_allowed) return PB_OK;
  return PB_FAIL(error, PB_NO_RESOURCE,
                 "%s: a CSV file is held in memory, and this one needs at least %" PRId64
                 " MB; raise --memory, or run `paribus convert` once with more and use its HDF5 "
                 "file, which is streamed",
                 table->path, pb_pieces(needed, 1 << 20));
}

// Also reads pipes, whose size is not known.
static pb_status read_all(pb_records *records, const pb_table *table, int file, pb_error *error) {
  struct stat about;
  int64_t wanted = fstat(file, &about) == 0 ? about.st_size + 1 : 1;
  for (int64_t capacity = 0;;) {
    if (records->size == capacity) {
      PB_TRY(pb_records_check_memory(records, table, wanted - records->size, error));
      char *text = realloc(records->text, wanted + 1);
      if (!text) return PB_OUT_OF_MEMORY(error);
      records->text = text;
      capacity = wanted;
      wanted += wanted / 2 + PIECE_BYTES;
    }
    const ssize_t got = read(file, records->text + records->size, capacity - records->size);
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) {
      return PB_FAIL(error, PB_BAD_INPUT, "cannot read %s: %s", table->path, strerror(errno));
    }
    records->size += got;
    records->text[records->size] = '\0';
    if (got == 0) return PB_OK;
  }
}

static pb_status recode(pb_records *records, const pb_table *table, pb_error *error) {
  const char *encoding = table->options->encoding;
  PB_TRY(pb_records_check_memory(records, table, records->size, error));
  size_t size = records->size;
  char *text = pb_recode(encoding, records->text, &size);
  if (!text && errno == ENOMEM) return PB_OUT_OF_MEMORY(error);
  if (!text && errno == EINVAL) {
    return PB_FAIL(error, PB_BAD_INPUT, "--encoding %s is not known; `iconv -l` lists the names",
                   encoding);
  }
  if (!text) {
    return PB_FAIL(error, PB_BAD_INPUT, "%s is not %s at byte %zu; check --encoding", table->path,
                   encoding, size + 1);
  }
  free(records->text);
  records->text = text;
  records->size = (int64_t)size;
  return PB_OK;
}

// ---- The separator ----

typedef struct sample {
  int widths[SAMPLE_RECORDS];
  int count;
} sample;

static void sample_cell(void *text, size_t size, void *context) {
  (void)text;
  (void)size;
  sample *seen = context;
  if (seen->count < SAMPLE_RECORDS) seen->widths[seen->count]++;
}

static void sample_record(int terminator, void *context) {
  (void)terminator;
  sample *seen = context;
  if (seen->count < SAMPLE_RECORDS) seen->count++;
}

// The most of the first records that `separator` cuts to one width; then that width.
static int64_t score(const char *text, int64_t size, char separator) {
  struct csv_parser parser;
  sample seen = {0};
  csv_init(&parser, 0);
  csv_set_delim(&parser, separator);
  for (int64_t at = 0; at < size && seen.count < SAMPLE_RECORDS; at += SAMPLE_STEP) {
    csv_parse(&parser, text + at, pb_least(SAMPLE_STEP, size - at), sample_cell, sample_record,
              &seen);
  }
  csv_fini(&parser, sample_cell, sample_record, &seen);
  csv_free(&parser);
  int64_t best = 0;
  for (int i = 0; i < seen.count; i++) {
    int64_t alike = 0;
    for (int j = 0; j < seen.count; j++) alike += seen.widths[j] == seen.widths[i];
    if (seen.widths[i] > 1) best = pb_most(best, (alike << 32) + seen.widths[i]);
  }
  return best;
}

static pb_status guess_separator(pb_records *records, const pb_table *table, pb_error *error) {
  int64_t best = 0;
  bool tied = false;
  records->separator = ',';
  for (const char *candidate = ",;\t|"; *candidate; candidate++) {
    if (!memchr(records->text, *candidate, pb_least(records->size, PIECE_BYTES))) continue;
    const int64_t points = score(records->text, records->size, *candidate);
    if (points == 0 || points < best) continue;
    tied = points == best;
    best = points;
    records->separator = *candidate;
  }
  if (!tied) return PB_OK;
  return PB_FAIL(error, PB_BAD_INPUT, "%s: more than one separator fits; name it with --separator",
                 table->path);
}

// Blanks a byte order mark, and Excel's first line `sep=;`.
static pb_status choose_separator(pb_records *records, const pb_table *table, pb_error *error) {
  char *text = records->text;
  if (strncmp(text, "\uFEFF", 3) == 0) {
    records->size -= 3;
    memmove(text, text + 3, records->size + 1);
  }
  if (strncmp(text, "sep=", 4) == 0 && strcspn(text, "\r\n") == 5) {
    records->separator = text[4];
    memset(text, ' ', 5);
  }
  const char *given = table->options->separator;
  if (!given) return records->separator ? PB_OK : guess_separator(records, table, error);
  if (strcmp(given, "tab") == 0 || strcmp(given, "\\t") == 0) given = "\t";
  if (strlen(given) != 1 || strchr("\"\r\n", *given)) {
    return PB_FAIL(error, PB_BAD_INPUT, "--separator takes one character, or `tab`");
  }
  records->separator = *given;
  return PB_OK;
}

// ---- Splitting ----

// Cells are packed over the text that the parser has already passed.
typedef struct packer {
  pb_records *records;
  char *end;
  pb_record current;
  int64_t line;
  int last_terminator;
  bool out_of_memory;
} packer;

static void pack_cell(void *bytes, size_t size, void *context) {
  packer *state = context;
  const char *text = pb_trim(bytes, &size);
  char *cell = state->end;
  for (size_t i = 0; i < size; i++) {
    cell[i] = text[i];
    if (text[i] == '\n') state->line++;
  }
  cell[size] = '\0';
  state->end = cell + size + 1;
  if (state->current.count > PB_MAX_COLUMNS) return;
  state->current.count++;
  state->current.filled += size > 0;
}

static bool append(pb_records *records, pb_record record) {
  if (records->count == records->capacity) {
    const int64_t capacity = pb_most(1024, 2 * records->capacity);
    pb_record *grown = realloc(records->records, capacity * sizeof *grown);
    if (!grown) return false;
    records->records = grown;
    records->capacity = capacity;
  }
  records->records[records->count++] = record;
  return true;
}

static void pack_record(int terminator, void *context) {
  packer *state = context;
  if (state->current.filled > 0 && !append(state->records, state->current)) {
    state->out_of_memory = true;
  }
  const bool ends_crlf =
      terminator == '\n' && state->last_terminator == '\r' && state->current.count == 0;
  state->line += !ends_crlf;
  state->last_terminator = terminator;
  state->current = (pb_record){.cells = state->end, .line = state->line};
}

static pb_status split(pb_records *records, const pb_table *table, struct csv_parser *parser,
                       pb_error *error) {
  packer state = {records, records->text, {.cells = records->text, .line = 1}, .line = 1};
  bool parsed = true;
  for (int64_t at = 0; parsed && at < records->size; at += PIECE_BYTES) {
    const size_t size = pb_least(PIECE_BYTES, records->size - at);
    csv_parse(parser, records->text + at, size, pack_cell, pack_record, &state);
    parsed = csv_error(parser) == CSV_SUCCESS;
    // libcsv grows a cell by a fixed step, which is quadratic after a quote that never closes.
    csv_set_blk_size(parser, csv_get_buffer_size(parser));
    PB_TRY(pb_records_check_memory(records, table, 0, error));
  }
  parsed = parsed && csv_fini(parser, pack_cell, pack_record, &state) == 0;
  if (state.out_of_memory || (!parsed && csv_error(parser) != CSV_EPARSE)) {
    return PB_OUT_OF_MEMORY(error);
  }
  if (parsed) return PB_OK;
  return PB_FAIL(error, PB_BAD_INPUT,
                 "%s: line %" PRId64
                 ", cell %d has a stray or unclosed quotation mark; put the whole cell in quotes "
                 "and double those inside it, or check --separator",
                 table->path, state.line, state.current.count + 1);
}

pb_status pb_records_read(pb_records *records, const pb_table *table, int file, pb_error *error) {
  PB_TRY(read_all(records, table, file, error));
  if (table->options->encoding) PB_TRY(recode(records, table, error));
  if (memchr(records->text, '\0', records->size)) {
    return PB_FAIL(error, PB_BAD_INPUT,
                   "%s is neither HDF5 nor CSV text, as it holds zero bytes. For UTF-16 text, give "
                   "--encoding utf-16; unpack a compressed file; save a spreadsheet, or a SAS, "
                   "Stata, SPSS or Parquet file, as CSV",
                   table->path);
  }
  PB_TRY(choose_separator(records, table, error));
  struct csv_parser parser;
  csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL);
  csv_set_delim(&parser, records->separator);
  const pb_status status = split(records, table, &parser, error);
  csv_free(&parser);
  return status;
}

void pb_records_free(pb_records *records) {
  free(records->text);
  free(records->records);
  *records = (pb_records){0};
}
