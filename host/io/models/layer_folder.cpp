#include "host/io/models/layer_folder.hpp"

#include <array>
#include <cmath>
#include <utility>

#include "dagmill/limits.hpp"
#include "dagmill/sparse.hpp"
#include "host/graph/message.hpp"
#include "host/io/in_file.hpp"
#include "host/io/models/json_writer.hpp"
#include "host/io/sparse.hpp"
#include "host/io/system_failure.hpp"
#include "host/io/text.hpp"

namespace dagmill::io {
namespace {

namespace fs = std::filesystem;

// The networks of the Sparse DNN Graph Challenge, whose files hold neither bias nor cap.
constexpr std::array<std::pair<std::size_t, double>, 4> kOfficialBiases = {
    {{1024, -0.3}, {4096, -0.35}, {16384, -0.4}, {65536, -0.45}}};
constexpr double kOfficialCap = 32;

struct LayerFile {
  fs::path path;
  std::string network;  // The name before `-l`, in lower case.
  std::size_t number = 0;
};

std::optional<std::size_t> parse_count(std::string_view digits) {
  std::size_t count = 0;
  const char* const last = digits.data() + digits.size();
  const auto [end, error] = std::from_chars(digits.data(), last, count);
  return error == std::errc{} && end == last ? std::optional(count) : std::nullopt;
}

std::optional<LayerFile> as_layer_file(const fs::path& path) {
  const std::string extension = format_extension(path);
  if (extension != ".tsv" && extension != ".mtx" && extension != ".csv") return std::nullopt;
  std::string name = lower_case(path.filename().string());
  name.resize(name.rfind(extension));
  const std::size_t dash = name.rfind("-l");
  if (dash == std::string::npos || name.starts_with('.')) return std::nullopt;
  const std::optional<std::size_t> number = parse_count(std::string_view(name).substr(dash + 2));
  if (!number) return std::nullopt;
  return LayerFile{path, name.substr(0, dash), *number};
}

// The first `wanted` layers, or all, in numeric order.
std::vector<LayerFile> list_layers(const fs::path& folder, const LoadOptions& options) {
  const std::optional<std::size_t> wanted = options.layers;
  std::vector<LayerFile> files;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    if (auto file = as_layer_file(entry->path())) files.push_back(std::move(*file));
  }
  if (error) system_failure(folder.string(), "list", error.value());
  if (files.empty()) {
    refuse(
        "this folder has no layers. Their names end in -l1.tsv, -l2.tsv, ... or in -l1.mtx, ...");
  }
  std::ranges::sort(files, {},
                    [](const LayerFile& file) { return std::tie(file.number, file.path); });

