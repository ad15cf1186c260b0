// Reads back from a compiled model what became of each layer. Compiling records nothing for this.

#include "host/compile/layer_report.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "host/compile/group.hpp"
#include "host/compile/lower.hpp"
#include "host/graph/message.hpp"
#include "host/graph/nodes.hpp"
#include "host/graph/operands.hpp"
#include "host/graph/shapes.hpp"

namespace dagmill {
namespace {

// As `Stage::role` has them.
constexpr const char* kConvolution = "convolution";
constexpr const char* kProduct = "product";

bool is_parameter(Ref ref) { return ref.kind() == Ref::Kind::parameter; }

// As exporters write them: `node_conv2d_3`, `onnx::MatMul_812`, `Conv_4`, `val_17` or `23`.
bool is_made_up(std::string_view name) {
  const std::string_view stem = name.substr(0, name.find_last_not_of("0123456789") + 1);
  return stem.empty() || name.starts_with("node_") || (stem != name && stem.ends_with('_'));
}

// Finds the tensor of θ that a number comes from.
class ParameterIndex {
 public:
  explicit ParameterIndex(const Architecture& architecture) : all_(architecture.parameters()) {
    for (std::size_t end = 0; const Parameter& parameter : all_) {
      ends_.push_back(end += element_count(parameter.shape));
    }
  }

  // Looks through a few operations of `graph`, and takes a weight before its mask.
  // NOLINTNEXTLINE(misc-no-recursion)
  [[nodiscard]] const Parameter* behind(const Architecture& graph, Ref ref, int depth = 4) const {
    if (is_parameter(ref))
      return &all_[std::ranges::upper_bound(ends_, ref.index()) - ends_.begin()];
    const TensorNode* node = tensor_node_of(graph.data(), ref);
    if (node == nullptr || depth == 0) return nullptr;
    const Parameter* best = nullptr;
    for (const Tensor& operand : node->operands | std::views::take(3)) {
      const Parameter* found =
          operand.size() > 0 ? behind(graph, operand.at(0), depth - 1) : nullptr;
      if (found != nullptr && found->trainable) return found;
      if (best == nullptr) best = found;
    }
    return best;
  }

 private:
  std::span<const Parameter> all_;
  std::vector<std::size_t> ends_;
};

// The numbers of a graph that are the same for all rows.
struct Fixed {
  UniformValues<> numbers;
  std::span<const Ref> values{};  // What each value is among `numbers`, where that is known.

  [[nodiscard]] Ref lowered(Ref ref) const {
    return ref.kind() == Ref::Kind::value && !values.empty() ? values[ref.index()] : ref;
  }
};

// The operand of a product or a convolution that comes from θ.
struct LayerWeights {
  Tensor tensor;
  std::vector<Ref> refs;  // Those that it stores, lowered.

  static std::optional<LayerWeights> of(const TensorNode& node, const Fixed& fixed) {
    if (!node.is_weighted() || (!node.is_convolution() && node.operands[1].extent(-1) <= 1)) {
      return std::nullopt;
    }
    for (const Tensor& operand : {node.operands[1], node.operands[0]}) {
      if (operand.size() == 0 || varies(fixed.lowered(operand.at(0)))) continue;
      std::vector<Ref> refs = stored_refs(operand);
      for (Ref& ref : refs) ref = fixed.lowered(ref);
      if (std::ranges::any_of(refs, is_parameter) && std::ranges::none_of(refs, varies)) {
        return LayerWeights{operand.is_sparse() ? operand : operand.without_broadcast(),
                            std::move(refs)};
      }
    }
    return std::nullopt;
  }

  [[nodiscard]] std::int64_t outputs() const { return tensor.size() / tensor.extent(-1); }
  // As the architecture has it.
  [[nodiscard]] Ref first() const {
    return tensor.is_sparse() ? tensor.entries()[0].ref : tensor.at(0);
  }
};

// Gathers one row of the report.
class Row {
 public:
  LayerSummary layer;

