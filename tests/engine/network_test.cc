// The networks' gradients against differences, and their training on threads and devices.
#include <emulator.h>

#include <numeric>

#include "tests/engine/cohorts.h"

extern "C" {
#include "host/learn/network/course.h"
#include "host/learn/network/distance.h"
}

namespace {

class Network : public testing::Test {
 protected:
  void TearDown() override {
    Close();
    EXPECT_EQ(emulator::live_objects(), 0);
  }

  void Close() {
    pb_trainee_close(&trainee_);
    pb_arena_free(&arena_);
    if (lesson_.device != nullptr) lesson_.backend->close(lesson_.device);
    lesson_ = {};
  }

  // The lesson has uneven weights, and clusters of three.
  void Open(size_t rows, bool binary, const pb_backend *backend = pb_cpu_backend()) {
    Close();
    made_ = MakeCohort({rows, 3, {0.4}, binary});
    x_.clear(), weights_.clear(), units_.clear();
    arms_.assign(made_.t.begin(), made_.t.end());
    for (size_t i = 0; i < rows; i++) {
      for (const Column &column : made_.x) x_.push_back(column[i]);
      weights_.push_back(0.5 + i % 2);
      units_.push_back(i / 3);
    }
    lesson_ = {{static_cast<int64_t>(rows), 4, x_.data()},
               arms_.data(),
               made_.y.data(),
               binary ? PB_BINOMIAL : PB_GAUSSIAN,
               weights_.data(),
               units_.data(),
               7,
               1,
               backend,
               nullptr,
               &options_};
    const pb_backend_request request = {0, 1, 0, 0};
    ASSERT_EQ(backend->open(&request, &lesson_.device, &error_), PB_OK) << error_.message;
  }

  // A trainee that holds out 8 rows.
  void Start(pb_pace pace, double balance) {
    ASSERT_EQ(pb_plan_course(&lesson_, balance > 0, &course_, &arena_, &arena_, &error_), PB_OK);
    course_.objective.outcome = 0.7, course_.objective.score = 1.3;
    course_.objective.balance = balance;
    course_.objective.sparsity = 0.03, course_.objective.decay = 0.02;
    course_.objective.likeness = 0.05;
    trainee_.site = &course_.site, trainee_.pace = pace, trainee_.seed = 11;
    ASSERT_EQ(pb_trainee_open(&trainee_, course_.deal.order, lesson_.examples.rows, 0, 8,
                              course_.levels, &error_),
              PB_OK);
  }

  // `held` gives the outputs of the weights' heads, which the other layers take as given.
  pb_losses Losses(const std::vector<float> *held) {
    pb_step_piece &piece = trainee_.pieces[0];
    const pb_twinned outputs = piece.batch.outputs.values;
    pb_run_forward(&piece.batch, x_.data(), trainee_.parameters.twin);
    for (size_t at = 0; held != nullptr && at < held->size(); at++) {
      if (at % outputs.stride / 2 == PB_WEIGHT_HEAD / 2) outputs.host[at] = (*held)[at];
    }
    pb_losses losses = {};
    const bool balances = course_.objective.balance > 0;
    if (balances) pb_compare_arms(&course_.objective, &piece.batch, piece.tilts, &losses);
    pb_judge_outputs(&course_.objective, &piece.batch, balances ? piece.tilts : nullptr, &losses);
    return losses;
  }

  std::vector<pb_layer> Layers(int first_head, int end_head) const {
    std::vector<pb_layer> layers;
    for (int head = first_head; head < end_head; head++) {
      const pb_layer *both = course_.site.network.heads[head];
      if (course_.site.network.has_head[head]) layers.insert(layers.end(), both, both + 2);
    }
    return layers;
  }

  // In each layer, along the gradient and along a random direction.
  void ExpectSlopes(const std::vector<pb_layer> &layers, const std::vector<float> &gradient,
                    const std::function<double()> &value) {
    float *parameters = trainee_.parameters.host;
    const std::vector<float> before(parameters, parameters + gradient.size());
    for (const pb_layer layer : layers) {
      const float *from = gradient.data() + layer.first;
      const int64_t size = layer.end - layer.first;
      const double length = std::sqrt(std::inner_product(from, from + size, from, 0.0));
      const Column noise = Generator(size, 5).Make([&](size_t) { return draw_.Normal(); });
      for (const bool along : {true, false}) {
        const auto way = [&](int64_t i) { return along ? from[i] / length : noise[i] / 4; };
        const auto at = [&](double step) {
          for (int64_t i = 0; i < size; i++)
            parameters[layer.first + i] = before[layer.first + i] + step * way(i);
          return value();
        };
        double expected = 0;
        for (int64_t i = 0; i < size; i++) expected += from[i] * way(i);
        EXPECT_NEAR((at(0.01) - at(-0.01)) / 0.02, expected, 0.01 * length) << layer.first;
        std::copy(before.begin(), before.end(), parameters);
      }
    }
  }

