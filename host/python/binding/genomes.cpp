// Reads neat-python's live genome objects. A generation has some 100,000 attributes to fetch.

#include <nanobind/stl/pair.h>

#include "dagmill/neat.hpp"
#include "host/python/binding/binding.hpp"

namespace dagmill::python {
namespace {

class GenomeReader {
 public:
  // Each dict leads from the name that a gene uses to that of neat-python's built-in function.
  GenomeReader(std::vector<std::int64_t> input_keys, std::vector<std::int64_t> output_keys,
               nb::dict activations, nb::dict aggregations, NeatRelease release)
      : input_keys_(std::move(input_keys)),
        output_keys_(std::move(output_keys)),
        activations_(std::move(activations)),
        aggregations_(std::move(aggregations)),
        release_(release) {}

  [[nodiscard]] Model read(nb::handle genome) const {
    const auto nodes = nb::cast<nb::dict>(genome.attr(nodes_));
    const auto connections = nb::cast<nb::dict>(genome.attr(connections_));
    NeatGenome result{.input_keys = input_keys_, .output_keys = output_keys_, .release = release_};

    result.nodes.reserve(nodes.size());
    for (const auto [key, gene] : nodes) {
      const auto node = nb::cast<std::int64_t>(key);
      result.nodes.push_back({.key = node,
                              .activation = built_in(activations_, gene.attr(activation_), node),
                              .aggregation = built_in(aggregations_, gene.attr(aggregation_), node),
                              .bias = nb::cast<double>(gene.attr(bias_)),
                              .response = nb::cast<double>(gene.attr(response_))});
    }
    result.links.reserve(connections.size());
    for (const auto [key, gene] : connections) {
      if (!nb::bool_(gene.attr(enabled_))) continue;
      const auto [from, to] = nb::cast<std::pair<std::int64_t, std::int64_t>>(key);
      result.links.push_back({from, to, nb::cast<double>(gene.attr(weight_))});
    }
    return from_neat(result);
  }

 private:
  static nb::object intern(const char* text) { return nb::steal(PyUnicode_InternFromString(text)); }

  static std::string built_in(const nb::dict& names, const nb::object& name, std::int64_t node) {
    if (const nb::handle found = PyDict_GetItem(names.ptr(), name.ptr())) {
      return nb::cast<std::string>(found);
    }
    throw InputError("node " + std::to_string(node) + " uses " + nb::repr(name).c_str() +
                     ", which this config does not define as one of neat-python's own functions;"
                     " a Python function cannot be compiled");
  }

  std::vector<std::int64_t> input_keys_;
  std::vector<std::int64_t> output_keys_;
  nb::dict activations_;
  nb::dict aggregations_;
  NeatRelease release_;
  nb::object nodes_ = intern("nodes");
  nb::object connections_ = intern("connections");
  nb::object activation_ = intern("activation");
  nb::object aggregation_ = intern("aggregation");
  nb::object bias_ = intern("bias");
  nb::object response_ = intern("response");
  nb::object enabled_ = intern("enabled");
  nb::object weight_ = intern("weight");
};

}  // namespace

void bind_genomes(nb::module_& module) {
  using Keys = std::vector<std::int64_t>;
  using Names = nb::typed<nb::dict, nb::str, nb::str>;
  nb::enum_<NeatRelease>(module, "NeatRelease")
      .value("v0_92", NeatRelease::v0_92)
      .value("v1_0", NeatRelease::v1_0)
      .value("v1_1", NeatRelease::v1_1);
  nb::class_<GenomeReader>(module, "GenomeReader")
      .def(nb::init<Keys, Keys, Names, Names, NeatRelease>(), "input_keys"_a, "output_keys"_a,
           "activations"_a, "aggregations"_a, "release"_a)
      .def("read", &GenomeReader::read, "genome"_a);
}

}  // namespace dagmill::python
