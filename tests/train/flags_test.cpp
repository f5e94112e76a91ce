#include <doctest/doctest.h>

#include <ringlet/core/error.hpp>
#include <ringlet/train/settings.hpp>
#include <tests/support/scratch_folder.hpp>

using namespace ringlet;
using doctest::Contains;

namespace {

struct Program {
  ScratchFolder folder;
  TrainSettings settings;
  std::string data;
  std::optional<std::string> prompt;
  Flags flags;

  Program() {
    flags.text("--data,--data-root", data, "").input();
    flags.text("--generate", prompt, "");
    settings.add_flags(flags);
  }

  void parse(const std::vector<std::string>& words, const std::string& config = "") {
    const std::string path = folder.write("run.toml", config);
    std::vector<const char*> argv = {"program", "--config", path.c_str()};
    for (const std::string& word : words) argv.push_back(word.c_str());
    REQUIRE(flags.parse(static_cast<int>(argv.size()), argv.data()));
  }
};

}  // namespace

TEST_CASE_FIXTURE(Program, "a file gives flags of every kind, under any spelling") {
  parse({},
        "\xEF\xBB\xBF# A recipe, for once\r\n"
        "data_root = \"set #2, final\"  # it's here\r\n"
        "generate = 'C:\\a \"b\"'\n"
        "batch-size=010\n"
        "no_decay-1d = true\n"
        "no_eval = false\n"
        "betas = [0.8, 0.95]\n"
        "lr_scale = ['a=2']\n"
        "freeze = [\n  \"a.*\",  # the stem\n  \"b.[01].*\",\n]\n");
  CHECK(data == "set #2, final");
  CHECK(prompt == "C:\\a \"b\"");
  CHECK(settings.batch_size == 10);
  CHECK(!settings.decays_1d);
  CHECK(settings.evaluates);
  CHECK(settings.betas == std::vector{0.8, 0.95});
  CHECK(settings.lr_scales == Flags::Words{"a=2"});
  CHECK(settings.freeze == Flags::Words{"a.*", "b.[01].*"});
  CHECK(flags.given("--data"));
  CHECK(!flags.given("--no-eval"));
}

TEST_CASE_FIXTURE(Program, "the command line wins over the file, and over a rival in it") {
  parse({"--lr=2", "--epochs", "3", "--freeze", "b", "--freeze", "c", "--drop_last=false"},
        "lr = 1\nsteps = 9\nfreeze = 'a'\ndrop_last = true\nwd = 0.5\n");
  CHECK(settings.lr == 2);
  CHECK(settings.steps == 0);
  CHECK(settings.freeze == Flags::Words{"b", "c"});
  CHECK(!settings.drop_last);
  CHECK(settings.weight_decay == 0.5);
}

TEST_CASE("a fault in a file names the file") {
  for (const auto& [config, message] :
       std::map<std::string, std::string>{{"epoch = 3", "'epoch' is no flag"},
                                          {"lr = -1", "--lr must be at least 0"},
                                          {"lr = 1\nwd = 1\nlr = 2", "--lr takes one value"},
                                          {"data = ['a', 'b']", "--data takes one value"},
                                          {"data = \"a", "line 1: a quote is not closed"},
                                          {"data = \"a\\tb\"", "line 1: escapes"},
                                          {"freeze = ['a',\nlr = 1", "brackets"},
                                          {"no_eval = 3", "true or false"},
                                          {"[train]\nlr = 1", "a table named 'train'"},
                                          {"config = 'other.toml'", "'config' is no flag"}}) {
    CHECK_THROWS_WITH_AS(Program().parse({}, config), Contains(message.c_str()), InputError);
    CHECK_THROWS_WITH_AS(Program().parse({}, config), Contains("run.toml"), InputError);
  }
}

TEST_CASE("no value of a flag is dropped") {
  CHECK_THROWS_WITH_AS(Program().parse({"--data", "a", "--data_root", "b"}),
                       "--data takes one value, but was given 2", InputError);
  CHECK_THROWS_WITH_AS(Program().parse({"--out", "--resume"}), "--out needs a value", InputError);
  CHECK_THROWS_WITH_AS(Program().parse({"--out", "--lr", "1"}), "--out needs a value", InputError);
  CHECK_THROWS_AS(Program().parse({"--out"}), InputError);
  CHECK_THROWS_AS(Program().parse({"--out", ""}), InputError);
  CHECK_THROWS_AS(Program().parse({"--resume", "yes"}), InputError);
  CHECK_NOTHROW(Program().parse({"--lr", "0.1", "--lr", "1e-1", "--generate", ""}));
}

TEST_CASE_FIXTURE(Program, "a mode refuses the flags that it does not use") {
  parse({"--seed", "1", "--wd", "1", "--epochs", "2", "--data", "a"});
  CHECK_THROWS_WITH_AS(flags.refuse({"Training", "Optimizer", "--out"}, "--generate", {"--seed"}),
                       "--epochs, --wd do not go with --generate", InputError);
}

TEST_CASE_FIXTURE(Program, "a program's own flag takes the place of a shared one") {
  int steps = 0;
  flags.number("--steps", steps, "");
  parse({"--steps", "4"});
  CHECK(steps == 4);
  CHECK(settings.steps == 0);
  CHECK_THROWS_WITH(flags.text("--data", data, ""), Contains("defined twice"));
}

TEST_CASE_FIXTURE(Program, "a run's flags fill in what this job leaves out") {
  parse({"--steps", "7", "--lr", "3"});
  flags.inherit({{"--wd", {"0.25"}}, {"--max-steps", {"5"}}, {"--betas", {"0.5", "0.75"}}},
                {{"--epochs", {"40"}}, {"--lr", {"1"}}, {"--seed", {"2"}}});
  CHECK(settings.lr == 3);
  CHECK(settings.epochs == TrainSettings().epochs);
  CHECK(settings.max_steps == 0);
  CHECK(settings.betas == std::vector{0.5, 0.75});
  CHECK((settings.seed == 2 && flags.given("--seed") && !flags.given_now("--seed")));
  CHECK((settings.weight_decay == 0.25 && flags.chosen("--wd") && !flags.given("--wd")));
}