  void StartAnywhere(double balance) {
    Start({1, 100, 1}, balance);
    for (int64_t i = 0; i < course_.site.network.size; i++)
      trainee_.parameters.host[i] += 0.15 * draw_.Normal();
  }

  std::vector<pb_layer> PredictingLayers() const {
    std::vector<pb_layer> layers = Layers(PB_OUTCOME_HEAD, PB_WEIGHT_HEAD);
    for (const pb_layer layer : Layers(PB_SCORE_HEAD, PB_HEADS)) layers.push_back(layer);
    for (const pb_layer layer : course_.site.network.shared) layers.push_back(layer);
    return layers;
  }

  void CheckGradient(double balance) {
    StartAnywhere(balance);
    pb_minibatch &batch = trainee_.pieces[0].batch;
    std::vector<int64_t> rows(100);  // two groups
    std::iota(rows.begin(), rows.end(), 0);
    pb_sort_into_batch(&batch, rows.data(), arms_.data(), 100);
    Losses(nullptr);
    pb_run_backward(&batch, trainee_.parameters.twin, balance > 0);
    const std::vector<float> gradient(batch.gradient.host,
                                      batch.gradient.host + course_.site.network.size);
    const pb_twinned outputs = batch.outputs.values;
    const std::vector<float> held(outputs.host, outputs.host + 100 * outputs.stride);
    ExpectSlopes(PredictingLayers(), gradient, [&] {
      const pb_losses losses = Losses(&held);
      return 0.7 * losses.outcome + 1.3 * losses.score + balance * losses.distance;
    });
    ExpectSlopes(Layers(PB_WEIGHT_HEAD, PB_SCORE_HEAD), gradient, [&] {
      const pb_losses losses = Losses(nullptr);
      return losses.distance + PB_EVENNESS * losses.unevenness;
    });
  }

  Column Trained(pb_pace pace, int threads) {
    Start(pace, 0.5);
    pb_train_round(&trainee_, &course_.objective, 0.01, threads);
    const pb_losses losses =
        pb_examine_trainee(&trainee_, &course_.objective, PB_EXAM_LOSSES, threads);
    EXPECT_EQ(pb_trainee_status(&trainee_, &error_), PB_OK) << error_.message;
    Column all(trainee_.averages.host, trainee_.averages.host + course_.site.network.size);
    all.push_back(losses.outcome);
    return all;
  }

  // The scores of a whole fit to the arms.
  pb_status Learn(Column &scores) {
    lesson_.y = nullptr;
    scores.resize(lesson_.examples.rows);
    pb_learned model = {};
    pb_status status = pb_tarnet_learner.fit(&lesson_, &model, &error_);
    if (status == PB_OK)
      status = pb_tarnet_learner.predict(&model, lesson_.examples, {{}, scores.data(), nullptr},
                                         &error_);
    pb_tarnet_learner.free(&model);
    return status;
  }

