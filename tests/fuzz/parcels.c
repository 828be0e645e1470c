// The targets for shards and checkpoints. Random bytes would never pass the checksum, so an input
// is the name of an analysis and then edits to its real file, which is sealed again. Each edit is a
// line such as `result/outcomes/0/model_count 7`; one with no value removes the item. The tables
// are under `cells`, `bytes/N` is byte N of the whole, and `cut N` keeps N bytes of the sealed
// file.
//
// The file is a run's only shard, or a checkpoint of replicates under way. With `later` after the
// name it is the second of two shards, or a checkpoint of finished ones.
#include <math.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "host/effect/conclusion.h"
#include "host/options/catalogue.h"
#include "host/saved/shard.h"
#include "tests/fuzz/targets.h"

enum { SHARD, CHECKPOINT, KINDS };
static const char *const kinds[KINDS] = {PB_SHARD, "checkpoint"};

// ---- The real files ----

typedef struct origin {
  int kind;
  int index;  // of the analysis
  bool is_later;
} origin;

static pb_options *options_for(origin from) {
  char spec[64];
  snprintf(spec, sizeof spec, "%s.json", analyses[from.index].name);
  const char *shard = from.is_later ? "2/2" : "1/1";
  return OPTIONS("spec", spec, kinds[from.kind], from.kind == SHARD ? shard : "saved");
}

static bool has_paused(void *polls) {
  const pb_bytes saved = load("saved");
  const bool found = saved.data && !strstr(saved.data, "\"paused\":[0,");
  free(saved.data);
  return found && ++*(int *)polls > 1;
}

// Frees `options`.
static pb_bytes run_for_file(origin from, pb_options *options) {
  int polls = 0;
  unlink("saved");
  if (from.kind == CHECKPOINT && from.is_later) {
    options->replicates -= 4;
  } else if (from.kind == CHECKPOINT) {
    options->checkpoint_every = 0;
    pb_options_on_stop(options, has_paused, &polls);
  }
  pb_result *result = NULL;
  pb_error error;
  const pb_status status = pb_estimate(NULL, options, &result, &error);
  if (status != PB_OK && status != PB_STOPPED) puts(error.message), abort();
  const pb_bytes bytes = from.kind == SHARD ? pb_shard_pack(result) : load("saved");
  pb_result_free(result);
  pb_options_free(options);
  return bytes;
}

static pb_bytes first_shard(origin second) {
  static pb_bytes made[ANALYSES];
  if (made[second.index].data) return made[second.index];
  pb_options *options = options_for(second);
  options->shard = 1;
  return made[second.index] = run_for_file(second, options);
}

static json_t *table_as_json(const pb_lines *table) {
  json_t *lines = json_array();
  for (int64_t i = 0; i < table->count; i++) {
    json_t *line = json_array();
    for (const double *cell = pb_line(table, i); cell < pb_line(table, i + 1); cell++)
      json_array_append_new(line, isfinite(*cell) ? json_real(*cell) : json_sprintf("%f", *cell));
    json_array_append_new(lines, line);
  }
  return lines;
}

static json_t *original(origin from) {
  static json_t *all[KINDS][ANALYSES][2];
  json_t **made = &all[from.kind][from.index][from.is_later];
  if (*made) return *made;
  const pb_bytes bytes = run_for_file(from, options_for(from));
  pb_arena arena = {0};
  pb_parcel parcel = {0};
  pb_options *options = NULL;
  pb_error error;
  REQUIRE(pb_parcel_unpack(kinds[from.kind], "", bytes, &arena, &parcel, &options, &error) ==
          PB_OK);
  json_t *cells = json_array();
  for (int k = 0; k < PB_PARCEL_TABLES; k++)
    json_array_append_new(cells, table_as_json(&parcel.tables[k]));
  json_object_set_new(parcel.header, "cells", cells);
  pb_options_free(options);
  pb_arena_free(&arena);
  free(bytes.data);
  return *made = parcel.header;
}

// ---- Editing ----

static origin origin_named(int kind, char *line) {
  const char *name = strsep(&line, " ");
  int index = ANALYSES - 1;
  while (index > 0 && strcmp(name, analyses[index].name) != 0) index--;
  return (origin){kind, index, line != NULL};
}

