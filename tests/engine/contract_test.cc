// The contract of the seam. Every back end must give the sums that plain loops give here.
#include <emulator.h>
#include <gtest/gtest.h>

#include <numeric>

#include "tests/engine/cohorts.h"

namespace {

constexpr size_t kRows = PB_BLOCK_ROWS + 300;  // two blocks, and a short last range
constexpr uint64_t kSeed = 0x123456789abcULL;
constexpr int64_t kFirstReplicate = 70000;  // past 16 bits
constexpr int64_t kWindow = 256;
constexpr int kEffects = 2;

double Dot(const Column &a, const double *b) {
  return std::inner_product(a.begin(), a.end(), b, 0.0);
}
double Expit(double x) {
  return 1 / (1 + std::exp(-x));
}

// A row at given predictors, by the textbook formulas.
struct PlainRow {
  double score, inverse, own, other, residual[2];
  Column terms;

  PlainRow(bool binary, int arm, double y, const double *predictors) : score(Expit(predictors[0])) {
    inverse = 1 / (arm == 1 ? score : 1 - score);
    own = binary ? Expit(predictors[1]) : predictors[1];
    other = binary ? Expit(predictors[2]) : predictors[2];
    residual[0] = arm - score;
    residual[1] = y - own;
    terms = {1, y, inverse, inverse * y, inverse * (y - own), own, other};
  }
};

class Contract : public testing::TestWithParam<Target> {
 protected:
  void SetUp() override {
    emulator::reset();
    backend_ = BackendFor(GetParam());
    if (backend_ == nullptr) GTEST_SKIP() << "no GPU";
    const pb_backend_request request = {0, 2, 0, GetParam().variant};
    ASSERT_EQ(backend_->open(&request, &device_, &error_), PB_OK) << error_.message;
  }

  void TearDown() override {
    if (device_ != nullptr) backend_->close(device_);
    pb_store_close(store_);
    pb_design_close(design_);
    pb_table_close(table_);
    EXPECT_EQ(emulator::live_objects(), 0);
  }

  // Outcomes 0 (binary) and 1 (continuous) are complete, and 2 (binary) has gaps. Row 5 is dropped.
  void Load(size_t normal_columns, bool pooled) {
    cohort_ = MakeCohort({kRows, normal_columns, {0.02, 0.1, 0.6}});
    cohort_.x[0][5] = NAN;
    cohort_.extra["cost"] = draw_.Make([&](size_t) { return 3 + draw_.Normal(); });
    cohort_.extra["gaps"] = draw_.Make([&](size_t i) { return i % 7 == 0 ? NAN : cohort_.y[i]; });
    outcomes_ = {cohort_.y, cohort_.extra["cost"], cohort_.extra["gaps"]};
    cohort_.Write(scratch_.Path("c.h5"));
    Settings settings = {
        {"treatment", "t"}, {"outcome", "y,cost,gaps"}, {"covariates", cohort_.Formula()}};
    if (pooled)
      settings.insert(
          {{"outcome-model", "pooled"}, {"outcome-terms", cohort_.Formula() + " + t:x1"}});
    options_ = MakeOptions(settings);
    plain_ = cohort_.ForReference(pooled);
    ASSERT_EQ(pb_table_open(scratch_.Path("c.h5").c_str(), options_.get(), &table_, &error_),
              PB_OK);
    ASSERT_EQ(pb_design_open(table_, options_.get(), &design_, &error_), PB_OK) << error_.message;
    ASSERT_EQ(pb_store_open(design_, options_.get(), 1, 1 << 30, 2, &store_, &error_), PB_OK);
    pass_.matrix_count = design_->matrix_count;
    std::copy_n(design_->matrix_of, PB_USES, pass_.matrix_of);
    for (int matrix = 0; matrix < pass_.matrix_count; matrix++) MakeBasis(matrix);
    pass_.bases = bases_;
  }

  double *Random(int64_t count, double scale) {
    numbers_.emplace_back(count);
    for (double &value : numbers_.back()) value = scale * draw_.Normal();
    return numbers_.back().data();
  }

