#include "host/learn/network/batch.h"

#include "kernels/base/status.h"

// Places matrices one after another. With nothing in `all` it only measures them.
typedef struct shelf {
  pb_twinned all;
  int64_t rows, used;
} shelf;

static pb_twinned from_cell(pb_twinned matrix, int64_t row, int64_t column) {
  const int64_t at = row * matrix.stride + column;
  return (pb_twinned){matrix.host + at, matrix.twin + at, matrix.stride};
}

static pb_twinned place(shelf *self, int64_t rows, int64_t columns) {
  pb_twinned matrix = self->all.host ? from_cell(self->all, 0, self->used) : self->all;
  matrix.stride = pb_round_up(columns, 8);
  self->used += rows * matrix.stride;
  return matrix;
}

static pb_twinned place_values(shelf *self, int64_t columns) {
  const pb_twinned matrix = place(self, self->rows, columns + 1);
  for (int64_t row = 0; matrix.host && row < self->rows; row++)
    matrix.host[row * matrix.stride + columns] = 1;
  return matrix;
}

static pb_neurons place_neurons(shelf *self, int64_t columns) {
  const pb_twinned values = place_values(self, columns);
  return (pb_neurons){values, place(self, self->rows, columns + 1)};
}

static int64_t place_all(pb_minibatch *batch, const pb_network *network, int64_t rows) {
  shelf self = {batch->all, rows, 0};
  batch->inputs = place_values(&self, network->shared[0].inputs);
  for (int i = 0; i < 2; i++) batch->shared[i] = place_neurons(&self, network->shared[i].outputs);
  for (int head = 0; head < PB_HEADS; head++) {
    if (network->has_head[head])
      batch->heads[head] = place_neurons(&self, network->heads[head][0].outputs);
  }
  batch->outputs = place_neurons(&self, PB_HEADS);
  batch->gradient = place(&self, 1, network->size);
  return self.used;
}

int64_t pb_minibatch_bytes(const pb_network *network, int64_t most_rows) {
  return place_all(&(pb_minibatch){0}, network, most_rows) * (int64_t)sizeof(float);
}

static void copy(pb_minibatch *batch, bool to_twin, pb_twinned matrix, int64_t rows) {
  if (batch->status != PB_OK) return;
  batch->status =
      batch->site->backend->copy_twin(batch->site->device, to_twin, matrix.host, matrix.twin,
                                      rows * matrix.stride * (int64_t)sizeof(float), &batch->error);
}

pb_status pb_minibatch_open(pb_minibatch *batch, const pb_network_site *site, int64_t most_rows,
                            pb_arena *arena, pb_error *error) {
  const int64_t bytes = pb_minibatch_bytes(&site->network, most_rows);
  batch->site = site;
  batch->rows = PB_NEW(arena, int64_t, most_rows);
  batch->all.host = pb_arena_take(arena, bytes, 1);
  if (arena->failed) return PB_OUT_OF_MEMORY(error);
  void *twin = NULL;
  const pb_status status =
      site->backend->make_twin(site->device, batch->all.host, bytes, &twin, error);
  batch->all.twin = twin;
  PB_TRY(status);
  place_all(batch, &site->network, most_rows);
  return site->backend->copy_twin(site->device, true, batch->all.host, twin, bytes, error);
}

void pb_minibatch_close(pb_minibatch *batch) {
  if (batch->site) batch->site->backend->free_twin(batch->site->device, batch->all.twin);
}

static pb_multiplicand factor(pb_twinned matrix, bool is_transposed) {
  return (pb_multiplicand){matrix.twin, matrix.stride, is_transposed, true};
}

static void multiply(pb_minibatch *batch, pb_multiplication product, pb_twinned out) {
  if (batch->status != PB_OK) return;
  product.out = out.twin;
  product.out_stride = out.stride;
  product.out_is_twin = true;
  batch->status = batch->site->backend->multiply(batch->site->device, &product, &batch->error);
}

// One layer over some of the rows, with the neurons on both sides of it starting at the first.
typedef struct crossing {
  pb_layer layer;
  int64_t rows;
  pb_neurons in, out;
} crossing;

static void forward(pb_minibatch *batch, crossing c, const float *parameters, pb_finish finish) {
  multiply(batch,
           (pb_multiplication){c.rows, c.layer.outputs, c.layer.inputs + 1,
                               .left = factor(c.in.values, false),
                               .right = {parameters + c.layer.first, c.layer.outputs, false, true},
                               .finish = finish},
           c.out.values);
}

