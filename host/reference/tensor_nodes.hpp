#pragma once

// What each kind of tensor node means, in plain loops.

#include <vector>

#include "dagmill/architecture.hpp"
#include "host/graph/shapes.hpp"
#include "host/reference/function.hpp"

namespace dagmill::reference {

/// Appends the values of one node for one row.
template <typename Real>
class TensorEvaluation {
 public:
  /// `read` gives the number behind a Ref.
  template <typename Read>
  TensorEvaluation(const Architecture& architecture, const TensorNode& node, Read read,
                   std::vector<Real>& values)
      : node_(node),
        function_(node.has_function() ? &architecture.data().functions[node.function] : nullptr),
        values_(values) {
    for (const Tensor& tensor : node.operands) {
      Operand& operand = operands_.emplace_back(Operand{tensor.shape()});
      if (node.is_weighted() && operands_.size() == 2 && tensor.is_sparse()) {
        entries_ = tensor.entries();
        for (const Tensor::Entry& entry : entries_) operand.refs.push_back(entry.ref);
      } else {
        operand.refs = tensor.refs();
      }
      operand.numbers.reserve(operand.refs.size());
      for (const Ref ref : operand.refs) operand.numbers.push_back(read(ref));
    }
  }

  void run() {
    if (node_.kind == Kind::softmax || node_.kind == Kind::log_softmax) return run_softmax();
    Shape index(node_.shape.size());
    do {
      arguments_.clear();
      if (node_.kind == Kind::map) {
        for (const Operand& each : operands_) arguments_.push_back(each.numbers[each.place(index)]);
        reference::apply(*function_, arguments_, values_);
      } else if (node_.kind == Kind::reduce) {
        add_weighted(operands_[0], operands_[0].place(index) * operands_[0].shape.back(),
                     operands_[1].place(index), operands_[2].place(index));
      } else if (node_.kind == Kind::pool) {
        add_pooled(index);
      } else {
        add_convolved(index);
      }
    } while (advance(index, node_.shape));
  }

 private:
  using Kind = TensorNode::Kind;

  // With its elements in C order or, for sparse weights, in that of `entries_`.
  struct Operand {
    Shape shape;
    std::vector<Ref> refs{};
    std::vector<Real> numbers{};

    // Counting over as many leading axes as `index` has, which broadcast.
    [[nodiscard]] std::int64_t place(std::span<const std::int64_t> index) const {
      std::int64_t flat = 0;
      for (std::size_t axis = 0; axis < index.size(); ++axis) {
        flat = flat * shape[axis] + (shape[axis] == 1 ? 0 : index[axis]);
      }
      return flat;
    }
  };

  void run_softmax() {
    std::vector<Real>& numbers = operands_[0].numbers;
    for (std::size_t first = 0; first < numbers.size(); first += node_.shape.back()) {
      softmax(std::span(numbers).subspan(first, node_.shape.back()),
              node_.kind == Kind::log_softmax);
    }
    values_.insert(values_.end(), numbers.begin(), numbers.end());
  }

  // Of the sources from `first` on, one row of the weights, and one of the biases.
  void add_weighted(const Operand& sources, std::int64_t first, std::int64_t row,
                    std::int64_t bias) {
    const std::vector<Real>& weights = operands_[1].numbers;
    const std::int64_t terms = operands_[1].shape.back();
    const std::int64_t start = row * terms;
    if (function_->reduce() != Reduce::sum) {
      for (std::int64_t i = 0; i < terms; ++i) {
        arguments_.push_back(sources.numbers[first + i] * weights[start + i]);
      }
      return reference::apply(*function_, arguments_, values_);
    }

    Real total = operands_[2].numbers[bias];
    const auto add = [&](std::int64_t source, Real weight) {
      if (sources.refs[source] != Ref::zero()) total += sources.numbers[source] * weight;
    };
    if (node_.operands[1].is_sparse()) {
      for (auto entry = std::ranges::lower_bound(entries_, start, {}, &Tensor::Entry::position);
           entry != entries_.end() && entry->position < start + terms; ++entry) {
        add(first + entry->position - start, weights[entry - entries_.begin()]);
      }
    } else {
      for (std::int64_t i = 0; i < terms; ++i) add(first + i, weights[start + i]);
    }
    arguments_.push_back(total);
    reference::apply(*function_, arguments_, values_);
  }

