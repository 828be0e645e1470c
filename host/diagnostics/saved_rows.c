#include "host/diagnostics/saved_rows.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "host/system/buffer.h"
#include "host/table/hdf5/writer.h"
#include "host/text/plain_locale.h"
#include "kernels/base/status.h"

enum { ROW, OUTCOME, SUBGROUP, ARM, SCORE, WEIGHT, FOLD, STATUS, COLUMNS };
enum { USED, TRIMMED, CENSORED, EXCLUDED, STATUSES };

typedef struct saver {
  const pb_design *design;
  pb_member *member;  // if it has only some of the rows
  int threads;
  uint64_t seed;
  pb_slot slots[COLUMNS];  // those with no name are left out; those with levels hold codes
  int64_t set;
  FILE *csv;  // or NULL for HDF5
  pb_writer writer;
  pb_status status;
  pb_error *error;
} saver;

// One block, in the table's order. NaN is an empty cell.
typedef struct lines {
  int64_t first, count;
  double cells[COLUMNS][PB_BLOCK_ROWS];
} lines;

static void fill_row(const saver *self, const pb_row_batch *batch, int64_t block, int group,
                     int arm, int64_t row, lines *out) {
  const pb_block *rows = batch->blocks[block];
  if (pb_is_missing(rows, batch->jobs[group].mask, row)) return;
  const int64_t i = pb_table_row(rows, row) - out->first;
  const double own = pb_job_values(batch, block, group, PB_ROW_OWN_CHANCE)[row];
  const double least = pb_job_values(batch, block, group, PB_ROW_LEAST_CHANCE)[row];
  const bool is_kept = pb_job_values(batch, block, group, PB_ROW_WEIGHT)[row] > 0;
  const bool is_seen = pb_job_values(batch, block, group, PB_ROW_SEEN)[row] > 0;
  const double other = own > 0.5 ? least : 1 - own;
  out->cells[SUBGROUP][i] = group;
  out->cells[ARM][i] = arm;
  out->cells[SCORE][i] = self->design->arm_count == 2 && arm == PB_CONTROL ? other : own;
  out->cells[WEIGHT][i] = pb_final_weight(batch, block, group, row) * self->design->weight_unit /
                          pb_block_field(rows, PB_FIELD_FREQUENCY, row, 1);
  if (self->slots[FOLD].name)
    out->cells[FOLD][i] = 1 + pb_fold_of(self->seed, pb_block_unit(rows, row), PB_PENALTY_FOLDS);
  out->cells[STATUS][i] = is_kept ? (is_seen ? USED : CENSORED) : TRIMMED;
}

static void fill_lines(const saver *self, const pb_row_batch *batch, int64_t block, lines *out) {
  const pb_design *design = self->design;
  out->first = batch->blocks[block]->index * PB_BLOCK_ROWS;
  out->count = pb_min(PB_BLOCK_ROWS, design->rows - out->first);
  for (int64_t i = 0; i < out->count; i++) {
    out->cells[ROW][i] = (double)(out->first + i + 1);
    out->cells[OUTCOME][i] = (double)self->set;
    for (int column = SUBGROUP; column < STATUS; column++) out->cells[column][i] = NAN;
    out->cells[STATUS][i] = EXCLUDED;
  }
  for (int cell = 0; cell < pb_cell_count(design); cell++) {
    const int64_t end = pb_cell_start(batch->blocks[block], cell + 1);
    for (int64_t row = pb_cell_start(batch->blocks[block], cell); row < end; row++)
      fill_row(self, batch, block, cell / design->arm_count, cell % design->arm_count, row, out);
  }
}

// ---- CSV ----

// An apostrophe keeps a spreadsheet from running what starts like a formula and is no number.
static void print_text(FILE *out, const char *text) {
  const char *start = text + strspn(text, " ");
  char *end = NULL;
  const bool is_formula =
      *start && strchr("=+-@\t\r\n", *start) && (!isfinite(strtod(start, &end)) || *end);
  const bool is_quoted = is_formula || strpbrk(text, "\",;\t\r\n");
  if (is_quoted) fputs(is_formula ? "\"'" : "\"", out);
  for (; *text; text++) {
    if (*text == '"') fputc('"', out);
    fputc(*text, out);
  }
  if (is_quoted) fputc('"', out);
}

