// Seeded synthetic cohorts, and runs of the engine on them.
#ifndef PB_TESTS_ENGINE_COHORTS_H
#define PB_TESTS_ENGINE_COHORTS_H

#include <gtest/gtest.h>

#include <functional>
#include <map>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "tests/engine/shim.h"
#include "tests/reference/reference.h"
#include "tests/support/scratch.h"

using Column = std::vector<double>;
using Settings = std::map<std::string, std::string>;

inline const Settings kNoBootstrap = {{"replicates", "0"}};

// Its file has the columns t, y, the covariates x1, x2, ... and any `extra` ones.
struct Cohort {
  Column t;
  Column y;
  std::vector<Column> x;
  std::map<std::string, Column> extra;

  const Column &Named(const std::string &name) const;  // t, y or an extra column
  Cohort Rows(const std::vector<size_t> &rows) const;  // in that order, with any repeats
  size_t rows() const { return t.size(); }
  bool binary() const;
  std::string Formula() const;
  void Write(const std::string &path) const;
  // A pooled model has the treatment and its interaction with x1.
  reference::Cohort ForReference(bool pooled = false, int arms = 2) const;
};

class Generator {
 public:
  Generator(size_t rows, unsigned seed) : rows_(rows), engine_(seed) {}
  double Normal() { return normal_(engine_); }
  double Uniform() { return uniform_(engine_); }
  double Chance(double probability) { return uniform_(engine_) < probability ? 1 : 0; }
  double Logistic(double log_odds) { return Chance(1 / (1 + std::exp(-log_odds))); }
  Column Make(const std::function<double(size_t)> &cell) const;

 private:
  size_t rows_;
  std::mt19937_64 engine_;
  std::normal_distribution<double> normal_;
  std::uniform_real_distribution<double> uniform_;
};

struct Shape {
  size_t rows;
  size_t normal_columns;
  std::vector<double> flags = {};  // prevalences
  bool binary = true;
  double event_log_odds = -1;
  double treatment_log_odds = -0.6;
  double noise = 1;  // of a continuous outcome
  unsigned seed = 1;
};

Cohort MakeCohort(const Shape &shape);

// A back end as the tests meet it.
struct Target {
  const char *name;
  enum { CPU, EMULATOR, GPU } kind;
  int variant = 0;
  bool reverse_order = false;
  int major = 9;
};

inline void PrintTo(const Target &target, std::ostream *out) {
  *out << target.name;
}

// Sets up the emulator if the target is one. NULL for a GPU that is not there, which is a test
// failure if PARIBUS_REQUIRE_GPU is set.
const pb_backend *BackendFor(const Target &target);

// A test on each of several targets, which is skipped on a GPU that is not there.
class OnTarget : public testing::TestWithParam<Target> {
 protected:
  void SetUp() override {
    if (BackendFor(GetParam()) == nullptr) GTEST_SKIP() << "no GPU";
  }
};

using Options = std::unique_ptr<pb_options, decltype(&pb_options_free)>;
Options MakeOptions(const Settings &settings);

struct Outcome {
  pb_status status;
  std::string message;
  std::shared_ptr<pb_result> result;
  size_t rows;  // in the file

  const pb_effect &Effect(const std::string &estimator,
                          const std::string &scale = "difference") const;
  Column Replicates() const;
  // Each row's whole weight in a replicate. The run needs "save-weights".
  Column Weights(int64_t replicate) const;
};

// The six estimators from crude to aipw-ht with 64 replicates, unless `settings` say otherwise.
Outcome Estimate(const Cohort &cohort, Settings settings = {},
                 const Target &target = {"Cpu", Target::CPU});

Column ReplicateWeights(pb_scheme scheme, uint64_t seed, size_t rows, int64_t replicate);

// For EXPECT_TRUE. Both runs must have succeeded, and NaN equals nothing.
testing::AssertionResult SameBits(const Outcome &run, const Outcome &other);
// Estimates to `tolerance` and sandwich errors to 100 times that, in sandwich errors.
testing::AssertionResult SameEstimates(const Outcome &run, const Outcome &other, double tolerance);

#endif
