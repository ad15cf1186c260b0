#include "dagmill/reference.hpp"

#include <gtest/gtest.h>

#include <numbers>

#include "dagmill/builder.hpp"
#include "tests/support/compare.hpp"
#include "tests/support/pinned_activations.hpp"

namespace dagmill {
namespace {

struct Case {
  std::string_view expression;
  std::vector<double> results;
};

// The arguments are NaN and 3.
void expect_results(std::initializer_list<Case> cases) {
  Matrix<double> row(1, 2);
  row(0, 0) = kNan;
  row(0, 1) = 3;
  for (const auto& [expression, results] : cases) {
    Builder builder;
    const Ref x = builder.add_inputs(2);
    const Function function = Function::of_arguments(expression);
    const Ref first = builder.add_node({x, x + 1}, function);
    for (std::uint32_t i = 0; i < function.result_count(); ++i) builder.add_output(first + i);
    const Matrix<double> want(MatrixView<const double>{results.data(), 1, results.size()});
    EXPECT_TRUE(is_close(reference_outputs(Model(std::move(builder).build()), row), want, 1e-15))
        << expression;
  }
}

// The bounds leave room for gelu's tail, which magnifies the rounding of x / sqrt(2) by x * x.
TEST(Reference, MatchesPinnedActivations) {
  const Model model = every_activation();
  expect_pinned_activations(Precision::float64, 3e-13,
                            [&](const auto& rows) { return reference_outputs(model, rows); });
  expect_pinned_activations(Precision::float32, 1e-5, [&](const auto& rows) {
    return reference_outputs<float>(model, rows);
  });
}

TEST(Reference, FollowsThePrecedenceOfC) {
  expect_results({{"1 + 2 * a[1]", {7}},
                  {"8 - 2 - 1", {5}},
                  {"8 / 2 / 2 * 3", {6}},
                  {"-a[1] * --2 - -1", {-5}},
                  {"(1 + 2) * .5e1", {15}},
                  {"-pow(2, a[1])", {-8}},
                  {"less(1, 2) + 2 * less(2, 2) + 4 * equal(inf, inf)", {5}},
                  {"where(-1, 4, a[0]) + where(0, a[0], 1)", {5}}});
}

TEST(Reference, Reduces) {
  expect_results({{"sum() + max() + min() + mean() + median() + maxabs() + logsumexp()", {0}},
                  {"product()", {1}},
                  {"product(2, -3, 4)", {-24}},
                  {"max(-2, -1, -3)", {-1}},
                  {"min(2, 1, 3)", {1}},
                  {"mean(1, 2, 6)", {3}},
                  {"median(9, 1, 4)", {4}},
                  {"median(9, 1, 4, 2)", {3}},
                  {"median(1.7e308, 1.7e308)", {1.7e308}},
                  {"maxabs(1, -3, 3)", {-3}},
                  {"logsumexp(1000, 1000)", {1000 + std::numbers::ln2}},
                  {"logsumexp(inf, inf, -inf)", {kInf}},
                  {"logsumexp(-inf, -inf)", {-kInf}},
                  {"softmax(1000, -inf, 1000)", {0.5, 0, 0.5}},
                  {"log_softmax(0, -2000)", {0, -2000}}});
}

TEST(Reference, TestsForNanAndInfinity) {
  expect_results({{"where(isnan(a[0]), 7, a[0]) + where(isnan(a[1]), 7, a[1])", {10}},
                  {"isinf(a[0]) + 2 * isinf(a[1]) + 4 * isinf(-a[1] / 0) + 8 * isnan(inf)", {4}}});
}

TEST(Reference, NothingElseTurnsNanIntoANumber) {
  for (const std::string_view expression :
       {"where(a[0], 1, 1)", "pow(a[0], 0)", "pow(1, a[0])", "less(1, a[0])", "equal(a[0], 1)",
        "max(inf, a[0])", "min(a[0], -inf)", "median(1, a[0], 1)", "maxabs(inf, a[0])",
        "logsumexp(inf, a[0])", "product(0, a[0])"}) {
    expect_results({{expression, {kNan}}});
  }
  expect_results({{"softmax(1, a[0])", {kNan, kNan}}});
}

TEST(Reference, ReadsEveryKindOfRef) {
  Builder builder;
  const Ref x = builder.add_inputs(2);
  const Ref w = builder.add_parameter("w", {3});
  const Ref h = builder.add_node(builder.add_function({Reduce::sum, "x + 1"}), RefList::run(x, 2),
                                 RefList::run(w + 2, 2, -2), w + 1);
  const Ref m = builder.add_node({{h, x}, {w, builder.constant(1000)}}, Reduce::mean);
  for (const Ref output : {h, m, x + 1, w, Ref::one()}) builder.add_output(output);
  const Model model(std::move(builder).build(), Checkpoint({2, 5, 7}));

  const float inputs[] = {10, 100, -1, 1, 2};
  float outputs[12] = {};
  evaluate_reference(model, MatrixView<const float>{inputs, 2, 2, 3}, {outputs, 2, 5, 6});
  EXPECT_TRUE(std::ranges::equal(outputs, std::vector<float>{276, 2380, 100, 2, 1, 0,  //
                                                             17, 1008.5F, 2, 2, 1, 0}));
  EXPECT_TRUE(refuses([&] { reference_outputs(model, Matrix<double>(1, 3)); }, "has 2 inputs"));
  EXPECT_TRUE(refuses([&] { evaluate_reference(model, Matrix<float>(2, 2), {outputs, 1, 5}); },
                      "[1, 5], not [2, 5]"));
}

}  // namespace
}  // namespace dagmill
