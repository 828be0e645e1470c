// From a dataset's type and attributes to its columns.
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "host/table/hdf5/dataset.h"
#include "host/table/text.h"

// ---- Plain numbers ----

static pb_cell_kind integer_kind(hid_t type, bool is_signed) {
  for (pb_cell_kind kind = PB_INT8; kind <= PB_INT64; kind += 2) {
    if ((int64_t)H5Tget_size(type) == pb_cell_size(kind)) return kind + !is_signed;
  }
  return PB_OTHER_NUMBER;
}

static pb_cell_kind float_kind(hid_t type) {
  static const size_t exponent_bits[] = {5, 8, 11};
  size_t sign = 0, exponent_at = 0, exponent = 0, mantissa_at = 0, mantissa = 0;
  H5Tget_fields(type, &sign, &exponent_at, &exponent, &mantissa_at, &mantissa);
  for (pb_cell_kind kind = PB_FLOAT16; kind <= PB_FLOAT64; kind++) {
    const size_t bits = 8 * pb_cell_size(kind);
    if (8 * H5Tget_size(type) == bits && exponent == exponent_bits[kind - PB_FLOAT16] &&
        sign == bits - 1 && mantissa_at == 0 && mantissa == sign - exponent &&
        H5Tget_ebias(type) == ((size_t)1 << (exponent - 1)) - 1) {
      return kind;
    }
  }
  return PB_OTHER_NUMBER;
}

pb_cell_type pb_hdf5_number_type(hid_t type) {
  const H5T_class_t class = H5Tget_class(type);
  const H5T_order_t order = H5Tget_order(type);
  // PyTables' booleans use one bit of their byte.
  if (class == H5T_BITFIELD && H5Tget_size(type) == 1 && H5Tget_offset(type) == 0)
    return (pb_cell_type){PB_UINT8, false};
  if (H5Tget_precision(type) != 8 * H5Tget_size(type) || order > H5T_ORDER_BE) {
    return (pb_cell_type){PB_OTHER_NUMBER, false};
  }
  const bool is_signed = class == H5T_INTEGER && H5Tget_sign(type) == H5T_SGN_2;
  return (pb_cell_type){class == H5T_FLOAT ? float_kind(type) : integer_kind(type, is_signed),
                        order != H5Tget_order(H5T_NATIVE_INT)};
}

// netCDF names its marker. R writes NA as the least int32, or the least int8 in a logical. pandas
// writes a missing time as the least int64.
double pb_hdf5_missing_marker(hid_t handle, pb_cell_kind kind, pb_arena *arena) {
  const double declared = pb_hdf5_number(handle, "_FillValue");
  if (!isnan(declared)) return declared;
  if (kind == PB_INT32) return INT32_MIN;
  if (kind == PB_INT64 && H5Aexists(handle, "value_type") > 0) return (double)INT64_MIN;
  const char *mode = kind == PB_INT8 ? pb_hdf5_string(handle, "storage.mode", arena) : NULL;
  return mode && strcmp(mode, "logical") == 0 ? INT8_MIN : NAN;
}

// ---- Integers that stand for words ----

int pb_compare_meanings(const void *a, const void *b) {
  const double left = ((const pb_meaning *)a)->stored;
  const double right = ((const pb_meaning *)b)->stored;
  return (left > right) - (left < right);
}

// `meanings` is [count], with `stored` set; `words` name them.
static pb_status give_levels(pb_table *table, pb_entry *entry, pb_meaning *meanings,
                             const char **words, int64_t count, pb_error *error) {
  pb_levels levels = {0};
  pb_status status = PB_OK;
  for (int64_t i = 0; i < count && status == PB_OK; i++) {
    const size_t size = strlen(words[i]);
    const bool missing = pb_is_missing(words[i], size);
    meanings[i].value = missing ? NAN : (double)pb_levels_add(&levels, words[i], size, 0);
    if (meanings[i].value < 0) status = PB_OUT_OF_MEMORY(error);
  }
  entry->column.type = PB_TEXT;
  if (status == PB_OK) {
    status = pb_levels_publish(&levels, table->encoding, table, entry, error);
  }
  for (int64_t i = 0; i < count && status == PB_OK && levels.count > 0; i++) {
    if (!isnan(meanings[i].value)) meanings[i].value = levels.values[(int)meanings[i].value].code;
  }
  pb_levels_free(&levels);
  return status;
}

