// Architecture, Checkpoint and Model, with their files, pictures and generators.

#include "dagmill/model.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>

#include "dagmill/draw.hpp"
#include "dagmill/generate.hpp"
#include "dagmill/io.hpp"
#include "host/python/binding/binding.hpp"

namespace dagmill::python {
namespace {

using Path = std::filesystem::path;
using Shapes = nb::typed<nb::dict, nb::str, nb::typed<nb::tuple, nb::int_, nb::ellipsis>>;

// From name to shape, in order.
Shapes shapes_of(const auto& tensors) {
  nb::dict shapes;
  for (const auto& tensor : tensors) {
    shapes[nb::cast(tensor.name)] = nb::tuple(nb::cast(tensor.shape));
  }
  return shapes;
}

std::vector<std::string> fixed_parameters(const Architecture& architecture) {
  std::vector<std::string> names;
  for (const Parameter& parameter : architecture.parameters()) {
    if (!parameter.trainable) names.push_back(parameter.name);
  }
  return names;
}

void bind_architecture(nb::module_& module) {
  using Self = const Architecture&;
  nb::class_<Architecture>(
      module, "Architecture",
      "The structure of a network, without the values of its parameters. Immutable.")
      .def_prop_ro("input_count", &Architecture::input_count, "The width of a row of inputs.")
      .def_prop_ro("output_count", &Architecture::output_count, "The width of a row of outputs.")
      .def_prop_ro("parameter_count", &Architecture::parameter_count, "The length of theta.")
      .def_prop_ro("short_parameter_count", &Architecture::short_parameter_count,
                   "The length of a theta that leaves out the masks and scalers at its end.")
      .def_prop_ro("edge_count", &Architecture::edge_count, "The edges stored, zeros included.")
      .def_prop_ro("node_count", &Architecture::node_count, "Inputs aside.")
      .def("unroll", &unroll, WithoutGil(),
           "The same network in scalar nodes alone, without its tensor operations.")
      .def_prop_ro(
          "parameters", [](Self self) { return shapes_of(self.parameters()); },
          "The shape of each parameter, by name, in the order of theta.")
      .def_prop_ro("fixed_parameters", fixed_parameters, "The parameters that are not trainable.")
      .def_prop_ro(
          "input_names", [](Self self) { return self.description().input_names; },
          "A name for each input, or none.")
      .def_prop_ro(
          "input_tensors", [](Self self) { return shapes_of(self.description().input_tensors); },
          "How a row of inputs divides into named tensors; empty for a plain vector.")
      .def_prop_ro(
          "output_tensors", [](Self self) { return shapes_of(self.description().output_tensors); },
          "How a row of outputs divides into named tensors; empty for a plain vector.")
      .def_prop_ro(
          "integer_inputs", [](Self self) { return self.description().integer_inputs; },
          "The columns of a row of inputs that hold integers, which are never rounded.")
      .def_prop_ro(
          "classes", [](Self self) { return self.description().classes; },
          "If the outputs hold a classifier's label, the labels that it chooses from; else None.")
      .def_prop_ro(
          "precision", [](Self self) { return to_string(self.description().precision); },
          "What it computes in unless told otherwise: 'float32' or 'float64'.")
      .def_prop_ro(
          "keep_zeros", [](Self self) { return self.description().keep_zeros; },
          "Whether training leaves a weight that is exactly zero at zero.")
      .def_prop_ro(
          "metadata", [](Self self) { return self.description().metadata; },
          "Free-form strings, such as a name and a licence.")
      .def(
          "save", [](Self self, const Path& path) { save(self, path); }, "path"_a, WithoutGil(),
          "Writes JSON if the name ends in .json, and the binary format if in .dagmill.")
      .def("__repr__",
           [](Self self) {
             return nb::str("<dagmill.Architecture: {} inputs, {} outputs, {} nodes, {} edges>")
                 .format(self.input_count(), self.output_count(), self.node_count(),
                         self.edge_count());
           })
      .def("__getstate__",
           [](Self self) {
             const std::string bytes = to_bytes(self);
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def("__setstate__", [](Architecture& self, const nb::bytes& bytes) {
        new (&self) Architecture(architecture_from_bytes({bytes.c_str(), bytes.size()}));
      });
}

Checkpoint make_checkpoint(const std::vector<std::pair<std::string, Shape>>& shapes,
                           const Vector<double>& values, Metadata metadata) {
  std::vector<double> theta(values.data(), values.data() + values.size());
  if (shapes.empty()) return Checkpoint(std::move(theta), std::move(metadata));
  std::vector<TensorInfo> tensors;
  tensors.reserve(shapes.size());
  for (const auto& [name, shape] : shapes) tensors.push_back({name, shape});
  return {std::move(tensors), std::move(theta), std::move(metadata)};
}

void bind_checkpoint(nb::module_& module) {
  using Self = const Checkpoint&;
  nb::class_<Checkpoint>(module, "Checkpoint")
      .def_prop_ro("shapes", [](Self self) { return shapes_of(self.tensors()); })
      .def_prop_ro("metadata", &Checkpoint::metadata)
      .def_prop_ro("values",
                   [](Self self) {
                     return nb::ndarray<nb::numpy, const double>(self.values().data(),
                                                                 {self.values().size()});
                   })
      .def("save", [](Self self, const Path& path) { save(self, path); }, "path"_a, WithoutGil());
  module.def("make_checkpoint", make_checkpoint, "shapes"_a, "values"_a, "metadata"_a);
  module.def("load_checkpoint", load_checkpoint, "path"_a, WithoutGil());
}

auto load_models(const Path& path, LoadOptions options) {
  return with_notices([&](const auto& notice) {
    options.notice = notice;
    return is_population_file(path) ? load_population(path, options)
                                    : std::vector{load(path, options)};
  });
}

void bind_loading(nb::module_& module) {
  nb::class_<LoadOptions>(module, "LoadOptions")
      .def(nb::init<>())
      .def_ro_static("no_batch_axis", &LoadOptions::kNoBatchAxis)
      .def_rw("checkpoint", &LoadOptions::checkpoint)
      .def_rw("bias", &LoadOptions::bias)
      .def_rw("cap", &LoadOptions::cap)
      .def_rw("layers", &LoadOptions::layers)
      .def_rw("inputs", &LoadOptions::inputs)
      .def_rw("outputs", &LoadOptions::outputs)
      .def_rw("shared_weight", &LoadOptions::shared_weight)
      .def_rw("batch_axis", &LoadOptions::batch_axis)
      .def_rw("dimensions", &LoadOptions::dimensions);
  module.def("is_population_file", is_population_file, "path"_a);
  module.def("load", load_models, "path"_a, "options"_a, WithoutGil());
}

void bind_generators(nb::module_& module) {
  using std::size_t;
  using std::uint64_t;
  module.def(
      "workload_names",
      [] { return std::vector(workload_names().begin(), workload_names().end()); },
      "The names that `generate` takes.");
  module.def("generate", generate, "name"_a, "seed"_a, WithoutGil());
  module.def(
      "random_dag",
      [](size_t inputs, size_t nodes, size_t outputs, size_t fan_in, bool smooth, uint64_t seed) {
        return random_dag({inputs, nodes, outputs, fan_in, smooth, seed});
      },
      WithoutGil());
  module.def(
      "radix_net",
      [](size_t width, size_t layers, bool official, uint64_t seed) {
        return radix_net({width, layers, official, seed});
      },
      WithoutGil());
  module.def(
      "scattered_net",
      [](size_t width, size_t layers, size_t fan_in, uint64_t seed) {
        return scattered_net({width, layers, fan_in, seed});
      },
      WithoutGil());
  module.def(
      "pruned_mlp",
      [](std::vector<size_t> widths, double density, uint64_t seed) {
        return pruned_mlp({std::move(widths), density, seed});
      },
      WithoutGil());
  module.def(
      "irregular_net",
      [](size_t inputs, size_t nodes, size_t edges, size_t outputs, size_t window, uint64_t seed) {
        return irregular_net({inputs, nodes, edges, outputs, window, seed});
      },
      WithoutGil());
}

}  // namespace

void bind_model(nb::module_& module) {
  bind_architecture(module);
  bind_checkpoint(module);

  using Self = const Model&;
  nb::class_<Model>(module, "Model")
      .def(nb::init<Architecture>(), "architecture"_a)
      .def(nb::init<Architecture, const Checkpoint&>(), "architecture"_a, "checkpoint"_a)
      .def_prop_ro("architecture", &Model::architecture, nb::rv_policy::copy)
      .def_prop_ro("has_checkpoint", &Model::has_checkpoint)
      .def_prop_ro("checkpoint", &Model::checkpoint, nb::rv_policy::copy)
      .def(
          "save",
          [](Self self, const Path& architecture, const Path& checkpoint) {
            save(self, architecture, checkpoint);
          },
          "architecture"_a, "checkpoint"_a, WithoutGil())
      .def(
          "draw", [](Self self, const Path& path) { draw(self, path); }, "path"_a, WithoutGil())
      .def("to_svg", [](Self self) { return to_svg(self); }, WithoutGil());

  bind_loading(module);
  bind_generators(module);
}

}  // namespace dagmill::python