  void add_weights(const LayerWeights& weights, const Parameter* parameter, const Fixed& fixed) {
    const auto size = static_cast<std::uint64_t>(weights.tensor.size());
    weight_count_ += size;
    for (const Ref ref : weights.refs) nonzero_count_ += fixed.numbers[ref] != 0 ? 1 : 0;
    if (!layer.shape.empty() && size <= element_count(layer.shape)) return;
    const bool is_whole = parameter != nullptr && element_count(parameter->shape) == size;
    layer.shape = is_whole ? parameter->shape : Shape{weights.outputs(), weights.tensor.extent(-1)};
  }

  void add_scalar_weights(const Architecture& architecture, const Fixed& fixed) {
    for (const Node& node : architecture.nodes()) {
      for (const Ref weight : architecture.refs(node.weights)) {
        if (varies(weight)) continue;
        ++weight_count_;
        nonzero_count_ += fixed.numbers[weight] != 0 ? 1 : 0;
      }
    }
  }

  // The first name that a user wrote stays.
  void offer_name(const Parameter* parameter) {
    if (parameter != nullptr && is_made_up(layer.name) && !is_made_up(parameter->name) &&
        !parameter->name.starts_with(layer.name + ".")) {
      layer.name = parameter->name;
    }
  }

  // One that has a weight of its own in a sum.
  void add_edge(double weight, bool is_grouped, std::uint64_t copies = 1) {
    weighted_edges_ += copies;
    grouped_edges_ += is_grouped ? copies : 0;
    layer.zeros_kept += weight == 0 ? copies : 0;
  }

  [[nodiscard]] LayerSummary finish(const Tuning& tuning) && {
    if (weight_count_ > 0) layer.density = share(nonzero_count_, weight_count_);
    if (layer.runs.empty()) layer.runs = way();
    if (layer.zeros_kept > 0) layer.why_zeros_kept = why_zeros_kept(tuning);
    return std::move(layer);
  }

 private:
  static double share(std::uint64_t part, std::uint64_t whole) {
    return static_cast<double>(part) / static_cast<double>(whole);
  }

  [[nodiscard]] const char* way() const {
    constexpr double kNearlyAll = 0.9;
    if (layer.edges_kept == 0) return "without edges";
    const double grouped = weighted_edges_ == 0 ? 0 : share(grouped_edges_, weighted_edges_);
    if (grouped >= kNearlyAll) return "in groups";
    return grouped > 1 - kNearlyAll ? "partly in groups" : "edge by edge";
  }

  [[nodiscard]] std::string why_zeros_kept(const Tuning& tuning) const {
    if (!tuning.specialize) return "specialization is off";
    if (share(weighted_edges_ - layer.zeros_kept, weighted_edges_) < kGroupedEdgeCost) {
      return "compiled for an earlier checkpoint with fewer zeros";
    }
    // Inputs that no output reads are dropped first, and may have held most of the zeros.
    const bool looks_sparse = layer.density.value_or(1) < kGroupedEdgeCost;
    return concat(looks_sparse ? "in part " : "", "denser than ",
                  std::lround(100 * kGroupedEdgeCost), "%, so faster in groups with its zeros");
  }

  std::uint64_t weight_count_ = 0;
  std::uint64_t nonzero_count_ = 0;
  std::uint64_t weighted_edges_ = 0;
  std::uint64_t grouped_edges_ = 0;
};

class StageReport {
 public:
  StageReport(const Model& model, const Staged& staged, const StageWeights& weights,
              const Tuning& tuning)
      : model_(model),
        staged_(staged),
        weights_(weights),
        tuning_(tuning),
        parameters_(model.architecture()) {}

