#include "host/compile/stages/bodies.hpp"

#include <algorithm>
#include <utility>

#include "dagmill/builder.hpp"
#include "host/compile/stages/grid.hpp"
#include "host/graph/nodes.hpp"
#include "host/graph/shapes.hpp"
#include "host/graph/sliding.hpp"

namespace dagmill::stages {
namespace {

using Kind = TensorNode::Kind;

// The same tensor of other Refs. `translate(first, count)` gives the first of as many consecutive
// ones.
template <typename Translate>
Tensor translated(const Units& units, const Tensor& tensor, Translate translate) {
  if (units.is_one_piece(tensor)) {
    const auto [lowest, highest] = ends_of(tensor);
    const Ref first = translate(lowest, highest.index() - lowest.index() + 1);
    Shape strides = tensor.strides();
    for (std::int64_t axis = 0; axis < tensor.rank(); ++axis) {
      if (tensor.extent(axis) == 1) strides[axis] = 0;  // It may be anything, however long.
    }
    return Tensor::strided(tensor.shape(), std::move(strides),
                           first + (tensor.at(0).index() - lowest.index()));
  }
  return with_refs_replaced(tensor, [&](Ref ref) { return translate(ref, 1); });
}

template <typename Translate>
void copy_scalars(const Architecture& architecture, const Unit& unit, Builder& builder,
                  Translate translate) {
  std::vector<Ref> refs;
  const auto copy = [&](RefList list) {
    refs.clear();
    for (const Ref ref : architecture.refs(list)) refs.push_back(translate(ref));
    return builder.add_list(refs);
  };
  std::optional<std::uint32_t> last_function;
  Builder::FunctionId function{};
  for (const Node& node : unit.scalars) {
    if (std::exchange(last_function, node.function) != node.function) {
      function = builder.add_function(architecture.function(node));
    }
    const RefList sources = copy(node.sources);
    const RefList weights = copy(node.weights);
    builder.add_node(function, sources, weights, node.bias ? translate(node.bias) : Ref());
  }
}

void add_node(Builder& builder, TensorNode node, const Function& function) {
  node.function = static_cast<std::uint32_t>(builder.add_function(function));
  builder.add_node(std::move(node));
}

Function function_of(const Architecture& architecture, const TensorNode& node) {
  return node.has_function() ? architecture.data().functions[node.function] : Function();
}

bool holds_zero(const Units& units, const Tensor& tensor) {
  bool result = tensor.entry_count() < tensor.size();
  units.sample(tensor, [&](Ref ref) { result = result || ref == Ref::zero(); });
  return result;
}

const char* role_of(const Unit& unit, const Fusion& fusion) {
  if (unit.tensor == nullptr) return "nodes";
  if (unit.is_copy) return "copy";
  if (fusion.weight_stride) return "attention";
  if (unit.tensor->has_window()) return unit.tensor->is_convolution() ? "convolution" : "pooling";
  if (is_product(*unit.tensor)) return "product";
  return unit.tensor->kind == Kind::map || unit.tensor->operands[0].extent(-1) == 1 ? "elements"
                                                                                    : "reduction";
}

class BodyBuilder {
 public:
  BodyBuilder(const Units& units, std::span<const Fusion> stages, std::uint32_t index, Frame& frame,
              Paths& paths)
      : units_(units),
        stages_(stages),
        index_(index),
        fusion_(stages[index]),
        frame_(frame),
        paths_(paths) {}

  Stage build() && {
    for (const std::uint32_t index : fusion_.units) add(units_.all()[index]);
    const Frame::Buffer& buffer = frame_.buffer(index_);
    for (const Ref output : buffer.outputs) builder_.add_output(own_value(output));
    builder_.add_parameter("", {parameter_count_});

    const Unit& first = units_.all()[fusion_.units[0]];
    return {.name = first.tensor != nullptr ? first.tensor->name : "",
            .role = role_of(first, fusion_),
            .positions = static_cast<std::uint32_t>(fusion_.positions),
            .row_lanes = fusion_.row_lanes(),
            .body = std::move(builder_).build(),
            .inputs = std::move(ports_),
            .output_address = buffer.address,
            .output_stride = buffer.stride,
            .theta = std::move(theta_),
            .weight_stride = fusion_.weight_stride};
  }

