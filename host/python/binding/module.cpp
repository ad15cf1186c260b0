// The extension module dagmill._core. The Python files beside it give it its manners.

#include "dagmill/device.hpp"
#include "dagmill/training.hpp"
#include "host/python/binding/binding.hpp"

namespace dagmill::python {
namespace {

void set_error(const char* type, const char* message) {
  const nb::object text = decode(message);
  const nb::object error = nb::module_::import_("dagmill._errors").attr(type);
  PyErr_SetObject(error.ptr(), text.ptr());
}

void translate(const std::exception_ptr& failure, void* /*payload*/) {
  try {
    std::rethrow_exception(failure);
  } catch (const InputError& error) {
    set_error("InputError", error.what());
  } catch (const FileError& error) {
    set_error("FileError", error.what());
  } catch (const DeviceError& error) {
    set_error("DeviceError", error.what());
  } catch (const DivergenceError& error) {
    set_error("DivergenceError", error.what());
  } catch (const Error& error) {
    set_error("Error", error.what());
  }
}

void bind(nb::module_& module) {
  // Objects that a daemon thread or another library still holds at exit are not leaks.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);

  module.attr("version") = DAGMILL_VERSION;
  module.def("cuda_devices", cuda_devices, WithoutGil(),
             "The names of the GPUs that this process can use, by ordinal. Starts CUDA.");
  module.def("instruction_sets", instruction_sets,
             "The SIMD instruction sets that the CPU can use here, the best first.");
  module.def("available_threads", available_threads,
             "The cores that this process may use, by its affinity and its control group.");

  bind_view(module);
  bind_model(module);
  bind_columns(module);
  bind_builder(module);
  bind_layers(module);
  bind_genomes(module);
  bind_evaluator(module);
  bind_training(module);
}

}  // namespace
}  // namespace dagmill::python

NB_MODULE(_core, module) { dagmill::python::bind(module); }
