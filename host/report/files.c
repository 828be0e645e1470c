// Checking a run's output paths, and writing the JSON one.
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host/report/result.h"
#include "host/system/output.h"
#include "kernels/base/status.h"

static pb_status write_line(const char *text, const pb_output *output, pb_error *error) {
  FILE *file = fopen(output->temporary, "we");
  const bool written = file && fputs(text, file) >= 0 && fputc('\n', file) >= 0;
  if (file && fclose(file) == 0 && written) return PB_OK;
  return PB_FAIL(error, PB_NO_RESOURCE, "cannot write %s: %s", output->path, strerror(errno));
}

pb_status pb_result_write_json(const pb_result *result, const char *path, pb_error *error) {
  char *json = NULL;
  PB_TRY(pb_result_json(result, &json, error));
  pb_output output = {0};
  pb_status status = pb_output_begin(&output, path, result->data_path, error);
  if (status == PB_OK) status = write_line(json, &output, error);
  free(json);
  return pb_output_end(&output, status, error);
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
