// Runs the program's commands again and again, each time with another allocation or write failing.
// A run must end with status 4, or else give just what a clean run does. Each output must be whole
// or absent, and no file may stay open. The sanitizers find leaks when the process ends.
//
// Usage: test-faults I/N [WORD], for share I of N of the allocations, and ten times that share of
// the writes, in the commands that contain WORD.
#include <execinfo.h>
#include <glob.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xxhash.h>

#include "host/cli/program.h"
#include "tests/fuzz/injector.h"
#include "tests/fuzz/workshop.h"

#define PAGES " --json out/json --report out/html"
#define ROLES " --treatment t --outcome y --covariates "

// These make the inputs of the others.
static const char *const preparations[] = {
    "simulate sparse.h5 --rows 200 --columns 260 --kind sparse --non-zeros 5",
    "convert cohort.csv cohort.h5",
    "estimate --spec plain.json --shard 1/2 --output 1.h5",
    "estimate --spec plain.json --shard 2/2 --output 2.h5",
    "estimate --spec rates.json --checkpoint finished",
};

static const char *const commands[] = {
    "inspect cohort.csv --encoding latin1",
    "inspect sparse.h5",
    "convert cohort.csv out/h5 --long-table long.csv --long-names names.csv",
    "convert sparse.h5 out/h5",
    "simulate out/h5 --rows 100 --columns 4 --kind ehr",
    "simulate out/h5 --rows 100 --columns 40 --kind sparse",
    "diagnose cohort.h5" ROLES "age+site --save-rows out/rows.h5" PAGES,
    "estimate --spec plain.json --output out/h5 --save-weights 2 --save-rows out/csv" PAGES,
    "estimate --spec arms.json --shard 1/2 --output out/h5" PAGES,
    "estimate --spec strata.json --checkpoint out/checkpoint" PAGES,
    "estimate --spec rates.json --checkpoint finished" PAGES,
    "estimate --spec instrument.json" PAGES,
    "estimate --spec penalised.json" PAGES,
    "estimate sparse.h5" ROLES "X --penalty 0.05 --estimator ipw --replicates 4 --json out/json",
    "estimate --spec events.json" PAGES,
    "estimate --spec controls.json" PAGES,
    "merge 1.h5 2.h5 --output out/h5" PAGES,
    "cate cohort.csv" ROLES "age+site --predict cohort.h5 --output out/csv" PAGES,
    "estimate cohort.csv" ROLES "age --learner gp --folds 2" PAGES,
#ifdef PB_WITH_XGBOOST
    "estimate cohort.csv" ROLES "age --learner boosting --folds 2 --json out/json",
#endif
    "estimate cohort.csv" ROLES "age --learner cfr --folds 2 --estimator gformula",
};

// ---- One run ----

static char message[4096];

static pb_status run(const char *command) {
  char line[512];
  char *words[40] = {0};
  const bool reads = !strstr(command, "merge") && !strstr(command, "simulate");
  snprintf(line, sizeof line, "%s%s%s", command, strstr(command, "merge") ? "" : " --threads 1",
           reads ? " --memory 256M" : "");
  char *rest = line;
  for (int i = 0; rest; i++) words[i] = strsep(&rest, " ");
  return pb_run_program(words, &(pb_team){.size = 1});
}

// In an empty folder `out`, which also receives what is printed.
static pb_status run_afresh(const char *command, injector *faults) {
  static char buffer[BUFSIZ];
  remove_tree("out");
  REQUIRE(mkdir("out", 0700) == 0 && freopen("out/printed", "w", stdout));
  setbuf(stdout, buffer);
  memset(message, 0, sizeof message);
  FILE *errors = stderr;
  stderr = fmemopen(message, sizeof message - 1, "w");
  setbuf(stderr, NULL);
  if (faults) start_injecting(faults);
  const pb_status status = run(command);
  stop_injecting();
  fclose(stderr);
  stderr = errors;
  return status;
}

typedef struct folder {
  size_t count;
  uint64_t hashes[16];  // of each file's name and bytes
} folder;

// A checkpoint may be whole at any stage, so only its name counts.
static folder list_outputs(void) {
  folder self = {0};
  glob_t found;
  REQUIRE(glob("out/*", 0, NULL, &found) == 0 && found.gl_pathc <= COUNT(self.hashes));
  for (char **path = found.gl_pathv; *path; path++) {
    const pb_bytes bytes = load(*path);
    const size_t size = strcmp(*path, "out/checkpoint") == 0 ? 0 : bytes.size;
    if (bytes.size > 0 || strcmp(*path, "out/printed") != 0)
      self.hashes[self.count++] = XXH3_64bits(*path, strlen(*path)) ^ XXH3_64bits(bytes.data, size);
    free(bytes.data);
  }
  globfree(&found);
  return self;
}