  // Replaces a dense column and a sparse one.
  void MakeBasis(int matrix) {
    const int64_t columns = design_->matrices[matrix].column_count;
    replaced_[matrix][0] = 2;
    replaced_[matrix][1] = static_cast<int32_t>(columns - 3);
    bases_[matrix] = {columns, 2, replaced_[matrix], Random(2 * columns, 0.2), Random(columns, 0)};
    for (int64_t j = 0; j < columns; j++) {
      bases_[matrix].inverse_squares[j] = 0.5 / static_cast<double>(columns);
      for (int k = 0; k < 2; k++)
        bases_[matrix].transform[k * columns + j] *= j <= replaced_[matrix][k] ? 1 : 0;
    }
  }

  Column Z(int use, size_t row) const {
    const pb_basis &basis = bases_[pass_.matrix_of[use]];
    const int arm = Arm(row);
    const bool is_plain = use == PB_SCORE || plain_.pooled_design[0].empty();
    const Column &design =
        is_plain ? plain_.propensity_design : plain_.pooled_design[use == PB_OWN ? arm : 1 - arm];
    const Column x(design.data() + row * basis.columns, design.data() + (row + 1) * basis.columns);
    Column z = x;
    for (int k = 0; k < 2; k++) z[basis.replaced[k]] = Dot(x, basis.transform + k * basis.columns);
    return z;
  }

  int Arm(size_t row) const { return static_cast<int>(cohort_.t[row]); }
  bool Uses(const pb_job &job, size_t row) const {
    return row != 5 && !std::isnan(outcomes_[job.outcome][row]);
  }

  pb_job &AddJob(int64_t outcome) {
    pb_job job = {};
    job.outcome = outcome;
    job.family = outcome == 1 ? PB_GAUSSIAN : PB_BINOMIAL;
    job.lane = PB_FULL_SAMPLE;
    job.units.scale = 1;
    job.fits[0] = job.fits[1] = true;
    for (int model = 0; model < PB_JOB_MODELS; model++) {
      const int64_t columns = pb_use_columns(&pass_, pb_use_of(model));
      job.coefficients[model] = Random(columns, 0.7 / std::sqrt(columns));
    }
    return jobs_.emplace_back(job);
  }

  // Every third quad, so that lanes and replicates differ.
  void Resample(pb_scheme scheme, int64_t lanes) {
    const int64_t ranges = pb_divide_up(kRows, PB_RANGE_ROWS);
    quads_.clear();
    for (int64_t quad = 0; quad < lanes / PB_QUAD; quad++)
      quads_.push_back(kFirstReplicate / PB_QUAD + 3 * quad % (kWindow / PB_QUAD));
    draws_.resize(kWindow * ranges);
    for (int64_t i = 0; i < kWindow; i++)
      pb_split_draws(kSeed, kRows, kFirstReplicate + i, 0, ranges, &draws_[i * ranges]);
    pass_.resampling = {scheme,        kSeed,           kRows,   lanes, quads_.data(),
                        draws_.data(), kFirstReplicate, kWindow, 0,     ranges};
  }

  Column Weights(int64_t lane) const {
    if (lane == PB_FULL_SAMPLE) return draw_.Make([](size_t) { return 1; });
    return ReplicateWeights(pass_.resampling.scheme, kSeed, kRows,
                            pb_lane_replicate(&pass_.resampling, lane));
  }

  // One block to a batch. The totals start as rubbish.
  void Run(pb_pass_kind kind) {
    pass_.kind = kind;
    pass_.jobs = jobs_.data();
    pass_.job_count = static_cast<int64_t>(jobs_.size());
    for (pb_job &job : jobs_) {
      for (double *&totals : job.totals) totals = Random(pb_totals_size(&pass_, &job), 1e9);
    }
    ASSERT_EQ(backend_->begin(device_, &pass_, &error_), PB_OK) << error_.message;
    for (int64_t batch = 0; batch < 2; batch++) {
      const pb_block *const *blocks = nullptr;
      if (!backend_->holds(device_, batch)) {
        ASSERT_EQ(pb_store_get(store_, batch, 1, &blocks, &error_), PB_OK);
      }
      ASSERT_EQ(backend_->add(device_, batch, blocks, 1, &error_), PB_OK) << error_.message;
    }
    ASSERT_EQ(backend_->finish(device_, &error_), PB_OK) << error_.message;
  }

