#include "tests/engine/studies.h"

#include <algorithm>
#include <cmath>

namespace {

constexpr int kSiteCount = 30;

Column AddCovariates(const Study &study, Generator &draw, Cohort &cohort) {
  Column risk(study.rows);
  const auto add = [&](const Column &column, double effect) {
    for (size_t i = 0; i < study.rows; i++) risk[i] += effect * column[i];
    cohort.x.push_back(column);
  };
  for (size_t j = 0; j < study.normal_columns; j++) {
    add(draw.Make([&](size_t) {
      return study.kind == Study::TIED ? std::floor(3 * draw.Uniform()) - 1 : draw.Normal();
    }),
        0.7 / (j + 1.0));
  }
  add(draw.Make([&](size_t) { return draw.Chance(0.3); }), -0.5);
  for (size_t flag = 0; study.kind == Study::RARE_FLAGS && flag < 2; flag++) {
    add(draw.Make([&](size_t i) { return i < 1200 && i % (250 + 50 * flag) == flag; }), 0.3);
  }
  return risk;
}

// A multinomial logit in which each arm leans on the risk differently.
double DrawArm(int arms, double risk, Generator &draw) {
  Column below = {1};
  for (int arm = 1; arm < arms; arm++) {
    below.push_back(below.back() + std::exp(-0.3 + (1.4 - 0.6 * arm) * risk));
  }
  return std::lower_bound(below.begin(), below.end(), draw.Uniform() * below.back()) -
         below.begin();
}

double DrawCount(double mean, Generator &draw) {
  int count = -1;
  for (; mean >= 0; count++) mean += std::log(draw.Uniform());
  return count;
}

void AddRoles(const Column &risk, Generator &draw, Cohort &cohort) {
  auto &extra = cohort.extra;
  extra["weight"] =
      draw.Make([&](size_t i) { return 20 + 60 * draw.Uniform() + 15 * (risk[i] > 0); });
  extra["copies"] = draw.Make([&](size_t) { return 1 + DrawCount(1, draw); });
  extra["site"] = draw.Make([&](size_t) {  // the first half are twice as large
    return static_cast<int>(1.5 * kSiteCount * draw.Uniform()) % kSiteCount;
  });
  extra["group"] = draw.Make([&](size_t) { return std::floor(3 * draw.Uniform()); });
  extra["time"] = draw.Make([&](size_t) { return 100 + 500 * draw.Uniform(); });
  extra["score"] = draw.Make([&](size_t i) { return 0.45 + 0.4 * std::tanh(risk[i] / 2); });
}

void AddOutcomes(const Column &risk, Generator &draw, Cohort &cohort) {
  auto &extra = cohort.extra;
  const Column mean = draw.Make([&](size_t i) {
    return risk[i] + cohort.t[i] * (0.2 + 0.1 * extra["group"][i] + 0.2 * cohort.x[0][i]) +
           0.15 * std::sin(extra["site"][i]);
  });
  cohort.y = draw.Make([&](size_t i) { return draw.Logistic(0.7 * mean[i] - 0.5); });
  extra["cost"] = draw.Make([&](size_t i) { return 900 + 100 * (mean[i] + draw.Normal()); });
  extra["visits"] = draw.Make([&](size_t i) {
    return DrawCount(0.004 * extra["time"][i] * std::exp(0.4 * mean[i]), draw);
  });
  const Column seen =
      draw.Make([&](size_t i) { return draw.Logistic(2.4 - 0.6 * risk[i] - 0.2 * cohort.t[i]); });
  for (const auto &[name, whole] :
       Settings{{"gaps", "y"}, {"cost_gaps", "cost"}, {"visits_gaps", "visits"}}) {
    extra[name] = cohort.Named(whole);
    for (size_t i = 0; i < seen.size(); i++) extra[name][i] += seen[i] != 0 ? 0 : NAN;
  }
}

void AddInstruments(const Column &risk, Generator &draw, Cohort &cohort) {
  auto &extra = cohort.extra;
  const Column hidden = draw.Make([&](size_t) { return draw.Normal(); });
  extra["offer"] = draw.Make([&](size_t i) { return draw.Logistic(0.7 * risk[i]); });
  extra["distance"] = draw.Make([&](size_t i) { return 40 + 5 * (risk[i] + draw.Normal()); });
  extra["uptake"] = draw.Make([&](size_t i) {
    return draw.Logistic(3 * extra["offer"][i] - 1.5 + 0.3 * risk[i] + 0.7 * hidden[i]);
  });
  extra["one_sided"] = draw.Make([&](size_t i) { return extra["uptake"][i] * extra["offer"][i]; });
  extra["dose"] = draw.Make([&](size_t i) {
    return 0.2 * extra["distance"][i] + 2 * extra["offer"][i] + hidden[i] + draw.Normal();
  });
  const auto mean = [&](size_t i) { return extra["uptake"][i] + risk[i] + hidden[i]; };
  extra["response"] =
      draw.Make([&](size_t i) { return mean(i) + 0.3 * extra["dose"][i] + draw.Normal(); });
  extra["cured"] = draw.Make([&](size_t i) { return draw.Logistic(0.6 * mean(i) - 0.5); });
}

std::string Setting(const Settings &settings, const std::string &name, const char *fallback = "") {
  const auto found = settings.find(name);
  return found == settings.end() ? fallback : found->second;
}

int IndexOf(const std::vector<std::string> &names, const std::string &name) {
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) throw std::out_of_range("unknown name " + name);
  return static_cast<int>(found - names.begin());
}