static size_t count_open_files(void) {
  glob_t found;
  REQUIRE(glob("/proc/self/fd/*", 0, NULL, &found) == 0);
  const size_t count = found.gl_pathc;
  globfree(&found);
  return count;
}

// NULL if all is well.
static const char *judge(pb_status status, const folder *clean, size_t open_files) {
  const folder own = list_outputs();
  if (status != PB_OK && status != PB_NO_RESOURCE) return "the status is not 4";
  for (size_t i = 0; i < own.count; i++) {
    if (!memmem(clean->hashes, sizeof clean->hashes, &own.hashes[i], sizeof *own.hashes))
      return "an output is partial or wrong";
  }
  if (status == PB_OK && own.count != clean->count) return "an output is missing";
  return count_open_files() > open_files ? "a file stays open" : NULL;
}

// ---- All the runs ----

// Each resource is lacking once, and then for good: memory so at a fifth of the places.
enum { WAYS = 4 };

// It outlives a process that crashes, so that another can go on from there.
typedef struct campaign {
  const char *word;
  size_t step;  // command * WAYS + way
  int64_t runs[WAYS], faults;
  injector ways[WAYS];
} campaign;

static void report(campaign *self, const char *fault) {
  const injector *way = &self->ways[self->step % WAYS];
  self->faults++;
  dprintf(2, "FAULT: %s, when %s %" PRId64 " fails%s in: %s\n%s", fault,
          way->lacking == MEMORY ? "allocation" : "write", way->next, way->lasts ? " for good" : "",
          commands[self->step / WAYS], message);
  backtrace_symbols_fd(way->frames, PLACE_DEPTH, 2);
}

static void work(campaign *self) {
  folder clean = {0};
  for (size_t known = SIZE_MAX; self->step < COUNT(commands) * WAYS; self->step++) {
    const char *command = commands[self->step / WAYS];
    if (!strstr(command, self->word)) continue;
    if (known != self->step / WAYS) {
      if (run_afresh(command, NULL) != PB_OK) dprintf(2, "%s: %s", command, message), abort();
      clean = list_outputs();
      known = self->step / WAYS;
    }
    injector *way = &self->ways[self->step % WAYS];
    do {
      const size_t open_files = count_open_files();
      const char *fault = judge(run_afresh(command, way), &clean, open_files);
      if (fault) report(self, fault);
      self->runs[self->step % WAYS] += way->has_failed;
    } while (way->has_failed);
    way->next = 0;
    if (self->step % WAYS == WAYS - 1) dprintf(2, "done: %s\n", command);
  }
}

static void prepare(campaign *self) {
  static const char cells[] = "rowId,covariateId,covariateValue\n2,7,1\n1,9,0.5\n1,7,1\n";
  static const char names[] = "covariateId,covariateName\n7,Gout\n";
  (void)self;
  save("long.csv", cells, strlen(cells));
  save("names.csv", names, strlen(names));
  for (size_t i = 0; i < COUNT(preparations); i++)
    if (run_afresh(preparations[i], NULL) != PB_OK) dprintf(2, "%s", message), abort();
}

static bool ends_well(void (*job)(campaign *), campaign *self) {
  const pid_t child = fork();
  if (child == 0) job(self), exit(0);
  int status = 0;
  return waitpid(child, &status, 0) == child && status == 0;
}

int main(int count, char **words) {
  campaign *self =
      mmap(NULL, sizeof *self, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  REQUIRE(self != MAP_FAILED && count > 1);
  self->word = count > 2 ? words[2] : "";
  char *slash = NULL;
  const int64_t share = strtol(words[1], &slash, 10);
  REQUIRE(*slash == '/');
  const int64_t shares = strtol(slash + 1, NULL, 10);
  const int64_t strides[WAYS] = {shares, 5 * shares, 1 + shares / 10, 1 + shares / 10};
  for (int k = 0; k < WAYS; k++) {
    self->ways[k].lacking = k / 2;
    self->ways[k].lasts = k % 2;
    self->ways[k].stride = strides[k];
    self->ways[k].place_count = share + k;
  }
  enter_workshop();
  REQUIRE(ends_well(prepare, self));
  while (!ends_well(work, self)) {
    // Else it crashed or leaked at its exit, or with nothing failing.
    REQUIRE(self->step < COUNT(commands) * WAYS && self->ways[self->step % WAYS].has_failed);
    report(self, "a crash");
    self->ways[self->step % WAYS].has_failed = false;
  }
  const int64_t allocations = self->runs[0] + self->runs[1];
  const int64_t writes = self->runs[2] + self->runs[3];
  printf("%" PRId64 " runs lacked memory and %" PRId64 " disk: %" PRId64 " faults\n", allocations,
         writes, self->faults);
  return self->faults > 0 || allocations == 0;
}
