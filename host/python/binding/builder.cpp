// Networks from nodes and edges: one at a time, or as arrays.

#include "host/python/binding/builder.hpp"

#include <nanobind/stl/pair.h>

#include "dagmill/sparse.hpp"

namespace dagmill::python {

Function make_function(std::string_view activation, std::string_view reduce) {
  return {known(find_reduce(reduce), reduce,
                "a reduction; use sum, product, max, min, mean, median, maxabs or logsumexp"),
          activation};
}

Architecture finish(Builder builder, std::string_view precision, std::optional<Metadata> metadata) {
  builder.description().precision = parse_precision(precision);
  if (metadata) builder.description().metadata = std::move(*metadata);
  return std::move(builder).build();
}

namespace {

using Number = std::variant<Ref, double>;
using Edge = std::variant<Ref, std::pair<Number, Number>, double>;

Ref to_ref(Builder& builder, const Number& number) {
  const auto* constant = std::get_if<double>(&number);
  return constant != nullptr ? builder.constant(*constant) : std::get<Ref>(number);
}

std::vector<Argument> to_arguments(Builder& builder, const std::vector<Edge>& edges) {
  std::vector<Argument> arguments;
  arguments.reserve(edges.size());
  for (const Edge& edge : edges) {
    if (const auto* pair = std::get_if<std::pair<Number, Number>>(&edge)) {
      const Ref source = to_ref(builder, pair->first);
      arguments.emplace_back(source, to_ref(builder, pair->second));
    } else {
      const auto* source = std::get_if<Ref>(&edge);
      arguments.emplace_back(source != nullptr ? *source
                                               : builder.constant(std::get<double>(edge)));
    }
  }
  return arguments;
}

std::vector<Ref> run_of(Ref first, std::size_t count) {
  std::vector<Ref> refs(count);
  for (std::int64_t i = 0; i < std::ssize(refs); ++i) refs[i] = first + i;
  return refs;
}

void bind_node_builder(nb::module_& module) {
  const nb::class_<Ref> ref(
      module, "Ref", "One number of a network: an input, a node's value or an element of theta.");

  nb::class_<Builder>(module, "Builder",
                      R"(Builds an Architecture node by node.

A node can only read what exists, so there is no cycle. An argument of a node is a source or a pair
``(source, weight)``, and each of those is a Ref or a number: ``(1, b)`` is a bias.)")
      .def(nb::init<>())
      .def("add_input", &Builder::add_input, "name"_a, "Adds a named input. Name all or none.")
      .def(
          "add_inputs",
          [](Builder& self, std::size_t count) { return run_of(self.add_inputs(count), count); },
          "count"_a, "Adds inputs without names.")
      .def(
          "add_parameter",
          [](Builder& self, std::string name, bool trainable) {
            return self.add_parameter(std::move(name), {}, trainable);
          },
          "name"_a, nb::kw_only(), "trainable"_a = true, "Adds a scalar to theta.")
      .def(
          "add_parameters",
          [](Builder& self, std::string name, const Extents& extents, bool trainable) {
            const Shape shape = to_shape(extents);
            return run_of(self.add_parameter(std::move(name), shape, trainable),
                          element_count(shape));
          },
          "name"_a, "shape"_a, nb::kw_only(), "trainable"_a = true,
          "Adds a tensor to theta, and returns its elements in C order.")
      .def(
          "add_node",
          [](Builder& self, const std::vector<Edge>& edges, std::string_view activation,
             std::string_view reduce) {
            return self.add_node(to_arguments(self, edges), make_function(activation, reduce));
          },
          "arguments"_a, "activation"_a = "identity", "reduce"_a = "sum",
          "Adds ``activation(reduce(arguments))``. The activation may be an expression in x.")
      .def(
          "add_function_node",
          [](Builder& self, const std::vector<Edge>& edges,
             const std::variant<std::string, std::vector<std::string>>& expressions) {
            const Function function = std::visit(
                [](const auto& texts) { return Function::of_arguments(texts); }, expressions);
            return run_of(self.add_node(to_arguments(self, edges), function),
                          function.result_count());
          },
          "arguments"_a, "function"_a,
          "Adds a node of one or more expressions in a[0], a[1], ... and returns all its values.")
      .def(
          "add_output",
          [](Builder& self, const Number& source) { self.add_output(to_ref(self, source)); },
          "source"_a, "Appends a column to the outputs.")
      .def(
          "build",
          [](const Builder& self, std::string_view precision, std::optional<Metadata> metadata) {
            return finish(self, precision, std::move(metadata));
          },
          nb::kw_only(), "precision"_a = "float32", "metadata"_a = nb::none(),
          "Checks and returns what has been added so far.");
}

using Integers = Vector<std::int64_t>;

// `functions` holds pairs of an activation and a reduction.
auto model_from_edges(std::size_t input_count, std::size_t node_count, const Integers& sources,
                      const Integers& targets, const Vector<double>& weights,
                      const Integers& outputs, const Vector<double>& biases,
                      const std::vector<std::pair<std::string, std::string>>& functions,
                      const Integers& function_indices, std::string_view precision) {
  std::vector<Function> parsed;
  parsed.reserve(functions.size());
  for (const auto& [activation, reduce] : functions) {
    parsed.push_back(make_function(activation, reduce));
  }
  return with_notices([&](const auto& notice) {
    return from_edges({.input_count = input_count,
                       .node_count = node_count,
                       .sources = as_span(sources),
                       .targets = as_span(targets),
                       .weights = as_span(weights),
                       .outputs = as_span(outputs),
                       .biases = as_span(biases),
                       .functions = parsed,
                       .function_indices = as_span(function_indices),
                       .precision = parse_precision(precision),
                       .notice = notice});
  });
}

void bind_edge_arrays(nb::module_& module) {
  module.def("from_edges", model_from_edges, WithoutGil());

  nb::class_<SparseLayers>(module, "SparseLayers")
      .def(nb::init<std::size_t>(), "input_count"_a)
      .def_prop_ro("width", &SparseLayers::width)
      .def(
          "add",
          [](SparseLayers& self, const Integers& offsets, const Integers& sources,
             const Vector<double>& weights, const Vector<double>& bias,
             std::string_view activation) {
            self.add(as_span(offsets), as_span(sources), as_span(weights), as_span(bias),
                     make_function(activation));
          },
          WithoutGil())
      .def(
          "build",
          [](SparseLayers& self, std::string_view precision) {
            self.description().precision = parse_precision(precision);
            return std::move(self).build();
          },
          WithoutGil());
}

}  // namespace

void bind_builder(nb::module_& module) {
  bind_node_builder(module);
  bind_edge_arrays(module);
}

}  // namespace dagmill::python
