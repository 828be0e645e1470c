// The targets for what users type: formulas and specs.
#include <string.h>

#include "host/options/spec.h"
#include "tests/fuzz/targets.h"

// ---- The cohort ----

// X_1 to X_300, too many to be read as cells. X_1 is common, and X_2 has a gap.
static void add_sparse_block(const pb_options *options) {
  FILE *out = fopen("codes.csv", "we");
  fputs("rowId,covariateId,covariateValue\n7,2,NA\n", out);
  for (int row = 1; row <= 240; row += 2) fprintf(out, "%d,1,%d\n", row + row / 3 % 2, row % 7);
  for (int code = 2; code <= 300; code++) fprintf(out, "%d,%d,1\n", 1 + code * 7 % 240, code);
  pb_error error;
  REQUIRE(fclose(out) == 0 && pb_convert("cohort.csv", "cohort.h5", options, &error) == PB_OK);
}

// It stays open, since parsing it would take most of an input's time.
static pb_table *cohort(bool is_sparse) {
  static pb_table *tables[2];
  if (tables[is_sparse]) return tables[is_sparse];
  const pb_options *options = OPTIONS("long-table", "codes.csv");
  if (is_sparse) add_sparse_block(options);
  const pb_input input = {is_sparse ? "cohort.h5" : "cohort.csv", NULL};
  pb_error error;
  REQUIRE(pb_table_open(input, options, &tables[is_sparse], &error) == PB_OK);
  return tables[is_sparse];
}

// ---- Formulas ----

static pb_status run_formula(pb_bytes input, pb_error *error) {
  static const char *const names[] = {"covariates", "outcome-terms", "unpenalised", "outcome"};
  const int choice = take_choice(&input);
  const bool is_sparse = choice & 32;
  pb_options *options = OPTIONS(ROLES, "missing", choice & 1 ? "indicator" : "drop",
                                "outcome-model", choice & 2 ? "pooled" : "per-arm", "covariates",
                                is_sparse ? "age * site + X" : "age * site");
  if (choice & 4) pb_options_set(options, "penalty", "cv", error);
  if (choice & 128) pb_options_set(options, "missing-outcome", "weight", error);
  if (choice & 128) pb_options_set(options, "outcome", "lab", error);
  char *text = as_text(input);
  pb_options_set(options, names[choice / 8 % 4], text, error);
  free(text);
  const pb_status status = sweep_table(cohort(is_sparse), options, error);
  pb_options_free(options);
  return status;
}

// Random bytes seldom make a formula that gets past the parser, so these follow its grammar.
static void write_column(FILE *out, unsigned *seed) {
  static const char *const names[] = {"age",  "age",  "sex", "site", "lab", "lab", "t",   "rare",
                                      "ward", "days", "y",   "X",    "X_1", "X_2", "X_9", "`c1`"};
  fputs(PICK(names, seed), out);
}

// In a pattern, T is a term, E an expression, N a name and D a digit.
static void write_pattern(const char *pattern, int depth, FILE *out, unsigned *seed) {
  static const char *const terms[] = {"N",    "T+T",       "T+T",      "T:T",  "T*T",
                                      "T-T",  "(T+T)^D",   "(T)",      "I(E)", "log(E)",
                                      "C(E)", "factor(E)", "ns(E, D)", "I(E)", "(.-rowId)"};
  static const char *const expressions[] = {
      "N",   "N",      "D",       "E+E",    "E-E",           "E*E", "E/E",
      "E^D", "-E",     "!E",      "(E)",    "E==E",          "E<E", "E&E",
      "E|E", "exp(E)", "sqrt(E)", "(E>=D)", "(site!='east')"};
  for (const char *at = pattern; *at; at++) {
    if (*at == 'N' || (depth == 0 && (*at == 'T' || *at == 'E'))) {
      write_column(out, seed);
    } else if (*at == 'T' || *at == 'E') {
      write_pattern(*at == 'T' ? PICK(terms, seed) : PICK(expressions, seed), depth - 1, out, seed);
    } else {
      fputc(*at == 'D' ? '0' + rand_r(seed) % 5 : *at, out);
    }
  }
}

static size_t mutate_formula(pb_bytes input, size_t room, unsigned seed) {
  static const char *const additions[] = {"+T", "+T", ":T", "*T", "-T"};
  if (rand_r(&seed) % 2 || input.size == 0 || input.size + 2 > room) return 0;
  const size_t kept = rand_r(&seed) % 2 ? input.size : 1;
  FILE *out = fmemopen(input.data + kept, room - kept, "w");
  write_pattern(kept > 1 ? PICK(additions, &seed) : "T", rand_r(&seed) % 5, out, &seed);
  fclose(out);
  return kept + strnlen(input.data + kept, room - kept);
}

// ---- Specs ----

// What is accepted must be written as a spec that means the same. Its roles then go on to the
// cohort, which need not suit them.
static void check_accepted(pb_options *options, pb_error *error) {
  pb_options *again = pb_options_new();
  json_t *spec = pb_spec_of(options, "data");
  REQUIRE(pb_spec_apply(again, spec, "again", error) == PB_OK);
  json_decref(spec);
  pb_options_resolve(again);
  REQUIRE(pb_check_alike((const pb_options *[]){options, again}, (const char *[]){"", ""},
                         PB_SCOPE_RESULT, "", error) == PB_OK);
  pb_options_free(again);
  options->threads = 1;
  sweep_table(cohort(false), options, error);
}

static pb_status run_spec(pb_bytes input, pb_error *error) {
  save("input", input.data, input.size);
  pb_options *options = pb_options_new();
  pb_status status = pb_options_set(options, "spec", "input", error);
  pb_options_resolve(options);
  if (status == PB_OK) status = pb_options_check_estimate(options, error);
  if (status == PB_OK) check_accepted(options, error);
  pb_options_free(options);
  return status;
}

static json_t *invent_value(const pb_option *option, unsigned *seed) {
  static const char *const words[] = {
      "t",          "y",      "died",   "left", "days",          "age",      "site",
      "ward",       "nudge",  "copies", "lab",  "`sex`",         "y,died",   "east",
      "0",          "1",      "cv",     "1/2",  "2GiB",          "cuda:0,1", "cuda:all",
      "age * site", "`a, b`", "rare",   ".",    "c1,c2,c3,c4,c5"};
  static const double numbers[] = {0, 1, 2, 3, 20, 0.01, 0.3, 0.9, -1, 1e7, 1e-300, 1e300};
  if (option->choices && rand_r(seed) % 8) {
    size_t count = 1;
    while (option->choices[count]) count++;
    return json_string(option->choices[rand_r(seed) % count]);
  }
  const bool takes_words =
      option->type == PB_OPTION_TEXT ? rand_r(seed) % 8 : rand_r(seed) % 4 == 0;
  return takes_words ? json_string(PICK(words, seed)) : json_real(PICK(numbers, seed));
}

static size_t mutate_spec(pb_bytes input, size_t room, unsigned seed) {
  json_t *spec = rand_r(&seed) % 3 ? json_loadb(input.data, input.size, 0, NULL) : NULL;
  const pb_option *option = &pb_catalogue[rand_r(&seed) % pb_catalogue_size];
  if (rand_r(&seed) % 4) {
    json_object_set_new(spec, option->info.name, invent_value(option, &seed));
  } else {
    json_object_del(spec, option->info.name);
  }
  const size_t size = json_dumpb(spec, input.data, room, JSON_COMPACT);
  json_decref(spec);
  return size < room ? size : room;
}

const target formula_target = {"formula", run_formula, mutate_formula};
const target spec_target = {"spec", run_spec, mutate_spec};
