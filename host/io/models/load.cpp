#include <utility>

#include "dagmill/io.hpp"
#include "dagmill/limits.hpp"
#include "dagmill/neat.hpp"
#include "host/graph/message.hpp"
#include "host/io/csv.hpp"
#include "host/io/file.hpp"
#include "host/io/in_file.hpp"
#include "host/io/models/architecture_binary.hpp"
#include "host/io/models/architecture_json.hpp"
#include "host/io/models/checkpoint_formats.hpp"
#include "host/io/models/layer_folder.hpp"
#include "host/io/models/neat_json.hpp"
#include "host/io/models/wann.hpp"
#include "host/io/npy.hpp"
#include "host/io/onnx/onnx.hpp"
#include "host/io/text.hpp"

namespace dagmill {
namespace {

namespace fs = std::filesystem;
using io::in_file;

constexpr std::size_t kSniffedBytes = 4096;

enum class Format : std::uint8_t { json, binary, onnx, wann, layers };

// Refuses any option that `format` has no use for.
void check_options(const std::string& name, Format format, const LoadOptions& options) {
  const auto check = [&](bool is_given, const char* option, bool applies, const char* owner) {
    if (is_given && !applies) refuse(name, ": the option '", option, "' applies only to ", owner);
  };
  const bool is_folder = format == Format::layers;
  const bool is_wann = format == Format::wann;
  const bool is_onnx = format == Format::onnx;
  constexpr const char* kFolder = "a folder of sparse layers";
  constexpr const char* kEither = "a WANN file or a folder of sparse layers";
  check(options.bias.has_value(), "bias", is_folder, kFolder);
  check(options.cap.has_value(), "cap", is_folder, kFolder);
  check(options.layers.has_value(), "layers", is_folder, kFolder);
  check(options.inputs.has_value(), "inputs", is_wann || is_folder, kEither);
  check(options.outputs.has_value(), "outputs", is_wann || is_folder, kEither);
  check(options.shared_weight.has_value(), "shared weight", is_wann, "a WANN file");
  check(options.batch_axis.has_value(), "batch axis", is_onnx, "an ONNX file");
  check(!options.dimensions.empty(), "dimensions", is_onnx, "an ONNX file");
}

// What the content shows for certain comes first, then the name, then what the content suggests.
Format format_of(io::InputFile& file, const std::string& extension, const LoadOptions& options) {
  const std::string_view start = file.peek(kSniffedBytes);
  if (start.empty()) refuse(file.name(), ": the file is empty");
  if (extension == ".onnx") return Format::onnx;
  if (io::looks_like_safetensors(start)) return Format::binary;
  if (io::looks_like_json(start)) return Format::json;
  if (extension == ".dagmill" || extension == ".safetensors") return Format::binary;
  if (extension == ".json") return Format::json;
  if (extension == ".out") return Format::wann;
  if (start.front() == '\x08') return Format::onnx;  // The tag of its first field, `ir_version`.
  if (options.inputs || options.outputs) return Format::wann;
  refuse(file.name(), ": this is not a model that dagmill reads. Those are an architecture (.json ",
         "or .dagmill), an ONNX file, a neat-python export (.json), a WANN file (.out) and a ",
         "folder of sparse layers");
}

Model read_json_model(const io::JsonReader& json) {
  if (json.find({"dagmill"})) return Model(io::read_json_architecture(json));
  if (json.find({"network_type", "connections"})) return from_neat(io::read_neat_export(json));
  refuse("this JSON is not a model: an architecture has the key \"dagmill\", and a neat-python ",
         "export \"network_type\". If it is a checkpoint, give the architecture as the model");
}

Model read_wann(io::InputFile file, const LoadOptions& options) {
  const std::string name = file.name();
  if (!options.inputs || !options.outputs) {
    refuse(name, ": a WANN file does not say how many inputs and outputs it has; give both counts");
  }
  const Matrix<double> table = io::read_csv(std::move(file));
  return in_file(name, [&] {
    return io::from_wann(table, *options.inputs, *options.outputs, options.shared_weight);
  });
}

Model read_model(const fs::path& path, const LoadOptions& options) {
  if (std::error_code ignored; fs::is_directory(path, ignored)) {
    check_options(path.string(), Format::layers, options);
    return io::read_layer_folder(path, options);
  }
  io::InputFile file(path);
  if (is_population_file(path)) {
    refuse(file.name(), ": this is a population, with a model on each line, and not one model");
  }
  const Format format = format_of(file, io::format_extension(path), options);
  check_options(file.name(), format, options);
  if (format == Format::wann) return read_wann(std::move(file), options);

  const std::string bytes = file.read_rest();
  if (format == Format::json) io::require_text(file.name(), bytes);
  return in_file(file.name(), [&] {
    if (format == Format::json) return read_json_model(io::JsonReader(bytes));
    if (format == Format::onnx) return io::read_onnx(bytes, path.parent_path() / ".", options);
    return Model(io::read_binary_architecture(io::read_safetensors(bytes)));
  });
}

// A count costs a file a few bytes, and the compiler memory for each item.
void check_claims(const Model& model, const LoadOptions& options) {
  if (!options.to_compile) return;
  const Architecture& architecture = model.architecture();
  const std::uint64_t most_used =
      2 * architecture.edge_count() + architecture.node_count() + architecture.output_count();
  const auto check = [&](std::uint64_t claimed, const char* what) {
    if (claimed <= most_used + limits::kUnusedValues) return;
    refuse("the file claims ", claimed, " ", what, ", but uses ", most_used,
           " at most. The limit for unused ones is ", limits::kUnusedValues);
  };
  check(architecture.input_count(), "inputs");
  if (!model.has_checkpoint()) check(architecture.parameter_count(), "parameters");
}

}  // namespace

Model load(const fs::path& path, const LoadOptions& options) {
  Model model = read_model(path, options);
  if (options.checkpoint) {
    const Checkpoint checkpoint = load_checkpoint(*options.checkpoint);
    model = in_file(options.checkpoint->string(),
                    [&] { return Model(model.architecture(), checkpoint); });
  }
  in_file(path.string(), [&] { check_claims(model, options); });
  return model;
}

bool is_population_file(const fs::path& path) {
  const std::string extension = io::format_extension(path);
  return extension == ".jsonl" || extension == ".ndjson";
}

std::vector<Model> load_population(const fs::path& path, const LoadOptions& options) {
  io::InputFile file(path);
  check_options(file.name(), Format::json, options);
  if (options.checkpoint) refuse(file.name(), ": a population takes no checkpoint");
  const std::string text = file.read_rest();
  io::require_text(file.name(), text);

  std::vector<Model> members;
  std::string_view rest = text;
  for (std::size_t number = 1; !rest.empty(); ++number) {
    const std::string_view line = io::take_line(rest);
    if (io::trim(line).empty()) continue;
    in_file(concat(file.name(), ": member ", members.size()), [&] {
      members.push_back(read_json_model(io::JsonReader(line, number)));
      check_claims(members.back(), options);
    });
  }
  if (members.empty()) refuse(file.name(), ": the population has no members");
  return members;
}

Checkpoint load_checkpoint(const fs::path& path) {
  io::InputFile file(path);
  if (!file.peek(io::kNpyMagic.size()).starts_with(io::kNpyMagic)) {
    const std::string bytes = file.read_rest();
    return in_file(file.name(), [&] { return checkpoint_from_bytes(bytes); });
  }
  io::NpyReader array(std::move(file));
  const Shape& shape = array.shape();
  if (shape.size() > 2 || (shape.size() == 2 && shape[0] != 1)) {
    refuse(array.name(), ": one checkpoint is a vector, but this array is ", to_string(shape));
  }
  return Checkpoint(array.read_rest<double>());
}

bool is_checkpoint_matrix_file(const fs::path& path) {
  // Looking into a pipe would use it up.
  if (std::error_code ignored; !fs::is_regular_file(path, ignored)) return false;
  io::InputFile file(path);
  return file.peek(io::kNpyMagic.size()).starts_with(io::kNpyMagic) &&
         io::NpyReader(std::move(file)).shape().size() == 2;
}

Matrix<double> load_checkpoint_matrix(const fs::path& path) {
  io::NpyReader array{io::InputFile(path)};
  const Shape shape = array.shape();
  if (shape.size() != 2 || shape[1] == 0) {
    refuse(array.name(), ": a matrix of checkpoints is [checkpoints, parameters], but this array ",
           "is ", to_string(shape));
  }
  const std::vector<double> values = array.read_rest<double>();
  return Matrix<double>(MatrixView<const double>{values.data(), static_cast<std::size_t>(shape[0]),
                                                 static_cast<std::size_t>(shape[1])});
}

Architecture architecture_from_bytes(std::string_view bytes) {
  if (!io::looks_like_safetensors(bytes)) return io::read_json_architecture(io::JsonReader(bytes));
  return io::read_binary_architecture(io::read_safetensors(bytes));
}

Checkpoint checkpoint_from_bytes(std::string_view bytes) {
  if (io::looks_like_safetensors(bytes)) {
    return io::read_safetensors_checkpoint(io::read_safetensors(bytes));
  }
  if (io::looks_like_json(bytes)) return io::read_json_checkpoint(io::JsonReader(bytes));
  refuse("this is not a checkpoint that dagmill reads. Those are safetensors, .npy, and JSON in ",
         "UTF-8");
}

}  // namespace dagmill
