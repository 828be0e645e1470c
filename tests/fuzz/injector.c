// The sanitizers allocate before they are ready, so this file is compiled without them.
#include "tests/fuzz/injector.h"

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

static _Thread_local injector *active;
static int64_t calls;

void start_injecting(injector *self) {
  self->has_failed = false;
  calls = 0;
  active = self;
}

void stop_injecting(void) {
  active = NULL;
}

// ---- Whose call it is ----

// HDF5, OpenBLAS, OpenMP and XGBoost do not survive a failed allocation, which is theirs to mend.
typedef enum owner { FOREIGN, HELPER, JSON, HDF5, OWN } owner;
enum { JSON_STRIDE = 61 };

static owner find_owner(void *address) {
  static const char *const helpers[] = {"/libc.so", "/libasan", "/libz.so", "/libdeflate",
                                        "/libutf8proc"};
  Dl_info about;
  Dl_info program;
  if (!dladdr(address, &about) || !dladdr(&calls, &program)) return FOREIGN;
  if (strstr(about.dli_fname, "/libparibus")) return OWN;
  if (about.dli_fbase == program.dli_fbase) return HELPER;  // which may hold a sanitizer
  // The first reads past a token that it failed to grow, the second may call an encoding unknown,
  // and the third leaks.
  static const char *const frail[] = {"json_load", "iconv_open", "H5Fcreate"};
  for (size_t i = 0; about.dli_sname && i < sizeof frail / sizeof *frail; i++) {
    if (strstr(about.dli_sname, frail[i])) return FOREIGN;
  }
  for (size_t i = 0; i < sizeof helpers / sizeof *helpers; i++) {
    if (strstr(about.dli_fname, helpers[i])) return HELPER;
  }
  if (strstr(about.dli_fname, "/libjansson")) return JSON;
  return strstr(about.dli_fname, "/libhdf5") ? HDF5 : FOREIGN;
}

static owner owner_of(void *address) {
  enum { SIZE = 65521 };
  static void *addresses[SIZE];
  static owner owners[SIZE];
  const size_t slot = (uintptr_t)address % SIZE;
  if (addresses[slot] != address) owners[slot] = find_owner(addresses[slot] = address);
  return owners[slot];
}

static bool is_spared(resource kind, owner caller) {
  return caller == FOREIGN || (caller == HDF5 && kind == MEMORY);
}

// The caller is the first frame, and the libraries' frames after it are left out.
static bool find_place(resource kind, void *caller, void *place[PLACE_DEPTH]) {
  enum { DEPTH = 40 };
  void *frames[DEPTH];
  const int depth = backtrace(frames, DEPTH);
  int at = 0;
  while (at < depth && frames[at] != caller) at++;
  place[0] = caller;
  bool is_ours = owner_of(caller) == OWN;
  for (int count = 1; ++at < depth && count < PLACE_DEPTH;) {
    const owner own = owner_of(frames[at]);
    if (!is_ours && is_spared(kind, own)) return false;
    is_ours |= own == OWN;
    if (own == OWN) place[count++] = frames[at];
  }
  return true;
}

static bool is_new(injector *self, void *const place[PLACE_DEPTH], uint64_t hash) {
  for (int i = 0; i < PLACE_DEPTH; i++) hash = (hash ^ (uintptr_t)place[i]) * 0x9E3779B97F4A7C15;
  uint64_t slot = (hash >> 32) % MOST_PLACES;
  while (self->places[slot] && self->places[slot] != hash) slot = (slot + 1) % MOST_PLACES;
  const bool was_free = !self->places[slot];
  self->places[slot] = hash;
  return was_free;
}

