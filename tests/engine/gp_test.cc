// Gaussian processes against differences and the textbook's dense formulas.
#include <cblas.h>
#include <emulator.h>
#include <f77blas.h>

#include <numeric>

#include "tests/engine/cohorts.h"

extern "C" {
#include "host/learn/gp/evidence.h"
#include "host/learn/gp/posterior.h"
}

namespace {

// The kernel as its manual gives it, for columns that are all curved but the last.
class PlainKernel {
 public:
  struct Point {
    Column features;
    Column coordinates[2];
    double loadings[2];
  };

  explicit PlainKernel(const pb_gp_kernel &kernel) : at_(kernel) {}

  Point At(const float *x, int arm) const {
    const auto size = [&](int64_t at) { return std::exp(at_.settings[at]); };
    const auto member = [&](int64_t at, int64_t j) { return size(at) * size(at + 1 + j); };
    const double *direction = at_.settings + at_.direction_at;
    const double projection = std::inner_product(x, x + at_.columns, direction, 0.0);
    Point point = {};
    for (int part = 0; part < at_.parts; part++) {
      const double code = part == 0 ? 1 : arm - at_.treated_share;
      point.loadings[part] = code * size(at_.height_at + part);
      point.features.push_back(2 * code);
      point.coordinates[part] = {size(at_.reach_at + part) * projection,
                                 part + 1 < at_.parts ? size(at_.gap_at) * arm : 0};
      for (int64_t j = 0; j < at_.columns; j++) {
        point.features.push_back(code * member(at_.line_at[part], j) * x[j]);
        point.coordinates[part].push_back(member(at_.scale_at[part], j) * x[j]);
      }
    }
    for (int64_t j = 0; j + 1 < at_.columns; j++) {
      for (int k = 1; k <= 8; k++) {
        point.features.push_back(member(at_.curve_at, j) / std::pow(k, at_.settings[at_.decay_at]) *
                                 std::cos(k * std::atan2(2.0, x[j])));
      }
    }
    return point;
  }

  double Noise(const float *x, int arm) const {
    double log_size = at_.settings[at_.noise_at + arm];
    for (int64_t j = 0; j < at_.columns; j++)
      log_size += at_.settings[at_.noise_slope_at + j] * std::sin(std::atan2(x[j], 2.0));
    return 1e-5 + std::exp(2 * log_size);
  }

  static double Between(const Point &a, const Point &b) {
    double sum = std::inner_product(a.features.begin(), a.features.end(), b.features.begin(), 0.0);
    for (int part = 0; part < 2; part++) {
      double base = 1;
      for (size_t j = 0; j < a.coordinates[part].size(); j++) {
        const double distance = a.coordinates[part][j] - b.coordinates[part][j];
        base += distance * distance / 4;
      }
      sum += a.loadings[part] * b.loadings[part] / (base * base);
    }
    return sum;
  }

 private:
  const pb_gp_kernel &at_;
};

// A process given values with normal errors.
class DenseProcess {
 public:
  using Point = PlainKernel::Point;

  DenseProcess(std::vector<Point> points, Column values, const Column &variances)
      : points_(std::move(points)), whitened_(std::move(values)) {
    blasint size = static_cast<blasint>(points_.size()), failure = 0;
    factor_.resize(points_.size() * points_.size());
    for (blasint j = 0; j < size; j++) {
      for (blasint i = j; i < size; i++)
        factor_[j * size + i] = PlainKernel::Between(points_[i], points_[j]);
      factor_[j * size + j] += variances[j];
    }
    char lower = 'L';
    dpotrf_(&lower, &size, factor_.data(), &size, &failure);
    EXPECT_EQ(failure, 0);
    Whiten(whitened_);
  }

  // The mean at each of the two, and their covariances 00, 01 and 11.
  Column Moments(const Point &control, const Point &treated) const {
    const Column a = Whitened(control), b = Whitened(treated);
    return {Sum(a, whitened_), Sum(b, whitened_),
            PlainKernel::Between(control, control) - Sum(a, a),
            PlainKernel::Between(control, treated) - Sum(a, b),
            PlainKernel::Between(treated, treated) - Sum(b, b)};
  }

