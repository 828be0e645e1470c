// The targets for what users write: formulas, specs and tables.

#include <math.h>
#include <string.h>

#include "host/design/design.h"
#include "host/options/spec.h"
#include "host/table/hdf5/library.h"
#include "tests/fuzz/targets.h"

// ---- What follows the parsing ----

// Returns whether the rows in use are finite, and the sparse ones ascend and hold no zero.
static bool is_tidy(const pb_design *design, const pb_design_rows *rows) {
  bool holds = true;
  for (int64_t j = 0; j < design->matrices->column_count; j++) {
    const double *column = rows->columns[0][j];
    for (int64_t i = 0; column && i < rows->count; i++)
      holds &= rows->cell[i] == PB_ROW_DROPPED || isfinite(column[i]);
  }
  for (int64_t k = 0; k < rows->sparse_count * rows->count; k++) {
    const pb_sparse_rows *block = &rows->sparse[k / rows->count];
    const int32_t *start = block->starts + k % rows->count;
    for (const pb_nonzero *at = block->entries + start[0]; at < block->entries + start[1]; at++)
      holds &= at->value != 0 && (at == block->entries + start[0] || at[-1].column < at->column);
  }
  return holds;
}

static pb_status evaluate(pb_design *design, pb_evaluator *evaluator, pb_error *error) {
  if (!evaluator) return PB_OUT_OF_MEMORY(error);
  PB_TRY(pb_design_prepare(design, 0, design->rows, error));
  for (int64_t block = 0; block * PB_BLOCK_ROWS < design->rows; block++) {
    pb_design_rows rows;
    PB_TRY(pb_design_evaluate(evaluator, block, true, &rows, error));
    REQUIRE(is_tidy(design, &rows));
  }
  pb_census census;
  return pb_design_census(design, &census, error);
}

// Reads every row of the design, and fits nothing. Frees `options`.
static pb_status sweep(const char *path, pb_options *options, pb_error *error) {
  pb_table *table = NULL;
  pb_design *design = NULL;
  pb_options_resolve(options);
  pb_status status = pb_table_open((pb_input){path, NULL}, options, &table, error);
  if (status == PB_OK) status = pb_design_open(table, options, &design, error);
  if (status == PB_OK) {
    pb_evaluator *evaluator = pb_evaluator_new(design);
    status = evaluate(design, evaluator, error);
    pb_evaluator_free(evaluator);
  }
  pb_design_close(design);
  pb_table_close(table);
  pb_options_free(options);
  return status;
}

static pb_status inspect(const char *path, const pb_options *options, pb_error *error) {
  char *text = NULL;
  const pb_status status = pb_inspect(path, options, &text, error);
  pb_text_free(text);
  return status;
}

// The first byte of an input chooses among options.
static int take_choice(pb_bytes *input) {
  if (input->size == 0) return 0;
  input->size--;
  return (unsigned char)*input->data++;
}

#define ROLES "treatment", "t", "outcome", "y"

// ---- Text ----

static pb_status run_formula(pb_bytes input, pb_error *error) {
  const int choice = take_choice(&input);
  pb_options *options = OPTIONS(ROLES, "missing", choice & 1 ? "indicator" : "drop",
                                "outcome-model", choice & 2 ? "pooled" : "per-arm");
  if (choice & 4) pb_options_set(options, "penalty", "cv", error);
  static const char *const names[] = {"covariates", "outcome-terms", "unpenalised", "outcome"};
  char *text = as_text(input);
  pb_options_set(options, "covariates", "age * site", error);
  pb_options_set(options, names[choice / 8 % 4], text, error);
  free(text);
  return sweep("cohort.csv", options, error);
}

// What is accepted must be written as a spec that means the same.
static pb_status run_spec(pb_bytes input, pb_error *error) {
  save("input", input.data, input.size);
  pb_options *options[2] = {pb_options_new(), pb_options_new()};
  pb_status status = pb_options_set(options[0], "spec", "input", error);
  pb_options_resolve(options[0]);
  if (status == PB_OK) status = pb_options_check_estimate(options[0], error);
  if (status == PB_OK) {
    json_t *spec = pb_spec_of(options[0], "data");
    REQUIRE(pb_spec_apply(options[1], spec, "again", error) == PB_OK);
    json_decref(spec);
    pb_options_resolve(options[1]);
    REQUIRE(pb_check_alike((const pb_options *[]){options[0], options[1]}, (const char *[]){"", ""},
                           PB_SCOPE_RESULT, "", error) == PB_OK);
  }
  pb_options_free(options[0]);
  pb_options_free(options[1]);
  return status;
}

// ---- Tables ----

static pb_status run_csv(pb_bytes input, pb_error *error) {
  static const char *const ways[][2] = {
      {"missing", "drop"},    {"missing", "indicator"},
      {"separator", ";"},     {"separator", "tab"},
      {"decimal", ","},       {"cluster", "id"},
      {"encoding", "utf-16"}, {"encoding", "windows-1252"},
  };
  const char *const *way = ways[take_choice(&input) % COUNT(ways)];
  save("input", input.data, input.size);
  pb_options *options = OPTIONS(ROLES, "covariates", ".", way[0], way[1]);
  inspect("input", options, error);
  return sweep("input", options, error);
}

// The input is the patients, the long table and any names, with form feeds between them.
static pb_status run_long(pb_bytes input, pb_error *error) {
  static const char *const paths[] = {"input", "long-table", "long-names"};
  pb_options *options = OPTIONS(ROLES);
  const char *end = input.data + input.size;
  const char *at = input.data;
  for (size_t k = 0; at && k < COUNT(paths); k++) {
    const char *feed = memchr(at, '\f', end - at);
    save(paths[k], at, (feed ? feed : end) - at);
    if (k > 0) pb_options_set(options, paths[k], paths[k], error);
    at = feed ? feed + 1 : NULL;
  }
  const pb_status status = pb_convert("input", "output.h5", options, error);
  if (status == PB_OK) REQUIRE(inspect("output.h5", options, error) == PB_OK);
  pb_options_free(options);
  return status;
}