int ArmCount(const Cohort &cohort) {
  return static_cast<int>(*std::max_element(cohort.t.begin(), cohort.t.end())) + 1;
}

}  // namespace

Cohort MakeStudy(const Study &study) {
  Generator draw(study.rows, study.seed);
  Cohort cohort;
  const Column risk = AddCovariates(study, draw, cohort);
  cohort.t = draw.Make([&](size_t i) { return DrawArm(study.arms, risk[i], draw); });
  AddRoles(risk, draw, cohort);
  AddOutcomes(risk, draw, cohort);
  AddInstruments(risk, draw, cohort);
  return cohort;
}

Settings With(Settings settings, const Settings &defaults) {
  settings.insert(defaults.begin(), defaults.end());
  return settings;
}

Outcome EstimateAll(const Cohort &cohort, const Settings &settings, const Target &target) {
  Settings defaults = {{"estimator", "crude,ipw,ipw-ht,gformula,aipw,aipw-ht,ipwra"}};
  if (settings.count("instrument") != 0) {
    defaults["estimator"] = "2sls,late";
  } else if (ArmCount(cohort) == 2) {
    defaults["estimator"] += ",strata";
  } else {
    defaults["control"] = "0";
  }
  if (settings.count("outcome-model") != 0)
    defaults["outcome-terms"] = cohort.Formula() + " + t:x1";
  return Estimate(cohort, With(settings, defaults), target);
}

reference::Cohort Plain(Cohort cohort, const Settings &settings, const std::string &outcome) {
  const auto column = [&](const char *role) {
    return settings.count(role) != 0 ? cohort.Named(settings.at(role)) : Column();
  };
  const int arms = ArmCount(cohort);
  const Generator rows(cohort.rows(), 1);
  if (Setting(settings, "covariates").find("factor(site)") != std::string::npos) {
    for (int site = 1; site < kSiteCount; site++)
      cohort.x.push_back(rows.Make([&](size_t i) { return cohort.extra["site"][i] == site; }));
  }
  cohort.t = cohort.Named(Setting(settings, "treatment", "t"));
  cohort.y = cohort.Named(outcome);
  reference::Cohort plain = cohort.ForReference(settings.count("outcome-model") != 0, arms);
  plain.person_time = column("person-time");
  if (Setting(settings, "family") == "poisson") plain.person_time.resize(cohort.rows(), 1);
  plain.scores = column("propensity");
  plain.instrument = column("instrument");
  plain.sampling_weights = column("weights");
  plain.frequencies = column("frequency");
  plain.clusters = column("cluster");
  plain.estimand = static_cast<reference::Estimand>(
      IndexOf({"ate", "att", "atc", "ato", "atm"}, Setting(settings, "estimand", "ate")));
  plain.focal = std::stoi(Setting(settings, "treated", "1"));
  plain.probit = Setting(settings, "propensity-link") == "probit";
  plain.trim = std::stod(Setting(settings, "trim", "0"));
  plain.clip = std::stod(Setting(settings, "clip", "0"));
  plain.ipwra = plain.instrument.empty();
  plain.strata = plain.ipwra && arms == 2 ? std::stoi(Setting(settings, "strata", "5")) : 0;
  if (settings.count("missing-outcome") != 0 &&
      std::any_of(cohort.y.begin(), cohort.y.end(), [](double y) { return std::isnan(y); })) {
    for (int arm = 1; arm < arms; arm++)
      cohort.x.push_back(rows.Make([&](size_t i) { return cohort.t[i] == arm; }));
    plain.censoring_design = cohort.ForReference().propensity_design;
  }
  return plain;
}

Column Within(const Cohort &cohort, const Settings &settings, const char *subgroup,
              Column weights) {
  if (subgroup == nullptr) return weights;
  const Column &groups = cohort.Named(settings.at("by"));
  const double level = std::stod(subgroup);
  for (size_t i = 0; i < weights.size(); i++) weights[i] *= groups[i] == level;
  return weights;
}

Place::Place(const pb_result &result, const pb_effect &effect)
    : estimator(IndexOf({"crude", "ipw", "ipw-ht", "gformula", "aipw", "aipw-ht", "ipwra", "strata",
                         "2sls", "late"},
                        effect.estimator)),
      scale(IndexOf({"difference", "ratio", "odds-ratio"}, effect.scale)),
      arm(result.arm_count > 2 ? std::stoi(effect.treated) : 1) {}

double Place::Contrast(const reference::Estimates &estimates) const {
  return estimates.contrast(estimator, scale, arm);
}

double Place::Working(double value) const {
  return scale == reference::DIFFERENCE ? value : std::log(value);
}