  // Calls `add(row, z, predictors, totals)` for each of the job's rows, and compares the sums.
  template <typename Add>
  void Expect(const pb_job &job, int64_t lane, double tolerance, Add add) const {
    const pb_layout layout = pb_job_layout(&pass_, &job);
    Column expected[PB_ARMS] = {Column(layout.size), Column(layout.size)};
    for (size_t row = 0; row < kRows; row++) {
      if (!Uses(job, row)) continue;
      const Column z[PB_USES] = {Z(0, row), Z(1, row), Z(2, row)};
      double predictors[PB_USES];
      for (int use = 0; use < PB_USES; use++)
        predictors[use] = Dot(z[use], job.coefficients[pb_model_of(use, Arm(row))]);
      add(row, z, predictors, expected[Arm(row)]);
    }
    for (int arm = 0; arm < PB_ARMS; arm++) {
      for (int64_t i = 0; i < layout.size; i++) {
        if (std::isinf(expected[arm][i])) continue;  // marked as not part of the contract
        const double got = pb_pass_is_float(&pass_)
                               ? job.totals[arm][pb_lane_index(lane, layout.size) + i * PB_LANES]
                               : job.totals[arm][i];
        const double slack = pb_pass_is_float(&pass_) ? 0 : tolerance * std::abs(expected[arm][i]);
        ASSERT_NEAR(got, expected[arm][i], tolerance + slack)
            << "outcome " << job.outcome << " arm " << arm << " lane " << lane << " total " << i;
      }
    }
  }

  void ExpectFit(const pb_job &job) const {
    const pb_layout layout = pb_job_layout(&pass_, &job);
    const Column weights = Weights(job.lane);
    const bool binary = job.family == PB_BINOMIAL;
    Expect(job, 0, 1e-9,
           [&](size_t row, const Column *z, const double *predictors, Column &totals) {
             const double w = weights[row];
             const double y = outcomes_[job.outcome][row];
             const PlainRow at(binary, Arm(row), y, predictors);
             for (int term = 0; term < PB_TERMS; term++) totals[term] += w * at.terms[term];
             totals[PB_FIT_LOSS] += w * std::log(at.inverse);
             totals[PB_FIT_LOSS + 1] += w * (binary ? -std::log(y == 1 ? at.own : 1 - at.own)
                                                    : (y - at.own) * (y - at.own) / 2);
             totals[PB_FIT_INVERSE_SQUARED] += w * at.inverse * at.inverse;
             const double curvature[PB_USES] = {at.score * (1 - at.score),
                                                binary ? at.own * (1 - at.own) : 1,
                                                binary ? at.other * (1 - at.other) : 1};
             const double slope = (Arm(row) == 1 ? -1 : 1) * at.inverse * at.inverse * curvature[0];
             const Column values[PB_USES] = {
                 {at.residual[0], slope, slope * y, slope * at.residual[1]},
                 {at.residual[1], curvature[1], -curvature[1] * at.inverse},
                 {curvature[2]}};
             for (int use = 0; use < PB_USES; use++) {
               const size_t columns = z[use].size();
               for (size_t i = 0; i < values[use].size() * columns; i++)
                 totals[layout.products[use] + i] +=
                     w * values[use][i / columns] * z[use][i % columns];
               for (size_t i = 0; use < 2 && job.fits[use] && i < columns * columns; i++) {
                 totals[layout.hessians[use] + i] +=
                     i / columns > i % columns
                         ? INFINITY
                         : w * curvature[use] * z[use][i / columns] * z[use][i % columns];
               }
             }
           });
  }

