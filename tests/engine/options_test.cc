// Each option and many combinations against the plain reference: the estimates, their sandwich
// errors, the counts, and every replicate.
#include <emulator.h>
#include <gtest/gtest.h>

#include <sstream>

#include "tests/engine/studies.h"

namespace {

constexpr double kReplicateTolerance = 0.02;  // standard errors

struct Case {
  std::string options;  // "name=value ..."
  int arms = 2;
  Study::Kind kind = Study::PLAIN;

  Settings Parse() const {
    Settings settings;
    std::istringstream words(options);
    for (std::string word; words >> word;)
      settings[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
    return settings;
  }
};

const std::string kCounts = " family=poisson person-time=time";
const std::string kPooled = " outcome-model=pooled";
const std::string kCensored = " missing-outcome=weight";
const std::string kSites = " cluster=site covariates=x1+x2+x3+x4+factor(site)";
const std::string kOffer = " instrument=offer outcome=response";

// The emulator takes every fourth.
const Case kCases[] = {
    {"outcome=y,cost"},
    {"outcome=y,cost estimand=att"},
    {"outcome=y,cost estimand=atc"},
    {"outcome=y,cost estimand=ato"},
    {"outcome=y,cost estimand=atm"},
    {"estimand=att" + kPooled},
    {"outcome=cost estimand=ato" + kPooled},
    {"propensity-link=probit strata=3"},
    {"propensity-link=probit outcome=cost estimand=ato weights=weight"},
    {"propensity-link=probit estimand=att trim=0.15"},
    {"outcome=visits" + kCounts},
    {"outcome=visits family=poisson estimand=atc"},
    {"outcome=visits estimand=atm weights=weight" + kCounts + kPooled},
    {"outcome=visits estimand=att cluster=site" + kCounts},
    {"propensity=score"},
    {"propensity=score outcome=cost estimand=ato clip=0.2"},
    {"propensity=score trim=0.2 estimand=att"},
    {"outcome=y,gaps trim=0.15"},
    {"outcome=cost trim=0.2 estimand=atc frequency=copies"},
    {"clip=0.2"},
    {"clip=0.2 outcome=cost estimand=att trim=0.1"},
    {"outcome=gaps,y,cost_gaps" + kCensored},
    {"outcome=gaps estimand=att weights=weight" + kCensored + kPooled},
    {"outcome=cost_gaps estimand=ato trim=0.15 cluster=site" + kCensored},
    {"outcome=visits_gaps clip=0.15 frequency=copies" + kCensored + kCounts},
    {"weights=weight strata=8"},
    {"frequency=copies"},
    {"frequency=copies weights=weight outcome=cost estimand=atm"},
    {"cluster=site outcome=y,cost_gaps"},
    {"cluster=site weights=weight frequency=copies estimand=ato"},
    {"by=group outcome=y,cost strata=3"},
    {"by=group outcome=cost trim=0.15 frequency=copies estimand=att strata=3"},
    {"by=group cluster=site weights=weight outcome=gaps strata=3" + kCensored},
    {"outcome=y,cost", 3},
    {"estimand=att treated=2", 3},
    {"outcome=cost estimand=atc clip=0.15", 3},
    {"estimand=ato weights=weight" + kPooled, 3},
    {"outcome=cost estimand=atm cluster=site", 3},
    {"outcome=cost_gaps trim=0.12" + kCensored, 3},
    {"outcome=visits by=group" + kCounts, 3},
    {"outcome=cost estimand=ato", 4},
    {"frequency=copies" + kPooled, 4},
    {"", 2, Study::TIED},
    {"outcome=cost estimand=att strata=10", 2, Study::TIED},
    {"outcome=cost estimand=ato trim=0.2 weights=weight", 2, Study::TIED},
    {"", 2, Study::RARE_FLAGS},
    {"trim=0.1", 2, Study::RARE_FLAGS},
    {"outcome=visits" + kCounts, 2, Study::RARE_FLAGS},
    {"", 3, Study::RARE_FLAGS},
    {"outcome=cost estimand=ato trim=0.05", 3, Study::RARE_FLAGS},
    {"treatment=uptake outcome=response,cured instrument=offer"},
    {"treatment=uptake weights=weight cluster=site" + kOffer},
    {"treatment=one_sided" + kOffer},
    {"treatment=uptake by=group frequency=copies" + kOffer},
    {"treatment=uptake estimator=late propensity-link=probit clip=0.25" + kOffer},
    {"treatment=dose estimator=2sls" + kOffer},
    {"treatment=dose estimator=2sls instrument=distance outcome=response weights=weight"},
    {"outcome=cost estimator=ipw,aipw" + kSites},
    {"weights=weight", 2, Study::RARE_FLAGS},
};

std::string Describe(const pb_effect &effect) {
  const auto text = [](const char *word) { return word ? std::string(" ") + word : ""; };
  return effect.outcome + text(effect.subgroup) + text(effect.estimator) + text(effect.treated) +
         text(effect.scale);
}

// One run, and what the reference needs to repeat it.
struct Trial {
  Cohort cohort;
  Settings settings;
  Outcome run;