  // Without the powers of 2 pi.
  double LogDensity() const {
    double sum = -Sum(whitened_, whitened_) / 2;
    for (size_t j = 0; j < points_.size(); j++) sum -= std::log(factor_[j * points_.size() + j]);
    return sum;
  }

 private:
  static double Sum(const Column &a, const Column &b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
  }

  void Whiten(Column &v) const {
    for (size_t j = 0; j < v.size(); j++) {
      v[j] /= factor_[j * v.size() + j];
      for (size_t i = j + 1; i < v.size(); i++) v[i] -= factor_[j * v.size() + i] * v[j];
    }
  }

  Column Whitened(const Point &point) const {
    Column v;
    for (const Point &each : points_) v.push_back(PlainKernel::Between(point, each));
    Whiten(v);
    return v;
  }

  std::vector<Point> points_;
  Column whitened_, factor_;
};

class Process : public testing::Test {
 protected:
  enum Kind { CONTINUOUS, BINARY, ARMS };
  static constexpr int64_t kColumns = 3;

  struct Predicted {
    Column means[2], variances;
  };

  void SetUp() override { openblas_set_num_threads(1); }  // as a run does

  void TearDown() override {
    Close();
    openblas_set_num_threads(blas_threads_);
    EXPECT_EQ(emulator::live_objects(), 0);
  }

  void Close() {
    pb_gp_learner.free(&learned_);
    learned_ = {};
    pb_arena_free(&arena_);
    if (lesson_.device != nullptr) lesson_.backend->close(lesson_.device);
    lesson_.device = nullptr;
  }

  static double Expit(double value) { return 1 / (1 + std::exp(-value)); }
  static double Score(const float *x) { return Expit(0.7 * x[0] * x[0] - 1); }

  // Two measurements and a flag. No row is treated whose second is past `last_treated`.
  void Draw(int64_t rows, Kind kind, double last_treated = INFINITY) {
    Generator draw(rows, 3);
    x_.clear(), arms_.clear(), y_.clear(), weights_.clear();
    for (int64_t i = 0; i < rows; i++) {
      for (int j = 0; j < kColumns; j++) x_.push_back(j < 2 ? draw.Normal() : draw.Chance(0.3));
      const float *x = Row(i);
      arms_.push_back(draw.Chance(Score(x)) == 1 && x[1] < last_treated);
      const double mean = std::sin(x[0] * x[1]) - x[2] + arms_[i] * (0.5 + 0.3 * x[0]);
      y_.push_back(kind == BINARY ? draw.Logistic(mean) : 10 + mean + 0.4 * draw.Normal());
      weights_.push_back(0.5 + i % 2);
    }
    units_.resize(rows);
    std::iota(units_.begin(), units_.end(), 0);
    lesson_ = {{rows, kColumns, x_.data()},
               arms_.data(),
               kind == ARMS ? nullptr : y_.data(),
               kind == BINARY ? PB_BINOMIAL : PB_GAUSSIAN,
               weights_.data(),
               units_.data(),
               7,
               1,
               pb_cpu_backend(),
               lesson_.device,
               &options_};
  }

  // Over a tile of rows, with one column that says nothing, so that few inducing points will do.
  void DrawSimply() {
    Draw(PB_GP_TILE_ROWS + 70, BINARY);
    lesson_.examples.columns = 1;
  }

  const float *Row(int64_t i) const { return &x_[i * kColumns]; }

  // Kish's effective share of the rows is 1 / 1.25.
  double Power(int64_t i) const { return weights_[i] / 1.25; }

  void Fit(int threads = 1, const pb_backend *backend = pb_cpu_backend()) {
    Close();
    lesson_.threads = threads, lesson_.backend = backend;
    const pb_backend_request request = {0, threads, 0, 0};
    ASSERT_EQ(backend->open(&request, &lesson_.device, &error_), PB_OK) << error_.message;
    ASSERT_EQ(pb_gp_learner.fit(&lesson_, &learned_, &error_), PB_OK) << error_.message;
  }

  // Scores come as the first means.
  Predicted Predict(const float *x, int64_t rows) {
    Predicted out = {{Column(rows, NAN), Column(rows, NAN)}, Column(rows, NAN)};
    const pb_predictions of_y = {
        {out.means[0].data(), out.means[1].data()}, nullptr, out.variances.data()};
    const pb_predictions of_arms = {{nullptr, nullptr}, out.means[0].data(), nullptr};
    EXPECT_EQ(pb_gp_learner.predict(&learned_, {rows, lesson_.examples.columns, x},
                                    learned_.has_scores ? of_arms : of_y, &error_),
              PB_OK);
    return out;
  }

