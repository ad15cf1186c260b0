#pragma once

#include <nanobind/stl/map.h>
#include <nanobind/stl/variant.h>

#include "dagmill/builder.hpp"
#include "host/python/binding/binding.hpp"

namespace dagmill::python {

/// A shape, or a bare number for a shape of one axis.
using Extents = std::variant<std::int64_t, Shape>;

inline Shape to_shape(const Extents& extents) {
  const auto* shape = std::get_if<Shape>(&extents);
  return shape != nullptr ? *shape : Shape{std::get<std::int64_t>(extents)};
}

/// `activation(reduce(...))`, from their names. The activation may be an expression in `x`.
Function make_function(std::string_view activation, std::string_view reduce = "sum");

/// Builds from a copy, since Python's builder lives on.
Architecture finish(Builder builder, std::string_view precision, std::optional<Metadata> metadata);

}  // namespace dagmill::python
