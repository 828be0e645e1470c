// Runs that are split, stopped or merged, and their likeness to a plain one.
#ifndef PB_TESTS_ENGINE_BATCH_H
#define PB_TESTS_ENGINE_BATCH_H

#include <gmock/gmock.h>
#include <jansson.h>

#include <numeric>
#include <set>

#include "tests/engine/studies.h"

inline std::string JsonText(const Outcome &run) {
  char *text = nullptr;
  pb_error error = {""};
  if (!run.result || pb_result_json(run.result.get(), &text, &error) != PB_OK)
    throw std::runtime_error(run.message + error.message);
  return std::unique_ptr<char, void (*)(char *)>(text, pb_text_free).get();
}

// Every value that depends neither on the replicates nor on how the run went, by its path.
inline void Flatten(json_t *value, const std::string &path, std::map<std::string, json_t *> &out) {
  static const std::set<std::string> varying = {"run",
                                                "settings",
                                                "notes",
                                                "mean_passes",
                                                "refitted_exactly",
                                                "se",
                                                "lower",
                                                "upper",
                                                "limit",
                                                "matters",
                                                "reason",
                                                "lower_simultaneous",
                                                "upper_simultaneous"};
  const bool is_bound = path.find("/bounds/") != std::string::npos;
  if (!is_bound && varying.count(path.substr(path.rfind('/') + 1)) != 0) return;
  for (size_t i = 0; i < json_array_size(value); i++)
    Flatten(json_array_get(value, i), path + "/" + std::to_string(i), out);
  for (void *at = json_object_iter(value); at != nullptr; at = json_object_iter_next(value, at))
    Flatten(json_object_iter_value(at), path + "/" + json_object_iter_key(at), out);
  if (!json_is_array(value) && !json_is_object(value)) out[path] = value;
}

inline void ExpectSameFindings(const Outcome &run, const Outcome &plain) {
  using Document = std::unique_ptr<json_t, void (*)(json_t *)>;
  const Document documents[] = {{json_loads(JsonText(run).c_str(), 0, nullptr), json_decref},
                                {json_loads(JsonText(plain).c_str(), 0, nullptr), json_decref}};
  std::map<std::string, json_t *> found, expected;
  Flatten(documents[0].get(), "", found);
  Flatten(documents[1].get(), "", expected);
  ASSERT_EQ(found.size(), expected.size());
  for (const auto &[path, value] : expected) {
    if (json_is_real(value) && json_is_real(found[path])) {
      // The distance is summed in float.
      const bool is_rough = path.find("/mmd") != std::string::npos;
      const double number = json_real_value(value);
      ASSERT_NEAR(json_real_value(found[path]), number,
                  (is_rough ? 1e-5 : 1e-9) * std::max(1.0, std::abs(number)))
          << path;
    } else {
      ASSERT_TRUE(json_equal(found[path], value)) << path;
    }
  }
}

inline void ExpectSameRun(const Outcome &run, const Outcome &plain) {
  ExpectSameFindings(run, plain);
  const Column found = run.Replicates(), expected = plain.Replicates();
  ASSERT_EQ(found.size(), expected.size());
  for (size_t i = 0; i < expected.size(); i++) {
    const pb_effect &effect = plain.result->effects[i % plain.result->effect_count];
    const double unit = effect.scale == std::string("difference") ? 1 : expected[i];
    ASSERT_THAT(found[i], testing::NanSensitiveDoubleNear(
                              expected[i], std::isnan(unit) ? 0 : 0.02 * effect.se_sandwich * unit))
        << effect.estimator << " in replicate " << i / plain.result->effect_count;
  }
}

class Batch : public testing::Test {
 protected:
  void Use(const Cohort &cohort, const Settings &settings) {
    cohort.Write(path_);
    rows_ = cohort.rows();
    settings_ = With(settings, {{"treatment", "t"},
                                {"outcome", "y"},
                                {"covariates", cohort.Formula()},
                                {"replicates", "22"},
                                {"threads", "1"},
                                {"device", "cpu"}});
  }

  Outcome Wrap(pb_status status, pb_result *result, const pb_error &error) const {
    return {status, status == PB_OK ? "" : error.message, {result, pb_result_free}, rows_};
  }

  Outcome Run(
      const Settings &more = {},
      const std::function<void(pb_options *)> &adjust = [](pb_options *) {}) const {
    const Options options = MakeOptions(With(more, settings_));
    adjust(options.get());
    pb_result *result = nullptr;
    pb_error error = {""};
    const pb_status status = pb_estimate_with({path_.c_str(), nullptr}, options.get(),
                                              pb_cuda_backend_3(), &result, &error);
    return Wrap(status, result, error);
  }

  // What each rank gets, with threads as the ranks.
  std::vector<Outcome> RunTeam(int size, const std::function<Settings(int)> &more) const {
    std::vector<Outcome> runs(size);
    std::function<void(const pb_team *)> work = [&](const pb_team *team) {
      runs[team->rank] = Run(With(more(team->rank), {{"threads", std::to_string(size)}}),
                             [&](pb_options *options) { pb_options_join_team(options, team); });
    };
    pb_error error;
    const auto call = [](void *context, const pb_team *team) {
      (*static_cast<decltype(work) *>(context))(team);
    };
    EXPECT_EQ(pb_run_thread_team(size, call, &work, &error), PB_OK);
    return runs;
  }

  Scratch scratch_;
  std::string path_ = scratch_.Path("cohort.h5");
  size_t rows_ = 0;
  Settings settings_;
};

// Between them, every sum that a team must share and every part of a replicate's state.
struct Analysis {
  const char *name;
  Settings settings;
  int arms = 2;
  Study::Kind kind = Study::PLAIN;
};

inline void PrintTo(const Analysis &analysis, std::ostream *out) {
  *out << analysis.name;
}

inline const std::vector<Analysis> kAnalyses = {
    {"RareFlags", {{"outcome", "y,gaps"}, {"missing", "drop"}}, 2, Study::RARE_FLAGS},
    {"Clusters",
     {{"cluster", "site"}, {"weights", "weight"}, {"by", "group"}, {"resample", "multinomial"}}},
    {"StrataAndTrimming", {{"estimator", "strata,ipwra"}, {"trim", "0.15"}, {"outcome", "cost"}}},
    {"Censoring",
     {{"outcome", "visits_gaps"},
      {"person-time", "time"},
      {"missing-outcome", "weight"},
      {"missing", "indicator"},
      {"covariates", "ns(x1, 3) + cost_gaps + factor(group)"},
      {"estimand", "att"},
      {"clip", "0.2"}}},
    {"Arms", {{"control", "0"}, {"frequency", "copies"}, {"resample", "multinomial"}}, 3},
    {"Instrument",
     {{"treatment", "uptake"},
      {"instrument", "offer"},
      {"outcome", "response"},
      {"estimator", "2sls,late"}}},
    {"Crude", {{"estimator", "crude"}}},
};

class EachAnalysis : public Batch, public testing::WithParamInterface<Analysis> {
 protected:
  // Shifted, so that the rare flags are in the first rows and the last.
  void Make(size_t rows) {
    std::vector<size_t> order(rows);
    std::iota(order.rbegin(), order.rend(), 0);
    std::rotate(order.begin(), order.end() - 600, order.end());
    Use(MakeStudy({rows, GetParam().arms, GetParam().kind}).Rows(order), GetParam().settings);
  }
};

#endif
