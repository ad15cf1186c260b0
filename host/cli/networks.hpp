#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "dagmill/population.hpp"
#include "host/cli/commands.hpp"

namespace dagmill::cli {

/// What MODEL and --checkpoint name: one model, a population, or one architecture with a matrix of
/// checkpoints. The last two are stacks of members.
class Networks {
 public:
  explicit Networks(const ModelFile& file);

  [[nodiscard]] bool is_population() const { return is_population_; }
  [[nodiscard]] bool is_stack() const { return is_population_ || checkpoints_; }
  [[nodiscard]] std::size_t members() const {
    return checkpoints_ ? checkpoints_->rows() : models_.size();
  }
  [[nodiscard]] Model member(std::size_t index) const;
  /// For commands that take one model. Throws InputError for a stack.
  [[nodiscard]] Model only_model() const;
  /// A population's members, or else the first member alone.
  [[nodiscard]] const std::vector<Model>& models() const { return models_; }
  [[nodiscard]] const Architecture& architecture() const { return models_[0].architecture(); }
  [[nodiscard]] const std::optional<Matrix<double>>& checkpoints() const { return checkpoints_; }

  /// Of all members.
  [[nodiscard]] std::uint64_t edge_count() const;
  /// Whether a row takes so long that `verify` and `bench` read only the start of a file of them.
  [[nodiscard]] bool has_heavy_rows() const { return architecture().edge_count() > 100'000'000; }
  /// The one that `options` ask for, or else the members' highest.
  [[nodiscard]] Precision precision(const Options& options) const;
  /// One row's inputs, and its outputs from every member.
  [[nodiscard]] std::size_t values_per_row() const;
  /// As many rows, from 1 to `most`, as stay within so many edge evaluations and values.
  [[nodiscard]] std::size_t rows_within(double edges, double values, std::size_t most) const;

  /// Throws InputError, naming the option to give, if there are parameters and no values.
  void require_checkpoint() const;

 private:
  std::filesystem::path path_;
  bool is_population_;
  std::vector<Model> models_;
  std::optional<Matrix<double>> checkpoints_;
};

/// Networks, compiled for one device. T is the type of the rows, and the precision.
template <typename T>
class Runner {
 public:
  Runner(const Networks& networks, Options options) : members_(networks.members()) {
    options.precision = sizeof(T) == 4 ? Precision::float32 : Precision::float64;
    if (networks.is_population()) {
      population_.emplace(networks.models(), options);
    } else {
      evaluator_.emplace(networks.models()[0], options);
    }
    if (networks.checkpoints()) checkpoints_.emplace(networks.checkpoints()->view());
    output_count_ = networks.architecture().output_count();
  }

  /// Gives every member the same rows. The result is valid until the next call.
  StackView<const T> evaluate(MatrixView<const T> inputs, const Call& call = {}) {
    outputs_.resize(std::max(outputs_.size(), members_ * inputs.rows * output_count_));
    const StackView<T> outputs{{outputs_.data(), inputs.rows, output_count_}, members_};
    const auto shared = StackView<const T>::shared(inputs, members_);
    if (population_) {
      population_->evaluate(shared, outputs, call);
    } else if (checkpoints_) {
      evaluator_->evaluate(*checkpoints_, shared, outputs, call);
    } else {
      evaluator_->evaluate(inputs, outputs.first, call);
    }
    return outputs;
  }

  [[nodiscard]] Summary summary() const {
    return population_ ? population_->summary() : evaluator_->summary();
  }
  /// For one model.
  [[nodiscard]] std::vector<LayerSummary> layers() const { return evaluator_->layers(); }

 private:
  std::size_t members_;
  std::size_t output_count_ = 0;
  std::optional<Evaluator> evaluator_;
  std::optional<Population> population_;
  std::optional<Matrix<T>> checkpoints_;
  std::vector<T> outputs_;
};

inline Model load_one(const ModelFile& file) { return Networks(file).only_model(); }

inline int threads_of(const Options& options) {
  return options.threads > 0 ? options.threads : available_threads();
}

/// Reads with the threads of `options`.
RowReader open_input(const RowFile& file, const Networks& networks, const Options& options);

/// The CPU and each GPU, unless the command names its devices.
std::vector<Device> devices_to_compare(const Comparison& command);

/// Throws InputError if writing an output would replace a file that the command reads. Load the
/// result in place of `model`: it does the same for the files that only loading reveals.
[[nodiscard]] ModelFile protect_sources(const std::vector<std::filesystem::path>& outputs,
                                        ModelFile model,
                                        const std::vector<std::filesystem::path>& inputs = {});

}  // namespace dagmill::cli
