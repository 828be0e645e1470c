#include "tests/fuzz/workshop.h"

#include <ftw.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const analysis analyses[ANALYSES] = {
    {"plain",
     "'outcome': 'y,died', 'covariates': 'ns(age, 2) + site + lab', 'by': 'sex',"
     "'missing': 'indicator', 'cluster': 'ward', 'interval': 'bca'"},
    {"arms",
     "'treatment': 'site', 'control': 'east', 'outcome': 'died', 'weights': 'days',"
     "'covariates': 'age * sex + rare', 'estimator': 'ipw,ipwra', 'min-cell': 5"},
    {"strata",
     "'outcome': 'lab', 'covariates': 'age + I(age > 50)', 'estimator': 'strata,aipw',"
     "'strata': 2, 'trim': 0.3, 'missing-outcome': 'weight', 'resample': 'multinomial'"},
    {"rates",
     "'outcome': 'ward', 'person-time': 'days', 'covariates': 'age + factor(rare)',"
     "'outcome-model': 'pooled', 'propensity-link': 'probit', 'frequency': 'copies'"},
    {"instrument",
     "'outcome': 'y', 'instrument': 'nudge', 'covariates': 'age', 'by': 'sex',"
     "'estimator': '2sls,late'"},
    {"penalised",
     "'outcome': 'y', 'covariates': 'age + sex + site', 'penalty': 'cv',"
     "'unpenalised': 'age', 'estimator': 'aipw'"},
    {"events",
     "'outcome': 'died', 'time': 'days', 'horizon': 20, 'competing': 'left',"
     "'covariates': 'age', 'by': 'sex'"},
    {"controls",
     "'outcome': 'lab', 'negative-controls': 'c1,c2,c3,c4,c5', 'covariates': 'age',"
     "'shared-propensity': true, 'estimator': 'ipw', 'gate': false"},
};

pb_options *options_of(const char *const *settings) {
  pb_options *options = pb_options_new();
  pb_error error;
  REQUIRE(pb_options_set(options, "threads", "1", &error) == PB_OK);
  REQUIRE(pb_options_set(options, "memory", "256M", &error) == PB_OK);
  for (; *settings; settings += 2)
    REQUIRE(pb_options_set(options, settings[0], settings[1], &error) == PB_OK);
  return options;
}

// ---- Files ----

void save(const char *path, const void *bytes, size_t size) {
  FILE *file = fopen(path, "wbe");
  REQUIRE(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
}

pb_bytes load(const char *path) {
  struct stat about;
  if (stat(path, &about) != 0) return (pb_bytes){0};
  const pb_bytes bytes = {calloc(about.st_size + 1, 1), about.st_size};
  FILE *file = fopen(path, "rbe");
  REQUIRE(file && fread(bytes.data, 1, bytes.size, file) == bytes.size && fclose(file) == 0);
  return bytes;
}

char *as_text(pb_bytes bytes) {
  return strndup(bytes.data, bytes.size);
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *place) {
  (void)about, (void)kind, (void)place;
  return remove(path);
}

void remove_tree(const char *path) {
  (void)nftw(path, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

// ---- The folder ----

static void write_cohort(void) {
  static const char *const sites[] = {"east", "north", "cafe\u0301"};
  unsigned short seed[3] = {1, 2, 3};
  FILE *out = fopen("cohort.csv", "we");
  fputs("rowId,t,y,died,left,days,age,sex,site,ward,rare,nudge,copies,c1,c2,c3,c4,c5,lab\n", out);
  for (int row = 0; row < 240; row++) {
    double u[12];
    for (size_t k = 0; k < COUNT(u); k++) u[k] = erand48(seed);
    const int nudge = row / 2 % 2;
    const int t = u[1] < 0.1 + 0.4 * u[0] + 0.4 * nudge;
    fprintf(out, "%d,%d,%.2f,%d,%d,%d,%d,%d,%s,%d,%d,%d,%d,", row + 1, t, t + u[0] + u[2],
            u[3]<0.5, u[3]> 0.85, 1 + (int)(30 * u[4]), 20 + (int)(60 * u[0]), row % 2,
            sites[row % 3], row / 8, row % 31 == 0, nudge, 1 + row % 5 / 4);
    for (int k = 5; k < 10; k++) fprintf(out, "%d,", u[k] < 0.4);
    if (u[10] > 0.15) fprintf(out, "%.2f", u[11]);
    fputc('\n', out);
  }
  REQUIRE(fclose(out) == 0);
}

static void write_spec(const analysis *each) {
  char path[64];
  char text[1024];
  snprintf(path, sizeof path, "%s.json", each->name);
  snprintf(text, sizeof text, "{'data': 'cohort.csv', 'replicates': 40, %s%s}",
           strstr(each->spec, "'treatment'") ? "" : "'treatment': 't', ", each->spec);
  for (char *quote = text; (quote = strchr(quote, '\''));) *quote = '"';
  save(path, text, strlen(text));
}

static char folder[PATH_MAX];
static pid_t owner;

static void leave_workshop(void) {
  if (getpid() == owner) remove_tree(folder);
}

void enter_workshop(void) {
  const char *parent = getenv("TMPDIR");
  snprintf(folder, sizeof folder, "%s/paribus-XXXXXX", parent && *parent ? parent : "/tmp");
  owner = getpid();
  REQUIRE(mkdtemp(folder) && chdir(folder) == 0 && atexit(leave_workshop) == 0);
  write_cohort();
  for (int i = 0; i < ANALYSES; i++) write_spec(&analyses[i]);
}
