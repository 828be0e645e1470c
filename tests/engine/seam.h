// A small cohort on one back end, and passes over it at random coefficients.
#ifndef PB_TESTS_ENGINE_SEAM_H
#define PB_TESTS_ENGINE_SEAM_H

#include <emulator.h>
#include <gtest/gtest.h>

#include "tests/engine/plain_row.h"

inline double Dot(const Column &a, const double *b) {
  return std::inner_product(a.begin(), a.end(), b, 0.0);
}

// A row as the design gives it, before any packing.
struct TableRow {
  int cell;
  int64_t place;  // in its block
  pb_unit unit;
  double weight;  // of one copy
  double time;
  double score_offsets[2];  // under a logit or probit, and under the identity
  Column responses;
  std::vector<Column> z;  // by matrix
};

class Seam : public testing::TestWithParam<Target> {
 protected:
  static constexpr size_t kRows = PB_BLOCK_ROWS + 300;  // two blocks, and a short last range
  static constexpr int64_t kFirstReplicate = 70016;     // past 16 bits
  static constexpr int64_t kWindow = 256;

  void SetUp() override {
    backend_ = BackendFor(GetParam());
    if (backend_ == nullptr) GTEST_SKIP() << "no GPU";
    const pb_backend_request request = {0, 2, 0, GetParam().variant};
    ASSERT_EQ(backend_->open(&request, &device_, &error_), PB_OK) << error_.message;
  }

  void TearDown() override {
    if (device_ != nullptr) backend_->close(device_);
    pb_cohort_close(&cohort_);
    pb_design_close(design_);
    pb_table_close(table_);
    pb_arena_free(&arena_);
    EXPECT_EQ(emulator::live_objects(), 0);
  }

  // The outcomes y and cost are complete, and `gaps` is y with some missing. Row 5 is dropped.
  void Load(size_t normal_columns, Settings settings) {
    Cohort made = MakeCohort({kRows, normal_columns, {0.02, 0.1, 0.6}});
    made.x[0][5] = NAN;
    const auto whole = [&](double count) {
      return draw_.Make([&](size_t) { return std::floor(count * draw_.Uniform()); });
    };
    made.extra = {{"cost", draw_.Make([&](size_t) { return 3 + draw_.Normal(); })},
                  {"gaps", draw_.Make([&](size_t i) { return i % 7 == 0 ? NAN : made.y[i]; })},
                  {"share", draw_.Make([&](size_t) { return 0.2 + 0.6 * draw_.Uniform(); })},
                  {"copies", draw_.Make([](size_t i) { return i % 500 == 0 ? 70 : 1 + i % 3; })},
                  {"dose", whole(3)},
                  {"visits", whole(4)},
                  {"site", whole(700)}};
    made.Write(scratch_.Path("c.h5"));
    settings.insert({{"treatment", "t"},
                     {"outcome", "y,cost,gaps"},
                     {"covariates", made.Formula()},
                     {"device", "cpu"},
                     {"seed", "20015998343868"}});
    options_ = MakeOptions(settings);
    pb_options_resolve(options_.get());
    ASSERT_EQ(
        pb_table_open({scratch_.Path("c.h5").c_str(), nullptr}, options_.get(), &table_, &error_),
        PB_OK);
    ASSERT_EQ(pb_design_open(table_, options_.get(), &design_, &error_), PB_OK) << error_.message;
    const pb_budget budget = {1, 1, 1 << 30, 0, 0, 0};
    ASSERT_EQ(pb_cohort_open(&cohort_, design_, options_.get(), &budget, nullptr, &error_), PB_OK)
        << error_.message;
    pass_ = pb_cohort_pass(&cohort_, PB_PASS_FIT, bases_);
    for (int matrix = 0; matrix < pass_.matrix_count; matrix++) MakeBasis(matrix);
    for (int64_t block = 0; block < 2; block++) ReadBlock(block);
  }

  double *Random(int64_t count, double scale) {
    double *values = PB_NEW(&arena_, double, count);
    std::generate_n(values, count, [&] { return scale * draw_.Normal(); });
    return values;
  }