  const pb_gp_model &Model() const { return *static_cast<pb_gp_model *>(learned_.state); }

  // A binary outcome enters as the working values of the fitted chances. They give those chances
  // back only at the mode.
  DenseProcess Dense(const pb_gp_kernel &kernel, double centre, double unit) {
    const PlainKernel plain(kernel);
    const int64_t rows = lesson_.examples.rows;
    const Predicted fitted = kernel.is_binary ? Predict(x_.data(), rows) : Predicted{};
    std::vector<PlainKernel::Point> points;
    Column values, variances;
    for (int64_t i = 0; i < rows; i++) {
      points.push_back(plain.At(Row(i), arms_[i]));
      const double p = kernel.is_binary ? fitted.means[arms_[i]][i] : 0.5, spread = p * (1 - p);
      const double value = kernel.is_binary ? std::log(p / (1 - p)) + (y_[i] - p) / spread : y_[i];
      values.push_back((value - centre) / unit);
      variances.push_back((kernel.is_binary ? 1 / spread : plain.Noise(Row(i), arms_[i])) /
                          Power(i));
    }
    return {points, values, variances};
  }

  // Means are within `tolerance` of the effect's standard deviation, and its variance within that
  // share.
  void ExpectDensePosterior(double tolerance) {
    const pb_gp_model &model = Model();
    const PlainKernel plain(model.kernel);
    const DenseProcess dense = Dense(model.kernel, model.centre, model.unit);
    const Predicted found = Predict(kNewRows, 4);
    for (int i = 0; i < 4; i++) {
      const float *x = kNewRows + i * kColumns;
      const Column m = dense.Moments(plain.At(x, 0), plain.At(x, 1));
      const double variance = (m[2] - 2 * m[3] + m[4]) * model.unit * model.unit;
      EXPECT_NEAR(found.variances[i] / variance, 1, tolerance) << i;
      for (int arm = 0; arm < 2; arm++) {
        EXPECT_NEAR(found.means[arm][i], model.centre + model.unit * m[arm],
                    tolerance * std::sqrt(variance))
            << i;
      }
    }
  }

  static constexpr float kNewRows[] = {0.1, -0.2, 0, -1.3, 0.8, 1, 0.9, 1.4, 0, 3, -2.5, 1};

