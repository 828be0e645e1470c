// The program from end to end, as a shell runs it.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <random>
#include <vector>

#include "paribus/paribus.h"
#include "tests/cli/json.h"
#include "tests/support/scratch.h"

namespace {

using testing::HasSubstr;
using testing::Not;

const std::string kEstimate =
    "estimate in.csv --treatment t --outcome y --covariates x --replicates 50 ";

class Program : public testing::Test {
 protected:
  Program() { WriteCohort("t,y,x"); }

  // The outcome is 2 t + x and a little noise, and x raises the chance of treatment.
  void WriteCohort(const std::string &header) {
    std::mt19937 random(1);
    std::uniform_real_distribution<double> uniform;
    std::ostringstream csv;
    csv << header << "\n";
    for (int row = 0; row < 300; row++) {
      const double x = uniform(random);
      const int t = uniform(random) < 0.25 + x / 2 ? 1 : 0;
      csv << t << "," << 2 * t + x + uniform(random) / 10 << "," << x << "\n";
    }
    scratch.Write("in.csv", csv.str());
  }

  std::string Read(const std::string &name) const {
    std::ostringstream bytes;
    bytes << std::ifstream(scratch.Path(name), std::ios::binary).rdbuf();
    return bytes.str();
  }

  // Returns the exit status, or -1 after a signal. `before` is for the shell.
  int Run(const std::string &arguments, const std::string &before = "") {
    std::string line = "cd '" + scratch.Path("") + "'; exec >out 2>err; " + before +
                       " exec '" PARIBUS_PROGRAM "' " + arguments;
    std::string shell = "/bin/sh";
    std::string flag = "-c";
    char *words[] = {shell.data(), flag.data(), line.data(), nullptr};
    pid_t child = 0;
    int status = 0;
    if (posix_spawn(&child, words[0], nullptr, nullptr, words, environ) != 0) return -1;
    waitpid(child, &status, 0);
    out = Read("out");
    err = Read("err");
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }

  void ExpectRefusal(const std::string &arguments, const std::string &message) {
    EXPECT_EQ(Run(arguments), 2) << arguments;
    EXPECT_THAT(err, testing::AllOf(testing::StartsWith("paribus: "), HasSubstr(message)));
    EXPECT_EQ(out, "");
  }

