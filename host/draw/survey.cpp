#include "host/draw/survey.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "dagmill/reference.hpp"

namespace dagmill::picture {

Survey::Survey(const Model& model) : model_(model) {
  if (find_varying_nodes() && model.has_checkpoint()) evaluate_uniforms();

  const std::span<const Node> nodes = architecture().nodes();
  std::vector<std::uint32_t> readers = count_readers();
  bodies_.resize(nodes.size());
  std::iota(bodies_.begin(), bodies_.end(), 0);
  for (std::uint32_t node = 0; node < nodes.size(); ++node) {
    if (readers[node] == 0 || nodes[node].sources.size != 1) continue;
    for_each_edge(nodes[node], [&](const Edge& edge) {
      if (edge.source.kind() != Ref::Kind::value) return;
      const std::uint32_t source = node_of(edge.source);
      if (readers[source] != 1 || bodies_[source] != source) return;
      if (!only_activates(node, source)) return;
      bodies_[node] = source;
      readers[source] = 0;
    });
  }

  waves_.resize(nodes.size());
  for (std::uint32_t node = 0; node < nodes.size(); ++node) {
    if (readers[node] == 0) continue;
    std::uint32_t before = 0;
    for_each_edge(body(node), [&](const Edge& edge) {
      before = std::max(before, wave(edge.source));
      ++edge_count_;
    });
    waves_[node] = before + 1;
    wave_count_ = std::max(wave_count_, before + 1);
    shown_.push_back(node);
  }
}

std::optional<double> Survey::number(Ref ref) const {
  if (ref.kind() == Ref::Kind::constant) return architecture().data().constants[ref.index()];
  if (!model_.has_checkpoint() || varies(ref)) return std::nullopt;
  if (ref.kind() == Ref::Kind::parameter) return model_.theta()[ref.index()];
  return uniforms_.empty() ? std::nullopt : std::optional(uniforms_[ref.index()]);
}

// Returns whether any weight is computed from θ by other nodes, as a masked one is.
bool Survey::find_varying_nodes() {
  bool has_computed_weights = false;
  for (const Node& node : architecture().nodes()) {
    bool reads_input = node.bias && varies(node.bias);
    for (const Ref source : architecture().refs(node.sources)) reads_input |= varies(source);
    for (const Ref weight : architecture().refs(node.weights)) {
      reads_input |= varies(weight);
      has_computed_weights |= weight.kind() == Ref::Kind::value && !varies(weight);
    }
    value_nodes_.insert(value_nodes_.end(), architecture().function(node).result_count(),
                        static_cast<std::uint32_t>(varying_.size()));
    varying_.push_back(reads_input ? 1 : 0);
  }
  return has_computed_weights;
}

// Runs a copy of the model that has every value as an output, and no edges into varying nodes.
void Survey::evaluate_uniforms() {
  Architecture::Data data = architecture().data();
  data.description = {};
  data.outputs.clear();
  for (std::uint32_t value = 0; value < value_nodes_.size(); ++value) {
    data.outputs.push_back(Ref::value(value));
  }
  for (std::size_t i = 0; i < data.nodes.size(); ++i) {
    if (varying_[i] == 0) continue;
    Node& node = data.nodes[i];
    node.sources = RefList::run(Ref::zero(), data.functions[node.function].argument_count(), 0);
    node.weights = node.sources;
  }
  const Model probe(Architecture(std::move(data)), model_.checkpoint());
  uniforms_.resize(probe.output_count());
  evaluate_reference(probe, Matrix<double>(1, probe.input_count()),
                     MatrixView<double>{uniforms_.data(), 1, uniforms_.size()});
}

// The outputs and drawn edges that read each node, counted up to 2.
std::vector<std::uint32_t> Survey::count_readers() const {
  const std::span<const Node> nodes = architecture().nodes();
  std::vector<std::uint32_t> readers(nodes.size());
  const auto read = [&](Ref source) {
    if (source.kind() != Ref::Kind::value) return;
    readers[node_of(source)] = std::min(readers[node_of(source)] + 1, 2U);
  };
  std::ranges::for_each(architecture().outputs(), read);
  for (std::size_t node = nodes.size(); node-- > 0;) {
    if (readers[node] > 0) for_each_edge(nodes[node], [&](const Edge& edge) { read(edge.source); });
  }
  return readers;
}

// Whether `node` is the second half of `source`, its one argument. Named halves are called like
// `12.sum` and `12`; unnamed ones have no weight between them.
bool Survey::only_activates(std::uint32_t node, std::uint32_t source) const {
  const Node& second = architecture().nodes()[node];
  const Function& first = architecture().function(architecture().nodes()[source]);
  if (architecture().function(second).reduce() != Reduce::sum || !first.reduce() ||
      first.expressions().front().text() != to_string(Activation::identity) ||
      (second.bias && varies(second.bias))) {
    return false;
  }
  const std::vector<std::string>& names = architecture().description().node_names;
  if (!names.empty() && !names[source].empty()) return names[source].starts_with(names[node] + '.');
  return architecture().refs(second.weights)[0] == Ref::one();
}

}  // namespace dagmill::picture
