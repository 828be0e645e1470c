// From an Arrow stream's schema to columns, and taking over its batches.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "host/table/arrow/frame.h"

// ---- Types ----

static bool starts_with(const char *text, const char *prefix) {
  return strncmp(text, prefix, strlen(prefix)) == 0;
}

// d:precision,scale or d:precision,scale,bits
static pb_arrow_type decimal_type(const char *format) {
  char *end = strchr(format, ',');
  const long scale = end ? strtol(end + 1, &end, 10) : 0;
  const long bits = end && *end == ',' ? strtol(end + 1, NULL, 10) : 128;
  const bool known = end && (bits == 32 || bits == 64 || bits == 128 || bits == 256);
  return (pb_arrow_type){known ? PB_DECIMALS : PB_UNREADABLE, .bytes = (int)bits / 8,
                         .scale = (int)scale};
}

// Dates, times and durations are the integers that are stored.
static pb_arrow_type type_of(const char *format) {
  static const char numbers[] = "cCsSiIlLefg";  // in the order of pb_cell_kind
  static const struct {
    const char *prefix;
    pb_arrow_layout layout;
    pb_cell_kind kind;
  } others[] = {{"n", .layout = PB_NULLS},         {"b", .layout = PB_BITS},
                {"u", .layout = PB_STRINGS},       {"U", .layout = PB_LARGE_STRINGS},
                {"vu", .layout = PB_STRING_VIEWS}, {"tdD", PB_NUMBERS, PB_INT32},
                {"tts", PB_NUMBERS, PB_INT32},     {"ttm", PB_NUMBERS, PB_INT32},
                {"td", PB_NUMBERS, PB_INT64},      {"tt", PB_NUMBERS, PB_INT64},
                {"ts", PB_NUMBERS, PB_INT64},      {"tD", PB_NUMBERS, PB_INT64}};
  const char *number = strlen(format) == 1 ? strchr(numbers, *format) : NULL;
  if (number) return (pb_arrow_type){PB_NUMBERS, .kind = (pb_cell_kind)(number - numbers)};
  for (size_t i = 0; i < sizeof others / sizeof *others; i++) {
    if (starts_with(format, others[i].prefix))
      return (pb_arrow_type){others[i].layout, .kind = others[i].kind};
  }
  return starts_with(format, "d:") ? decimal_type(format)
                                   : (pb_arrow_type){.layout = PB_UNREADABLE};
}

// ---- Columns ----

static int32_t take_size(const char **at) {
  int32_t size = 0;
  memcpy(&size, *at, sizeof size);
  *at += sizeof size;
  return size;
}

// A field's metadata under `key`, or NULL. Our keys say what Arrow's types cannot:
//   paribus:block    the name of the block that holds the column
//   paribus:spacing  the bytes from one number to the next, as in a NumPy view
//   paribus:problem  why the column cannot be used
//   paribus:sparse   it is a SciPy matrix: its width, then csr or csc, and perhaps bool
//   paribus:columns  that matrix's column names, each on a line
static char *metadata(const struct ArrowSchema *schema, const char *key, pb_arena *arena) {
  const char *at = schema->metadata;
  for (int32_t left = at ? take_size(&at) : 0; left > 0; left--) {
    const size_t key_size = take_size(&at);
    const bool found = key_size == strlen(key) && memcmp(at, key, key_size) == 0;
    at += key_size;
    const int32_t size = take_size(&at);
    if (found) return pb_arena_print(arena, "%.*s", size, at);
    at += size;
  }
  return NULL;
}

// Categories are levels even if they are numbers.
static bool is_text(const pb_arrow_column *column) {
  const pb_arrow_layout layout = column->type.layout;
  return layout >= PB_STRINGS || (column->has_dictionary && layout >= PB_NUMBERS);
}

static pb_status add_column(pb_table *table, pb_column named, const struct ArrowSchema *schema,
                            pb_arrow_column place, pb_error *error) {
  pb_arrow_column *column = PB_NEW(&table->arena, pb_arrow_column, 1);
  if (!column) return PB_OUT_OF_MEMORY(error);
  *column = place;
  const char *spacing = metadata(schema, "paribus:spacing", &table->arena);
  pb_entry entry = {named, metadata(schema, "paribus:problem", &table->arena), .source = column};
  if (schema->dictionary) {
    column->has_dictionary = true;
    column->index_kind = type_of(schema->format).kind;
    schema = schema->dictionary;
  }
  if (!schema->dictionary) column->type = type_of(schema->format);
  column->spacing = spacing ? strtoll(spacing, NULL, 10) : pb_cell_size(column->type.kind);
  entry.column.type = is_text(column) ? PB_TEXT : PB_NUMBER;
  if (column->type.layout == PB_UNREADABLE) {
    entry.problem = pb_arena_print(
        &table->arena,
        "holds lists, records, bytes or the like (Arrow type '%s'); cast it to numbers or text",
        schema->format);
  }
  return pb_table_add(table, entry, error);
}