  [[nodiscard]] LayerSummary of(std::size_t index) const {
    const Stage& stage = staged_.plan.stages[index];
    const Body& body = staged_.bodies[index];
    Row row;
    row.layer = {.name = stage.name,
                 .kind = stage.role,
                 .outputs = stage.body.output_count(),
                 .positions = stage.positions,
                 .edges_kept = body.edge_count * stage.positions};
    if (stage.weight_stride) {
      row.layer.runs = "row by row";
      return std::move(row).finish(tuning_);
    }

    const std::vector<double> theta = PlanValues{model_.theta(), weights_.derived}.of(stage);
    const Fixed fixed{{stage.body.data().constants, theta, {}}};
    row.add_scalar_weights(stage.body, fixed);
    for (const TensorNode& node : stage.body.tensor_nodes()) {
      const std::optional<LayerWeights> weights = LayerWeights::of(node, fixed);
      if (!weights) continue;
      // A stage that starts with a pooling or a norm goes by the layer that follows.
      if (row.layer.kind != kConvolution && row.layer.kind != kProduct) {
        row.layer.kind = kProduct;
        if (!node.name.empty()) row.layer.name = node.name;
      }
      const Parameter* parameter = parameter_behind(stage, weights->first());
      row.add_weights(*weights, parameter, fixed);
      row.offer_name(parameter);
    }
    for (const RefList run : stage.theta) row.offer_name(parameter_behind(first_of(run)));
    add_edges(body.graph, {body.graph.constants, theta, weights_.uniforms[index]}, row);
    return std::move(row).finish(tuning_);
  }

 private:
  static Ref first_of(RefList run) { return Ref::from_bits(static_cast<std::uint32_t>(run.start)); }

  void add_edges(const ScalarGraph& graph, const UniformValues<>& numbers, Row& row) const {
    const Groups groups = group(graph, tuning_.group_width, false);
    for (std::uint32_t index = 0; index < groups.size(); ++index) {
      for (const std::uint32_t member : groups[index]) {
        const ScalarNode& node = graph.nodes[member];
        if (!node.may_drop_zeros) continue;
        for (const Ref weight : graph.refs(node.weights)) {
          if (weight == Ref::one()) continue;
          row.add_edge(numbers[weight], groups[index].size() > 1, row.layer.positions);
        }
      }
    }
  }

  // For an element of θ or a derived value.
  [[nodiscard]] const Parameter* parameter_behind(Ref ref) const {
    const std::optional<Architecture>& derived = staged_.plan.derived;
    if (!derived || is_parameter(ref)) return parameters_.behind(model_.architecture(), ref);
    return parameters_.behind(*derived, derived->outputs()[ref.index()]);
  }

  // For a number of a stage's body.
  [[nodiscard]] const Parameter* parameter_behind(const Stage& stage, Ref ref) const {
    if (!is_parameter(ref)) return nullptr;
    std::uint32_t index = ref.index();
    for (const RefList run : stage.theta) {
      if (index < run.size) return parameter_behind(first_of(run) + index);
      index -= run.size;
    }
    return nullptr;
  }

  const Model& model_;
  const Staged& staged_;
  const StageWeights& weights_;
  const Tuning& tuning_;
  ParameterIndex parameters_;
};

// In one program the layers are mingled, so an edge is known by its weight. Layers that share their
// weights, as the steps of a recurrent network do, therefore share a row.
class ProgramReport {
 public:
  ProgramReport(const Model& model, const Program& program, const Weights& weights,
                const Options& options)
      : tuning_(options.tuning), rows_(1) {
    const Architecture& architecture = model.architecture();
    const UniformValues<> numbers{program.constants, model.theta(), weights.uniforms};
    if (architecture.tensor_nodes().empty()) {
      rows_[kOthers].add_scalar_weights(architecture,
                                        {{architecture.data().constants, model.theta(), {}}});
    } else {
      add_layers(model, weights, options);
    }
    rows_[kOthers].layer.kind = "nodes";
    rows_[kOthers].layer.edges_kept = program.edge_count;
    for (std::uint32_t wave = 0; wave < program.wave_count(); ++wave) {
      for (const Group& group : program.groups_of(wave)) add_edges(program, group, numbers);
    }
  }

