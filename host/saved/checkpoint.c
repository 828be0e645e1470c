#include "host/saved/checkpoint.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "host/options/spec.h"
#include "host/system/machine.h"
#include "host/system/output.h"
#include "kernels/base/status.h"

static const char kind[] = "checkpoint";
#define ADVICE "remove it to start afresh, or name another file"

// ---- Resuming ----

static pb_status read_open_file(const char *path, FILE *file, size_t size, pb_arena *arena,
                                pb_bytes *bytes, pb_error *error) {
  char start[32];
  if (!pb_parcel_is(kind, (pb_bytes){start, fread(start, 1, sizeof start, file)})) {
    return PB_FAIL(error, PB_BAD_INPUT,
                   "--checkpoint %s is some other file, which is left alone; name a new one", path);
  }
  bytes->data = PB_NEW(arena, char, size);
  if (!bytes->data) return PB_OUT_OF_MEMORY(error);
  bytes->size = fseek(file, 0, SEEK_SET) == 0 ? fread(bytes->data, 1, size, file) : 0;
  return bytes->size == size ? PB_OK : pb_fail_damaged(kind, path, error);
}

// An empty file, as mktemp makes, is no checkpoint yet.
static pb_status read_file(const pb_checkpoint *self, pb_arena *arena, pb_bytes *bytes,
                           pb_error *error) {
  const char *path = self->options->checkpoint;
  PB_TRY(pb_output_check(path, self->input, error));
  struct stat about;
  if (stat(path, &about) != 0) return PB_OK;
  if (!S_ISREG(about.st_mode))
    return PB_FAIL(error, PB_BAD_INPUT, "--checkpoint %s must be a plain file", path);
  if (about.st_size == 0) return PB_OK;
  FILE *file = fopen(path, "rbe");
  if (!file)
    return PB_FAIL(error, pb_status_of_errno(), "cannot open %s: %s", path, strerror(errno));
  const pb_status status = read_open_file(path, file, about.st_size, arena, bytes, error);
  (void)fclose(file);
  return status;
}

static pb_status check_settings(const pb_checkpoint *self, const pb_options *stored,
                                pb_error *error) {
  const pb_options *own = self->options;
  char name[600];
  (void)snprintf(name, sizeof name, "the checkpoint %s", own->checkpoint);
  PB_TRY(pb_check_alike((const pb_options *[]){stored, own}, (const char *[]){name, "this run"},
                        PB_SCOPE_REPLICATES, ADVICE, error));
  if (stored->shard == own->shard && stored->shard_count == own->shard_count) return PB_OK;
  return PB_FAIL(error, PB_BAD_INPUT, "%s is that of %s%s; give each --shard a file of its own",
                 name, stored->shard ? "shard " : "a whole run",
                 pb_parcel_text(&self->found, "shard"));
}

static pb_status take_file(void *context, int rank, const void *bytes, int64_t size,
                           pb_error *error) {
  (void)rank;
  pb_checkpoint *self = context;
  if (size == 0) return PB_OK;
  pb_options *stored = NULL;
  pb_status status =
      pb_parcel_unpack(kind, self->options->checkpoint, (pb_bytes){(char *)bytes, size},
                       &self->arena, &self->found, &stored, error);
  if (status == PB_OK) status = check_settings(self, stored, error);
  pb_options_free(stored);
  return status;
}

pb_status pb_checkpoint_open(pb_checkpoint *self, const pb_options *options, const char *input,
                             pb_error *error) {
  *self = (pb_checkpoint){.options = options, .due_at = pb_clock() + options->checkpoint_every};
  self->input = pb_arena_print(&self->arena, "%s", input);
  pb_arena scratch = {0};
  pb_bytes bytes = {0};
  pb_status status =
      pb_team_rank(options->member) == 0 ? read_file(self, &scratch, &bytes, error) : PB_OK;
  const pb_sent own = {bytes.data, (int64_t)bytes.size};
  if (status == PB_OK) {
    status = options->member ? pb_team_exchange(options->member, &own, 1, take_file, self, error)
                             : take_file(self, 0, own.bytes, own.size, error);
  }
  pb_arena_free(&scratch);
  return status;
}

// Coefficients mean nothing in another basis, which rounding elsewhere may have chosen.
static bool has_same_bases(const pb_lines *own, const pb_lines *stored, int64_t first_bookmark) {
  bool same = stored->width == own->width;
  for (int64_t i = 0; same && i < first_bookmark; i++)
    same = fabs(stored->cells[i] - own->cells[i]) <= 1e-8 * own->cells[i];
  return same;
}

