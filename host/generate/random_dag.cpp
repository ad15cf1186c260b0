#include <algorithm>
#include <array>
#include <cmath>

#include "dagmill/generate.hpp"
#include "dagmill/limits.hpp"
#include "host/generate/draft.hpp"
#include "host/graph/message.hpp"

// C++ leaves the order of a call's arguments open, so no call here takes two that draw, except in
// braces.

namespace dagmill {
namespace {

enum Trait : std::uint8_t {
  kSmooth = 0,
  kRough = 1,          // Has a kink or a jump.
  kBounded = 2,        // Returns values in [-1, 1].
  kNeedsBounded = 4,   // Grows fast, so it reads only bounded values.
  kNeedsPositive = 8,  // Gets a sum of at least 1/4.
};

struct Formula {
  std::string_view text;
  unsigned traits = kSmooth;
};

constexpr auto kActivations = std::to_array<Formula>({
    {"identity"},
    {"relu", kRough},
    {"sigmoid", kBounded},
    {"tanh", kBounded},
    {"gelu"},
    {"silu"},
    {"elu", kRough},
    {"softplus"},
    {"exp", kNeedsBounded},
    {"log", kNeedsBounded | kNeedsPositive},
    {"sqrt", kNeedsBounded | kNeedsPositive},
    {"abs", kRough},
    {"sin", kBounded},
    {"cos", kBounded},
    {"erf", kBounded},
    {"step", kRough | kBounded},
    {"square", kNeedsBounded},
    {"tanh(2.5 * x)", kBounded},
    {"0.5 * sigmoid(1.5 * x - 0.25) - 0.1", kBounded},
    {"max(-1, min(1, x))", kRough | kBounded},
    {"min(relu(x), 0.4)", kRough | kBounded},
    {"exp(-square(x))", kBounded},
    {"x / (1 + abs(x))", kRough | kBounded},
    {"where(less(x, 0), 0.1 * x, x)", kRough},
    {"(0.3 - x) / 1.7"},
});

// Each reads a[0] to a[2]. A semicolon parts the expressions of one function.
constexpr auto kFunctions = std::to_array<Formula>({
    {"softmax(a[0] + a[2], a[1], 0.5)", kBounded},
    {"log_softmax(a[0], a[1], -a[2])"},
    {"a[0] * a[1] - a[2] / (2 + sin(a[0]))", kNeedsBounded},
    {"pow(1.5 + tanh(a[0]), a[1]); pow(a[2], 2); pow(1 + square(a[0]), -0.5)", kNeedsBounded},
    {"a[2]; softmax(a[0], a[1]); 0.75; -(a[0] + 1) * 0.5"},
    {"where(less(a[0], a[1]), a[2], -a[0]); equal(isinf(inf * step(a[1])), 1)", kRough},
    {"where(isnan(sqrt(-a[0])), sqrt(1 + a[0]), log(1 - a[0])); max(a[1], -inf)", kRough},
    {"median(a[0], a[1], a[2], 0.1); maxabs(a[0], a[1]); min(a[0], a[2], 0.2)", kRough},
    {"logsumexp(a[0], a[1], 0); mean(a[0], a[1], a[2]); sum(a[1], product(0.5, cos(a[2])))"},
});

class RandomDag {
 public:
  explicit RandomDag(const RandomDagOptions& options) : options_(options), draft_(options.seed) {
    const Ref first = builder_.add_inputs(options.inputs);
    for (std::uint32_t i = 0; i < options.inputs; ++i) publish(first + i, kBounded);
    shared_ = add_parameter({kShared}, 0.5);
    fixed_ = add_parameter({kShared}, 0.5, false);
    uniforms_ = {shared_, fixed_};
  }

  Model generate() && {
    using Step = void (RandomDag::*)();
    constexpr std::array<Step, 12> kRound = {
        &RandomDag::add_uniform,  &RandomDag::add_sum,       &RandomDag::add_reduction,
        &RandomDag::add_sum,      &RandomDag::add_function,  &RandomDag::add_sum,
        &RandomDag::add_layer,    &RandomDag::add_reduction, &RandomDag::add_sum,
        &RandomDag::add_products, &RandomDag::add_oddity,    &RandomDag::add_function};
    for (std::size_t step = 0; builder_.data().nodes.size() < options_.nodes; ++step) {
      round_ = options_.seed % 1000 + step / kRound.size();
      (this->*kRound[step % kRound.size()])();
    }
    add_outputs();
    return std::move(draft_).finish();
  }

 private:
  static constexpr std::int64_t kShared = 8;

  void add_sum() {
    const Formula activation = next_of(kActivations, next_activation_);
    std::vector<Argument> arguments = draw_arguments(draw_fan_in(), activation.traits);
    if ((activation.traits & kNeedsPositive) != 0) {
      const Ref weight = builder_.constant(0.75 / static_cast<double>(arguments.size()));
      for (Argument& argument : arguments) {
        argument = {draw_source(kNeedsBounded), weight};
      }
      arguments.emplace_back(Ref::one());
    }
    publish(builder_.add_node(arguments, {Reduce::sum, activation.text}), activation.traits);
  }