  // Calls `visit(element)` for each tap of the window at `position`, with -1 for padding. A tap
  // beyond the padding is left out, unless `keeps_overhang`.
  template <typename Visit>
  void for_each_tap(std::span<const std::int64_t> position, bool keeps_overhang,
                    Visit visit) const {
    const Window& window = node_.window;
    const std::span image = std::span(operands_[0].shape).last(position.size());
    Shape tap(position.size());
    do {
      std::int64_t element = 0;
      bool is_inside = true;
      bool overhangs = false;
      for (std::size_t axis = 0; axis < tap.size(); ++axis) {
        const auto along = [&](const Shape& list) { return list[list.size() == 1 ? 0 : axis]; };
        const std::int64_t shift = tap[axis] * along(window.dilation) - along(window.padding);
        std::int64_t index = position[axis] * along(window.stride) + shift;
        if (node_.kind == Kind::transposed_convolution) {
          const std::int64_t spread = position[axis] - shift;
          index = spread % along(window.stride) == 0 ? spread / along(window.stride) : -1;
        }
        const Shape& after = window.end_padding.empty() ? window.padding : window.end_padding;
        overhangs = overhangs || index >= image[axis] + along(after);
        is_inside = is_inside && index >= 0 && index < image[axis];
        if (is_inside) element = element * image[axis] + index;
      }
      if (keeps_overhang || !overhangs) visit(is_inside ? element : -1);
    } while (advance(tap, window.kernel));
  }

  void add_pooled(std::span<const std::int64_t> index) {
    const Operand& x = operands_[0];
    const std::size_t rank = node_.window.kernel.size();
    const std::int64_t image =
        x.place(index.first(index.size() - rank)) * volume(std::span(x.shape).last(rank));
    for_each_tap(index.last(rank), false, [&](std::int64_t element) {
      if (element >= 0) arguments_.push_back(x.numbers[image + element]);
      if (element < 0 && node_.pooling == Pooling::padded_mean) arguments_.push_back(0);
    });
    values_.push_back(
        reduce(node_.pooling == Pooling::max ? Reduce::max : Reduce::mean, std::span(arguments_)));
  }

  void add_convolved(std::span<const std::int64_t> index) {
    const Operand& x = operands_[0];
    const std::int64_t output = index.back();
    if (output == 0) {
      Shape taps;
      for_each_tap(index.subspan(1, index.size() - 2), true,
                   [&](std::int64_t element) { taps.push_back(element); });
      const std::int64_t image_size = volume(std::span(x.shape).subspan(2));
      patch_.refs.clear();
      patch_.numbers.clear();
      for (std::int64_t channel = 0; channel < x.shape[1]; ++channel) {
        const std::int64_t image = (index[0] * x.shape[1] + channel) * image_size;
        for (const std::int64_t tap : taps) {
          patch_.refs.push_back(tap < 0 ? Ref::zero() : x.refs[image + tap]);
          patch_.numbers.push_back(tap < 0 ? 0 : x.numbers[image + tap]);
        }
      }
    }
    const std::int64_t terms = operands_[1].shape[1];
    const std::int64_t group_outputs = node_.shape.back() / (std::ssize(patch_.refs) / terms);
    add_weighted(patch_, output / group_outputs * terms, output, output);
  }

  const TensorNode& node_;
  const Function* function_;
  std::vector<Real>& values_;
  std::vector<Operand> operands_;
  std::vector<Tensor::Entry> entries_;
  Operand patch_;  // What the window covers at one position, as [channels, taps].
  std::vector<Real> arguments_;
};

}  // namespace dagmill::reference
