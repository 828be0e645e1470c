// Value labels. A variable is a factor of its labels when they name all of its values, unless those
// are 0 and 1, which already say which is treated. Any other stays numeric, as an age does whose
// only label is `90 or over`.
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "host/table/csv/number.h"
#include "host/table/levels.h"
#include "host/table/packages/file.h"
#include "host/table/text.h"
#include "host/text/characters.h"

// SAS ignores letter case in a format's name, and follows it with a width, as in SEXF8.
const char *pb_labels_name(pb_table *table, const char *set) {
  char *name = pb_arena_print(&table->arena, "%s", set);
  if (!name || !pb_is_sas(((const pb_package_file *)table->state)->package)) return name;
  size_t size = strlen(name);
  while (size > 0 && strchr("0123456789. ", name[size - 1])) name[--size] = '\0';
  for (char *at = name; *at; at++) {
    if (*at >= 'a' && *at <= 'z') *at += 'A' - 'a';
  }
  return name;
}

int pb_labels_add(const char *set, readstat_value_t value, const char *text, void *context) {
  pb_table *table = context;
  pb_package_file *file = table->state;
  if (readstat_value_type_class(value) != READSTAT_TYPE_CLASS_NUMERIC || !text)
    return READSTAT_HANDLER_OK;
  const double number = pb_package_number(value, NULL);
  if (isnan(number)) return READSTAT_HANDLER_OK;
  if (file->label_count == file->label_capacity) {
    file->label_capacity = pb_max(64, 2 * file->label_capacity);
    pb_label *labels = realloc(file->labels, file->label_capacity * sizeof *labels);
    if (!labels) return READSTAT_HANDLER_ABORT;
    file->labels = labels;
  }
  size_t size = strlen(text);
  text = pb_trim(text, &size);
  file->labels[file->label_count++] = (pb_label){
      pb_labels_name(table, set), number, pb_arena_print(&table->arena, "%.*s", (int)size, text)};
  return table->arena.failed ? READSTAT_HANDLER_ABORT : READSTAT_HANDLER_OK;
}

static int compare_values(const void *a, const void *b) {
  const double difference = ((const pb_label *)a)->value - ((const pb_label *)b)->value;
  return (difference > 0) - (difference < 0);
}

static int compare_sets(const void *a, const void *b) {
  return strcmp(((const pb_label *)a)->set, ((const pb_label *)b)->set);
}

static int compare_labels(const void *a, const void *b) {
  const int order = compare_sets(a, b);
  return order ? order : compare_values(a, b);
}

void pb_labels_bind(pb_table *table) {
  const pb_package_file *file = table->state;
  if (file->label_count == 0) return;
  qsort(file->labels, file->label_count, sizeof(pb_label), compare_labels);
  for (int64_t i = 0; i < table->count; i++) {
    pb_package_variable *variable = table->entries[i].source;
    const pb_label key = {.set = variable->set};
    const pb_label *first =
        key.set ? bsearch(&key, file->labels, file->label_count, sizeof key, compare_sets) : NULL;
    if (!first) continue;
    const pb_label *end = first;
    while (first > file->labels && compare_sets(first - 1, &key) == 0) first--;
    while (end < file->labels + file->label_count && compare_sets(end, &key) == 0) end++;
    variable->labels = first;
    variable->label_count = end - first;
  }
}

const pb_label *pb_label_of(const pb_package_variable *variable, double value) {
  if (!variable->labels || isnan(value)) return NULL;
  return bsearch(&(pb_label){.value = value}, variable->labels, variable->label_count,
                 sizeof(pb_label), compare_values);
}

void pb_labels_observe(pb_package_variable *variable, double value) {
  const pb_label *label = pb_label_of(variable, value);
  variable->has_unlabelled |= !label && !isnan(value);
  for (int i = 0; label && i < variable->seen_count; i++) {
    if (variable->seen[i] == label) return;
  }
  if (label && variable->seen_count <= PB_SHOWN_LABELS)
    variable->seen[variable->seen_count++] = label;
}

// A repeated label would merge two values, and one such as NA would lose its rows.
static bool can_be_levels(const pb_package_variable *variable) {
  pb_levels levels = {0};
  for (const pb_label *label = variable->labels; label < variable->labels + variable->label_count;
       label++) {
    const size_t size = strlen(label->text);
    if (!pb_is_missing(label->text, size)) pb_levels_add(&levels, label->text, size, 0);
  }
  const bool distinct = levels.count == variable->label_count;
  pb_levels_free(&levels);
  return distinct;
}

static char *list_labels(pb_arena *arena, const pb_package_variable *variable) {
  pb_label shown[PB_SHOWN_LABELS];
  const int64_t count = pb_min(variable->seen_count, PB_SHOWN_LABELS);
  for (int i = 0; i < count; i++) shown[i] = *variable->seen[i];
  qsort(shown, count, sizeof *shown, compare_values);
  char *list = NULL;
  for (int i = 0; i < count; i++) {
    list = pb_arena_print(arena, "%s%s%.15g = %.60s%s", list ? list : "", list ? ", " : "",
                          shown[i].value, shown[i].text,
                          i + 1 == count && count < variable->seen_count ? ", and others" : "");
  }
  if (list) pb_text_make_utf8(list);
  return list;
}

// NULL unless 0 and 1 have labels that differ and that are not numbers themselves.
static const char *const *flag_labels(pb_arena *arena, const pb_package_variable *variable) {
  const char **texts = PB_NEW(arena, const char *, 2);
  for (int value = 0; texts && value < 2; value++) {
    const pb_label *label = pb_label_of(variable, value);
    double number = 0;
    if (!label || pb_read_number(label->text, '.', &number)) return NULL;
    texts[value] = label->text;
  }
  return texts && strcasecmp(texts[0], texts[1]) != 0 ? texts : NULL;
}

void pb_labels_decide(pb_table *table, pb_entry *entry) {
  const pb_package_variable *variable = entry->source;
  const pb_summary *cells = &variable->summary;
  if (variable->seen_count == 0) return;
  const bool is_flag = !cells->fractional && cells->least >= 0 && cells->most <= 1;
  if (!is_flag && !variable->has_unlabelled && can_be_levels(variable)) {
    entry->column.type = PB_TEXT;
  } else {
    entry->labels = list_labels(&table->arena, variable);
    if (is_flag) entry->column.flag_labels = flag_labels(&table->arena, variable);
  }
}
