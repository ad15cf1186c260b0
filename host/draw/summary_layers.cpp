// The summary of a network that has tensor nodes: a band for each layer, and nothing unrolled.

#include <algorithm>
#include <cmath>
#include <utility>

#include "host/draw/labels.hpp"
#include "host/draw/summary.hpp"
#include "host/graph/nodes.hpp"
#include "host/graph/operands.hpp"
#include "host/graph/shapes.hpp"
#include "host/graph/sliding.hpp"

namespace dagmill::picture {
namespace {

using Kind = TensorNode::Kind;
using Band = Summary::Band;

constexpr std::uint32_t kMostBands = 200;
constexpr std::size_t kNameLength = 40;

// A matrix product's weights differ from term to term, which those of a plain reduction do not.
bool is_product(const TensorNode& node) {
  return node.kind == Kind::reduce && node.operands[1].without_broadcast().extent(-1) > 1;
}

// A layer is a window or a matrix product and the lesser nodes that follow it, or a run of scalar
// nodes. Neighbours of one name are never parted. The inputs are layer 0.
class Layers {
 public:
  explicit Layers(const Architecture::Data& data) {
    for_each_node(
        data, [&](const Node& node) { add(node, data.pool); },
        [&](const TensorNode& node) { add(node); });
  }

  [[nodiscard]] std::uint32_t count() const { return count_; }

  // Empty for what depends on no input.
  [[nodiscard]] std::optional<std::uint32_t> of(Ref ref) const {
    if (ref.kind() == Ref::Kind::input) return 0;
    if (ref.kind() != Ref::Kind::value) return std::nullopt;
    return (std::ranges::upper_bound(places_, ref.index(), {}, &Place::first_value) - 1)->layer;
  }

  [[nodiscard]] bool varies(const Tensor& operand) const {
    return std::ranges::any_of(samples(operand), [&](Ref ref) { return of(ref).has_value(); });
  }

  // Refs that stand for equal shares of an operand.
  static std::vector<Ref> samples(const Tensor& operand) {
    if (operand.size() == 0 || !operand.is_strided()) return stored_refs(operand);
    const auto [low, high] = ends_of(operand);
    return {low, high};
  }

 private:
  struct Place {
    std::uint32_t first_value;
    std::optional<std::uint32_t> layer;
  };

  void add(const Node& node, std::span<const Ref> pool) {
    bool reads_input = of(node.bias).has_value();
    for (const RefList list : {node.sources, node.weights}) {
      for (const Ref ref : RefSpan(list, pool)) reads_input = reads_input || of(ref);
    }
    if (!reads_input) return places_.push_back({node.first_value, std::nullopt});
    if (count_ == 0 || previous_ != nullptr) ++count_;
    previous_ = nullptr;
    places_.push_back({node.first_value, count_});
  }

  void add(const TensorNode& node) {
    if (std::ranges::none_of(node.operands, [&](const Tensor& each) { return varies(each); })) {
      return places_.push_back({node.first_value, std::nullopt});
    }
    const bool leads = node.has_window() || is_product(node);
    if (previous_ == nullptr || (leads && (node.name.empty() || node.name != previous_->name))) {
      ++count_;
    }
    previous_ = &node;
    places_.push_back({node.first_value, count_});
  }

  std::vector<Place> places_;
  const TensorNode* previous_ = nullptr;  // The last node that varies, unless that is a scalar one.
  std::uint32_t count_ = 0;
};

class Tally {
 public:
  Tally(const Model& model, std::vector<Band>& bands)
      : model_(model),
        data_(model.architecture().data()),
        layers_(data_),
        span_(std::max((layers_.count() + kMostBands - 1) / kMostBands, 1U)),
        bands_(bands) {
    bands_.resize((layers_.count() + span_ - 1) / span_ + 2);
    labels_.resize(bands_.size());
    for (Band& band : bands_) band.incoming.resize(bands_.size());
    const auto add_any = [this](const auto& node) { add(node); };
    for_each_node(data_, add_any, add_any);
    for (const Ref output : data_.outputs) link(bands_.back(), output, 1);
    for (std::uint32_t band = 1; band + 1 < bands_.size(); ++band) finish(band);
  }

