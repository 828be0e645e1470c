// The diagnostics of every kind of analysis: alike on each back end, streamed or not, and rendered
// in every format. Their values are checked against NumPy in tests/python.
#include <gmock/gmock.h>

#include "tests/cli/json.h"
#include "tests/engine/studies.h"

namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

std::string Render(const Outcome &run,
                   pb_status (*render)(const pb_result *, char **, pb_error *)) {
  char *text = nullptr;
  pb_error error = {""};
  if (!run.result || render(run.result.get(), &text, &error) != PB_OK)
    throw std::runtime_error(run.message + error.message);
  return std::unique_ptr<char, void (*)(char *)>(text, pb_text_free).get();
}

void Collect(json_t *value, Column &numbers) {
  if (json_is_number(value)) numbers.push_back(json_number_value(value));
  for (size_t i = 0; i < json_array_size(value); i++) Collect(json_array_get(value, i), numbers);
  for (void *at = json_object_iter(value); at != nullptr; at = json_object_iter_next(value, at))
    Collect(json_object_iter_value(at), numbers);
}

Column Findings(const Outcome &run) {
  const Json json(Render(run, pb_result_json));
  Column numbers;
  for (const char *path : {"balance", "diagnostics", "outcomes/0/sensitivity"})
    Collect(json.At(path), numbers);
  return numbers;
}

const struct {
  int arms;
  Settings settings;
} kExaminations[] = {
    {2, {{"outcome", "y,cost,gaps"}, {"trim", "0.15"}, {"weights", "weight"}}},
    {2, {{"outcome", "gaps"}, {"missing-outcome", "weight"}, {"cluster", "site"}}},
    {2, {{"outcome", "visits"}, {"person-time", "time"}, {"estimand", "att"}, {"clip", "0.2"}}},
    {2, {{"by", "group"}, {"frequency", "copies"}, {"propensity-link", "probit"}}},
    {2, {{"propensity", "score"}, {"estimand", "atm"}, {"min-cell", "1000"}}},
    {2, {{"covariates", "ns(x1, 3) + x2 * x4 + factor(site)"}, {"estimator", "gformula"}}},
    {2, {{"covariates", "1"}, {"estimator", "crude"}}},
    {3, {{"outcome", "cost,y"}, {"by", "group"}, {"min-cell", "11"}}},
    {2, {{"negative-controls", "gaps,cost,cured,offer,uptake,one_sided"}, {"outcome", "cost,y"}}},
    {2, {{"instrument", "offer"}, {"treatment", "uptake"}, {"outcome", "response,cured"}}},
    {2,
     {{"instrument", "distance"},
      {"treatment", "dose"},
      {"outcome", "response"},
      {"estimator", "2sls"}}},
};

TEST(Diagnostics, EveryAnalysisAgreesAcrossBackEndsAndRenders) {
  for (const auto &[arms, own] : kExaminations) {
    SCOPED_TRACE(testing::PrintToString(own));
    const Cohort cohort = MakeStudy({900, arms});
    const char *estimators = own.count("instrument") != 0 ? "2sls,late" : "ipw,aipw";
    const Settings settings = With(own, {{"estimator", estimators}, {"replicates", "0"}});
    const Outcome cpu = EstimateAll(cohort, With({{"replicates", "40"}}, settings));
    const Outcome emulated = EstimateAll(cohort, settings, {"Emulator", Target::EMULATOR});
    EXPECT_THAT(Findings(emulated), testing::Pointwise(testing::DoubleNear(1e-6), Findings(cpu)));
    EXPECT_THAT(Render(cpu, pb_result_text), ContainsRegex("\n\n  Balance .*\n  Overlap "));
    const std::string page = Render(cpu, pb_result_html);
    EXPECT_THAT(page, HasSubstr("Input hash"));
    EXPECT_THAT(page, Not(ContainsRegex("[^a-z](nan|inf|null)[^a-z]|\\{\\{")));
  }
}

TEST(Diagnostics, NeitherThreadsNorStreamingChangeABit) {
  const Cohort cohort = MakeCohort({150000, 30});
  const Settings settings = {{"replicates", "0"}, {"estimator", "ipw"}};
  const Outcome streamed = Estimate(cohort, With({{"memory", "64M"}, {"threads", "1"}}, settings));
  EXPECT_EQ(Findings(streamed), Findings(Estimate(cohort, With({{"threads", "3"}}, settings))));
  EXPECT_TRUE(streamed.result->streamed);
}

}  // namespace
