// The reports, on a result that is filled by hand.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <cmath>
#include <csignal>
#include <vector>

#include "tests/cli/json.h"
#include "tests/cli/matrix.h"
#include "tests/support/scratch.h"

extern "C" {
#include "host/cohort/resampling.h"
#include "host/report/result.h"
}

namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

class Report : public testing::Test {
 protected:
  Report() {
    const std::pair<const char *, const char *> settings[] = {
        {"treatment", "drug"}, {"outcome", "weight"}, {"covariates", "age + sex"},
        {"estimator", "ipw"},  {"replicates", "3"},   {"seed", "42"}};
    for (const auto &[name, value] : settings) pb_options_set(options, name, value, &error);
    result.options = *options;
    result.data = result.data_path = "cohort.csv";
    result.input_hash = "0123";
    result.arm_levels[PB_CONTROL] = "B";
    result.arm_levels[PB_TREATED] = "A";
    result.rows_read = 5000;
    result.rows_used = 4990;
    result.missing_count = 1;
    result.missing = &missing;
    result.outcome_count = result.effect_count = 1;
    result.outcomes = &outcome;
    result.effects = &effect;
    result.replicates = replicates;
    result.bootstrap.replicates = 3;
    result.bootstrap.scheme = PB_POISSON;
    outcome.outcome = {"weight", PB_GAUSSIAN, nullptr, 0};
    outcome.arms[PB_CONTROL] = {3990, 0, 3800.4, {0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4}, 0};
    outcome.arms[PB_TREATED] = {1000, 0, 812.6, {0.06, 0.1, 0.2, 0.25, 0.3, 0.4, 0.5}, 0};
    outcome.model_count = 1;
    SetTerms(3, "age", PB_TERM_FITTED);
  }
  ~Report() override { pb_options_free(options); }

  void SetTerms(int count, const char *name, pb_term_state state) {
    terms.assign(count, name);
    states.assign(count, state);
    coefficients.assign(count, state == PB_TERM_FITTED ? 0.5 : NAN);
    outcome.models[0] = {"propensity",        PB_BINOMIAL,   count, terms.data(),
                         coefficients.data(), states.data(), 0};
  }

  std::string Render(pb_status (*render)(const pb_result *, char **, pb_error *)) {
    char *text = nullptr;
    if (render(&result, &text, &error) != PB_OK) throw std::runtime_error(error.message);
    return std::unique_ptr<char, void (*)(char *)>(text, pb_text_free).get();
  }
  std::string Text() { return Render(pb_result_text); }
  Json Document() { return Json(Render(pb_result_json)); }

  pb_options *options = pb_options_new();
  pb_error error = {};
  pb_missing_count missing = {"age", 10};
  pb_effect effect = {"weight", "ipw",        "ate",   "A",  "B",   "difference",
                      10.0 / 3, 5.25,         1.917,   0.51, 0.487, 2.4,
                      4.3,      "percentile", nullptr, 4990, 0};
  double replicates[3] = {3, NAN, 4};
  std::vector<const char *> terms;
  std::vector<pb_term_state> states;
  std::vector<double> coefficients;
  pb_outcome_report outcome = {};
  pb_result result = {};
};

TEST_F(Report, TextAnswersTheQuestion) {
  const std::string text = Text();
  EXPECT_THAT(text, HasSubstr("drug = A, against B, on weight"));
  EXPECT_THAT(text, HasSubstr("4,990 used of 5,000 read; 10 incomplete (missing: age in 10)"));
  EXPECT_THAT(text, ContainsRegex("ipw +5.250 +1.917 +3.333 +2.400 to 4.300 +0.510 +0.487\n"));
  EXPECT_THAT(text, ContainsRegex("treated +1,000 +813 +0.060 +0.100"));
  EXPECT_THAT(text, HasSubstr("no unmeasured confounding"));
  EXPECT_THAT(text, Not(HasSubstr("Notes")));
}

