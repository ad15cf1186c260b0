// Writes a workload as files, so that every peer runs the same network on the same rows:
//
//   dagmill_export                    lists the standard workloads
//   dagmill_export WORKLOAD FOLDER    writes one; bench/harness/workload.py reads it

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "bench/native/workloads.hpp"
#include "dagmill/errors.hpp"
#include "dagmill/io.hpp"
#include "dagmill/reference.hpp"

namespace dagmill::bench {
namespace {

using Path = std::filesystem::path;

void write_bytes(const Path& path, std::string_view bytes) {
  std::ofstream file(path, std::ios::binary);
  if (!(file << bytes).flush()) throw FileError("cannot write " + path.string());
}

template <typename Values>
void write_array(const Path& path, const Values& values) {
  // NOLINTNEXTLINE(*-reinterpret-cast)
  const auto* const bytes = reinterpret_cast<const char*>(values.data());
  write_bytes(path, {bytes, values.size() * sizeof(values[0])});
}

// Whether each node is a sum with fixed weights, and then ReLU, capped ReLU or nothing.
bool is_plain(const Architecture& architecture) {
  return architecture.description().input_tensors.empty() &&
         std::ranges::all_of(architecture.data().functions, [](const Function& function) {
           return function.reduce() == Reduce::sum;
         });
}

// Vertices count the inputs, and then the nodes.
std::int32_t vertex(const Architecture& architecture, Ref ref) {
  return static_cast<std::int32_t>(
      ref.index() + (ref.kind() == Ref::Kind::value ? architecture.input_count() : 0));
}

// Compressed rows without the zero weights.
void write_graph(const Model& model, const Path& folder) {
  const Architecture architecture = unroll(model.architecture());
  std::vector<std::int32_t> offsets = {0};
  std::vector<std::int32_t> sources;
  std::vector<float> weights;
  std::vector<float> biases;
  std::vector<std::int32_t> functions;
  for (const Node& node : architecture.nodes()) {
    for (std::size_t i = 0; i < node.sources.size; ++i) {
      const double weight = fixed_value(model, architecture.refs(node.weights)[i]).value();
      if (weight == 0) continue;
      sources.push_back(vertex(architecture, architecture.refs(node.sources)[i]));
      weights.push_back(static_cast<float>(weight));
    }
    offsets.push_back(static_cast<std::int32_t>(sources.size()));
    biases.push_back(node.bias ? static_cast<float>(fixed_value(model, node.bias).value()) : 0);
    functions.push_back(static_cast<std::int32_t>(node.function));
  }
  std::vector<std::int32_t> outputs;
  for (const Ref output : architecture.outputs()) outputs.push_back(vertex(architecture, output));
  std::string activations;
  for (const Function& function : architecture.data().functions) {
    activations += function.expressions().front().text() + "\n";
  }
  write_array(folder / "offsets.int32", offsets);
  write_array(folder / "sources.int32", sources);
  write_array(folder / "weights.float32", weights);
  write_array(folder / "biases.float32", biases);
  write_array(folder / "functions.int32", functions);
  write_array(folder / "outputs.int32", outputs);
  write_bytes(folder / "activations.txt", activations);
}

// For each node: whether it takes a logsumexp, and its two sources as vertices.
void write_circuit(const Architecture& architecture, const Path& folder) {
  std::vector<std::int32_t> gates;
  for (const Node& node : architecture.nodes()) {
    gates.push_back(architecture.function(node).reduce() == Reduce::logsumexp ? 1 : 0);
    for (const Ref source : architecture.refs(node.sources))
      gates.push_back(vertex(architecture, source));
  }
  write_array(folder / "gates.int32", gates);
}

// As neat-python exports it.
std::string to_json(const NeatGenome& genome) {
  std::vector<std::string> nodes;
  const auto add_node = [&](const NeatGenome::Node& node, const char* type) {
    nodes.push_back(
        fmt::format(R"({{"id":{},"type":"{}","activation":{{"name":"{}","custom":false}},)"
                    R"("aggregation":{{"name":"{}","custom":false}},"bias":{},"response":{}}})",
                    node.key, type, node.activation, node.aggregation, node.bias, node.response));
  };
  for (const NeatGenome::Node& node : genome.nodes) {
    add_node(node, std::ranges::count(genome.output_keys, node.key) > 0 ? "output" : "hidden");
  }
  std::vector<std::string> links;
  for (const auto& [from, to, weight] : genome.links) {
    links.push_back(
        fmt::format(R"({{"from":{},"to":{},"weight":{},"enabled":true}})", from, to, weight));
  }
  return fmt::format(
      R"({{"format_version":"1.0","network_type":"feedforward","metadata":{{}},"topology":)"
      R"({{"num_inputs":{},"num_outputs":{},"input_keys":[{}],"output_keys":[{}]}},)"
      R"("nodes":[{}],"connections":[{}]}})",
      genome.input_keys.size(), genome.output_keys.size(), fmt::join(genome.input_keys, ","),
      fmt::join(genome.output_keys, ","), fmt::join(nodes, ","), fmt::join(links, ","));
}

void write_networks(const Workload& workload, const Path& folder) {
  const Model& model = workload.members.front();
  if (workload.form == Workload::Form::population) {
    std::string lines;
    for (const NeatGenome& genome : workload.genomes) lines += to_json(genome) + "\n";
    if (!lines.empty()) write_bytes(folder / "population.jsonl", lines);
    return;
  }
  save(model, folder / "model.dagmill", folder / "checkpoint.safetensors");
  if (workload.form == Workload::Form::checkpoints) {
    std::vector<float> thetas;
    for (const Model& member : workload.members) {
      thetas.insert(thetas.end(), member.theta().begin(), member.theta().end());
    }
    write_array(folder / "checkpoints.float32", thetas);
  } else if (workload.spec.starts_with("circuit")) {
    write_circuit(unroll(model.architecture()), folder);
  } else if (is_plain(model.architecture())) {
    write_graph(model, folder);
  }
}

void write_expected(const Workload& workload, const Path& folder) {
  const std::size_t rows = workload.checked_rows();
  const Matrix<double> inputs(workload.pattern.view().slice(0, rows));
  Matrix<double> expected(workload.members.size() * rows, workload.members.front().output_count());
  for (std::size_t i = 0; i < workload.members.size(); ++i) {
    evaluate_reference(workload.members[i], inputs.view(), expected.view().slice(i * rows, rows));
  }
  write_array(folder / "expected.float64", expected.values());
}

void write_workload(const Workload& workload, const Path& folder) {
  std::filesystem::create_directories(folder);
  write_networks(workload, folder);
  write_array(folder / "pattern.float32", workload.pattern.values());
  write_expected(workload, folder);
  const Model& model = workload.members.front();
  const Metadata& metadata = model.architecture().description().metadata;
  write_bytes(folder / "sizes.json",
              fmt::format(R"({{"members":{},"inputs":{},"outputs":{},"edges":{:.0f},)"
                          R"("cpu_rows":{},"gpu_rows":{},"heads":{}}})",
                          workload.members.size(), model.input_count(), model.output_count(),
                          workload.edges, workload.large_batch(false), workload.large_batch(true),
                          metadata.contains("heads") ? metadata.at("heads") : "0"));
}

}  // namespace
}  // namespace dagmill::bench

int main(int argc, char** argv) try {
  if (argc == 1) {
    fmt::print("{}\n", fmt::join(dagmill::bench::standard_specs(), "\n"));
  } else if (argc == 3) {
    dagmill::bench::write_workload(dagmill::bench::make_workload(argv[1]), argv[2]);
  } else {
    fmt::print(stderr, "Usage: dagmill_export [WORKLOAD FOLDER]\n");
    return 2;
  }
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