 private:
  // A pattern in the frame.
  struct Placed {
    std::vector<Place> places;
    std::vector<std::optional<Port>> ports{};  // By tap. There is none for one of only padding.
  };

  void add(const Unit& unit) {
    const TensorNode* node = unit.tensor;
    if (node == nullptr) {
      first_values_[&unit] = value_count_;
      copy_scalars(units_.architecture(), unit, builder_, [&](Ref ref) { return bring(ref); });
    } else {
      if (node->is_convolution()) {
        add_convolution(unit);
      } else if (node->has_window()) {
        add_pool(unit);
      } else {
        add_plain(unit);
      }
      value_count_ = builder_.data().tensor_nodes.back().first_value;
      first_values_[&unit] = value_count_;
    }
    value_count_ += static_cast<std::uint32_t>(unit.split.channels());
  }

  void add_plain(const Unit& unit) {
    const TensorNode& node = *unit.tensor;
    TensorNode own{
        .kind = node.kind, .shape = unit.split.at_one_position(node.shape), .name = node.name};
    const bool reads_in_place = fusion_.weight_stride && in_place_stride(units_, unit, stages_);
    for (const Tensor& operand : node.operands) {
      own.operands.push_back(reads_in_place && own.operands.size() == 1 ? in_place(operand)
                                                                        : bring(unit, operand));
    }
    if (needs_mask(node)) {
      own.operands[1] = masked(own.operands[1], bring(unit, presence_of(node.operands[0])));
    }
    add_node(builder_, std::move(own), function_of(units_.architecture(), node));
  }

  void add_convolution(const Unit& unit) {
    const TensorNode& node = *unit.tensor;
    const std::int64_t terms = node.operands[1].extent(1);
    const Tensor sources = bring_window(node).reshape({-1, 1, terms});
    const Shape shape = {sources.extent(0), node.shape.back() / sources.extent(0)};
    Tensor weights = bring_whole(node.operands[1]).reshape(joined(shape, {terms}));
    if (needs_mask(node)) {
      TensorNode presence = node;
      presence.operands[0] = presence_of(node.operands[0]);
      weights = masked(weights, bring_window(presence).reshape(sources.shape()));
    }
    add_node(builder_,
             {.kind = Kind::reduce,
              .shape = shape,
              .operands = {sources, weights, bring_whole(node.operands[2]).reshape(shape)}},
             function_of(units_.architecture(), node));
  }

  // A body reads 0 at the positions where a sum has no edge. A weight that varies may be infinite
  // in some row, and so has to be 0 there too.
  [[nodiscard]] bool needs_mask(const TensorNode& node) const {
    if (!node.is_weighted() || fusion_.positions == 1 || !units_.varies(node.operands[1]) ||
        function_of(units_.architecture(), node).reduce() != Reduce::sum) {
      return false;
    }
    if (holds_zero(units_, node.operands[0])) return true;
    if (!node.is_convolution()) return false;
    const Sliding sliding(node);
    return std::ranges::min(sliding.reach_of_taps()) < volume(sliding.positions());
  }

  // 1 for each source that makes an edge, and otherwise 0.
  [[nodiscard]] Tensor presence_of(const Tensor& sources) const {
    if (!holds_zero(units_, sources)) return Tensor({}, Ref::one()).broadcast_to(sources.shape());
    return with_refs_replaced(sources,
                              [](Ref ref) { return ref == Ref::zero() ? ref : Ref::one(); });
  }

  Tensor masked(const Tensor& weights, const Tensor& presence) {
    const Shape shape = broadcast_shape(weights.shape(), presence.shape());
    TensorNode node{.kind = Kind::map, .shape = shape, .operands = {presence, weights}};
    const Shape entries = entry_positions(weights);
    if (weights.is_sparse()) {
      node.shape = {std::ssize(entries)};
      for (Tensor& operand : node.operands) {
        std::vector<Ref> refs;
        refs.reserve(entries.size());
        for (const std::int64_t entry : entries)
          refs.push_back(broadcast_element(operand, shape, entry));
        operand = {node.shape, std::move(refs)};
      }
    }
    add_node(builder_, std::move(node), Function::of_arguments("where(a[0], a[1], 0)"));
    const TensorNode& added = builder_.data().tensor_nodes.back();
    const Tensor values(added.shape, Ref::value(added.first_value));
    return weights.is_sparse() ? Tensor::sparse(shape, entries, values) : values;
  }