  [[nodiscard]] std::vector<LayerSummary> finish() && {
    std::ranges::rotate(rows_, rows_.begin() + 1);
    if (rows_.size() > 1 && rows_.back().layer.edges_kept == 0) rows_.pop_back();
    std::vector<LayerSummary> layers;
    layers.reserve(rows_.size());
    for (Row& row : rows_) layers.push_back(std::move(row).finish(tuning_));
    return layers;
  }

 private:
  static constexpr std::uint32_t kOthers = 0;

  // Lowers the network again, to learn what the program calls weights that are computed from θ.
  void add_layers(const Model& model, const Weights& bound, const Options& options) {
    const Architecture& architecture = model.architecture();
    const LoweredModel lowered =
        lower(unroll(architecture), options.precision.value_or(Precision::float32),
              tuning_.specialize ? Known{.theta = model.theta()} : Known{});
    // A checkpoint that has gained a mask since compiling numbers its uniforms differently.
    const bool is_as_compiled = lowered.uniforms.nodes.size() == bound.uniforms.size();
    const Fixed fixed{{lowered.rows.constants, model.theta(), bound.uniforms},
                      is_as_compiled ? std::span(lowered.values) : std::span<const Ref>()};
    const ParameterIndex parameters(architecture);
    owners_.resize(model.theta().size() + bound.uniforms.size(), kOthers);
    for (const TensorNode& node : architecture.tensor_nodes()) {
      const std::optional<LayerWeights> weights = LayerWeights::of(node, fixed);
      if (!weights || !varies(lowered.values[node.first_value])) continue;
      std::uint32_t owner = owner_of(*std::ranges::find_if(weights->refs, is_parameter));
      if (owner == kOthers) {
        owner = static_cast<std::uint32_t>(rows_.size());
        const Parameter* parameter = parameters.behind(architecture, weights->first());
        Row& row = rows_.emplace_back();
        row.layer = {.name = node.name,
                     .kind = node.is_convolution() ? kConvolution : kProduct,
                     .outputs = static_cast<std::uint64_t>(weights->outputs()),
                     .positions = 0};
        row.add_weights(*weights, parameter, fixed);
        row.offer_name(parameter);
        row.offer_name(parameters.behind(architecture, node.operands[2].at(0)));
      }
      rows_[owner].layer.positions += volume(node.shape) / weights->outputs();
      for (const Ref ref : weights->refs) {
        if (is_parameter(ref) && owner_of(ref) == kOthers) owners_[ref.index()] = owner;
      }
    }
  }

  [[nodiscard]] std::uint32_t owner_of(Ref weight) const {
    return is_parameter(weight) && !owners_.empty() ? owners_[weight.index()] : kOthers;
  }

  void add_edges(const Program& program, const Group& group, const UniformValues<>& numbers) {
    const Kind& kind = program.kinds[group.kind];
    if (!takes_weights(kind.op)) return;
    for (std::uint32_t node = 0; node < kind.width; ++node) {
      for (std::uint32_t edge = 0; edge < group.fan_in; ++edge) {
        const Ref weight = program.weight_ref(group, node, edge);
        Row& row = rows_[owner_of(weight)];
        --rows_[kOthers].layer.edges_kept;
        ++row.layer.edges_kept;
        if (kind.op == Op::sum) row.add_edge(numbers[weight], kind.width > 1);
      }
    }
  }

  const Tuning& tuning_;
  std::vector<Row> rows_;
  std::vector<std::uint32_t> owners_;  // By parameter of the program.
};

}  // namespace

std::vector<LayerSummary> report_layers(const Model& model, const Executable& executable,
                                        const Weights& weights, const Options& options) {
  if (!executable.staged || !weights.stages) {
    return ProgramReport(model, executable.program, weights, options).finish();
  }
  const StageReport report(model, *executable.staged, *weights.stages, options.tuning);
  std::vector<LayerSummary> layers(executable.staged->bodies.size());
  for (std::size_t stage = 0; stage < layers.size(); ++stage) layers[stage] = report.of(stage);
  return layers;
}

}  // namespace dagmill
