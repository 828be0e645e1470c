// Before a long run: whether its files could be written, and would spare the inputs and each other.
#include <string.h>
#include <unistd.h>

#include "host/options/options.h"
#include "host/system/output.h"
#include "kernels/base/status.h"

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
    if (options) PB_TRY(pb_output_spare(paths[k], options->spec, error));
    if (options && options->predict) PB_TRY(pb_output_spare(paths[k], others, error));
    PB_TRY(pb_output_rehearse(paths[k], input, places[k], error));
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
