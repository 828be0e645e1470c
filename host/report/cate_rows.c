// The predictions for individuals, as columns and as CSV.
#include <errno.h>
#include <inttypes.h>

#include "host/result/learning.h"
#include "host/system/output.h"
#include "host/text/plain_locale.h"
#include "kernels/base/status.h"

static const char *const names[PB_CATE_COLUMNS] = {
    [PB_CATE_CONTROL] = "mean_control",
    [PB_CATE_TREATED] = "mean_treated",
    [PB_CATE_EFFECT] = "cate",
    [PB_CATE_LOWER] = "lower",
    [PB_CATE_UPPER] = "upper",
    [PB_CATE_SCORE] = "score",
    [PB_CATE_OUTSIDE] = "outside_overlap",
};

const double *pb_result_cate_column(const pb_result *result, int64_t index, const char **name,
                                    int64_t *rows) {
  if (!result->individuals || index < 0 || index >= PB_CATE_COLUMNS) return NULL;
  *name = names[index];
  *rows = result->individuals->rows;
  return result->individuals->columns[index];
}

static void print_rows(const pb_individuals *all, FILE *out) {
  fputs("row", out);
  for (int k = 0; k < PB_CATE_COLUMNS; k++) fprintf(out, ",%s", names[k]);
  for (int64_t i = 0; i < all->rows && !ferror(out); i++) {
    fprintf(out, "\n%" PRId64, i + 1);
    for (int k = 0; k < PB_CATE_COLUMNS; k++) {
      fputc(',', out);
      if (!isnan(all->columns[k][i])) fprintf(out, "%.15g", all->columns[k][i]);
    }
  }
  fputc('\n', out);
}

static pb_status write_rows(const pb_individuals *all, const pb_output *output, pb_error *error) {
  FILE *out = fopen(output->temporary, "we");
  if (out) PB_IN_PLAIN_LOCALE(print_rows(all, out));
  const bool failed = !out || ferror(out);
  if (out && fclose(out) == 0 && !failed) return PB_OK;
  return PB_FAIL(error, PB_NO_RESOURCE, "cannot write %s: %s", output->path, strerror(errno));
}

pb_status pb_result_write_cate(const pb_result *result, const char *path, pb_error *error) {
  if (!result->individuals)
    return PB_FAIL(error, PB_BAD_INPUT, "only a result of cate has effects for individuals");
  PB_TRY(pb_output_spare(path, result->individuals->path, error));
  pb_output output = {0};
  pb_status status = pb_output_begin(&output, path, result->data_path, error);
  if (status == PB_OK) status = write_rows(result->individuals, &output, error);
  return pb_output_end(&output, status, error);
}
