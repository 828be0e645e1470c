// The target for sparse blocks: a group in HDF5, an AnnData file, or SciPy's arrays in memory.
#include <math.h>
#include <string.h>

#include "host/table/arrow/abi.h"
#include "host/table/hdf5/library.h"
#include "host/table/sparse.h"
#include "tests/fuzz/targets.h"

// The bits of an input's first two bytes. TYPE and FILTER take two each.
enum {
  BY_COLUMNS = 1 << 0,
  TYPE = 1 << 1,
  CHUNKED = 1 << 3,
  NAMES_A_COLUMN = 1 << 4,
  INDICATES_GAPS = 1 << 5,
  IS_PENALISED = 1 << 6,
  CONVERTS = 1 << 7,
  IN_MEMORY = 1 << 8,
  IN_ANNDATA = 1 << 9,
  TRANSPOSED = 1 << 10,
  HAS_NAMES = 1 << 11,
  FILTER = 1 << 12,
  HAS_NO_MODEL = 1 << 14,  // which is far quicker
};

enum { INDPTR, INDICES, DATA, SHAPE, ARRAYS };
enum { MOST_ROWS = 4 + 20 * 255, MOST_COLUMNS = 1 + 2 * 255, LONGEST = 8192 };

typedef struct matrix {
  int choice;
  int64_t rows, width;
  bool is_spoilt;
  hsize_t lengths[ARRAYS];
  double arrays[ARRAYS][LONGEST];
  int64_t stored[SHAPE][LONGEST];  // the same in its own type
  int8_t flags[MOST_ROWS + 1];     // 0 and 1 in turn
} matrix;

// ---- The arrays ----

static void spoil(matrix *self, const unsigned char *triple) {
  static const double odd[] = {0, -1, 0.5, NAN, INFINITY, 1e6, 0x1p31, 0x1p32, 0x1p63, -1e300};
  hsize_t *length = &self->lengths[triple[0] % ARRAYS];
  if (*length == 0) return;
  double *cell = &self->arrays[triple[0] % ARRAYS][triple[1] * *length / 256];
  *cell = triple[2] < COUNT(odd) ? odd[triple[2]] : *cell + triple[2] - 128;
  *length -= triple[2] >= 240;
  self->is_spoilt = true;
}

// Few are large, as those take ten times as long.
static int64_t take_size(pb_bytes *input) {
  const int choice = take_choice(input);
  return choice < 240 ? choice % 8 : choice;
}

// Triples of bytes are entries: lines to skip, an index and a value. Those that start with 252 or
// more then spoil an array's element, or with a value of 240 or more shorten it.
static void build_matrix(pb_bytes input, matrix *self) {
  self->rows = 4 + 20 * take_size(&input);
  self->width = 1 + 2 * take_size(&input);
  const int64_t lines = self->choice & BY_COLUMNS ? self->width : self->rows;
  const int64_t places = self->choice & BY_COLUMNS ? self->rows : self->width;
  const unsigned char *first = (const unsigned char *)input.data;
  const unsigned char *end = first + pb_min((int64_t)input.size / 3, LONGEST) * 3;
  int64_t line = 0;
  hsize_t count = 0;
  for (const unsigned char *at = first; at < end; at += 3) {
    if (at[0] >= 252) continue;
    for (int k = at[0] / 8 * (at[0] / 8); k > 0 && line + 1 < lines; k--)
      self->arrays[INDPTR][++line] = (double)count;
    self->arrays[INDICES][count] = (double)(at[1] * 23 % places);
    self->arrays[DATA][count++] = at[2] % 8 - 2;
  }
  while (line < lines) self->arrays[INDPTR][++line] = (double)count;
  const bool transposed = self->choice & TRANSPOSED;
  self->arrays[SHAPE][transposed] = (double)self->rows;
  self->arrays[SHAPE][!transposed] = (double)self->width;
  memcpy(self->lengths, (hsize_t[]){lines + 1, count, count, 2}, sizeof self->lengths);
  for (const unsigned char *at = first; at < end; at += 3)
    if (at[0] >= 252) spoil(self, at);
  for (int i = 0; i <= self->rows; i++) self->flags[i] = (int8_t)(i % 2);
}

