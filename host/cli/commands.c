#include "host/cli/commands.h"

#include <string.h>

#include "kernels/base/status.h"

static const char results[] = "Results";

static const pb_option_info file_options[PB_RESULT_FILES] = {
    [PB_JSON_FILE] = {"json", "FILE", NULL, results, PB_COMMAND_ESTIMATE,
                      "write the whole result as JSON; - prints it in place of the table"},
    [PB_HDF5_FILE] = {"output", "FILE.h5", NULL, results, PB_COMMAND_ESTIMATE,
                      "write the result and every replicate as HDF5"},
};

const pb_option_info *pb_any_option_at(int64_t index) {
  int64_t count = 0;
  while (pb_option_at(count)) count++;
  if (index < count) return pb_option_at(index);
  return index - count < PB_RESULT_FILES ? &file_options[index - count] : NULL;
}

pb_status pb_request_set(pb_request *request, const pb_option_info *option, const char *value,
                         pb_error *error) {
  if (option->topic == results) {
    request->files[option - file_options] = value;
    return PB_OK;
  }
  PB_TRY(pb_options_set(request->options, option->name, value, error));
  if (strcmp(option->name, "save-weights") == 0) request->saves_weights = strcmp(value, "0") != 0;
  return PB_OK;
}

// One output that fails does not cost the others, since the run may have taken hours.
static pb_status deliver(const pb_result *result, const char *json, const char *hdf5, bool as_json,
                         char **text, pb_error *error) {
  const pb_status shown =
      as_json ? pb_result_json(result, text, error) : pb_result_text(result, text, error);
  const pb_status saved = json ? pb_result_write_json(result, json, error) : PB_OK;
  if (hdf5) PB_TRY(pb_result_write_hdf5(result, hdf5, error));
  return saved != PB_OK ? saved : shown;
}

static pb_status estimate(const pb_request *request, char **text, pb_error *error) {
  const char *data = request->operands[0];
  const char *json = request->files[PB_JSON_FILE];
  const char *hdf5 = request->files[PB_HDF5_FILE];
  const bool as_json = json && strcmp(json, "-") == 0;
  if (as_json) json = NULL;
  if (hdf5 && strcmp(hdf5, "-") == 0) {
    return PB_FAIL(error, PB_BAD_INPUT, "--output needs a file's name; --json - prints the result");
  }
  if (request->saves_weights && !hdf5) {
    return PB_FAIL(error, PB_BAD_INPUT, "--save-weights needs --output FILE.h5 to hold them");
  }
  PB_TRY(pb_check_outputs(data, json, hdf5, error));
  pb_result *result = NULL;
  PB_TRY(pb_estimate(data, request->options, &result, error));
  const pb_status status = deliver(result, json, hdf5, as_json, text, error);
  pb_result_free(result);
  return status;
}

static pb_status inspect(const pb_request *request, char **text, pb_error *error) {
  return pb_inspect(request->operands[0], request->options, text, error);
}

static pb_status convert(const pb_request *request, char **text, pb_error *error) {
  (void)text;
  return pb_convert(request->operands[0], request->operands[1], request->options, error);
}

static pb_status simulate(const pb_request *request, char **text, pb_error *error) {
  double effect = 0;
  PB_TRY(pb_simulate(request->operands[0], request->options, &effect, error));
  if (asprintf(text, "True average treatment effect: %.6g\n", effect) >= 0) return PB_OK;
  *text = NULL;
  return PB_OUT_OF_MEMORY(error);
}

static pb_status devices(const pb_request *request, char **text, pb_error *error) {
  (void)request;
  return pb_devices(text, error);
}

const pb_command_info pb_commands[] = {
    {"estimate", "DATA", 1, PB_COMMAND_ESTIMATE, "treatment effects with confidence intervals",
     "Estimates the average effect of a treatment, with a bootstrap that refits every model. DATA "
     "is a CSV file, an HDF5 file or FILE.h5:/group, with a row for each patient.",
     "paribus estimate nhefs.csv --treatment qsmk --outcome wt82_71 \\\n"
     "      --covariates \"sex + race + age + I(age^2) + factor(education)\"",
     estimate},
    {"inspect", "DATA", 1, PB_COMMAND_INSPECT,
     "a table's columns, types, levels and missing counts",
     "Lists the columns of a CSV file, an HDF5 file or FILE.h5:/group, as estimate will read them.",
     "paribus inspect nhefs.csv", inspect},
    {"convert", "DATA OUT.h5", 2, PB_COMMAND_CONVERT,
     "a table as the HDF5 file that streams fastest",
     "Copies any readable table into the HDF5 layout that streams fastest. It pays for a large "
     "table that will be analysed more than once.",
     "paribus convert nhefs.csv nhefs.h5", convert},
    {"simulate", "OUT.h5", 1, PB_COMMAND_SIMULATE, "a cohort with a known effect",
     "Writes a cohort with covariates X, a treatment t and an outcome y, and prints its true "
     "average treatment effect.",
     "paribus simulate cohort.h5 --rows 1000000 --columns 50\n"
     "  paribus estimate cohort.h5 --treatment t --outcome y --covariates X",
     simulate},
    {"devices", "", 0, 0, "what can be used here, and why not the rest",
     "Lists the processors and GPUs that --device can name here, and says why any other cannot "
     "be used.",
     "paribus devices", devices},
    {0},
};
