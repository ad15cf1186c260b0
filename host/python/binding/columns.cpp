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
  module.def(
      "align_members",
      [](std::vector<Model> members) {
        return with_notices(
            [&](const auto& notice) { return align_members(std::move(members), notice); });
      },
      "members"_a, WithoutGil());
}

}  // namespace dagmill::python
