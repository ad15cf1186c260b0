#include "host/io/onnx/row_tracker.hpp"

#include <unordered_map>
#include <utility>

#include "host/graph/shapes.hpp"
#include "host/io/onnx/operators.hpp"
#include "host/io/onnx/row_reshape.hpp"

namespace dagmill::onnx {
namespace {

using Counts = RowStep::Counts;
using Kind = RowVerdict::Kind;
using Mixing = std::shared_ptr<const RowMixing>;

// The limit on constants is meant for one translation of a few rows, and rules read some again.
constexpr double kAllowance = 2;

// Where an operation's shapes do not fit, an operand without rows may have been made for some
// number of them, as the zeros of a traced example are.
std::int64_t fitting_rows(RowStep& step) {
  Call& call = step.call();
  std::size_t grown = 0;
  while (grown < call.input_count() && !step.track(grown).has_rows()) ++grown;
  if (grown == call.input_count() || step.findings().reshapes) return 0;
  const RowTrack track = step.track(grown);
  const std::int64_t from_end = std::ssize(call.value(grown).shape()) - track.axis;
  for (std::size_t i = 0; i < call.input_count(); ++i) {
    if (!call.has(i) || step.track(i).has_rows()) continue;
    const Shape& shape = call.value(i).shape();
    if (from_end < 1 || from_end > std::ssize(shape)) continue;
    const std::int64_t extent = shape[shape.size() - from_end];
    if (extent > track.extent && extent % track.extent == 0) return extent / track.extent;
  }
  return 0;
}

// Takes two translations, of 2 rows and of 3, through the graph in step. They only count.
class RowTracker {
 public:
  RowTracker(Source& source, const Batch& batch, std::int64_t block)
      : source_(source),
        at_two_(source, TensorBuilder::Mode::count, 2 * block, kAllowance),
        at_three_(source, TensorBuilder::Mode::count, 3 * block, kAllowance) {
    at_two_.define_inputs(placeholders(batch, 2 * block));
    at_three_.define_inputs(placeholders(batch, 3 * block));
    for (std::size_t i = 0; i < batch.inputs.size(); ++i) {
      if (batch.inputs[i].axis < 0) continue;
      tracks_[source.file.graph.inputs[i].name] = {batch.inputs[i].axis, block, RowRuns(block)};
    }
  }

  RowVerdict run() && {
    try {
      follow(source_.file.graph);
    } catch (const RowsLost& lost) {
      const Mixing earlier = first_mixing(current_->inputs);
      return {.kind = Kind::mixed,
              .mixing = earlier ? *earlier : *mixing_at(*current_, lost.cause)};
    } catch (const InputError&) {
      if (at_two_.is_past_limit() || at_three_.is_past_limit()) throw;
      return {.kind = Kind::sized, .fitting_rows = fitting_rows_};
    }
    RowVerdict verdict{.one_row_is_special = one_row_is_special_};
    for (const Port& output : source_.file.graph.outputs) {
      const RowTrack track = track_of(output.name);
      if (track.mixing) return {.kind = Kind::mixed, .mixing = *track.mixing};
      const Shape shape = track.has_rows() ? at_two_.find(output.name).shape() : Shape{};
      const bool is_in_order =
          track.is_flat ? track.runs == RowRuns(volume(shape) / 2) : track.runs.is_regular();
      if (track.counts || !is_in_order) {
        const char* how = track.counts ? "counts the rows" : "has the rows out of order";
        return {.kind = Kind::mixed,
                .mixing = {concat("the output '", output.name, "' ", how), track.is_flat}};
      }
      if (track.axis >= std::ssize(shape)) return {.kind = Kind::sized};  // It is a sequence.
      verdict.outputs.push_back({.axis = track.axis,
                                 .layout = track.is_flat
                                               ? RowLayout{volume(shape) / 2}
                                               : RowLayout::of(shape, track.axis, track.runs),
                                 .is_leading = track.axis == 0 && track.extent == 1});
    }
    return verdict;
  }

 private:
  static std::vector<Tensor> placeholders(const Batch& batch, std::int64_t rows) {
    std::vector<Tensor> inputs;
    for (const auto& [row, axis] : batch.inputs) {
      Shape shape = row.shape;
      if (axis >= 0) shape.insert(shape.begin() + axis, rows);
      inputs.push_back(Tensor::placeholder(shape, Dependence::inputs));
    }
    return inputs;
  }

  [[nodiscard]] RowTrack track_of(std::string_view name) const {
    const auto entry = tracks_.find(name);
    return entry == tracks_.end() ? RowTrack{} : entry->second;
  }

  [[nodiscard]] Mixing first_mixing(std::span<const std::string_view> names) const {
    for (const std::string_view name : names) {
      if (Mixing mixing = track_of(name).mixing) return mixing;
    }
    return {};
  }

  [[nodiscard]] bool is_flat(std::span<const std::string_view> names) const {
    return std::ranges::any_of(names,
                               [&](std::string_view name) { return track_of(name).is_flat; });
  }

  [[nodiscard]] Mixing mixing_at(const Operation& operation, std::string_view how) const {
    return std::make_shared<const RowMixing>(
        RowMixing{concat(describe(source_.file, operation), " ", how), is_flat(operation.inputs)});
  }

  void follow(const Graph& graph) {
    at_two_.define_initializers(graph);
    at_three_.define_initializers(graph);
    for (const StoredTensor& stored : graph.initializers) tracks_.erase(stored.name);
    for (const Operation& operation : graph.operations) follow(operation);
  }