  const int blas_threads_ = openblas_get_num_threads();
  std::vector<float> x_;
  std::vector<uint8_t> arms_;
  std::vector<int64_t> units_;
  Column y_, weights_;
  pb_options options_ = {};
  pb_lesson lesson_ = {};
  pb_learned learned_ = {};
  pb_arena arena_ = {};
  pb_error error_ = {""};
};

TEST_F(Process, TheMarginalLikelihoodHasItsValueAndItsGradient) {
  for (const Kind kind : {CONTINUOUS, BINARY, ARMS}) {
    Draw(40, kind);
    pb_gp_kernel kernel;
    pb_gp_kernel_make(&kernel, &lesson_, &arena_);
    double centre = 0, unit = 0;
    const pb_gp_rows rows = pb_gp_rows_of(&lesson_, &kernel, &centre, &unit, &arena_);
    pb_gp_desk desk = pb_gp_desk_make(&kernel, rows.count, &arena_);
    Generator draw(kernel.setting_count, 5);
    Column settings = draw.Make([&](size_t j) { return kernel.centres[j] + 0.5 * draw.Normal(); });
    Column mode(rows.count), gradient(settings.size()), spare(settings.size());
    const auto log_posterior = [&](Column &slopes) {
      pb_gp_set(&kernel, settings.data());
      // Each call takes the mode closer.
      for (int k = 0; k < 2; k++) pb_gp_evidence(&kernel, &rows, &desk, mode.data(), spare.data());
      const double prior = pb_gp_log_prior(&kernel, slopes.data());
      return prior + pb_gp_evidence(&kernel, &rows, &desk, mode.data(), slopes.data());
    };
    const double value = log_posterior(gradient);
    if (kind == CONTINUOUS) {
      // A normal density to a power is a narrower one, times a factor.
      double expected =
          pb_gp_log_prior(&kernel, spare.data()) + Dense(kernel, centre, unit).LogDensity();
      for (int64_t i = 0; i < rows.count; i++) {
        expected += (1 - Power(i)) * std::log(PlainKernel(kernel).Noise(Row(i), arms_[i])) / 2 -
                    std::log(Power(i)) / 2;
      }
      EXPECT_NEAR(value, expected, 1e-9);
    }
    for (size_t j = 0; j < settings.size(); j++) {
      settings[j] += 1e-5;
      const double above = log_posterior(spare);
      settings[j] -= 2e-5;
      EXPECT_NEAR(gradient[j], (above - log_posterior(spare)) / 2e-5, 1e-5) << kind << " " << j;
      settings[j] += 1e-5;
    }
  }
}

TEST_F(Process, ASmallCohortGetsTheExactPosterior) {
  Draw(200, CONTINUOUS);
  ASSERT_NO_FATAL_FAILURE(Fit());
  ExpectDensePosterior(1e-3);
}

TEST_F(Process, ABinaryOutcomeGetsLaplacesPosterior) {
  Draw(300, BINARY);
  ASSERT_NO_FATAL_FAILURE(Fit());
  const PlainKernel plain(Model().kernel);
  const DenseProcess dense = Dense(Model().kernel, Model().prior_mean, 1);
  const Predicted found = Predict(kNewRows, 4);
  Generator draw(20000, 9);
  for (int i = 0; i < 4; i++) {
    Column m =
        dense.Moments(plain.At(kNewRows + i * kColumns, 0), plain.At(kNewRows + i * kColumns, 1));
    for (int arm = 0; arm < 2; arm++)
      EXPECT_NEAR(found.means[arm][i], Expit(m[arm] += Model().prior_mean), 1e-4);
    const Column squares = draw.Make([&](size_t) {
      const double shift = std::sqrt(m[2]) * draw.Normal(), slope = m[3] / m[2];
      const double treated = m[1] + slope * shift + std::sqrt(m[4] - slope * m[3]) * draw.Normal();
      return std::pow(Expit(treated) - Expit(m[0] + shift) - Expit(m[1]) + Expit(m[0]), 2);
    });
    EXPECT_NEAR(found.variances[i] * 20000 / std::reduce(squares.begin(), squares.end()), 1, 0.06);
  }
}

TEST_F(Process, TheIntervalWidensWhereNobodyIsTreated) {
  Draw(400, CONTINUOUS, 0);
  ASSERT_NO_FATAL_FAILURE(Fit());
  const float x[] = {0.5, -0.7, 0, 0.5, 0.7, 0, 0.5, 1.5, 0};
  const Predicted found = Predict(x, 3);
  EXPECT_GT(found.variances[1], 2 * found.variances[0]);
  EXPECT_GT(found.variances[2], 1.2 * found.variances[1]);
  for (int i = 0; i < 3; i++)
    EXPECT_NEAR(found.means[1][i] - found.means[0][i], 0.65, 2.5 * std::sqrt(found.variances[i]));
}

TEST_F(Process, InducingPointsAreNearlyExact) {
  Draw(PB_GP_TILE_ROWS + 70, CONTINUOUS);
  ASSERT_NO_FATAL_FAILURE(Fit());
  EXPECT_LE(Model().basis.inducing.count, PB_GP_MOST_INDUCING);
  ExpectDensePosterior(0.1);
}

TEST_F(Process, TheBitsIgnoreTheThreads) {
  DrawSimply();
  ASSERT_NO_FATAL_FAILURE(Fit());
  const Predicted alone = Predict(x_.data(), lesson_.examples.rows);
  EXPECT_NEAR(alone.means[1].back(), Predict(&x_[lesson_.examples.rows - 1], 1).means[1][0], 1e-9);
  ASSERT_NO_FATAL_FAILURE(Fit(3));
  const Predicted shared = Predict(x_.data(), lesson_.examples.rows);
  EXPECT_EQ(shared.means[0], alone.means[0]);
  EXPECT_EQ(shared.variances, alone.variances);
}

// Heavy weights stand for millions of rows. A tall surface with long length scales makes the
// basis nearly collinear.
TEST_F(Process, RoundingDoesNotSpoilAVeryLargeCohort) {
  Draw(1100, CONTINUOUS);
  for (int i = 0; i < 1100; i++)
    y_[i] = Row(i)[1] * Row(i)[1] + arms_[i] * std::tanh(Row(i)[1]) + 0.01 * (i % 3 - 1);
  pb_gp_model model = {};
  model.threads = 1, model.backend = pb_cpu_backend(), model.options = &options_;
  const pb_backend_request request = {0, 1, 0, 0};
  ASSERT_EQ(model.backend->open(&request, &lesson_.device, &error_), PB_OK);
  model.device = lesson_.device;
  pb_gp_kernel &kernel = model.kernel;
  pb_gp_kernel_make(&kernel, &lesson_, &arena_);
  Column settings(kernel.centres, kernel.centres + kernel.setting_count);
  settings[kernel.height_at] = 3;
  settings[kernel.scale_at[0]] = -3;
  pb_gp_set(&kernel, settings.data());
  pb_gp_rows rows = pb_gp_rows_of(&lesson_, &kernel, &model.centre, &model.unit, &arena_);
  const Column heavy(1100, 1e5);
  rows.weights = heavy.data();
  ASSERT_EQ(pb_gp_choose_basis(&kernel, &rows, 1, &model.basis, &arena_, &error_), PB_OK);
  ASSERT_EQ(pb_gp_condition(&model, &rows, 1, &error_), PB_OK);
  Column means[2] = {Column(1100), Column(1100)};
  const pb_predictions out = {{means[0].data(), means[1].data()}, nullptr, nullptr};
  EXPECT_EQ(pb_gp_predict(&model, lesson_.examples, out, &error_), PB_OK);
  pb_arena_free(&model.arena);
  double squares = 0;
  for (int i = 0; i < 1100; i++) squares += std::pow(means[arms_[i]][i] - y_[i], 2);
  EXPECT_LT(std::sqrt(squares / 1100), 0.012);  // the wobble's own size is 0.008
}

TEST_F(Process, LearnsACurvedScore) {
  Draw(1200, ARMS);
  ASSERT_NO_FATAL_FAILURE(Fit());
  const Predicted found = Predict(x_.data(), 1200);
  double squares = 0;
  for (int i = 0; i < 1200; i++) squares += std::pow(found.means[0][i] - Score(Row(i)), 2);
  EXPECT_LT(std::sqrt(squares / 1200), 0.05);  // the scores' own spread is 0.19
}

TEST_F(Process, TakesAConstantOutcomeAndNoColumns) {
  Draw(60, CONTINUOUS);
  std::fill(y_.begin(), y_.end(), 3.3);
  ASSERT_NO_FATAL_FAILURE(Fit());
  EXPECT_EQ(Predict(kNewRows, 1).means[1][0], 3.3);
  Draw(60, ARMS);
  lesson_.examples.columns = 0;
  ASSERT_NO_FATAL_FAILURE(Fit());
  EXPECT_NEAR(Predict(kNewRows, 1).means[0][0],
              std::inner_product(arms_.begin(), arms_.end(), weights_.begin(), 0.0) / 60, 0.001);
}

class ProcessOn : public Process, public testing::WithParamInterface<Target> {};

TEST_P(ProcessOn, ADeviceAgreesWithTheProcessor) {
  const pb_backend *backend = BackendFor(GetParam());
  if (backend == nullptr) GTEST_SKIP() << "no GPU";
  DrawSimply();
  ASSERT_NO_FATAL_FAILURE(Fit());
  const Predicted expected = Predict(kNewRows, 12);
  ASSERT_NO_FATAL_FAILURE(Fit(1, backend));
  const Predicted found = Predict(kNewRows, 12);
  for (int i = 0; i < 12; i++) {
    EXPECT_NEAR(found.means[1][i], expected.means[1][i], 1e-6);
    EXPECT_NEAR(found.variances[i] / expected.variances[i], 1, 1e-4);
  }
}

INSTANTIATE_TEST_SUITE_P(Backends, ProcessOn,
                         testing::Values(Target{"Emulator", Target::EMULATOR},
                                         Target{"Gpu", Target::GPU}),
                         testing::PrintToStringParamName());

}  // namespace
