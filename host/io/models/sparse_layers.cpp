#include <algorithm>
#include <utility>

#include "dagmill/limits.hpp"
#include "dagmill/sparse.hpp"
#include "host/graph/message.hpp"
#include "host/io/models/ordering.hpp"
#include "host/io/models/shared_lists.hpp"

namespace dagmill {
namespace {

struct Term {
  std::uint32_t source;
  double weight;
};

void check_size(std::size_t layer, std::size_t width, std::size_t entries) {
  if (std::max(width, entries) <= limits::kValues) return;
  refuse("layer ", layer, " has ", width, " nodes and ", entries, " entries; the limit is ",
         limits::kValues);
}

}  // namespace

SparseLayers::SparseLayers(std::size_t input_count)
    : last_layer_(builder_.add_inputs(input_count)), width_(input_count) {}

// `gather(node, terms)` appends the node's terms, which have been checked.
template <typename Gather>
void SparseLayers::add_layer(std::size_t width, std::size_t entries, std::span<const double> bias,
                             const Function& function, Gather gather) {
  const std::string name = "layer" + std::to_string(layer_count_ + 1);
  if (bias.size() > 1 && bias.size() != width) {
    refuse("layer ", layer_count_ + 1, " has ", bias.size(), " biases for ", width, " nodes");
  }
  if (function.result_count() != 1) refuse("a layer's function must return exactly one value");

  // Growing in the middle of a large layer would briefly hold its weights twice.
  if (const std::size_t needed = theta_.size() + bias.size() + entries;
      needed > theta_.capacity()) {
    theta_.reserve(std::max(needed, 2 * theta_.size()));
  }

  // The weights follow the bias in θ, and are declared once their number is known.
  Ref first_bias;
  if (!bias.empty()) {
    first_bias = builder_.add_parameter(name + ".bias", {std::ssize(bias)});
    theta_.insert(theta_.end(), bias.begin(), bias.end());
  }
  const std::size_t first_weight = theta_.size();
  const Builder::FunctionId function_id = builder_.add_function(function);
  io::SharedLists lists(builder_);
  std::vector<Term> terms;
  std::vector<Ref> sources;
  Ref first_value;
  for (std::uint32_t node = 0; node < width; ++node) {
    terms.clear();
    gather(node, terms);
    if (!std::ranges::is_sorted(terms, {}, &Term::source)) {
      std::ranges::stable_sort(terms, {}, &Term::source);
    }
    const Ref weights = Ref::parameter(static_cast<std::uint32_t>(theta_.size()));
    sources.clear();
    for (const auto& [source, weight] : terms) {
      if (!sources.empty() && sources.back() == last_layer_ + source) {
        theta_.back() += weight;
      } else {
        sources.push_back(last_layer_ + source);
        theta_.push_back(weight);
      }
    }
    const RefList list = lists.add(sources);
    const Ref value = builder_.add_node(function_id, list, RefList::run(weights, list.size),
                                        first_bias + (bias.size() > 1 ? node : 0));
    if (node == 0) first_value = value;
  }
  builder_.add_parameter(name + ".weight",
                         {static_cast<std::int64_t>(theta_.size() - first_weight)});
  last_layer_ = first_value;
  width_ = width;
  ++layer_count_;
}

void SparseLayers::add(std::size_t width, std::span<const SparseEntry> entries,
                       std::span<const double> bias, const Function& function) {
  check_size(layer_count_ + 1, width, entries.size());
  for (const auto& [row, column, value] : entries) {
    if (row < width_ && column < width) continue;
    refuse("layer ", layer_count_ + 1, " is ", width_, " by ", width, ", but has an entry at (",
           row, ", ", column, "), counting from 0");
  }
  const io::EdgesByTarget edges(width, entries.size(),
                                [&](std::size_t entry) { return entries[entry].column; });
  add_layer(width, entries.size(), bias, function,
            [&](std::uint32_t node, std::vector<Term>& terms) {
              for (const std::uint32_t i : edges[node]) {
                terms.push_back({entries[i].row, entries[i].value});
              }
            });
}

void SparseLayers::add(std::span<const std::int64_t> offsets, std::span<const std::int64_t> sources,
                       std::span<const double> weights, std::span<const double> bias,
                       const Function& function) {
  const std::size_t layer = layer_count_ + 1;
  if (offsets.empty() || offsets.front() != 0 || offsets.back() != std::ssize(sources) ||
      !std::ranges::is_sorted(offsets)) {
    refuse("layer ", layer, ": the offsets must rise from 0 to ", sources.size(),
           ", the number of sources");
  }
  if (weights.size() != sources.size()) {
    refuse("layer ", layer, " has ", sources.size(), " sources but ", weights.size(), " weights");
  }
  check_size(layer, offsets.size() - 1, sources.size());
  for (const std::int64_t source : sources) {
    if (source >= 0 && std::cmp_less(source, width_)) continue;
    refuse("layer ", layer, " reads source ", source, ", but there are only ", width_);
  }
  add_layer(offsets.size() - 1, sources.size(), bias, function,
            [&](std::uint32_t node, std::vector<Term>& terms) {
              for (auto i = static_cast<std::size_t>(offsets[node]);
                   std::cmp_less(i, offsets[node + 1]); ++i) {
                terms.push_back({static_cast<std::uint32_t>(sources[i]), weights[i]});
              }
            });
}

Model SparseLayers::build() && {
  for (std::uint32_t node = 0; node < width_; ++node) builder_.add_output(last_layer_ + node);
  return {std::move(builder_).build(), Checkpoint(std::move(theta_))};
}

}  // namespace dagmill
