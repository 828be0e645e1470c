// One row in one replicate, for both ways of running a float pass.
#ifndef PB_CUDA_REFIT_ROW_CUH
#define PB_CUDA_REFIT_ROW_CUH

#include "kernels/cuda/launch.cuh"

// `fields` are `stride` apart.
__device__ __forceinline__ pb_anchor load_anchor(const float *fields, int64_t stride) {
  return {fields[0],
          fields[stride],
          {fields[2 * stride], fields[3 * stride], fields[4 * stride]},
          {fields[5 * stride], fields[6 * stride]}};
}

__device__ __forceinline__ uint32_t load_position(const float *fields, int64_t stride) {
  return __float_as_uint(fields[(PB_ANCHOR_FIELDS - 1) * stride]);
}

// Turns the predictors' offsets into the shares of the two scores, in place, and adds to `sums`.
__device__ __forceinline__ void refit_row(bool has_offsets, pb_family family, int arm,
                                          const pb_anchor &anchor, float weight,
                                          float (&shift)[PB_USES], float (&sums)[PB_TERMS]) {
  float residual[2] = {anchor.residual[PB_SCORE], anchor.residual[PB_OWN]};
  if (has_offsets) {
    weight *= anchor.present;
    const float inverse = pb_inverse_f32(arm, anchor.predictor[PB_SCORE] + shift[PB_SCORE]);
    const float own = pb_mean_f32(family, anchor.predictor[PB_OWN] + shift[PB_OWN]);
    const float other = pb_mean_f32(family, anchor.predictor[PB_OTHER] + shift[PB_OTHER]);
    float terms[PB_TERMS];
    pb_terms_f32(weight, anchor.y, inverse, own, other, terms);
#pragma unroll
    for (int term = 0; term < PB_TERMS; term++) sums[term] += terms[term];
    residual[PB_SCORE] = pb_score_residual_f32(arm, inverse);
    residual[PB_OWN] = anchor.y - own;
  }
  shift[PB_SCORE] = pb_score_share(weight, residual[PB_SCORE], anchor.residual[PB_SCORE]);
  shift[PB_OWN] = pb_score_share(weight, residual[PB_OWN], anchor.residual[PB_OWN]);
}

// With whole weights and a few covariate patterns, the shares take few distinct values, and
// rounding them to the nearest would add a bias that grows with the rows. An evenly spread nudge
// adds none.
__device__ __forceinline__ void round_shares(uint32_t position, uint32_t replicate,
                                             float (&shares)[PB_USES]) {
  const uint32_t nudge = (position * 0x9e3779b9U + replicate * 0x85ebca6bU) >> 19;
  shares[PB_SCORE] = cut_to_tf32(shares[PB_SCORE], nudge);
  shares[PB_OWN] = cut_to_tf32(shares[PB_OWN], nudge);
}

#endif