  const pb_result &result() const { return *run.result; }
  std::vector<int64_t> EffectsOf(int64_t report) const {
    const pb_outcome_report &of = result().outcomes[report];
    std::vector<int64_t> effects;
    for (int64_t k = 0; k < result().effect_count; k++) {
      const pb_effect &effect = result().effects[k];
      if (effect.outcome == std::string(of.outcome.name) &&
          (of.subgroup == nullptr || effect.subgroup == std::string(of.subgroup)))
        effects.push_back(k);
    }
    EXPECT_FALSE(effects.empty());
    return effects;
  }
  reference::Cohort PlainFor(int64_t report) const {
    return Plain(cohort, settings, result().outcomes[report].outcome.name);
  }
  Column Restrict(int64_t report, const Column &weights) const {
    return Within(cohort, settings, result().outcomes[report].subgroup, weights);
  }
};

void ExpectCounts(const pb_result &result, const pb_outcome_report &report,
                  const reference::Estimates &exact) {
  for (int arm = 0; arm < result.arm_count; arm++) {
    const reference::Counts &counts = exact.counts[std::stoi(result.arm_levels[arm])];
    EXPECT_EQ(report.arms[arm].rows, counts.used) << "arm " << arm;
    EXPECT_EQ(report.arms[arm].rows_trimmed, counts.trimmed) << "arm " << arm;
    EXPECT_EQ(report.arms[arm].rows_clipped, counts.clipped) << "arm " << arm;
    EXPECT_EQ(report.arms[arm].rows_censored, counts.censored) << "arm " << arm;
  }
}

void ExpectFirstStages(const pb_outcome_report &report, const reference::Cohort &plain,
                       const reference::Sandwich &exact) {
  EXPECT_GT(report.first_stage_count, 0);
  for (int k = 0; k < report.first_stage_count; k++) {
    const pb_first_stage &stage = report.first_stages[k];
    const int which = stage.estimator == PB_LATE ? reference::COMPLIERS : reference::FIRST_STAGE;
    const double estimate = exact.estimates.contrast(which, reference::DIFFERENCE);
    const double error = exact.of_contrast(which, reference::DIFFERENCE).error(plain);
    EXPECT_NEAR(stage.estimate / estimate, 1, 1e-7);
    EXPECT_NEAR(stage.se / error, 1, 1e-5);
    EXPECT_NEAR(stage.f / std::pow(estimate / error, 2), 1, 3e-5);
  }
}

void ExpectEffect(const pb_effect &effect, const Place &place, double estimate, double error) {
  EXPECT_NEAR(place.Working(effect.estimate), estimate, 1e-7 * std::max(std::abs(estimate), error))
      << Describe(effect);
  EXPECT_NEAR(effect.se_sandwich / error, 1, 1e-5) << Describe(effect);
}

void ExpectMeans(const pb_effect &effect, const Place &place, const reference::Estimates &exact) {
  const auto &means = exact.means[place.estimator];
  EXPECT_NEAR(effect.mean_treated / means[place.arm], 1, 1e-7) << Describe(effect);
  EXPECT_NEAR(effect.mean_control / means[reference::CONTROL], 1, 1e-7) << Describe(effect);
}

void ExpectEstimates(const Trial &trial) {
  const pb_result &result = trial.result();
  reference::Sandwich first{};  // of the outcome's first subgroup
  int64_t differences = 0;
  for (int64_t report = 0; report < result.outcome_count; report++) {
    const char *subgroup = result.outcomes[report].subgroup;
    const reference::Cohort plain = trial.PlainFor(report);
    const reference::Sandwich exact =
        reference::sandwich(plain, trial.Restrict(report, plain.weights()));
    const bool is_first = subgroup == nullptr || subgroup == std::string("0");
    if (is_first) first = exact;
    if (plain.instrument.empty()) {
      ExpectCounts(result, result.outcomes[report], exact.estimates);
    } else {
      ExpectFirstStages(result.outcomes[report], plain, exact);
    }
    for (const int64_t k : trial.EffectsOf(report)) {
      const Place place(result, result.effects[k]);
      const reference::Influence own = exact.of_contrast(place.estimator, place.scale, place.arm);
      ExpectEffect(result.effects[k], place, place.Contrast(exact.estimates), own.error(plain));
      if (plain.instrument.empty()) ExpectMeans(result.effects[k], place, exact.estimates);
      if (is_first) continue;
      ASSERT_LT(differences, result.difference_count);
      const pb_effect &difference = result.differences[differences++];
      EXPECT_EQ(Describe(difference), Describe(result.effects[k]));
      EXPECT_STREQ(difference.versus, "0");
      ExpectEffect(difference, place,
                   place.Contrast(exact.estimates) - place.Contrast(first.estimates),
                   (own - first.of_contrast(place.estimator, place.scale, place.arm)).error(plain));
    }
  }
  EXPECT_EQ(differences, result.difference_count);
}

// Trimming and strata jump when a row crosses a cut, so they are held to a root mean square.
void ExpectReplicates(const Trial &trial) {
  const pb_result &result = trial.result();
  const int64_t replicates = result.bootstrap.replicates;
  double worst = 0, worst_root = 0;
  for (int64_t report = 0; report < result.outcome_count; report++) {
    const reference::Cohort plain = trial.PlainFor(report);
    std::vector<reference::Estimates> exact(replicates);
#pragma omp parallel for schedule(dynamic)
    for (int64_t b = 0; b < replicates; b++) {
      exact[b] = reference::estimate(plain, trial.Restrict(report, trial.run.Weights(b)));
    }
    for (const int64_t k : trial.EffectsOf(report)) {
      const pb_effect &effect = result.effects[k];
      const Place place(result, effect);
      const bool jumps = plain.trim > 0 || place.estimator == reference::STRATA;
      double squares = 0;
      for (int64_t b = 0; b < replicates; b++) {
        const double value = place.Working(result.replicates[b * result.effect_count + k]);
        const double error = (value - place.Contrast(exact[b])) / effect.se_sandwich;
        squares += error * error;
        if (jumps) continue;
        EXPECT_NEAR(error, 0, kReplicateTolerance) << Describe(effect) << ", replicate " << b;
        worst = std::max(worst, std::abs(error));
      }
      EXPECT_LE(std::sqrt(squares / replicates), kReplicateTolerance) << Describe(effect);
      worst_root = std::max(worst_root, std::sqrt(squares / replicates));
    }
  }
  EXPECT_EQ(result.bootstrap.failed, 0);
  std::printf("%-12s worst error %.4f, rms %.4f, %.1f passes, %lld refitted exactly: ",
              pb_scheme_names[result.bootstrap.scheme], worst, worst_root,
              result.bootstrap.mean_passes,
              static_cast<long long>(result.bootstrap.refitted_exactly));
}

class EveryOption : public OnTarget {
 protected:
  static bool Emulated() { return GetParam().kind == Target::EMULATOR; }

