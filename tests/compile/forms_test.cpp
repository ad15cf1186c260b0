// Each pass on a small graph, by what it prints; and the validators.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "dagmill/builder.hpp"
#include "dagmill/errors.hpp"
#include "dagmill/generate.hpp"
#include "host/compile/backward.hpp"
#include "host/compile/elementary.hpp"
#include "host/compile/lower.hpp"
#include "host/compile/print.hpp"
#include "host/compile/reschedule.hpp"
#include "host/compile/scalar_builder.hpp"
#include "host/compile/simplify.hpp"
#include "host/compile/validate.hpp"
#include "host/runtime/member.hpp"

namespace dagmill {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

template <typename Form>
std::string printed(const Form& form) {
  validate(form);
  return to_string(form);
}

Ref x(std::uint32_t index) { return Ref::input(index); }
Ref p(std::uint32_t index) { return Ref::parameter(index); }

// A graph of sums.
class Sums {
 public:
  explicit Sums(std::uint32_t inputs) : graph_{.input_count = inputs} {}

  Ref add(const std::vector<Term>& terms, const Epilogue& epilogue = {}, Ref bias = Ref::zero()) {
    return builder_.sum(terms, bias, epilogue, true);
  }
  ScalarGraph with_outputs(std::vector<Ref> outputs) {
    graph_.outputs = std::move(outputs);
    return graph_;
  }