// in' * slopes
static void find_gradient(pb_minibatch *batch, crossing c) {
  pb_twinned gradient = from_cell(batch->gradient, 0, c.layer.first);
  gradient.stride = c.layer.outputs;
  multiply(
      batch,
      (pb_multiplication){c.layer.inputs + 1, c.layer.outputs, c.rows,
                          .left = factor(c.in.values, true), .right = factor(c.out.slopes, false)},
      gradient);
}

// slopes * weights'
static void pass_back(pb_minibatch *batch, crossing c, const float *parameters, bool adds,
                      pb_finish finish) {
  multiply(batch,
           (pb_multiplication){c.rows, c.layer.inputs, c.layer.outputs,
                               .left = factor(c.out.slopes, false),
                               .right = {parameters + c.layer.first, c.layer.outputs, true, true},
                               .adds = adds, .finish = finish, .activations = c.in.values.twin},
           c.in.slopes);
}

static crossing shared_crossing(const pb_minibatch *batch, int layer) {
  return (crossing){batch->site->network.shared[layer], batch->count,
                    layer ? batch->shared[0] : (pb_neurons){.values = batch->inputs},
                    batch->shared[layer]};
}

static pb_neurons neurons_from(pb_neurons units, int64_t row, int64_t column) {
  return (pb_neurons){from_cell(units.values, row, column), from_cell(units.slopes, row, column)};
}

// Whether the head has any rows.
static bool head_crossings(const pb_minibatch *batch, int head, crossing both[2]) {
  const pb_network *network = &batch->site->network;
  if (!network->has_head[head]) return false;
  const bool takes_all = head == PB_SCORE_HEAD || batch->controls < 0;
  const int64_t first = takes_all || head % 2 == PB_CONTROL ? 0 : batch->controls;
  const int64_t end = takes_all || head % 2 == PB_TREATED ? batch->count : batch->controls;
  both[0] = (crossing){network->heads[head][0], end - first,
                       neurons_from(batch->shared[1], first, 0), batch->heads[head]};
  both[1] = (crossing){network->heads[head][1], end - first, batch->heads[head],
                       neurons_from(batch->outputs, first, head)};
  return end > first;
}

void pb_run_forward(pb_minibatch *batch, const float *x, const float *parameters) {
  pb_gather_inputs(&batch->site->inputs, x, batch->rows, batch->count, batch->inputs.host,
                   batch->inputs.stride);
  copy(batch, true, batch->inputs, batch->count);
  for (int i = 0; i < 2; i++) forward(batch, shared_crossing(batch, i), parameters, PB_ACTIVATE);
  for (int head = 0; head < PB_HEADS; head++) {
    crossing both[2];
    if (!head_crossings(batch, head, both)) continue;
    forward(batch, both[0], parameters, PB_ACTIVATE);
    forward(batch, both[1], parameters, PB_AS_IT_IS);
  }
  copy(batch, false, batch->outputs.values, batch->count);
}

void pb_fetch_representation(pb_minibatch *batch) {
  copy(batch, false, batch->shared[1].values, batch->count);
}

void pb_run_backward(pb_minibatch *batch, const float *parameters, bool has_pull) {
  const pb_network *network = &batch->site->network;
  copy(batch, true, batch->outputs.slopes, batch->count);
  if (has_pull) copy(batch, true, batch->shared[1].slopes, batch->count);
  bool is_idle[PB_HEADS];
  for (int head = 0; head < PB_HEADS; head++) {
    crossing both[2];
    if ((is_idle[head] = !head_crossings(batch, head, both))) continue;
    find_gradient(batch, both[1]);
    pass_back(batch, both[1], parameters, false, PB_TIMES_SLOPE);
    find_gradient(batch, both[0]);
    // A row's last head takes the sum of its derivatives through the activation.
    if (head == PB_SCORE_HEAD) {
      pass_back(batch, both[0], parameters, has_pull || network->has_head[PB_OUTCOME_HEAD],
                PB_TIMES_SLOPE);
    } else if (head < PB_WEIGHT_HEAD) {
      pass_back(batch, both[0], parameters, has_pull,
                network->has_head[PB_SCORE_HEAD] ? PB_AS_IT_IS : PB_TIMES_SLOPE);
    }
  }
  find_gradient(batch, shared_crossing(batch, 1));
  pass_back(batch, shared_crossing(batch, 1), parameters, false, PB_TIMES_SLOPE);
  find_gradient(batch, shared_crossing(batch, 0));
  copy(batch, false, batch->gradient, 1);
  for (int head = 0; head < PB_HEADS; head++) {
    const pb_layer *layers = network->heads[head];
    if (is_idle[head])
      memset(batch->gradient.host + layers[0].first, 0,
             (layers[1].end - layers[0].first) * sizeof(float));
  }
}