static bool give_booleans(pb_meaning *meanings, const char **words, int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    const bool yes = strcasecmp(words[i], "true") == 0;
    const bool no = strcasecmp(words[i], "false") == 0;
    if (!yes && !no && strcmp(words[i], "NA") != 0) return false;
    meanings[i].value = yes || no ? (double)yes : NAN;
  }
  return true;
}

static pb_status describe_enum(pb_table *table, hid_t type, pb_entry *entry, pb_field *field,
                               pb_error *error) {
  const hid_t base = H5Tget_super(type);
  field->type = pb_hdf5_number_type(base);
  pb_hdf5_release(base);
  if (field->type.kind > PB_UINT64) {
    entry->problem = "is an enumeration of an unusual width; store it as text or integers";
    return PB_OK;
  }
  const int64_t count = pb_max(0, H5Tget_nmembers(type));
  pb_meaning *meanings = PB_NEW(&table->arena, pb_meaning, count);
  const char **words = PB_NEW(&table->arena, const char *, count);
  for (int i = 0; i < count && !table->arena.failed; i++) {
    char bytes[8] = {0};
    H5Tget_member_value(type, i, bytes);
    pb_decode(field->type, bytes, 0, 1, &meanings[i].stored);
    char *word = H5Tget_member_name(type, i);
    words[i] = pb_arena_print(&table->arena, "%s", word ? word : "");
    H5free_memory(word);
  }
  if (table->arena.failed) return PB_OUT_OF_MEMORY(error);
  if (!give_booleans(meanings, words, count)) {
    PB_TRY(give_levels(table, entry, meanings, words, count, error));
  }
  qsort(meanings, count, sizeof *meanings, pb_compare_meanings);
  field->meanings = meanings;
  field->meaning_count = count;
  return PB_OK;
}

// Integers with the attribute `levels` count into it from 0. R's factors count from 1 and carry
// the same attribute, so only a file with our format's version is taken at its word.
static pb_status describe_codes(pb_table *table, hid_t handle, pb_entry *entry, pb_field *field,
                                pb_error *error) {
  pb_arena arena = {0};
  const pb_dataset *dataset = field->dataset;
  int64_t count = dataset->category_count;
  const char **words = dataset->categories
                           ? dataset->categories
                           : pb_hdf5_strings(handle, PB_LEVELS_ATTRIBUTE, &arena, &count);
  pb_meaning *meanings = words ? PB_NEW(&table->arena, pb_meaning, count) : NULL;
  pb_status status = arena.failed || table->arena.failed ? PB_OUT_OF_MEMORY(error) : PB_OK;
  if (meanings && status == PB_OK) {
    if (!dataset->categories && !((const pb_hdf5_table *)table->state)->converted) {
      entry->problem = "holds codes with levels, which may count from 0 or 1; store it as text";
    }
    for (int64_t i = 0; i < count; i++) meanings[i].stored = (double)i;
    field->meanings = meanings;
    field->meaning_count = count;
    field->missing = -1;
    status = give_levels(table, entry, meanings, words, count, error);
  }
  pb_arena_free(&arena);
  return status;
}

// ---- Columns ----

static pb_status describe_type(pb_table *table, hid_t handle, hid_t type, pb_entry *entry,
                               pb_field *field, pb_error *error) {
  const H5T_class_t class = H5Tget_class(type);
  field->missing = NAN;
  if (class == H5T_ENUM) return describe_enum(table, type, entry, field, error);
  if (class == H5T_STRING) {
    field->type.kind = PB_STRING;
    entry->column.type = PB_TEXT;
    if (H5Tget_size(type) > PB_MAX_STRING_BYTES) {
      entry->problem = "has text cells wider than the limit of 65,536 bytes";
    }
  } else if (class == H5T_INTEGER || class == H5T_FLOAT || class == H5T_BITFIELD) {
    field->type = pb_hdf5_number_type(type);
    field->missing = pb_hdf5_missing_marker(handle, field->type.kind, &table->arena);
    if (class == H5T_INTEGER) return describe_codes(table, handle, entry, field, error);
  } else {
    entry->problem = "holds arrays, references or opaque values; store it as numbers or text";
  }
  return PB_OK;
}

static pb_status add_field(pb_table *table, pb_entry entry, pb_field field, pb_error *error) {
  pb_field *copy = PB_NEW(&table->arena, pb_field, 1);
  if (!copy) return PB_OUT_OF_MEMORY(error);
  *copy = field;
  entry.source = copy;
  table->memory_held += 4 * (int64_t)sizeof field;  // with its entry and name
  return pb_table_add(table, entry, error);
}

