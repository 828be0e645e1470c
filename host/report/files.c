// A result's files: checked before the run, and written whole or not at all.
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host/report/hdf5_result.h"
#include "host/report/mask/mask.h"
#include "host/system/output.h"
#include "kernels/base/status.h"

typedef pb_status renderer(const pb_result *result, char **text, pb_error *error);

static pb_status save_text(const pb_result *result, const char *path, renderer *render,
                           pb_error *error) {
  char *text = NULL;
  PB_TRY(render(result, &text, error));
  const size_t length = strlen(text);
  text[length] = '\n';
  const pb_status status = pb_output_write(path, result->data_path, text, length + 1, error);
  free(text);
  return status;
}

pb_status pb_result_write_json(const pb_result *result, const char *path, pb_error *error) {
  return save_text(result, path, pb_result_json, error);
}

static pb_status save_hdf5(const pb_result *result, const char *path, pb_error *error) {
  char *json = NULL;
  PB_TRY(pb_result_json(result, &json, error));
  pb_output output = {0};
  pb_status status = pb_output_begin(&output, path, result->data_path, error);
  const int cause = status == PB_OK ? pb_write_hdf5_result(output.temporary, result, json) : 0;
  if (cause != 0)
    status = PB_FAIL(error, PB_NO_RESOURCE, "cannot write %s: %s", path, strerror(cause));
  free(json);
  return pb_output_end(&output, status, error);
}

pb_status pb_result_write_hdf5(const pb_result *result, const char *path, pb_error *error) {
  pb_arena arena = {0};
  const pb_result *shown = pb_shown_result(result, false, &arena);
  pb_result stored = *result;
  if (shown) stored.replicates = shown->replicates;
  const pb_status status = shown ? save_hdf5(&stored, path, error) : PB_OUT_OF_MEMORY(error);
  pb_arena_free(&arena);
  return status;
}

pb_status pb_result_write_report(const pb_result *result, const char *path, pb_error *error) {
  return save_text(result, path, pb_result_html, error);
}

// Begins the output and abandons it. `place` receives one spelling of where it would be.
static pb_status rehearse(const char *path, const char *input, char place[PATH_MAX],
                          pb_error *error) {
  pb_output output = {0};
  PB_TRY(pb_output_begin(&output, path, input, error));
  const char *slash = strrchr(output.path, '/');
  const char *name = slash ? slash + 1 : output.path;
  char folder[PATH_MAX];
  (void)snprintf(place, PATH_MAX, "%.*s.", (int)(name - output.path), output.path);
  (void)snprintf(place, PATH_MAX, "%s/%s", realpath(place, folder) ? folder : "", name);
  (void)pb_output_end(&output, PB_BAD_INPUT, error);
  return PB_OK;
}

// Without any HDF5 group.
static void find_file(const char *table, char file[PATH_MAX]) {
  (void)snprintf(file, PATH_MAX, "%s", table);
  for (char *colon = NULL; access(file, F_OK) != 0 && (colon = strrchr(file, ':'));) *colon = '\0';
}

pb_status pb_check_all_outputs(const char *data, const pb_options *options, const char *json_path,
                               const char *hdf5_path, const char *report_path, pb_error *error) {
  enum { OUTPUTS = 5 };
  static const char *const names[OUTPUTS] = {"json", "output", "report", "save-rows", "checkpoint"};
  const char *paths[OUTPUTS] = {json_path, hdf5_path, report_path,
                                options ? options->save_rows : NULL,
                                options ? options->checkpoint : NULL};
  if (options && options->shard && !hdf5_path)
    return PB_FAIL(error, PB_BAD_INPUT, "--shard needs --output PART.h5 to hold its replicates");
  char input[PATH_MAX];
  char others[PATH_MAX];
  find_file(data, input);
  if (options && options->predict) find_file(options->predict, others);
  char places[OUTPUTS][PATH_MAX];
  for (int k = 0; k < OUTPUTS; k++) {
    if (!paths[k]) continue;
    if (options && options->spec) PB_TRY(pb_output_check(paths[k], options->spec, error));
    if (options && options->predict) PB_TRY(pb_output_check(paths[k], others, error));
    PB_TRY(rehearse(paths[k], input, places[k], error));
    for (int earlier = 0; earlier < k; earlier++) {
      if (!paths[earlier] || strcmp(places[earlier], places[k]) != 0) continue;
      return PB_FAIL(error, PB_BAD_INPUT, "--%s and --%s both name %s; give each its own file",
                     names[earlier], names[k], paths[earlier]);
    }
  }
  return PB_OK;
}

pb_status pb_check_outputs(const char *data, const char *json_path, const char *hdf5_path,
                           pb_error *error) {
  return pb_check_all_outputs(data, NULL, json_path, hdf5_path, NULL, error);
}