  // Where windows hold different numbers of elements, a mean is their sum times a factor.
  void add_pool(const Unit& unit) {
    const TensorNode& node = *unit.tensor;
    const Sliding sliding(node);
    const std::vector<std::int64_t> counts =
        sliding.counts_of_positions(node.pooling == Pooling::padded_mean);
    const bool is_even = std::ranges::min(counts) == sliding.tap_count();
    const Reduce reduce =
        node.pooling == Pooling::max ? Reduce::max : (is_even ? Reduce::mean : Reduce::sum);

    const Tensor sources = bring_window(node);
    const Shape shape = {sources.extent(0)};
    const Tensor no_bias({1}, Ref::zero());
    const Tensor ones = Tensor::strided({1, sources.extent(1)}, {0, 0}, Ref::one());
    add_node(builder_, {.kind = Kind::reduce, .shape = shape, .operands = {sources, ones, no_bias}},
             reduce);
    if (reduce != Reduce::sum) return;

    std::vector<Place> places;
    places.reserve(counts.size());
    for (const std::int64_t count : counts) {
      places.push_back(frame_.place(frame_.constant(1 / static_cast<double>(count))));
    }
    const Tensor sums({shape[0], 1}, Ref::value(builder_.data().tensor_nodes.back().first_value));
    const Tensor factor({1, 1}, input(paths_.port(places, fusion_.row_lanes())));
    add_node(builder_, {.kind = Kind::reduce, .shape = shape, .operands = {sums, factor, no_bias}},
             {});
  }

  // Gives a pattern a port for each tap. Where the image lies in one piece, the taps that meet no
  // padding share a path, which then need be listed only once.
  void add_taps(const TensorNode& node, const Sliding& sliding, Placed& pattern) {
    const bool pads_with_lowest = node.kind == Kind::pool && node.pooling == Pooling::max;
    const std::vector<Place>& image = pattern.places;
    const bool is_whole =
        node.kind != Kind::transposed_convolution &&
        std::ranges::adjacent_find(image, [](Place place, Place next) {
          return next.address != place.address + 1 || next.row_stride != place.row_stride;
        }) == image.end();
    const std::vector<std::int64_t> reach = sliding.reach_of_taps();
    const std::vector<std::int64_t> firsts = sliding.taps_at(Shape(sliding.positions().size()));
    std::optional<std::pair<Port, std::int64_t>> inner;  // With its first element.
    const std::int64_t positions = volume(sliding.positions());
    const std::int64_t listed = std::ranges::count_if(reach, [&](std::int64_t count) {
      return (count > 0 || pads_with_lowest) && !(is_whole && count == positions);
    });
    // Equal paths are stored once, but each takes as long to find.
    listed_places_ += listed * fusion_.positions;
    Paths::check_size(listed_places_);

    std::vector<Place> places;
    for (std::int64_t tap = 0; tap < sliding.tap_count(); ++tap) {
      std::optional<Port>& port = pattern.ports.emplace_back();
      if (reach[tap] == 0 && !pads_with_lowest) continue;
      const bool is_inner = is_whole && reach[tap] == positions;
      if (is_inner && inner) {
        port = inner->first;
        port->address += static_cast<std::uint32_t>(firsts[tap] - inner->second);
        continue;
      }
      places.clear();
      const std::vector<std::int64_t> path = sliding.path_of(tap);
      for (std::size_t start = 0; start < image.size(); start += sliding.image_size()) {
        for (const std::int64_t element : path) {
          places.push_back(element < 0 ? kPaddingPlace : image[start + element]);
        }
      }
      port = paths_.port(places, fusion_.row_lanes(), pads_with_lowest);
      // Even a port of only padding must stay in the frame when it moves to another channel.
      if (reach[tap] == 0) port->address = image[0].address;
      if (is_inner) inner = {*port, firsts[tap]};
    }
  }