  void follow(const Operation& operation) {
    current_ = &operation;
    std::vector<RowTrack> inputs;
    for (const std::string_view name : operation.inputs) inputs.push_back(track_of(name));
    RowStep step({at_two_, operation}, {at_three_, operation}, std::move(inputs));
    const auto rule = operator_of(operation).follow_rows;
    for (std::size_t i = 0; rule != rows::measure && i < operation.inputs.size(); ++i) {
      // Such a constant could decide a shape in any way.
      if (step.track(i).mixing && step.call().is_constant(i)) throw RowsLost{};
    }
    rule(step);
    if (operation.type == "If") return follow_branch(operation, taken_branch(step.call()));
    try {
      at_two_.run(operation);
      at_three_.run(operation);
    } catch (const InputError&) {
      fitting_rows_ = fitting_rows(step);
      throw;
    }
    track_results(step);
    if (step.findings().one_row_is_special) one_row_is_special_ = true;
  }

  void follow_branch(const Operation& operation, const Graph& branch) {
    follow(branch);
    for (std::size_t i = 0; i < std::min(operation.outputs.size(), branch.outputs.size()); ++i) {
      if (operation.outputs[i].empty()) continue;
      for (Translator* translator : {&at_two_, &at_three_}) {
        translator->define(operation.outputs[i], translator->find(branch.outputs[i].name));
      }
      tracks_[operation.outputs[i]] = track_of(branch.outputs[i].name);
    }
  }

  void track_results(RowStep& step) {
    const Operation& operation = step.call().operation();
    const RowStep::Findings& findings = step.findings();
    Mixing mixing;
    bool takes_rows = false;
    bool takes_counts = false;
    bool may_count = true;
    for (std::size_t i = 0; i < operation.inputs.size(); ++i) {
      const RowTrack input = step.track(i);
      if (!mixing) mixing = input.mixing;
      takes_rows = takes_rows || input.has_rows();
      if (!input.counts || findings.counts[i] == Counts::setting) continue;
      takes_counts = true;
      may_count = may_count && findings.counts[i] == Counts::operand;
    }

    bool gives_rows = false;
    std::vector<RowTrack*> results;
    offset_ = 0;
    for (const std::string_view name : operation.outputs) {
      const Value* result = at_two_.find_if_defined(name);
      if (result == nullptr) continue;
      const Value& larger = at_three_.find(name);
      RowTrack& track = tracks_[name] = locate_rows(step, *result, larger);
      results.push_back(&track);
      gives_rows = gives_rows || track.has_rows();
      if (takes_counts && !(may_count && at_two_.is_constant(*result) && !track.is_flat)) {
        step.mix("computes with the number of rows, or with a row's place");
      } else if (takes_counts || findings.measures) {
        track.counts = counts_rows(*result, larger, track);
      }
    }
    if (takes_rows && !gives_rows && !findings.picks) step.mix("combines the rows");
    if (!mixing && !findings.mixing.empty()) mixing = mixing_at(operation, findings.mixing);
    for (RowTrack* track : results) track->mixing = mixing;
  }

  // A sequence has the track of one of its items, so they must all have the same runs.
  RowTrack locate_rows(RowStep& step, const Value& result, const Value& larger) {
    if (!result.items) return locate_rows(step, result.shape(), larger.shape());
    if (result.items->size() != larger.items->size()) throw RowsLost{"takes the rows apart"};
    RowTrack track;
    for (std::size_t i = 0; i < result.items->size(); ++i) {
      RowTrack item = locate_rows(step, (*result.items)[i], (*larger.items)[i]);
      if (!item.has_rows()) continue;
      if (item.runs.is_uniform()) item.runs = RowRuns(1);
      if (track.has_rows() && track.runs != item.runs) throw RowsLost{"cuts the rows unevenly"};
      track = item;
    }
    return track;
  }

  RowTrack locate_rows(RowStep& step, const Shape& shape, const Shape& larger) {
    const std::int64_t axis = growing_axis(shape, larger);
    if (axis < 0) return {};
    RowTrack track{axis, shape[axis] / 2};
    const RowStep::Findings& findings = step.findings();
    if (findings.reshapes) {
      follow_reshape(step, shape, track);
    } else if (is_flat(std::span(step.call().operation().inputs).first(step.input_count()))) {
      follow_flat(step, shape, track);
    } else if (findings.splits) {
      track.runs = step.track(0).runs.cut(offset_, track.extent);
      offset_ += track.extent;
    } else {
      track.runs = findings.runs ? *findings.runs : step.common_runs();
    }
    if (!track.is_flat && !track.runs.fills(track.extent)) throw RowsLost{"cuts across the rows"};
    return track;
  }

  bool counts_rows(const Value& result, const Value& larger, const RowTrack& track) {
    const RowLayout layout = RowLayout::of(result.shape(), track.axis, track.runs);
    return std::ranges::any_of(to_counts(at_two_.read(result), at_three_.read(larger), layout),
                               &Count::varies);
  }

  Source& source_;
  Translator at_two_;
  Translator at_three_;
  std::unordered_map<std::string_view, RowTrack> tracks_;  // A name that is absent has no rows.
  const Operation* current_ = nullptr;
  std::int64_t offset_ = 0;  // Of the next piece, if the current operation splits the rows' axis.
  bool one_row_is_special_ = false;
  std::int64_t fitting_rows_ = 0;
};

}  // namespace

RowVerdict track_rows(Source& source, const Batch& batch, std::int64_t block) {
  return RowTracker(source, batch, block).run();
}

}  // namespace dagmill::onnx
