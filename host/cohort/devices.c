#include "host/cohort/devices.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>

#include "host/system/buffer.h"
#include "host/system/machine.h"
#include "kernels/base/status.h"

#ifdef PB_WITH_CUDA
// Not through $ORIGIN, which under a profiler that wraps dlopen is the profiler's folder.
static void *open_module(void) {
  static const char name[] = "libparibus-cuda.so";
  Dl_info unused;
  struct link_map *self = NULL;
  char own_path[PATH_MAX];
  char path[PATH_MAX + sizeof name];
  if (!dladdr1(name, &unused, (void **)&self, RTLD_DL_LINKMAP)) return NULL;
  if (!realpath(self->l_name[0] ? self->l_name : "/proc/self/exe", own_path)) return NULL;
  (void)snprintf(path, sizeof path, "%s/%s", dirname(own_path), name);
  return dlopen(path, RTLD_NOW | RTLD_LOCAL);
}
#endif

pb_status pb_load_cuda(const pb_backend **backend, pb_error *error) {
#ifdef PB_WITH_CUDA
  // cuBLAS takes hundreds of megabytes as it loads, which a machine with no driver is spared.
  if (!dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL)) {
    return PB_FAIL(error, PB_NO_RESOURCE, "no NVIDIA driver was found for CUDA (%s)", dlerror());
  }
  void *module = open_module();
  void *symbol = module ? dlsym(module, PB_CUDA_ENTRY) : NULL;
  if (!symbol) {
    return PB_FAIL(error, PB_NO_RESOURCE,
                   "the CUDA module cannot be loaded (%s); it needs cuBLAS on the library path",
                   dlerror());
  }
  const pb_backend *(*entry)(void) = NULL;
  memcpy(&entry, &symbol, sizeof entry);
  *backend = entry();
  return PB_OK;
#else
  (void)backend;
  return PB_FAIL(error, PB_NO_RESOURCE,
                 "this build has no CUDA module; build again with nvcc on the PATH");
#endif
}

// With none to be seen it offers the first, and opening that says what is wrong.
uint64_t pb_offered_gpus(const pb_backend *cuda, const pb_options *options) {
  if (options->gpus != 0 && options->gpus != PB_EVERY_GPU) return options->gpus;
  uint64_t gpus = 1;
  pb_error unused;
  for (int device = 1; device < PB_MOST_GPUS && cuda->describe(device, &unused) == PB_OK; device++)
    gpus |= UINT64_C(1) << device;
  return gpus;
}

int pb_own_gpu(const pb_backend *cuda, const pb_options *options) {
  if (options->gpus == 0 && options->local_rank == 0) return 0;
  uint64_t gpus = pb_offered_gpus(cuda, options);
  for (int turn = options->local_rank % __builtin_popcountll(gpus); turn > 0; turn--)
    gpus &= gpus - 1;
  return __builtin_ctzll(gpus);
}

static void list_cuda_devices(FILE *out) {
  const pb_backend *cuda = NULL;
  pb_error text;
  int device = 0;
  if (pb_load_cuda(&cuda, &text) == PB_OK) {
    for (; cuda->describe(device, &text) == PB_OK; device++) {
      (void)fprintf(out, "cuda:%-3d %s\n", device, text.message);
    }
  }
  if (device == 0) (void)fprintf(out, "cuda     not available: %s\n", text.message);
}

pb_status pb_devices(char **text, pb_error *error) {
  const pb_options defaults = {0};
  pb_error cpu;
  PB_TRY(pb_cpu_backend()->describe(0, &cpu));
  pb_buffer buffer;
  if (pb_buffer_open(&buffer)) {
    (void)fprintf(buffer.out, "cpu      %s, %d threads, %.1f GiB\n", cpu.message,
                  pb_threads_allowed(&defaults), (double)pb_memory_allowed(&defaults) / 0x1p30);
    list_cuda_devices(buffer.out);
  }
  *text = pb_buffer_close(&buffer, true);
  return *text ? PB_OK : PB_OUT_OF_MEMORY(error);
}