  int64_t ModelSize(const pb_job &job, int model) const {
    return pb_parts(&job.recipe, pb_stage_of(model)) * pb_stage_columns(&pass_, pb_stage_of(model));
  }

  bool Fits(const pb_job &job, int model) const {
    return job.fits[pb_stage_of(model)] && model < PB_OUTCOME_STAGE + pass_.arms;
  }

  // With the options' recipe, and every stage fitted.
  pb_job &AddJob(int64_t response, int group = 0) {
    const pb_outcome &outcome = design_->outcomes[response];
    const bool is_linear = pass_.has_field[PB_FIELD_INSTRUMENT];
    pb_job job = {};
    job.recipe = {pass_.arms,          is_linear ? PB_IDENTITY : options_->link,
                  options_->estimand,  outcome.family,
                  outcome.is_censored, pb_options_choose(options_.get(), PB_IPWRA),
                  options_->trim,      options_->clip};
    job.group = group;
    job.response = response;
    job.mask = outcome.is_censored ? int64_t{PB_NO_OUTCOME} : response;
    job.lane = PB_FULL_SAMPLE;
    job.units.scale = 1;
    for (int stage = 0; stage < PB_STAGES; stage++)
      job.fits[stage] =
          pb_has_stage(&job.recipe, stage) && (stage > PB_SCORE_STAGE || !options_->propensity);
    for (int model = 0; model < PB_JOB_MODELS; model++) {
      const int64_t size = ModelSize(job, model);
      if (Fits(job, model)) job.coefficients[model] = Random(size, 0.6 / std::sqrt(size));
    }
    return jobs_.emplace_back(job);
  }

  // Every third quad, so that lanes and replicates differ.
  void Resample(pb_scheme scheme, int64_t lanes) {
    options_->resample = scheme;
    pb_sampler sampler;
    ASSERT_EQ(pb_sampler_open(&cohort_, &arena_, &sampler, &error_), PB_OK);
    pass_.resampling = pb_draw_replicates(&sampler, kFirstReplicate, kWindow, 1, &arena_);
    auto *quads = PB_NEW(&arena_, uint32_t, lanes / PB_QUAD);
    for (int64_t quad = 0; quad < lanes / PB_QUAD; quad++)
      quads[quad] = kFirstReplicate / PB_QUAD + 3 * quad % (kWindow / PB_QUAD);
    pass_.resampling.quads = quads;
    pass_.resampling.lanes = lanes;
  }

  // Each row's copies.
  Column Draws(int64_t lane) const {
    std::vector<pb_unit> units;
    Column draws;
    for (const TableRow &row : rows_) {
      units.push_back(row.unit);
      draws.push_back(row.unit.copies);
    }
    if (lane == PB_FULL_SAMPLE) return draws;
    const auto weigher = std::make_unique<pb_weigher>();
    pb_weigher_start(weigher.get(), &pass_.resampling, lane / PB_LANES);
    pb_weigh_lane(weigher.get(), lane % PB_LANES, units.data(), static_cast<int64_t>(units.size()),
                  draws.data());
    return draws;
  }

  // One block to a batch. The totals start as rubbish.
  void Run(pb_pass_kind kind) {
    pass_.kind = kind;
    pass_.jobs = jobs_.data();
    pass_.job_count = static_cast<int64_t>(jobs_.size());
    pass_.value_count = PB_LENGTHS;
    for (pb_job &job : jobs_) {
      job.layout = pb_job_layout(&pass_, &job);
      job.totals = Random(pass_.arms * pb_totals_size(&pass_, &job), 1e9);
      job.first_value = pass_.value_count;
      pass_.value_count += PB_ROW_INFLUENCE + job.means;
    }
    Column values(pass_.value_count * PB_BLOCK_ROWS);
    pass_.row_values = values.data();
    ASSERT_EQ(backend_->begin(device_, &pass_, &error_), PB_OK) << error_.message;
    for (int64_t batch = 0; batch < 2; batch++) {
      const pb_block *const *blocks = nullptr;
      if (!backend_->holds(device_, batch)) {
        ASSERT_EQ(pb_store_get(cohort_.store, batch, 1, &blocks, &error_), PB_OK);
      }
      ASSERT_EQ(backend_->add(device_, batch, blocks, 1, &error_), PB_OK) << error_.message;
      row_values_[batch] = values;
    }
    ASSERT_EQ(backend_->finish(device_, &error_), PB_OK) << error_.message;
  }

