#include "host/io/npy.hpp"
#include "tests/models/outputs.hpp"

namespace dagmill {
namespace {

using testing::ElementsAre;
using testing::ElementsAreArray;
using testing::HasSubstr;
using CheckpointFile = InScratchFolder;

std::string safetensors(const std::string& header, const std::string& data) {
  std::string length(8, '\0');
  length[0] = static_cast<char>(header.size());
  return length + header + data;
}

TEST_F(CheckpointFile, EveryFormatKeepsEveryValue) {
  const std::vector<double> values = {0.1, -0.0, 5e-324, 1e300, -INFINITY, NAN, 3};
  const Metadata metadata = {{"license", "\"MIT\"\n"}};
  for (const Checkpoint& checkpoint : {Checkpoint({{"z", {2, 1, 3}}, {"a", {}}}, values, metadata),
                                       Checkpoint(values, metadata)}) {
    for (const std::string name : {"c.safetensors", "c.json", "c.JSON.gz", "c.npy"}) {
      save(checkpoint, path(name));
      const Checkpoint copy = load_checkpoint(path(name));
      EXPECT_THAT(copy.values(), testing::Pointwise(testing::NanSensitiveDoubleEq(), values));
      EXPECT_EQ(copy.values()[0], 0.1);
      EXPECT_TRUE(std::signbit(copy.values()[1]));
      if (name == "c.npy") continue;
      EXPECT_THAT(copy.tensors(), ElementsAreArray(checkpoint.tensors()));
      EXPECT_EQ(copy.metadata(), metadata);
    }
  }
  EXPECT_TRUE(checkpoint_from_bytes(to_bytes(Checkpoint())).values().empty());
}

TEST_F(CheckpointFile, IsFloat32OnlyWhereThatIsExact) {
  EXPECT_THAT(to_bytes(Checkpoint(std::vector<double>{0.1F, INFINITY, NAN})), HasSubstr("F32"));
  EXPECT_THAT(to_bytes(Checkpoint(std::vector{0.5, 0.1})), HasSubstr("F64"));
  EXPECT_THAT(to_bytes(Checkpoint(std::vector{0x1p200})), HasSubstr("F64"));
}

TEST_F(CheckpointFile, WidensHalfPrecision) {
  const Checkpoint checkpoint =
      checkpoint_from_bytes(safetensors(R"({"b":{"dtype":"BF16","shape":[],"data_offsets":[2,4]},)"
                                        R"("h":{"dtype":"F16","shape":[1],"data_offsets":[0,2]}} )",
                                        "\x80\x3E\x20\xC0"));
  EXPECT_THAT(checkpoint.tensors(), ElementsAre(TensorInfo{"h", {1}}, TensorInfo{"b", {}}));
  EXPECT_THAT(checkpoint.values(), ElementsAre(1.625, -2.5));
}

TEST_F(CheckpointFile, RefusesWhatTheSafetensorsSpecificationForbids) {
  const std::string good = R"({"a":{"dtype":"U8","shape":[2],"data_offsets":[0,2]},)"
                           R"("b":{"dtype":"I8","shape":[1],"data_offsets":[2,3]}})";
  const auto reading = [](const std::string& bytes) {
    return [=] { checkpoint_from_bytes(bytes); };
  };
  EXPECT_NO_THROW(reading(safetensors(good, "abc"))());
  EXPECT_THAT(reading(safetensors(good, "ab")), fails_with("cut off inside tensor 'b'"));
  EXPECT_THAT(reading(safetensors(good, "abcd")), fails_with("follow the last tensor"));
  EXPECT_THAT(reading(safetensors(good, "").replace(5, 1, "\x01")), fails_with("the limit is"));
  for (const auto& [from, to, message] : std::vector<std::array<std::string, 3>>{
           {"[2,3]", "[1,2]", "may not overlap"},
           {"[2,3]", "[3,4]", "leave gaps"},
           {"[2]", "[3]", "takes 3 bytes"},
           {"[2]", "[-2]", "negative extent"},
           {R"([1],"data_offsets":[2,3])", R"([1000000000],"data_offsets":[2,1000000002])",
            "cut off"},
           {"\"b\"", "\"a\"", "'a' is repeated"},
           {"I8", "C64", "has the dtype C64"}}) {
    EXPECT_THAT(reading(safetensors(edited(good, from, to), "abc")), fails_with(message));
  }
}

TEST_F(CheckpointFile, RefusesRaggedLists) {
  for (const char* text : {R"({"w": [[1, 2], [3]]})", R"({"w": [1, [2]]})", R"({"w": [[], 1]})"}) {
    EXPECT_THAT([&] { checkpoint_from_bytes(text); }, fails_with("the lists of 'w' differ"));
  }
  EXPECT_THAT([] { checkpoint_from_bytes(R"({"w": [null]})"); }, fails_with("expected a number"));
}

TEST_F(CheckpointFile, AMismatchNamesTheFileAndEveryFault) {
  const LoadOptions options{.checkpoint = put("c.json", R"({"weight": [1, 2, 3, 4], "b": 0})")};
  EXPECT_THAT([&] { load(kSamples / "v1.json", options); },
              testing::ThrowsMessage<InputError>(testing::MatchesRegex(
                  ".*c.json: .*'weight' has the shape.*'bias'.* is missing.*'b' is surplus")));
}

TEST_F(CheckpointFile, AMatrixHoldsOneCheckpointARow) {
  const std::array<float, 6> values = {1, 2, 3, 4, 5, 6};
  const auto file =
      put("m.npy", io::npy_header(Precision::float32, Shape{3, 2})
                       .append(reinterpret_cast<const char*>(&values), sizeof values));
  EXPECT_TRUE(is_checkpoint_matrix_file(file));
  EXPECT_FALSE(is_checkpoint_matrix_file(kSamples / "v1.checkpoint.npy"));
  EXPECT_FALSE(is_checkpoint_matrix_file(kSamples / "v1.checkpoint.json"));
  EXPECT_THAT(load_checkpoint_matrix(file).view().row(2), ElementsAre(5, 6));
  EXPECT_THAT([&] { load_checkpoint(file); }, fails_with("this array is [3, 2]"));
}

}  // namespace
}  // namespace dagmill
