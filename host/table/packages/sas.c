// What SAS files need beyond ReadStat's parse: their labels are in another file, and a transport
// file seldom says where it ends.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host/table/packages/file.h"
#include "host/text/characters.h"

// ---- Format catalogues ----

// The one that is named after the file, else the one that SAS itself searches; or NULL.
static const char *find_catalogue(pb_table *table) {
  const char *path = table->storage;
  const char *slash = strrchr(path, '/');
  const char *name = slash ? slash + 1 : path;
  const char *dot = strrchr(name, '.');
  const int stem = (int)(dot ? (size_t)(dot - path) : strlen(path));
  const char *places[] = {
      pb_arena_print(&table->arena, "%.*s.sas7bcat", stem, path),
      pb_arena_print(&table->arena, "%.*sformats.sas7bcat", (int)(name - path), path)};
  for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
    if (places[i] && access(places[i], F_OK) == 0) return places[i];
  }
  return NULL;
}

pb_status pb_sas_read_catalogue(pb_table *table, pb_error *error) {
  const char *path = find_catalogue(table);
  if (!path) return PB_OK;
  readstat_parser_t *parser = readstat_parser_init();
  if (!parser) return PB_OUT_OF_MEMORY(error);
  readstat_set_value_label_handler(parser, pb_labels_add);
  if (table->options->encoding)
    readstat_set_file_character_encoding(parser, table->options->encoding);
  const readstat_error_t result = readstat_parse_sas7bcat(parser, path, table);
  readstat_parser_free(parser);
  if (result == READSTAT_ERROR_USER_ABORT) return PB_OUT_OF_MEMORY(error);
  if (result != READSTAT_OK) {
    return PB_FAIL(error, PB_BAD_INPUT,
                   "%s, which holds the labels for %s, cannot be read (%s); copy it again, or "
                   "move it away and write factor(x) for the categories",
                   path, table->path, readstat_error_message(result));
  }
  char sentence[512];
  snprintf(sentence, sizeof sentence, "value labels are read from %s", path);
  pb_text_make_printable(sentence);
  pb_report_progress(table->options, sentence, -1);
  return PB_OK;
}

// ---- Transport files ----

// A transport file is records of 80 bytes. Its rows run across them, and spaces fill the last.
enum { RECORD_BYTES = 80, COUNT_AT = 48, COUNT_DIGITS = 15, RECORDS_BETWEEN_POLLS = 1 << 16 };

typedef struct transport {
  char last[RECORD_BYTES];
  int64_t data_bytes;  // -1 until the rows start
  int64_t declared_rows;
  bool has_second_table;
  bool ends_within_record;
} transport;

static bool is_header(const char *record, const char *kind) {
  static const char lead[] = "HEADER RECORD*******";
  return memcmp(record, lead, sizeof lead - 1) == 0 &&
         memcmp(record + sizeof lead - 1, kind, strlen(kind)) == 0;
}

static void take_record(transport *found) {
  if (found->data_bytes >= 0) {
    found->data_bytes += RECORD_BYTES;
    found->has_second_table |= is_header(found->last, "MEMB");
  } else if (is_header(found->last, "OBS")) {
    // Version 8 may count its rows here; version 5 has zeros.
    char count[COUNT_DIGITS + 1] = "";
    memcpy(count, found->last + COUNT_AT, COUNT_DIGITS);
    found->declared_rows = strtoll(count, NULL, 10);
    found->data_bytes = 0;
  }
}

static pb_status read_records(const pb_table *table, FILE *file, transport *found,
                              pb_error *error) {
  for (int64_t i = 0;; i++) {
    if (i % RECORDS_BETWEEN_POLLS == 0) PB_TRY(pb_check_stop(table->options, error));
    const size_t size = fread(found->last, 1, RECORD_BYTES, file);
    found->ends_within_record = size > 0;
    if (size < RECORD_BYTES) return PB_OK;
    take_record(found);
  }
}

static bool ends_within_row(const transport *found, int64_t row_bytes) {
  const int64_t rest = found->data_bytes % pb_max(1, row_bytes);
  if (found->ends_within_record || found->data_bytes < 0 || rest >= RECORD_BYTES) return true;
  for (int64_t i = RECORD_BYTES - rest; i < RECORD_BYTES; i++) {
    if (found->last[i] != ' ') return true;
  }
  return false;
}

pb_status pb_sas_check_transport(pb_table *table, int64_t row_bytes, int64_t *declared_rows,
                                 pb_error *error) {
  FILE *file = fopen(table->storage, "rbe");
  if (!file) return pb_fail_changed(table, error);
  transport found = {.data_bytes = -1};
  const pb_status status = read_records(table, file, &found, error);
  (void)fclose(file);
  PB_TRY(status);
  if (found.has_second_table) {
    return PB_FAIL(error, PB_BAD_INPUT, "%s holds several tables; export the one you need alone",
                   table->path);
  }
  *declared_rows = found.declared_rows;
  return ends_within_row(&found, row_bytes) ? pb_fail_cut(table, error) : PB_OK;
}