  Scratch scratch;
  std::string out;
  std::string err;
};

TEST_F(Program, HelpAndVersion) {
  ASSERT_EQ(Run("--version"), 0);
  EXPECT_EQ(out, std::string("paribus ") + pb_version() + "\n");
  EXPECT_EQ(Run(""), 2);
  EXPECT_THAT(err, HasSubstr("Usage"));
  for (const std::string command : {"", "inspect", "convert", "simulate", "devices", "estimate"}) {
    ASSERT_EQ(Run(command + " --help"), 0);
    EXPECT_THAT(out, HasSubstr("Example:\n  paribus " + command));
    std::istringstream lines(out);
    for (std::string line; std::getline(lines, line);) EXPECT_LE(line.size(), 100U) << line;
  }
  for (int i = 0; const pb_option_info *option = pb_option_at(i); i++) {
    const bool listed = out.find(std::string("\n  --") + option->name + " ") != std::string::npos;
    EXPECT_EQ(listed, (option->commands & PB_COMMAND_ESTIMATE) != 0) << option->name;
  }
}

TEST_F(Program, BadUsageSaysWhatToDo) {
  ExpectRefusal("estimat in.csv", "did you mean estimate?");
  ExpectRefusal("estimate", "needs DATA");
  ExpectRefusal("convert in.csv", "needs DATA OUT.h5");
  ExpectRefusal("estimate in.csv --outcome y", "--treatment COLUMN");
  ExpectRefusal("estimate in.csv --treatment --outcome y", "--treatment needs a value");
  ExpectRefusal("inspect in.csv --replicates 5", "not an option of inspect");
  ExpectRefusal("inspect absent.csv", "absent.csv");
  ExpectRefusal(kEstimate + "--covarites x", "did you mean --covariates?");
  ExpectRefusal(kEstimate + "-seed 2", "did you mean --seed?");
  ExpectRefusal(kEstimate + "--propensity x", "there is no option --propensity;");
  ExpectRefusal(kEstimate + "--covariates x + z", "quotes");
  ExpectRefusal(kEstimate + "--level", "needs a value");
  ExpectRefusal(kEstimate + "--level=95", "between 0 and 1");
  ExpectRefusal(kEstimate + "--save-weights 2", "needs --output");
  ExpectRefusal(kEstimate + "--interval bca --resample exponential", "--resample poisson");
}

TEST_F(Program, TheTableAndTheJsonAgree) {
  ASSERT_EQ(Run(kEstimate + "--json a.json --output a.h5 --save-weights=2"), 0) << err;
  const Json saved(Read("a.json"));
  ASSERT_EQ(saved.Size("estimates"), 4U);
  EXPECT_EQ(saved.Text("estimates/3/estimator"), "aipw");
  EXPECT_NEAR(saved.Number("estimates/3/estimate"), 2, 0.02);
  EXPECT_GT(saved.Number("estimates/0/lower"), 2);
  EXPECT_THAT(out, HasSubstr(std::to_string(saved.Number("estimates/3/estimate")).substr(0, 5)));
  EXPECT_THAT(Read("a.h5"), HasSubstr(saved.Text("input/hash")));

  ASSERT_EQ(Run(kEstimate + "--json -"), 0) << err;
  EXPECT_TRUE(json_equal(Json(out).At("estimates"), saved.At("estimates")));
}

TEST_F(Program, AConvertedTableGivesTheSameResult) {
  ASSERT_EQ(Run(kEstimate + "--json -"), 0) << err;
  const Json from_csv(out);
  ASSERT_EQ(Run("convert in.csv in.h5"), 0) << err;
  ASSERT_EQ(Run("estimate in.h5 --treatment t --outcome y --covariates x --replicates 50 --json -"),
            0)
      << err;
  EXPECT_TRUE(json_equal(Json(out).At("estimates"), from_csv.At("estimates")));
}

TEST_F(Program, TheOtherCommandsRun) {
  ASSERT_EQ(Run("simulate s.h5 --rows 2000 --columns 3"), 0) << err;
  EXPECT_THAT(out, HasSubstr("True average treatment effect: "));
  ASSERT_EQ(Run("inspect s.h5"), 0) << err;
  EXPECT_THAT(out, HasSubstr("X"));
  EXPECT_EQ(Run("estimate s.h5 --treatment t --outcome y --covariates X --replicates 0"), 0) << err;
  ASSERT_EQ(Run("devices"), 0) << err;
  EXPECT_THAT(out, HasSubstr("cpu"));
}

TEST_F(Program, OtherFailuresHaveTheirOwnStatus) {
  EXPECT_EQ(Run(kEstimate + "--device cuda:999"), 4);
  scratch.Write("in.csv", "t,y,x\n0,1.5,1\n0,2.5,2\n0,3.5,4\n1,4.5,3\n");
  EXPECT_EQ(Run(kEstimate + "--json a.json"), 3);
  EXPECT_FALSE(std::filesystem::exists(scratch.Path("a.json")));
}

TEST_F(Program, HostileNamesStayText) {
  WriteCohort("<script>,=cmd(),\033[2Jx");
  const std::string arguments =
      "estimate in.csv --treatment '<script>' --outcome '=cmd()' --covariates . --replicates 0 ";
  ASSERT_EQ(Run(arguments + "--json a.json"), 0) << err;
  const Json json(Read("a.json"));
  EXPECT_EQ(json.Text("estimates/0/outcome"), "=cmd()");
  EXPECT_EQ(json.Text("settings/treatment"), "<script>");
  for (const std::string &again :
       {arguments, arguments + "--json -", arguments + "--outcome '\033[2Jy'",
        std::string("inspect in.csv")}) {
    Run(again);
    EXPECT_THAT(out + err, Not(HasSubstr("\033"))) << again;
  }
}

TEST_F(Program, BadOutputsAreRefusedBeforeTheDataAreRead) {
  const std::string before = Read("in.csv");
  const std::string doomed = kEstimate + "--outcome absent ";
  ExpectRefusal(doomed + "--json ./in.csv", "is the input");
  ExpectRefusal(doomed + "--output in.csv", "is the input");
  ExpectRefusal(doomed + "--output no/such.h5", "cannot write");
  ExpectRefusal(doomed + "--output . ", "folder");
  ExpectRefusal(doomed + "--json a --output ./a", "both name");
  EXPECT_EQ(Read("in.csv"), before);
}

TEST_F(Program, AFullDiskKeepsTheOlderResultAndStillPrintsTheTable) {
  scratch.Write("a.h5", "older");
  EXPECT_EQ(Run(kEstimate + "--output a.h5 --save-weights 50", "ulimit -f 32;"), 4);
  EXPECT_EQ(Read("a.h5"), "older");
  EXPECT_THAT(err, testing::MatchesRegex("paribus: cannot write a.h5: [^\n]*\n"));
  EXPECT_THAT(out, HasSubstr("aipw"));
}

TEST_F(Program, AFailedWriteToStandardOutputIsStatusFour) {
  EXPECT_EQ(Run(kEstimate + ">/dev/full"), 4);
  EXPECT_THAT(err, HasSubstr("standard output"));
}

}  // namespace