static bool choose(injector *self, resource kind, void *caller) {
  if (is_spared(kind, owner_of(caller)) || calls++ < self->next) return false;
  void *place[PLACE_DEPTH] = {0};
  if (!find_place(kind, caller, place)) return false;
  if (self->has_failed) return true;
  // Each value in a JSON tree has a place of its own, but all go through one builder.
  if (owner_of(caller) == JSON && calls % JSON_STRIDE != 0) return false;
  // Writes are few, and all are taken.
  const uint64_t number = kind == DISK ? calls : 0;
  if (!is_new(self, place, number) || self->place_count++ % self->stride != 0) return false;
  self->next = calls;
  memcpy((void *)self->frames, (void *)place, sizeof place);
  return self->has_failed = true;
}

static bool fails(resource kind, void *caller) {
  injector *self = active;
  if (!self || self->lacking != kind || (self->has_failed && !self->lasts)) return false;
  const int before = errno;
  active = NULL;
  const bool is_chosen = choose(self, kind, caller);
  active = self;
  errno = !is_chosen ? before : kind == MEMORY ? ENOMEM : ENOSPC;
  return is_chosen;
}

// ---- The stand-ins ----

#define FAILS(kind) fails(kind, __builtin_return_address(0))
#define STAND_IN __attribute__((visibility("default")))

// dlsym itself allocates, so these are called by their other names: a sanitizer's, or glibc's.
void *__interceptor_malloc(size_t size) __attribute__((weak));
void *__interceptor_calloc(size_t count, size_t size) __attribute__((weak));
void *__interceptor_realloc(void *old, size_t size) __attribute__((weak));
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t size);
#define ALLOCATOR(name) (__interceptor_##name ? __interceptor_##name : __libc_##name)

STAND_IN void *malloc(size_t size) {
  return FAILS(MEMORY) ? NULL : ALLOCATOR(malloc)(size);
}

STAND_IN void *calloc(size_t count, size_t size) {
  return FAILS(MEMORY) ? NULL : ALLOCATOR(calloc)(count, size);
}

STAND_IN void *realloc(void *old, size_t size) {
  return FAILS(MEMORY) ? NULL : ALLOCATOR(realloc)(old, size);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
STAND_IN char *strdup(const char *text) {
  char *copy = FAILS(MEMORY) ? NULL : ALLOCATOR(malloc)(strlen(text) + 1);
  return copy ? memcpy(copy, text, strlen(text) + 1) : NULL;
}

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

static bool is_on_disk(int file) {
  struct stat about;
  return fstat(file, &about) == 0 && about.st_nlink > 0;
}

STAND_IN ssize_t pwrite(int file, const void *bytes, size_t size, off_t at) {
  return is_on_disk(file) && FAILS(DISK) ? -1 : REAL(pwrite)(file, bytes, size, at);
}

STAND_IN int ftruncate(int file, off_t size) {
  return is_on_disk(file) && FAILS(DISK) ? -1 : REAL(ftruncate)(file, size);
}

STAND_IN int posix_fallocate(int file, off_t at, off_t size) {
  return FAILS(DISK) ? errno : REAL(posix_fallocate)(file, at, size);
}

STAND_IN int fsync(int file) {
  (void)file;
  return FAILS(DISK) ? -1 : 0;
}

STAND_IN int rename(const char *from, const char *to) {
  return FAILS(DISK) ? -1 : renameat(AT_FDCWD, from, AT_FDCWD, to);
}

// A stream's own writes cannot be reached, so it is sent to a device that is always full.
STAND_IN FILE *fopen(const char *path, const char *mode) {
  return REAL(fopen)(*mode != 'r' && FAILS(DISK) ? "/dev/full" : path, mode);
}

STAND_IN int clock_gettime(clockid_t clock, struct timespec *now) {
  (void)clock;
  *now = (struct timespec){1, 0};
  return 0;
}

STAND_IN int gettimeofday(struct timeval *restrict now, void *restrict zone) {
  (void)zone;
  *now = (struct timeval){1, 0};
  return 0;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

// LLVM's OpenMP abandons its own memory when the process forks.
STAND_IN const char *__lsan_default_suppressions(void) {
  return "leak:libomp.so";
}
