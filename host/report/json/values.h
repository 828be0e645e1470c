// What the parts of the JSON result share. Every builder returns NULL when out of memory, and takes
// over the values that it is given, so one check at the end is enough.
#ifndef PB_REPORT_JSON_VALUES_H
#define PB_REPORT_JSON_VALUES_H

#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "host/options/spec.h"
#include "host/result/result.h"

static inline json_t *real(double value) {
  return isfinite(value) ? json_real(value) : json_null();
}

static inline json_t *integer(int64_t value) {
  return json_integer(value);
}

static inline json_t *count_or_null(int64_t count) {
  return count == PB_HIDDEN ? json_null() : json_integer(count);
}

static inline json_t *passed(pb_check check) {
  return check == PB_UNCHECKED ? json_null() : json_boolean(check == PB_PASSED);
}

static inline json_t *string(const char *text) {
  return pb_text_json(text);
}

static inline json_t *appended(json_t *array, json_t *value) {
  if (json_array_append_new(array, value) == 0) return array;
  json_decref(array);
  return NULL;
}

static inline json_t *with(json_t *object, const char *key, json_t *value) {
  if (json_object_set_new(object, key, value) == 0) return object;
  json_decref(object);
  return NULL;
}

typedef struct member {
  const char *key;
  json_t *value;
} member;

static inline json_t *object_of(const member *members) {
  json_t *object = json_object();
  for (; members->key; members++) object = with(object, members->key, members->value);
  return object;
}

#define OBJECT(...) object_of((const member[]){__VA_ARGS__, {NULL, NULL}})

// diagnostics.c. Each adds its keys to the object: a whole result's, or one outcome's.
json_t *pb_with_diagnostics(json_t *object, const pb_result *result);
json_t *pb_with_appraisal(json_t *object, const pb_result *result, const pb_outcome_report *report);

// Fills the empty list `balance` of a whole result's text, which it takes over. As a tree, a wide
// cohort's terms would take five times the memory of their text.
char *pb_insert_balance(char *document, const pb_result *result);

// controls.c
json_t *pb_with_systematic_errors(json_t *object, const pb_result *result);

// learning.c
json_t *pb_with_learning(json_t *object, const pb_result *result);

// curves.c
json_t *pb_with_curves(json_t *object, const pb_result *result);

#endif
