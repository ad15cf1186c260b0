#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "dagmill/matrix.hpp"
#include "dagmill/model.hpp"

// Model and checkpoint files. Everything here throws FileError if the operating system fails, and
// InputError, naming the file, the place and the cause, if the content is at fault.

namespace dagmill {

/// What a model's file does not say. An option that does not apply to its format is an error.
struct LoadOptions {
  /// For `batch_axis`: the graph's inputs, whole, are one row.
  static constexpr int kNoBatchAxis = std::numeric_limits<int>::min();

  /// A checkpoint file, to use instead of any values that the model's file holds.
  std::optional<std::filesystem::path> checkpoint;

  // A folder of sparse layers.
  std::optional<double> bias;         ///< Added at every node.
  std::optional<double> cap;          ///< The largest value of a node; infinity for none.
  std::optional<std::size_t> layers;  ///< Takes only the first so many.

  // A WANN file needs both counts. A folder of triples takes them where its edges do not tell.
  std::optional<std::size_t> inputs;
  std::optional<std::size_t> outputs;
  std::optional<double> shared_weight;  ///< Gives every edge this one parameter as its weight.

  // An ONNX file.
  std::optional<int> batch_axis;                   ///< The inputs' axis that counts rows.
  std::map<std::string, std::int64_t> dimensions;  ///< The sizes of symbolic dimensions, by name.

  /// Is told, a sentence at a time, what was assumed for want of an option.
  std::function<void(std::string_view)> notice;
  /// Is told of each further file that belongs to the model: a layer, or ONNX's external weights.
  std::function<void(const std::filesystem::path&)> found_part;

  /// Whether the model is to be compiled, which takes memory for every input and parameter. Then a
  /// file that claims more than `limits::kUnusedValues` of them and does not use them is refused.
  bool to_compile = true;
};

/// Reads an architecture (JSON or binary), an ONNX file, a neat-python export, a WANN file or a
/// folder of sparse layers, told by name and content. Text formats may be gzipped.
Model load(const std::filesystem::path& path, const LoadOptions& options = {});

/// Whether the name is that of a population: it ends in `.jsonl` or `.ndjson`, gzipped or not.
bool is_population_file(const std::filesystem::path& path);
/// Reads JSON Lines with a neat-python export or an architecture on each line.
std::vector<Model> load_population(const std::filesystem::path& path,
                                   const LoadOptions& options = {});

/// Reads safetensors, JSON or a .npy vector.
Checkpoint load_checkpoint(const std::filesystem::path& path);
/// Whether this is a .npy matrix, which holds one checkpoint a row.
bool is_checkpoint_matrix_file(const std::filesystem::path& path);
/// Reads a .npy matrix with one θ a row.
Matrix<double> load_checkpoint_matrix(const std::filesystem::path& path);

/// Writes JSON if the name ends in `.json`, and the binary format if it ends in `.dagmill` or
/// `.safetensors`. Like every file that dagmill writes, it appears whole or not at all.
void save(const Architecture& architecture, const std::filesystem::path& path);
/// Writes `.safetensors`, `.json` or `.npy`, as the name says, without rounding any value.
/// A .npy file holds no names and no metadata.
void save(const Checkpoint& checkpoint, const std::filesystem::path& path);
/// Throws what saving would throw now, and changes nothing. Call it before long work.
void rehearse_save(const Checkpoint& checkpoint, const std::filesystem::path& path);
/// Writes both files. If that fails, neither is replaced.
void save(const Model& model, const std::filesystem::path& architecture_path,
          const std::filesystem::path& checkpoint_path);

/// The content of a binary architecture file.
std::string to_bytes(const Architecture& architecture);
/// The content of a safetensors checkpoint file.
std::string to_bytes(const Checkpoint& checkpoint);
/// Reads the content of an architecture file, binary or JSON.
Architecture architecture_from_bytes(std::string_view bytes);
/// Reads the content of a checkpoint file, safetensors or JSON.
Checkpoint checkpoint_from_bytes(std::string_view bytes);

}  // namespace dagmill
