#include "tests/engine/cohorts.h"

#include <emulator.h>
#include <gtest/gtest.h>
#include <hdf5.h>

#include <algorithm>

namespace {

// A fault that one test injects must not reach the next, in whatever order they are run.
class FreshEmulator : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo & /*test*/) override { emulator::reset(); }
};

[[maybe_unused]] const bool kIsListening = [] {
  testing::UnitTest::GetInstance()->listeners().Append(new FreshEmulator);
  return true;
}();

}  // namespace

const Column &Cohort::Named(const std::string &name) const {
  if (name == "t") return t;
  return name == "y" ? y : extra.at(name);
}

Cohort Cohort::Rows(const std::vector<size_t> &rows) const {
  const auto pick = [&](const Column &column) {
    return Generator(rows.size(), 1).Make([&](size_t i) { return column[rows[i]]; });
  };
  Cohort picked = {pick(t), pick(y), {}, {}};
  for (const Column &column : x) picked.x.push_back(pick(column));
  for (const auto &[name, column] : extra) picked.extra[name] = pick(column);
  return picked;
}

bool Cohort::binary() const {
  return std::all_of(y.begin(), y.end(),
                     [](double v) { return v == 0 || v == 1 || std::isnan(v); });
}

std::string Cohort::Formula() const {
  std::string formula = "1";
  for (size_t j = 1; j <= x.size(); j++) formula += " + x" + std::to_string(j);
  return formula;
}

