#include "host/learn/network/trainee.h"

#include "host/learn/deal.h"
#include "kernels/base/clones.h"
#include "kernels/base/status.h"
#include "kernels/math/portable.h"

enum { MOST_COMPARED = 4096 };  // held-out rows that settle a distance

int64_t pb_trainee_bytes(const pb_network *network, pb_pace pace, int64_t rows) {
  const int64_t piece = pb_minibatch_bytes(network, pace.piece_rows) + 17 * pace.piece_rows;
  return 8 * rows + 16 * network->size + pace.pieces * (piece + (int64_t)sizeof(pb_step_piece));
}

// A step of Fisher and Yates's shuffle.
static void draw_row(int64_t *rows, int64_t count, int64_t at, uint64_t seed, uint64_t draw) {
  const int64_t other = at + pb_draw_below(count - at, seed, draw);
  const int64_t row = rows[other];
  rows[other] = rows[at];
  rows[at] = row;
}

static pb_status make_twin(const pb_trainee *self, pb_twinned *matrix, pb_error *error) {
  void *twin = NULL;
  const pb_status status = self->site->backend->make_twin(
      self->site->device, matrix->host, self->site->network.size * sizeof(float), &twin, error);
  matrix->twin = twin;
  return status;
}

pb_status pb_trainee_open(pb_trainee *self, const int64_t *order, int64_t rows, int64_t first,
                          int64_t end, const double levels[PB_HEADS], pb_error *error) {
  const pb_network *network = &self->site->network;
  pb_arena *arena = &self->arena;
  self->rows = PB_NEW(arena, int64_t, rows);
  self->parameters.host = PB_NEW(arena, float, network->size);
  self->averages.host = PB_NEW(arena, float, network->size);
  for (int i = 0; i < 2; i++) self->moments[i] = PB_NEW(arena, float, network->size);
  self->pieces = PB_NEW(arena, pb_step_piece, self->pace.pieces);
  if (arena->failed) return PB_OUT_OF_MEMORY(error);
  for (pb_step_piece *piece = self->pieces; piece < self->pieces + self->pace.pieces; piece++) {
    piece->arms = PB_NEW(arena, uint8_t, self->pace.piece_rows);
    piece->tilts = PB_NEW(arena, double, self->pace.piece_rows);
    PB_TRY(pb_minibatch_open(&piece->batch, self->site, self->pace.piece_rows, arena, error));
  }
  self->held_out = end - first;
  self->taught = rows - self->held_out;
  for (int64_t i = 0; i < rows; i++) self->rows[i] = order[(end + i) % rows];
  for (int64_t i = self->taught; i < rows; i++) draw_row(self->rows, rows, i, ~self->seed, i);
  pb_start_parameters(network, levels, self->seed, self->parameters.host);
  memcpy(self->averages.host, self->parameters.host, network->size * sizeof(float));
  PB_TRY(make_twin(self, &self->parameters, error));
  return make_twin(self, &self->averages, error);
}

void pb_trainee_close(pb_trainee *self) {
  if (!self->site) return;
  for (int64_t i = 0; self->pieces && i < self->pace.pieces; i++)
    pb_minibatch_close(&self->pieces[i].batch);
  self->site->backend->free_twin(self->site->device, self->parameters.twin);
  self->site->backend->free_twin(self->site->device, self->averages.twin);
  pb_arena_free(&self->arena);
  *self = (pb_trainee){0};
}

pb_status pb_trainee_status(const pb_trainee *self, pb_error *error) {
  for (const pb_step_piece *piece = self->pieces; piece < self->pieces + self->pace.pieces;
       piece++) {
    if (piece->batch.status == PB_OK) continue;
    *error = piece->batch.error;
    return piece->batch.status;
  }
  return PB_OK;
}

static void send(pb_trainee *self, pb_twinned matrix) {
  pb_minibatch *batch = &self->pieces[0].batch;
  if (batch->status != PB_OK) return;
  batch->status =
      self->site->backend->copy_twin(self->site->device, true, matrix.host, matrix.twin,
                                     self->site->network.size * sizeof(float), &batch->error);
}

// With a `shift`, each row borrows the arm of the one that far on.
static void run_piece(pb_step_piece *piece, const pb_lesson *lesson, const int64_t *rows,
                      int64_t count, int64_t shift, const float *parameters) {
  for (int64_t i = 0; i < count; i++)
    piece->arms[i] = lesson->arms[rows[i + shift < count ? i + shift : 0]];
  pb_sort_into_batch(&piece->batch, rows, piece->arms, count);
  pb_run_forward(&piece->batch, lesson->examples.x, parameters);
}

static void find_gradient(pb_trainee *self, const pb_objective *objective, pb_step_piece *piece,
                          const int64_t *rows, int64_t count) {
  const bool balances = objective->balance > 0;
  run_piece(piece, objective->lesson, rows, count, 0, self->parameters.twin);
  if (balances) pb_compare_arms(objective, &piece->batch, piece->tilts, &piece->losses);
  pb_judge_outputs(objective, &piece->batch, balances ? piece->tilts : NULL, &piece->losses);
  pb_run_backward(&piece->batch, self->parameters.twin, balances);
}

