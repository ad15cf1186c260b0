#include "host/graph/classes.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "host/graph/message.hpp"

namespace dagmill {
namespace {

std::vector<double> indices(std::size_t count) {
  std::vector<double> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

}  // namespace

std::vector<double> class_labels(const Architecture& architecture, Precision precision) {
  const std::optional<std::vector<double>>& classes = architecture.description().classes;
  if (classes && classes->empty()) {
    refuse("cross-entropy and accuracy need one choice among classes for each row, but this ",
           "model's outputs hold several labels, or one that is not picked by the largest score");
  }
  std::vector<double> labels = classes ? *classes : indices(architecture.output_count());
  if (labels.size() < 2) {
    refuse("cross-entropy and accuracy need an output for each class, so at least two, but the ",
           "model has ", labels.size());
  }
  for (const double label : labels) {
    if (precision == Precision::float64 || static_cast<float>(label) == label) continue;
    refuse("float32 would round the label ", spell_exactly(label), "; compute in float64");
  }
  return labels;
}

Architecture with_logits_as_outputs(const Architecture& architecture) {
  if (!architecture.description().classes) return architecture;
  Architecture::Data data = architecture.data();
  data.outputs = std::exchange(data.logits, {});
  data.description.classes.reset();
  data.description.output_tensors.clear();
  return Architecture(std::move(data));
}

void refuse_label(std::size_t row, double target, std::span<const double> labels) {
  constexpr std::size_t kListed = 12;
  std::string list;
  for (const double label : labels.first(std::min(kListed, labels.size()))) {
    list += (list.empty() ? "" : ", ") + spell_exactly(label);
  }
  if (labels.size() > kListed) list += " and more";
  refuse("target ", row, " is ", spell_exactly(target), ", but the classes are ",
         std::ranges::equal(labels, indices(labels.size())) ? concat("0 to ", labels.size() - 1)
                                                            : list);
}

}  // namespace dagmill
