#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

#include "dagmill/generate.hpp"
#include "dagmill/limits.hpp"
#include "host/generate/draft.hpp"
#include "host/graph/message.hpp"

namespace dagmill {
namespace {

std::uint32_t checked_size(std::size_t size, const char* what, std::size_t least = 1,
                           std::size_t most = limits::kValues) {
  if (size < least || size > most) {
    refuse(what, " is ", size, ", but must be from ", least, " to ", most);
  }
  return static_cast<std::uint32_t>(size);
}

// Uniform with the variance 2 / fan_in, exact in float32, and never zero.
double he_weight(Random& random, double fan_in) {
  return (random.symmetric() + 0x1p-24F) * static_cast<float>(std::sqrt(6 / fan_in));
}

Ref add_weights(Draft& draft, std::size_t layer, std::uint32_t width, std::uint32_t fan_in) {
  return draft.add_parameter(concat(layer, ".weight"), {width, fan_in},
                             [&] { return he_weight(draft.random, fan_in); });
}

Ref add_biases(Draft& draft, std::string name, std::uint32_t count) {
  return draft.add_parameter(std::move(name), {count},
                             [&] { return draft.random.symmetric() / 8; });
}

Ref next_value(const Draft& draft) {
  return Ref::value(static_cast<std::uint32_t>(draft.builder.data().nodes.size()));
}

Model finish(Draft draft, Ref first_output, std::uint32_t outputs) {
  for (std::uint32_t i = 0; i < outputs; ++i) draft.builder.add_output(first_output + i);
  return std::move(draft).finish();
}

std::vector<std::uint32_t> indices_below(std::size_t count) {
  std::vector<std::uint32_t> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

// Which entries of a [rows, columns] matrix stay: first one in each row and column, then others.
std::vector<bool> random_mask(Random& random, std::size_t rows, std::size_t columns,
                              double density) {
  std::vector<bool> mask(rows * columns);
  std::vector<std::uint32_t> column_order = indices_below(columns);
  random.shuffle(column_order);
  const std::size_t cover = std::max(rows, columns);
  for (std::size_t i = 0; i < cover; ++i) {
    mask[i % rows * columns + column_order[i % columns]] = true;
  }

  const auto kept =
      static_cast<std::size_t>(std::round(density * static_cast<double>(mask.size())));
  std::size_t wanted = std::max(kept, cover) - cover;
  std::size_t candidates = mask.size() - cover;
  for (auto entry : mask) {
    if (entry || random.below(candidates--) >= wanted) continue;
    entry = true;
    --wanted;
  }
  return mask;
}

// Each node's sources, as positions in the inputs followed by the nodes.
std::vector<std::vector<std::uint32_t>> irregular_sources(Random& random,
                                                          const IrregularOptions& options) {
  std::vector<std::vector<std::uint32_t>> sources(options.nodes);
  std::size_t edges = 0;
  const auto add_random_source = [&](std::size_t node) {
    const auto position = static_cast<std::uint32_t>(options.inputs + node);
    const std::size_t reach = std::min<std::size_t>(options.window, position);
    const auto draw = [&] { return position - 1 - random.below(reach); };
    // Multi-edges are allowed, so a few tries are enough.
    std::uint32_t source = draw();
    for (int tries = 0; tries < 8 && std::ranges::count(sources[node], source) > 0; ++tries) {
      source = draw();
    }
    sources[node].push_back(source);
    ++edges;
  };

  // A reader for all but the outputs, a source for all, and then the rest at random.
  for (std::uint32_t source = 0; source < options.inputs + options.nodes - options.outputs;
       ++source, ++edges) {
    const std::size_t first = std::max<std::size_t>(source + 1, options.inputs) - options.inputs;
    sources[first + random.below(std::min(options.window, options.nodes - first))].push_back(
        source);
  }
  for (std::size_t node = 0; node < options.nodes; ++node) add_random_source(node);
  while (edges < options.edges) add_random_source(random.below(options.nodes));
  for (std::vector<std::uint32_t>& list : sources) std::ranges::sort(list);
  return sources;
}

constexpr auto kWorkloads = std::to_array<std::string_view>(
    {"radix", "wide", "scattered", "pruned90", "pruned98", "irregular", "tiny", "dense"});

}  // namespace

template <typename T>
Matrix<T> random_rows(std::size_t rows, std::size_t columns, std::uint64_t seed) {
  Random random(~seed);  // Unrelated to the weights that the same seed gives.
  Matrix<T> matrix(rows, columns);
  for (T& value : matrix.values()) value = random.symmetric();
  return matrix;
}

template Matrix<float> random_rows(std::size_t, std::size_t, std::uint64_t);
template Matrix<double> random_rows(std::size_t, std::size_t, std::uint64_t);

// With B blocks, source i feeds node j when (order[i] - j) mod B is 0 or 2^(layer mod log2 B).
Model radix_net(const RadixOptions& options) {
  constexpr std::uint32_t kFanIn = 32;
  const std::uint32_t width = checked_size(options.width, "the width", kFanIn);
  if (!std::has_single_bit(width)) refuse("the width is ", width, ", but must be a power of two");
  const std::uint64_t most_edges = options.official ? limits::kEdges : limits::kValues;
  checked_size(options.layers, "the number of layers", 1, most_edges / kFanIn / width);
  const std::uint32_t blocks = width / 16;
  const auto period = static_cast<std::size_t>(std::countr_zero(blocks));

  Draft draft(options.seed);
  Builder& builder = draft.builder;
  const auto function =
      builder.add_function({Reduce::sum, options.official ? "min(relu(x), 32)" : "relu"});
  // -0.30 at a width of 1,024, and 0.05 less for each factor of 4.
  const Ref bias =
      options.official ? builder.constant(-(std::countr_zero(width) + 2) / 40.0) : Ref();
  const int stride = options.official ? 0 : 1;
  std::vector<std::uint32_t> order = indices_below(width);
  Ref previous = builder.add_inputs(width);
  for (std::size_t layer = 0; layer < options.layers; ++layer) {
    if (layer > 0 && layer % period == 0) draft.random.shuffle(order);
    std::vector<std::vector<Ref>> sources(blocks);
    for (std::uint32_t i = 0; i < width; ++i) {
      sources[order[i] % blocks].push_back(previous + i);
      sources[(order[i] - (1U << layer % period)) % blocks].push_back(previous + i);
    }
    std::vector<RefList> lists(blocks);
    for (std::uint32_t i = 0; i < blocks; ++i) lists[i] = builder.add_list(sources[i]);

    const Ref weights =
        options.official ? builder.constant(1.0 / 16) : add_weights(draft, layer, width, kFanIn);
    previous = next_value(draft);
    for (std::int64_t j = 0; j < width; ++j) {
      builder.add_node(function, lists[j % blocks],
                       RefList::run(weights + j * kFanIn * stride, kFanIn, stride), bias);
    }
  }
  return finish(std::move(draft), previous, width);
}

Model scattered_net(const ScatteredOptions& options) {
  const std::uint32_t width = checked_size(options.width, "the width");
  const std::uint32_t fan_in = checked_size(options.fan_in, "the fan-in", 1, width);
  checked_size(options.layers, "the number of layers", 1, limits::kValues / width / fan_in);

  Draft draft(options.seed);
  Builder& builder = draft.builder;
  const auto relu = builder.add_function(Activation::relu);
  std::vector<std::uint32_t> first_sources = indices_below(width);
  std::vector<std::uint32_t> offsets = indices_below(width);
  std::vector<Ref> sources(fan_in);
  Ref previous = builder.add_inputs(width);
  for (std::size_t layer = 0; layer < options.layers; ++layer) {
    const Ref weights = add_weights(draft, layer, width, fan_in);
    const Ref first = next_value(draft);
    draft.random.shuffle(first_sources);
    for (std::int64_t j = 0; j < width; ++j) {
      // The offset 0 stays in front, so that every value of the previous layer is read.
      for (std::uint32_t i = 0; i < fan_in; ++i) {
        if (i > 0) std::swap(offsets[i], offsets[i + draft.random.below(width - i)]);
        sources[i] = previous + (first_sources[j] + offsets[i]) % width;
      }
      std::ranges::sort(sources);
      builder.add_node(relu, builder.add_list(sources), RefList::run(weights + j * fan_in, fan_in));
    }
    previous = first;
  }
  return finish(std::move(draft), previous, width);
}

Model pruned_mlp(const MlpOptions& options) {
  const std::vector<std::size_t>& widths = options.widths;
  checked_size(widths.size(), "the number of widths", 2);
  if (std::isnan(options.density) || options.density <= 0 || options.density > 1) {
    refuse("the density is ", options.density, ", but must be above 0 and at most 1");
  }
  std::size_t parameters = 0;
  for (std::size_t i = 0; i < widths.size(); ++i) {
    parameters += checked_size(widths[i], "a width") * (i > 0 ? widths[i - 1] + 1 : 0);
    checked_size(parameters, "the number of parameters", 0);
  }

  Draft draft(options.seed);
  Builder& builder = draft.builder;
  builder.description().keep_zeros = options.density < 1;
  Ref previous = builder.add_inputs(widths.front());
  for (std::size_t layer = 0; layer + 1 < widths.size(); ++layer) {
    const auto in = static_cast<std::uint32_t>(widths[layer]);
    const auto out = static_cast<std::uint32_t>(widths[layer + 1]);
    const std::vector<bool> mask = random_mask(draft.random, out, in, options.density);
    const double fan_in = std::max(1.0, in * options.density);
    auto kept = mask.begin();
    const Ref weights = draft.add_parameter(concat(layer, ".weight"), {out, in}, [&] {
      return *kept++ ? he_weight(draft.random, fan_in) : 0;
    });
    const Ref biases = add_biases(draft, concat(layer, ".bias"), out);
    const auto function =
        builder.add_function(layer + 2 < widths.size() ? Activation::relu : Activation::identity);
    const RefList sources = RefList::run(std::exchange(previous, next_value(draft)), in);
    for (std::int64_t j = 0; j < out; ++j) {
      builder.add_node(function, sources, RefList::run(weights + j * in, in), biases + j);
    }
  }
  return finish(std::move(draft), previous, static_cast<std::uint32_t>(widths.back()));
}

Model irregular_net(const IrregularOptions& options) {
  const std::uint32_t inputs = checked_size(options.inputs, "the number of inputs");
  const std::uint32_t nodes = checked_size(options.nodes, "the number of nodes");
  const std::uint32_t outputs = checked_size(options.outputs, "the number of outputs", 1, nodes);
  const std::uint32_t edges =
      checked_size(options.edges, "the number of edges", options.inputs + 2 * options.nodes);
  checked_size(options.window, "the window");

  Draft draft(options.seed);
  Builder& builder = draft.builder;
  builder.add_inputs(inputs);
  const auto relu = builder.add_function(Activation::relu);
  const auto identity = builder.add_function(Activation::identity);
  const Ref biases = add_biases(draft, "bias", nodes);
  Ref weights = builder.add_parameter("weight", {edges});
  std::uint32_t node = 0;
  std::vector<Ref> sources;
  for (const std::vector<std::uint32_t>& positions : irregular_sources(draft.random, options)) {
    const auto fan_in = static_cast<std::uint32_t>(positions.size());
    sources.clear();
    for (const std::uint32_t position : positions) {
      sources.push_back(position < inputs ? Ref::input(position) : Ref::value(position - inputs));
      draft.theta.push_back(he_weight(draft.random, fan_in));
    }
    builder.add_node(node < nodes - outputs ? relu : identity, builder.add_list(sources),
                     RefList::run(weights, fan_in), biases + node);
    weights = weights + fan_in;
    ++node;
  }
  return finish(std::move(draft), Ref::value(nodes - outputs), outputs);
}

std::span<const std::string_view> workload_names() { return kWorkloads; }

Model generate(std::string_view name, std::uint64_t seed) {
  if (name == "radix") return radix_net({.seed = seed});
  if (name == "wide") return radix_net({.width = 16384, .seed = seed});
  if (name == "scattered") return scattered_net({.seed = seed});
  if (name == "pruned90") return pruned_mlp({{784, 1024, 1024, 10}, 0.1, seed});
  if (name == "pruned98") return pruned_mlp({{784, 1024, 1024, 200}, 0.02, seed});
  if (name == "irregular") return irregular_net({.seed = seed});
  if (name == "tiny") {
    return irregular_net({.inputs = 8, .nodes = 50, .edges = 200, .outputs = 4, .seed = seed});
  }
  if (name == "dense") return pruned_mlp({{32, 64, 64, 64, 8}, 1, seed});
  std::string names;
  for (const std::string_view known : kWorkloads) (names += names.empty() ? "" : ", ") += known;
  refuse("there is no workload called '", name, "'; the workloads are ", names);
}

}  // namespace dagmill
