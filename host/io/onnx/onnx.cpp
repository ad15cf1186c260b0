// Chooses the number of rows at which to translate a graph, and cuts one row's network from it.

#include "host/io/onnx/onnx.hpp"

#include <protozero/exception.hpp>

#include <utility>

#include "host/graph/built_in.hpp"
#include "host/graph/shapes.hpp"
#include "host/io/onnx/batch.hpp"
#include "host/io/onnx/live_part.hpp"
#include "host/io/onnx/operators.hpp"
#include "host/io/onnx/row_tracker.hpp"
#include "host/io/onnx/rows.hpp"
#include "host/io/onnx/translator.hpp"

namespace dagmill::onnx {
namespace {

using Mode = TensorBuilder::Mode;
using Verdict = RowVerdict::Kind;

constexpr std::int64_t kNewestOpset = 29;

// The graph for some number of rows.
class Translation {
 public:
  Translation(Source& source, const Batch& batch, std::int64_t rows, Mode mode)
      : translator_(source, mode, rows) {
    for (const Batch::Input& input : batch.inputs) width_ += stored_volume(input.row.shape);
    const auto width = static_cast<std::int64_t>(width_);
    const Tensor all = translator_.net().add_input("rows", {rows, width});
    std::vector<Tensor> inputs;
    std::int64_t start = 0;
    for (const auto& [row, axis] : batch.inputs) {
      const Tensor columns = all.slice(1, start, volume(row.shape));
      start += volume(row.shape);
      inputs.push_back(axis < 0 ? columns.slice(0, 0, 1).reshape(row.shape)
                                : columns.reshape(joined({rows}, row.shape)).move_axis(0, axis));
    }
    for (const Tensor& output : translator_.translate(inputs)) {
      translator_.net().add_output("", output);
    }
  }

  Translator& translator() { return translator_; }
  [[nodiscard]] std::size_t width() const { return width_; }
  const Architecture::Data& graph() {
    return unrolled_ ? unrolled_->data() : translator_.net().builder().data();
  }
  // A tensor node spans all rows, so they can only be told apart in scalar nodes.
  void separate_rows() { unrolled_ = unroll(Architecture(graph())); }
  const std::vector<TensorInfo>& outputs() { return graph().description.output_tensors; }

 private:
  Translator translator_;
  std::size_t width_ = 0;
  std::optional<Architecture> unrolled_;
};

// Whether a matrix of weights has had some of them, but not all, set to zero.
bool has_pruned_weights(std::span<const Parameter> parameters, std::span<const double> theta) {
  constexpr std::size_t kOneIn = 20;
  for (const Parameter& parameter : parameters) {
    const std::span<const double> values = theta.first(element_count(parameter.shape));
    theta = theta.subspan(values.size());
    if (!parameter.trainable || parameter.shape.size() < 2) continue;
    const auto zeros = static_cast<std::size_t>(std::ranges::count(values, 0.0));
    if (zeros * kOneIn >= values.size() && zeros < values.size()) return true;
  }
  return false;
}

class Importer {
 public:
  Importer(Source source, const LoadOptions& options)
      : source_(std::move(source)), options_(options) {}

  Model import() {
    const Graph& graph = source_.file.graph;
    check_supported(source_.file);
    source_.is_from_scikit_learn =
        std::ranges::count(graph.operations, "ai.onnx.ml", &Operation::domain) > 0;
    if (graph.outputs.empty()) refuse("the graph has no outputs");
    if (const std::int64_t opset = source_.file.opsets[""]; opset > kNewestOpset) {
      notice(concat("opset ", opset, " is read as ", kNewestOpset, ", the newest that is known"));
    }
    batch_ = find_batch(graph, options_);
    if (batch_.rows == 1) return import_whole();
    if (batch_.rows == 0) return import_symbolic();
    const RowVerdict verdict = track_rows(source_, batch_);
    if (std::optional<Model> model = import_fixed(verdict)) return *model;
    if (!batch_.is_guess) refuse_mixing(verdict.mixing.cause);
    notice(concat("the inputs' first axis, of ", batch_.rows, ", is not a batch of independent ",
                  "rows, so one row is the whole of every input"));
    LoadOptions whole = options_;
    whole.batch_axis = LoadOptions::kNoBatchAxis;
    batch_ = find_batch(graph, whole);
    return import_whole();
  }

 private:
  using Slices = std::vector<RowSlice>;

  void notice(const std::string& sentence) const {
    if (options_.notice) options_.notice(sentence);
  }

  [[noreturn]] static void refuse_mixing(const std::string& cause) {
    refuse("the graph mixes the rows of its batch axis, or treats them differently, so they ",
           "cannot be evaluated one by one", cause.empty() ? "" : ": ", cause,
           ". If that axis belongs to one row, as a sequence does, pass --batch-axis none, and ",
           "--dimension NAME=SIZE if it is symbolic");
  }

  Translation count(std::int64_t rows) { return {source_, batch_, rows, Mode::count}; }

  bool has_shapes_for(std::int64_t rows) {
    try {
      count(rows);
      return true;
    } catch (const InputError&) {
      return false;
    }
  }