  // [channels, taps].
  Tensor bring_window(const TensorNode& node) {
    const Sliding sliding(node);
    const Grid grid = grid_of_image(units_, node);
    std::vector<Placed> patterns;
    for (const std::vector<Ref>& pattern : grid.patterns) {
      add_taps(node, sliding, patterns.emplace_back(Placed{places_of(pattern)}));
    }

    std::vector<Ref> refs;
    for (const Grid::Channel channel : grid.channels) {
      const Placed& pattern = patterns[channel.pattern];
      for (const std::optional<Port>& port : pattern.ports) {
        refs.push_back(port ? moved_input(*port, pattern, channel) : Ref::zero());
      }
    }
    return {{std::ssize(grid.channels), sliding.tap_count()}, std::move(refs)};
  }

  // An operand, with the extent 1 for each axis of positions.
  Tensor bring(const Unit& unit, const Tensor& operand) {
    const Tensor own = operand.without_broadcast();
    const Shape shape = unit.split.at_one_position(operand.shape());
    if (own.size() == 0) return {shape, std::vector<Ref>()};
    if (unit.split.at_one_position(own.shape()) == own.shape()) {
      return bring_whole(own).broadcast_to(shape);
    }

    const Grid grid = grid_of(units_, unit, operand);
    std::vector<Placed> patterns(grid.patterns.size());
    std::vector<Ref> refs;
    for (const Grid::Channel channel : grid.channels) {
      const std::vector<Ref>& elements = grid.patterns[channel.pattern];
      Placed& pattern = patterns[channel.pattern];
      if (is_own(channel.first) ||
          (!units_.varies(channel.first) &&
           std::ranges::count(elements, channel.first) == std::ssize(elements))) {
        refs.push_back(bring(channel.first));
        continue;
      }
      if (pattern.ports.empty()) {
        pattern.places = places_of(elements);
        pattern.ports = {paths_.port(pattern.places, fusion_.row_lanes())};
      }
      refs.push_back(moved_input(*pattern.ports[0], pattern, channel));
    }
    return Tensor(unit.split.at_one_position(own.shape()), std::move(refs)).broadcast_to(shape);
  }

  // For a tensor that is the same at all positions.
  Tensor bring_whole(const Tensor& tensor) {
    if (!fusion_.weight_stride && !units_.varies(tensor)) {
      return translated(units_, tensor,
                        [&](Ref first, std::uint32_t count) { return fixed(first, count); });
    }
    return with_refs_replaced(tensor, [&](Ref ref) { return bring(ref); });
  }

  // For one of the stage's own values, or a number that is the same at all positions.
  Ref bring(Ref ref) {
    if (is_own(ref)) return own_value(ref);
    if (!units_.varies(ref) && (!fusion_.weight_stride || ref.kind() == Ref::Kind::constant)) {
      return fixed(ref, 1);
    }
    const Place place = frame_.place(ref);
    const auto [entry, is_new] = broadcast_paths_.try_emplace(place.row_stride);
    if (is_new) {
      entry->second = paths_.port(std::vector(fusion_.positions, place), fusion_.row_lanes()).path;
    }
    return input({entry->second, place.address});
  }

  // Weights that vary, as parameters that are addresses.
  Tensor in_place(const Tensor& operand) {
    const Tensor weights = operand.without_broadcast();
    const Grid grid(units_, weights, {weights.rank() - 1});
    std::vector<Ref> refs;
    refs.reserve(weights.size());
    for (const Grid::Channel channel : grid.channels) {
      const std::vector<Ref>& pattern = grid.patterns[channel.pattern];
      const std::int64_t step =
          std::int64_t{frame_.place(pattern[1]).address} - frame_.place(pattern[0]).address;
      const Ref first = Ref::parameter(frame_.place(channel.first).address);
      for (std::int64_t term = 0; term < std::ssize(pattern); ++term) {
        refs.push_back(first + term * step);
      }
      parameter_count_ = std::max({parameter_count_, first.index() + 1, refs.back().index() + 1});
    }
    return {weights.shape(), std::move(refs)};
  }

