// The one seam between the statistics and the hardware.
//
// A back end runs passes: it takes the cohort's blocks in order and returns sums over their rows.
// It also multiplies matrices, for the flexible learners. It knows nothing of solvers, estimators
// or files. Arguments are checked above this line.
#ifndef PB_KERNELS_BACKEND_H
#define PB_KERNELS_BACKEND_H

#include "kernels/multiplication.h"
#include "kernels/pass.h"
#include "paribus/paribus.h"

typedef struct pb_backend_request {
  int device;
  int threads;
  int64_t memory;  // the most that it may hold on a device; 0: what is free
  int variant;     // 0: the fastest; higher ones select the kernels that other hardware would use
} pb_backend_request;

typedef struct pb_device pb_device;  // each back end's own state

typedef struct pb_backend {
  // Why there is no such device, or its name, goes into `text`.
  pb_status (*describe)(int device, pb_error *text);
  pb_status (*open)(const pb_backend_request *request, pb_device **device, pb_error *error);
  void (*close)(pb_device *device);

  // Blocks come in numbered batches, which are the same in every pass. If the device has kept a
  // batch, `add` needs no blocks.
  bool (*holds)(const pb_device *device, int64_t batch);

  // `pass` stays valid until `finish`, and the blocks until `add` returns. In a row pass, `add`
  // returns with the batch's values written.
  pb_status (*begin)(pb_device *device, const pb_pass *pass, pb_error *error);
  pb_status (*add)(pb_device *device, int64_t batch, const pb_block *const *blocks, int64_t count,
                   pb_error *error);
  pb_status (*finish)(pb_device *device, pb_error *error);

  // The rest may be called from several threads at once, but not during a pass. Outside a parallel
  // region the CPU shares a large product among the device's threads; its bits are the same.
  // A GPU holds all three matrices, so multiply a long one in blocks of rows.
  pb_status (*multiply)(pb_device *device, const pb_multiplication *product, pb_error *error);

  // A twin is the device's copy of some memory, for what many products use. On the CPU it is that
  // memory itself, and copies cost nothing. `copy_twin` takes the same part of both.
  pb_status (*make_twin)(pb_device *device, void *host, int64_t bytes, void **twin,
                         pb_error *error);
  pb_status (*copy_twin)(pb_device *device, bool to_twin, void *host, void *twin, int64_t bytes,
                         pb_error *error);
  void (*free_twin)(pb_device *device, void *twin);  // or NULL
} pb_backend;

#ifdef __cplusplus
extern "C" {
#endif

const pb_backend *pb_cpu_backend(void);

// The CUDA module's only symbol. Its number changes with anything that crosses the seam.
#define PB_CUDA_ENTRY "pb_cuda_backend_3"
PB_API const pb_backend *pb_cuda_backend_3(void);

#ifdef __cplusplus
}
#endif

#endif
