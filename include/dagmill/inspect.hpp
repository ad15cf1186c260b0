#pragma once

// What `dagmill inspect` and Python's `inspect` report, under the keys that they share.

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "dagmill/evaluator.hpp"
#include "dagmill/population.hpp"

namespace dagmill {

struct Fact {
  /// The first stands for what is absent or not stated.
  using Value = std::variant<std::monostate, bool, std::uint64_t, double, std::string, Shape,
                             Metadata, std::vector<TensorInfo>, std::vector<LayerSummary>>;

  std::string key;
  Value value;
};

/// Sizes, layers, metadata, and the kernel that `rows` rows would run with.
std::vector<Fact> inspect(const Evaluator& evaluator, std::size_t rows);
/// Compiles the model first. Without a checkpoint, every weight counts as not zero.
std::vector<Fact> inspect(const Model& model, Options options, std::size_t rows);

/// Sizes are sums over the members, metadata is what they share, and there are no layers.
std::vector<Fact> inspect(const Population& population);
/// Compiles the members first. If one has no checkpoint, every weight counts as not zero.
std::vector<Fact> inspect(const std::vector<Model>& members, Options options);

/// The fields of one item of a list.
std::vector<Fact> facts_of(const TensorInfo& tensor);
std::vector<Fact> facts_of(const LayerSummary& layer);

}  // namespace dagmill
