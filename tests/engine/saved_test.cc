// Checkpoints and shards.
#include <emulator.h>

#include "tests/engine/batch.h"

namespace {

using testing::HasSubstr;

// Stops a run at its nth chance.
std::function<void(pb_options *)> StopAt(int &left) {
  return [&](pb_options *options) {
    pb_options_on_stop(
        options, [](void *count) { return --*static_cast<int *>(count) <= 0; }, &left);
  };
}

class Saved : public EachAnalysis {
 protected:
  Settings checkpoint_ = {{"checkpoint", scratch_.Path("work.checkpoint")}};
};

TEST_P(Saved, ARunThatIsStoppedAnywhereResumes) {
  Make(1500);
  const Outcome plain = Run();
  int stops = 0;
  for (int left = 1;; left = ++stops + 1) {
    std::filesystem::remove(checkpoint_["checkpoint"]);
    if (Run(checkpoint_, StopAt(left)).status != PB_STOPPED) break;
    SCOPED_TRACE(stops);
    ExpectSameRun(Run(checkpoint_), plain);
  }
  EXPECT_GT(stops, 5);
}

TEST_P(Saved, ShardsMergeIntoTheWholeRun) {
  Make(1500);
  std::vector<std::string> paths;
  pb_error error = {""};
  for (const char *shard : {"3/3", "1/3", "2/3"}) {
    paths.push_back(scratch_.Path(std::to_string(paths.size()) + ".h5"));
    const Outcome part = Run({{"shard", shard}});
    ASSERT_EQ(part.status, PB_OK) << part.message;
    ASSERT_EQ(pb_result_write_hdf5(part.result.get(), paths.back().c_str(), &error), PB_OK);
  }
  const char *parts[] = {paths[0].c_str(), paths[1].c_str(), paths[2].c_str()};
  pb_result *result = nullptr;
  const pb_status status = pb_merge(parts, 3, &result, &error);
  const Outcome merged = Wrap(status, result, error), plain = Run();
  ExpectSameRun(merged, plain);
  EXPECT_TRUE(SameBits(merged, plain));
}

INSTANTIATE_TEST_SUITE_P(, Saved, testing::ValuesIn(kAnalyses), testing::PrintToStringParamName());

// Each attempt has fewer chances than a whole run, so it ends only if work is kept: the fit, the
// replicates and a wave's state.
TEST_F(Batch, ShortAttemptsAddUp) {
  Use(MakeStudy({1500}), {{"trim", "0.15"}, {"checkpoint", scratch_.Path("work")}});
  int whole = 1000;
  const Outcome plain = Run({{"checkpoint", scratch_.Path("other")}}, StopAt(whole));
  whole = 1000 - whole;
  for (int attempt = 1; attempt < 20; attempt++) {
    int left = whole * 2 / 3;
    const Outcome run = Run({}, StopAt(left));
    if (run.status == PB_STOPPED) continue;
    EXPECT_GT(attempt, 1);
    return ExpectSameRun(run, plain);
  }
  FAIL() << "no attempt finished";
}

TEST_F(Batch, ACheckpointMovesBetweenDevicesAndTeams) {
  Use(MakeCohort({900, 4, {0.01}}), {});
  const Outcome plain = Run();
  const Settings checkpoint = {{"checkpoint", scratch_.Path("work")}};
  int whole = 1000;
  Run({}, StopAt(whole));
  for (const char *device : {"cpu", "cuda", "cuda:all"}) {
    std::filesystem::remove(scratch_.Path("work"));
    int left = 1000 - whole - 1;
    ASSERT_EQ(Run(With({{"device", device == std::string("cpu") ? "cuda" : "cpu"}}, checkpoint),
                  StopAt(left))
                  .status,
              PB_STOPPED);
    ExpectSameRun(Run(With({{"device", device}}, checkpoint)), plain);
  }
}

TEST_F(Batch, MoreReplicatesOnlyAddAndFewerLoseNone) {
  Use(MakeCohort({500, 3}), {{"checkpoint", scratch_.Path("work")}});
  const Column first = Run({{"replicates", "30"}}).Replicates();
  EXPECT_EQ(Run({{"replicates", "9"}, {"level", "0.9"}}).result->resumed, 9);
  const Outcome longer = Run({{"replicates", "70"}});
  EXPECT_EQ(longer.result->resumed, 30);
  const Column all = longer.Replicates();
  EXPECT_EQ(Column(all.begin(), all.begin() + first.size()), first);
  ExpectSameRun(longer, Run({{"replicates", "70"}, {"checkpoint", scratch_.Path("other")}}));
}

TEST_F(Batch, ACheckpointInAnotherBasisGivesOnlyItsFinishedReplicates) {
  Use(MakeCohort({500, 3}), {{"checkpoint", scratch_.Path("work")}});
  const Outcome plain = Run({{"replicates", "0"}});
  std::ifstream file(scratch_.Path("work"), std::ios::binary);
  std::string bytes(std::istreambuf_iterator<char>(file), {});
  pb_arena arena = {};
  pb_parcel parcel = {};
  pb_options *options = nullptr;
  pb_error error;
  ASSERT_EQ(pb_parcel_unpack("checkpoint", "", {bytes.data(), bytes.size()}, &arena, &parcel,
                             &options, &error),
            PB_OK);
  const pb_lines &fits = parcel.tables[PB_PARCEL_FITS];
  std::for_each(fits.cells + 1, fits.cells + fits.width, [](double &cell) { cell *= 1.5; });
  const pb_bytes changed = pb_parcel_pack("checkpoint", &parcel);
  scratch_.Write("work", {changed.data, changed.size});
  int chances[] = {1000, 1000};
  EXPECT_TRUE(SameEstimates(Run({{"replicates", "0"}}, StopAt(chances[0])), plain, 0));
  Run({{"replicates", "0"}}, StopAt(chances[1]));
  EXPECT_GT(chances[1], chances[0]) << "in its own basis, the fit saves passes";
  free(changed.data);
  json_decref(parcel.header);
  pb_options_free(options);
  pb_arena_free(&arena);
}

TEST_F(Batch, AnyDamageToACheckpointIsRefused) {
  Use(MakeCohort({200, 1}), {{"checkpoint", scratch_.Path("work")}, {"replicates", "4"}});
  ASSERT_EQ(Run().status, PB_OK);
  std::ifstream file(scratch_.Path("work"), std::ios::binary);
  const std::string whole(std::istreambuf_iterator<char>(file), {});
  for (size_t at = 1; at < whole.size(); at += 37) {
    std::string changed = whole;
    changed[at] ^= 4;
    for (const std::string &bytes : {changed, whole.substr(0, at)}) {
      scratch_.Write("work", bytes);
      const Outcome run = Run();
      EXPECT_EQ(run.status, PB_BAD_INPUT) << at;
      EXPECT_THAT(run.message, HasSubstr("checkpoint"));
    }
  }
}

}  // namespace