static void print_lines(const saver *self, const lines *block, FILE *out) {
  for (int64_t i = 0; i < block->count; i++) {
    fprintf(out, "%" PRId64, (int64_t)block->cells[ROW][i]);
    for (int column = ROW + 1; column < COLUMNS; column++) {
      const pb_slot *slot = &self->slots[column];
      const double cell = block->cells[column][i];
      if (!slot->name) continue;
      fputc(',', out);
      if (isnan(cell)) continue;
      if (slot->levels) {
        print_text(out, slot->levels[(int64_t)cell]);
      } else {
        fprintf(out, "%.17g", cell);
      }
    }
    fputc('\n', out);
  }
}

// NULL when out of memory.
static char *format_lines(const saver *self, const lines *block, size_t *size) {
  pb_buffer buffer;
  if (pb_buffer_open(&buffer)) PB_IN_PLAIN_LOCALE(print_lines(self, block, buffer.out));
  char *text = pb_buffer_close(&buffer, true);
  *size = buffer.size;
  return text;
}

static pb_status fail_to_write(const saver *self) {
  return PB_FAIL(self->error, PB_NO_RESOURCE, "cannot write %s: %s", self->writer.output.path,
                 strerror(errno));
}

static pb_status open_csv(saver *self, const char *path, const char *input) {
  PB_TRY(pb_output_begin(&self->writer.output, path, input, self->error));
  self->csv = fopen(self->writer.output.temporary, "we");
  if (!self->csv) return fail_to_write(self);
  for (int column = 0; column < COLUMNS; column++) {
    if (self->slots[column].name)
      fprintf(self->csv, "%s%c", self->slots[column].name, column == STATUS ? '\n' : ',');
  }
  return PB_OK;
}

// ---- HDF5 ----

static pb_status open_hdf5(saver *self, const char *path, const char *input, int64_t sets) {
  pb_slot named[COLUMNS];
  int count = 0;
  for (int column = 0; column < COLUMNS; column++) {
    pb_slot *slot = &self->slots[column];
    slot->kind = slot->levels ? PB_INT32 : PB_FLOAT64;
    if (slot->name) named[count++] = *slot;
  }
  PB_TRY(pb_writer_open(&self->writer, path, input, sets * self->design->rows, named, count,
                        self->error));
  for (int column = COLUMNS - 1; column >= 0; column--) {
    if (self->slots[column].name) self->slots[column] = named[--count];
  }
  return PB_OK;
}

static pb_status put_lines(const saver *self, const lines *block) {
  for (int column = 0; column < COLUMNS; column++) {
    const pb_slot *slot = &self->slots[column];
    const double *cells = block->cells[column];
    if (!slot->name) continue;
    int32_t codes[PB_BLOCK_ROWS];
    for (int64_t i = 0; slot->levels && i < block->count; i++)
      codes[i] = isnan(cells[i]) ? -1 : (int32_t)cells[i];
    PB_TRY(pb_writer_put(&self->writer, slot, self->set * self->design->rows + block->first,
                         block->count, slot->levels ? (const void *)codes : cells, self->error));
  }
  return PB_OK;
}

// ---- Either ----

static pb_status write_lines(const saver *self, const lines *block, const char *text, size_t size) {
  if (!block || (self->csv && !text)) return PB_OUT_OF_MEMORY(self->error);
  if (!self->csv) return put_lines(self, block);
  return fwrite(text, 1, size, self->csv) == size ? PB_OK : fail_to_write(self);
}

static void save_batch(void *context, const pb_row_batch *batch) {
  saver *self = context;
  if (self->status != PB_OK) return;
#pragma omp parallel for ordered schedule(dynamic) num_threads(self->threads)
  for (int64_t block = 0; block < batch->block_count; block++) {
    lines *filled = calloc(1, sizeof *filled);
    size_t size = 0;
    if (filled) fill_lines(self, batch, block, filled);
    char *text = filled && self->csv ? format_lines(self, filled, &size) : NULL;
#pragma omp ordered
    if (self->status == PB_OK) self->status = write_lines(self, filled, text, size);
    free(text);
    free(filled);
  }
}

// ---- In a team, the other members take turns to send their lines to the first ----