  void ExpectLane(const pb_job &job, const pb_job &leader, int64_t lane) const {
    const pb_layout layout = pb_job_layout(&pass_, &job);
    const Column weights = Weights(lane);
    const bool moves = pass_.kind == PB_PASS_REFITS;
    const double tolerance = (pass_.allow_tf32 ? 5e-3 : 2e-4) * std::sqrt(kRows);
    Expect(
        job, lane, tolerance, [&](size_t row, const Column *z, double *predictors, Column &totals) {
          const int arm = Arm(row);
          const auto convert = [&](double value, int of) {
            return (value - job.units.centre[of]) * job.units.scale;
          };
          const double y = convert(outcomes_[job.outcome][row], arm);
          predictors[PB_OWN] = convert(predictors[PB_OWN], arm);
          predictors[PB_OTHER] = convert(predictors[PB_OTHER], 1 - arm);
          const PlainRow anchor(job.family == PB_BINOMIAL, arm, y, predictors);
          for (int use = 0; moves && use < PB_USES; use++) {
            const float *offsets = (use == PB_SCORE ? leader : job).offsets[pb_model_of(use, arm)];
            const auto columns = static_cast<int64_t>(z[use].size());
            for (int64_t j = 0; offsets && j < columns; j++)
              predictors[use] += z[use][j] * offsets[pb_lane_index(lane, columns) + j * PB_LANES];
          }
          const PlainRow at(job.family == PB_BINOMIAL, arm, y, predictors);
          for (int term = 0; moves && term < PB_TERMS; term++)
            totals[term] += weights[row] * at.terms[term];
          for (int use = 0; use < 2; use++) {
            for (size_t j = 0; job.fits[use] && j < z[use].size(); j++) {
              totals[layout.products[use] + j] +=
                  z[use][j] * (weights[row] * at.residual[use] - anchor.residual[use]);
            }
          }
        });
  }

  void AddOffsets(pb_job &job) {
    for (int model = 0; model < PB_JOB_MODELS; model++) {
      if (!job.fits[pb_use_of(model)]) continue;
      const int64_t columns = pb_use_columns(&pass_, pb_use_of(model));
      std::vector<float> &offsets = offsets_.emplace_back(columns * pass_.resampling.lanes);
      for (float &offset : offsets)
        offset = static_cast<float>(std::round(100 * draw_.Normal()) / 4096);  // exact in TF32
      job.offsets[model] = offsets.data();
    }
  }

  // Both float passes, for a shared propensity model and then one that is not refitted.
  void CheckReplicates(pb_scheme scheme, int64_t lanes, bool tf32, int64_t outcomes) {
    Resample(scheme, lanes);
    pass_.allow_tf32 = tf32;
    jobs_.clear();
    for (int64_t outcome = 0; outcome < outcomes; outcome++)
      AddJob(outcome).fits[PB_SCORE] = outcome == 0;
    if (outcomes > 1) {
      jobs_[1].shares_propensity = true;
      jobs_[1].coefficients[PB_PROPENSITY_MODEL] = jobs_[0].coefficients[PB_PROPENSITY_MODEL];
      jobs_[1].units = {{2.5, 3.25}, 0.5};
    }
    for (const pb_pass_kind kind : {PB_PASS_SCORES, PB_PASS_REFITS}) {
      Run(kind);
      for (const pb_job &job : jobs_) {
        for (const int64_t lane : {int64_t{0}, int64_t{23}, lanes - 2})
          ExpectLane(job, job.shares_propensity ? jobs_[0] : job, lane);
      }
      for (pb_job &job : jobs_) AddOffsets(job);
    }
  }

