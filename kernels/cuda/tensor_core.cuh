// The one instruction that is written in assembly.
#ifndef PB_CUDA_TENSOR_CORE_CUH
#define PB_CUDA_TENSOR_CORE_CUH

// A whole warp computes D[16][8] += A[16][8] B[8][8] in TF32. With g = lane / 4 and t = lane % 4,
// a thread holds A at (g, t), (g + 8, t), (g, t + 4), (g + 8, t + 4); B at (t, g), (t + 4, g);
// and D at (g, 2t), (g, 2t + 1), (g + 8, 2t), (g + 8, 2t + 1). It needs compute capability 8.0.
__device__ __forceinline__ void multiply_add_tf32(float (&d)[4], const float (&a)[4],
                                                  const float (&b)[2]) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
      : "r"(__float_as_uint(a[0])), "r"(__float_as_uint(a[1])), "r"(__float_as_uint(a[2])),
        "r"(__float_as_uint(a[3])), "r"(__float_as_uint(b[0])), "r"(__float_as_uint(b[1])));
#else
  __trap();
#endif
}

#endif