void Cohort::Write(const std::string &path) const {
  const hid_t file = H5Fcreate(path.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
  const hsize_t length = rows();
  const hid_t space = H5Screate_simple(1, &length, nullptr);
  const auto write = [&](const std::string &name, const Column &column) {
    const hid_t set = H5Dcreate2(file, name.c_str(), H5T_NATIVE_DOUBLE, space, H5P_DEFAULT,
                                 H5P_DEFAULT, H5P_DEFAULT);
    EXPECT_GE(H5Dwrite(set, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, column.data()), 0);
    H5Dclose(set);
  };
  write("t", t);
  write("y", y);
  for (size_t j = 0; j < x.size(); j++) write("x" + std::to_string(j + 1), x[j]);
  for (const auto &[name, column] : extra) write(name, column);
  H5Sclose(space);
  H5Fclose(file);
}

reference::Cohort Cohort::ForReference(bool pooled, int arms) const {
  reference::Cohort cohort;
  cohort.arms = arms;
  cohort.treatment = t;
  cohort.outcome = y;
  cohort.binomial = binary();
  for (size_t i = 0; i < rows(); i++) {
    cohort.propensity_design.push_back(1);
    for (const Column &column : x) cohort.propensity_design.push_back(column[i]);
    for (int arm = 0; pooled && arm < arms; arm++) {
      Column &design = cohort.pooled_design[arm];
      design.push_back(1);
      for (int level = 1; level < arms; level++) design.push_back(arm == level);
      for (const Column &column : x) design.push_back(column[i]);
      for (int level = 1; level < arms; level++) design.push_back((arm == level) * x[0][i]);
    }
  }
  if (!pooled) cohort.outcome_design = cohort.propensity_design;
  return cohort;
}

Column Generator::Make(const std::function<double(size_t)> &cell) const {
  Column column(rows_);
  for (size_t i = 0; i < rows_; i++) column[i] = cell(i);
  return column;
}

Cohort MakeCohort(const Shape &shape) {
  Generator draw(shape.rows, shape.seed);
  Cohort cohort;
  Column risk(shape.rows);
  const auto add = [&](const Column &column, double effect) {
    for (size_t i = 0; i < shape.rows; i++) risk[i] += effect * column[i];
    cohort.x.push_back(column);
  };
  for (size_t j = 0; j < shape.normal_columns; j++) {
    add(draw.Make([&](size_t) { return draw.Normal(); }), 0.8 / std::sqrt(shape.normal_columns));
  }
  for (const double prevalence : shape.flags) {
    add(draw.Make([&](size_t) { return draw.Chance(prevalence); }), 0.4 * draw.Normal());
  }
  cohort.t =
      draw.Make([&](size_t i) { return draw.Logistic(shape.treatment_log_odds + 0.8 * risk[i]); });
  cohort.y = draw.Make([&](size_t i) {
    const double mean = risk[i] + 0.3 * cohort.t[i];
    return shape.binary ? draw.Logistic(shape.event_log_odds + mean)
                        : mean + shape.noise * draw.Normal();
  });
  return cohort;
}

const pb_backend *BackendFor(const Target &target) {
  if (target.kind == Target::CPU) return pb_cpu_backend();
  if (target.kind == Target::EMULATOR) {
    emulator::settings.reverse_order = target.reverse_order;
    emulator::settings.major = target.major;
    return pb_cuda_backend_3();
  }
  const pb_backend *backend = nullptr;
  pb_error error;
  if (pb_load_cuda(&backend, &error) == PB_OK && backend->describe(0, &error) == PB_OK)
    return backend;
  if (std::getenv("PARIBUS_REQUIRE_GPU") != nullptr) ADD_FAILURE() << error.message;
  return nullptr;
}

Options MakeOptions(const Settings &settings) {
  Options options(pb_options_new(), pb_options_free);
  for (const auto &[name, value] : settings) {
    pb_error error;
    if (pb_options_set(options.get(), name.c_str(), value.c_str(), &error) != PB_OK)
      throw std::invalid_argument(error.message);
  }
  return options;
}

const pb_effect &Outcome::Effect(const std::string &estimator, const std::string &scale) const {
  for (int64_t i = 0; result && i < result->effect_count; i++) {
    if (result->effects[i].estimator == estimator && result->effects[i].scale == scale)
      return result->effects[i];
  }
  throw std::out_of_range("no " + estimator + " " + scale + ": " + message);
}

Column Outcome::Replicates() const {
  if (!result) throw std::runtime_error(message);
  return {result->replicates,
          result->replicates + result->bootstrap.replicates * result->effect_count};
}

Column Outcome::Weights(int64_t replicate) const {
  if (!result || !result->row_weights) throw std::runtime_error("no weights: " + message);
  Column weights(pb_round_up(static_cast<int64_t>(rows), PB_BLOCK_ROWS));
  for (int64_t block = 0; block * PB_BLOCK_ROWS < static_cast<int64_t>(rows); block++) {
    pb_row_weights_get(result->row_weights, replicate, block, &weights[block * PB_BLOCK_ROWS]);
  }
  weights.resize(rows);
  return weights;
}

Outcome Estimate(const Cohort &cohort, Settings settings, const Target &target) {
  const Scratch scratch;
  cohort.Write(scratch.Path("cohort.h5"));
  settings.insert({{"treatment", "t"},
                   {"outcome", "y"},
                   {"covariates", cohort.Formula()},
                   {"estimator", "crude,ipw,ipw-ht,gformula,aipw,aipw-ht"},
                   {"replicates", "64"},
                   {"device", target.kind == Target::CPU ? "cpu" : "cuda"}});
  pb_result *result = nullptr;
  pb_error error = {""};
  const pb_status status =
      pb_estimate_with({scratch.Path("cohort.h5").c_str(), nullptr}, MakeOptions(settings).get(),
                       BackendFor(target), &result, &error);
  return {status, status == PB_OK ? "" : error.message, {result, pb_result_free}, cohort.rows()};
}

Column ReplicateWeights(pb_scheme scheme, uint64_t seed, size_t rows, int64_t replicate) {
  const auto count = static_cast<int64_t>(rows);
  Column weights(pb_round_up(count, PB_BLOCK_ROWS));
  for (int64_t block = 0; block * PB_BLOCK_ROWS < count; block++) {
    pb_block_weights(scheme, seed, count, replicate, block, &weights[block * PB_BLOCK_ROWS]);
  }
  weights.resize(rows);
  return weights;
}

testing::AssertionResult SameEstimates(const Outcome &run, const Outcome &other, double tolerance) {
  if (!run.result || !other.result)
    return testing::AssertionFailure() << run.message << other.message;
  if (run.result->effect_count != other.result->effect_count)
    return testing::AssertionFailure() << "the numbers of effects differ";
  for (int64_t k = 0; k < run.result->effect_count; k++) {
    const pb_effect &a = run.result->effects[k], &b = other.result->effects[k];
    const double bound = tolerance * b.se_sandwich;
    if (std::abs(a.estimate - b.estimate) <= bound &&
        std::abs(a.se_sandwich - b.se_sandwich) <= 100 * bound)
      continue;
    return testing::AssertionFailure()
           << a.outcome << " " << a.estimator << " " << a.scale << ": " << a.estimate << " ("
           << a.se_sandwich << ") against " << b.estimate << " (" << b.se_sandwich << ")";
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult SameBits(const Outcome &run, const Outcome &other) {
  testing::AssertionResult same = SameEstimates(run, other, 0);
  if (!same || run.Replicates() == other.Replicates()) return same;
  return testing::AssertionFailure() << "the replicates differ";
}