static pb_status add_members(pb_table *table, pb_dataset *dataset, hid_t handle, hid_t type,
                             pb_error *error) {
  for (int i = 0; i < H5Tget_nmembers(type); i++) {
    char *name = H5Tget_member_name(type, i);
    pb_entry entry = {.column = {.name = pb_arena_print(&table->arena, "%s", name ? name : ""),
                                 .block = dataset->name}};
    H5free_memory(name);
    pb_field field = {dataset, .member = i, .offset = (int64_t)H5Tget_member_offset(type, i)};
    const hid_t member = H5Tget_member_type(type, i);
    const pb_status status = describe_type(table, handle, member, &entry, &field, error);
    pb_hdf5_release(member);
    PB_TRY(status);
    PB_TRY(add_field(table, entry, field, error));
  }
  return PB_OK;
}

static pb_status add_identifiers(pb_table *table, const char *placed, pb_entry entry,
                                 pb_field field, pb_error *error) {
  field.hashed = true;
  entry.problem = "was converted as identifiers only; use it for clusters, or read the original";
  entry.identifies = entry.is_key = true;
  PB_TRY(add_field(table, entry, field, error));
  pb_entry *own = &table->entries[table->count - 1];
  if (strcmp(placed, PB_BESIDE) != 0 || table->count == 1 || !own[-1].source ||
      strcmp(own[-1].column.name, own->column.name) != 0) {
    return PB_OK;
  }
  ((pb_field *)own[-1].source)->identifiers = own->source;
  own[-1].inexact = true;
  table->count--;
  return PB_OK;
}

static pb_status add_positions(pb_table *table, pb_dataset *dataset, hid_t handle, hid_t type,
                               pb_error *error) {
  pb_arena *arena = &table->arena;
  const int64_t width = dataset->extent[1 - dataset->patient_axis];
  pb_entry entry = {.column = {dataset->name, pb_hdf5_string(handle, PB_BLOCK_ATTRIBUTE, arena)}};
  pb_field field = {dataset, .member = -1};
  PB_TRY(describe_type(table, handle, type, &entry, &field, error));
  const char *placed = pb_hdf5_string(handle, PB_IDENTIFIERS_ATTRIBUTE, arena);
  if (placed && ((const pb_hdf5_table *)table->state)->converted)
    return add_identifiers(table, placed, entry, field, error);
  int64_t label_count = 0;
  const char **labels = pb_hdf5_strings(handle, PB_FLAG_LABELS_ATTRIBUTE, arena, &label_count);
  if (label_count == 2) entry.column.flag_labels = labels;
  int64_t named = dataset->name_count;
  const char **names = dataset->names;
  if (!names && dataset->rank == 2) names = pb_hdf5_strings(handle, "columns", arena, &named);
  if (names && named != width) {
    entry.problem = pb_arena_print(
        arena, "has %" PRId64 " columns, but its attribute `columns` has %" PRId64 " names", width,
        named);
  }
  if (entry.problem || (width == 1 && !names)) return add_field(table, entry, field, error);
  entry.column.block = dataset->from_pandas ? NULL : dataset->name;
  for (; field.position < width; field.position++) {
    entry.column.name =
        names && *names[field.position]
            ? names[field.position]
            : pb_arena_print(arena, "%s%" PRId64, dataset->name, field.position + 1);
    PB_TRY(add_field(table, entry, field, error));
  }
  return PB_OK;
}

static pb_status add_unusable(pb_table *table, const pb_dataset *dataset, pb_error *error) {
  for (int64_t i = 0; i < (dataset->names ? dataset->name_count : 1); i++) {
    const pb_entry entry = {{.name = dataset->names ? dataset->names[i] : dataset->name},
                            .problem = dataset->problem};
    PB_TRY(pb_table_add(table, entry, error));
  }
  return PB_OK;
}

pb_status pb_hdf5_add_columns(pb_table *table, pb_dataset *dataset, hid_t handle, pb_error *error) {
  const hid_t type = dataset->problem ? H5I_INVALID_HID : H5Dget_type(handle);
  const bool compound = type >= 0 && H5Tget_class(type) == H5T_COMPOUND;
  if (compound && dataset->extent[1 - dataset->patient_axis] > 1) {
    dataset->problem = "is a matrix of records; store one record for each patient";
  }
  const pb_status status = dataset->problem ? add_unusable(table, dataset, error)
                                            : (compound ? add_members : add_positions)(
                                                  table, dataset, handle, type, error);
  pb_hdf5_release(type);
  return status;
}
