// Starts an analysis: alone, as one rank of a team, or with a thread for each of several GPUs.
#include <cblas.h>
#include <omp.h>
#include <stdlib.h>

#include "host/cohort/devices.h"
#include "host/effect/analysis.h"
#include "host/effect/conclusion.h"
#include "host/system/machine.h"
#include "kernels/base/status.h"

typedef struct errand {
  pb_input input;
  const pb_backend *cuda;
  const pb_options *asked;  // resolved, but with no share of the machine yet
  pb_options options;
  pb_result *result;
  pb_status status;
  pb_error error;
} errand;

// A script that each rank runs for itself can give each another seed, say.
static pb_status check_team(const pb_options *options, pb_error *error) {
  if (!options->member) return PB_OK;
  json_t *header = pb_parcel_header(options, "", "");
  char *text = json_dumps(header, 0);
  const pb_status status =
      text ? pb_team_check_same(options->member, text, "options", error) : PB_OUT_OF_MEMORY(error);
  free(text);
  json_decref(header);
  return status;
}

static pb_status analyse(void *context, const pb_options *options, pb_error *error) {
  errand *self = context;
  PB_TRY(check_team(options, error));
  pb_result *result = self->result = pb_result_new();
  if (!result) return PB_OUT_OF_MEMORY(error);
  result->options = pb_options_copy(self->asked, &result->arena);
  result->data = pb_arena_print(&result->arena, "%s", self->input.name);
  if (result->arena.failed) return PB_OUT_OF_MEMORY(error);
  return pb_analyse(self->input, options, self->cuda, result, error);
}

static void run_errand(errand *self) {
  self->status = pb_work_as_member(self->options, analyse, self, &self->error);
  const bool is_wanted = self->options.team.rank == self->asked->team.rank;
  if (!self->result || (self->status == PB_OK && is_wanted)) return;
  pb_arena_free(&self->result->arena);
  self->result = NULL;
}

// The caller's functions are for the caller's thread, which is the first.
static void run_thread(void *context, const pb_team *team) {
  errand *self = (errand *)context + team->rank;
  self->options.team = *team;
  if (team->rank > 0) self->options.stop = NULL;
  omp_set_num_threads(1);  // as openblas_set_num_threads has done for the first
  run_errand(self);
}

static void run_threads(errand *first, int count) {
  errand *all = calloc(count, sizeof *all);
  pb_loan *loan = NULL;
  pb_error *error = &first->error;
  pb_status status =
      all ? pb_loan_open(first->input, count, &loan, error) : PB_OUT_OF_MEMORY(error);
  for (int i = 0; status == PB_OK && i < count; i++) {
    all[i] = *first;
    all[i].input = pb_borrow(loan, i);
  }
  if (status == PB_OK) status = pb_run_thread_team(count, run_thread, all, error);
  first->status = status;
  if (status == PB_OK) *first = all[0];
  pb_loan_close(loan);
  free(all);
}

// How many GPUs this process drives. Ranks have one each.
static pb_status count_gpus(errand *self, int *count, pb_error *error) {
  pb_options *options = &self->options;
  if (options->team.size > 1 || __builtin_popcountll(options->gpus) < 2) return PB_OK;
  if (!self->cuda) PB_TRY(pb_load_cuda(&self->cuda, error));
  options->gpus = pb_offered_gpus(self->cuda, options);
  *count = __builtin_popcountll(options->gpus);
  return PB_OK;
}

static pb_status check_request(pb_input *input, const pb_options *options, pb_error *error) {
  if (!input->name) input->name = options->data;
  if (!input->name) return PB_FAIL(error, PB_BAD_INPUT, "name the data, here or in the spec");
  return pb_options_check_estimate(options, error);
}

pb_status pb_estimate_with(pb_input input, const pb_options *options, const pb_backend *cuda,
                           pb_result **result, pb_error *error) {
  *result = NULL;
  pb_options resolved = *options;
  pb_options_resolve(&resolved);
  PB_TRY(pb_team_agree(&options->team, check_request(&input, &resolved, error), error));
  errand self = {input, cuda, &resolved, .options = resolved};
  int gpus = 1;
  PB_TRY(count_gpus(&self, &gpus, error));

  // The threads are ours: a threaded BLAS would oversubscribe them and change the bits.
  const int openmp_threads = omp_get_max_threads();
  const int blas_threads = openblas_get_num_threads();
  self.options.threads = pb_threads_allowed(options);
  openblas_set_num_threads(1);
  if (gpus > 1) {
    run_threads(&self, gpus);
  } else {
    run_errand(&self);
  }
  openblas_set_num_threads(blas_threads);
  omp_set_num_threads(openmp_threads);
  *result = self.result;
  if (self.status != PB_OK) *error = self.error;
  return self.status;
}

pb_status pb_estimate_arrow(struct ArrowArrayStream *stream, const char *name,
                            const pb_options *options, pb_result **result, pb_error *error) {
  const pb_input input = {name, stream};
  const pb_status status = pb_estimate_with(input, options, NULL, result, error);
  pb_input_release(input);
  return status;
}

pb_status pb_estimate(const char *data, const pb_options *options, pb_result **result,
                      pb_error *error) {
  return pb_estimate_arrow(NULL, data, options, result, error);
}

pb_status pb_cate_arrow(struct ArrowArrayStream *stream, const char *name,
                        struct ArrowArrayStream *others, const pb_options *options,
                        pb_result **result, pb_error *error) {
  pb_options cate = *options;
  cate.is_cate = true;
  cate.predict_stream = others;
  if (others && !cate.predict) cate.predict = "the rows to predict";
  const pb_status status = pb_estimate_arrow(stream, name, &cate, result, error);
  pb_input_release((pb_input){cate.predict, others});
  return status;
}

pb_status pb_cate(const char *data, const pb_options *options, pb_result **result,
                  pb_error *error) {
  return pb_cate_arrow(NULL, data, NULL, options, result, error);
}

pb_status pb_diagnose_arrow(struct ArrowArrayStream *stream, const char *name,
                            const pb_options *options, pb_result **result, pb_error *error) {
  pb_options blind = *options;
  blind.is_blind = true;
  return pb_estimate_arrow(stream, name, &blind, result, error);
}

pb_status pb_diagnose(const char *data, const pb_options *options, pb_result **result,
                      pb_error *error) {
  return pb_diagnose_arrow(NULL, data, options, result, error);
}