  // Consecutive numbers that do not vary, as the body's.
  Ref fixed(Ref first, std::uint32_t count) {
    if (first.kind() == Ref::Kind::constant) {
      return builder_.constant(units_.architecture().data().constants[first.index()]);
    }
    const Ref wanted = frame_.as_fixed(first);
    if (!theta_.empty() && theta_.back().start + theta_.back().size == wanted.bits()) {
      theta_.back().size += count;
    } else {
      theta_.push_back(RefList::run(wanted, count));
    }
    if (count > limits::kValues - parameter_count_) {
      refuse("a stage reads more than ", limits::kValues, " parameters, which is the limit");
    }
    return Ref::parameter(std::exchange(parameter_count_, parameter_count_ + count));
  }

  [[nodiscard]] bool is_own(Ref ref) const {
    const Unit* producer = units_.producer(ref);
    return producer != nullptr && producer->varies && producer->stage == index_;
  }

  [[nodiscard]] Ref own_value(Ref ref) const {
    const Unit* producer = units_.producer(ref);
    return Ref::value(first_values_.at(producer)) + producer->cell(ref).channel;
  }

  std::vector<Place> places_of(std::span<const Ref> pattern) {
    std::vector<Place> places;
    places.reserve(pattern.size());
    for (const Ref ref : pattern) places.push_back(frame_.place(ref));
    return places;
  }

  Ref moved_input(Port port, const Placed& pattern, Grid::Channel channel) {
    port.address += frame_.place(channel.first).address - pattern.places[0].address;
    return input(port);
  }

  Ref input(Port port) {
    const auto next = static_cast<std::uint32_t>(ports_.size());
    const std::uint32_t found = port_index_.find_or_add(
        Hasher().add(port.path).add(port.address), next, [&](std::uint32_t other) {
          return ports_[other].path == port.path && ports_[other].address == port.address;
        });
    if (found != next) return Ref::input(found);
    ports_.push_back(port);
    return builder_.add_inputs(1);
  }

  const Units& units_;
  std::span<const Fusion> stages_;
  std::uint32_t index_;
  const Fusion& fusion_;
  Frame& frame_;
  Paths& paths_;

  Builder builder_;
  std::unordered_map<const Unit*, std::uint32_t> first_values_;
  std::uint32_t value_count_ = 0;
  std::vector<Port> ports_;
  HashIndex port_index_;
  std::unordered_map<std::uint32_t, std::uint32_t> broadcast_paths_;  // By the stride of the rows.
  std::vector<RefList> theta_;
  std::uint32_t parameter_count_ = 0;
  std::uint64_t listed_places_ = 0;
};

}  // namespace

Stage make_stage(const Units& units, std::span<const Fusion> stages, std::uint32_t index,
                 Frame& frame, Paths& paths) {
  return BodyBuilder(units, stages, index, frame, paths).build();
}

std::optional<Architecture> make_derived(const Units& units, const Frame& frame) {
  const auto is_derived = [](const Unit& unit) { return unit.is_live && !unit.varies; };
  if (std::ranges::none_of(units.all(), is_derived)) return std::nullopt;
  const Architecture& architecture = units.architecture();
  Builder builder(
      {.parameters = architecture.data().parameters, .constants = architecture.data().constants});
  for (const Unit& unit : units.all()) {
    if (!is_derived(unit)) continue;
    copy_scalars(architecture, unit, builder, [&](Ref ref) { return frame.as_fixed(ref); });
    if (unit.tensor != nullptr) {
      TensorNode node = *unit.tensor;
      for (Tensor& operand : node.operands) {
        operand = translated(units, operand, [&](Ref first, std::uint32_t /*count*/) {
          return frame.as_fixed(first);
        });
      }
      add_node(builder, std::move(node), function_of(architecture, *unit.tensor));
    }
    const Ref first = frame.as_fixed(Ref::value(unit.first_value));
    for (std::uint32_t i = 0; i < unit.value_count; ++i) builder.add_output(first + i);
  }
  return std::move(builder).build();
}

}  // namespace dagmill::stages