 private:
  ScalarGraph graph_;
  ScalarBuilder builder_{graph_};
};

// Two inputs, two ReLUs that read both, and their sum.
ScalarGraph small_mlp() {
  Sums sums(2);
  const Ref a = sums.add({{x(0), p(0)}, {x(1), p(1)}}, Epilogue::of(Activation::relu));
  const Ref b = sums.add({{x(0), p(2)}, {x(1), p(3)}}, Epilogue::of(Activation::relu));
  return sums.with_outputs({sums.add({{a}, {b}}, {}, p(4))});
}

TEST(Lower, MovesWhatDependsOnNoInputToTheUniforms) {
  Builder builder;
  const Ref input = builder.add_inputs(1);
  const Ref weight = builder.add_node({builder.add_parameter("w", {1})}, Activation::tanh);
  builder.add_output(builder.add_node({{input, weight}}, Activation::relu));
  const LoweredModel lowered = lower(std::move(builder).build(), Precision::float32);
  EXPECT_EQ(printed(lowered.uniforms),
            "inputs 1\n"
            "v0 = sum(1 x0), tanh\n"
            "outputs v0\n");
  EXPECT_EQ(printed(lowered.rows),
            "inputs 1\n"
            "v0 = sum(p1 x0), clamp [0, inf]\n"
            "outputs v0\n");
}

TEST(Simplify, FusesIntoASourceWithOneReaderAndDropsWhatIsDead) {
  Sums sums(2);
  const Ref sum = sums.add({{x(0)}, {x(1)}});
  sums.add({{x(0), p(2)}});
  const Ref output = sums.add({{sum, p(0)}}, {.activation = Activation::tanh}, p(1));
  EXPECT_EQ(printed(simplify(sums.with_outputs({output}))),
            "inputs 2\n"
            "v2 = sum(1 x0, 1 x1), scale p0, shift p1, tanh\n"
            "outputs v2\n");
}

TEST(Simplify, LeavesASourceWithTwoReaders) {
  Sums sums(2);
  const Ref sum = sums.add({{x(0)}, {x(1)}});
  const ScalarGraph graph = sums.with_outputs({sum, sums.add({{sum, p(0)}})});
  EXPECT_EQ(printed(simplify(graph)), printed(graph));
}

TEST(Specialize, DropsAZeroEdgeOnlyIfItMayRelyOnValues) {
  Sums sums(3);
  const ScalarGraph graph =
      sums.with_outputs({sums.add({{x(0), p(0)}, {x(1), p(1)}, {x(2), p(2)}})});
  const std::vector<double> theta = {2, 0, 3};
  const UniformValues<> values{graph.constants, theta};
  Assumptions assumptions;
  EXPECT_EQ(printed(specialize(graph, values, Reliance::constants, assumptions)), printed(graph));
  EXPECT_EQ(printed(specialize(graph, values, Reliance::values, assumptions)),
            "inputs 3\n"
            "v0 = sum(p0 x0, p2 x2)\n"
            "outputs v0\n");
  EXPECT_TRUE(assumptions.hold_for({graph.constants, std::vector<double>{5, 0, 0}}));
  EXPECT_FALSE(assumptions.hold_for({graph.constants, std::vector<double>{2, 1, 3}}));
}

TEST(Elementary, MakesAnActivationANodeOfItsOwn) {
  Sums sums(2);
  const Ref output = sums.add({{x(0), p(0)}, {x(1), p(1)}}, {.activation = Activation::tanh});
  EXPECT_EQ(printed(make_elementary(sums.with_outputs({output}))),
            "inputs 2\n"
            "v0 = sum(p0 x0, p1 x1)\n"
            "v1 = sum(1 v0), tanh\n"
            "outputs v1\n");
}

TEST(Backward, TakesTheOutputsGradientBackToTheInput) {
  Sums sums(1);
  ScalarGraph graph = sums.with_outputs({sums.add({{x(0), p(0)}}, Epilogue::of(Activation::relu))});
  EXPECT_EQ(append_backward(graph, {.for_inputs = true}, 1).input_gradient_count, 1);
  // x1 is the output's gradient. The last three outputs are kept for the gradient of p0.
  EXPECT_EQ(printed(graph),
            "inputs 2\n"
            "v0 = sum(p0 x0), clamp [0, inf]\n"
            "v1 = sum() + 1\n"
            "v3 = gate(0 x1, nan v0)\n"
            "v4 = sum(p0 v3)\n"
            "outputs v4 v3 v1 x0\n");
}

TEST(Schedule, GroupsSumsWithTheSameSourcesAndReusesSlots) {
  EXPECT_EQ(printed(schedule(small_mlp())),
            "inputs 2, slots 4\n"
            "wave 1\n"
            "  group\n"
            "    s2 = sum(p0 s0, p1 s1), clamp [0, inf]\n"
            "    s3 = sum(p2 s0, p3 s1), clamp [0, inf]\n"
            "wave 2\n"
            "  s0 = sum(1 s2, 1 s3) + p4\n"
            "outputs s0\n");
}

TEST(Schedule, OrdersAWaveByFallingFanIn) {
  Sums sums(2);
  const Ref narrow = sums.add({{x(0), p(0)}});
  const Ref wide = sums.add({{x(0), p(1)}, {x(1), p(2)}});
  EXPECT_EQ(printed(schedule(sums.with_outputs({narrow, wide}))),
            "inputs 2, slots 4\n"
            "wave 1\n"
            "  s2 = sum(p1 s0, p2 s1)\n"
            "  s3 = sum(p0 s0)\n"
            "outputs s3 s2\n");
}

TEST(Schedule, ReadsAGridOfWeightsInPlace) {
  EXPECT_THAT(printed(schedule(small_mlp(), {.in_place_parameters = 5})),
              HasSubstr("s3 = sum(theta[2] s0, theta[3] s1)"));
}

TEST(Reschedule, PacksWhatWasReadInPlace) {
  EXPECT_EQ(printed(reschedule(schedule(small_mlp(), {.in_place_parameters = 5}), {})),
            printed(schedule(small_mlp())));
}

// Every reduction, and the ops that expressions give.
Model every_op() {
  Builder builder;
  const Ref input = builder.add_inputs(3);
  const Ref w = builder.add_parameter("w", {2});
  const Ref uniform = builder.add_node({{w, w + 1}}, Activation::sigmoid);
  for (const Reduce reduce :
       {Reduce::sum, Reduce::product, Reduce::max, Reduce::min, Reduce::maxabs, Reduce::median}) {
    builder.add_output(builder.add_node({{input, w}, {input + 1, uniform}, {input + 2, input}},
                                        {reduce, "tanh(2 * x + 1) / (1 + exp(x))"}));
  }
  return {std::move(builder).build(), Checkpoint(std::vector<double>{0.5, -2})};
}

TEST(Pipeline, GivesValidFormsInEveryMode) {
  const Options options{.device = Device::cpu(), .precision = Precision::float32};
  for (const Model& model :
       {every_op(), random_dag({.nodes = 300, .seed = 1}), pruned_mlp({{5000, 20, 3}, 0.9}),
        pruned_mlp({{64, 64, 8}, 0.1}), radix_net({.width = 64, .layers = 3, .official = true})}) {
    const LoweredModel lowered = lower(unroll(model.architecture()), Precision::float32);
    validate(lowered.uniforms);
    validate(lowered.rows);
    ScalarGraph graph = simplify(lowered.rows);
    validate(graph);
    append_backward(graph, {.loss = Loss::mse, .for_inputs = true},
                    lowered.parameter_count + lowered.uniforms.nodes.size());
    validate(graph);

    for (const Mode mode : {Mode::one_checkpoint, Mode::any_checkpoint, Mode::gradient}) {
      const Member member = compile(model, options, {.mode = mode});
      const Executable& executable = member.executable();
      validate(executable.program);
      if (executable.uniforms) validate(executable.uniforms->program);
      if (mode != Mode::gradient) validate(reschedule(executable.program, {.fewest_waves = true}));
      EXPECT_EQ(executable.gradient.has_value(), mode == Mode::gradient);
      EXPECT_EQ(member.weights.empty(), mode != Mode::one_checkpoint);
    }
  }
}

TEST(Pipeline, BindsANewCheckpointToTheSameExecutable) {
  const Options options{.device = Device::cpu(), .precision = Precision::float32};
  const Member first = compile(every_op(), options);
  const Model other(first.model.architecture(), Checkpoint(std::vector<double>{3, 4}));
  const std::optional<Member> second = rebind(first.loaded, other, options);
  ASSERT_TRUE(second);
  EXPECT_EQ(&second->executable(), &first.executable());
  EXPECT_EQ(second->weights.packed, compile(other, options).weights.packed);
  EXPECT_NE(second->weights.packed, first.weights.packed);
}

template <typename Form>
using Flaws = std::vector<std::pair<void (*)(Form&), const char*>>;

template <typename Form>
void expect_refusals(const Form& valid, const Flaws<Form>& flaws) {
  for (const auto& [spoil, message] : flaws) {
    Form form = valid;
    spoil(form);
    EXPECT_THAT([&] { validate(form); }, ThrowsMessage<Error>(HasSubstr(message)));
  }
}

TEST(Validate, NamesWhatIsWrongWithAGraph) {
  using G = ScalarGraph;
  expect_refusals<G>(
      small_mlp(),
      {{[](G& g) { g.nodes[0].dead = true; }, "node 2 reads neither"},
       {[](G& g) { g.nodes[0].sources = g.nodes[2].sources; }, "node 0 reads neither"},
       {[](G& g) { g.nodes[1].weights = g.nodes[1].sources; }, "weight that is not uniform"},
       {[](G& g) { g.nodes[1].weights.size = 1; }, "wrong number of weights"},
       {[](G& g) { g.nodes[1].op = Op::select; }, "wrong number of sources"},
       {[](G& g) { g.outputs[0] = p(0); }, "an output is neither"}});
}

TEST(Validate, NamesWhatIsWrongWithAProgram) {
  using P = Program;
  expect_refusals<P>(schedule(small_mlp()),
                     {{[](P& q) { q.targets[0] = 0; }, "wave 1 reads slot 0"},
                      {[](P& q) { q.targets[0] = q.targets[1]; }, "twice"},
                      {[](P& q) { q.groups[1].sources += 1; }, "sources out of place"},
                      {[](P& q) {
                         q.weight_refs.pop_back();
                         q.groups[1].weights += 4;
                       },
                       "weights out of place"},
                      {[](P& q) { q.runs.pop_back(); }, "runs do not cover wave 2"},
                      {[](P& q) { q.outputs[0] = q.slot_count; }, "never written"}});
}

}  // namespace
}  // namespace dagmill