  const auto name = [&](std::size_t i) { return files[i].path.filename().string(); };
  const std::size_t first = std::min<std::size_t>(files.front().number, 1);
  for (std::size_t i = 0; i < files.size(); ++i) {
    if (options.found_part) options.found_part(files[i].path);
    if (files[i].network != files[0].network) {
      refuse(name(0), " and ", name(i), " belong to different networks; keep one in a folder");
    }
    if (i > 0 && files[i].number == files[i - 1].number) {
      refuse(name(i - 1), " and ", name(i), " are both layer ", files[i].number, "; remove one");
    }
    if (i >= wanted.value_or(files.size())) continue;
    if (files[i].number != first + i) refuse("layer ", first + i, " is missing, before ", name(i));
    if (!fs::is_regular_file(files[i].path, error)) refuse(name(i), " is not a plain file");
    if (!lies_within(files[i].path, folder)) {
      refuse(name(i), " is a link that leads outside this folder; put the file itself here");
    }
  }
  if (wanted && (*wanted == 0 || *wanted > files.size())) {
    refuse(*wanted, " layers are asked for, but the folder gives from 1 to ", files.size());
  }
  files.resize(wanted.value_or(files.size()));
  return files;
}

struct Layer {
  std::string name;
  SparseMatrix matrix;
  bool states_size = false;  // Otherwise its size is only that of its largest indices.
};

// `width` is that which the name gives, as in `n1024-l1.tsv`, or 0.
Layer read_layer(const fs::path& path, std::size_t width) {
  if (format_extension(path) == ".mtx") {
    return {path.string(), read_matrix_market(InputFile(path)), true};
  }
  Layer layer{path.string(), read_triples(InputFile(path))};
  if (std::max(layer.matrix.rows, layer.matrix.columns) <= width) {
    layer.matrix.rows = layer.matrix.columns = static_cast<std::uint32_t>(width);
  }
  return layer;
}

std::size_t width_between(const Layer& before, const Layer& after) {
  const std::uint32_t columns = before.matrix.columns;
  const std::uint32_t rows = after.matrix.rows;
  if ((before.states_size && rows > columns) || (after.states_size && columns > rows)) {
    refuse(after.name, ": this layer has ", rows, " rows, but the one before has ", columns,
           " columns. A row is a source, and a column a destination");
  }
  return std::max(columns, rows);
}

// The width of one side of a layer: what its file shows, unless the caller knows of more.
std::size_t checked_width(const Layer& layer, std::size_t found, std::optional<std::size_t> given,
                          const char* side) {
  if (given && (*given < found || (layer.states_size && *given > found))) {
    refuse(layer.name, ": this layer has ", found, " ", side, ", not ", *given);
  }
  const std::size_t width = given.value_or(found);
  if (width > limits::kLayerWidth) {
    refuse(layer.name, ": this layer has ", width, " ", side, "; the limit is ",
           limits::kLayerWidth);
  }
  return width;
}

struct Neuron {
  std::vector<double> bias;  // One or none.
  Function function;
};

Neuron choose_neuron(std::size_t named_width, const LoadOptions& options) {
  std::optional<double> bias = options.bias;
  double cap = options.cap.value_or(INFINITY);
  for (const auto& [width, official_bias] : kOfficialBiases) {
    if (width != named_width) continue;
    bias = bias.value_or(official_bias);
    cap = options.cap.value_or(kOfficialCap);
    if (!options.notice || (options.bias && options.cap)) continue;
    options.notice(concat("the layers are named as in the Graph Challenge, so the ",
                          options.bias ? "" : concat("bias is ", *bias),
                          options.bias || options.cap ? "" : " and the ",
                          options.cap ? "" : concat("cap is ", cap)));
  }
  if (!(cap >= 0)) refuse("the cap is ", cap, ", but it must be 0 or more");
  Neuron neuron{{}, Activation::relu};
  if (bias) neuron.bias = {*bias};
  if (std::isfinite(cap)) {
    neuron.function = {Reduce::sum, JsonWriter().raw("min(relu(x), ").number(cap).raw(")").take()};
  }
  return neuron;
}

}  // namespace

Model read_layer_folder(const fs::path& folder, const LoadOptions& options) {
  const std::vector<LayerFile> files =
      in_file(folder.string(), [&] { return list_layers(folder, options); });
  const std::string_view network = files.front().network;
  std::size_t named_width =
      network.starts_with('n') ? parse_count(network.substr(1)).value_or(0) : 0;
  if (named_width > limits::kLayerWidth) named_width = 0;
  const Neuron neuron = choose_neuron(named_width, options);

  Layer layer = read_layer(files.front().path, named_width);
  const auto is_guess = [&](std::size_t width, std::optional<std::size_t> given) {
    return !given && !layer.states_size && width != named_width;
  };
  bool has_guessed = is_guess(layer.matrix.rows, options.inputs);
  SparseLayers stack(checked_width(layer, layer.matrix.rows, options.inputs, "inputs"));
  const auto add_layer = [&](std::size_t width) {
    in_file(layer.name,
            [&] { stack.add(width, layer.matrix.entries, neuron.bias, neuron.function); });
  };
  for (const LayerFile& file : std::span(files).subspan(1)) {
    Layer next = read_layer(file.path, named_width);
    add_layer(checked_width(layer, width_between(layer, next), std::nullopt, "nodes"));
    layer = std::move(next);
  }
  has_guessed |= is_guess(layer.matrix.columns, options.outputs);
  add_layer(checked_width(layer, layer.matrix.columns, options.outputs, "outputs"));

  Model model = in_file(folder.string(), [&] { return std::move(stack).build(); });
  if (has_guessed && options.notice) {
    options.notice(concat("triples do not state their size, so the largest indices give ",
                          model.input_count(), " inputs and ", model.output_count(),
                          " outputs. Give the counts of inputs and outputs if there are more"));
  }
  return model;
}

}  // namespace dagmill::io