static pb_status add_field(pb_table *table, const struct ArrowSchema *schema, int64_t field,
                           pb_error *error) {
  pb_arena *arena = &table->arena;
  const char *name = schema->name && *schema->name ? pb_arena_print(arena, "%s", schema->name)
                                                   : pb_arena_print(arena, "V%" PRId64, field + 1);
  if (!name) return PB_OUT_OF_MEMORY(error);
  if (starts_with(name, "__index_level_")) return PB_OK;  // pandas' unnamed index: row names
  const char *layout = metadata(schema, "paribus:sparse", arena);
  if (layout && schema->n_children == 3) {
    pb_arrow_type types[3];
    for (int i = 0; i < 3; i++) types[i] = type_of(schema->children[i]->format);
    return pb_arrow_add_sparse(table, name, layout, metadata(schema, "paribus:columns", arena),
                               field, types, error);
  }
  pb_arrow_column place = {.field = field};
  if (starts_with(schema->format, "+w:")) place.width = strtol(schema->format + 3, NULL, 10);
  if (place.width > PB_MAX_COLUMNS) return pb_fail_wide(table, error);
  if (place.width == 0) {
    const pb_column named = {name, .block = metadata(schema, "paribus:block", arena)};
    return add_column(table, named, schema, place, error);
  }
  for (; place.position < place.width; place.position++) {
    const pb_column named = {pb_arena_print(arena, "%s%" PRId64, name, place.position + 1),
                             .block = name};
    PB_TRY(add_column(table, named, *schema->children, place, error));
  }
  return PB_OK;
}

static pb_status add_fields(pb_table *table, const struct ArrowSchema *schema, pb_error *error) {
  if (strcmp(schema->format, "+s") != 0) {
    return PB_FAIL(error, PB_BAD_INPUT, "%s is a single array; give a table of named columns",
                   table->path);
  }
  for (int64_t i = 0; i < schema->n_children; i++)
    PB_TRY(add_field(table, schema->children[i], i, error));
  return table->count > 0 ? PB_OK : PB_FAIL(error, PB_BAD_INPUT, "%s has no columns", table->path);
}

// ---- Batches ----

pb_status pb_fail_stream(const char *name, struct ArrowArrayStream *stream, pb_error *error) {
  if (!stream->release)
    return PB_FAIL(error, PB_BAD_INPUT, "%s was read already; export it again", name);
  const char *cause = stream->get_last_error(stream);
  return PB_FAIL(error, PB_BAD_INPUT, "%s cannot be read: %s", name,
                 cause ? cause : "its source gives no reason");
}

static pb_status take_batches(pb_table *table, struct ArrowArrayStream *stream, pb_error *error) {
  pb_frame *frame = table->state;
  while (table->rows <= PB_MAX_ROWS) {
    if (frame->count == frame->capacity) {
      frame->capacity = pb_max(16, 2 * frame->capacity);
      pb_arrow_batch *batches = realloc(frame->batches, frame->capacity * sizeof *batches);
      if (!batches) return PB_OUT_OF_MEMORY(error);
      frame->batches = batches;
    }
    PB_TRY(pb_check_stop(table->options, error));
    struct ArrowArray array = {0};
    if (stream->get_next(stream, &array) != 0) return pb_fail_stream(table->path, stream, error);
    if (!array.release)
      return table->rows > 0 ? PB_OK : PB_FAIL(error, PB_BAD_INPUT, "%s has no rows", table->path);
    if (array.length == 0) {
      array.release(&array);
    } else {
      frame->batches[frame->count++] = (pb_arrow_batch){array, table->rows};
      table->rows += array.length;
    }
  }
  return pb_fail_long(table, error);
}

static void close_table(pb_table *table) {
  const pb_frame *frame = table->state;
  for (int64_t i = 0; i < frame->count; i++)
    frame->batches[i].array.release(&frame->batches[i].array);
  free(frame->batches);
}

pb_status pb_arrow_open(pb_table *table, void *context, pb_error *error) {
  static const pb_format format = {close_table, pb_arrow_collect, .scanner = &pb_arrow_scanner};
  struct ArrowArrayStream *stream = context;
  if (!stream->release) return pb_fail_stream(table->path, stream, error);
  table->state = PB_NEW(&table->arena, pb_frame, 1);
  if (!table->state) return PB_OUT_OF_MEMORY(error);
  table->format = &format;
  table->storage = table->path;  // if it names the file behind the stream, no output replaces that
  struct ArrowSchema schema;
  if (stream->get_schema(stream, &schema) != 0) return pb_fail_stream(table->path, stream, error);
  const pb_status status = add_fields(table, &schema, error);
  schema.release(&schema);
  PB_TRY(status);
  return take_batches(table, stream, error);
}

void pb_input_release(pb_input input) {
  if (input.stream && input.stream->release) input.stream->release(input.stream);
}
