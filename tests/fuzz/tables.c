// The targets for text tables: one cell, a CSV file, and a long table.
#include <math.h>
#include <string.h>
#include <xxhash.h>
#include <zlib.h>

#include "host/table/csv/file.h"
#include "tests/fuzz/targets.h"

// ---- Numbers ----

static bool is_same(double a, double b) {
  return a == b && signbit(a) == signbit(b);
}

// By the C library, once all that may group the digits is taken out.
static double read_plainly(const char *text, char mark) {
  char *plain = calloc(strlen(text) + 1, 1);
  for (char *out = plain; *text; text++) {
    if (*text == mark) *out++ = '.';
    if (strncmp(text, "\u2212", 3) == 0) *out++ = '-';
    if (*text > ' ' && *text < 127 && !strchr(".,'", *text)) *out++ = *text;
  }
  char *end = NULL;
  const double value = strtod(plain, &end);
  REQUIRE(*end == '\0');
  free(plain);
  return value;
}

// The three readers, from the quickest to the most general, must agree with each other and with
// C's.
static pb_status run_number(pb_bytes input, pb_error *error) {
  const size_t size = strnlen(input.data, input.size);
  char *padded = memcpy(malloc(size + PB_CELL_PADDING), input.data, size);
  memset(padded + size, '7', PB_CELL_PADDING);
  char *text = as_text(input);
  double values[PB_COMMA + 1];
  const pb_spelling kind = pb_read_cell(padded, size, values);
  const pb_short_number quick = pb_scan_short(padded, size);
  if (quick.kind != PB_SPELLINGS)
    REQUIRE(quick.kind == kind && is_same(pb_short_value(quick), values[kind]));
  for (pb_spelling each = PB_POINT; kind <= PB_AMBIGUOUS && each <= PB_COMMA; each++) {
    const char mark = each == PB_POINT ? '.' : ',';
    const bool suits = kind == each || kind == PB_PLAIN || kind == PB_AMBIGUOUS;
    double value = 0;
    REQUIRE(pb_read_number(text, mark, &value) == suits);
    if (suits) REQUIRE(is_same(value, values[each]) && is_same(value, read_plainly(text, mark)));
  }
  free(text);
  free(padded);
  return kind <= PB_EMPTY ? PB_OK : PB_FAIL(error, PB_BAD_INPUT, "it is no number");
}

// ---- CSV ----

// A hash of a column's values, or of its identifiers; 0 if it cannot be read so.
static uint64_t digest(pb_table *table, int64_t column) {
  static double cells[PB_BLOCK_ROWS];
  pb_scan *scan = NULL;
  pb_error error;
  if (pb_scan_open(table, &column, 1, &scan, &error) != PB_OK) return 0;
  const char *const *levels = column < 0 ? NULL : pb_table_column(table, column)->levels;
  uint64_t hash = 1;
  for (int64_t first = 0; first < table->rows; first += PB_BLOCK_ROWS) {
    const int64_t rows = pb_min(PB_BLOCK_ROWS, table->rows - first);
    REQUIRE(pb_scan_prepare(scan, first, rows, &error) == PB_OK);
    REQUIRE(pb_scan_read(scan, first, rows, cells, PB_BLOCK_ROWS, &error) == PB_OK);
    for (int64_t i = 0; i < rows; i++) {
      const char *level = levels && !isnan(cells[i]) ? levels[(int64_t)cells[i]] : NULL;
      if (level) hash = XXH3_64bits_withSeed(level, strlen(level), hash);
      cells[i] = level || isnan(cells[i]) ? NAN : cells[i] + 0.0;
    }
    hash = XXH3_64bits_withSeed(cells, rows * sizeof *cells, hash);
  }
  pb_scan_close(scan);
  return hash;
}

