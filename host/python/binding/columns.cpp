// The names of columns, and their matching.

#include "dagmill/population.hpp"
#include "dagmill/rows.hpp"
#include "host/python/binding/binding.hpp"

namespace dagmill::python {

void bind_columns(nb::module_& module) {
  using Names = std::vector<std::string>;
  nb::class_<RowSchema>(module, "RowSchema")
      .def(
          "__init__",
          [](RowSchema* self, Names names) {
            new (self) RowSchema{names.size(), std::move(names)};
          },
          "names"_a)
      .def_ro("names", &RowSchema::names)
      .def(
          "match",
          [](const RowSchema& self, const Names& labels) { return match_columns(self, labels); },
          "labels"_a);
  module.def("input_schema", input_schema, "architecture"_a);
  module.def("output_schema", output_schema, "architecture"_a);
  module.def("class_schema", class_schema, "architecture"_a);
  module.def(
      "check_integer_inputs",
      [](const Architecture& architecture, const Vector<double>& values, std::size_t columns,
         std::string_view precision, std::size_t first_row, std::size_t first_column) {
        check_integer_inputs(architecture, {values.data(), values.size() / columns, columns},
                             parse_precision(precision), first_row, first_column);
      },
      "architecture"_a, "values"_a, "columns"_a, "precision"_a, "first_row"_a, "first_column"_a);
  module.def(
      "align_members",
      [](std::vector<Model> members) {
        return with_notices(
            [&](const auto& notice) { return align_members(std::move(members), notice); });
      },
      "members"_a, WithoutGil());
}

}  // namespace dagmill::python