  // Explains why a network that `check` finds too large has several rows.
  template <typename Check>
  static void for_rows(std::int64_t rows, Check check) {
    try {
      check();
    } catch (const InputError& error) {
      if (rows == 1) throw;
      refuse("at the ", rows, " rows for which it has to be read, ", error.what(),
             ". Or export it with a batch of 1");
    }
  }

  void check_size(std::int64_t rows) {
    Translation counted = count(rows);
    for_rows(rows, [&] { counted.translator().check_size(); });
  }

  Translation build(std::int64_t rows) {
    check_size(rows);
    return {source_, batch_, rows, Mode::build};
  }

  Model import_whole() {
    Translation one = build(1);
    const std::int64_t axis = batch_.inputs.empty() ? -1 : batch_.inputs[0].axis;
    Slices slices;
    for (const TensorInfo& output : one.outputs()) {
      slices.push_back({output.shape, axis, counting(0, volume(output.shape))});
    }
    return finish(one, slices);
  }

  Model import_symbolic() {
    const RowVerdict verdict = track_rows(source_, batch_);
    if (verdict.kind != Verdict::independent) return import_only_size(verdict);
    if (std::optional<Model> model = import_one_of_any(verdict)) return *model;
    refuse_mixing("it computes something else for one row than for each of several");
  }

  // A graph may call its batch axis symbolic and still work at only one size, which a Reshape or a
  // constant has kept from the example that it was traced with. What its operators would do to a
  // batch of another size then does not matter.
  Model import_only_size(const RowVerdict& verdict) {
    source_.reshape_shortfall = 0;
    const bool fits_one = has_shapes_for(1);
    for (const std::int64_t traced : {source_.reshape_shortfall, verdict.fitting_rows}) {
      if (traced > 1 && has_shapes_for(traced)) return import_traced(traced, verdict);
    }

    // Strides may let a sequence have only lengths that are one more than a multiple of theirs.
    constexpr std::int64_t kPastAnyStride = 64 * 3 * 5 + 1;
    if (fits_one ? has_shapes_for(2) || has_shapes_for(kPastAnyStride)
                 : verdict.kind == Verdict::mixed) {
      refuse_mixing(verdict.mixing.cause);
    }
    Model model = import_whole();
    notice("the graph's shapes only fit a batch of 1, so it is read as that one row");
    return model;
  }

  Model import_traced(std::int64_t traced, const RowVerdict& verdict) {
    // With a -1 in its Reshape it may fit multiples of that size too, and mix rows only there.
    if (has_shapes_for(2 * traced)) {
      const RowVerdict multiples = track_rows(source_, batch_, traced);
      if (multiples.kind == Verdict::mixed && !multiples.mixing.is_reshaped) {
        refuse_mixing(multiples.mixing.cause);
      }
    }
    if (std::optional<Model> model = import_first_of(traced)) return *model;
    refuse_mixing(verdict.mixing.cause);
  }

  // Whether the operators show the rows to be independent, so that only one need be built.
  [[nodiscard]] bool is_plainly_batched(const RowVerdict& verdict) const {
    const auto is_batched = [&](const RowVerdict::Output& output) {
      return batch_.is_guess ? output.is_leading : output.axis >= 0;
    };
    return verdict.kind == Verdict::independent && !verdict.one_row_is_special &&
           std::ranges::all_of(verdict.outputs, is_batched);
  }

  std::optional<Model> import_fixed(const RowVerdict& verdict) {
    return is_plainly_batched(verdict) ? import_one_of_any(verdict) : import_first_of(batch_.rows);
  }

  // With its Reshapes scaled and its repeated operands cut to one slice, a graph takes any batch
  // and is itself at `rows`. So if that graph's rows are independent, then so are its own, however
  // the extents were guessed.
  std::optional<Model> import_rescaled(std::int64_t rows) {
    if (!has_shapes_for(rows)) return std::nullopt;
    source_.traced_rows = rows;
    const RowVerdict verdict = track_rows(source_, batch_);
    try {
      if (is_plainly_batched(verdict) && has_shapes_for(1)) return import_one_of_any(verdict);
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): all rows may still be read.
    }
    source_.traced_rows = 0;
    return std::nullopt;
  }

  // For independent rows. Returns nothing if a row alone is not computed as it is among others.
  std::optional<Model> import_one_of_any(const RowVerdict& verdict) {
    Translation one = build(1);
    if (verdict.one_row_is_special && !is_like_each_of_two(one, verdict.outputs)) return {};
    Slices slices;
    for (std::size_t i = 0; i < one.outputs().size(); ++i) {
      const Shape& shape = one.outputs()[i].shape;
      slices.push_back({shape, verdict.outputs[i].axis, counting(0, volume(shape))});
    }
    return finish(one, slices);
  }

