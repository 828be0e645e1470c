// Ranks and GPUs that share one run.
#include <emulator.h>

#include "tests/engine/batch.h"

namespace {

using testing::HasSubstr;

constexpr size_t kEnoughForThree = 12 * PB_BLOCK_ROWS + 77;

Settings Alike(int /*rank*/) {
  return {};
}

class Ranks : public EachAnalysis {};

TEST_P(Ranks, SplitTheRowsOfALargeCohort) {
  Make(kEnoughForThree);
  const Outcome plain = Run({{"save-weights", "2"}});
  const std::vector<Outcome> runs = RunTeam(3, [](int) { return Settings{{"save-weights", "2"}}; });
  ExpectSameRun(runs[0], plain);
  EXPECT_TRUE(runs[0].result->splits_rows);
  EXPECT_TRUE(SameBits(runs[2], runs[0]));
  EXPECT_EQ(runs[0].Weights(1), plain.Weights(1));
}

TEST_P(Ranks, SplitTheReplicatesOfASmallOne) {
  Make(1500);
  const std::vector<Outcome> runs = RunTeam(2, Alike);
  ExpectSameRun(runs[1], Run());
  EXPECT_FALSE(runs[1].result->splits_rows);
}

INSTANTIATE_TEST_SUITE_P(, Ranks, testing::ValuesIn(kAnalyses), testing::PrintToStringParamName());

TEST_F(Batch, RanksMayOutnumberTheQuads) {
  Use(MakeCohort({300, 2}), {{"replicates", "5"}});
  ExpectSameRun(RunTeam(4, Alike)[0], Run());
}

TEST_F(Batch, RanksShareTheExactFits) {
  Use(MakeCohort({160, 12, {}, true, -2.5}), {{"replicates", "40"}, {"estimator", "ipw,aipw"}});
  const Outcome plain = Run();
  ASSERT_GT(plain.result->bootstrap.refitted_exactly, 1);
  ExpectSameRun(RunTeam(3, Alike)[0], plain);
}

TEST_F(Batch, RanksMayDifferInMemoryAndDevice) {
  Use(MakeCohort({8 * PB_BLOCK_ROWS, 3, {0.0004}}), {{"replicates", "8"}});
  const std::vector<Outcome> runs = RunTeam(2, [](int rank) {
    return rank == 0 ? Settings{{"memory", "100M"}} : Settings{{"device", "cuda"}};
  });
  ExpectSameRun(runs[1], Run());
  EXPECT_STREQ(runs[1].result->device_name, "CUDA emulator");
}

TEST_F(Batch, AFaultInOneRanksRowsEndsAllWithItsMessage) {
  Cohort cohort = MakeCohort({kEnoughForThree, 2});
  cohort.x[1][kEnoughForThree / 2] = INFINITY;
  Use(cohort, {});
  const Outcome plain = Run();
  ASSERT_EQ(plain.status, PB_BAD_INPUT);
  for (const Outcome &run : RunTeam(3, Alike)) {
    EXPECT_EQ(run.status, PB_BAD_INPUT);
    EXPECT_EQ(run.message, plain.message);
  }
}

TEST_F(Batch, RanksWithOtherSettingsAreRefused) {
  Use(MakeCohort({300, 2}), {});
  const auto seeds = [](int rank) { return Settings{{"seed", std::to_string(rank)}}; };
  for (const Outcome &run : RunTeam(2, seeds))
    EXPECT_THAT(run.message, HasSubstr("different options"));
}

TEST_F(Batch, TwoGpusShareOneProcess) {
  for (const size_t rows : {size_t{700}, size_t{8} * PB_BLOCK_ROWS}) {
    emulator::reset();
    Use(MakeCohort({rows, 3}), {{"replicates", "8"}});
    const Outcome run = Run({{"device", rows == 700 ? "cuda:all" : "cuda:1,0"}});
    ExpectSameRun(run, Run());
    EXPECT_STREQ(run.result->device, "cuda:0,1");
    EXPECT_EQ(run.result->splits_rows, rows != 700);
    EXPECT_EQ(emulator::counts.devices_used, 0b11);
    EXPECT_EQ(emulator::live_objects(), 0);
  }
}

TEST_F(Batch, AMissingOrFaultyGpuEndsTheOthers) {
  Use(MakeCohort({700, 10}), {{"replicates", "8"}});
  EXPECT_THAT(Run({{"device", "cuda:0,2"}}).message, HasSubstr("no CUDA device 2"));
  emulator::settings.product_factor = 1.1F;
  EXPECT_THAT(Run({{"device", "cuda:all"}}).message, HasSubstr("disagree"));
  EXPECT_EQ(emulator::live_objects(), 0);
}

}  // namespace
