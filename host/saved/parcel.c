#include "host/saved/parcel.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "host/cohort/resampling.h"
#include "host/options/spec.h"
#include "host/system/buffer.h"
#include "kernels/base/status.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the tables are stored as they lie");

static const char *const table_names[PB_PARCEL_TABLES] = {"ledger", "fits", "paused"};

json_t *pb_parcel_header(const pb_options *options, const char *data, const char *input_hash) {
  pb_arena arena = {0};
  const pb_setting shard = pb_options_setting(options, pb_catalogue_find("shard"), &arena);
  json_t *header = json_pack("{s:s, s:i, s:s, s:o, s:s?}", "version", pb_version(), "weight_stream",
                             PB_WEIGHT_STREAM_VERSION, "input", input_hash, "spec",
                             pb_spec_of(options, data), "shard", shard.text);
  const bool failed = arena.failed;
  pb_arena_free(&arena);
  if (failed) json_decref(header);
  return failed ? NULL : header;
}

// ---- Packing ----

static XXH128_canonical_t seal_of(const char *bytes, size_t size) {
  XXH128_canonical_t seal;
  XXH128_canonicalFromHash(&seal, XXH3_128bits(bytes, size));
  return seal;
}

static bool write_parcel(FILE *out, const char *kind, const pb_parcel *parcel) {
  json_t *header = json_object();
  int failed = json_object_update(header, parcel->header);
  for (int k = 0; k < PB_PARCEL_TABLES; k++) {
    const pb_lines *table = &parcel->tables[k];
    const json_int_t count = pb_ledger_count(table, (pb_span){0, table->count});
    failed |= json_object_set_new(header, table_names[k],
                                  json_pack("[I, I]", count, (json_int_t)table->width));
  }
  fprintf(out, "paribus %s %d\n", kind, PB_PARCEL_FORMAT);
  failed |= json_dumpf(header, out, JSON_COMPACT);
  json_decref(header);
  fputc('\n', out);
  for (const pb_lines *table = parcel->tables; table < parcel->tables + PB_PARCEL_TABLES; table++) {
    for (int64_t i = 0; i < table->count; i++) {
      if (pb_ledger_has(table, i)) fwrite(pb_line(table, i), sizeof(double), table->width, out);
    }
  }
  return !failed && fflush(out) == 0;
}

pb_bytes pb_parcel_pack(const char *kind, const pb_parcel *parcel) {
  pb_buffer buffer;
  const bool written = pb_buffer_open(&buffer) && write_parcel(buffer.out, kind, parcel);
  if (written) {
    const XXH128_canonical_t seal = seal_of(buffer.data, buffer.size);
    fwrite(&seal, sizeof seal, 1, buffer.out);
  }
  char *data = pb_buffer_close(&buffer, written);
  return (pb_bytes){data, data ? buffer.size : 0};
}

// ---- Unpacking ----

pb_status pb_fail_damaged(const char *kind, const char *path, pb_error *error) {
  return PB_FAIL(error, PB_BAD_INPUT,
                 "the %s %s is damaged or cut short; copy it again, or remove it and run again",
                 kind, path);
}

bool pb_parcel_is(const char *kind, pb_bytes start) {
  char lead[32];
  const size_t length = snprintf(lead, sizeof lead, "paribus %s ", kind);
  return start.size >= length && memcmp(start.data, lead, length) == 0;
}

// Cuts off the first line, which is empty if there is none.
static pb_bytes take_line(pb_bytes *rest) {
  const char *end = memchr(rest->data, '\n', rest->size);
  const pb_bytes line = {rest->data, end ? end + 1 - rest->data : 0};
  *rest = (pb_bytes){rest->data + line.size, rest->size - line.size};
  return line;
}

static bool take_tables(pb_bytes rest, pb_arena *arena, pb_parcel *parcel) {
  for (int k = 0; k < PB_PARCEL_TABLES; k++) {
    json_int_t count = 0;
    json_int_t width = 0;
    if (json_unpack(json_object_get(parcel->header, table_names[k]), "[I, I]", &count, &width) != 0)
      return false;
    if (count == 0) continue;
    if (count < 0 || width < 1 || (size_t)count > rest.size / sizeof(double) / width) return false;
    const size_t size = count * width * sizeof(double);
    parcel->tables[k] = (pb_lines){count, width, PB_COPY(arena, double, rest.data, count *width)};
    rest = (pb_bytes){rest.data + size, rest.size - size};
  }
  return rest.size == 0;
}

static pb_status take_options(const char *path, const pb_parcel *parcel, pb_options **options,
                              pb_error *error) {
  *options = pb_options_new();
  if (!*options) return PB_OUT_OF_MEMORY(error);
  PB_TRY(pb_spec_apply(*options, json_object_get(parcel->header, "spec"), path, error));
  const char *shard = pb_parcel_text(parcel, "shard");
  if (*shard) PB_TRY(pb_options_set(*options, "shard", shard, error));
  pb_options_resolve(*options);
  return PB_OK;
}

pb_status pb_parcel_unpack(const char *kind, const char *path, pb_bytes bytes, pb_arena *arena,
                           pb_parcel *parcel, pb_options **options, pb_error *error) {
  XXH128_canonical_t seal;
  if (!pb_parcel_is(kind, bytes) || bytes.size < sizeof seal)
    return pb_fail_damaged(kind, path, error);
  pb_bytes rest = {bytes.data, bytes.size - sizeof seal};
  seal = seal_of(rest.data, rest.size);
  const bool is_whole = memcmp(&seal, rest.data + rest.size, sizeof seal) == 0;
  const pb_bytes lead = take_line(&rest);
  const long format =
      lead.size ? strtol(lead.data + strlen("paribus ") + strlen(kind), NULL, 10) : 0;
  const pb_bytes header = take_line(&rest);
  errno = 0;
  if (is_whole) parcel->header = json_loadb(header.data, header.size, 0, NULL);
  if (!parcel->header && errno == ENOMEM) return PB_OUT_OF_MEMORY(error);
  const json_t *stream = json_object_get(parcel->header, "weight_stream");
  if (format > PB_PARCEL_FORMAT || json_integer_value(stream) > PB_WEIGHT_STREAM_VERSION)
    return PB_FAIL(error, PB_BAD_INPUT, "the %s %s is from a later Paribus; use that", kind, path);
  if (!parcel->header || !take_tables(rest, arena, parcel))
    return pb_fail_damaged(kind, path, error);
  return arena->failed ? PB_OUT_OF_MEMORY(error) : take_options(path, parcel, options, error);
}