  bool is_like_each_of_two(Translation& one, std::span<const RowVerdict::Output> outputs) {
    Translation two = build(2);
    const std::vector<Signature> alone = output_signatures(one.graph(), batch_.shared_columns());
    const std::vector<Signature> paired = output_signatures(two.graph(), batch_.shared_columns());
    std::vector<Signature> first_row;
    std::int64_t start = 0;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const std::int64_t size = volume(two.outputs()[i].shape);
      for (std::int64_t place = 0; place < (outputs[i].axis < 0 ? size : size / 2); ++place) {
        first_row.push_back(paired[start + outputs[i].layout.position(place, 0, 2)]);
      }
      start += size;
    }
    return std::ranges::equal(alone, first_row, {}, &Signature::formula, &Signature::formula);
  }

  // For a graph that has one size. Its constants may list the rows, so it is built for all of them.
  std::optional<Model> import_first_of(std::int64_t rows) {
    if (std::optional<Model> model = import_rescaled(rows)) return model;
    Translation many = build(rows);
    for_rows(rows, [&] { many.separate_rows(); });
    const std::vector<Signature> all = output_signatures(many.graph(), batch_.shared_columns());
    std::span<const Signature> rest = all;
    Slices slices;
    for (const TensorInfo& output : many.outputs()) {
      const std::optional<RowSlice> slice =
          find_row_slice(rest.first(volume(output.shape)), output.shape, rows);
      if (!slice || (batch_.is_guess && (slice->axis != 0 || output.shape[0] != rows))) {
        return std::nullopt;
      }
      slices.push_back(*slice);
      rest = rest.subspan(volume(output.shape));
    }
    return finish(many, slices);
  }

  Model finish(Translation& translation, const Slices& slices) {
    const File& file = source_.file;
    Architecture::Description description{.metadata = file.metadata, .precision = precision()};
    describe_inputs(translation.translator(), description);
    std::vector<Ref> outputs;
    std::span<const Ref> rest = translation.graph().outputs;
    for (std::size_t i = 0; i < slices.size(); ++i) {
      auto [shape, axis, positions] = slices[i];
      for (const std::int64_t position : positions) outputs.push_back(rest[position]);
      rest = rest.subspan(volume(translation.outputs()[i].shape));
      if (axis >= 0 && axis < std::ssize(shape) && shape[axis] == 1) {
        shape.erase(shape.begin() + axis);
      }
      description.output_tensors.push_back({std::string(file.graph.outputs[i].name), shape});
    }

    std::vector<double> theta = translation.translator().theta();
    description.keep_zeros =
        source_.is_pruned || has_pruned_weights(translation.graph().parameters, theta);
    std::optional<Classes> classes =
        find_classes(translation.graph(), translation.translator().choices(), outputs);
    if (!classes && mixes_labels_and_reals()) classes.emplace();
    Builder builder = live_part(translation.graph(), translation.width(), outputs,
                                classes ? std::span(classes->scores) : std::span<Ref>());
    Metadata& metadata = description.metadata;
    metadata.merge(Metadata(translation.translator().built_in()));
    if (classes && !classes->labels.empty()) {
      metadata[built_in::key("list of classes", {std::ssize(classes->labels)})] =
          built_in::digest(classes->labels);
    }
    builder.description() = description;
    if (classes) add_logits(builder, *classes, theta);
    return {std::move(builder).build(), Checkpoint(std::move(theta), std::move(metadata))};
  }

  void describe_inputs(Translator& translator, Architecture::Description& description) const {
    std::uint32_t column = 0;
    for (std::size_t i = 0; i < batch_.inputs.size(); ++i) {
      const TensorInfo& row = description.input_tensors.emplace_back(batch_.inputs[i].row);
      const auto end = static_cast<std::uint32_t>(column + volume(row.shape));
      if (is_long_integer(source_.file.graph.inputs[i].type)) {
        translator.charge(volume(row.shape));
        while (column < end) description.integer_inputs.push_back(column++);
      }
      column = end;
    }
  }

  [[nodiscard]] bool mixes_labels_and_reals() const {
    const std::vector<Port>& outputs = source_.file.graph.outputs;
    const auto count = std::ranges::count_if(outputs, [](const Port& port) {
      return port.type == Type::undefined || is_real(port.type);
    });
    return count > 0 && count < std::ssize(outputs);
  }

  [[nodiscard]] Precision precision() const {
    const bool is_wide =
        source_.needs_float64 ||
        std::ranges::count(source_.file.graph.inputs, Type::float64, &Port::type) > 0 ||
        std::ranges::any_of(source_.parameters, [](const StoredTensor* stored) {
          return stored->type == Type::float64 && !stored->shape.empty();
        });
    return is_wide ? Precision::float64 : Precision::float32;
  }

  Source source_;
  const LoadOptions& options_;
  Batch batch_;
};

}  // namespace
}  // namespace dagmill::onnx

namespace dagmill::io {

Model read_onnx(std::string_view bytes, const std::optional<std::filesystem::path>& folder,
                const LoadOptions& options) {
  if (bytes.starts_with("version https://git-lfs")) {
    refuse("this is a Git LFS pointer, not the model; fetch it with `git lfs pull`");
  }
  try {
    return onnx::Importer({onnx::parse_file(bytes), onnx::Storage(folder, options.found_part)},
                          options)
        .import();
  } catch (const protozero::exception& error) {
    refuse("this is not an ONNX model, or it is cut off or damaged (", error.what(), ")");
  }
}

}  // namespace dagmill::io
