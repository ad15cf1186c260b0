#include <gtest/gtest.h>

#include "dagmill/builder.hpp"
#include "dagmill/limits.hpp"
#include "dagmill/model.hpp"
#include "tests/support/compare.hpp"

namespace dagmill {
namespace {

using Data = Architecture::Data;

std::string repeated(std::string_view text, std::size_t count) {
  std::string result;
  while (count-- > 0) result += text;
  return result;
}

TEST(Function, NamesRoundTrip) {
  EXPECT_EQ(find_activation("softplus"), Activation::softplus);
  EXPECT_EQ(find_reduce(to_string(Reduce::logsumexp)), Reduce::logsumexp);
  EXPECT_EQ(find_precision("float64"), Precision::float64);
  EXPECT_FALSE(find_activation("Relu"));
  EXPECT_TRUE(refuses([] { return Function(Activation{200}); }, "no activation"));
  EXPECT_TRUE(refuses([] { return Function(Reduce{8}); }, "no reduction"));
}

TEST(Function, PlainActivationIsAnExpressionOfTwoInstructions) {
  const Function function;
  const Expression& expression = function.expressions().front();
  EXPECT_EQ(function.reduce(), Reduce::sum);
  EXPECT_EQ(expression.text(), "identity");
  ASSERT_EQ(expression.instructions().size(), 2);
  EXPECT_EQ(expression.instructions()[1].op, Instruction::Op::activate);
}

TEST(Function, CountsArgumentsAndResults) {
  const std::string expressions[] = {"a[4]", " softmax(a[0], 1, a[1]) ", "2"};
  const Function function = Function::of_arguments(expressions);
  EXPECT_EQ(function.argument_count(), 5);
  EXPECT_EQ(function.result_count(), 5);
}

TEST(Expression, NamesTheColumnAndTheCause) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"", "column 1 of \"\": expected a number"},
      {"a[0] +", "column 7"},
      {"a[0] a[1]", "column 6 of \"a[0] a[1]\": expected an operator"},
      {"(a[0]", "expected ')'"},
      {"2 * rellu(a[0])", "column 5 of \"2 * rellu(a[0])\": unknown name 'rellu'"},
      {"relu", "expected '(' after relu"},
      {"relu(1, 2)", "takes 1 term, not 2"},
      {"where(1, 2)", "takes 3 terms, not 2"},
      {"max(1,)", "column 7"},
      {"x", "not x"},
      {"a", "expected '['"},
      {"a[-1]", "expected an index"},
      {"a[4294967295]", "expected an index"},
      {"1e999", "does not fit"},
      {".", "expected a number"},
      {"nan", "unknown name"},
      {"softmax()", "at least one"},
      {"-softmax(1)", "whole expression"},
      {"softmax(1) + 1", "whole expression"},
      {"exp(log_softmax(1))", "whole expression"},
      {std::string_view("1\0", 2), "column 2"}};
  for (const auto& test : cases) {
    EXPECT_TRUE(refuses([&] { Expression::of_arguments(test.first); }, test.second)) << test.first;
  }
  EXPECT_TRUE(refuses([] { Expression::of_x("a[0]"); }, "reads x"));
  EXPECT_TRUE(refuses([] { Expression::of_x("softmax(x)"); }, "whole expression"));
}

