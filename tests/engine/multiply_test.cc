// The contract of the seam's matrix product: every back end gives what three plain loops give.
#include "tests/engine/seam.h"

namespace {

struct ProductCase {
  int64_t rows, columns, depth;
  pb_finish finish = PB_AS_IT_IS;
  bool is_upper = false;
};

class Multiply : public Seam {
 protected:
  void TearDown() override {
    for (void *twin : twins_) backend_->free_twin(device_, twin);
    Seam::TearDown();
  }

  // Eighths from -1 to 1, whose sums of products are exact in float.
  template <typename Real>
  std::vector<Real> Draw(int64_t count) {
    std::vector<Real> values(count);
    for (Real &value : values) value = static_cast<int>((state_ *= 69069U) % 17 - 8) / Real{8};
    return values;
  }

  template <typename Real>
  Real *Place(std::vector<Real> &values, bool is_twin) {
    if (!is_twin) return values.data();
    EXPECT_EQ(backend_->make_twin(device_, values.data(), values.size() * sizeof(Real),
                                  &twins_.emplace_back(), &error_),
              PB_OK);
    return static_cast<Real *>(twins_.back());
  }

  // The bits of `form` transpose each factor, add to `out`, and use twins.
  template <typename Real>
  void Check(ProductCase c, int form) {
    const bool left_t = form & 1, right_t = form & 2, adds = form & 4, twins = form & 8;
    const int64_t left_stride = (left_t ? c.rows : c.depth) + 1;
    const int64_t right_stride = (right_t ? c.depth : c.columns) + 2;
    const int64_t stride = c.columns + 3;
    auto left = Draw<Real>(left_stride * (left_t ? c.depth : c.rows));
    auto right = Draw<Real>(right_stride * (right_t ? c.columns : c.depth));
    auto activations = Draw<float>(stride * c.rows);
    auto out = Draw<Real>(stride * c.rows);
    const auto before = out;
    const pb_multiplication product = {c.rows,
                                       c.columns,
                                       c.depth,
                                       sizeof(Real) == sizeof(double),
                                       {Place(left, twins), left_stride, left_t, twins},
                                       {Place(right, twins), right_stride, right_t, twins},
                                       Place(out, twins),
                                       stride,
                                       twins,
                                       adds,
                                       c.is_upper,
                                       c.finish,
                                       Place(activations, twins)};
    ASSERT_EQ(backend_->multiply(device_, &product, &error_), PB_OK) << error_.message;
    if (twins) {
      backend_->copy_twin(device_, false, out.data(), product.out, out.size() * sizeof(Real),
                          &error_);
    }
    int64_t wrong = 0;
    for (int64_t at = 0; at < c.rows * stride; at++) {
      const int64_t i = at / stride, j = at % stride;
      if (c.is_upper && j < i) continue;
      double sum = adds || j >= c.columns ? before[at] : 0;
      if (j < c.columns) {
        for (int64_t k = 0; k < c.depth; k++) {
          sum += left[left_t ? k * left_stride + i : i * left_stride + k] *
                 right[right_t ? j * right_stride + k : k * right_stride + j];
        }
        if (c.finish == PB_ACTIVATE && sum < 0) sum = std::expm1(sum);
        if (c.finish == PB_TIMES_SLOPE) sum *= std::min(1.0F, 1 + activations[at]);
      }
      wrong += !(std::abs(out[at] - sum) < 1e-6);
    }
    EXPECT_EQ(wrong, 0) << c.rows << " by " << c.columns << ", form " << form;
  }

  std::vector<void *> twins_;
  uint32_t state_ = 1;
};

TEST_P(Multiply, GivesThePlainSums) {
  for (int form = 0; form < 16; form++) {
    for (const ProductCase c : {ProductCase{1, 1, 1}, ProductCase{13, 67, 131},
                                ProductCase{259, 3, 5}, ProductCase{7, 270, 4}}) {
      Check<float>(c, form);
      Check<double>(c, form);
    }
    Check<float>({8, 19, 5, PB_ACTIVATE}, form);
    Check<float>({8, 19, 5, PB_TIMES_SLOPE}, form);
  }
  Check<double>({390, 390, 27, PB_AS_IT_IS, true}, 5);
}

INSTANTIATE_TEST_SUITE_P(Backends, Multiply,
                         testing::Values(Target{"CpuBest", Target::CPU},
                                         Target{"CpuSecond", Target::CPU, 1},
                                         Target{"CpuBaseline", Target::CPU, 2},
                                         Target{"Emulator", Target::EMULATOR},
                                         Target{"Gpu", Target::GPU}),
                         testing::PrintToStringParamName());

}  // namespace