// Values that fade away would become subnormal, which is slow.
PB_INLINE float flushed(float value) {
  return fabsf(value) < 1e-10F ? 0 : value;
}

PB_CLONED static void take_step(pb_trainee *self, const pb_objective *objective, double rate,
                                int64_t rows) {
  const int64_t size = self->site->network.size;
  float *gradient = self->pieces[0].batch.gradient.host;
  for (int64_t piece = 1; piece < self->pace.pieces; piece++) {
    const float *more = self->pieces[piece].batch.gradient.host;
#pragma omp simd
    for (int64_t i = 0; i < size; i++) gradient[i] += more[i];
  }
  const float share = 1 / (float)rows;
  for (int64_t i = 0; i < size; i++) gradient[i] *= share;
  float *parameters = self->parameters.host;
  pb_penalise_parameters(objective, &self->site->network, parameters, gradient);

  const double steps = (double)++self->steps;
  const float stride = (float)(rate * sqrt(1 - pow(0.99, steps)) / (1 - pow(0.9, steps)));
  // The average forgets over two rounds, and sooner at first.
  const float news = (float)fmax(1 / (2.0 * self->pace.round_steps), 4 / (steps + 3));
  float *means = self->moments[0];
  float *squares = self->moments[1];
  float *averages = self->averages.host;
#pragma omp simd
  for (int64_t i = 0; i < size; i++) {
    const float slope = flushed(gradient[i]);
    means[i] = flushed(0.9F * means[i] + 0.1F * slope);
    squares[i] = 0.99F * squares[i] + 0.01F * (slope * slope + 1e-10F);
    parameters[i] = flushed(parameters[i] - stride * means[i] / sqrtf(squares[i]));
    averages[i] = flushed(averages[i] + news * (parameters[i] - averages[i]));
  }
}

void pb_train_round(pb_trainee *self, const pb_objective *objective, double rate, int threads) {
  const int64_t pieces = self->pace.pieces;
  const int64_t rows = pb_min(pieces * self->pace.piece_rows, self->taught);
  threads = (int)pb_min(threads, pieces);
  for (int64_t step = 0; step < self->pace.round_steps; step++) {
    // A pass over the rows ends when too few are left for a step.
    const int64_t first = self->steps % (self->taught / rows) * rows;
    for (int64_t i = 0; i < rows; i++)
      draw_row(self->rows, self->taught, first + i, self->seed, self->steps * rows + i);
#pragma omp parallel for num_threads(threads) if (threads > 1)
    for (int64_t piece = 0; piece < pieces; piece++) {
      const int64_t start = rows * piece / pieces;
      find_gradient(self, objective, &self->pieces[piece], self->rows + first + start,
                    rows * (piece + 1) / pieces - start);
    }
    take_step(self, objective, rate, rows);
    send(self, self->parameters);
  }
}

// Else one row with a wild covariate would favour the flattest network.
static void bound_outputs(const pb_objective *objective, pb_minibatch *batch) {
  for (int64_t i = 0; i < batch->count; i++) {
    float *outputs = batch->outputs.values.host + i * batch->outputs.values.stride;
    for (int head = 0; head < PB_HEADS; head++) {
      if (outputs[head] < objective->least[head]) outputs[head] = objective->least[head];
      if (outputs[head] > objective->most[head]) outputs[head] = objective->most[head];
    }
  }
}

pb_losses pb_examine_trainee(pb_trainee *self, const pb_objective *objective, pb_exam exam,
                             int threads) {
  send(self, self->averages);
  const int64_t pieces = self->pace.pieces;
  const int64_t rows =
      exam == PB_EXAM_LOSSES ? self->held_out : pb_min(self->held_out, MOST_COMPARED);
  const int64_t parts = pb_divide_up(rows, self->pace.piece_rows);
  threads = (int)pb_min(threads, pieces);
#pragma omp parallel for num_threads(threads) if (threads > 1)
  for (int64_t index = 0; index < pieces; index++) {
    pb_step_piece *piece = &self->pieces[index];
    piece->losses = (pb_losses){0};
    for (int64_t part = index; part < parts; part += pieces) {
      const int64_t start = rows * part / parts;
      run_piece(piece, objective->lesson, self->rows + self->taught + start,
                rows * (part + 1) / parts - start, exam == PB_EXAM_CHANCE, self->averages.twin);
      if (exam == PB_EXAM_LOSSES) {
        bound_outputs(objective, &piece->batch);
        pb_judge_outputs(objective, &piece->batch, NULL, &piece->losses);
      } else {
        pb_compare_arms(objective, &piece->batch, piece->tilts, &piece->losses);
      }
    }
  }
  pb_losses losses = {0};
  for (int64_t i = 0; i < pieces; i++) pb_add_losses(&losses, &self->pieces[i].losses);
  return losses;
}
