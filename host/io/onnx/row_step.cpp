#include "host/io/onnx/row_step.hpp"

#include <cmath>
#include <utility>

#include "host/graph/shapes.hpp"

namespace dagmill::onnx {

RowLayout RowLayout::of(const Shape& shape, std::int64_t axis, const RowRuns& runs) {
  if (axis < 0) return {};
  return {runs.length(1) * contiguous_strides(shape)[axis]};
}

std::vector<Count> to_counts(std::span<const double> at_two, std::span<const double> at_three,
                             RowLayout layout) {
  std::vector<Count> counts(layout.stride == 0 ? at_two.size() : at_two.size() / 2);
  for (std::int64_t place = 0; place < std::ssize(counts); ++place) {
    const double first = at_two[layout.position(place, 0, 2)];
    const auto change = [&](double other) {
      return other == first || std::isnan(first) ? 0 : other - first;
    };
    counts[place] = {first, change(at_three[layout.position(place, 0, 3)]),
                     change(at_two[layout.position(place, 1, 2)])};
  }
  return counts;
}

std::int64_t growing_axis(const Shape& at_two, const Shape& at_three) {
  if (at_two == at_three) return -1;
  const auto axis = std::ranges::mismatch(at_two, at_three).in1 - at_two.begin();
  if (at_two.size() != at_three.size() || at_two[axis] * 3 != at_three[axis] * 2) {
    throw RowsLost{"gives a result that is not in proportion to the number of rows"};
  }
  if (!std::equal(at_two.begin() + axis + 1, at_two.end(), at_three.begin() + axis + 1)) {
    throw RowsLost{"pairs each row with every other"};
  }
  return axis;
}

RowStep::RowStep(Call at_two, Call at_three, std::vector<RowTrack> tracks)
    : at_two_(std::move(at_two)), at_three_(std::move(at_three)), tracks_(std::move(tracks)) {
  findings_.counts.resize(tracks_.size(), Counts::refused);
}

RowTrack RowStep::track(std::size_t input) const {
  return input < tracks_.size() ? tracks_[input] : RowTrack{};
}

std::int64_t RowStep::flat_run_length(std::size_t input) const {
  const RowTrack rows = track(input);
  return RowLayout::of(at_two_.value(input).shape(), rows.axis, RowRuns(rows.run_length())).stride;
}

bool RowStep::has_rows_on(std::size_t input, std::int64_t first, std::int64_t last) const {
  if (!track(input).has_rows()) return false;
  const std::int64_t rank = std::ssize(at_two_.value(input).shape());
  const std::int64_t axis = track(input).axis;
  return axis >= (first < 0 ? first + rank : first) && axis <= (last < 0 ? last + rank : last);
}

RowRuns RowStep::common_runs() const {
  RowRuns runs;
  for (const RowTrack& track : tracks_) {
    if (runs.is_uniform()) runs = track.runs;
    if (!track.runs.is_uniform() && track.runs != runs) {
      throw RowsLost{"combines tensors whose rows do not line up"};
    }
  }
  return runs;
}

void RowStep::mix(std::string cause) {
  if (findings_.mixing.empty()) findings_.mixing = std::move(cause);
}

void RowStep::works_across(std::size_t input, std::int64_t first, std::int64_t last) {
  if (has_rows_on(input, first, last)) mix("works across the rows");
}

void RowStep::works_within_blocks(std::int64_t axis) {
  const Tensor x = at_two_.input(0);
  findings_.last_axes = x.rank() - x.axis(axis);
  works_across(0, axis, -1);
}

void RowStep::allow(Counts use, std::size_t input) {
  if (input < tracks_.size()) findings_.counts[input] = use;
}

void RowStep::allow(Counts use) { std::ranges::fill(findings_.counts, use); }

bool RowStep::computes_with_counts() const {
  if (std::ranges::none_of(tracks_, &RowTrack::counts)) return false;
  for (std::size_t i = 0; i < tracks_.size(); ++i) {
    if (at_two_.has(i) && !at_two_.is_constant(i) && !at_two_.is_literal(i)) return false;
  }
  return true;
}

void RowStep::allow_if(const std::function<bool(std::span<const Count>)>& holds) {
  if (!computes_with_counts()) return;
  std::vector<std::size_t> given;
  Shape at_two;
  Shape at_three;
  for (std::size_t i = 0; i < tracks_.size(); ++i) {
    if (!at_two_.has(i)) continue;
    given.push_back(i);
    at_two = broadcast_shape(at_two, at_two_.value(i).shape());
    at_three = broadcast_shape(at_three, at_three_.value(i).shape());
  }
  const RowLayout rows = RowLayout::of(at_two, growing_axis(at_two, at_three), common_runs());
  std::vector<std::vector<Count>> operands;
  for (const std::size_t i : given) {
    operands.push_back(to_counts(at_two_.numbers(i, at_two), at_three_.numbers(i, at_three), rows));
  }
  std::vector<Count> elements(operands.size());
  for (std::size_t place = 0; place < operands[0].size(); ++place) {
    for (std::size_t i = 0; i < operands.size(); ++i) elements[i] = operands[i][place];
    if (std::ranges::any_of(elements, &Count::varies) && !holds(elements)) return;
  }
  allow(Counts::operand);
}

// The pairs of N and a row form a convex set too, so its corners decide.
bool RowStep::is_steady(Count first, Count second,
                        const std::function<double(double, double)>& test) {
  const auto at = [&](double rows, double row) {
    return test(first.at(rows, row), second.at(rows, row));
  };
  const double result = at(2, 0);
  if (at(2, 1) != result || at(kBeyondAnyBatch - 1, 0) != result ||
      at(kBeyondAnyBatch - 1, kBeyondAnyBatch - 2) != result) {
    return false;
  }
  if (at(1, 0) != result) findings_.one_row_is_special = true;
  return true;
}

bool RowStep::keeps_order(Count first, Count second) {
  return is_steady(first, second, std::less());
}

namespace rows {

void measure(RowStep& step) {
  step.findings().measures = true;
  step.read_only(0);
}

void split(RowStep& step) {
  step.findings().splits = true;
  step.allow(RowStep::Counts::setting, 1);
}

void round(RowStep& step) {
  step.allow_if([&](std::span<const Count> a) {
    return std::fmod(a[0].per_size, 1) == 0 && std::fmod(a[0].per_row, 1) == 0 &&
           step.keeps_order(a[0], {});
  });
}

void extreme(RowStep& step) {
  step.allow_if([&](std::span<const Count> a) {
    const auto keep_either_order = [&](Count first, Count second) {
      return step.keeps_order(first, second) || step.keeps_order(second, first);
    };
    if (a.size() == 1) return keep_either_order(a[0], {});
    for (std::size_t i = 1; i < a.size(); ++i) {
      for (std::size_t k = 0; k < i; ++k) {
        if (!keep_either_order(a[k], a[i])) return false;
      }
    }
    return true;
  });
}

void sign(RowStep& step) {
  step.allow_if([&](std::span<const Count> a) {
    const Count other = a.size() > 1 ? a[1] : Count{};
    return step.keeps_order(a[0], other) && step.keeps_order(other, a[0]);
  });
}

}  // namespace rows
}  // namespace dagmill::onnx
