// Networks from tensors and layers.

#include "dagmill/layers.hpp"

#include "host/python/binding/builder.hpp"

namespace dagmill::python {
namespace {

using Net = nb::class_<TensorBuilder>;
using std::int64_t;

void bind_tensor(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor",
                     "An array of a network's numbers, for one row. Moving them costs nothing.")
      .def_prop_ro(
          "shape",
          [](const Tensor& self) -> nb::typed<nb::tuple, nb::int_, nb::ellipsis> {
            return nb::tuple(nb::cast(self.shape()));
          },
          "Without a batch axis.")
      .def(
          "reshape",
          [](const Tensor& self, const Extents& shape) { return self.reshape(to_shape(shape)); },
          "shape"_a, "One extent may be -1, for whatever is left.")
      .def("transpose", &Tensor::transpose, "order"_a, "Axis i of the result is axis order[i].")
      .def("slice", &Tensor::slice, "axis"_a, "start"_a, "count"_a, "step"_a = 1,
           "Elements start, start + step, ... along an axis, count in all.")
      .def(
          "gather",
          [](const Tensor& self, int64_t axis, const Shape& indices) {
            return self.gather(axis, indices);
          },
          "axis"_a, "indices"_a, "The given places along an axis, in the given order.")
      .def("broadcast_to", &Tensor::broadcast_to, "shape"_a, "By NumPy's rules.");
}

void bind_ends(Net& net) {
  net.def(nb::init<>())
      .def(
          "add_input",
          [](TensorBuilder& self, std::string name, const Extents& shape) {
            return self.add_input(std::move(name), to_shape(shape));
          },
          "name"_a, "shape"_a, "Appends a tensor to each row of inputs.")
      .def(
          "add_parameter",
          [](TensorBuilder& self, std::string name, const Extents& shape, bool trainable) {
            return self.add_parameter(std::move(name), to_shape(shape), trainable);
          },
          "name"_a, "shape"_a, nb::kw_only(), "trainable"_a = true, "Appends a tensor to theta.")
      .def("constant", nb::overload_cast<double>(&TensorBuilder::constant), "number"_a,
           "A scalar that belongs to the architecture.")
      .def("add_output", &TensorBuilder::add_output, "name"_a, "tensor"_a,
           "Appends a tensor to each row of outputs.")
      .def(
          "build",
          [](const TensorBuilder& self, std::string_view precision,
             std::optional<Metadata> metadata) {
            return finish(self.builder(), precision, std::move(metadata));
          },
          nb::kw_only(), "precision"_a = "float32", "metadata"_a = nb::none(),
          "Checks and returns what has been added so far.");
}

void bind_operations(Net& net) {
  net.def("add", &TensorBuilder::add, "x"_a, "y"_a, "x + y, broadcast by NumPy's rules.")
      .def("subtract", &TensorBuilder::subtract, "x"_a, "y"_a, "x - y, broadcast.")
      .def("multiply", &TensorBuilder::multiply, "x"_a, "y"_a, "x * y, broadcast.")
      .def(
          "matmul",
          [](TensorBuilder& self, const Tensor& a, const Tensor& b) { return self.matmul(a, b); },
          "a"_a, "b"_a, "NumPy's matmul.")
      .def(
          "activate",
          [](TensorBuilder& self, const Tensor& x, std::string_view activation) {
            return self.map(make_function(activation), x);
          },
          "x"_a, "activation"_a, "Applies an activation, or an expression in x, to each element.")
      .def(
          "reduce",
          [](TensorBuilder& self, const Tensor& x, std::string_view reduce, const Extents& axes) {
            return self.reduce(make_function("identity", reduce), x, to_shape(axes));
          },
          "x"_a, "reduce"_a, "axes"_a = -1, "Reduces along axes, which stay with extent 1.")
      .def("softmax", &TensorBuilder::softmax, "x"_a, "axis"_a = -1, "Along one axis.")
      .def(
          "concatenate",
          [](const TensorBuilder&, const std::vector<Tensor>& parts, int64_t axis) {
            return concatenate(parts, axis);
          },
          "parts"_a, "axis"_a = 0, "Joins tensors whose other extents agree.")
      .def(
          "residual",
          [](TensorBuilder& self, const Tensor& x, const Tensor& branch,
             std::string_view activation) {
            return layers::residual(self, x, branch, make_function(activation));
          },
          "x"_a, "branch"_a, "activation"_a = "identity", "activation(x + branch).");
}

using Mask = nb::ndarray<const bool, nb::ndim<2>, nb::c_contig, nb::device::cpu>;

Tensor masked_dense(TensorBuilder& net, const std::string& name, const Tensor& x, const Mask& mask,
                    std::string_view activation, bool bias) {
  return layers::masked_dense(
      net, name, x, {reinterpret_cast<const std::uint8_t*>(mask.data()), mask.size()},
      {static_cast<int64_t>(mask.shape(0)), make_function(activation), bias});
}

Tensor sparse_dense(TensorBuilder& net, const std::string& name, const Tensor& x, int64_t outputs,
                    const Shape& targets, const Shape& sources, std::string_view activation,
                    bool bias) {
  if (targets.size() != sources.size()) {
    throw InputError("layer '" + name + "' needs as many targets as sources");
  }
  std::vector<layers::Connection> connections(targets.size());
  for (std::size_t i = 0; i < targets.size(); ++i) connections[i] = {targets[i], sources[i]};
  return layers::sparse_dense(net, name, x, connections,
                              {outputs, make_function(activation), bias});
}

Tensor conv(TensorBuilder& net, const std::string& name, const Tensor& x, int64_t channels,
            const Extents& kernel, const Extents& stride, const Extents& padding,
            const Extents& dilation, int64_t groups, std::string_view activation, bool bias) {
  const Window window{to_shape(kernel), to_shape(stride), to_shape(padding), to_shape(dilation)};
  return layers::conv(net, name, x, {channels, window, groups, make_function(activation), bias});
}

template <auto kPool>
Tensor pool(TensorBuilder& net, const Tensor& x, const Extents& kernel,
            const std::optional<Extents>& stride, const Extents& padding) {
  return kPool(net, x, {to_shape(kernel), to_shape(stride.value_or(kernel)), to_shape(padding)});
}

void bind_layer_methods(Net& net) {
  net.def(
         "dense",
         [](TensorBuilder& self, const std::string& name, const Tensor& x, int64_t outputs,
            std::string_view activation, bool bias) {
           return layers::dense(self, name, x, {outputs, make_function(activation), bias});
         },
         "name"_a, "x"_a, "outputs"_a, "activation"_a = "identity", "bias"_a = true,
         "Maps the last axis. Adds name.weight [outputs, inputs] and name.bias.")
      .def("masked_dense", masked_dense, "name"_a, "x"_a, "mask"_a, "activation"_a = "identity",
           "bias"_a = true, "Like dense, with an edge only where mask [outputs, inputs] is not 0.")
      .def("sparse_dense", sparse_dense, "name"_a, "x"_a, "outputs"_a, "targets"_a, "sources"_a,
           "activation"_a = "identity", "bias"_a = true,
           "Like dense, with only these edges. name.weight is a vector, in the same order.")
      .def("conv", conv, "name"_a, "x"_a, "channels"_a, "kernel"_a, "stride"_a = 1, "padding"_a = 0,
           "dilation"_a = 1, "groups"_a = 1, "activation"_a = "identity", "bias"_a = true,
           "Convolves [channels, length] or [channels, height, width].")
      .def("max_pool", pool<layers::max_pool>, "x"_a, "kernel"_a, "stride"_a = nb::none(),
           "padding"_a = 0, "Pools every axis but the first. The stride defaults to the kernel.")
      .def("average_pool", pool<layers::average_pool>, "x"_a, "kernel"_a, "stride"_a = nb::none(),
           "padding"_a = 0, "Like max_pool. Padding is not counted.")
      .def("global_average_pool", layers::global_average_pool, "x"_a, "Returns [channels].")
      .def("layer_norm", layers::layer_norm, "name"_a, "x"_a, "epsilon"_a = 1e-5,
           "Normalizes the last axis. Adds name.weight and name.bias.")
      .def(
          "attention",
          [](TensorBuilder& self, const std::string& name, const Tensor& x, int64_t heads,
             const Tensor* memory, bool causal) {
            return layers::attention(self, name, x, memory != nullptr ? *memory : x,
                                     {heads, causal});
          },
          "name"_a, "x"_a, "heads"_a = 1, "memory"_a = nb::none(), "causal"_a = false,
          "Multi-head attention from x [tokens, width] to memory, by default to itself.")
      .def(
          "encoder",
          [](TensorBuilder& self, const std::string& name, const Tensor& x, int64_t heads,
             int64_t hidden, std::string_view activation, bool norm_first, bool causal) {
            return layers::encoder(
                self, name, x, {{heads, causal}, hidden, make_function(activation), norm_first});
          },
          "name"_a, "x"_a, "heads"_a, "hidden"_a, "activation"_a = "relu", "norm_first"_a = false,
          "causal"_a = false, "A transformer encoder layer on [tokens, width].");
}

}  // namespace

void bind_layers(nb::module_& module) {
  bind_tensor(module);
  Net net(module, "TensorBuilder",
          R"(Builds an Architecture from layers, on the tensors of one row: there is no batch axis.

Layers give their parameters PyTorch's names and shapes, so a ``state_dict`` is a checkpoint.)");
  bind_ends(net);
  bind_operations(net);
  bind_layer_methods(net);
  module.def(
      "mlp",
      [](const Shape& widths, std::string_view activation, std::string_view output_activation) {
        return layers::mlp(widths, make_function(activation), make_function(output_activation));
      },
      "widths"_a, "activation"_a = "relu", "output_activation"_a = "identity",
      "A perceptron. widths runs from the inputs to the outputs; its layers are called 0, 1, ...");
}

}  // namespace dagmill::python
