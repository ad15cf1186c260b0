#include "dagmill/inspect.hpp"

#include <algorithm>

namespace dagmill {
namespace {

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

  explicit Sizes(std::span<const Model> models) {
    for (const Model& model : models) {
      const Architecture& architecture = model.architecture();
      const Architecture::Data& data = architecture.data();
      nodes += architecture.node_count();
      edges += architecture.edge_count();
      parameters += architecture.parameter_count();
      for (const Parameter& parameter : data.parameters) {
        trainable += parameter.trainable ? element_count(parameter.shape) : 0;
      }
      bytes += bytes_of(data.nodes) + bytes_of(data.tensor_nodes) + bytes_of(data.pool) +
               bytes_of(data.constants) + bytes_of(data.outputs) +
               architecture.parameter_count() * sizeof(double);
    }
  }
};

// Adds the entries on which all the models agree. The licence also stands alone, since its absence
// matters too.
template <typename MetadataOf>
void add_metadata(const std::string& owner, std::span<const Model> models, MetadataOf metadata_of,
                  std::vector<Fact>& facts) {
  Metadata common = metadata_of(models[0]);
  for (const Model& model : models) {
    const Metadata own = metadata_of(model);
    std::erase_if(common,
                  [&](const auto& entry) { return std::ranges::find(own, entry) == own.end(); });
  }
  const auto licence = common.find(common.contains("licence") ? "licence" : "license");
  facts.push_back({owner + "_license", licence == common.end() ? Fact::Value() : licence->second});
  facts.push_back({owner + "_metadata", std::move(common)});
}

struct Compiled {
  Precision precision;
  Summary summary;
  Fact::Value kernel{};
  std::vector<LayerSummary> layers{};

  explicit Compiled(const Population& population)
      : precision(population.options().precision.value_or(Precision::float32)),
        summary(population.summary()) {}
  Compiled(const Evaluator& evaluator, std::size_t rows)
      : precision(evaluator.options().precision.value_or(Precision::float32)),
        summary(evaluator.summary()),
        kernel(evaluator.describe_kernel(rows)),
        layers(evaluator.layers()) {}
};

std::vector<Fact> report(std::span<const Model> models, Compiled compiled) {
  const Architecture& first = models[0].architecture();
  const Summary& summary = compiled.summary;
  const Sizes sizes(models);
  std::vector<Fact> facts = {
      {"precision", std::string(to_string(compiled.precision))},
      {"inputs", std::uint64_t{first.input_count()}},
      {"input_tensors", first.description().input_tensors},
      {"outputs", std::uint64_t{first.output_count()}},
      {"output_tensors", first.description().output_tensors},
      {"parameters", sizes.parameters},
      {"trainable_parameters", sizes.trainable},
      {"has_checkpoint", std::ranges::all_of(models, &Model::has_checkpoint)},
      {"nodes_stored", sizes.nodes},
      {"nodes_kept", summary.nodes_kept},
      {"edges_stored", sizes.edges},
      {"edges_kept", summary.edges_kept},
      {"edges_grouped", summary.edges_grouped},
      {"stages", summary.stages},
      {"waves", summary.waves},
      {"peak_live_values", summary.live_values},
      {"kernel", std::move(compiled.kernel)},
      {"compilations", summary.compilations},
      {"model_bytes", sizes.bytes},
      {"program_bytes", summary.program_bytes}};
  add_metadata(
      "architecture", models,
      [](const Model& model) { return model.architecture().description().metadata; }, facts);
  add_metadata(
      "checkpoint", models,
      [](const Model& model) {
        return model.has_checkpoint() ? model.checkpoint().metadata() : Metadata{};
      },
      facts);
  facts.push_back({"layers", std::move(compiled.layers)});
  return facts;
}

std::vector<Fact> report_members(std::span<const Model> members, const Population& population) {
  std::vector<Fact> facts = report(members, Compiled(population));
  facts.insert(facts.begin(), {"members", std::uint64_t{members.size()}});
  return facts;
}

// Gives a model without a checkpoint weights of 1, which must then not be merged as equal.
Model with_any_checkpoint(const Model& model, Options& options) {
  if (model.has_checkpoint()) return model;
  options.tuning.specialize = false;
  const Architecture& architecture = model.architecture();
  return {architecture, Checkpoint(std::vector<double>(architecture.parameter_count(), 1))};
}

}  // namespace

std::vector<Fact> inspect(const Evaluator& evaluator, std::size_t rows) {
  const Model model = evaluator.model();
  return report({&model, 1}, {evaluator, rows});
}

std::vector<Fact> inspect(const Model& model, Options options, std::size_t rows) {
  const Model complete = with_any_checkpoint(model, options);
  return report({&model, 1}, {Evaluator(complete, std::move(options)), rows});
}

std::vector<Fact> inspect(const Population& population) {
  return report_members(population.members(), population);
}

std::vector<Fact> inspect(const std::vector<Model>& members, Options options) {
  std::vector<Model> complete;
  complete.reserve(members.size());
  for (const Model& member : members) complete.push_back(with_any_checkpoint(member, options));
  return report_members(members, Population(std::move(complete), std::move(options)));
}

std::vector<Fact> facts_of(const TensorInfo& tensor) {
  return {{"name", tensor.name}, {"shape", tensor.shape}};
}

std::vector<Fact> facts_of(const LayerSummary& layer) {
  return {{"name", layer.name},
          {"kind", layer.kind},
          {"shape", layer.shape},
          {"outputs", layer.outputs},
          {"positions", layer.positions},
          {"density", layer.density ? *layer.density : Fact::Value()},
          {"edges_kept", layer.edges_kept},
          {"zeros_kept", layer.zeros_kept},
          {"runs", layer.runs},
          {"why_zeros_kept", layer.zeros_kept > 0 ? layer.why_zeros_kept : Fact::Value()}};
}

}  // namespace dagmill
