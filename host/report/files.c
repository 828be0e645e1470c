// A result's files, written whole or not at all.
#include <stdlib.h>
#include <string.h>

#include "host/report/hdf5_result.h"
#include "host/report/json/document.h"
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

// A shard's part of the file is never masked.
static pb_status save_hdf5(const pb_result *result, const pb_result *shown, const char *path,
                           pb_error *error) {
  char *json = shown ? pb_shown_json(shown) : NULL;
  if (!json) return PB_OUT_OF_MEMORY(error);
  pb_result stored = *result;
  stored.replicates = shown->replicates;
  pb_output output = {0};
  pb_status status = pb_output_begin(&output, path, result->data_path, error);
  const int cause = status == PB_OK ? pb_write_hdf5_result(output.temporary, &stored, json) : 0;
  if (cause != 0)
    status = PB_FAIL(error, PB_NO_RESOURCE, "cannot write %s: %s", path, strerror(cause));
  free(json);
  return pb_output_end(&output, status, error);
}

pb_status pb_result_write_hdf5(const pb_result *result, const char *path, pb_error *error) {
  pb_arena arena = {0};
  const pb_status status = save_hdf5(result, pb_shown_result(result, false, &arena), path, error);
  pb_arena_free(&arena);
  return status;
}

pb_status pb_result_write_report(const pb_result *result, const char *path, pb_error *error) {
  return save_text(result, path, pb_result_html, error);
}