// ---- Sparse blocks ----

enum { INDPTR, INDICES, DATA, SHAPE, ARRAYS, LONGEST = 8192 };

typedef struct matrix {
  int64_t rows;
  hsize_t lengths[ARRAYS];
  double arrays[ARRAYS][LONGEST];
} matrix;

// Triples of bytes are entries: lines to skip, an index and a value. Those that start with 252 or
// more then spoil an array's element, or with a value of 240 or more shorten it.
static void build_matrix(pb_bytes input, bool by_columns, matrix *self) {
  static const double odd[] = {0, -1, 0.5, NAN, INFINITY, 1e6, 0x1p31, 0x1p32, 0x1p63, -1e300};
  const int64_t rows = self->rows = 4 + 20 * take_choice(&input);
  const int64_t width = 1 + 2 * take_choice(&input);
  const int64_t lines = by_columns ? width : rows;
  const unsigned char *first = (const unsigned char *)input.data;
  const unsigned char *end = first + pb_least((int64_t)input.size / 3, LONGEST) * 3;
  int64_t line = 0;
  hsize_t count = 0;
  for (const unsigned char *at = first; at < end; at += 3) {
    if (at[0] >= 252) continue;
    for (int k = at[0] / 8 * (at[0] / 8); k > 0 && line + 1 < lines; k--)
      self->arrays[INDPTR][++line] = (double)count;
    self->arrays[INDICES][count] = (double)(at[1] * 21 % (by_columns ? rows : width));
    self->arrays[DATA][count++] = at[2] % 8 - 2;
  }
  while (line < lines) self->arrays[INDPTR][++line] = (double)count;
  memcpy(self->arrays[SHAPE], (double[]){(double)rows, (double)width}, 2 * sizeof(double));
  memcpy(self->lengths, (hsize_t[]){lines + 1, count, count, 2}, sizeof self->lengths);
  for (const unsigned char *at = first; at < end; at += 3) {
    hsize_t *length = &self->lengths[at[0] % ARRAYS];
    if (at[0] < 252 || *length == 0) continue;
    double *cell = &self->arrays[at[0] % ARRAYS][at[1] * *length / 256];
    *cell = at[2] < COUNT(odd) ? odd[at[2]] : *cell + at[2] - 128;
    *length -= at[2] >= 240;
  }
}

static void put(hid_t parent, const char *name, hid_t type, hsize_t chunk, hsize_t length,
                const double *values) {
  const hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
  if (chunk > 0 && chunk <= length) H5Pset_chunk(creation, 1, &chunk);
  const hid_t space = H5Screate_simple(1, &length, NULL);
  const hid_t dataset = H5Dcreate2(parent, name, type, space, H5P_DEFAULT, creation, H5P_DEFAULT);
  REQUIRE(H5Dwrite(dataset, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) >= 0);
  REQUIRE(H5Dclose(dataset) >= 0 && H5Sclose(space) >= 0 && H5Pclose(creation) >= 0);
}

static void save_matrix(const matrix *self, int choice) {
  static const char *const names[] = {"indptr", "indices", "data"};
  const hid_t types[] = {H5T_STD_I32LE, H5T_STD_U64BE, H5T_IEEE_F64LE, H5T_STD_I16LE};
  const hid_t file = H5Fcreate("input", H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
  const hid_t group = H5Gcreate2(file, "X", H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
  const hid_t word = H5Tcopy(H5T_C_S1);
  H5Tset_size(word, sizeof "csr_matrix");
  pb_hdf5_set_attribute(group, "encoding-type", word, -1, choice & 1 ? "csc_matrix" : "csr_matrix");
  pb_hdf5_set_attribute(group, "shape", H5T_NATIVE_DOUBLE, (int64_t)self->lengths[SHAPE],
                        self->arrays[SHAPE]);
  for (int k = 0; k < SHAPE; k++) {
    const hsize_t chunk = choice & 8 ? 3 + self->lengths[k] / 4 : 0;
    put(group, names[k], types[choice / 2 % 4], chunk, self->lengths[k], self->arrays[k]);
  }
  static double cells[LONGEST + 1];
  for (int i = 0; i <= self->rows; i++) cells[i] = i % 2;
  put(file, "t", H5T_STD_I8LE, 0, self->rows, cells);
  put(file, "y", H5T_STD_I8LE, 0, self->rows, cells + 1);
  REQUIRE(H5Tclose(word) >= 0 && H5Gclose(group) >= 0 && H5Fclose(file) >= 0);
}

static pb_status run_sparse(pb_bytes input, pb_error *error) {
  static matrix self;
  const int choice = take_choice(&input);
  self.arrays[INDPTR][0] = 0;
  build_matrix(input, choice & 1, &self);
  save_matrix(&self, choice);
  pb_options *options = OPTIONS(ROLES, "covariates", choice & 16 ? "X - X1 + I(X1 > 1)" : "X",
                                "missing", choice & 32 ? "indicator" : "drop");
  inspect("input", options, error);
  if (choice & 128) pb_convert("input", "output.h5", options, error);
  return sweep("input", options, error);
}

const target formula_target = {"formula", run_formula, NULL};
const target spec_target = {"spec", run_spec, NULL};
const target csv_target = {"csv", run_csv, NULL};
const target long_target = {"long", run_long, NULL};
const target sparse_target = {"sparse", run_sparse, NULL};
