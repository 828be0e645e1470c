// A result's files: checked before the run, and written whole or not at all.
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host/report/hdf5_result.h"
#include "host/system/output.h"
#include "kernels/base/status.h"

// Returns 0 or an errno value.
typedef int writer(const char *path, const pb_result *result, const char *json);

static int write_json(const char *path, const pb_result *result, const char *json) {
  (void)result;
  FILE *file = fopen(path, "we");
  if (!file) return errno;
  const int cause = fputs(json, file) >= 0 && fputc('\n', file) >= 0 ? 0 : errno;
  return fclose(file) == 0 ? cause : errno;
}

static pb_status save(const pb_result *result, const char *path, writer *fill, pb_error *error) {
  char *json = NULL;
  PB_TRY(pb_result_json(result, &json, error));
  pb_output output = {0};
  pb_status status = pb_output_begin(&output, path, result->data_path, error);
  const int cause = status == PB_OK ? fill(output.temporary, result, json) : 0;
  if (cause != 0)
    status = PB_FAIL(error, PB_NO_RESOURCE, "cannot write %s: %s", path, strerror(cause));
  free(json);
  return pb_output_end(&output, status, error);
}

pb_status pb_result_write_json(const pb_result *result, const char *path, pb_error *error) {
  return save(result, path, write_json, error);
}

pb_status pb_result_write_hdf5(const pb_result *result, const char *path, pb_error *error) {
  return save(result, path, pb_write_hdf5_result, error);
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

pb_status pb_check_outputs(const char *data, const char *json_path, const char *hdf5_path,
                           pb_error *error) {
  char input[PATH_MAX];
  (void)snprintf(input, sizeof input, "%s", data);
  for (char *colon = NULL; access(input, F_OK) != 0 && (colon = strrchr(input, ':'));) {
    *colon = '\0';
  }
  char json_place[PATH_MAX];
  char hdf5_place[PATH_MAX];
  if (json_path) PB_TRY(rehearse(json_path, input, json_place, error));
  if (hdf5_path) PB_TRY(rehearse(hdf5_path, input, hdf5_place, error));
  if (json_path && hdf5_path && strcmp(json_place, hdf5_place) == 0) {
    return PB_FAIL(error, PB_BAD_INPUT, "--json and --output both name %s; give each its own file",
                   json_path);
  }
  return PB_OK;
}
