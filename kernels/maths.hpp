#pragma once

/// The primitives of formulas.inc, beside `pow`, that generated code calls instead of spelling out.
#define DAGMILL_MATHS_FUNCTIONS(X) \
  X(exp) X(expm1) X(log) X(log1p) X(tanh) X(sin) X(cos) X(erf) X(erfc)
