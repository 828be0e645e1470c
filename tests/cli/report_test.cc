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
#include "host/result/result.h"
}

// Stands in for the cohort's weights, with a value that tells where it belongs.
extern "C" void pb_row_weights_get(const pb_row_weights *, int64_t replicate, int64_t block,
                                   double *out) {
  for (int i = 0; i < PB_BLOCK_ROWS; i++) out[i] = 1000.0 * (block * PB_BLOCK_ROWS + i) + replicate;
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
    result.arm_count = 2;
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
    outcome.outcome = {"weight", PB_GAUSSIAN, nullptr, 0, false, false};
    outcome.has_scores = true;
    outcome.models = &model;
    outcome.arms[PB_CONTROL] = {
        3990, 0, 0, 0, 0, 0, 3800.4, {0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4}, 0, 3990};
    outcome.arms[PB_TREATED] = {1000, 0,   0, 0, 0, 0, 812.6, {0.06, 0.1, 0.2, 0.25, 0.3, 0.4, 0.5},
                                0,    1000};
    outcome.model_count = 1;
    SetTerms(3, "age", PB_TERM_FITTED);
  }
  ~Report() override { pb_options_free(options); }

  void SetTerms(int count, const char *name, pb_term_state state) {
    terms.assign(count, name);
    states.assign(count, state);
    coefficients.assign(count, state == PB_TERM_FITTED ? 0.5 : NAN);
    model = {PB_ROLE_PROPENSITY, PB_EVERY_ARM,        "drug",        PB_BINOMIAL, count,
             terms.data(),       coefficients.data(), states.data(), 0,           {}};
  }

  void Set(std::initializer_list<std::pair<const char *, const char *>> settings) {
    for (const auto &[name, value] : settings) {
      ASSERT_EQ(pb_options_set(options, name, value, &error), PB_OK) << error.message;
    }
    result.options = *options;
  }

  // Copies `effect` for each estimator, treated arm and scale.
  void AddRun(std::vector<pb_effect> &list, int scales) const {
    const char *const names[] = {"difference", "ratio", "odds-ratio"};
    for (int e = 0; e < result.options.estimator_count; e++) {
      for (int arm = 1; arm < std::max(2, result.arm_count); arm++) {
        for (int scale = 0; scale < scales; scale++) {
          pb_effect &added = list.emplace_back(effect);
          added.estimator = pb_estimator_names[result.options.estimators[e]];
          added.scale = names[scale];
          if (arm > 1) added.treated = result.arm_levels[arm];
          added.mean_treated += arm - 1;
        }
      }
    }
  }

  // Copies `outcome` and its effects for each subgroup.
  void Expand(int scales, const std::vector<const char *> &subgroups = {nullptr}) {
    for (const char *subgroup : subgroups) {
      outcome.subgroup = effect.subgroup = subgroup;
      reports.push_back(outcome);
      AddRun(effects, scales);
      effect.versus = subgroups[0];
      if (subgroup != subgroups[0]) AddRun(differences, scales);
      effect.versus = nullptr;
    }
    result.outcomes = reports.data();
    result.outcome_count = static_cast<int64_t>(reports.size());
    result.effects = effects.data();
    result.effect_count = static_cast<int64_t>(effects.size());
    result.differences = differences.data();
    result.difference_count = static_cast<int64_t>(differences.size());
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
  pb_missing_count missing = {"age", 10, {7, 3}, false};
  pb_effect effect = {"weight", "ipw", "ate", "A",     "B",     "difference", 10.0 / 3,
                      5.25,     1.917, 0.51,  0.487,   2.4,     4.3,          "percentile",
                      nullptr,  4990,  0,     nullptr, nullptr, 2.1,          4.6,
                      NAN,      NAN,   NAN,   NAN};
  double replicates[3] = {3, NAN, 4};
  std::vector<const char *> terms;
  std::vector<pb_term_state> states;
  std::vector<double> coefficients;
  pb_model_report model = {};
  std::vector<pb_effect> effects;
  std::vector<pb_effect> differences;
  std::vector<pb_outcome_report> reports;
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
  EXPECT_THAT(text, Not(HasSubstr("Simultaneous")));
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

TEST_F(Report, SeveralArmsShowEachMeanAndContrast) {
  Set({{"estimator", "crude,aipw"}, {"estimand", "att"}});
  result.arm_count = 3;
  result.arm_levels[2] = "é\n体重 and a very long name, 20 mg";
  outcome.outcome.family = PB_BINOMIAL;
  outcome.arms[2] = outcome.arms[1];
  outcome.arms[2].effective_rows = 100;
  model.arm = 1;
  Expand(3);
  const std::string text = Text();
  EXPECT_THAT(text, HasSubstr("in those with drug = A (ATT)"));
  EXPECT_THAT(text, ContainsRegex("aipw +B +1.917\n +A +5.250 +3.333 +2.400 to 4.300"));
  EXPECT_THAT(text, HasSubstr("é 体重 and a.. 20 mg  6.250"));
  EXPECT_THAT(text, ContainsRegex("Simultaneous 95%.*aipw +A( +2.100 to 4.600){3}\n"));
  EXPECT_THAT(text, HasSubstr("1,000 rows with drug = é"));
  const Json json = Document();
  EXPECT_EQ(json.Size("outcomes/0/arms"), 3U);
  EXPECT_EQ(json.Text("outcomes/0/arms/1/level"), "A");
  EXPECT_EQ(json.Text("outcomes/0/models/0/arm"), "A");
  EXPECT_EQ(json.Number("estimates/11/upper_simultaneous"), 4.6);
  EXPECT_TRUE(json.IsNull("outcomes/0/treated"));
}

TEST_F(Report, SubgroupsAreFollowedByTheirDifferences) {
  Set({{"by", "site"}});
  SetTerms(5, "site", PB_TERM_ALIASED);
  terms[1] = "factor(site)east";
  terms[2] = "age:sitewest";
  terms[3] = "`site`west";
  terms[4] = "site_size";
  outcome.outcome.family = PB_BINOMIAL;
  Expand(3, {"east", "north", "west"});
  reports[2].arms[PB_TREATED].effective_rows = 100;
  const std::string text = Text();
  EXPECT_THAT(text, HasSubstr("against B, on weight\n"));
  EXPECT_THAT(text, HasSubstr("Risk of weight, where site = north\n"));
  EXPECT_THAT(text, ContainsRegex("site = west, compared with the effect where it is east\n[^\n]+\n"
                                  " +ipw +3.333 +2.400 to 4.300 +2.100 to 4.600"));
  const Json json = Document();
  ASSERT_EQ(json.Size("notes"), 2U);
  EXPECT_THAT(json.Text("notes/0"), testing::EndsWith("collinear: site_size."));
  EXPECT_THAT(json.Text("notes/1"), testing::StartsWith("[site = west] Poor overlap"));
  EXPECT_EQ(json.Text("estimates/3/subgroup"), "north");
  EXPECT_EQ(json.Text("subgroup_differences/5/versus"), "east");
  EXPECT_EQ(pb_result_difference_count(&result), 6);
  EXPECT_STREQ(pb_result_difference(&result, 5)->subgroup, "west");
  EXPECT_EQ(pb_result_difference(&result, 6), nullptr);
}

TEST_F(Report, RatesAndLostRowsAreCountedByArm) {
  Set({{"person-time", "years"},
       {"trim", "0.1"},
       {"clip", "0.15"},
       {"missing-outcome", "weight"},
       {"missing", "indicator"},
       {"cluster", "site"},
       {"propensity-link", "probit"},
       {"estimator", "ipw,strata"}});
  outcome.outcome.family = PB_COUNTS;
  outcome.clusters = 30;
  outcome.arms[PB_TREATED] = {
      1000, 11, 12, 13, 140, 2500.4, 812.6, {0.1, 0.1, 0.2, 0.2, 0.3, 0.4, 0.5}, 0, 140};
  result.bootstrap.failed = result.bootstrap.failures[PB_EMPTY_STRATUM] = 1;
  Expand(2);
  const std::string text = Text();
  EXPECT_THAT(text, ContainsRegex("treated +1,000 +140 +2,500 +11 +12 +13 +813\n"));
  for (const char *words :
       {"Rate of weight per unit of years (30 clusters)", "rate ratio", "among the rows kept",
        "strata as fixed", "censored at random", "an indicator cannot", "independent clusters",
        "a stratum with an empty arm"}) {
    EXPECT_THAT(text, HasSubstr(words));
  }
  EXPECT_THAT(text, Not(HasSubstr("incomplete")));
  const Json json = Document();
  EXPECT_EQ(json.Number("outcomes/0/treated/rows_censored"), 13);
  EXPECT_EQ(json.Number("outcomes/0/arms/1/person_time"), 2500.4);
  EXPECT_EQ(json.Number("bootstrap/failures/empty_stratum"), 1);
  EXPECT_EQ(json.Text("outcomes/0/models/0/link"), "probit");
}

TEST_F(Report, AnInstrumentHasAFirstStageAndItsOwnAssumptions) {
  Set({{"instrument", "distance"}, {"estimator", "2sls"}});
  result.arm_count = 1;
  result.arm_levels[0] = effect.treated = effect.control = nullptr;
  effect.mean_treated = effect.mean_control = effect.lower = effect.upper = NAN;
  effect.interval = "anderson-rubin";
  outcome.has_scores = false;
  outcome.first_stages[outcome.first_stage_count++] = {PB_2SLS, 0.15, 0.1, 2.25};
  Expand(1);
  const std::string text = Text();
  EXPECT_THAT(text, HasSubstr("one more unit of drug"));
  EXPECT_THAT(text, ContainsRegex("2sls +3.333 +unbounded"));
  EXPECT_THAT(text, ContainsRegex("2sls +0.150 +0.100 +2.2 "));
  EXPECT_THAT(text, ContainsRegex("relevance.*exclusion.*independence.*monotonicity"));
  EXPECT_THAT(text, Not(HasSubstr("unmeasured")));
  EXPECT_EQ(Document().Number("outcomes/0/first_stage/0/f"), 2.25);
}

TEST_F(Report, GivenScoresAreFixedAndOverlapWeightsNeedThem) {
  Set({{"propensity", "score"}, {"estimand", "ato"}, {"estimator", "aipw"}});
  outcome.arms[PB_CONTROL].score_percentiles[1] = 0.001;
  model.role = PB_ROLE_OUTCOME;
  Expand(1);
  const std::string text = Text();
  for (const char *words :
       {"overlap population (ATO)", "they must be right", "given scores as fixed"}) {
    EXPECT_THAT(text, HasSubstr(words));
  }
  EXPECT_THAT(text, Not(ContainsRegex("robust|Poor overlap")));
  EXPECT_EQ(Document().Text("outcomes/0/models/0/role"), "pooled");
}

TEST_F(Report, Hdf5HoldsTheReplicatesAndWeights) {
  const Scratch scratch;
  const std::string path = scratch.Path("result.h5");
  constexpr int kSaved = 260;
  result.options.save_weights = kSaved;
  ASSERT_EQ(pb_result_write_hdf5(&result, path.c_str(), &error), PB_OK) << error.message;
  EXPECT_THAT(ReadMatrix(path, "replicates", 3, 1), testing::ElementsAre(3, testing::IsNan(), 4));
  const std::vector<double> saved = ReadMatrix(path, "weights", 5000, kSaved);
  for (const int replicate : {0, 255, 259}) {
    for (int row = 0; row < 5000; row++) {
      ASSERT_EQ(saved.at(row * kSaved + replicate), 1000.0 * row + replicate);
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