static pb_status take_up(pb_checkpoint *self, const char *identity, int64_t first_bookmark,
                         pb_error *error) {
  const char *path = self->options->checkpoint;
  const pb_lines *tables = self->found.tables;
  if (strcmp(pb_parcel_text(&self->found, "input"), identity) != 0)
    return PB_FAIL(
        error, PB_BAD_INPUT,
        "the checkpoint %s is from other data, or has their columns in another order; " ADVICE,
        path);
  if (!pb_ledger_enter(&self->ledger, &tables[PB_PARCEL_LEDGER]))
    return pb_fail_damaged(kind, path, error);
  if (has_same_bases(&self->fits, &tables[PB_PARCEL_FITS], first_bookmark)) {
    memcpy(self->fits.cells, tables[PB_PARCEL_FITS].cells, self->fits.width * sizeof(double));
    self->paused = tables[PB_PARCEL_PAUSED];
  }
  const pb_span wanted = pb_wanted_replicates(self->options);
  char sentence[600];
  (void)snprintf(sentence, sizeof sentence,
                 "resuming from %.500s, which has %" PRId64 " of the %" PRId64 " replicates", path,
                 pb_ledger_count(&self->ledger, wanted), pb_span_length(wanted));
  pb_report_progress(self->options, sentence, -1);
  return PB_OK;
}

pb_status pb_checkpoint_bind(pb_checkpoint *self, const char *identity, pb_lines ledger,
                             pb_lines fits, int64_t first_bookmark, pb_error *error) {
  if (self->arena.failed) return PB_OUT_OF_MEMORY(error);
  self->ledger = ledger;
  self->fits = fits;
  if (self->found.header) PB_TRY(take_up(self, identity, first_bookmark, error));
  self->header = pb_parcel_header(self->options, self->input, identity);
  return self->header ? PB_OK : PB_OUT_OF_MEMORY(error);
}

// ---- Saving ----

pb_status pb_checkpoint_pause(pb_checkpoint *self, pb_lines lines, pb_error *error) {
  const size_t size = lines.count * lines.width * sizeof(double);
  double *cells = realloc(self->own_paused, size + 1);
  if (!cells) return PB_OUT_OF_MEMORY(error);
  self->own_paused = memcpy(cells, lines.cells, size);
  self->paused = (pb_lines){lines.count, lines.width, cells};
  return PB_OK;
}

static pb_status save(pb_checkpoint *self, pb_error *error) {
  const pb_parcel parcel = {self->header, {self->ledger, self->fits, self->paused}};
  const pb_bytes bytes = pb_parcel_pack(kind, &parcel);
  if (!bytes.data) return PB_OUT_OF_MEMORY(error);
  const uint64_t hash = XXH3_64bits(bytes.data, bytes.size);
  const pb_status status =
      hash == self->saved_hash
          ? PB_OK
          : pb_output_write(self->options->checkpoint, self->input, bytes.data, bytes.size, error);
  free(bytes.data);
  if (status == PB_OK) self->saved_hash = hash;
  self->due_at = pb_clock() + self->options->checkpoint_every;
  return status;
}

static bool can_save(const pb_checkpoint *self) {
  return self->header && pb_team_rank(self->options->member) == 0;
}

pb_status pb_checkpoint_tend(pb_checkpoint *self, pb_error *error) {
  if (!can_save(self)) return PB_OK;
  const bool is_asked = self->options->save && self->options->save(self->options->save_context);
  return is_asked || pb_clock() >= self->due_at ? save(self, error) : PB_OK;
}

pb_status pb_checkpoint_finish(pb_checkpoint *self, pb_status status, pb_error *error) {
  if (!can_save(self) || status == PB_BAD_INPUT || status == PB_NOT_ESTIMABLE) return status;
  pb_error cause;
  const pb_status saved = save(self, &cause);
  if (saved == PB_OK && status == PB_STOPPED) {
    return PB_FAIL(error, status, "stopped; the same command will resume from %s",
                   self->options->checkpoint);
  }
  if (saved == PB_OK || status == PB_NO_RESOURCE) return status;
  *error = cause;
  return saved;
}

void pb_checkpoint_close(pb_checkpoint *self) {
  json_decref(self->header);
  json_decref(self->found.header);
  free(self->own_paused);
  pb_arena_free(&self->arena);
}
