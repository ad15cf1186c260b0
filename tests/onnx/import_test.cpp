// The importer on small graphs, against values that are worked out by hand.

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "dagmill/population.hpp"
#include "dagmill/training.hpp"
#include "tests/onnx/graph_writer.hpp"
#include "tests/support/compare.hpp"

namespace dagmill::onnx {
namespace {

using Numbers = std::vector<double>;
constexpr std::int64_t kRows = GraphWriter::kRows;
constexpr int kFloat = static_cast<int>(Type::float32);
constexpr int kDouble = static_cast<int>(Type::float64);

Matrix<double> as_rows(const Numbers& numbers, std::size_t width) {
  return Matrix<double>(MatrixView<const double>{numbers.data(), numbers.size() / width, width});
}

// On the CPU in the model's own precision, and on the reference.
testing::AssertionResult gives(const Model& model, const Numbers& inputs, const Numbers& outputs,
                               double tolerance = 1e-6) {
  const Matrix<double> rows = as_rows(inputs, model.input_count());
  const Matrix<double> want = as_rows(outputs, model.output_count());
  Matrix<double> got(rows.rows(), model.output_count());
  Evaluator(model, {.device = Device::cpu()}).evaluate(rows, got);
  const testing::AssertionResult compiled = is_close(got, want, tolerance);
  return compiled ? is_close(reference_outputs(model, rows), want, tolerance) : compiled;
}

testing::AssertionResult is_refused(const GraphWriter& graph, const std::string& output,
                                    std::string_view cause) {
  return refuses([&] { static_cast<void>(graph.import(output)); }, cause);
}

Precision precision_of(const Model& model) { return model.architecture().description().precision; }

Numbers counting_to(std::size_t count) {
  Numbers numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

TEST(OnnxNan, IsFoundByTestsAndFailsComparisons) {
  GraphWriter g;
  const std::string x = g.input({kRows, 1});
  const std::string zero = g.reals({}, {0});
  const auto zero_where = [&](const std::string& test) {
    return g.import(g.node("Where", {test, zero, x}));
  };
  EXPECT_TRUE(gives(zero_where(g.node("IsNaN", {x})), {kNan, 2, kInf}, {0, 2, kInf}));
  EXPECT_TRUE(gives(zero_where(g.node("IsInf", {x})), {kNan, 2, -kInf}, {kNan, 2, 0}));
  EXPECT_TRUE(gives(zero_where(g.node("Not", {g.node("Equal", {x, x})})), {kNan, 2}, {0, 2}));
  const std::string logarithm =
      g.node("Where", {g.node("Greater", {x, zero}), g.node("Log", {x}), zero});
  EXPECT_TRUE(gives(g.import(logarithm), {kNan, -1, std::exp(2)}, {0, 0, 2}));
}

TEST(OnnxResize, TakesTheNearestElementAsFloat32Does) {
  const auto resize = [](std::int64_t extent, bool by_scale) {
    GraphWriter g;
    const std::string x = g.input({1, extent});
    return g.import(
        g.node("Resize",
               by_scale ? GraphWriter::Names{x, "", g.reals({2}, {1, 1.0F / 3})}
                        : GraphWriter::Names{x, "", "", g.integers({1, 18})},
               {{"coordinate_transformation_mode", "asymmetric"}, {"nearest_mode", "floor"}}));
  };
  EXPECT_TRUE(gives(resize(9, true), counting_to(9), {0, 3, 6}));
  EXPECT_TRUE(gives(resize(14, false), counting_to(14),
                    {0, 0, 1, 2, 3, 3, 4, 5, 6, 7, 7, 8, 9, 10, 10, 11, 12, 13}));
}

// All scores are 0, so each query gets the mean of the values that it sees.
TEST(OnnxAttention, SeesWhatTheStandardSays) {
  GraphWriter g;
  const std::string v = g.input({kRows, 1, 3, 1});
  const std::string zeros = g.node("Sub", {v, v});
  const auto attend = [&](GraphWriter::Names more,
                          const std::map<std::string, GraphWriter::Setting>& attributes) {
    more.insert(more.begin(), {zeros, zeros, v});
    return g.import(g.node("Attention", more, attributes));
  };
  const Numbers values = {1, 10, 100};
  EXPECT_TRUE(gives(attend({}, {{"is_causal", 1}, {"softcap", 2.0F}}), values, {1, 5.5, 37}));
  EXPECT_TRUE(gives(attend({}, {{"is_causal", 1}, {"left_window_size", 0}}), values, values));
  EXPECT_TRUE(gives(attend({}, {{"left_window_size", 0}, {"right_window_size", 1}}), values,
                    {5.5, 55, 100}));
  constexpr float kOut = -std::numeric_limits<float>::infinity();
  const std::string mask = g.reals({3, 3}, {kOut, kOut, kOut, 0, kOut, 0, 0, 0, 0});
  EXPECT_TRUE(gives(attend({mask}, {}), values, {0, 50.5, 37}));
  EXPECT_TRUE(
      gives(attend({"", "", "", g.integers({2})}, {{"is_causal", 1}}), values, {0, 1, 5.5}));
  const std::string valid_keys = g.input({kRows}, Type::int64);
  EXPECT_TRUE(gives(attend({"", "", "", valid_keys}, {{"is_causal", 1}}),
                    {1, 10, 100, 2, 1, 10, 100, 3}, {0, 1, 5.5, 1, 5.5, 37}));
}

TEST(OnnxIntegerInputs, AreNeverRounded) {
  GraphWriter g;
  const std::string real = g.input({kRows, 1});
  const std::string start = g.input({kRows, 1}, Type::int64);
  const std::string span = g.node("Sub", {g.input({kRows, 1}, Type::int64), start});
  const Model imported = g.import(g.node("Add", {g.node("Cast", {span}, {{"to", kFloat}}), real}));
  const Model model(architecture_from_bytes(to_bytes(imported.architecture())));
  EXPECT_TRUE(gives(model, {0.5, 16777200, 16777216}, {16.5}));
  EXPECT_TRUE(gives(model, {1700000030, 1700000000, 1700000000}, {1700000030}));

  const Matrix<double> rows = as_rows({0, 1, 2, 0, 1700000000, 1700000030}, 3);
  Matrix<double> y(2, 1);
  const auto stack = StackView<const double>::shared(rows, 1);
  const char* cause =
      "row 1 (counting from 0), input 'v2': the integer 1700000030 would be rounded";
  EXPECT_TRUE(refuses([&] { Evaluator(model).evaluate(rows, y); }, cause));
  EXPECT_TRUE(refuses([&] { Population({model}).evaluate(stack, {y.view()}); }, cause));
  EXPECT_TRUE(refuses([&] { Backpropagator(model).gradient(rows, y, {}); }, cause));
  Evaluator(model, {.precision = Precision::float64}).evaluate(rows, y);
  EXPECT_EQ(y(1, 0), 30);
}

// [rows, 1024, 1, 1] from images, by more edges than could be unrolled.
std::string large_features(GraphWriter& g, std::int64_t rows) {
  const std::string x = g.input({rows, 1024, 45, 45});
  const std::string kernel = g.reals({1024, 1024, 1, 1}, std::vector(1 << 20, 0.5F));
  return g.node("GlobalAveragePool", {g.node("Conv", {x, kernel})});
}

TEST(OnnxSize, ANetworkTooLargeToUnrollIsReadAtAnyKindOfBatch) {
  for (const std::int64_t rows : {kRows, std::int64_t{1}, std::int64_t{16}}) {
    GraphWriter g;
    const std::string features = large_features(g, rows);
    const std::string flat = rows == kRows
                                 ? g.node("Squeeze", {features})
                                 : g.node("Reshape", {features, g.integers({rows, 1024})});
    const Model model = g.import(flat);
    EXPECT_EQ(model.input_count(), 1024 * 45 * 45);
    EXPECT_EQ(model.output_count(), 1024);
    EXPECT_EQ(model.architecture().tensor_nodes().size(), 2);
    const Matrix<double> x(1, model.input_count());
    const Matrix<double> y(1, model.output_count());
    std::vector<double> gradient(model.architecture().parameter_count());
    EXPECT_TRUE(refuses([&] { Backpropagator(model).gradient(x, y, gradient); },
                        "unrolled, the network has"));
  }
}

TEST(OnnxSize, TheLogitsOfALargeClassifierAreFoundWithoutRunningIt) {
  for (const bool is_averaged : {false, true}) {
    GraphWriter g;
    std::string scores = g.node("Flatten", {large_features(g, kRows)});
    if (is_averaged) {
      scores = g.node("Mean",
                      {g.node("Softmax", {scores}), g.node("Softmax", {g.node("Neg", {scores})})});
    }
    const Architecture architecture =
        g.import(g.node("ArgMax", {scores}, {{"axis", 1}})).architecture();
    ASSERT_EQ(architecture.data().logits.size(), 1024);
    const std::uint32_t logit = architecture.data().logits[0].index();
    const auto takes_logarithm = [&](const Node& node) {
      return node.first_value == logit &&
             architecture.function(node).expressions()[0].text().starts_with("log(");
    };
    EXPECT_EQ(std::ranges::any_of(architecture.nodes(), takes_logarithm), is_averaged);
  }
}

TEST(OnnxAttributes, AreReadOrRefused) {
  GraphWriter g;
  const std::string x = g.input({kRows, 2});
  EXPECT_TRUE(gives(g.import(g.node("LeakyRelu", {x}, {{"alpha", 0.5F}})), {-2, 2}, {-1, 2}));
  EXPECT_TRUE(is_refused(g, g.node("LeakyRelu", {x}, {{"alhpa", 0.5F}}), "'alhpa' is unknown"));
  EXPECT_TRUE(is_refused(g, g.node("LeakyRelu", {x}, {{"alpha", 2}}), "must be of type float"));
  EXPECT_TRUE(is_refused(g, g.node("Gelu", {x}, {{"approximate", "fast"}}), "'fast' is not"));
  EXPECT_TRUE(is_refused(g, g.node("Relu", {x, x}), "no use for input 1"));
}

TEST(OnnxRows, AWindowAlongThemIsRefusedAtAnyDilation) {
  const std::map<std::int64_t, Numbers> differences = {
      {1, {1, 2, 6}}, {2, {1, 3, 8}}, {1000, {1, 3, 9}}};
  for (const auto& [dilation, expected] : differences) {
    GraphWriter g;
    const std::string y = g.node("Conv", {g.input({1, 1, kRows}), g.reals({1, 1, 2}, {-1, 1})},
                                 {{"dilations", Shape{dilation}}, {"pads", Shape{dilation, 0}}});
    EXPECT_TRUE(is_refused(g, y, "(Conv, opset 25) slides a window along the rows"));
    EXPECT_TRUE(gives(g.import(y, {.dimensions = {{"rows", 3}}}), {1, 3, 9}, expected));
  }
}

TEST(OnnxRows, AreFollowedThroughAMergedAxis) {
  GraphWriter g;
  const std::string x = g.input({kRows, 2, 2});
  const std::string pairs = g.node("Reshape", {x, g.integers({-1, 2})});
  const std::string sums = g.node("ReduceSum", {pairs, g.integers({1})});
  EXPECT_TRUE(gives(g.import(g.node("Reshape", {sums, g.integers({-1, 2})})), counting_to(12),
                    {1, 5, 9, 13, 17, 21}));
  const std::string running = g.node("CumSum", {pairs, g.integers({0})});
  EXPECT_TRUE(is_refused(g, running, "mixes the rows"));
}

TEST(OnnxPrecision, IsFloat64ForLargeIntegersAndDoubles) {
  GraphWriter g;
  const std::string time = g.input({kRows, 1}, Type::int64);
  const std::string x = g.node("Cast", {time}, {{"to", kFloat}});
  EXPECT_EQ(precision_of(g.import(x)), Precision::float32);
  const std::string all = g.node("Slice", {time, g.integers({0}), g.integers({INT64_MAX})});
  EXPECT_EQ(precision_of(g.import(g.node("Add", {all, g.integers({7})}))), Precision::float32);

  const std::string elapsed = g.node("Sub", {time, g.integers({1'700'000'000})});
  EXPECT_TRUE(gives(g.import(elapsed), {1'700'000'030}, {30}, 0));
  const std::string date =
      g.node("Add", {g.node("Mul", {time, g.integers({10'000})}), g.integers({101})});
  EXPECT_TRUE(gives(g.import(date), {2024}, {20'240'101}, 0));
  const std::string large = g.node("Cast", {g.reals({1}, {1e9F})}, {{"to", kDouble}});
  const std::string sum = g.node("Add", {g.node("Cast", {x}, {{"to", kDouble}}), large});
  const std::string back = g.node("Cast", {g.node("Sub", {sum, large})}, {{"to", kFloat}});
  EXPECT_TRUE(gives(g.import(back), {3}, {3}, 0));

  const std::string past_doubles = g.node("Add", {time, g.integers({(1LL << 53) + 1})});
  EXPECT_TRUE(is_refused(g, past_doubles, "would be rounded"));
}

TEST(OnnxRange, HyperbolicFunctionsOverflowOnlyWithTheirResults) {
  GraphWriter g;
  const std::string x = g.input({kRows, 1});
  const Numbers points = {88.9F, -88.9F, 0.5};
  Numbers cosines;
  Numbers sines;
  for (const double point : points) {
    cosines.push_back(std::cosh(point));
    sines.push_back(std::sinh(point));
  }
  EXPECT_TRUE(gives(g.import(g.node("Cosh", {x})), points, cosines));
  EXPECT_TRUE(gives(g.import(g.node("Sinh", {x})), points, sines));
}

// Copying the state at each step would take 10 GB.
TEST(OnnxConcat, AChainTakesLinearTime) {
  constexpr int kSteps = 7000;
  constexpr std::int64_t kWidth = 100;
  GraphWriter g;
  const std::string x = g.input({kRows, kWidth});
  std::string state = x;
  for (int i = 0; i < kSteps; ++i) {
    const GraphWriter::Names parts = {state, x};
    state = g.node("Concat", i % 3 == 0 ? GraphWriter::Names{x, state} : parts, {{"axis", 1}});
  }
  const Model model = g.import(g.node("Gather", {state, g.integers({0, 457, -1})}, {{"axis", 1}}));
  EXPECT_TRUE(gives(model, counting_to(kWidth), {0, 57, 99}));
}

}  // namespace
}  // namespace dagmill::onnx
