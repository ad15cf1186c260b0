#include "host/compile/gradient_layout.hpp"

#include <numeric>
#include <utility>

#include "host/compile/elementary.hpp"
#include "host/compile/pipeline.hpp"
#include "host/compile/simplify.hpp"

namespace dagmill {
namespace {

constexpr std::uint32_t kAbsent = ~std::uint32_t{0};

// Gives everything that the rows and the patches name a place in the state.
class StateLayout {
 public:
  StateLayout(GradientLayout& layout, std::span<const double> theta, Ref loss)
      : layout_(layout), theta_(theta), loss_(loss), place_(loss.index() + 1, kAbsent) {}

  void lay_out(const Program& rows, const Patches& patches, ScalarGraph uniforms) {
    const std::vector<std::uint32_t> used = used_parameters(rows, patches);
    uniforms = keep_used(std::move(uniforms), used);
    const std::vector<std::uint32_t> read = drop_unused_inputs(uniforms);
    assign_places(read, used);
    list_weights(rows);
    list_shares(patches);
    if (!uniforms.outputs.empty()) add_uniform_passes(std::move(uniforms), read);
  }

 private:
  // In the order of their first use, so that binding reads the state nearly in sequence.
  [[nodiscard]] std::vector<std::uint32_t> used_parameters(const Program& rows,
                                                           const Patches& patches) const {
    std::vector<std::uint32_t> used;
    std::vector<bool> is_used(place_.size());
    for (const std::vector<Ref>* refs : {&rows.weight_refs, &patches.parameters}) {
      for (const Ref ref : *refs) {
        if (ref.kind() != Ref::Kind::parameter || ref == loss_ || is_used[ref.index()]) continue;
        is_used[ref.index()] = true;
        used.push_back(ref.index());
      }
    }
    return used;
  }

  // The graph whose outputs are the uniforms among `used`, ready to be differentiated.
  [[nodiscard]] ScalarGraph keep_used(ScalarGraph uniforms,
                                      std::span<const std::uint32_t> used) const {
    uniforms.outputs.clear();
    for (const std::uint32_t index : used) {
      if (index >= theta_.size()) uniforms.outputs.push_back(Ref::value(index - theta_.size()));
    }
    drop_dead_nodes(uniforms);
    return make_elementary(std::move(uniforms));
  }

  // What the uniforms read comes first, so that their backward pass writes one range.
  void assign_places(std::span<const std::uint32_t> read, std::span<const std::uint32_t> used) {
    for (const std::uint32_t index : read) add_parameter(index);
    for (const std::uint32_t index : used) add_parameter(index);
    layout_.first_gradient = static_cast<std::uint32_t>(layout_.parameters.size());
    for (const std::uint32_t index : used) {
      if (index >= theta_.size()) place_[index] = layout_.first_gradient++;
    }
    place_[loss_.index()] = layout_.first_gradient;
  }

  void list_weights(const Program& rows) {
    layout_.constants = rows.constants;
    for (const Ref ref : rows.weight_refs) {
      layout_.weights.push_back(ref.kind() == Ref::Kind::constant ? constant(ref.index())
                                                                  : place_[ref.index()]);
    }
  }

  [[nodiscard]] std::uint32_t constant(std::size_t index) const {
    return static_cast<std::uint32_t>(layout_.loss_index() + 1 + index);
  }

  void add_parameter(std::uint32_t index) {
    if (index >= theta_.size() || !layout_.trainable[index] || place_[index] != kAbsent) return;
    place_[index] = static_cast<std::uint32_t>(layout_.parameters.size());
    layout_.parameters.push_back(index);
  }

  // A counting sort of the sums by their gradient.
  void list_shares(const Patches& patches) {
    std::vector<std::uint32_t>& starts = layout_.share_starts;
    starts.assign(layout_.first_gradient + 2, 0);
    for (const Ref ref : patches.parameters) {
      if (ref) ++starts[place_[ref.index()]];
    }
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    layout_.shares.resize(starts.back());
    for (auto sum = static_cast<std::uint32_t>(patches.parameters.size()); sum-- > 0;) {
      if (const Ref ref = patches.parameters[sum]) {
        layout_.shares[--starts[place_[ref.index()]]] = sum;
      }
    }
  }

  void add_uniform_passes(ScalarGraph graph, std::span<const std::uint32_t> read) {
    std::vector<std::uint32_t> inputs;
    std::vector<Ref> trained;
    for (std::uint32_t input = 0; input < read.size(); ++input) {
      if (layout_.trainable[read[input]]) {
        inputs.push_back(place_[read[input]]);
        trained.push_back(Ref::input(input));
      } else {
        inputs.push_back(constant(layout_.constants.size()));
        layout_.constants.push_back(theta_[read[input]]);
      }
    }
    const auto first_uniform = static_cast<std::uint32_t>(layout_.parameters.size());
    layout_.compute_uniforms = StatePass{schedule(graph), inputs, first_uniform};

    // As outputs too, the parameters are seeded with the gradients that they have from the rows.
    for (std::uint32_t i = 0; i < graph.outputs.size(); ++i) {
      inputs.push_back(layout_.first_gradient + first_uniform + i);
    }
    for (std::uint32_t i = 0; i < trained.size(); ++i) {
      inputs.push_back(layout_.first_gradient + i);
    }
    graph.outputs.insert(graph.outputs.end(), trained.begin(), trained.end());
    const Seeds seeds = add_seeds(graph, {});
    graph.outputs = differentiate(graph, seeds.gradients, trained).input_gradients;
    drop_dead_nodes(graph);
    layout_.reverse_uniforms =
        StatePass{schedule(std::move(graph)), std::move(inputs), layout_.first_gradient};
  }

  GradientLayout& layout_;
  std::span<const double> theta_;
  Ref loss_;
  std::vector<std::uint32_t> place_;  // By parameter of the graph of rows.
};

}  // namespace

std::vector<double> GradientLayout::select(std::span<const double> theta) const {
  std::vector<double> values;
  values.reserve(parameters.size());
  for (const std::uint32_t index : parameters) values.push_back(theta[index]);
  return values;
}

GradientLayout lay_out_gradient(Program& rows, const Backward& backward, ScalarGraph uniforms,
                                std::span<const double> theta, std::vector<bool> trainable) {
  const Patches& patches = backward.patches;
  GradientLayout layout{.patch_starts = patches.starts,
                        .patch_operands = backward.output_of_operand,
                        .dense_patch_count = patches.dense_count,
                        .square_count = patches.square_count,
                        .trainable = std::move(trainable)};
  for (std::uint32_t& operand : layout.patch_operands) operand = rows.outputs[operand];
  rows.outputs.resize(backward.input_gradient_count);
  StateLayout(layout, theta, backward.loss).lay_out(rows, patches, std::move(uniforms));
  return layout;
}

}  // namespace dagmill
