#include "host/cli/networks.hpp"

#include <algorithm>

#include "dagmill/errors.hpp"

namespace dagmill::cli {
namespace {

namespace fs = std::filesystem;

void protect(const fs::path& output, const fs::path& source, const char* role) {
  const fs::path target = output == "-" ? "/dev/stdout" : output;
  std::error_code error;
  if (fs::is_regular_file(target, error) &&
      fs::equivalent(target, source == "-" ? "/dev/stdin" : source, error)) {
    throw InputError(target.string() + ": writing here would destroy the " + role +
                     ". Choose another name for the output.");
  }
}

}  // namespace

Networks::Networks(const ModelFile& file)
    : path_(file.path), is_population_(is_population_file(file.path)) {
  if (is_population_) {
    models_ = align_members(load_population(file.path, file.options), file.options.notice);
    return;
  }
  LoadOptions options = file.options;
  if (options.checkpoint && is_checkpoint_matrix_file(*options.checkpoint)) {
    checkpoints_ = load_checkpoint_matrix(*options.checkpoint);
    options.checkpoint.reset();
  }
  models_.push_back(load(file.path, options));
  if (!checkpoints_) return;

  const std::size_t parameters = architecture().parameter_count();
  if (checkpoints_->rows() == 0 ||
      (checkpoints_->columns() != parameters &&
       checkpoints_->columns() != architecture().short_parameter_count())) {
    throw InputError(file.options.checkpoint->string() + ": the matrix is [" +
                     std::to_string(checkpoints_->rows()) + ", " +
                     std::to_string(checkpoints_->columns()) + "], but needs a row of " +
                     std::to_string(parameters) + " parameters for each checkpoint.");
  }
  models_[0] = member(0);
}

Model Networks::member(std::size_t index) const {
  if (!checkpoints_) return models_[index];
  const std::span<const double> theta = checkpoints_->view().row(index);
  return {architecture(), Checkpoint(std::vector<double>(theta.begin(), theta.end()))};
}

Model Networks::only_model() const {
  if (is_stack()) {
    throw InputError(path_.string() + ": this command takes one model, not a " +
                     (is_population_ ? "population." : "matrix of checkpoints."));
  }
  return models_[0];
}

std::uint64_t Networks::edge_count() const {
  std::uint64_t edges = 0;
  for (const Model& model : models_) edges += model.architecture().edge_count();
  return checkpoints_ ? edges * members() : edges;
}

Precision Networks::precision(const Options& options) const {
  Precision highest = Precision::float32;
  for (const Model& model : models_) {
    highest = std::max(highest, model.architecture().description().precision);
  }
  return options.precision.value_or(highest);
}

std::size_t Networks::values_per_row() const {
  return architecture().input_count() + members() * architecture().output_count();
}

std::size_t Networks::rows_within(double edges, double values, std::size_t most) const {
  const double rows = std::min(edges / static_cast<double>(edge_count() + 1),
                               values / static_cast<double>(values_per_row() + 1));
  return static_cast<std::size_t>(std::clamp(rows, 1.0, static_cast<double>(most)));
}

void Networks::require_checkpoint() const {
  if (std::ranges::all_of(models_, &Model::has_checkpoint)) return;
  throw InputError(path_.string() +
                   ": the architecture has parameters and no values for them. Give a checkpoint "
                   "with --checkpoint.");
}

RowReader open_input(const RowFile& file, const Networks& networks, const Options& options) {
  ReadOptions read_options = file.options;
  read_options.threads = threads_of(options);
  return RowReader(file.path, input_schema(networks.architecture()), read_options);
}

std::vector<Device> devices_to_compare(const Comparison& command) {
  if (!command.devices.empty()) return command.devices;
  std::vector<Device> devices = {Device::cpu()};
  const int gpus = static_cast<int>(cuda_devices().size());
  for (int ordinal = 0; ordinal < gpus; ++ordinal) devices.push_back(Device::cuda(ordinal));
  return devices;
}

ModelFile protect_sources(const std::vector<fs::path>& outputs, ModelFile model,
                          const std::vector<fs::path>& inputs) {
  for (const fs::path& output : outputs) {
    protect(output, model.path, "model");
    if (model.options.checkpoint) protect(output, *model.options.checkpoint, "checkpoint");
    for (const fs::path& input : inputs) protect(output, input, "input");
  }
  model.options.found_part = [outputs](const fs::path& part) {
    for (const fs::path& output : outputs) protect(output, part, "model");
  };
  return model;
}

}  // namespace dagmill::cli