static void edit(json_t *at, char *line) {
  char *path = strsep(&line, " ");
  const char *key = strsep(&path, "/");
  for (; path; key = strsep(&path, "/"))
    at = json_is_array(at) ? json_array_get(at, strtoul(key, NULL, 10)) : json_object_get(at, key);
  json_t *value = line ? json_loads(line, JSON_DECODE_ANY, NULL) : NULL;
  const size_t index = strtoul(key, NULL, 10);
  if (json_is_array(at)) {
    (void)(value ? json_array_set_new(at, index, value) : json_array_remove(at, index));
  } else {
    (void)(value ? json_object_set_new(at, key, value) : json_object_del(at, key));
  }
}

static void write_cells(const json_t *cells, FILE *out) {
  for (size_t i = 0; i < json_array_size(cells); i++) write_cells(json_array_get(cells, i), out);
  const char *word = json_string_value(cells);
  const double number = word ? strtod(word, NULL) : json_number_value(cells);
  if (!json_is_array(cells)) fwrite(&number, sizeof number, 1, out);
}

// The caller frees the file's bytes.
static pb_bytes forge(int kind, pb_bytes input, origin *from) {
  char *script = as_text(input);
  char *rest = script;
  *from = origin_named(kind, strsep(&rest, "\n"));
  json_t *header = json_deep_copy(original(*from));
  json_object_set_new(header, "bytes", json_object());
  while (rest) edit(header, strsep(&rest, "\n"));
  json_t *cells = json_incref(json_object_get(header, "cells"));
  json_object_del(header, "cells");
  pb_bytes bytes = {0};
  FILE *out = open_memstream(&bytes.data, &bytes.size);
  fprintf(out, "paribus %s %d\n", kinds[kind], PB_PARCEL_FORMAT);
  json_dumpf(header, out, JSON_COMPACT);
  fputc('\n', out);
  write_cells(cells, out);
  fflush(out);
  const char *place = NULL;
  json_t *byte = NULL;
  json_object_foreach(json_object_get(header, "bytes"), place, byte) {
    bytes.data[strtoul(place, NULL, 10) % bytes.size] = (char)json_integer_value(byte);
  }
  XXH128_canonical_t seal;
  XXH128_canonicalFromHash(&seal, XXH3_128bits(bytes.data, bytes.size));
  REQUIRE(fwrite(&seal, sizeof seal, 1, out) == 1 && fclose(out) == 0);
  const json_t *cut = json_object_get(header, "cut");
  if (cut) bytes.size = (size_t)json_integer_value(cut) % bytes.size;
  json_decref(cells);
  json_decref(header);
  free(script);
  return bytes;
}

// ---- Inventing edits ----

static const char *odd_value(const json_t *old, unsigned *seed) {
  static const char *const wholes[] = {
      "-1", "0",  "1",  "2",  "3",    "4",          "5",          "7",
      "11", "41", "99", "-2", "1000", "2147483647", "4294967296", "9223372036854775807"};
  static const char *const reals[] = {
      "0.0",   "1.0",    "-1.0", "2.0",     "3.0",      "4.0",     "0.5",     "1e9",      "-1e9",
      "1e-30", "5e-324", "1e30", "1.7e308", "-1.7e308", "\"nan\"", "\"inf\"", "\"-inf\"", "30.0"};
  static const char *const others[] = {"null",   "\"\"",    "\"0\"",      "\"ratio\"", "\"crude\"",
                                       "\"gp\"", "\"age\"", "\"2/3\"",    "\"late\"",  "true",
                                       "false",  "[]",      "\"<%s\\n\"", "{}",        "2"};
  if (json_is_integer(old) && rand_r(seed) % 16) return PICK(wholes, seed);
  return json_is_real(old) && rand_r(seed) % 16 ? PICK(reals, seed) : PICK(others, seed);
}

// Long lists would get most of the edits if each number were as likely, and short branches if each
// branch were.
static double appeal(json_t *node) {
  if (json_is_array(node)) return 2 * appeal(json_array_get(node, 0));
  double sum = 1;
  const char *key = NULL;
  json_t *child = NULL;
  json_object_foreach(node, key, child) sum += appeal(child);
  return json_is_object(node) ? pow(sum, 0.9) : 1;
}

