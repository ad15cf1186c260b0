#pragma once

#include "dagmill/matrix.hpp"
#include "dagmill/model.hpp"

namespace dagmill {

/// Evaluates the definition, node by node on one thread, with the standard library's maths and in
/// the precision of the rows. It shares no pass with the compiler, which it is there to check.
/// Rows lie on the host. Throws InputError if a shape does not fit the model.
void evaluate_reference(const Model& model, MatrixView<const double> inputs,
                        MatrixView<double> outputs);
void evaluate_reference(const Model& model, MatrixView<const float> inputs,
                        MatrixView<float> outputs);

}  // namespace dagmill