  [[nodiscard]] std::uint32_t layer_count() const { return layers_.count(); }

 private:
  [[nodiscard]] std::optional<std::uint32_t> band_of(Ref ref) const {
    const std::optional<std::uint32_t> layer = layers_.of(ref);
    return layer ? std::optional((*layer + span_ - 1) / span_) : std::nullopt;
  }

  // Whether each element is only a source times a weight.
  [[nodiscard]] bool is_plain_product(const TensorNode& node) const {
    if (node.kind != Kind::reduce || node.operands[0].extent(-1) != 1) return false;
    const std::string& formula = data_.functions[node.function].expressions()[0].text();
    const Tensor& bias = node.operands[2];
    return (formula == "a[0]" || formula == to_string(Activation::identity)) && bias.size() == 1 &&
           bias.at(0) == Ref::zero();
  }

  // Of a constant, a parameter, or one that has been masked or scaled.
  [[nodiscard]] std::optional<double> number(Ref ref, int steps = 2) const {
    if (ref.kind() == Ref::Kind::constant) return data_.constants[ref.index()];
    if (!model_.has_checkpoint() || steps == 0) return std::nullopt;
    if (ref.kind() == Ref::Kind::parameter) return model_.theta()[ref.index()];
    const TensorNode* node = tensor_node_of(data_, ref);
    if (node == nullptr || !is_plain_product(*node)) return std::nullopt;
    const std::int64_t index = ref.index() - node->first_value;
    const std::optional<double> source =
        number(broadcast_element(node->operands[0], node->shape, index), steps - 1);
    const std::optional<double> weight =
        number(broadcast_element(node->operands[1], node->shape, index), steps - 1);
    return source && weight ? std::optional(*source * *weight) : std::nullopt;
  }

  // A sum has no edges to draw where its weight is zero.
  void add_edges(Band& band, Ref weight, std::uint64_t count, bool is_sum) const {
    const std::optional<double> known = number(weight);
    if (is_sum && known == 0) return;
    const double size = known.value_or(0);
    band.edges += count;
    band.positive += size > 0 ? count : 0;
    band.negative += size < 0 ? count : 0;
    band.total_size += std::abs(size) * static_cast<double>(count);
  }

  void link(Band& band, Ref source, std::uint64_t edges) const {
    if (const std::optional<std::uint32_t> from = band_of(source)) band.incoming[*from] += edges;
  }

  void link(Band& band, const Tensor& operand, std::uint64_t edges) const {
    const std::vector<Ref> refs = Layers::samples(operand);
    for (std::size_t i = 0; i < refs.size(); ++i) {
      link(band, refs[i], edges / refs.size() + (i < edges % refs.size() ? 1 : 0));
    }
  }

  void add(const Node& node) {
    const std::optional<std::uint32_t> index = band_of(Ref::value(node.first_value));
    if (!index) return;
    Band& band = bands_[*index];
    const Function& function = data_.functions[node.function];
    ++band.nodes;
    if (std::exchange(scalar_function_, &function) != &function || labels_[*index].empty()) {
      add_label(*index, function_label(function));
    }
    for (std::size_t i = 0; i < node.sources.size; ++i) {
      const Ref weight = RefSpan(node.weights, data_.pool)[i];
      const std::uint64_t before = band.edges;
      add_edges(band, weight, 1, function.reduce() == Reduce::sum);
      link(band, RefSpan(node.sources, data_.pool)[i], band.edges - before);
      link(band, weight, band.edges - before);
    }
  }

  void add(const TensorNode& node) {
    const std::optional<std::uint32_t> index = band_of(Ref::value(node.first_value));
    if (!index) return;
    Band& band = bands_[*index];
    if (band.nodes == 0) band.name = shortened(node.name, kNameLength);
    band.nodes += node_count(node);
    add_label(*index, label(node));

    const std::uint64_t before = band.edges;
    if ((is_product(node) || node.is_convolution()) && !layers_.varies(node.operands[1])) {
      add_weights(band, node);
    } else {
      band.edges += static_cast<std::uint64_t>(edge_count(node));
    }
    for (std::size_t i = 0; i < node.operands.size(); ++i) {
      const bool is_elementwise = node.kind == Kind::map || i == 2;
      link(band, node.operands[i], is_elementwise ? volume(node.shape) : band.edges - before);
    }
  }