static hid_t type_of(const matrix *self) {
  const hid_t wide = self->choice & IN_MEMORY ? H5T_STD_U64LE : H5T_STD_U64BE;
  return (hid_t[]){H5T_STD_I32LE, wide, H5T_IEEE_F64LE, H5T_STD_I16LE}[self->choice / TYPE % 4];
}

// The arrays are left with the values that their type can hold.
static void store_arrays(matrix *self) {
  for (int k = 0; k < SHAPE; k++) {
    const size_t count = self->lengths[k];
    double *array = self->arrays[k];
    REQUIRE(H5Tconvert(H5T_NATIVE_DOUBLE, type_of(self), count, array, NULL, H5P_DEFAULT) >= 0);
    memcpy(self->stored[k], array, count * H5Tget_size(type_of(self)));
    REQUIRE(H5Tconvert(type_of(self), H5T_NATIVE_DOUBLE, count, array, NULL, H5P_DEFAULT) >= 0);
  }
}

// ---- In HDF5 ----

static void put(const matrix *self, hid_t parent, const char *name, hid_t type, hsize_t length,
                const void *values) {
  const hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
  const hsize_t chunk = 3 + length / 4;
  const int filter = self->choice / FILTER % 4;
  if (self->choice & CHUNKED && chunk <= length) {
    H5Pset_chunk(creation, 1, &chunk);
    if (filter == 2) H5Pset_shuffle(creation);
    if (filter > 0) H5Pset_deflate(creation, 1);
    if (filter == 3) H5Pset_fletcher32(creation);
  }
  const hid_t space = H5Screate_simple(1, &length, NULL);
  const hid_t dataset = H5Dcreate2(parent, name, type, space, H5P_DEFAULT, creation, H5P_DEFAULT);
  REQUIRE(H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) >= 0);
  REQUIRE(H5Dclose(dataset) >= 0 && H5Sclose(space) >= 0 && H5Pclose(creation) >= 0);
}

enum { WORD_BYTES = 20 };

static hid_t word_type(void) {
  static hid_t type;
  if (!type) H5Tset_size(type = H5Tcopy(H5T_C_S1), WORD_BYTES);
  return type;
}

static void say(hid_t object, const char *attribute, const char *value) {
  char word[WORD_BYTES] = "";
  snprintf(word, sizeof word, "%s", value);
  REQUIRE(pb_hdf5_set_attribute(object, attribute, word_type(), -1, word));
}

