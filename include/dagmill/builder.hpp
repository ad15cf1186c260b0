#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <unordered_map>

#include "dagmill/architecture.hpp"

namespace dagmill {

/// One argument of a node: `source * weight`.
struct Argument {
  Argument(Ref source, Ref weight = Ref::one())  // NOLINT(*-explicit-*): a bare source.
      : source(source), weight(weight) {}

  Ref source;
  Ref weight;
};

/// Builds an Architecture node by node. A node can only read what exists, so there is no cycle.
///
///     Builder builder;
///     const Ref x = builder.add_inputs(2);
///     const Ref w = builder.add_parameter("w", {2});
///     builder.add_output(builder.add_node({{x, w}, {x + 1, w + 1}}, Activation::relu));
///     const Architecture architecture = std::move(builder).build();
class Builder {
 public:
  /// A Function that has been added, for use by many nodes.
  enum class FunctionId : std::uint32_t {};

  Builder() = default;
  /// Goes on from arrays that hold no nodes yet.
  explicit Builder(Architecture::Data data);

  /// Adds a named input. Name all inputs or none.
  Ref add_input(std::string name);
  /// Returns the first; the others follow it.
  Ref add_inputs(std::size_t count);
  /// Returns the first element; the others follow it in C order.
  Ref add_parameter(std::string name, Shape shape = {}, bool trainable = true,
                    std::vector<double> defaults = {});
  Ref constant(double number);

  /// Returns the node's first return value; any others follow it.
  Ref add_node(std::span<const Argument> arguments, const Function& function = {});
  Ref add_node(std::initializer_list<Argument> arguments, const Function& function = {});
  /// The form for layers: nodes that pass the same list share its storage.
  Ref add_node(FunctionId function, RefList sources, RefList weights, Ref bias = {});
  /// Fills in `first_value`, and returns it. TensorBuilder is the convenient way to make one.
  Ref add_node(TensorNode node);
  /// Equal functions get the same id.
  FunctionId add_function(const Function& function);
  /// Stores a list, or nothing if it is evenly spaced.
  RefList add_list(std::span<const Ref> refs);

  void add_output(Ref source);
  /// For the next of the description's `classes`.
  void add_logit(Ref source) { data_.logits.push_back(source); }

  Architecture::Description& description() { return data_.description; }
  /// What has been added so far.
  [[nodiscard]] const Architecture::Data& data() const { return data_; }

  /// Throws InputError if a Ref names nothing, a name is repeated or a limit is passed.
  Architecture build() &&;

 private:
  Architecture::Data data_;
  std::size_t parameter_count_ = 0;
  std::size_t value_count_ = 0;
  std::unordered_map<std::string, FunctionId> function_ids_;
  std::array<std::uint32_t, 64> recent_constants_{};
};

}  // namespace dagmill
