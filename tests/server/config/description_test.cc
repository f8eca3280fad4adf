// Models whose files describe them, in a configuration and without one.
#include "server/config/model_files.h"
#include "tests/server/config/fixture.h"

namespace laneway::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

constexpr std::string_view kDescribedKeys = R"(1
{"inputs": [{"name": "ids", "type": "INT64", "shape": ["rows", "tokens"]}],
 "outputs": [{"name": "y", "type": "FP16", "shape": ["rows", "tokens+1"]}],
 "options": {"rows_independent": true, "lengths": [8, 16], "ids.below": 50}, "max_batch": 8})";

// The end of an archive whose comment is this description, after more bytes than are ever read.
std::string PackageWith(std::string_view description) {
  const std::string comment = Cat("laneway-description ", description);
  return Cat(std::string(70'000, '\0'), static_cast<char>(comment.size() % 256),
             static_cast<char>(comment.size() / 256), comment);
}

class Description : public ConfigFile {
 protected:
  Description() { dir().Write("m.pt2", PackageWith(kDescribedKeys)); }

  static std::string Entry(std::string_view keys) {
    return Cat("models:\n  - {name: m, file: m.pt2, ", keys, "}\n");
  }
  [[nodiscard]] ModelSpec Spec(std::string_view keys = "") const {
    return Load(Entry(keys)).models.at(0).spec;
  }
  [[nodiscard]] absl::StatusOr<Config> Files(const std::vector<std::string>& names) const {
    std::vector<std::string> files;
    files.reserve(names.size());
    for (const std::string& name : names) files.push_back(dir().path() / name);
    return LoadModelFiles(files);
  }
};

TEST_F(Description, GivesTheTensorsOptionsAndBatch) {
  const ModelSpec spec = Spec();
  EXPECT_THAT(spec.inputs, ElementsAre(TensorSpec{"ids", DataType::kInt64, {-1, -1}}));
  EXPECT_THAT(spec.outputs, ElementsAre(TensorSpec{"y", DataType::kFp16, {-1, -1}}));
  EXPECT_EQ(spec.input_sizes.at(1).formula.text, "tokens");
  EXPECT_EQ(spec.output_sizes.at(1).formula.text, "tokens+1");
  EXPECT_THAT(spec.options, ElementsAre(Pair("ids.below", "50"), Pair("lengths", "8,16"),
                                        Pair("rows_independent", "true")));
  EXPECT_EQ(spec.max_batch, 8);
  EXPECT_EQ(Spec("handler: torch, inputs: [], outputs: []"), spec);
}

TEST_F(Description, IsOverriddenByOptionsBatchAndOutputs) {
  const ModelSpec spec = Spec(
      "max_batch: 2, options: {lengths: none, graphs: false}, "
      "outputs: [{name: y, type: FP32, shape: [rows, -1]}]");
  EXPECT_THAT(spec.options, ElementsAre(Pair("graphs", "false"), Pair("ids.below", "50"),
                                        Pair("lengths", "none"), Pair("rows_independent", "true")));
  EXPECT_EQ(spec.max_batch, 2);
  EXPECT_THAT(spec.outputs, ElementsAre(TensorSpec{"y", DataType::kFp32, {-1, -1}}));
  EXPECT_EQ(spec.output_sizes.size(), 1);
}

TEST_F(Description, InputsMustAgreeWithIt) {
  EXPECT_EQ(Spec("inputs: [{name: ids, type: INT64, shape: [rows, tokens]}]"), Spec());
  for (const char* tensor : {"name: x, type: INT64, shape: [rows, tokens]",
                             "name: ids, type: INT32, shape: [rows, tokens]",
                             "name: ids, type: INT64, shape: [tokens, rows]"}) {
    EXPECT_THAT(Refusal(Entry(Cat("inputs: [{", tensor, "}]"))),
                AllOf(HasSubstr("2: models[0].inputs: differs from the inputs that"),
                      HasSubstr("[{name: ids, type: INT64, shape: [rows, tokens]}]; remove")));
  }
}

TEST_F(Description, IsReadOnlyForTorchAndOnlyAtTheVeryEnd) {
  EXPECT_TRUE(Spec("handler: echo").inputs.empty());
  for (const std::string& bytes : {PackageWith(kDescribedKeys) + "more", std::string(),
                                   Cat("laneway-description ", kDescribedKeys)}) {
    dir().Write("m.pt2", bytes);
    EXPECT_TRUE(Spec().inputs.empty());
  }
}

TEST_F(Description, OfAnotherVersionOrDamagedIsRefused) {
  for (const auto& [description, cause] :
       {std::pair("2\n{}", "is of version '2', and this server reads version 1"),
        std::pair("1\n{\"inputs\": [", "is damaged"), std::pair("1", "needs the key 'inputs'"),
        std::pair("1\n{\"handler\": \"echo\"}", "handler: unknown key")}) {
    dir().Write("m.pt2", PackageWith(description));
    EXPECT_THAT(Refusal(Entry("")), AllOf(HasSubstr("2: models[0].file: "), HasSubstr(cause)));
    EXPECT_THAT(Files({"m.pt2"}), FailsWith(absl::StatusCode::kInvalidArgument, cause));
  }
}

TEST_F(Description, FilesAloneAreModelsNamedAfterTheirStems) {
  dir().Write("other/score.v2.py", "");
  dir().Write("echo.py", "");
  const Config config = Must(Files({"m.pt2", "other/score.v2.py", "echo.py"}));
  const Config written = Load(
      "models: [{name: m, file: m.pt2}, {name: score.v2, file: other/score.v2.py},"
      "         {name: echo, handler: python, file: echo.py}]");
  EXPECT_EQ(FormatConfig(config), FormatConfig(written));
  EXPECT_EQ(FormatConfig(Load(FormatConfig(config))), FormatConfig(config));
  EXPECT_TRUE(config.models.at(0).placed_by_cost);
}

TEST_F(Description, FilesThatCannotBeServedAloneAreRefused) {
  for (const char* name : {"m.py", "plain.pt2", "script.pt", "a.YAML", "a.plan", "a b.py", "d/e"}) {
    dir().Write(name, "");
  }
  for (const auto& [name, cause] :
       {std::pair("m.py", "m.py: duplicate model name 'm', first given by "),
        std::pair("gone.pt2", "gone.pt2: cannot find it: No such file"),
        std::pair("plain.pt2", "plain.pt2: does not describe its tensors"),
        std::pair("script.pt", "script.pt: does not describe its tensors"),
        std::pair("a.YAML", "a.YAML: is a configuration, not a model"),
        std::pair("a.plan", "a.plan: its extension implies no handler"),
        std::pair("a b.py", "'a b' is not a name"), std::pair("d", "d: is not a file")}) {
    EXPECT_THAT(Files({"m.pt2", name}), FailsWith(absl::StatusCode::kInvalidArgument, cause));
  }
  EXPECT_THAT(Files(std::vector<std::string>(257, "m.py")),
              FailsWith(absl::StatusCode::kInvalidArgument, "over the limit of 256 models"));
}

}  // namespace
}  // namespace laneway::test
