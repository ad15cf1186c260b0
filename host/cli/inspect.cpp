#include <fmt/format.h>

#include <algorithm>

#include "dagmill/printable.hpp"
#include "host/cli/networks.hpp"
#include "host/cli/terminal.hpp"

namespace dagmill::cli {
namespace {

// The two forms of one report. A key's underscores are spaces in the text.
class Report {
 public:
  void add(std::string key, const std::string& text, const std::string& json) {
    json_.push_back(fmt::format("\"{}\": {}", key, json));
    std::ranges::replace(key, '_', ' ');
    if (!text.empty()) text_.push_back({key, text});
  }
  void add_count(const std::string& key, std::uint64_t count) {
    add(key, format_count(count), std::to_string(count));
  }
  void add_text(const std::string& key, const std::optional<std::string>& text,
                const char* absent) {
    add(key, text.value_or(absent), text ? json_string(*text) : "null");
  }
  void add_tensors(const std::string& key, const std::vector<TensorInfo>& tensors) {
    std::vector<std::string> text;
    std::vector<std::string> json;
    for (const auto& [name, shape] : tensors) {
      text.push_back(name + " " + to_string(shape));
      json.push_back(
          fmt::format(R"({{"name": {}, "shape": {}}})", json_string(name), to_string(shape)));
    }
    add(key, fmt::format("{}", fmt::join(text, ", ")), fmt::format("[{}]", fmt::join(json, ", ")));
  }
  // The licence has its own line, since its absence matters too.
  void add_metadata(const std::string& owner, const Metadata& metadata) {
    const auto is_licence = [](const auto& entry) {
      return entry.first == "license" || entry.first == "licence";
    };
    const auto licence = std::ranges::find_if(metadata, is_licence);
    add_text(owner + "_license",
             licence == metadata.end() ? std::nullopt : std::optional(licence->second),
             "not stated");
    std::vector<std::string> json;
    for (const auto& entry : metadata) {
      json.push_back(json_string(entry.first) + ": " + json_string(entry.second));
      if (!is_licence(entry)) text_.push_back({"", entry.first + ": " + entry.second});
    }
    add(owner + "_metadata", "", fmt::format("{{{}}}", fmt::join(json, ", ")));
  }

  [[nodiscard]] std::string text() const { return table(text_, 2); }
  [[nodiscard]] std::string json() const {
    return fmt::format("{{\n  {}\n}}\n", fmt::join(json_, ",\n  "));
  }

 private:
  // ASCII controls keep their value as JSON escapes. What else a terminal could obey, or is no
  // UTF-8, is spelt out.
  static std::string json_string(std::string_view text) {
    const auto is_control = [](unsigned char c) { return c < ' ' || c == 0x7F; };
    std::string json = "\"";
    while (!text.empty()) {
      const std::string_view plain(text.begin(), std::ranges::find_if(text, is_control));
      for (const char c : printable(plain)) {
        json += (c == '"' || c == '\\' ? "\\" : "") + std::string(1, c);
      }
      if (plain.size() < text.size()) json += fmt::format("\\u{:04x}", int{text[plain.size()]});
      text.remove_prefix(std::min(plain.size() + 1, text.size()));
    }
    return json + '"';
  }

  std::vector<std::vector<std::string>> text_;
  std::vector<std::string> json_;
};

template <typename T>
std::uint64_t bytes_of(const std::vector<T>& values) {
  return values.size() * sizeof(T);
}

// Sums over the members of a population.
struct Sizes {
  std::uint64_t nodes = 0;
  std::uint64_t edges = 0;
  std::uint64_t parameters = 0;
  std::uint64_t trainable = 0;
  std::uint64_t bytes = 0;

  explicit Sizes(const std::vector<Model>& models) {
    for (const Model& model : models) {
      const Architecture& architecture = model.architecture();
      const Architecture::Data& data = architecture.data();
      nodes += architecture.node_count();
      edges += architecture.edge_count();
      parameters += architecture.parameter_count();
      for (const Parameter& parameter : data.parameters) {
        trainable += parameter.trainable ? element_count(parameter.shape) : 0;
      }
      bytes += bytes_of(data.nodes) + bytes_of(data.pool) + bytes_of(data.constants) +
               bytes_of(data.outputs) + architecture.parameter_count() * sizeof(double);
    }
  }
};

// The entries on which all the models agree.
template <typename MetadataOf>
Metadata common_metadata(const std::vector<Model>& models, MetadataOf metadata_of) {
  Metadata common = metadata_of(models[0]);
  for (const Model& model : models) {
    const Metadata own = metadata_of(model);
    std::erase_if(common,
                  [&](const auto& entry) { return std::ranges::find(own, entry) == own.end(); });
  }
  return common;
}

}  // namespace

bool execute(const InspectCommand& command) {
  const Networks networks(command.model);
  if (command.form) {
    networks.require_checkpoint();
    print(Evaluator(networks.only_model(), {Device::cpu(), command.options.precision})
              .listing(*command.form));
    return true;
  }
  const Model& first = networks.models()[0];
  const Architecture::Description& description = first.architecture().description();
  const Sizes sizes(networks.models());
  const auto [summary, kernel] = describe(networks, command.options, command.rows);

  Report report;
  const auto add_bytes = [&](const std::string& key, std::uint64_t bytes) {
    report.add(key, format_bytes(bytes), std::to_string(bytes));
  };
  report.add_text("model", command.model.path.string(), "");
  if (networks.is_stack()) report.add_count("members", networks.members());
  report.add_text("precision", std::string(to_string(networks.precision(command.options))), "");
  report.add_count("inputs", first.input_count());
  report.add_tensors("input_tensors", description.input_tensors);
  report.add_count("outputs", first.output_count());
  report.add_tensors("output_tensors", description.output_tensors);
  report.add_count("parameters", sizes.parameters);
  report.add_count("trainable_parameters", sizes.trainable);
  report.add("has_checkpoint",
             first.has_checkpoint() ? "yes" : "no, so every weight counts as not zero",
             first.has_checkpoint() ? "true" : "false");
  report.add_count("nodes_stored", sizes.nodes);
  report.add_count("nodes_kept", summary.nodes_kept);
  report.add_count("edges_stored", sizes.edges);
  report.add_count("edges_kept", summary.edges_kept);
  report.add_count("edges_grouped", summary.edges_grouped);
  report.add_count("waves", summary.waves);
  report.add_count("peak_live_values", summary.live_values);
  report.add_text("kernel", kernel.empty() ? std::nullopt : std::optional(kernel),
                  "chosen for each member");
  add_bytes("model_bytes", sizes.bytes);
  add_bytes("program_bytes", summary.program_bytes);
  report.add_metadata("architecture", common_metadata(networks.models(), [](const Model& model) {
                        return model.architecture().description().metadata;
                      }));
  report.add_metadata("checkpoint", common_metadata(networks.models(), [](const Model& model) {
                        return model.has_checkpoint() ? model.checkpoint().metadata() : Metadata{};
                      }));
  print(command.json ? report.json() : report.text());
  return true;
}

}  // namespace dagmill::cli
