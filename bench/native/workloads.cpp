#include "bench/native/workloads.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>
#include <random>
#include <utility>

#include "bench/native/spec.hpp"
#include "dagmill/errors.hpp"
#include "dagmill/evaluator.hpp"
#include "dagmill/generate.hpp"
#include "dagmill/io.hpp"
#include "dagmill/layers.hpp"

namespace dagmill::bench {
namespace {

constexpr std::size_t kPatternRows = 1021;  // A prime, so that no two tiles are alike.

std::int64_t extent(std::size_t size) { return static_cast<std::int64_t>(size); }

// He-scaled matrices and kernels, small biases, and gains near 1.
Model with_random_weights(const Architecture& architecture, std::uint64_t seed) {
  const Matrix<float> noise = random_rows<float>(1, architecture.parameter_count(), seed + 1);
  std::vector<double> theta;
  for (const Parameter& parameter : architecture.parameters()) {
    const std::size_t count = element_count(parameter.shape);
    const bool is_vector = parameter.shape.size() == 1;
    const auto fan_in = static_cast<float>(count) / static_cast<float>(parameter.shape.front());
    const float scale = is_vector ? 0.125F : std::sqrt(6 / fan_in);
    const float mean = is_vector && parameter.name.ends_with("weight") ? 1 : 0;
    for (std::size_t i = 0; i < count; ++i) theta.push_back(mean + scale * noise(0, theta.size()));
  }
  return {architecture, Checkpoint(std::move(theta))};
}

Model conv_net(Spec& spec) {
  const std::int64_t side = extent(spec.size("side", 28));
  TensorBuilder net;
  Tensor x = net.add_input("image", {1, side, side});
  int layer = 0;
  for (const std::size_t channels : spec.sizes("channels", {6, 16})) {
    x = layers::conv(
        net, "conv" + std::to_string(layer++), x,
        {.channels = extent(channels), .window = {.kernel = {5}}, .activation = Activation::relu});
    x = layers::max_pool(net, x, {.kernel = {2, 2}, .stride = {2}});
  }
  x = layers::dense(net, "hidden", x.reshape({-1}),
                    {.outputs = extent(spec.size("hidden", 120)), .activation = Activation::relu});
  net.add_output("y", layers::dense(net, "output", x, {.outputs = 10}));
  return with_random_weights(std::move(net).build(), 0);
}

Model encoder_net(Spec& spec) {
  const std::size_t width = spec.size("width", 32);
  const layers::Encoder options{.attention = {.heads = extent(spec.size("heads", 4))},
                                .hidden = extent(spec.size("hidden", 2 * width))};
  TensorBuilder net;
  net.builder().description().metadata["heads"] = std::to_string(options.attention.heads);
  const Tensor x = net.add_input("x", {extent(spec.size("tokens", 12)), extent(width)});
  net.add_output("y", layers::encoder(net, "layer", x, options));
  return with_random_weights(std::move(net).build(), 0);
}

// Shaped like a digits classifier after some generations: a few hidden nodes with a link or two,
// and outputs that read many inputs.
NeatGenome random_genome(std::mt19937& random) {
  constexpr std::int64_t kInputs = 64;
  constexpr std::int64_t kOutputs = 10;
  constexpr std::array kOthers = {"clamped", "identity", "sigmoid", "abs", "gauss", "sin", "relu"};
  const auto below = [&](std::size_t bound) { return random() % bound; };
  const auto symmetric = [&] { return static_cast<double>(below(2048)) / 1024 - 0.9995; };

  NeatGenome genome;
  for (std::int64_t key = 1; key <= kInputs; ++key) genome.input_keys.push_back(-key);
  std::vector<std::int64_t> readable = genome.input_keys;
  const auto add_node = [&](std::int64_t key, std::size_t fan_in) {
    genome.nodes.push_back({.key = key,
                            .activation = below(7) > 0 ? "tanh" : kOthers[below(kOthers.size())],
                            .bias = symmetric() / 4,
                            .response = 1 + symmetric() / 8});
    for (std::size_t i = 0; i < fan_in; ++i) {
      std::swap(readable[i], readable[i + below(readable.size() - i)]);
      genome.links.push_back({readable[i], key, symmetric() / 2});
    }
  };
  const std::int64_t hidden = 20 + extent(below(20));
  for (std::int64_t key = kOutputs; key < kOutputs + hidden; ++key) {
    add_node(key, below(3) > 0 ? 1 : 2 + below(2));
    readable.push_back(key);
  }
  for (std::int64_t key = 0; key < kOutputs; ++key) {
    add_node(key, 11 + below(16));
    genome.output_keys.push_back(key);
  }
  return genome;
}

Workload population(Spec& spec) {
  Workload workload{.form = Workload::Form::population, .rows = 1797};
  if (const std::string file = spec.text("file"); !file.empty()) {
    workload.members = load_population(file);
    return workload;
  }
  std::mt19937 random(1);  // NOLINT(cert-*): the same population in every run.
  for (std::size_t left = spec.size("members", 150); left > 0; --left) {
    workload.members.push_back(from_neat(workload.genomes.emplace_back(random_genome(random))));
  }
  return workload;
}

Workload checkpoints(Spec& spec) {
  const std::vector<std::size_t> widths = spec.sizes("widths", {32, 64, 64, 8});
  const Architecture architecture = layers::mlp(Shape(widths.begin(), widths.end()));
  Workload workload{.form = Workload::Form::checkpoints, .rows = 64};
  for (std::size_t seed = spec.size("members", 1024); seed > 0; --seed) {
    workload.members.push_back(with_random_weights(architecture, seed));
  }
  return workload;
}

Model radix(Spec& spec, std::size_t width, std::size_t layers, bool official) {
  return radix_net({spec.size("width", width), spec.size("layers", layers), official});
}

// Binary images, a tenth full on average. A row lives if its share of ones is above the size of
// the bias, and as in the real set about 3% do. The first row is among them.
Workload challenge(Spec& spec) {
  Workload workload{.members = {radix(spec, 1024, 120, true)}, .rows = 60000};
  const std::size_t width = workload.members.front().input_count();
  const double bias_size = (std::countr_zero(width) + 2) / 40.0;
  workload.pattern = random_rows<float>(kPatternRows, width);
  for (std::size_t row = 0; row < kPatternRows; ++row) {
    const double rank = 1 - std::fmod(static_cast<double>(row) * std::numbers::phi, 1.0);
    const double share = rank > 0.97 ? 1.25 * bias_size : 0.04 + 0.18 * rank * rank;
    for (float& pixel : workload.pattern.view().row(row)) pixel = pixel < 2 * share - 1 ? 1 : 0;
  }
  return workload;
}

Model mlp(Spec& spec, std::vector<std::size_t> widths, double density) {
  return pruned_mlp({spec.sizes("widths", std::move(widths)), spec.number("density", density)});
}

Model irregular(Spec& spec, const IrregularOptions& usual) {
  return irregular_net({spec.size("inputs", usual.inputs), spec.size("nodes", usual.nodes),
                        spec.size("edges", usual.edges), spec.size("outputs", usual.outputs),
                        spec.size("window", usual.window)});
}

// A circuit in the log semiring. Its levels add and take logsumexp in turn, each node over two of
// the level before, and narrow by an eighth from one to the next.
Model circuit(Spec& spec) {
  std::mt19937 random(1);  // NOLINT(cert-*): the same circuit in every run.
  Builder builder;
  std::size_t below = spec.size("inputs", 256);
  Ref first = builder.add_inputs(below);
  for (std::size_t level = 0, width = spec.size("width", 8192); width > 0;
       ++level, width = width * 7 / 8) {
    std::vector<std::uint32_t> sources(2 * width);
    for (std::size_t i = 0; i < sources.size(); ++i) sources[i] = i < below ? i : random() % below;
    std::ranges::shuffle(sources, random);
    const Ref previous = std::exchange(first, Ref::value(builder.data().nodes.size()));
    for (std::size_t node = 0; node < width; ++node) {
      builder.add_node({previous + sources[2 * node], previous + sources[2 * node + 1]},
                       level % 2 == 0 ? Reduce::sum : Reduce::logsumexp);
    }
    below = width;
  }
  builder.add_output(first);
  return {std::move(builder).build(), Checkpoint(std::vector<double>())};
}

Model single_model(Spec& spec) {
  const std::string& kind = spec.kind();
  if (kind == "radix") return radix(spec, 1024, 24, false);
  if (kind == "wide") return radix(spec, 16384, 24, false);
  if (kind == "scattered") {
    return scattered_net(
        {spec.size("width", 1024), spec.size("layers", 24), spec.size("fan_in", 32)});
  }
  if (kind == "pruned90") return mlp(spec, {784, 1024, 1024, 10}, 0.1);
  if (kind == "pruned98") return mlp(spec, {784, 1024, 1024, 200}, 0.02);
  if (kind == "dense") return mlp(spec, {32, 64, 64, 64, 8}, 1);
  if (kind == "irregular") return irregular(spec, {});
  if (kind == "tiny") {
    return irregular(spec, {.inputs = 8, .nodes = 50, .edges = 200, .outputs = 4});
  }
  if (kind == "small") {
    return irregular(spec, {.inputs = 32, .nodes = 200, .edges = 2000, .outputs = 8});
  }
  if (kind == "chain")
    return pruned_mlp({std::vector<std::size_t>(spec.size("layers", 8) + 1, 24)});
  if (kind == "conv") return conv_net(spec);
  if (kind == "encoder") return encoder_net(spec);
  throw InputError("there is no workload called '" + kind + "'; bench/README.md lists them");
}

// Such a network may be too large to unroll, so the compiler counts its edges.
Workload onnx_file(Spec& spec) {
  const Model model = load(spec.text("file"));
  Workload workload{.members = {model}, .rows = 64};
  workload.pattern = random_rows<float>(workload.checked_rows(), model.input_count());
  for (const LayerSummary& layer : Evaluator(model, {.device = Device::cpu()}).layers()) {
    workload.edges += static_cast<double>(layer.edges_kept - layer.zeros_kept);
  }
  return workload;
}

double count_edges(const Model& model) {
  const Architecture architecture = unroll(model.architecture());
  std::uint64_t edges = 0;
  for (const Node& node : architecture.nodes()) {
    for (const Ref weight : architecture.refs(node.weights)) {
      edges += fixed_value(model, weight) == 0.0 ? 0 : 1;
    }
  }
  return static_cast<double>(edges);
}

}  // namespace

std::size_t Workload::large_batch(bool on_gpu) const {
  if (rows > 0) return rows;
  const Model& model = members.front();
  const auto values = static_cast<double>(model.input_count() + model.output_count());
  const double most = on_gpu ? std::min(0x1p35 / edges, 0x1p27 / values)
                             : std::min(0x1p32 / edges, 0x1p24 / values);
  return std::max<std::size_t>(std::bit_floor(static_cast<std::size_t>(most)), on_gpu ? 4096 : 512);
}

std::size_t Workload::checked_rows() const {
  const auto stored = members.size() * members.front().architecture().edge_count();
  return std::clamp<std::size_t>(40'000'000 / stored, 2, 67);
}

std::vector<std::string> standard_specs() {
  return {"radix",       "wide",
          "scattered",   "pruned90",
          "pruned98",    "irregular",
          "tiny",        "dense",
          "conv",        "conv:channels=32x64",
          "encoder",     "population",
          "checkpoints", "checkpoints:rows=1",
          "small",       "circuit"};
}

Workload make_workload(const std::string& spec) {
  Spec settings(spec);
  Workload workload = settings.kind() == "population"    ? population(settings)
                      : settings.kind() == "checkpoints" ? checkpoints(settings)
                      : settings.kind() == "challenge"   ? challenge(settings)
                      : settings.kind() == "onnx"        ? onnx_file(settings)
                      : settings.kind() == "circuit"
                          ? Workload{.members = {circuit(settings)}, .rows = 8192}
                          : Workload{.members = {single_model(settings)}};
  workload.spec = spec;
  workload.rows = settings.size("rows", workload.rows);
  settings.finish();
  if (workload.members.empty()) throw InputError(spec + " has no members");
  if (workload.pattern.rows() == 0) {
    workload.pattern = random_rows<float>(kPatternRows, workload.members.front().input_count());
  }
  if (workload.edges > 0) return workload;
  for (const Model& member : workload.members) workload.edges += count_edges(member);
  return workload;
}

std::optional<double> fixed_value(const Model& model, Ref ref) {
  if (ref.kind() == Ref::Kind::parameter) return model.theta()[ref.index()];
  if (ref.kind() == Ref::Kind::constant) return model.architecture().data().constants[ref.index()];
  return std::nullopt;
}

}  // namespace dagmill::bench