TEST(Expression, LimitsNestingButNotLength) {
  const auto nested = [](std::size_t depth) {
    return Expression::of_x(repeated("abs(", depth) + "x" + repeated(")", depth));
  };
  EXPECT_EQ(nested(limits::kNesting).instructions().size(), limits::kNesting + 1);
  EXPECT_TRUE(refuses([&] { nested(limits::kNesting + 1); }, "limit"));
  EXPECT_EQ(Expression::of_x("x" + repeated("+(x)", 500'000)).instructions().size(), 1'000'001);
  EXPECT_EQ(Expression::of_x(repeated("-", 1'000'001) + "x").instructions().size(), 2);
  EXPECT_TRUE(refuses([] { Expression::of_x("median(x" + repeated(",x", 4096) + ")"); }, "limit"));
}

// Two inputs, w[3] and b; a sum over a run, and a vector node over a pooled list.
Data small_network() {
  Builder builder;
  const Ref x = builder.add_inputs(2);
  const Ref w = builder.add_parameter("w", {3});
  const Ref h = builder.add_node(builder.add_function(Activation::relu), RefList::run(x, 2),
                                 RefList::run(w, 2), builder.add_parameter("b"));
  builder.add_output(builder.add_node({h, x, h}, Function::of_arguments("softmax(a[0], a[2])")) +
                     1);
  return builder.data();
}

TEST(Architecture, CountsWhatItHolds) {
  const Architecture architecture(small_network());
  EXPECT_EQ(architecture.value_count(), 3);
  EXPECT_EQ(architecture.parameter_count(), 4);
  EXPECT_EQ(architecture.edge_count(), 5);
}

void resize(Node& node, std::uint32_t size) {
  node.sources = node.weights = RefList::run(Ref::one(), size, 0);
}

TEST(Architecture, RefusesEachBrokenInvariant) {
  // clang-format off
  const std::pair<void (*)(Data&), std::string_view> cases[] = {
      {[](Data& d) { d.constants = {0}; }, "0 and 1"},
      {[](Data& d) { d.constants[0] = -0.0; }, "0 and 1"},
      {[](Data& d) { d.input_count = 1; }, "node 0 reads input 1"},
      {[](Data& d) { d.input_count = 1U << 30; }, "limit"},
      {[](Data& d) { d.parameters[1].name = "w"; }, "called 'w'"},
      {[](Data& d) { d.parameters[0].shape = {-1}; }, "negative"},
      {[](Data& d) { d.parameters[0].shape = {0, 1LL << 32, 1LL << 32}; }, "limit"},
      {[](Data& d) { d.nodes[0].function = 2; }, "has function 2"},
      {[](Data& d) { d.nodes[0].weights.size = 1; }, "2 sources but 1 weights"},
      {[](Data& d) { d.nodes[0].weights.stride = 4; }, "parameter 4"},
      {[](Data& d) { d.nodes[0].weights.stride = -1; }, "parameter -1"},
      {[](Data& d) { d.nodes[0].sources.stride = 1 << 30; }, "reads input"},
      {[](Data& d) { d.nodes[0].sources.start = 1ULL << 32; }, "no Ref"},
      {[](Data& d) { d.nodes[0].bias = Ref::value(0); }, "only 0 before it"},
      {[](Data& d) { d.nodes[1].bias = Ref::one(); }, "not a sum"},
      {[](Data& d) { d.nodes[1].first_value = 2; }, "from 2, not from 1"},
      {[](Data& d) { d.nodes[1].sources.start = ~0ULL; }, "outside the pool"},
      {[](Data& d) { d.nodes[1].sources.start = 1; }, "outside the pool"},
      {[](Data& d) { resize(d.nodes[1], 2); }, "reads a[2], but has 2"},
      {[](Data& d) { d.pool[2] = Ref::value(1); }, "node 1 reads node value 1"},
      {[](Data& d) { d.pool.push_back(Ref::value(3)); }, "node value 3"},
      {[](Data& d) { d.outputs = {Ref()}; }, "names nothing"},
      {[](Data& d) { d.description.precision = Precision{2}; }, "no precision"},
      {[](Data& d) { d.description.input_names = {"x"}; }, "1 names are given for 2 inputs"},
      {[](Data& d) { d.description.input_names = d.description.node_names = {"x", "y"}; }, "twice"},
      {[](Data& d) { d.description.output_tensors = {{"y", {2}}}; }, "hold 2 values"},
      {[](Data& d) { d.functions[0] = Reduce::median; resize(d.nodes[0], 4097); }, "median of 4097"},
      {[](Data& d) {
         d.nodes.resize(5, d.nodes[0]);
         for (std::uint32_t i = 0; i < 5; ++i) {
           resize(d.nodes[i] = d.nodes[0], 1'000'000'000);
           d.nodes[i].first_value = i;
         }
       }, "edges, which is the limit"}};
  // clang-format on
  for (const auto& [damage, message] : cases) {
    Data data = small_network();
    damage(data);
    EXPECT_TRUE(refuses([&] { return Architecture(data); }, message)) << message;
  }
}

TEST(Architecture, TakesBillionsOfEdgesInSharedLists) {
  constexpr std::uint32_t kSize = 64'000;
  Builder builder;
  std::vector<Ref> sources(kSize, builder.add_inputs(1));
  sources[1] = Ref::one();
  const RefList list = builder.add_list(sources);
  const auto function = builder.add_function({});
  for (std::uint32_t i = 0; i < kSize; ++i) builder.add_node(function, list, list);
  EXPECT_EQ(std::move(builder).build().edge_count(), std::uint64_t{kSize} * kSize);
}

TEST(Checkpoint, IsCopiedOnlyToReorderIt) {
  const Architecture architecture(small_network());
  for (const Checkpoint& fitting :
       {Checkpoint({1, 2, 3, 4}), Checkpoint({{"w", {3}}, {"b", {}}}, {1, 2, 3, 4})}) {
    EXPECT_EQ(Model(architecture, fitting).theta().data(), fitting.values().data());
  }
  const Model model(architecture, {{{"b", {}}, {"w", {3}}}, {4, 1, 2, 3}, {{"license", "MIT"}}});
  EXPECT_TRUE(std::ranges::equal(model.theta(), std::vector{1, 2, 3, 4}));
  EXPECT_EQ(model.checkpoint().tensors().front().name, "w");
  EXPECT_EQ(model.checkpoint().metadata().at("license"), "MIT");
}

TEST(Checkpoint, ListsEveryMismatch) {
  const Architecture architecture(small_network());
  const Checkpoint wrong({{"w", {1, 3}}, {"c", {}}}, {1, 2, 3, 4});
  EXPECT_TRUE(refuses([&] { Model(architecture, wrong); },
                      "'w' has the shape [1, 3], not [3]; 'b' [] is missing; 'c' is surplus"));
  EXPECT_TRUE(refuses([&] { Model(architecture, Checkpoint({1, 2, 3})); }, "3 values for 4"));
  EXPECT_TRUE(refuses([] { Checkpoint({{"w", {3}}}, {1.0}); }, "hold 3 values"));
  EXPECT_TRUE(refuses([] { Checkpoint({{"w", {}}, {"w", {}}}, {1, 2}); }, "two tensors"));
}

TEST(Model, NeedsACheckpointOnlyForParameters) {
  EXPECT_TRUE(Model(Builder().build()).has_checkpoint());
  const Model bare{Architecture(small_network())};
  EXPECT_FALSE(bare.has_checkpoint());
  EXPECT_TRUE(refuses([&] { return bare.theta(); }, "no checkpoint"));
}

}  // namespace
}  // namespace dagmill
