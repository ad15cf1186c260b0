#include <algorithm>
#include <numeric>
#include <random>

#include "dagmill/generate.hpp"
#include "dagmill/layers.hpp"
#include "dagmill/population.hpp"
#include "dagmill/rows.hpp"
#include "dagmill/training.hpp"
#include "tests/io/scratch.hpp"

namespace dagmill {
namespace {

using Names = std::vector<std::string>;
using testing::ElementsAre;
using testing::Optional;

auto match(const Names& names, const Names& labels) {
  return match_columns({names.size(), names}, labels);
}

TEST(MatchColumns, TakesTheLabelThatIsMostLikeEachName) {
  const auto swapped = Optional(ElementsAre(1, 0));
  EXPECT_THAT(match({"age", "net_pay"}, {"Net Pay\u00A0", "\uFEFFage", "note"}), swapped);
  EXPECT_THAT(match({"a", "A"}, {" A", "a\t"}), swapped);
  EXPECT_THAT(match({"a", "b"}, {"b", "a", "A", "a "}), swapped);
  EXPECT_THAT(match({"ΟΔΌΣ", "é"}, {"É", "οδός"}), swapped);
  EXPECT_THAT(match({"1", "0"}, {"0", "1"}), swapped);
  EXPECT_THAT(match({"y", "y"}, {"y", "y"}), Optional(ElementsAre(0, 1)));
}

TEST(MatchColumns, NamesAllOrNone) {
  EXPECT_EQ(match({"a", "b"}, {"c", "\xFF", ""}), std::nullopt);
  EXPECT_EQ(match({"1", "2"}, {"0", "1"}), std::nullopt);
  EXPECT_THAT([] { match({"a", "A"}, {"a", "b"}); }, fails_with("but not \"A\""));
  EXPECT_THAT([] { match({"ab", "c"}, {"AB", "c", "Ab"}); }, fails_with("columns 1 and 3"));
}

Model with_input_names(const Model& model, Names names) {
  Architecture::Data data = model.architecture().data();
  data.description.input_tensors.clear();
  data.description.input_names = std::move(names);
  return {Architecture(std::move(data)), model.checkpoint()};
}

// Between them, these read inputs as runs and as pooled lists.
TEST(AlignedMembers, GiveTheBitsThatTheyGiveAlone) {
  const Architecture dense = layers::mlp({6, 5, 4}, Activation::tanh);
  std::vector<Model> models = {Model(dense, initial_checkpoint(dense))};
  models.push_back(models[0]);
  for (std::uint64_t seed = 0; seed < 8; ++seed) {
    models.push_back(random_dag({.inputs = 6, .nodes = 40, .outputs = 4, .seed = seed}));
  }
  const Matrix<float> rows = random_rows<float>(5, 6);
  const Options cpu{.device = Device::cpu(), .precision = Precision::float32, .threads = 1};

  std::mt19937 random(1);
  std::vector<std::size_t> columns = {0, 1, 2, 3, 4, 5};
  std::vector<float> want(models.size() * 5 * 4);
  const StackView<float> alone{{want.data(), 5, 4}, models.size()};
  for (std::size_t member = 0; member < models.size(); ++member) {
    Names names;
    Matrix<float> own(5, 6);
    for (const std::size_t column : columns) {
      for (std::size_t row = 0; row < 5; ++row) own(row, names.size()) = rows(row, column);
      names.push_back("input " + std::to_string(column));
    }
    models[member] = with_input_names(models[member], names);
    Evaluator(models[member], cpu).evaluate(own, alone[member]);
    std::ranges::shuffle(columns, random);
  }

  const Population population(models, cpu);
  std::vector<float> got(want.size());
  population.evaluate(StackView<const float>::shared(rows, models.size()),
                      StackView<float>{{got.data(), 5, 4}, models.size()});
  EXPECT_EQ(got, want);
  EXPECT_EQ(input_schema(population.members()[3].architecture()).names,
            input_schema(models[0].architecture()).names);
}

}  // namespace
}  // namespace dagmill