static pb_status take_lines(void *context, int rank, const void *block, int64_t size,
                            pb_error *error) {
  (void)rank, (void)error;
  const saver *self = context;
  if (size == 0 || pb_team_rank(self->member) > 0) return PB_OK;
  size_t length = 0;
  char *text = self->csv ? format_lines(self, block, &length) : NULL;
  const pb_status status = write_lines(self, block, text, length);
  free(text);
  return status;
}

static void send_batch(void *context, const pb_row_batch *batch) {
  saver *self = context;
  lines *filled = calloc(1, sizeof *filled);
  if (!filled && self->status == PB_OK) self->status = PB_OUT_OF_MEMORY(self->error);
  for (int64_t block = 0; filled && self->status == PB_OK && block < batch->block_count; block++) {
    fill_lines(self, batch, block, filled);
    self->status = pb_team_exchange(self->member, &(pb_sent){filled, sizeof *filled}, 1, take_lines,
                                    self, self->error);
  }
  free(filled);
}

static pb_status take_turn(saver *self, pb_cohort *cohort, pb_pass pass, pb_job *jobs, int turn) {
  const int groups = self->design->group_count;
  if (turn == pb_team_rank(self->member)) {
    PB_TRY(pb_visit_rows(cohort, pass, jobs, groups, groups, turn ? send_batch : save_batch, self,
                         self->error));
    return self->status;
  }
  const pb_span blocks = pb_share_of(pb_divide_up(self->design->rows, PB_BLOCK_ROWS), turn,
                                     pb_team_size(self->member));
  for (int64_t block = blocks.first; turn > 0 && block < blocks.end; block++)
    PB_TRY(pb_team_exchange(self->member, NULL, 0, take_lines, self, self->error));
  return PB_OK;
}

static pb_status save_sets(saver *self, pb_cohort *cohort, pb_pass pass, const pb_row_set *sets,
                           int64_t count, const char *input) {
  const char *path = cohort->options->save_rows;
  const char *ending = strrchr(path, '.');
  const bool is_hdf5 =
      ending && (strcasecmp(ending, ".h5") == 0 || strcasecmp(ending, ".hdf5") == 0);
  if (pb_team_rank(cohort->options->member) == 0) {
    PB_TRY(is_hdf5 ? open_hdf5(self, path, input, count) : open_csv(self, path, input));
  } else if (!self->member) {
    return PB_OK;
  }
  for (; self->set < count; self->set++) {
    for (int turn = 0; turn < pb_team_size(self->member); turn++)
      PB_TRY(take_turn(self, cohort, pass, sets[self->set].jobs, turn));
  }
  return PB_OK;
}

pb_status pb_save_rows(pb_cohort *cohort, pb_pass pass, const pb_row_set *sets, int64_t count,
                       const char *input, pb_error *error) {
  static const char *const statuses[STATUSES] = {"used", "trimmed", "censored", "excluded"};
  const pb_design *design = cohort->design;
  const char **outcomes = calloc(count, sizeof *outcomes);
  if (!outcomes) return PB_OUT_OF_MEMORY(error);
  for (int64_t k = 0; k < count; k++) outcomes[k] = sets[k].outcome;
  saver self = {
      design,
      pb_row_team(cohort->options),
      cohort->budget.threads,
      cohort->options->seed,
      {[ROW] = {.name = "row"},
       [OUTCOME] = {.name = count > 1 ? "outcome" : NULL, .levels = outcomes, .level_count = count},
       [SUBGROUP] = {.name = design->group_levels ? "subgroup" : NULL,
                     .levels = design->group_levels,
                     .level_count = design->group_count},
       [ARM] = {.name = "arm", .levels = design->arm_levels, .level_count = design->arm_count},
       [SCORE] = {.name = "score"},
       [WEIGHT] = {.name = "weight"},
       [FOLD] = {.name = cohort->options->penalty == PB_PENALTY_CV ? "fold" : NULL},
       [STATUS] = {.name = "status", .levels = statuses, .level_count = STATUSES}},
      .writer.file = -1,
      .error = error};
  pb_status status = save_sets(&self, cohort, pass, sets, count, input);
  if (self.csv && fclose(self.csv) != 0 && status == PB_OK) status = fail_to_write(&self);
  free(outcomes);
  return pb_writer_close(&self.writer, status, error);
}
