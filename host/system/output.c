#include "host/system/output.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernels/base/status.h"

enum { MAX_LINKS = 40, MAX_NAME_TRIES = 100 };

pb_status pb_status_of_errno(void) {
  const bool is_lack = errno == ENOSPC || errno == EDQUOT || errno == ENOMEM || errno == EFBIG ||
                       errno == EMFILE || errno == ENFILE || errno == EIO;
  return is_lack ? PB_NO_RESOURCE : PB_BAD_INPUT;
}

static pb_status fail_to_write(const char *path, pb_error *error) {
  return PB_FAIL(error, pb_status_of_errno(), "cannot write %s: %s", path, strerror(errno));
}

static bool same_file(const struct stat *a, const struct stat *b) {
  return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

// Devices and pipes are written through. So is a file that standard output was sent to, as
// /dev/stdout may be: replacing it would cut off what the program prints.
static bool is_stream(const char *path) {
  struct stat target;
  struct stat standard;
  if (stat(path, &target) != 0) return false;
  return !S_ISREG(target.st_mode) ||
         (fstat(STDOUT_FILENO, &standard) == 0 && same_file(&target, &standard));
}

// The file that `path` leads to, which need not exist yet. The caller frees it.
static char *follow_links(const char *path) {
  char *current = strdup(path);
  for (int depth = 0; current && depth < MAX_LINKS; depth++) {
    char target[4096] = {0};
    if (readlink(current, target, sizeof target - 1) < 0) break;
    const char *slash = strrchr(current, '/');
    const int folder = slash && target[0] != '/' ? (int)(slash + 1 - current) : 0;
    char *next = NULL;
    if (asprintf(&next, "%.*s%s", folder, current, target) < 0) next = NULL;
    free(current);
    current = next;
  }
  return current;
}

// Unlike mkstemp, this lets the umask decide a new file's mode.
static char *create_beside(const char *path, mode_t mode) {
  for (int attempt = 0; attempt < MAX_NAME_TRIES; attempt++) {
    char *name = NULL;
    if (asprintf(&name, "%s.%d-%d.partial", path, (int)getpid(), attempt) < 0) return NULL;
    const int file = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (file >= 0) {
      close(file);
      return name;
    }
    free(name);
    if (errno != EEXIST) break;
  }
  return NULL;
}

static char *create_for_stream(void) {
  const char *folder = getenv("TMPDIR");
  char stem[4096];
  (void)snprintf(stem, sizeof stem, "%s/paribus", folder && *folder ? folder : "/tmp");
  return create_beside(stem, 0600);
}

pb_status pb_output_spare(const char *path, const char *input, pb_error *error) {
  struct stat target;
  struct stat source;
  if (input && stat(path, &target) == 0 && S_ISREG(target.st_mode) && stat(input, &source) == 0 &&
      same_file(&target, &source)) {
    return PB_FAIL(error, PB_BAD_INPUT, "the output %s is the input; choose another name", path);
  }
  return PB_OK;
}

pb_status pb_output_begin(pb_output *output, const char *path, const char *input, pb_error *error) {
  *output = (pb_output){0};
  if (!*path) return PB_FAIL(error, PB_BAD_INPUT, "the output's name is empty");
  PB_TRY(pb_output_spare(path, input, error));
  struct stat target;
  const bool exists = stat(path, &target) == 0;
  if (exists && S_ISDIR(target.st_mode)) {
    return PB_FAIL(error, PB_BAD_INPUT, "the output %s is a folder; name a file", path);
  }
  if (exists ? access(path, W_OK) != 0 : errno != ENOENT) return fail_to_write(path, error);

  const bool stream = is_stream(path);
  char *resolved = stream ? strdup(path) : follow_links(path);
  if (!resolved) return PB_OUT_OF_MEMORY(error);
  // An older file may be private, so its successor is too until it takes that file's mode.
  char *temporary = stream ? create_for_stream() : create_beside(resolved, exists ? 0600 : 0666);
  if (!temporary) {
    free(resolved);
    return fail_to_write(path, error);
  }
  *output = (pb_output){.path = resolved, .temporary = temporary};
  return PB_OK;
}

static bool copy_through(const pb_output *output) {
  FILE *from = fopen(output->temporary, "rbe");
  if (!from) return false;
  FILE *to = fopen(output->path, "abe");
  bool done = to != NULL;
  char buffer[1 << 14];
  for (size_t size = 0; done && (size = fread(buffer, 1, sizeof buffer, from)) > 0;) {
    done = fwrite(buffer, 1, size, to) == size;
  }
  done = done && !ferror(from);
  (void)fclose(from);
  return to && fclose(to) == 0 && done;
}

// Whether `name` is one that create_beside makes from `stem`.
static bool is_temporary(const char *name, const char *stem) {
  const size_t length = strlen(stem);
  int end = 0;
  if (strncmp(name, stem, length) != 0) return false;
  (void)sscanf(name + length, ".%*[0-9]-%*[0-9].partial%n", &end);
  return end > 0 && name[length + end] == '\0';
}

// Returns the file's own name, and writes a path to its folder.
static const char *split(const char *path, char folder[PATH_MAX]) {
  const char *slash = strrchr(path, '/');
  const char *name = slash ? slash + 1 : path;
  (void)snprintf(folder, PATH_MAX, "%.*s.", (int)(name - path), path);
  return name;
}

static void remove_leftovers(const char *path) {
  char name[PATH_MAX];
  const char *stem = split(path, name);
  DIR *folder = opendir(name);
  if (!folder) return;
  for (const struct dirent *entry = NULL; (entry = readdir(folder));) {
    if (is_temporary(entry->d_name, stem)) (void)unlinkat(dirfd(folder), entry->d_name, 0);
  }
  closedir(folder);
}

static bool replace(const pb_output *output) {
  const int file = open(output->temporary, O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  struct stat older;
  if (stat(output->path, &older) == 0) {
    // The group's rights pass on only with the group itself.
    const bool same_group = fchown(file, (uid_t)-1, older.st_gid) == 0;
    (void)fchmod(file, older.st_mode & (same_group ? 0777 : 0707));
  }
  const bool synced = fsync(file) == 0 || errno == EINVAL;
  close(file);
  return synced && rename(output->temporary, output->path) == 0;
}

pb_status pb_output_end(pb_output *output, pb_status status, pb_error *error) {
  if (output->temporary) {
    const bool stream = is_stream(output->path);
    if (status == PB_OK && !(stream ? copy_through(output) : replace(output))) {
      status = fail_to_write(output->path, error);
    }
    if (status != PB_OK || stream) unlink(output->temporary);
    if (status == PB_OK && !stream) remove_leftovers(output->path);
  }
  free(output->path);
  free(output->temporary);
  *output = (pb_output){0};
  return status;
}

static bool write_file(const char *path, const void *bytes, size_t size) {
  FILE *file = fopen(path, "wbe");
  if (!file) return false;
  const bool written = fwrite(bytes, 1, size, file) == size;
  return fclose(file) == 0 && written;
}

pb_status pb_output_write(const char *path, const char *input, const void *bytes, size_t size,
                          pb_error *error) {
  pb_output output = {0};
  PB_TRY(pb_output_begin(&output, path, input, error));
  const bool written = write_file(output.temporary, bytes, size);
  return pb_output_end(
      &output,
      written ? PB_OK
              : PB_FAIL(error, PB_NO_RESOURCE, "cannot write %s: %s", path, strerror(errno)),
      error);
}

pb_status pb_output_rehearse(const char *path, const char *input, char place[PATH_MAX],
                             pb_error *error) {
  pb_output output = {0};
  PB_TRY(pb_output_begin(&output, path, input, error));
  const char *name = split(output.path, place);
  char folder[PATH_MAX];
  (void)snprintf(place, PATH_MAX, "%s/%s", realpath(place, folder) ? folder : "", name);
  (void)pb_output_end(&output, PB_BAD_INPUT, error);
  return PB_OK;
}

pb_status pb_output_check(const char *path, const char *input, pb_error *error) {
  char place[PATH_MAX];
  return path ? pb_output_rehearse(path, input, place, error) : PB_OK;
}