  // Without replicates, it checks the estimates.
  static void Check(const Case &one, size_t rows, int replicates = 0,
                    pb_scheme scheme = PB_POISSON) {
    const std::string name =
        std::to_string(one.arms) + " arms, kind " + std::to_string(one.kind) + ", " + one.options;
    SCOPED_TRACE(name);
    Trial trial = {MakeStudy({rows, one.arms, one.kind}), one.Parse(), {}};
    trial.settings["replicates"] = trial.settings["save-weights"] = std::to_string(replicates);
    if (replicates > 0) trial.settings["resample"] = pb_scheme_names[scheme];
    trial.run = EstimateAll(trial.cohort, trial.settings, GetParam());
    ASSERT_EQ(trial.run.status, PB_OK) << trial.run.message;
    if (replicates == 0) return ExpectEstimates(trial);
    ExpectReplicates(trial);
    std::printf("%s\n", name.c_str());
  }
};

const pb_scheme kSchemes[] = {PB_POISSON, PB_EXPONENTIAL, PB_MULTINOMIAL};

TEST_P(EveryOption, GivesTheReferencesEstimatesErrorsAndCounts) {
  for (size_t k = 0; k < std::size(kCases); k += Emulated() ? 4 : 1) Check(kCases[k], 1200);
}

// 4,400 rows are two blocks.
TEST_P(EveryOption, GivesTheReferencesReplicates) {
  for (size_t k = 0; k < std::size(kCases); k += Emulated() ? 4 : 1)
    Check(kCases[k], Emulated() ? 1500 : 4400, Emulated() ? 6 : 8, kSchemes[k % 3]);
}

// A site that a replicate leaves out takes its column with it, and may be the reference level.
TEST_P(EveryOption, ThirtySitesAsBothClustersAndAFactorConverge) {
  for (const pb_scheme scheme : kSchemes) {
    if (Emulated() && scheme != PB_POISSON) continue;
    Check({"estimator=ipw,gformula,aipw,ipwra" + kSites}, 2400, Emulated() ? 4 : 10, scheme);
  }
}

TEST_P(EveryOption, SmallCohortsReplicatesAreAsAccurate) {
  const Case cases[] = {{"estimand=ato outcome=y,cost strata=3"},
                        {"outcome=gaps estimand=att cluster=site strata=2" + kCensored},
                        {"outcome=visits" + kCounts, 3},
                        {"outcome=cost strata=3", 2, Study::TIED}};
  for (size_t k = 0; k < (Emulated() ? 1 : std::size(cases)); k++)
    Check(cases[k], 500, Emulated() ? 16 : 64, kSchemes[k % 3]);
}

INSTANTIATE_TEST_SUITE_P(Backends, EveryOption,
                         testing::Values(Target{"Cpu", Target::CPU},
                                         Target{"Emulator", Target::EMULATOR},
                                         Target{"Gpu", Target::GPU}),
                         testing::PrintToStringParamName());

}  // namespace
