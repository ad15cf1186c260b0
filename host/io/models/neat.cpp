#include "dagmill/neat.hpp"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "dagmill/builder.hpp"
#include "host/graph/message.hpp"
#include "host/io/models/neat_functions.hpp"
#include "host/io/models/ordering.hpp"

namespace dagmill {
namespace {

using io::kNeatActivations;

constexpr std::size_t kAggregations = static_cast<std::size_t>(Reduce::maxabs) + 1;
constexpr std::size_t kFunctions = kAggregations + kNeatActivations.size();

// The aggregations and then the activations, parsed once for the whole process.
const std::vector<Function>& neat_functions() {
  static const std::vector<Function> functions = [] {
    std::vector<Function> all;
    for (std::size_t i = 0; i < kAggregations; ++i) all.emplace_back(static_cast<Reduce>(i));
    for (const auto& [name, formula] : kNeatActivations) all.emplace_back(Reduce::sum, formula);
    return all;
  }();
  return functions;
}

[[noreturn]] void refuse_function(std::int64_t key, const char* role, std::string_view name) {
  refuse("node ", key, " has the ", role, " '", name, "', which is not built into neat-python. ",
         "Write the network as an architecture, with an expression for this function");
}

std::size_t find_aggregation(const NeatGenome::Node& node) {
  const std::optional<Reduce> reduce = find_reduce(node.aggregation);
  if (!reduce || *reduce > Reduce::maxabs) {
    refuse_function(node.key, "aggregation", node.aggregation);
  }
  return static_cast<std::size_t>(*reduce);
}

std::size_t find_activation(const NeatGenome::Node& node) {
  const auto* const found =
      std::ranges::find(kNeatActivations, node.activation, &io::NamedFormula::name);
  if (found == kNeatActivations.end()) refuse_function(node.key, "activation", node.activation);
  return kAggregations + static_cast<std::size_t>(found - kNeatActivations.begin());
}

// Each of the genome's nodes becomes two: its aggregation, and then its response, bias and
// activation, which the compiler fuses into the first.
class Converter {
 public:
  explicit Converter(const NeatGenome& genome) : genome_(genome) {
    const auto extent = [](const auto& items) { return Shape{std::ssize(items)}; };
    weights_ = builder_.add_parameter("weight", extent(genome.links));
    biases_ = builder_.add_parameter("bias", extent(genome.nodes));
    responses_ = builder_.add_parameter("response", extent(genome.nodes));
    builder_.add_inputs(genome.input_keys.size());
    builder_.description().precision = Precision::float64;
    builder_.description().metadata = genome.metadata;
    builder_.description().node_names.reserve(2 * genome.nodes.size());
    number_vertices();
  }

  Model convert() && {
    const std::size_t node_count = genome_.nodes.size();
    std::vector<std::uint32_t> targets;
    for (const NeatGenome::Link& link : genome_.links) {
      link_sources_.push_back(vertex_of(link.from, link));
      targets.push_back(vertex_of(link.to, link));
      if (targets.back() >= node_count) {
        refuse("the link ", link.from, " -> ", link.to, " ends at ", link.to,
               ", which is an input or is not among the nodes");
      }
    }
    const io::EdgesByTarget links(node_count, targets.size(),
                                  [&](std::size_t link) { return targets[link]; });
    const std::vector<std::uint32_t> order = io::topological_order(
        node_count, [&](std::uint32_t node) { return links[node]; },
        [&](std::uint32_t link) {
          return link_sources_[link] < node_count ? link_sources_[link] : io::kNoNode;
        },
        [&](std::uint32_t node) { return std::to_string(genome_.nodes[node].key); });
    for (const std::uint32_t node : order) {
      if (const auto kept = links_to_compute(node, links[node])) add_node(node, *kept);
    }
    for (const std::int64_t key : genome_.output_keys) builder_.add_output(values_[vertices_[key]]);
    return {std::move(builder_).build(), Checkpoint(theta())};
  }

 private:
  struct Role {
    bool is_reached = false;  // From an input.
    bool is_output = false;
  };