  void add_reduction() {
    constexpr std::array kReductions = {Reduce::product, Reduce::mean, Reduce::logsumexp,
                                        Reduce::max,     Reduce::min,  Reduce::median,
                                        Reduce::maxabs};
    const Reduce reduce = kReductions[next_reduction_++ % (options_.smooth ? 3 : 7)];
    const bool is_product = reduce == Reduce::product;
    const std::size_t count =
        is_product ? 1 + random_.below(3) : std::min(draw_fan_in(), limits::kMedianTerms - 1);
    std::vector<Argument> arguments = draw_arguments(count, is_product ? kNeedsBounded : kSmooth);
    if (round_ % 2 == 0) arguments.emplace_back(builder_.constant(0.3), shared_);
    const Formula activation = draw_tame_activation();
    publish(builder_.add_node(arguments, {reduce, activation.text}), activation.traits);
  }

  void add_function() {
    const Formula formula = next_of(kFunctions, next_function_);
    std::vector<std::string> expressions(1);
    for (const char c : formula.text) {
      c == ';' ? expressions.push_back({}) : expressions.back().push_back(c);
    }
    const Function function = Function::of_arguments(expressions);
    const Ref first =
        builder_.add_node(draw_arguments(3 + random_.below(2), formula.traits), function);
    for (std::uint32_t i = 0; i < function.result_count(); ++i) publish(first + i, formula.traits);
  }

  // Nodes that share a source list, with weights [out, in] or [in, out], some of them zero.
  void add_layer() {
    constexpr std::array<std::uint32_t, 9> kWidths = {2, 9, 3, 8, 5, 17, 4, 7, 12};
    const std::uint32_t width = kWidths[round_ % kWidths.size()];
    const auto fan_in = static_cast<std::uint32_t>(2 * draw_fan_in() - random_.below(2));
    std::vector<Ref> sources(fan_in);
    for (Ref& source : sources) source = draw_source(kSmooth);
    const RefList list = builder_.add_list(sources);
    const bool transposed = random_.one_in(3);
    const std::size_t zero_odds = round_ % 4 == 0 ? 2 : 16;
    const Ref weights = add_parameter(transposed ? Shape{fan_in, width} : Shape{width, fan_in},
                                      std::sqrt(3.0 / fan_in), true, zero_odds);
    const Ref biases = random_.one_in(4) ? Ref() : add_parameter({width}, 0.3);
    const bool mixed = random_.one_in(4);
    Formula activation = draw_tame_activation();
    for (std::int64_t j = 0; j < width; ++j) {
      if (mixed) activation = draw_tame_activation();
      const RefList row = transposed
                              ? RefList::run(weights + j, fan_in, static_cast<std::int32_t>(width))
                              : RefList::run(weights + j * fan_in, fan_in);
      publish(builder_.add_node(builder_.add_function({Reduce::sum, activation.text}), list, row,
                                biases ? biases + j : biases),
              activation.traits);
    }
  }

  // Weights that depend on the row: a dot product, or such terms among plain ones.
  void add_products() {
    const std::size_t count = 1 + random_.below(5);
    std::vector<Argument> arguments = draw_arguments(count, kSmooth);
    for (std::size_t i = 0; i < count; i += 1 + round_ % 2) {
      arguments[i] = {draw_source(kNeedsBounded), draw_source(kNeedsBounded)};
    }
    publish(builder_.add_node(arguments, round_ % 3 == 0 ? Reduce::logsumexp : Reduce::sum));
  }

  // A node that depends only on θ.
  void add_uniform() {
    const std::vector<Argument> arguments = {{random_.pick(uniforms_), add_parameter({}, 1)},
                                             {fixed_ + random_.below(kShared)}};
    const Function function = round_ % 2 == 0 ? Function(Reduce::product) : Activation::tanh;
    uniforms_.push_back(builder_.add_node(arguments, function));
  }

  void add_oddity() {
    const std::vector<Argument> arguments = draw_arguments(round_ % 4 == 0 ? 0 : 2, kSmooth);
    if (round_ % 4 == 0) {  // No arguments.
      constexpr std::array kReductions = {Reduce::sum, Reduce::product, Reduce::logsumexp};
      publish(builder_.add_node(arguments, {kReductions[random_.below(3)], Activation::sigmoid}));
    } else if (round_ % 4 == 1) {  // Two equal nodes.
      publish(builder_.add_node(arguments, Activation::tanh), kBounded);
      publish(builder_.add_node(arguments, Activation::tanh), kBounded);
    } else if (round_ % 4 == 2) {  // A copy, and a dead node.
      publish(builder_.add_node({draw_source(kSmooth)}));
      builder_.add_node({values_.back()}, Activation::exp);
      publish(builder_.add_node(arguments));
    } else {  // A multi-edge, and an edge of zero.
      publish(builder_.add_node({arguments[0],
                                 {arguments[0].source, arguments[1].weight},
                                 {arguments[1].source, shared_},
                                 {values_.front(), Ref::zero()}}));
    }
  }

