// Evaluator and Population.

#include "dagmill/evaluator.hpp"

#include <nanobind/stl/map.h>

#include "dagmill/inspect.hpp"
#include "dagmill/population.hpp"
#include "host/python/binding/call.hpp"
#include "host/python/binding/plain_call.hpp"
#include "host/python/binding/view.hpp"

namespace dagmill::python {
namespace {

void warn(std::string_view notice) {
  const nb::gil_scoped_acquire gil;
  nb::module_::import_("dagmill._errors").attr("warn")(notice);
}

void construct_options(Options* self, std::string_view device,
                       std::optional<std::string_view> precision, int threads,
                       std::string_view math, bool specialize, int group_width,
                       std::string instruction_set, std::string_view cuda_kernel, int tile_bytes,
                       int block_threads, std::string_view racing, bool generate_code,
                       std::string_view staging) {
  new (self)
      Options{.device = Device::parse(device),
              .precision = precision ? std::optional(parse_precision(*precision)) : std::nullopt,
              .threads = threads,
              .tuning = {specialize, group_width, std::move(instruction_set),
                         parse_cuda_kernel(cuda_kernel), tile_bytes, block_threads,
                         parse_racing(racing), generate_code, parse_staging(staging)},
              .math = parse_math(math),
              .notice = warn};
}

using Facts = nb::typed<nb::dict, nb::str, nb::any>;

Facts to_dict(const std::vector<Fact>& facts);

struct ToPython {
  nb::object operator()(std::monostate /*absent*/) const { return nb::none(); }
  nb::object operator()(const std::string& text) const { return decode(text); }
  nb::object operator()(const std::vector<TensorInfo>& tensors) const { return list_of(tensors); }
  nb::object operator()(const std::vector<LayerSummary>& layers) const { return list_of(layers); }
  template <typename Plain>
  nb::object operator()(const Plain& value) const {
    return nb::cast(value);
  }

  template <typename Item>
  static nb::object list_of(const std::vector<Item>& items) {
    nb::list list;
    for (const Item& item : items) list.append(to_dict(facts_of(item)));
    return list;
  }
};

Facts to_dict(const std::vector<Fact>& facts) {
  nb::dict fields;
  for (const Fact& fact : facts) fields[fact.key.c_str()] = std::visit(ToPython(), fact.value);
  return fields;
}

template <typename... Arguments>
Facts inspect_without_gil(Arguments... arguments) {
  return to_dict([&] {
    const nb::gil_scoped_release release;
    return inspect(arguments...);
  }());
}

void evaluate_model(const Evaluator& evaluator, const View& inputs, const View& outputs,
                    const View* checkpoints, std::uintptr_t stream, const Mask& active) {
  const Call call = make_call(stream, active);
  inputs.with_type([&]<typename T>(T) {
    if (checkpoints == nullptr) {
      return evaluator.evaluate(inputs.matrix<const T>(), outputs.matrix<T>(), call);
    }
    const MatrixView<const T> thetas = checkpoints->matrix<const T>();
    evaluator.evaluate(thetas, inputs.stack<const T>(thetas.rows), outputs.stack<T>(thetas.rows),
                       call);
  });
}

std::vector<double> model_loss(const Evaluator& evaluator, std::string_view name,
                               const View& inputs, const View& targets, const View* checkpoints,
                               std::uintptr_t stream, const Mask& active) {
  const Loss loss = parse_loss(name);
  const Call call = make_call(stream, active);
  return inputs.with_type([&]<typename T>(T) -> std::vector<double> {
    if (checkpoints == nullptr) {
      return {evaluator.loss(loss, inputs.matrix<const T>(), targets.matrix<const T>(), call)};
    }
    const MatrixView<const T> thetas = checkpoints->matrix<const T>();
    return evaluator.loss(loss, thetas, inputs.stack<const T>(thetas.rows),
                          targets.stack<const T>(thetas.rows), call);
  });
}

void evaluate_population(const Population& population, const View& inputs, const View& outputs,
                         std::uintptr_t stream, const Mask& active) {
  const std::size_t members = population.members().size();
  inputs.with_type([&]<typename T>(T) {
    population.evaluate(inputs.stack<const T>(members), outputs.stack<T>(members),
                        make_call(stream, active));
  });
}

std::vector<double> population_loss(const Population& population, std::string_view name,
                                    const View& inputs, const View& targets, std::uintptr_t stream,
                                    const Mask& active) {
  const std::size_t members = population.members().size();
  return inputs.with_type([&]<typename T>(T) {
    return population.loss(parse_loss(name), inputs.stack<const T>(members),
                           targets.stack<const T>(members), make_call(stream, active));
  });
}

}  // namespace

void bind_evaluator(nb::module_& module) {
  nb::class_<Options>(module, "Options")
      .def("__init__", construct_options, "device"_a, "precision"_a.none(), "threads"_a, "math"_a,
           "specialize"_a, "group_width"_a, "instruction_set"_a, "cuda_kernel"_a, "tile_bytes"_a,
           "block_threads"_a, "racing"_a, "generate_code"_a, "staging"_a)
      .def_prop_ro("device", [](const Options& options) { return to_string(options.device); });

  nb::enum_<CompiledForm>(module, "CompiledForm")
      .value("plan", CompiledForm::plan)
      .value("program", CompiledForm::program)
      .value("ptx", CompiledForm::ptx);

  nb::class_<Evaluator>(module, "Evaluator")
      .def(nb::init<const Model&, Options>(), "model"_a, "options"_a, WithoutGil())
      .def("evaluate", evaluate_model, "inputs"_a, "outputs"_a, "checkpoints"_a.none(), "stream"_a,
           "active"_a.none(), WithoutGil())
      .def("loss", model_loss, "loss"_a, "inputs"_a, "targets"_a, "checkpoints"_a.none(),
           "stream"_a, "active"_a.none(), WithoutGil())
      .def("set_checkpoint", &Evaluator::set_checkpoint, "checkpoint"_a, WithoutGil())
      .def("describe_kernel", &Evaluator::describe_kernel, "rows"_a, WithoutGil())
      .def("listing", &Evaluator::listing, "form"_a, WithoutGil())
      .def("inspect", inspect_without_gil<const Evaluator&, std::size_t>, "rows"_a)
      .def_prop_ro("model", &Evaluator::model);

  module.def("inspect", inspect_without_gil<const Model&, const Options&, std::size_t>, "model"_a,
             "options"_a, "rows"_a);

  nb::class_<PlainCall>(module, "PlainCall")
      .def(nb::init<const Evaluator&>(), "evaluator"_a, nb::keep_alive<1, 2>())
      .def("attempt", &PlainCall::attempt, "rows"_a.none(), "out"_a.none());

  nb::class_<Population>(module, "Population")
      .def(nb::init<std::vector<Model>, Options>(), "members"_a, "options"_a, WithoutGil())
      .def("evaluate", evaluate_population, "inputs"_a, "outputs"_a, "stream"_a, "active"_a.none(),
           WithoutGil())
      .def("loss", population_loss, "loss"_a, "inputs"_a, "targets"_a, "stream"_a,
           "active"_a.none(), WithoutGil())
      .def("inspect", inspect_without_gil<const Population&>)
      .def_prop_ro("precision", [](const Population& population) {
        return to_string(population.options().precision.value_or(Precision::float32));
      });
}

}  // namespace dagmill::python