  // Each weight is looked at once, and counts as often as it is used.
  void add_weights(Band& band, const TensorNode& node) const {
    const Tensor weights =
        node.is_convolution() ? node.operands[1] : node.operands[1].without_broadcast();
    if (weights.size() == 0) return;
    Shape uses = {volume(node.shape) / (weights.size() / weights.extent(-1))};
    if (node.is_convolution()) {
      uses = Sliding(node).reach_of_taps();
      for (std::int64_t& count : uses) count *= node.shape[0];
    }
    const bool is_sum = data_.functions[node.function].reduce() == Reduce::sum;
    for (const auto [position, ref] : weights.entries()) {
      add_edges(band, ref, uses[position % uses.size()], is_sum);
    }
    if (weights.is_sparse()) return;
    if (!model_.has_checkpoint() && weights.is_strided()) {
      band.edges += static_cast<std::uint64_t>(edge_count(node));
      return;
    }
    std::size_t position = 0;
    for (const Ref ref : weights.refs())
      add_edges(band, ref, uses[position++ % uses.size()], is_sum);
  }

  [[nodiscard]] std::string label(const TensorNode& node) const {
    if (node.kind == Kind::softmax) return "softmax";
    if (node.kind == Kind::log_softmax) return "log_softmax";
    std::string kernel;
    for (const std::int64_t extent : node.window.kernel) {
      kernel += concat(kernel.empty() ? "" : "×", extent);
    }
    if (node.kind == Kind::pool) return kernel + (node.pooling == Pooling::max ? " max" : " mean");
    std::string function = function_label(data_.functions[node.function]);
    if (!node.is_convolution() && !is_product(node)) return function;
    return (node.is_convolution() ? kernel + " convolution" : "matrix product") +
           (function == to_string(Reduce::sum) ? "" : " → " + function);
  }

  void add_label(std::uint32_t band, std::string label) {
    constexpr std::size_t kShown = 3;
    std::vector<std::string>& labels = labels_[band];
    if (labels.size() > kShown || std::ranges::count(labels, label) > 0) return;
    labels.push_back(labels.size() < kShown ? std::move(label) : "…");
  }

  void finish(std::uint32_t index) {
    Band& band = bands_[index];
    const std::uint32_t first = (index - 1) * span_ + 1;
    const std::uint32_t last = std::min(index * span_, layers_.count());
    if (first != last) band.name = "layers " + grouped(first) + "–" + grouped(last);
    if (band.name.empty()) band.name = "layer " + grouped(first);
    for (const std::string& label : labels_[index]) {
      band.functions += (band.functions.empty() ? "" : ", ") + label;
    }
  }

  const Model& model_;
  const Architecture::Data& data_;
  Layers layers_;
  std::uint32_t span_;  // Layers in a band.
  std::vector<Band>& bands_;
  std::vector<std::vector<std::string>> labels_;
  const Function* scalar_function_ = nullptr;  // Of the last scalar node.
};

}  // namespace

Summary::Summary(const Model& model) {
  const Tally tally(model, bands);
  std::uint64_t nodes = 0;
  std::uint64_t edges = 0;
  for (const Band& band : bands) {
    nodes += band.nodes;
    edges += band.edges;
  }
  heading =
      picture::heading(model.architecture(), nodes, counted(tally.layer_count(), "layer"), edges);
  bands.front().name = "inputs";
  bands.front().nodes = model.input_count();
  bands.back().name = "outputs";
  bands.back().nodes = model.output_count();
  for (const Band& band : bands) {
    most_nodes = std::max(most_nodes, band.nodes);
    most_edges = std::max(most_edges, band.edges);
  }
}

}  // namespace dagmill::picture