  // Half of the outputs sum a stretch of the values each, so that a mistake in any value shows.
  // The rest are of every kind, from anywhere.
  void add_outputs() {
    std::vector<std::vector<Argument>> sums((options_.outputs + 1) / 2);
    const double scale =
        std::sqrt(static_cast<double>(sums.size()) / static_cast<double>(values_.size()));
    for (std::size_t i = 0; i < values_.size(); ++i) {
      const double weight = (random_.one_in(2) ? scale : -scale);
      sums[i * sums.size() / values_.size()].emplace_back(
          values_[i], builder_.constant(weight * (1 + 0.3 * random_.symmetric())));
    }
    std::vector<Ref> outputs;
    for (const std::vector<Argument>& sum : sums) outputs.push_back(builder_.add_node(sum));
    for (const Ref special :
         {outputs.back(), Ref::input(0), builder_.constant(-2.5), uniforms_.back()}) {
      outputs.push_back(special);
    }
    while (outputs.size() < options_.outputs) outputs.push_back(random_.pick(values_));
    outputs.resize(options_.outputs);
    random_.shuffle(outputs);
    for (const Ref output : outputs) builder_.add_output(output);
  }

  // The weights keep the variance of a sum from growing.
  std::vector<Argument> draw_arguments(std::size_t count, unsigned traits) {
    const double scale = std::sqrt(((traits & kNeedsBounded) != 0 ? 1.0 : 3.0) /
                                   static_cast<double>(std::max<std::size_t>(count, 1)));
    const Ref own = add_parameter({static_cast<std::int64_t>(count)}, scale, !random_.one_in(8));
    std::vector<Argument> arguments;
    for (std::uint32_t i = 0; i < count; ++i) {
      Argument argument{draw_source(traits), own + i};
      switch (i == 0 ? 0 : random_.below(16)) {  // The first keeps the node alive and varying.
                                                 // clang-format off
        case 1: argument.weight = builder_.constant(scale * random_.symmetric()); break;
        case 2: argument.weight = shared_ + random_.below(kShared); break;
        case 3: argument.weight = fixed_ + random_.below(kShared); break;
        case 4: argument.weight = random_.pick(uniforms_); break;
        case 5: argument.weight = count < 4 ? Ref::one() : Ref::zero(); break;
        case 6: argument.source = Ref::one(); break;
        case 7: argument.source = random_.pick(uniforms_); break;
        default: break;
                                                 // clang-format on
      }
      arguments.push_back(argument);
    }
    return arguments;
  }

  // Recent values are likelier, which makes the graph deep.
  Ref draw_source(unsigned traits) {
    const std::vector<Ref>& pool = (traits & kNeedsBounded) != 0 ? bounded_ : values_;
    const std::size_t reach =
        random_.one_in(2) ? std::min<std::size_t>(pool.size(), 16) : pool.size();
    return pool[pool.size() - 1 - random_.below(reach)];
  }

  std::size_t draw_fan_in() { return 1 + random_.below(2 * options_.fan_in - 1); }

  Formula draw_tame_activation() {
    while (true) {
      const Formula formula = kActivations[random_.below(kActivations.size())];
      if (allows(formula) && (formula.traits & kNeedsBounded) == 0) return formula;
    }
  }

  Formula next_of(std::span<const Formula> formulas, std::size_t& position) const {
    while (!allows(formulas[position % formulas.size()])) ++position;
    return formulas[position++ % formulas.size()];
  }

  [[nodiscard]] bool allows(Formula formula) const {
    return !options_.smooth || (formula.traits & kRough) == 0;
  }

  Ref add_parameter(const Shape& shape, double scale, bool trainable = true,
                    std::size_t zero_odds = 0) {
    const auto draw = [&] {
      return zero_odds > 0 && random_.one_in(zero_odds) ? 0 : 0.999 * scale * random_.symmetric();
    };
    return draft_.add_parameter(concat("w", builder_.data().parameters.size()), shape, draw,
                                trainable);
  }

  void publish(Ref value, unsigned traits = kSmooth) {
    values_.push_back(value);
    if ((traits & kBounded) != 0) bounded_.push_back(value);
  }

  RandomDagOptions options_;
  Draft draft_;
  Builder& builder_ = draft_.builder;
  Random& random_ = draft_.random;
  Ref shared_;
  Ref fixed_;
  std::vector<Ref> values_;
  std::vector<Ref> bounded_;
  std::vector<Ref> uniforms_;
  // Features take turns, so that none is left to chance.
  std::size_t round_ = 0;
  std::size_t next_activation_ = options_.seed % 1000;
  std::size_t next_reduction_ = options_.seed % 1000;
  std::size_t next_function_ = options_.seed % 1000;
};

}  // namespace

Model random_dag(const RandomDagOptions& options) {
  for (const std::size_t size : {options.inputs, options.nodes, options.outputs, options.fan_in}) {
    if (size == 0 || size > limits::kValues / 4) {
      refuse("a random network's sizes are from 1 to ", limits::kValues / 4, ", not ", size);
    }
  }
  return RandomDag(options).generate();
}

}  // namespace dagmill
