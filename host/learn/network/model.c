#include "host/learn/network/model.h"

#include <omp.h>

#include "host/learn/odds.h"
#include "kernels/base/status.h"

// Rows at a time: few enough for a cache, or enough to repay a GPU's launches.
enum { CPU_ROWS = 192, GPU_ROWS = 2048 };

int64_t pb_network_prediction_bytes(const pb_network *network, int threads) {
  const int64_t on_cpu = threads * (pb_minibatch_bytes(network, CPU_ROWS) + 8 * CPU_ROWS);
  return pb_max(on_cpu, pb_minibatch_bytes(network, GPU_ROWS) + 8 * GPU_ROWS);
}

static void predict_batch(const pb_network_model *model, const float *parameters,
                          pb_minibatch *batch, const float *x, pb_predictions out) {
  double *const wanted[PB_HEADS] = {[PB_OUTCOME_HEAD] = out.means[0],
                                    [PB_OUTCOME_HEAD + 1] = out.means[1],
                                    [PB_SCORE_HEAD] = out.scores};
  const pb_twinned outputs = batch->outputs.values;
  for (int m = 0; m < model->members; m++) {
    pb_run_forward(batch, x, parameters + m * model->site.network.size);
    for (int head = 0; head < PB_HEADS; head++) {
      for (int64_t i = 0; wanted[head] && i < batch->count; i++) {
        double *to = wanted[head] + batch->rows[i];
        *to = (m ? *to : 0) + (double)outputs.host[i * outputs.stride + head] / model->members;
        if (m < model->members - 1) continue;
        *to = head == PB_SCORE_HEAD || model->is_binary ? pb_chance(*to)
                                                        : model->y_centre + model->y_scale * *to;
      }
    }
  }
}

// One thread's batches.
static pb_status predict_share(const pb_network_model *model, const float *parameters,
                               int64_t most_rows, pb_examples examples, pb_predictions out,
                               pb_error *error) {
  pb_arena arena = {0};
  pb_minibatch batch = {.controls = -1};
  batch.status = pb_minibatch_open(&batch, &model->site, most_rows, &arena, &batch.error);
  for (int64_t first = omp_get_thread_num() * most_rows;
       batch.status == PB_OK && first < examples.rows; first += omp_get_num_threads() * most_rows) {
    batch.count = pb_min(most_rows, examples.rows - first);
    for (int64_t i = 0; i < batch.count; i++) batch.rows[i] = first + i;
    predict_batch(model, parameters, &batch, examples.x, out);
  }
  pb_minibatch_close(&batch);
  pb_arena_free(&arena);
  *error = batch.error;
  return batch.status;
}

pb_status pb_predict_by_network(const pb_learned *learned, pb_examples examples, pb_predictions out,
                                pb_error *error) {
  if (examples.rows == 0) return PB_OK;
  const pb_network_model *model = learned->state;
  const pb_network_site *site = &model->site;
  const bool on_cpu = site->backend == pb_cpu_backend();
  const int64_t most_rows = on_cpu ? CPU_ROWS : GPU_ROWS;
  void *twin = NULL;
  pb_status status =
      site->backend->make_twin(site->device, model->parameters,
                               model->members * site->network.size * sizeof(float), &twin, error);
  if (status == PB_OK) {
#pragma omp parallel num_threads(on_cpu ? model->threads : 1) if (examples.rows > 4 * most_rows)
    {
      pb_error failure;
      const pb_status own = predict_share(model, twin, most_rows, examples, out, &failure);
#pragma omp critical(network_failure)
      if (own != PB_OK) {
        status = own;
        *error = failure;
      }
    }
  }
  site->backend->free_twin(site->device, twin);
  return status;
}