static hid_t new_group(hid_t parent, const char *name, const char *encoding) {
  const hid_t group = H5Gcreate2(parent, name, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
  say(group, "encoding-type", encoding);
  return group;
}

static void put_names(const matrix *self, hid_t parent, const char *name, int64_t count) {
  static char words[MOST_COLUMNS][WORD_BYTES];
  const bool has_names = self->choice & HAS_NAMES;
  for (int j = 0; j < count; j++)
    snprintf(words[j], WORD_BYTES, has_names ? "X%d" : "%d", j + has_names);
  put(self, parent, name, word_type(), count, words);
}

// The indices also serve as a category's codes, and the values as a mask.
static void put_frames(const matrix *self, hid_t file, hid_t obs) {
  const hid_t var = new_group(file, "var", "dataframe");
  say(var, "_index", "_index");
  put_names(self, var, "_index", self->width);
  const hid_t site = new_group(obs, "site", "categorical");
  put_names(self, site, "categories", 3);
  put(self, site, "codes", type_of(self), self->rows, self->stored[INDICES]);
  const hid_t visits = new_group(obs, "visits", "nullable-integer");
  put(self, visits, "values", type_of(self), self->rows, self->stored[INDPTR]);
  put(self, visits, "mask", type_of(self), self->rows - self->lengths[SHAPE] % 2,
      self->stored[DATA]);
  REQUIRE(H5Gclose(var) >= 0 && H5Gclose(site) >= 0 && H5Gclose(visits) >= 0);
}

static void save_matrix(const matrix *self) {
  static const char *const names[] = {"indptr", "indices", "data"};
  const int choice = self->choice;
  const hid_t file = H5Fcreate("input", H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
  const bool is_csr = !(choice & BY_COLUMNS) == !(choice & TRANSPOSED);
  const hid_t group = new_group(file, "X", is_csr ? "csr_matrix" : "csc_matrix");
  pb_hdf5_set_attribute(group, "shape", H5T_NATIVE_DOUBLE, (int64_t)self->lengths[SHAPE],
                        self->arrays[SHAPE]);
  for (int k = 0; k < SHAPE; k++)
    put(self, group, names[k], type_of(self), self->lengths[k], self->stored[k]);
  const hid_t rest =
      choice & IN_ANNDATA ? new_group(file, "obs", "dataframe") : H5Gopen2(file, "/", H5P_DEFAULT);
  put(self, rest, "t", H5T_STD_I8LE, self->rows, self->flags);
  put(self, rest, "y", H5T_STD_I8LE, self->rows, self->flags + 1);
  if (choice & IN_ANNDATA) {
    put_frames(self, file, rest);
  } else if (choice & HAS_NAMES) {
    put_names(self, group, "columns", self->width);
  }
  REQUIRE(H5Gclose(rest) >= 0 && H5Gclose(group) >= 0 && H5Fclose(file) >= 0);
}

// ---- In memory ----

// The three arrays, then the fields X, t and y, then the table.
enum { FIELD_X = SHAPE, FIELD_T, FIELD_Y, WHOLE, NODES };

typedef struct frame {
  struct ArrowArrayStream stream;
  struct ArrowSchema schemas[NODES], *schema_links[NODES];
  struct ArrowArray arrays[NODES], *array_links[NODES];
  const void *buffers[NODES][2];
  char metadata[64];
} frame;

static void release_schema(struct ArrowSchema *schema) {
  schema->release = NULL;
}

static void release_array(struct ArrowArray *array) {
  array->release = NULL;
}

static void release_stream(struct ArrowArrayStream *stream) {
  stream->release = NULL;
}

static int give_schema(struct ArrowArrayStream *stream, struct ArrowSchema *schema) {
  *schema = ((frame *)stream)->schemas[WHOLE];
  return 0;
}

static int give_batch(struct ArrowArrayStream *stream, struct ArrowArray *array) {
  *array = ((frame *)stream)->arrays[WHOLE];
  ((frame *)stream)->arrays[WHOLE].release = NULL;
  return 0;
}

static void describe_layout(const matrix *self, char *metadata) {
  static const char key[] = "paribus:sparse";
  enum { VALUE_AT = 3 * sizeof(int32_t) + sizeof key - 1 };
  const int32_t size = snprintf(metadata + VALUE_AT, 32, "%.15g %s", self->arrays[SHAPE][1],
                                self->choice & BY_COLUMNS ? "csc" : "csr");
  char *at = mempcpy(metadata, (int32_t[]){1, sizeof key - 1}, 2 * sizeof size);
  memcpy(mempcpy(at, key, sizeof key - 1), &size, sizeof size);
}

// It is valid until the next call.
static pb_input input_of(const matrix *self) {
  static const char *const names[NODES] = {"indptr", "indices", "data", "X", "t", "y", ""};
  static const char *const formats[] = {"i", "L", "g", "s"};
  static frame made;
  if (!(self->choice & IN_MEMORY)) return (pb_input){"input", NULL};
  made.stream = (struct ArrowArrayStream){give_schema, give_batch, .release = release_stream};
  describe_layout(self, made.metadata);
  for (int k = 0; k < NODES; k++) {
    const bool is_parent = k == FIELD_X || k == WHOLE;
    const int first = k == WHOLE ? FIELD_X : 0;
    const char *format = k < SHAPE ? formats[self->choice / TYPE % 4] : "c";
    made.buffers[k][1] = k < SHAPE ? (const void *)self->stored[k] : self->flags + (k == FIELD_Y);
    made.schemas[k] =
        (struct ArrowSchema){is_parent ? "+s" : format,           names[k],
                             k == FIELD_X ? made.metadata : NULL, .n_children = 3 * is_parent,
                             made.schema_links + first,           .release = release_schema};
    made.arrays[k] = (struct ArrowArray){k < SHAPE ? (int64_t)self->lengths[k] : self->rows,
                                         .n_buffers = 2 - is_parent,
                                         3 * is_parent,
                                         made.buffers[k],
                                         made.array_links + first,
                                         .release = release_array};
    made.schema_links[k] = &made.schemas[k];
    made.array_links[k] = &made.arrays[k];
  }
  return (pb_input){"the frame", &made.stream};
}

// ---- What must be read ----

// The cells that are yet to be read. All are 0 between inputs.
static double awaited[MOST_ROWS][MOST_COLUMNS];

// Adds the entries to `awaited`, or else checks that none is left. The reader has accepted them.
static void visit_entries(const matrix *self, bool adds) {
  const double *starts = self->arrays[INDPTR];
  for (int64_t line = 0; line + 1 < (int64_t)self->lengths[INDPTR]; line++) {
    REQUIRE(starts[line] >= 0 && starts[line + 1] <= (double)self->lengths[INDICES]);
    for (int64_t k = (int64_t)starts[line]; k < (int64_t)starts[line + 1]; k++) {
      const int64_t index = (int64_t)self->arrays[INDICES][k];
      REQUIRE((double)index == self->arrays[INDICES][k]);
      double *cell = self->choice & BY_COLUMNS ? &awaited[index][line] : &awaited[line][index];
      const double value = self->arrays[DATA][k];
      const bool is_missing = type_of(self) == H5T_STD_I32LE && value == INT32_MIN;
      if (adds) *cell += is_missing && !(self->choice & IN_MEMORY) ? NAN : value;
      REQUIRE(adds || *cell == 0);
    }
  }
}

// Without a context it only lets the reader check the rows.
static pb_status tick_off(void *context, int64_t first_row, int64_t rows,
                          const pb_sparse_rows *sparse, pb_error *error) {
  (void)error;
  const pb_sparse *block = context;
  for (int64_t i = 0; block && i < rows; i++) {
    for (int64_t k = sparse->starts[i]; k < sparse->starts[i + 1]; k++) {
      const pb_nonzero entry = sparse->entries[k];
      double *cell = &awaited[first_row + i][entry.column - block->first_column];
      REQUIRE(*cell != 0 && (*cell == entry.value || (isnan(*cell) && isnan(entry.value))));
      *cell = 0;
    }
  }
  return PB_OK;
}

// A sound block must be read, and any that is read must give SciPy's cells.
static void check_cells(const matrix *self, pb_input input, const pb_options *options,
                        pb_error *error) {
  pb_table *table = NULL;
  pb_sparse *block = NULL;
  pb_table_open(input, options, &table, error);
  for (int64_t j = 0; table && !block && j < table->count; j++)
    block = table->entries[j].column.sparse;
  const pb_span rows = {0, self->rows};
  const bool is_read = block && table->rows == self->rows && block->width == self->width &&
                       pb_sparse_sweep(table, block, rows, tick_off, NULL, error) == PB_OK;
  REQUIRE(is_read || self->is_spoilt);
  if (is_read) {
    visit_entries(self, true);
    REQUIRE(pb_sparse_sweep(table, block, rows, tick_off, block, error) == PB_OK);
    visit_entries(self, false);
  }
  pb_table_close(table);
}

static pb_status run_sparse(pb_bytes input, pb_error *error) {
  static matrix self;
  memset(&self, 0, sizeof self);
  int choice = take_choice(&input);
  choice |= take_choice(&input) << 8;
  self.choice = choice & IN_MEMORY ? choice & ~TRANSPOSED : choice;
  build_matrix(input, &self);
  store_arrays(&self);
  if (!(choice & IN_MEMORY)) save_matrix(&self);
  pb_options *options =
      OPTIONS(ROLES, "covariates", choice & NAMES_A_COLUMN ? "I(X1 > 1) + . - X1" : "X", "missing",
              choice & INDICATES_GAPS ? "indicator" : "drop", "penalty",
              choice & IS_PENALISED ? "cv" : "0");
  check_cells(&self, input_of(&self), options, error);
  if (choice & CONVERTS) {
    inspect(input_of(&self), options, error);
    const pb_input again = input_of(&self);
    if (pb_convert_arrow(again.stream, again.name, "output.h5", options, error) == PB_OK)
      check_cells(&self, (pb_input){"output.h5", NULL}, options, error);
  }
  const pb_status status = choice & HAS_NO_MODEL ? PB_OK : sweep(input_of(&self), options, error);
  pb_options_free(options);
  return status;
}

// The corpus fills with large matrices, whose loops count as new paths. Most are tried small.
static size_t shrink(pb_bytes input, size_t room, unsigned seed) {
  (void)room;
  if (input.size < 4 || rand_r(&seed) % 32 == 0) return 0;
  for (int k = 2; k < 4; k++) input.data[k] &= 127;
  return 0;
}

const target sparse_target = {"sparse", run_sparse, shrink};