  // Vertices are the nodes, then the inputs, then any outputs that are not among the nodes.
  void number_vertices() {
    vertices_.reserve(genome_.nodes.size() + genome_.input_keys.size());
    const auto add = [this](std::int64_t key, Ref value) {
      const bool is_new = vertices_.try_emplace(key, values_.size()).second;
      if (is_new) values_.push_back(value);
      return is_new;
    };
    for (const NeatGenome::Node& node : genome_.nodes) {
      if (!add(node.key, Ref::zero())) refuse("two nodes have the key ", node.key);
    }
    std::uint32_t input = 0;
    for (const std::int64_t key : genome_.input_keys) {
      if (!add(key, Ref::input(input++))) refuse("the input key ", key, " is used twice");
    }
    for (const std::int64_t key : genome_.output_keys) add(key, Ref::zero());

    roles_.resize(values_.size());
    for (const std::int64_t key : genome_.input_keys) roles_[vertices_[key]].is_reached = true;
    for (const std::int64_t key : genome_.output_keys) roles_[vertices_[key]].is_output = true;
  }

  // The links that the genome's release computes a node from, or nothing if it skips the node.
  // Requires that the node's sources have been through it.
  std::optional<std::span<const std::uint32_t>> links_to_compute(
      std::uint32_t node, std::span<const std::uint32_t> links) {
    if (genome_.release == NeatRelease::v1_1) return links;
    bool is_blocked = false;
    kept_links_.clear();
    for (const std::uint32_t link : links) {
      const std::uint32_t source = link_sources_[link];
      const Role role = roles_[source];
      if (genome_.release == NeatRelease::v1_0 && !role.is_reached && !role.is_output) continue;
      roles_[node].is_reached |= role.is_reached;
      is_blocked |= values_[source] == Ref::zero();
      kept_links_.push_back(link);
    }
    if (is_blocked || kept_links_.empty()) return std::nullopt;
    return kept_links_;
  }

  [[nodiscard]] std::uint32_t vertex_of(std::int64_t key, const NeatGenome::Link& link) const {
    const auto found = vertices_.find(key);
    if (found == vertices_.end()) {
      refuse("the link ", link.from, " -> ", link.to, " names the unknown node ", key);
    }
    return found->second;
  }

  void add_node(std::uint32_t index, std::span<const std::uint32_t> links) {
    const NeatGenome::Node& node = genome_.nodes[index];
    refs_.clear();
    for (const std::uint32_t link : links) refs_.push_back(values_[link_sources_[link]]);
    const RefList sources = builder_.add_list(refs_);
    refs_.clear();
    for (const std::uint32_t link : links) refs_.push_back(weights_ + link);
    const Ref aggregate =
        builder_.add_node(function_id(find_aggregation(node)), sources, builder_.add_list(refs_));
    values_[index] =
        builder_.add_node(function_id(find_activation(node)), RefList::run(aggregate, 1),
                          RefList::run(responses_ + index, 1), biases_ + index);

    std::vector<std::string>& names = builder_.description().node_names;
    names.push_back(std::to_string(node.key) + "." + node.aggregation);
    names.push_back(std::to_string(node.key));
  }

  Builder::FunctionId function_id(std::size_t function) {
    std::optional<Builder::FunctionId>& id = function_ids_[function];
    if (!id) id = builder_.add_function(neat_functions()[function]);
    return *id;
  }

  [[nodiscard]] std::vector<double> theta() const {
    std::vector<double> theta;
    theta.reserve(genome_.links.size() + 2 * genome_.nodes.size());
    for (const NeatGenome::Link& link : genome_.links) theta.push_back(link.weight);
    for (const NeatGenome::Node& node : genome_.nodes) theta.push_back(node.bias);
    for (const NeatGenome::Node& node : genome_.nodes) theta.push_back(node.response);
    return theta;
  }

  const NeatGenome& genome_;
  Builder builder_;
  Ref weights_;
  Ref biases_;
  Ref responses_;
  std::unordered_map<std::int64_t, std::uint32_t> vertices_;  // By key.
  std::vector<Ref> values_;                  // By vertex; zero unless it is computed.
  std::vector<Role> roles_;                  // By vertex.
  std::vector<std::uint32_t> link_sources_;  // Vertices.
  std::array<std::optional<Builder::FunctionId>, kFunctions> function_ids_;
  std::vector<std::uint32_t> kept_links_;
  std::vector<Ref> refs_;
};

}  // namespace

Model from_neat(const NeatGenome& genome) { return Converter(genome).convert(); }

}  // namespace dagmill
