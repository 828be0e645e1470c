// Cross-fitting and cate with the CUDA back end.
#include <gmock/gmock.h>

#include "tests/engine/cohorts.h"

extern "C" {
#include "host/result/learning.h"
}

namespace {

const Target kCateDevice = {"Emulator", Target::EMULATOR};

// The upper limits of the rows' effects, and then the test's slope, which rests on the folds' fits.
Column CateNumbers(const Cohort &cohort, const Target &target) {
  const Scratch scratch;
  const std::string path = scratch.Path("cohort.h5");
  cohort.Write(path);
  const Options options = MakeOptions({{"treatment", "t"},
                                       {"outcome", "y"},
                                       {"covariates", cohort.Formula()},
                                       {"replicates", "32"},
                                       {"folds", "2"},
                                       {"device", target.kind == Target::CPU ? "cpu" : "cuda"}});
  options->is_cate = true;
  pb_result *result = nullptr;
  pb_error error = {""};
  pb_estimate_with({path.c_str(), nullptr}, options.get(), BackendFor(target), &result, &error);
  EXPECT_STREQ(error.message, "");
  if (result == nullptr) return {NAN};
  const pb_individuals &all = *result->individuals;
  Column numbers(all.columns[PB_CATE_UPPER], all.columns[PB_CATE_UPPER] + all.rows);
  numbers.push_back(all.variation.slope);
  pb_result_free(result);
  return numbers;
}

TEST(CateOnADevice, RegressionsGiveTheProcessorsAnswers) {
  const Cohort cohort = MakeCohort({400, 2});
  EXPECT_THAT(
      CateNumbers(cohort, kCateDevice),
      testing::Pointwise(testing::DoubleNear(1e-3), CateNumbers(cohort, {"Cpu", Target::CPU})));
}

TEST(CateOnADevice, ALearnersPredictionsReachTheEstimates) {
  const Cohort cohort = MakeCohort({100, 2, {}, false});
  const Settings settings = {
      {"learner", "gp"}, {"folds", "2"}, {"replicates", "0"}, {"estimator", "aipw"}};
  EXPECT_TRUE(
      SameEstimates(Estimate(cohort, settings, kCateDevice), Estimate(cohort, settings), 0.02));
}

}  // namespace