  const pb_backend *backend_ = nullptr;
  pb_device *device_ = nullptr;
  pb_error error_ = {""};
  Scratch scratch_;
  Generator draw_{kRows, 5};
  Cohort cohort_;
  reference::Cohort plain_;
  std::vector<Column> outcomes_;
  Options options_{nullptr, pb_options_free};
  pb_table *table_ = nullptr;
  pb_design *design_ = nullptr;
  pb_store *store_ = nullptr;
  pb_pass pass_ = {};
  pb_basis bases_[PB_USES] = {};
  int32_t replaced_[PB_USES][2] = {};
  std::vector<pb_job> jobs_;
  std::vector<Column> numbers_;
  std::vector<std::vector<float>> offsets_;
  std::vector<uint32_t> quads_;
  std::vector<uint16_t> draws_;
};

TEST_P(Contract, FitPassSumsEveryOutcomeUnderAnyWeights) {
  Load(3, true);
  AddJob(0);
  AddJob(1).fits[PB_SCORE] = false;
  AddJob(2).lane = 70;
  for (const pb_scheme scheme : {PB_EXPONENTIAL, PB_POISSON, PB_MULTINOMIAL}) {
    Resample(scheme, 128);
    Run(PB_PASS_FIT);
    for (const pb_job &job : jobs_) ExpectFit(job);
  }
}

TEST_P(Contract, InfluencePassSumsMomentsAndCountsScores) {
  Load(3, true);
  pb_job &job = AddJob(2);
  job.effects = kEffects;
  for (const double *&slopes : job.slopes) slopes = Random(int64_t{kEffects} * PB_TERMS, 1);
  for (int model = 0; model < PB_JOB_MODELS; model++)
    job.directions[model] = Random(kEffects * pb_use_columns(&pass_, pb_use_of(model)), 1);
  Run(PB_PASS_INFLUENCE);
  Expect(job, 0, 1e-9, [&](size_t row, const Column *z, const double *predictors, Column &totals) {
    const PlainRow at(true, Arm(row), outcomes_[2][row], predictors);
    totals[0] = totals[1] = INFINITY;
    for (size_t k = 0; k < kEffects; k++) {
      double influence = Dot(at.terms, job.slopes[Arm(row)] + k * PB_TERMS);
      for (int use = 0; use < 2; use++)
        influence += at.residual[use] *
                     Dot(z[use], job.directions[pb_model_of(use, Arm(row))] + k * z[use].size());
      totals[2 + 2 * k] += std::pow(influence, 2);
      totals[3 + 2 * k] += std::pow(influence, 3);
    }
    totals[2 + 2 * kEffects + static_cast<size_t>(std::floor(256 * predictors[0]) + 4096)]++;
  });
  for (int use = 0; use < 2; use++) {
    double expected = 0;
    for (size_t row = 0; row < kRows; row++) {
      const Column z = Z(use, row);
      if (row != 5)
        expected += std::pow(Dot(z, z.data()) * 0.5 / static_cast<double>(z.size()), 32);
    }
    EXPECT_NEAR((job.totals[0][use] + job.totals[1][use]) / expected, 1, 1e-9);
  }
}

TEST_P(Contract, FloatPassesServeEveryScheme) {
  Load(6, false);
  CheckReplicates(PB_POISSON, 64, true, 3);
  CheckReplicates(PB_EXPONENTIAL, 64, false, 1);
  CheckReplicates(PB_MULTINOMIAL, 192, true, 1);
}

TEST_P(Contract, FloatPassesServeThreeDesigns) {
  Load(4, true);
  CheckReplicates(PB_EXPONENTIAL, 64, true, 3);
}

TEST_P(Contract, FloatPassesServeManyColumns) {
  Load(70, false);
  CheckReplicates(PB_EXPONENTIAL, 64, true, 1);
}

TEST_P(Contract, PassesRepeatToTheBit) {
  Load(3, false);
  Resample(PB_POISSON, 64);
  pass_.allow_tf32 = true;
  AddOffsets(AddJob(0));
  for (const pb_pass_kind kind : {PB_PASS_FIT, PB_PASS_REFITS}) {
    Run(kind);
    const Column first(jobs_[0].totals[1],
                       jobs_[0].totals[1] + pb_totals_size(&pass_, jobs_.data()));
    Run(kind);
    EXPECT_EQ(first, Column(jobs_[0].totals[1], jobs_[0].totals[1] + first.size()));
  }
}

INSTANTIATE_TEST_SUITE_P(
    Backends, Contract,
    testing::Values(Target{"CpuBest", Target::CPU}, Target{"CpuSecond", Target::CPU, 1},
                    Target{"CpuBaseline", Target::CPU, 2},
                    Target{"EmulatorFused", Target::EMULATOR},
                    Target{"EmulatorFusedReversed", Target::EMULATOR, 0, true},
                    Target{"EmulatorProducts", Target::EMULATOR, 1},
                    Target{"EmulatorTuringReversed", Target::EMULATOR, 0, true, 7},
                    Target{"GpuFused", Target::GPU}, Target{"GpuProducts", Target::GPU, 1}),
    testing::PrintToStringParamName());

}  // namespace
