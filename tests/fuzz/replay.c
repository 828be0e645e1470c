// Runs the corpus through the fuzz targets, with any compiler. A file whose name starts with `bad-`
// must be refused as bad input, and any other must be accepted.
#include <glob.h>
#include <limits.h>
#include <string.h>

#include "tests/fuzz/targets.h"

static bool replay(const target *self, const char *path) {
  const pb_bytes input = load(path);
  pb_error error;
  printf("%s: ", path);
  fflush(stdout);
  const pb_status status = run_target(self, input, &error);
  free(input.data);
  const bool is_bad = strncmp(strrchr(path, '/'), "/bad-", strlen("/bad-")) == 0;
  const bool is_right = status == (is_bad ? PB_BAD_INPUT : PB_OK);
  printf("%s%s\n", is_right ? "" : "WRONG: ", status == PB_OK ? "accepted" : error.message);
  return is_right;
}

int main(int count, char **words) {
  char corpus[PATH_MAX];
  REQUIRE(count == 2 && realpath(words[1], corpus));
  enter_workshop();
  bool passes = true;
  for (size_t i = 0; i < TARGETS; i++) {
    char pattern[PATH_MAX];
    snprintf(pattern, sizeof pattern, "%s/%s/*", corpus, targets[i]->name);
    glob_t found;
    REQUIRE(glob(pattern, 0, NULL, &found) == 0);
    for (size_t k = 0; k < found.gl_pathc; k++) passes &= replay(targets[i], found.gl_pathv[k]);
    globfree(&found);
  }
  return !passes;
}