static void invent_edit(json_t *at, unsigned *seed, FILE *out) {
  for (const char *joint = "\n"; json_array_size(at) || json_object_size(at); joint = "/") {
    if (json_is_array(at)) {
      const size_t index = rand_r(seed) % json_array_size(at);
      fprintf(out, "%s%zu", joint, index);
      at = json_array_get(at, index);
    } else {
      const char *key = NULL;
      const char *chosen = NULL;
      json_t *child = NULL;
      double total = 0;
      json_object_foreach(at, key, child) {
        const double own = strcmp(key, "cells") ? appeal(child) : 400;
        total += own;
        if (rand_r(seed) * total <= own * RAND_MAX) chosen = key;
      }
      fprintf(out, "%s%s", joint, chosen);
      at = json_object_get(at, chosen);
    }
    if (rand_r(seed) % 100 == 0) break;
  }
  if (rand_r(seed) % 30) fprintf(out, " %s", odd_value(at, seed));
}

static size_t mutate(int kind, pb_bytes input, size_t room, unsigned seed) {
  char *script = as_text(input);
  char *rest = script;
  origin from = origin_named(kind, strsep(&rest, "\n"));
  if (rand_r(&seed) % 8 == 0)
    from = (origin){kind, rand_r(&seed) % ANALYSES, rand_r(&seed) % 4 == 0};
  FILE *out = fmemopen(input.data, room, "w");
  fprintf(out, "%s%s", analyses[from.index].name, from.is_later ? " later" : "");
  while (rest) {
    const char *line = strsep(&rest, "\n");
    if (*line && rand_r(&seed) % 2) fprintf(out, "\n%s", line);
  }
  const int way = rand_r(&seed) % 60;
  if (way == 0) {
    fprintf(out, "\ncut %d", rand_r(&seed) % (1 << rand_r(&seed) % 16));
  } else if (way < 3) {
    fprintf(out, "\nbytes/%d %d", rand_r(&seed) % 800, rand_r(&seed) % 128);
  } else if (way < 7) {
    const char *name = pb_catalogue[rand_r(&seed) % pb_catalogue_size].info.name;
    fprintf(out, "\nspec/%s %s", name, odd_value(NULL, &seed));
  } else {
    // A run costs the same with several.
    for (int left = 1 << rand_r(&seed) % 4; left > 0; left--)
      invent_edit(original(from), &seed, out);
  }
  fclose(out);
  free(script);
  return strnlen(input.data, room);
}

static size_t mutate_shard(pb_bytes input, size_t room, unsigned seed) {
  return mutate(SHARD, input, room, seed);
}

static size_t mutate_checkpoint(pb_bytes input, size_t room, unsigned seed) {
  return mutate(CHECKPOINT, input, room, seed);
}

// ---- The targets ----

static pb_status run_shard(pb_bytes input, pb_error *error) {
  origin from;
  const pb_bytes bytes = forge(SHARD, input, &from);
  pb_gathering gathering = {.result = pb_result_new()};
  if (from.is_later)
    REQUIRE(pb_gather_shard(&gathering, "first", first_shard(from), error) == PB_OK);
  pb_status status = pb_gather_shard(&gathering, "input", bytes, error);
  if (status == PB_OK) status = pb_check_gathering(&gathering, error);
  if (status == PB_OK) status = pb_conclude(gathering.result, error);
  if (status == PB_OK) render(gathering.result, error);
  if (status == PB_OK) REQUIRE(pb_result_write_hdf5(gathering.result, "output.h5", error) == PB_OK);
  pb_options_free(gathering.options);
  pb_result_free(gathering.result);
  free(bytes.data);
  return status;
}

// From absurd coefficients every replicate takes all the passes that it may, which is slow and
// shows nothing new.
static bool has_run_long(void *polls) {
  return ++*(int *)polls > 1000;
}

static pb_status run_checkpoint(pb_bytes input, pb_error *error) {
  origin from;
  const pb_bytes bytes = forge(CHECKPOINT, input, &from);
  save("saved", bytes.data, bytes.size);
  free(bytes.data);
  pb_options *options = options_for(from);
  int polls = 0;
  pb_options_on_stop(options, has_run_long, &polls);
  pb_result *result = NULL;
  const pb_status status = pb_estimate(NULL, options, &result, error);
  if (status == PB_OK) render(result, error);
  pb_result_free(result);
  pb_options_free(options);
  return status;
}

const target shard_target = {"shard", run_shard, mutate_shard};
const target checkpoint_target = {"checkpoint", run_checkpoint, mutate_checkpoint};