// A converted file must have the names, values and identifiers of the original.
static void check_conversion(const pb_options *options, pb_error *error) {
  if (pb_convert("input", "output.h5", options, error) != PB_OK) return;
  pb_table *original = NULL;
  pb_table *copy = NULL;
  REQUIRE(pb_table_open((pb_input){"input", NULL}, options, &original, error) == PB_OK);
  REQUIRE(pb_table_open((pb_input){"output.h5", NULL}, options, &copy, error) == PB_OK);
  REQUIRE(copy->count == original->count && copy->rows == original->rows);
  for (int64_t j = 0; j < copy->count; j++) {
    REQUIRE(strcmp(copy->entries[j].column.name, original->entries[j].column.name) == 0);
    REQUIRE(digest(copy, j) == digest(original, j));
    REQUIRE(digest(copy, PB_AS_IDENTIFIER(j)) == digest(original, PB_AS_IDENTIFIER(j)));
  }
  pb_table_close(original);
  pb_table_close(copy);
}

// With `stretches`, what lies between two form feeds is repeated until it fills several pieces.
static bool save_text(pb_bytes input, bool stretches, bool packs) {
  const char *end = input.data + input.size;
  const char *open = stretches ? memchr(input.data, '\f', input.size) : NULL;
  const char *close = open ? memchr(open + 1, '\f', end - open - 1) : NULL;
  // Shorter stretches would make so many rows as to slow the search.
  const bool is_long = close && close - open > 32;
  gzFile file = gzopen("input", packs ? "wb1" : "wbT");
  gzwrite(file, input.data, (is_long ? open : end) - input.data);
  for (int64_t size = 0; is_long && size < 5 * PB_PIECE_BYTES / 2; size += close - open - 1)
    gzwrite(file, open + 1, close - open - 1);
  if (is_long) gzwrite(file, close + 1, end - close - 1);
  REQUIRE(gzclose(file) == Z_OK);
  return is_long;
}

static pb_status run_csv(pb_bytes input, pb_error *error) {
  static const char *const ways[][2] = {
      {"missing", "drop"},    {"missing", "indicator"},
      {"separator", ";"},     {"separator", "tab"},
      {"decimal", ","},       {"cluster", "id"},
      {"encoding", "utf-16"}, {"encoding", "windows-1252"},
  };
  const int choice = take_choice(&input);
  const char *const *way = ways[choice % COUNT(ways)];
  pb_options *options = OPTIONS(ROLES, "covariates", ".", way[0], way[1]);
  if (save_text(input, choice & 128, choice & 8)) options->memory = 4 << 20;
  const pb_input file = {"input", NULL};
  pb_status status = inspect(file, options, error);
  if (status == PB_OK && choice & 64) check_conversion(options, error);
  if (status == PB_OK) status = sweep(file, options, error);
  pb_options_free(options);
  return status;
}

// ---- Long tables ----

// The input is the patients, the long table, its names, --row-id and --block, or the first few of
// those, with form feeds between them.
static pb_status run_long(pb_bytes input, pb_error *error) {
  static const char *const names[] = {"input", "long-table", "long-names", "row-id", "block"};
  enum { FILES = 3 };
  pb_options *options = OPTIONS(ROLES, "covariates", ".");
  const char *end = input.data + input.size;
  char *at = input.data;
  for (size_t k = 0; at && k < COUNT(names); k++) {
    char *feed = memchr(at, '\f', end - at);
    const pb_bytes part = {at, (feed ? feed : end) - at};
    char *text = as_text(part);
    if (k < FILES) save(names[k], part.data, part.size);
    if (k > 0 && part.size > 0)
      pb_options_set(options, names[k], k < FILES ? names[k] : text, error);
    free(text);
    at = feed ? feed + 1 : NULL;
  }
  // Without a long table it would repeat the CSV target.
  const pb_status status = options->long_table
                               ? pb_convert("input", "output.h5", options, error)
                               : PB_FAIL(error, PB_BAD_INPUT, "there is no long table");
  if (status == PB_OK) REQUIRE(inspect((pb_input){"output.h5", NULL}, options, error) == PB_OK);
  pb_options_free(options);
  return status;
}

const target number_target = {"number", run_number, NULL};
const target csv_target = {"csv", run_csv, NULL};
const target long_target = {"long", run_long, NULL};