TEST_F(Report, LineBreaksAndRoundingErrorsDoNotSpoilThePage) {
  result.options.covariates = "age +\n    sex";
  effect.se_sandwich = 1e-17;
  EXPECT_THAT(Text(), HasSubstr("for age + sex\n"));
  EXPECT_THAT(Text(), ContainsRegex("ipw +5.25 +1.92 +3.33 "));
}

TEST_F(Report, JsonKeepsEveryBitAndEverySetting) {
  const Json json = Document();
  EXPECT_EQ(json.Number("format"), 1);
  EXPECT_EQ(json.Number("estimates/0/estimate"), 10.0 / 3);
  EXPECT_EQ(json.Text("input/hash"), "0123");
  EXPECT_EQ(json.Number("outcomes/0/treated/score_percentiles/99"), 0.5);
  EXPECT_EQ(json.Number("bootstrap/weight_stream"), PB_WEIGHT_STREAM_VERSION);
  EXPECT_EQ(json.Size("assumptions"), 3U);
  EXPECT_EQ(json.Number("settings/seed"), 42);
  EXPECT_EQ(json.Number("settings/level"), 0.95);
  EXPECT_EQ(json.Text("settings/estimator"), "ipw");
  EXPECT_EQ(json.Text("settings/outcome-model"), "per-arm");
  EXPECT_TRUE(json.IsNull("settings/threads"));
  EXPECT_THROW(json.At("settings/rows"), std::runtime_error);
}

TEST_F(Report, UndefinedNumbersAreNullWithTheirReason) {
  effect.estimate = effect.lower = effect.upper = effect.se = NAN;
  effect.se_sandwich = INFINITY;
  effect.interval = nullptr;
  effect.reason = "No luck.";
  const Json json = Document();
  EXPECT_TRUE(json.IsNull("estimates/0/estimate") && json.IsNull("estimates/0/se_sandwich"));
  EXPECT_EQ(json.Text("estimates/0/reason"), "No luck.");
  EXPECT_THAT(Text(), ContainsRegex("ipw +5.25 +1.92 +- +- +- +- +\\[1\\]\n\n +\\[1\\] No luck."));
}

TEST_F(Report, NotesAreSharedAndStayShort) {
  SetTerms(500, "flag", PB_TERM_ALIASED);
  outcome.arms[PB_TREATED].effective_rows = 120;
  outcome.arms[PB_CONTROL].rows_without_counterpart = 1;
  result.bootstrap.failed = result.bootstrap.failures[PB_EMPTY_ARM] = 1;
  const Json json = Document();
  const char *const expected[] = {"1 had an empty arm", "for 1 control (", "are worth only 120",
                                  "and 494 more"};
  ASSERT_EQ(json.Size("notes"), std::size(expected));
  for (size_t i = 0; i < std::size(expected); i++) {
    EXPECT_THAT(json.Text("notes/" + std::to_string(i)), HasSubstr(expected[i]));
    EXPECT_THAT(Text(), HasSubstr(json.Text("notes/" + std::to_string(i)).substr(0, 50)));
  }
  EXPECT_EQ(json.Size("outcomes/0/models/0/set_aside"), 500U);
}

TEST_F(Report, ControlsThatNoTreatedRowResemblesArePoorOverlap) {
  outcome.arms[PB_CONTROL].score_percentiles[1] = 0.001;
  EXPECT_THAT(Text(), HasSubstr("Poor overlap: over 5% of the controls"));
}

TEST_F(Report, HostileNamesAndHugeNumbersKeepThePageIntact) {
  const std::string name =
      "\033[2J\r\n\xC2\x9B\xFF\xED\xA0\x80\xE2\x80\xAE<script>" + std::string(300, 'x');
  outcome.outcome.name = effect.outcome = missing.column = result.arm_levels[0] = name.c_str();
  result.data = result.options.covariates = name.c_str();
  SetTerms(9, name.c_str(), PB_TERM_SEPARATED);
  effect.mean_treated = effect.mean_control = effect.estimate = effect.lower = effect.upper =
      -1e300;
  effect.se = effect.se_sandwich = 1e-300;
  effect.reason = "Odd.";
  std::istringstream lines(Text());
  for (std::string line; std::getline(lines, line);) {
    EXPECT_THAT(line, testing::MatchesRegex("[ -~]{0,100}"));
  }
  EXPECT_THAT(Document().Text("input/path"),
              testing::StartsWith("\033[2J\r\n\xC2\x9B????\xE2\x80\xAE<script>"));
}

