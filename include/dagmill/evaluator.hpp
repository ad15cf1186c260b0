#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "dagmill/matrix.hpp"
#include "dagmill/model.hpp"
#include "dagmill/options.hpp"

namespace dagmill {

/// What the compiler made of a model.
struct Summary {
  std::uint64_t nodes_kept = 0;     ///< Scalar nodes that are computed for each row.
  std::uint64_t edges_kept = 0;     ///< Edges that are evaluated for each row.
  std::uint64_t edges_grouped = 0;  ///< Those of them that share their load with other nodes.
  std::uint64_t stages = 0;         ///< 1 for a network that is unrolled.
  std::uint64_t waves = 0;
  std::uint64_t live_values = 0;    ///< The most values of a row that are held at once.
  std::uint64_t program_bytes = 0;  ///< The program and its weights.
  std::uint64_t compilations = 0;   ///< 1, and one more whenever a checkpoint needed a new program.
};

/// What the compiler made of one stage or layer. The words are for people, and may change.
struct LayerSummary {
  /// The user's name for it, or for one of its parameters if an exporter made its own up. It may be
  /// empty, and may hold any bytes.
  std::string name{};
  std::string kind{};         ///< Such as "convolution", or "nodes" for those that are in no layer.
  Shape shape{};              ///< Of its largest tensor of weights, or empty.
  std::uint64_t outputs = 0;  ///< At each position, or 0 for nodes in one program.
  std::uint64_t positions = 1;      ///< The pixels, tokens or steps of a row that it is applied at.
  std::optional<double> density{};  ///< The share of its weights that are not zero, if it has any.
  std::uint64_t edges_kept = 0;     ///< For each row. They add up to the Summary's.
  std::uint64_t zeros_kept = 0;     ///< Those of them whose weight is zero.
  std::string runs{};               ///< How it is computed.
  std::string why_zeros_kept{};     ///< Empty if none were.
};

/// What `Evaluator::listing` can show. The text is for people, and may change.
enum class CompiledForm : std::uint8_t {
  plan,     ///< Its stages.
  program,  ///< Each node that is computed, wave by wave.
  ptx,      ///< The code that a GPU would generate, with the weights built in.
};

/// A model compiled for one device. Compile once, evaluate many batches.
///
/// Any number of threads may call any of its functions at once. Rows of another type than the
/// evaluator's precision are converted. All arrays of a call lie in the same memory, and what is
/// written overlaps nothing that is read.
class Evaluator {
 public:
  /// Throws DeviceError if `options.device` names hardware that is absent.
  explicit Evaluator(const Model& model, Options options = {});
  Evaluator(Evaluator&&) noexcept;
  Evaluator& operator=(Evaluator&&) noexcept;
  ~Evaluator();

  /// Maps each row of `inputs` to the same row of `outputs`.
  /// Throws InputError if a shape does not fit the model.
  void evaluate(MatrixView<const float> inputs, MatrixView<float> outputs,
                const Call& call = {}) const;
  void evaluate(MatrixView<const double> inputs, MatrixView<double> outputs,
                const Call& call = {}) const;

  /// The same, for each row of `checkpoints` as θ, whole or short.
  void evaluate(MatrixView<const float> checkpoints, StackView<const float> inputs,
                StackView<float> outputs, const Call& call = {}) const;
  void evaluate(MatrixView<const double> checkpoints, StackView<const double> inputs,
                StackView<double> outputs, const Call& call = {}) const;

  /// The loss of the outputs, which never exist whole. It is NaN if any output is not finite.
  [[nodiscard]] double loss(Loss loss, MatrixView<const float> inputs,
                            MatrixView<const float> targets, const Call& call = {}) const;
  [[nodiscard]] double loss(Loss loss, MatrixView<const double> inputs,
                            MatrixView<const double> targets, const Call& call = {}) const;

  /// The same, for each row of `checkpoints` as θ.
  [[nodiscard]] std::vector<double> loss(Loss loss, MatrixView<const float> checkpoints,
                                         StackView<const float> inputs,
                                         StackView<const float> targets,
                                         const Call& call = {}) const;
  [[nodiscard]] std::vector<double> loss(Loss loss, MatrixView<const double> checkpoints,
                                         StackView<const double> inputs,
                                         StackView<const double> targets,
                                         const Call& call = {}) const;

  /// Binds new weights. It compiles again only if no recent program serves them, or if their zeros
  /// make a new one markedly faster. Calls in flight finish with the old ones. Throws InputError,
  /// changing nothing, if they do not fit.
  void set_checkpoint(const Checkpoint& checkpoint);

  /// With the current checkpoint.
  [[nodiscard]] Model model() const;
  /// As given, with the precision and the threads filled in.
  [[nodiscard]] const Options& options() const;
  [[nodiscard]] Summary summary() const;
  /// One for each stage, in the order of `Call::stage_seconds`. A network that is unrolled has one
  /// for each layer with weights of its own, and one for any other nodes. They are worked out
  /// afresh, which may take as long as compiling.
  [[nodiscard]] std::vector<LayerSummary> layers() const;
  /// The device, kernel and tile that `rows` rows would run with, in words. On a GPU that is the
  /// fastest way that calls of this size have shown so far.
  [[nodiscard]] std::string describe_kernel(std::size_t rows) const;
  /// One form of the compiled model, as text. It needs no GPU. For PTX, throws InputError if the
  /// model is too large for generated code, and DeviceError in a build without CUDA.
  [[nodiscard]] std::string listing(CompiledForm form) const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace dagmill