  Generator draw_{0, 3};
  Cohort made_;
  std::vector<float> x_;
  std::vector<uint8_t> arms_;
  Column weights_;
  std::vector<int64_t> units_;
  pb_options options_ = {};
  pb_lesson lesson_ = {};
  pb_course course_ = {};
  pb_trainee trainee_ = {};
  pb_arena arena_ = {};
  pb_error error_ = {};
};

TEST_F(Network, OutcomesAndScoresHaveTheGradientOfTheirLoss) {
  for (const bool binary : {false, true}) {
    options_.propensity_head = binary;
    Open(100, binary);
    CheckGradient(0);
  }
  Open(100, true);
  lesson_.y = nullptr;
  CheckGradient(0);
}

TEST_F(Network, DistancesAndLearnedWeightsHaveTheirGradients) {
  for (const int form : {0, 1, 2, 3}) {
    SCOPED_TRACE(form);
    options_.distance = form % 2 ? PB_WASSERSTEIN : PB_MMD;
    options_.learn_weights = form >= 2;
    Open(100, false);
    CheckGradient(20);
  }
}

TEST_F(Network, ThePenaltiesHaveTheirGradient) {
  Open(100, false);
  StartAnywhere(0);
  const pb_network &network = course_.site.network;
  const float *p = trainee_.parameters.host;
  const auto square = [&](int64_t first, int64_t end) {
    return std::inner_product(p + first, p + end, p + first, 0.0);
  };
  std::vector<float> gradient(network.size);
  pb_penalise_parameters(&course_.objective, &network, p, gradient.data());
  ExpectSlopes(PredictingLayers(), gradient, [&] {
    double sum = 0;
    const int64_t width = network.shared[0].outputs;
    for (int64_t j = 0; j < network.shared[0].inputs; j++)
      sum += 0.03 * std::sqrt(1e-4 + square(j * width, (j + 1) * width));
    for (const pb_layer layer : PredictingLayers())
      sum += layer.first > 0 ? 0.02 / 2 * square(layer.first, layer.end - layer.outputs) : 0;
    const int64_t apart = network.heads[1][0].first - network.heads[0][0].first;
    for (int64_t at = network.heads[0][0].first; at < network.heads[0][1].end - 1; at++)
      sum += 0.05 / 2 * std::pow(p[at] - p[at + apart], 2);
    return sum;
  });
}

// One control and one treated row lie sqrt(2) apart in the group's units.
TEST_F(Network, TwoPointsHaveTheDistancesOfTheFormulas) {
  for (const pb_arm_distance kind : {PB_MMD, PB_WASSERSTEIN}) {
    pb_point_group group = {2, 1, 2, {1, 5, 4, 9}, {1, 1}, {}, {}};
    EXPECT_NEAR(pb_measure_distance(kind, &group),
                std::sqrt(kind == PB_MMD ? 2 - 2 * std::exp(-2) : 2), 1e-3);
  }
}

TEST_F(Network, MembersHoldOutWholeClusters) {
  Open(100, false);
  Start({1, 64, 1}, 0);
  ASSERT_EQ(course_.size.members, 5);
  EXPECT_EQ(course_.deal.cuts[5], 100);
  std::map<int64_t, int> holders;
  for (int m = 0; m < 5; m++) {
    for (int64_t at = course_.deal.cuts[m]; at < course_.deal.cuts[m + 1]; at++)
      EXPECT_EQ(holders.emplace(units_[course_.deal.order[at]], m).first->second, m);
  }
  EXPECT_EQ(holders.size(), 34);
}

TEST_F(Network, ThreadsThatShareAStepLeaveItsBits) {
  Open(100, false);
  const Column alone = Trained({3, 16, 5}, 1);
  Open(100, false);
  EXPECT_EQ(Trained({3, 16, 5}, 2), alone);
}

class NetworkOnDevice : public Network, public testing::WithParamInterface<Target> {};

TEST_P(NetworkOnDevice, TrainsAsTheProcessorDoes) {
  const pb_backend *backend = BackendFor(GetParam());
  if (backend == nullptr) GTEST_SKIP() << "no GPU";
  options_.learn_weights = options_.propensity_head = true;
  Open(40, false);
  const Column expected = Trained({1, 16, 4}, 1);
  Open(40, false, backend);
  const Column got = Trained({1, 16, 4}, 1);
  for (size_t i = 0; i < got.size(); i++) ASSERT_NEAR(got[i], expected[i], 1e-3) << i;
}

TEST_P(NetworkOnDevice, ThreadsShareItForAWholeFit) {
  const pb_backend *backend = BackendFor(GetParam());
  if (backend == nullptr) GTEST_SKIP() << "no GPU";
  Column expected;
  Column got;
  Open(15, false);
  ASSERT_EQ(Learn(expected), PB_OK);
  Open(15, false, backend);
  lesson_.threads = 2;
  ASSERT_EQ(Learn(got), PB_OK) << error_.message;
  for (size_t i = 0; i < got.size(); i++) EXPECT_NEAR(got[i], expected[i], 1e-3);
}

TEST_F(Network, ADeviceThatRunsOutOfMemoryIsReportedAndLeftClean) {
  for (int failing = 1; failing <= 4; failing++) {
    Close();
    emulator::reset();
    Open(15, false, BackendFor({"Emulator", Target::EMULATOR}));
    emulator::settings.failing_allocation = emulator::counts.allocations + failing;
    Column scores;
    EXPECT_EQ(Learn(scores), PB_NO_RESOURCE);
  }
}

INSTANTIATE_TEST_SUITE_P(Backends, NetworkOnDevice,
                         testing::Values(Target{"Emulator", Target::EMULATOR},
                                         Target{"Gpu", Target::GPU}),
                         testing::PrintToStringParamName());

}  // namespace
