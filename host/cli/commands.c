#include "host/cli/commands.h"

#include <string.h>

#include "kernels/base/status.h"

enum { ANALYSES = PB_COMMAND_ESTIMATE | PB_COMMAND_DIAGNOSE | PB_COMMAND_CATE };

static const char results[] = "Results";

static const pb_option_info file_options[PB_RESULT_FILES] = {
    [PB_JSON_FILE] = {"json", "FILE", NULL, results, ANALYSES | PB_COMMAND_MERGE,
                      "write the whole result as JSON; - prints it in place of the table"},
    [PB_HDF5_FILE] = {"output", "FILE.h5", NULL, results, PB_COMMAND_ESTIMATE | PB_COMMAND_MERGE,
                      "write the result and every replicate as HDF5"},
    [PB_REPORT_FILE] = {"report", "FILE.html", NULL, results, ANALYSES | PB_COMMAND_MERGE,
                        "write one self-contained page of tables and figures, fit for a paper"},
    [PB_CATE_FILE] = {"output", "FILE.csv", NULL, results, PB_COMMAND_CATE,
                      "write each row's predicted outcomes, and their difference as `cate`"},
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

bool pb_is_shared(const pb_command_info *command) {
  return command->options & ANALYSES;
}

static bool is_printed(const pb_request *request, int file) {
  return request->files[file] && strcmp(request->files[file], "-") == 0;
}

static const char *path_of(const pb_request *request, int file) {
  return is_printed(request, file) ? NULL : request->files[file];
}

pb_status pb_check_request(const pb_command_info *command, const pb_request *request,
                           pb_error *error) {
  if (!(command->options & file_options[PB_JSON_FILE].commands)) return PB_OK;
  for (int k = 0; k < PB_RESULT_FILES; k++) {
    if (k == PB_JSON_FILE || !is_printed(request, k)) continue;
    return PB_FAIL(error, PB_BAD_INPUT, "--%s needs a file's name; --json - prints the result",
                   file_options[k].name);
  }
  if (request->saves_weights && !request->files[PB_HDF5_FILE]) {
    return PB_FAIL(error, PB_BAD_INPUT, "--save-weights needs --output FILE.h5 to hold them");
  }
  const char *rows = request->files[PB_CATE_FILE];
  const char *ending = rows ? strrchr(rows, '.') : NULL;
  if (ending && strcasecmp(ending, ".h5") == 0)
    return PB_FAIL(error, PB_BAD_INPUT, "cate writes CSV; give --output a name that ends in .csv");
  for (int i = 0; i < request->operand_count; i++) {
    PB_TRY(pb_check_all_outputs(
        request->operands[i], request->options, path_of(request, PB_JSON_FILE),
        rows ? rows : path_of(request, PB_HDF5_FILE), path_of(request, PB_REPORT_FILE), error));
  }
  return PB_OK;
}

// One output that fails does not cost the others, since the run may have taken hours.
static pb_status write_result(const pb_request *request, const pb_result *result, char **text,
                              pb_error *error) {
  static pb_status (*const writers[PB_RESULT_FILES])(
      const pb_result *, const char *, pb_error *) = {pb_result_write_json, pb_result_write_hdf5,
                                                      pb_result_write_report, pb_result_write_cate};
  pb_status status =
      (is_printed(request, PB_JSON_FILE) ? pb_result_json : pb_result_text)(result, text, error);
  for (int k = 0; k < PB_RESULT_FILES; k++) {
    const char *path = path_of(request, k);
    const pb_status saved = path ? writers[k](result, path, error) : PB_OK;
    if (saved != PB_OK) status = saved;
  }
  return status != PB_OK ? status : pb_result_gate(result, error);
}

// Frees the result.
static pb_status deliver(const pb_request *request, pb_result *result, char **text,
                         pb_error *error) {
  const pb_status status = request->leads ? write_result(request, result, text, error) : PB_OK;
  pb_result_free(result);
  return status;
}

static pb_status estimate(const pb_request *request, char **text, pb_error *error) {
  pb_result *result = NULL;
  PB_TRY(pb_estimate(request->operands[0], request->options, &result, error));
  return deliver(request, result, text, error);
}

static pb_status diagnose(const pb_request *request, char **text, pb_error *error) {
  pb_result *result = NULL;
  PB_TRY(pb_diagnose(request->operands[0], request->options, &result, error));
  return deliver(request, result, text, error);
}

static pb_status cate(const pb_request *request, char **text, pb_error *error) {
  pb_result *result = NULL;
  PB_TRY(pb_cate(request->operands[0], request->options, &result, error));
  return deliver(request, result, text, error);
}

static pb_status merge(const pb_request *request, char **text, pb_error *error) {
  pb_result *result = NULL;
  PB_TRY(pb_merge(request->operands, request->operand_count, &result, error));
  return deliver(request, result, text, error);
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
     "is a CSV, HDF5, SAS, Stata or SPSS file, or FILE.h5:/group, with a row for each patient.",
     "paribus estimate nhefs.csv --treatment qsmk --outcome wt82_71 \\\n"
     "      --covariates \"sex + race + age + I(age^2) + factor(education)\"",
     estimate},
    {"diagnose", "DATA", 1, PB_COMMAND_DIAGNOSE, "balance and overlap, without reading an outcome",
     "Fits the propensity model and reports balance, overlap and weights, so that a design can be "
     "settled before any outcome is seen. Columns named by --outcome or --person-time are never "
     "read: naming them only keeps them out of the covariates.",
     "paribus diagnose nhefs.csv --treatment qsmk --report design.html \\\n"
     "      --covariates \"sex + race + age + I(age^2) + factor(education)\"",
     diagnose},
    {"cate", "DATA", 1, PB_COMMAND_CATE, "effects for individuals, and whether they really vary",
     "Predicts each row's outcome in both arms, and their difference: the conditional average "
     "treatment effect. It flags the rows outside the overlap, and tests whether the effect varies "
     "by estimating it in each quintile of the held-out predictions.",
     "paribus cate nhefs.csv --treatment qsmk --outcome wt82_71 --learner forest \\\n"
     "      --covariates \"sex + race + age + wt71 + factor(education)\" --output effects.csv",
     cate},
    {"merge", "PART.h5...", PB_ONE_OR_MORE, PB_COMMAND_MERGE,
     "one result from the shards of a job array",
     "Gives the result of one whole run from the --output files of all its shards. It does not "
     "need the data, and takes its settings from the shards.",
     "paribus estimate --spec study.json --shard 1/2 --output part1.h5\n"
     "  paribus estimate --spec study.json --shard 2/2 --output part2.h5\n"
     "  paribus merge part1.h5 part2.h5 --report study.html",
     merge},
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
