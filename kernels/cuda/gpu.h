// The CUDA back end's state, and its memory.
#ifndef PB_CUDA_GPU_H
#define PB_CUDA_GPU_H

#include <cublas_v2.h>
#include <omp.h>

#include "kernels/base/arena.h"
#include "kernels/cuda/launchers.h"

// Device memory that only grows.
typedef struct pb_buffer {
  void *data;
  int64_t bytes;
} pb_buffer;

typedef enum pb_buffer_name {
  PB_PARAMETERS,
  PB_TOTALS,
  PB_DESIGNS,
  PB_ROUNDED_DESIGNS,
  PB_ROW_INPUTS,
  PB_VALUES,
  PB_SCRATCH,
  PB_PARTS,
  PB_DRAW_COUNTS,
  PB_OFFSETS,
  PB_ROW_VALUES,
  PB_LEFT_FACTOR,
  PB_RIGHT_FACTOR,
  PB_PRODUCT,
  PB_BUFFERS,
} pb_buffer_name;

// A batch on the device.
typedef struct pb_batch {
  const int64_t *data;
  int64_t block_count;
  int64_t first_block;
  int32_t rows[PB_MOST_GROUPS * PB_MOST_ARMS];  // by cell
} pb_batch;

// One of two: while the device works on one batch, the next is packed and copied through the other.
typedef struct pb_ferry {
  void *pinned;
  int64_t pinned_bytes;
  pb_buffer landing;  // for a batch that is not kept
  cudaEvent_t copied;
  cudaEvent_t consumed;
} pb_ferry;

// A job whose pointers are the device's.
typedef struct pb_device_job {
  pb_job job;
  const double *coefficients[PB_MOST_ARMS];  // by slot, one after another
} pb_device_job;

struct pb_device {
  pb_backend_request request;
  int multiprocessors;
  int64_t cache_bytes;
  bool has_tf32;
  cudaStream_t compute;
  cudaStream_t copy;
  cublasHandle_t blas;
  omp_lock_t turn;  // of the threads that multiply

  // The first failure stays, and later calls do no work.
  pb_status status;
  pb_error error;

  int64_t memory_limit;
  int64_t kept_bytes;
  pb_buffer buffers[PB_BUFFERS];
  pb_ferry ferries[2];
  int64_t trips;
  pb_batch *kept;  // the first batches
  int64_t kept_count;

  const pb_pass *host_pass;
  pb_arena pass_arena;
  pb_pass pass;  // with the device's pointers, but for `bases` itself; its jobs are the next
  pb_device_job *jobs;
  pb_exit_job *exit_jobs;  // the host's copy of the pass's
  pb_basis bases[PB_USES];
};

// Both record a failure, and tell whether all is still well.
bool pb_cuda_check(pb_device *gpu, cudaError_t code);
bool pb_cublas_check(pb_device *gpu, cublasStatus_t code);

// Makes a call unless an earlier one has failed.
#define PB_CUDA(gpu, call) ((gpu)->status == PB_OK && pb_cuda_check(gpu, call))
#define PB_CUBLAS(gpu, call) ((gpu)->status == PB_OK && pb_cublas_check(gpu, call))

// At least `bytes`, whose old contents may be lost. NULL after a failure.
void *pb_reserve(pb_device *gpu, pb_buffer *buffer, int64_t bytes);
#define PB_RESERVE(gpu, name, type, count) \
  ((type *)pb_reserve(gpu, &(gpu)->buffers[name], (count) * (int64_t)sizeof(type)))

void pb_fill(pb_device *gpu, void *data, int byte, int64_t bytes);

// transfer.c
void pb_upload_pass(pb_device *gpu, const pb_pass *pass);
void pb_download_totals(pb_device *gpu);
void pb_download_row_values(pb_device *gpu, int64_t block_count);
// Starts the copy, and makes later work wait for it. Call pb_release_batch after that work.
pb_batch pb_upload_batch(pb_device *gpu, int64_t number, const pb_block *const *blocks,
                         int64_t count);
void pb_release_batch(pb_device *gpu);

// segment.c: one cell of one batch, in double.
typedef struct pb_workspace {
  pb_device *gpu;
  pb_segment segment;
  double *designs[PB_USES];  // by matrix, in the fitting basis
  pb_row_inputs inputs;      // of the job last loaded
} pb_workspace;

static inline int64_t pb_expanded_columns(const pb_basis *basis) {
  return basis->is_wide ? 1 : basis->columns;
}

void pb_load_designs(pb_workspace *work);
void pb_load_job(pb_workspace *work, const pb_device_job *job);
pb_lane_group pb_load_lanes(const pb_workspace *work, int64_t first, int64_t count);
// out[vectors][rows] = design * coefficients[vectors][columns]
void pb_multiply(const pb_workspace *work, int matrix, const double *coefficients, int64_t vectors,
                 double *out);

// Each adds the segment's share to the totals.
void pb_run_double_pass(pb_workspace *work);
void pb_run_float_pass(pb_workspace *work);

#endif
