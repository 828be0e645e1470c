// The CUDA back end's handling of memory and faults.
#include <emulator.h>
#include <gmock/gmock.h>

#include "tests/engine/cohorts.h"

namespace {

using testing::DoubleNear;
using testing::HasSubstr;
using testing::Pointwise;

const Target kEmulator = {"Emulator", Target::EMULATOR};
const Target kGpu = {"Gpu", Target::GPU};

class Device : public testing::Test {
 protected:
  void TearDown() override { EXPECT_EQ(emulator::live_objects(), 0); }
};

TEST_F(Device, ACohortLargerThanTheDeviceIsStreamedThroughBothBuffers) {
  const Cohort cohort = MakeCohort({150000, 30});
  const Settings settings = {
      {"memory", "64M"}, {"threads", "1"}, {"replicates", "4"}, {"estimator", "aipw"}};
  emulator::settings.memory_bytes = 24 << 20;  // the cohort takes 38 MB
  const Outcome run = Estimate(cohort, settings, kEmulator);
  const Outcome cpu = Estimate(cohort, settings);
  EXPECT_NEAR(run.Effect("aipw").estimate, cpu.Effect("aipw").estimate, 1e-12);
  EXPECT_THAT(run.Replicates(),
              Pointwise(DoubleNear(0.02 * cpu.Effect("aipw").se_sandwich), cpu.Replicates()));
}

TEST_F(Device, AFaultyProductIsCaughtByTheCheckOnTheCpu) {
  emulator::settings.product_factor = 1.1F;
  const Outcome run = Estimate(MakeCohort({500, 10}), {}, kEmulator);
  EXPECT_EQ(run.status, PB_NO_RESOURCE);
  EXPECT_THAT(run.message, HasSubstr("disagree"));
}

TEST_F(Device, EveryFailedAllocationIsAMessageAndLeaksNothing) {
  const Cohort cohort = MakeCohort({300, 2});
  const Settings settings = {{"resample", "multinomial"}, {"replicates", "4"}};
  ASSERT_EQ(Estimate(cohort, settings, kEmulator).status, PB_OK);
  const int64_t allocations = emulator::counts.allocations;
  for (int64_t failing = 1; failing <= allocations; failing++) {
    emulator::reset();
    emulator::settings.failing_allocation = failing;
    const Outcome run = Estimate(cohort, settings, kEmulator);
    EXPECT_EQ(run.status, PB_NO_RESOURCE) << failing;
    EXPECT_THAT(run.message, HasSubstr("--memory"));
    EXPECT_EQ(emulator::live_objects(), 0);
  }
}

TEST_F(Device, ADeviceThatWasAskedForIsUsedOrRefused) {
  const Cohort cohort = MakeCohort({300, 2});
  EXPECT_STREQ(Estimate(cohort, {{"device", "cuda:1"}}, kEmulator).result->device, "cuda:1");
  EXPECT_STREQ(Estimate(cohort, {{"device", "auto"}}, kEmulator).result->device, "cpu");
  const Outcome missing = Estimate(cohort, {{"device", "cuda:2"}}, kEmulator);
  EXPECT_EQ(missing.status, PB_NO_RESOURCE);
  EXPECT_THAT(missing.message, HasSubstr("no CUDA device 2"));
}

void ExpectAgreementWithTheCpu(const Cohort &cohort, Settings settings,
                               const char *device = "cuda") {
  const Outcome cpu = Estimate(cohort, settings);
  settings["device"] = device;
  const Outcome gpu = Estimate(cohort, settings, kGpu);
  const Column replicates = gpu.Replicates();
  const Column expected = cpu.Replicates();
  const int64_t effects = cpu.result->effect_count;
  for (size_t i = 0; i < expected.size(); i++) {
    const pb_effect &effect = cpu.result->effects[i % effects];
    const double unit =
        effect.se_sandwich * (effect.scale == std::string("difference") ? 1 : expected[i]);
    ASSERT_NEAR(replicates[i], expected[i], 0.02 * unit) << "replicate " << i / effects;
    ASSERT_NEAR(gpu.result->effects[i % effects].estimate, effect.estimate, 1e-10);
  }
  EXPECT_EQ(replicates, Estimate(cohort, settings, kGpu).Replicates());
}

TEST(Gpu, AgreesWithTheCpuAndRepeatsItsBits) {
  if (BackendFor(kGpu) == nullptr) GTEST_SKIP() << "no GPU";
  ExpectAgreementWithTheCpu(MakeCohort({400, 2}), {{"replicates", "66000"}});
  ExpectAgreementWithTheCpu(MakeCohort({60000, 200}), {{"replicates", "300"}});
  const Cohort large = MakeCohort({1200000, 20, {0.1, 0.00002}});
  ExpectAgreementWithTheCpu(large, {{"replicates", "700"}, {"resample", "multinomial"}});
  ExpectAgreementWithTheCpu(large, {{"replicates", "100"}}, "cuda:all");
  ExpectAgreementWithTheCpu(large, {{"replicates", "200"}, {"memory", "150M"}, {"threads", "4"}});
}

}  // namespace