  double RowValue(size_t row, int64_t value) const {
    return row_values_[row >= second_block_ ? 1 : 0][value * PB_BLOCK_ROWS + rows_[row].place];
  }

  const pb_backend *backend_ = nullptr;
  pb_device *device_ = nullptr;
  pb_error error_ = {""};
  pb_arena arena_ = {};
  Generator draw_{kRows, 5};
  Options options_{nullptr, pb_options_free};
  pb_design *design_ = nullptr;
  pb_pass pass_ = {};
  pb_basis bases_[PB_USES] = {};
  std::vector<pb_job> jobs_;
  std::vector<TableRow> rows_;  // those used

 private:
  // Replaces a dense column and a sparse one.
  void MakeBasis(int matrix) {
    const int64_t columns = design_->matrices[matrix].column_count;
    auto *replaced = PB_NEW(&arena_, int32_t, 2);
    replaced[0] = 2;
    replaced[1] = static_cast<int32_t>(columns - 3);
    pb_basis &basis = bases_[matrix] = {};
    basis.columns = columns;
    basis.replaced_count = 2;
    basis.replaced = replaced;
    basis.transform = Random(2 * columns, 0.2);
    basis.inverse_squares = Random(columns, 1);
    for (int64_t j = 0; j < 2 * columns; j++)
      basis.transform[j] *= j % columns <= replaced[j / columns] ? 1 : 0;
  }

  TableRow ReadRow(const pb_design_rows &from, int64_t i) const {
    const auto field = [&](pb_row_field name, double otherwise) {
      return from.fields[name] != nullptr ? from.fields[name][i] : otherwise;
    };
    const double frequency = field(PB_FIELD_FREQUENCY, 1);
    const double copies = pass_.has_field[PB_FIELD_CLUSTER] ? 1 : frequency;
    TableRow row = {from.cell[i],
                    0,
                    {std::llround(field(PB_FIELD_CLUSTER, static_cast<double>(from.first_row + i))),
                     static_cast<float>(copies)},
                    field(PB_FIELD_WEIGHT, 1) * frequency / copies,
                    field(PB_FIELD_TIME, 1),
                    {field(PB_FIELD_SCORE, 0), -field(PB_FIELD_INSTRUMENT, 0)},
                    {},
                    {}};
    for (int64_t k = 0; k < design_->response_count; k++)
      row.responses.push_back(from.outcomes[k][i]);
    for (int matrix = 0; matrix < pass_.matrix_count; matrix++) {
      const pb_basis &basis = bases_[matrix];
      Column x(basis.columns);
      for (int64_t j = 0; j < basis.columns; j++) x[j] = from.columns[matrix][j][i];
      Column &z = row.z.emplace_back(x);
      for (int k = 0; k < 2; k++)
        z[basis.replaced[k]] = Dot(x, basis.transform + k * basis.columns);
    }
    return row;
  }

  void ReadBlock(int64_t block) {
    second_block_ = rows_.size();
    pb_evaluator *evaluator = pb_evaluator_new(design_);
    pb_design_rows from = {};
    const int64_t first = block * PB_BLOCK_ROWS;
    EXPECT_EQ(
        pb_design_prepare(design_, first, pb_min(PB_BLOCK_ROWS, design_->rows - first), &error_),
        PB_OK);
    EXPECT_EQ(pb_design_evaluate(evaluator, block, false, &from, &error_), PB_OK);
    int64_t place = 0;
    for (int cell = 0; cell < pb_cell_count(design_); cell++) {
      for (int64_t i = 0; i < from.count; i++) {
        if (from.cell[i] == cell) rows_.emplace_back(ReadRow(from, i)).place = place++;
      }
    }
    pb_evaluator_free(evaluator);
  }

  Scratch scratch_;
  pb_table *table_ = nullptr;
  pb_cohort cohort_ = {};
  size_t second_block_ = 0;  // its first row
  Column row_values_[2];
};

#endif
