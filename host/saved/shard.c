#include "host/saved/shard.h"

#include <inttypes.h>

#include "host/options/spec.h"
#include "host/saved/archive.h"
#include "host/saved/soundness.h"
#include "kernels/base/status.h"

enum { GAPS_NAMED = 20 };
#define ADVICE "only the shards of one analysis can be merged"

// A checkpoint may have brought other replicates than the shard's own.
pb_bytes pb_shard_pack(const pb_result *result) {
  const pb_span own = pb_wanted_replicates(&result->options);
  const pb_parcel parcel = {
      pb_parcel_header(&result->options, result->data, result->identity),
      {{pb_span_length(own), result->ledger.width, pb_line(&result->ledger, own.first)}}};
  const bool has_result = json_object_set_new(parcel.header, "result", pb_archive(result)) == 0;
  const pb_bytes bytes = has_result ? pb_parcel_pack(PB_SHARD, &parcel) : (pb_bytes){0};
  json_decref(parcel.header);
  return bytes;
}

static pb_status begin(pb_gathering *self, const char *path, const pb_parcel *parcel,
                       pb_error *error) {
  pb_result *result = self->result;
  pb_arena *arena = &result->arena;
  const bool is_restored = pb_restore(json_object_get(parcel->header, "result"), result);
  result->options = pb_options_copy(self->options, arena);
  if (arena->failed) return PB_OUT_OF_MEMORY(error);
  if (!is_restored || !pb_is_sound(result)) return pb_fail_damaged(PB_SHARD, path, error);
  result->options.shard = result->options.shard_count = 0;
  result->options.given[pb_catalogue_find("shard")] = false;
  result->ledger = pb_ledger_new(
      self->options->replicates,
      result->effect_count + result->difference_count + result->curve_value_count, NULL, arena);
  self->first_path = path;
  self->identity = pb_arena_print(arena, "%s", pb_parcel_text(parcel, "input"));
  self->paths = PB_NEW(arena, const char *, self->options->shard_count);
  return arena->failed ? PB_OUT_OF_MEMORY(error) : PB_OK;
}

static pb_status check_shard(const pb_gathering *self, const char *path, const pb_parcel *parcel,
                             const pb_options *options, pb_error *error) {
  const char *first = self->first_path;
  PB_TRY(pb_check_alike((const pb_options *[]){self->options, options},
                        (const char *[]){first, path}, PB_SCOPE_RESULT, ADVICE, error));
  if (pb_options_given(options, "min-cell") != pb_options_given(self->options, "min-cell")) {
    return PB_FAIL(error, PB_BAD_INPUT, "only one of %s and %s was given --min-cell; " ADVICE,
                   first, path);
  }
  if (strcmp(pb_parcel_text(parcel, "input"), self->identity) != 0)
    return PB_FAIL(error, PB_BAD_INPUT,
                   "%s and %s are from other data, or have their columns in another order; " ADVICE,
                   first, path);
  if (options->shard_count != self->options->shard_count) {
    return PB_FAIL(error, PB_BAD_INPUT,
                   "%s is one of %" PRId64 " shards, but %s is one of %" PRId64 "; " ADVICE, first,
                   self->options->shard_count, path, options->shard_count);
  }
  const char *twin = self->paths[options->shard - 1];
  if (!twin) return PB_OK;
  return PB_FAIL(error, PB_BAD_INPUT, "%s and %s are both shard %s; leave the duplicate out", twin,
                 path, pb_parcel_text(parcel, "shard"));
}

// Takes over `*options` if it is the first.
static pb_status add_shard(pb_gathering *self, const char *path, const pb_parcel *parcel,
                           pb_options **options, pb_error *error) {
  const pb_options *own = *options;
  pb_result *result = self->result;
  if (own->shard == 0) return pb_fail_damaged(PB_SHARD, path, error);
  if (self->options) {
    PB_TRY(check_shard(self, path, parcel, own, error));
    const json_t *archive = json_object_get(parcel->header, "result");
    result->bootstrap_seconds += json_number_value(json_object_get(archive, "bootstrap_seconds"));
    const int64_t resumed = json_integer_value(json_object_get(archive, "resumed"));
    if (resumed < 0 || resumed > own->replicates) return pb_fail_damaged(PB_SHARD, path, error);
    result->resumed += resumed;
  } else {
    self->options = *options;
    *options = NULL;
    PB_TRY(begin(self, path, parcel, error));
  }
  self->paths[own->shard - 1] = path;
  const pb_span share = pb_wanted_replicates(own);
  const bool is_whole = pb_ledger_enter(&result->ledger, &parcel->tables[PB_PARCEL_LEDGER]) &&
                        pb_ledger_count(&result->ledger, share) == pb_span_length(share);
  return is_whole ? PB_OK : pb_fail_damaged(PB_SHARD, path, error);
}

pb_status pb_gather_shard(pb_gathering *self, const char *path, pb_bytes bytes, pb_error *error) {
  pb_arena scratch = {0};
  pb_parcel parcel = {0};
  pb_options *options = NULL;
  pb_status status = pb_parcel_unpack(PB_SHARD, path, bytes, &scratch, &parcel, &options, error);
  if (status == PB_OK) status = add_shard(self, path, &parcel, &options, error);
  pb_options_free(options);
  json_decref(parcel.header);
  pb_arena_free(&scratch);
  return status;
}

pb_status pb_check_gathering(const pb_gathering *self, pb_error *error) {
  const int64_t count = self->options->shard_count;
  char list[GAPS_NAMED * 24] = "";
  int64_t gaps = 0;
  for (int64_t i = 0; i < count; i++) {
    if (self->paths[i] || gaps++ >= GAPS_NAMED) continue;
    const size_t used = strlen(list);
    (void)snprintf(list + used, sizeof list - used, "%s%" PRId64 "/%" PRId64, used ? ", " : "",
                   i + 1, count);
  }
  if (gaps == 0) return PB_OK;
  return PB_FAIL(error, PB_BAD_INPUT, "%s %s%s %s missing; run %s with --shard, and merge again",
                 gaps > 1 ? "shards" : "shard", list, gaps > GAPS_NAMED ? " and more" : "",
                 gaps > 1 ? "are" : "is", gaps > 1 ? "them" : "it");
}