TEST_F(Report, OtherAlphabetsAreKept) {
  outcome.outcome.name = "poids_é_体重";
  EXPECT_THAT(Text(), HasSubstr("Mean of poids_é_体重\n"));
}

TEST_F(Report, Hdf5HoldsTheReplicatesAndWeights) {
  const Scratch scratch;
  const std::string path = scratch.Path("result.h5");
  constexpr int kSaved = 260;
  result.options.save_weights = kSaved;
  ASSERT_EQ(pb_result_write_hdf5(&result, path.c_str(), &error), PB_OK) << error.message;
  EXPECT_THAT(ReadMatrix(path, "replicates", 3, 1), testing::ElementsAre(3, testing::IsNan(), 4));
  const std::vector<double> saved = ReadMatrix(path, "weights", 5000, kSaved);
  std::vector<double> weights(PB_BLOCK_ROWS);
  for (const int replicate : {0, 255, 259}) {
    for (int row = 0; row < 5000; row++) {
      if (row % PB_BLOCK_ROWS == 0) {
        pb_block_weights(PB_POISSON, 42, 5000, replicate, row / PB_BLOCK_ROWS, weights.data());
      }
      ASSERT_EQ(saved.at(row * kSaved + replicate), weights[row % PB_BLOCK_ROWS]);
    }
  }

  result.options.save_weights = result.bootstrap.replicates = 0;
  result.replicates = nullptr;
  ASSERT_EQ(pb_result_write_hdf5(&result, path.c_str(), &error), PB_OK) << error.message;
  ReadMatrix(path, "replicates", 0, 1);
}

TEST_F(Report, AFullDiskKeepsTheOlderFile) {
  const Scratch scratch;
  const std::string path = scratch.Write("result", "older");
  rlimit before = {};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit tight = {100, before.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &tight);
  const pb_status json = pb_result_write_json(&result, path.c_str(), &error);
  const pb_status hdf5 = pb_result_write_hdf5(&result, path.c_str(), &error);
  setrlimit(RLIMIT_FSIZE, &before);
  EXPECT_EQ(json, PB_NO_RESOURCE);
  EXPECT_EQ(hdf5, PB_NO_RESOURCE);
  EXPECT_EQ(std::filesystem::file_size(path), 5U);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(scratch.Path("")), {}), 1);
}

TEST_F(Report, OutputsAreCheckedUnderAnyName) {
  const Scratch scratch;
  const std::string input = scratch.Write("in.h5", "cohort");
  std::filesystem::create_symlink("in.h5", scratch.Path("alias"));
  const auto check = [&](const char *json, const char *hdf5) -> std::string {
    const pb_status status =
        pb_check_outputs((input + ":/group").c_str(), scratch.Path(json).c_str(),
                         scratch.Path(hdf5).c_str(), &error);
    return status == PB_OK ? "" : error.message;
  };
  EXPECT_EQ(check("a.json", "a.h5"), "");
  EXPECT_THAT(check("a.json", "alias"), HasSubstr("is the input"));
  EXPECT_THAT(check("a", "./a"), HasSubstr("both name"));
  EXPECT_THAT(check("absent/a.json", "a.h5"), HasSubstr("cannot write"));
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(scratch.Path("")), {}), 2);

  result.data_path = input.c_str();
  EXPECT_EQ(pb_result_write_json(&result, input.c_str(), &error), PB_BAD_INPUT);
  EXPECT_EQ(pb_result_write_hdf5(&result, input.c_str(), &error), PB_BAD_INPUT);
}

}  // namespace
