// Every formula, once, for the CPU and for CUDA. `Real` is a SIMD vector or a scalar.
//
// A back end includes this file in its own namespace, after it has defined DAGMILL_OP and:
//
//   splat<Real>(number), mul_add(a, b, c), clamp(x, low, high)
//   less(a, b), equal(a, b), is_nan(x), select(condition, a, b)
//   abs, sqrt, exp, expm1, log, log1p, tanh, sin, cos, erf, erfc, pow
//
// All are right over the whole range and keep a NaN; expm1 need only take x <= 0, log1p [0, 1],
// and pow may drop a NaN as C's does. A primitive with an activation's name is that activation.
//
// Beside each activation stands its slope at x, where its value is y. At a kink that is 0.

template <typename Real>
DAGMILL_OP Real keep_nan(Real x, Real result) {
  return select(is_nan(x), x, result);
}

template <typename Real>
DAGMILL_OP Real identity(Real x) {
  return x;
}
template <typename Real>
DAGMILL_OP Real identity_slope(Real /*x*/, Real /*y*/) {
  return splat<Real>(1);
}

template <typename Real>
DAGMILL_OP Real relu(Real x) {
  return select(less(x, splat<Real>(0)), splat<Real>(0), x);
}
template <typename Real>
DAGMILL_OP Real relu_slope(Real x, Real /*y*/) {
  return select(less(splat<Real>(0), x), splat<Real>(1), splat<Real>(0));
}

// exp only sees -|x|, so it cannot overflow.
template <typename Real>
DAGMILL_OP Real sigmoid(Real x) {
  const Real decay = exp(splat<Real>(0) - abs(x));
  return select(less(x, splat<Real>(0)), decay, splat<Real>(1)) / (splat<Real>(1) + decay);
}
template <typename Real>
DAGMILL_OP Real sigmoid_slope(Real /*x*/, Real y) {
  return y * (splat<Real>(1) - y);
}

// x times a gate that closes towards -inf, where the product is 0 and not -inf * 0.
template <typename Real>
DAGMILL_OP Real gated(Real x, Real gate) {
  return select(equal(gate, splat<Real>(0)), gate, x * gate);
}

// erfc keeps the digits that 1 + erf loses in the left tail.
template <typename Real>
DAGMILL_OP Real gelu(Real x) {
  return gated(x, splat<Real>(0.5) * erfc(x * splat<Real>(-0.70710678118654752440)));
}
template <typename Real>
DAGMILL_OP Real gelu_slope(Real x, Real /*y*/) {
  const Real density = splat<Real>(0.39894228040143267794) * exp(splat<Real>(-0.5) * x * x);
  return splat<Real>(0.5) * erfc(x * splat<Real>(-0.70710678118654752440)) + gated(x, density);
}

template <typename Real>
DAGMILL_OP Real silu(Real x) {
  return gated(x, sigmoid(x));
}
template <typename Real>
DAGMILL_OP Real silu_slope(Real x, Real /*y*/) {
  const Real gate = sigmoid(x);
  return gate + gated(x, sigmoid_slope(x, gate));
}

template <typename Real>
DAGMILL_OP Real elu(Real x) {
  return select(less(x, splat<Real>(0)), expm1(splat<Real>(0) - abs(x)), x);
}
template <typename Real>
DAGMILL_OP Real elu_slope(Real x, Real y) {
  return select(less(x, splat<Real>(0)), y + splat<Real>(1), splat<Real>(1));
}

template <typename Real>
DAGMILL_OP Real softplus(Real x) {
  return relu(x) + log1p(exp(splat<Real>(0) - abs(x)));
}
template <typename Real>
DAGMILL_OP Real softplus_slope(Real x, Real /*y*/) {
  return sigmoid(x);
}

template <typename Real>
DAGMILL_OP Real step(Real x) {
  return keep_nan(x, select(less(splat<Real>(0), x), splat<Real>(1), splat<Real>(0)));
}
template <typename Real>
DAGMILL_OP Real step_slope(Real /*x*/, Real /*y*/) {
  return splat<Real>(0);
}

template <typename Real>
DAGMILL_OP Real square(Real x) {
  return x * x;
}
template <typename Real>
DAGMILL_OP Real square_slope(Real x, Real /*y*/) {
  return x + x;
}

// The two tests are the only formulas that turn a NaN into a number.
template <typename Real>
DAGMILL_OP Real isnan(Real x) {
  return select(is_nan(x), splat<Real>(1), splat<Real>(0));
}
template <typename Real>
DAGMILL_OP Real isnan_slope(Real /*x*/, Real /*y*/) {
  return splat<Real>(0);
}

template <typename Real>
DAGMILL_OP Real isinf(Real x) {
  return select(equal(abs(x), splat<Real>(INFINITY)), splat<Real>(1), splat<Real>(0));
}
template <typename Real>
DAGMILL_OP Real isinf_slope(Real /*x*/, Real /*y*/) {
  return splat<Real>(0);
}

// The slopes of the primitives.
template <typename Real>
DAGMILL_OP Real tanh_slope(Real /*x*/, Real y) {
  return splat<Real>(1) - y * y;
}
template <typename Real>
DAGMILL_OP Real exp_slope(Real /*x*/, Real y) {
  return y;
}
template <typename Real>
DAGMILL_OP Real log_slope(Real x, Real /*y*/) {
  return splat<Real>(1) / x;
}
template <typename Real>
DAGMILL_OP Real sqrt_slope(Real /*x*/, Real y) {
  return splat<Real>(0.5) / y;
}
template <typename Real>
DAGMILL_OP Real abs_slope(Real x, Real /*y*/) {
  return step(x) - step(splat<Real>(0) - x);
}
template <typename Real>
DAGMILL_OP Real sin_slope(Real x, Real /*y*/) {
  return cos(x);
}
template <typename Real>
DAGMILL_OP Real cos_slope(Real x, Real /*y*/) {
  return splat<Real>(0) - sin(x);
}
template <typename Real>
DAGMILL_OP Real erf_slope(Real x, Real /*y*/) {
  return splat<Real>(1.1283791670955125739) * exp(splat<Real>(0) - x * x);
}

template <Activation kActivation, typename Real>
DAGMILL_OP Real activate(Real x) {
#define DAGMILL_BRANCH(name) \
  if constexpr (kActivation == Activation::name) return name(x);
  DAGMILL_ACTIVATIONS(DAGMILL_BRANCH)
#undef DAGMILL_BRANCH
}

// One link of the chain rule, added to `sum`. A gradient of 0 stays 0 beside any factor, so a
// branch that was not taken has no effect.
template <typename Real>
DAGMILL_OP Real chain(Real gradient, Real factor, Real sum) {
  return select(equal(gradient, splat<Real>(0)), sum, mul_add(gradient, factor, sum));
}

// The gradient for x, from that for y = activate(x).
template <Activation kActivation, typename Real>
DAGMILL_OP Real pull_back(Real gradient, Real x, Real y) {
#define DAGMILL_BRANCH(name)                     \
  if constexpr (kActivation == Activation::name) \
    return chain(gradient, name##_slope(x, y), splat<Real>(0));
  DAGMILL_ACTIVATIONS(DAGMILL_BRANCH)
#undef DAGMILL_BRANCH
}

// The part of the epilogue before the clamp.
template <typename Real>
DAGMILL_OP Real affine(Real x, Real scale, Real shift, Real gain) {
  return gain * mul_add(scale, x, shift);
}

// One step of a reduction, or the whole of an op with two operands.
template <Op kOp, typename Real>
DAGMILL_OP Real binary(Real a, Real b) {
  const Real one = splat<Real>(1);
  const Real zero = splat<Real>(0);
  if constexpr (kOp == Op::product) return a * b;
  if constexpr (kOp == Op::max) return keep_nan(b, select(less(a, b), b, a));
  if constexpr (kOp == Op::min) return keep_nan(b, select(less(b, a), b, a));
  if constexpr (kOp == Op::maxabs) return keep_nan(b, select(less(abs(a), abs(b)), b, a));
  if constexpr (kOp == Op::divide) return a / b;
  if constexpr (kOp == Op::power) return keep_nan(a, keep_nan(b, pow(a, b)));
  if constexpr (kOp == Op::less) return keep_nan(a, keep_nan(b, select(less(a, b), one, zero)));
  if constexpr (kOp == Op::equal) return keep_nan(a, keep_nan(b, select(equal(a, b), one, zero)));
}

// Computes one node of any op but `sum`, for the kCount Reals of rows that the caller holds.
// `load(i, into)` fetches its source i, and `weight(i)` gives that source's weight as a Real.
template <Op kOp, typename Real, int kCount, typename Load, typename Weight>
DAGMILL_OP void combine(std::uint32_t fan_in, Real bias, Load load, Weight weight,
                        Real (&result)[kCount]) {
  Real a[kCount];
  Real b[kCount];
  if constexpr (kOp == Op::dot || kOp == Op::chain) {
    for (int i = 0; i < kCount; ++i) result[i] = bias;
    for (std::uint32_t source = 0; source < fan_in; source += 2) {
      load(source, a);
      load(source + 1, b);
      for (int i = 0; i < kCount; ++i) {
        result[i] = kOp == Op::dot ? mul_add(a[i], b[i], result[i]) : chain(a[i], b[i], result[i]);
      }
    }
  } else if constexpr (kOp == Op::gate) {
    const Real zero = splat<Real>(0);
    load(0, a);
    load(1, b);
    for (int i = 0; i < kCount; ++i) {
      result[i] = select(equal(b[i], weight(0)), zero, select(equal(b[i], weight(1)), zero, a[i]));
    }
  } else if constexpr (kOp == Op::select) {
    load(0, result);
    load(1, a);
    load(2, b);
    for (int i = 0; i < kCount; ++i) {
      result[i] = keep_nan(result[i], select(equal(result[i], splat<Real>(0)), b[i], a[i]));
    }
  } else if constexpr (kOp >= Op::divide) {
    load(0, a);
    load(1, b);
    for (int i = 0; i < kCount; ++i) result[i] = binary<kOp>(a[i], b[i]);
  } else {
    load(0, a);
    for (int i = 0; i < kCount; ++i) result[i] = weight(0) * a[i];
    for (std::uint32_t source = 1; source < fan_in; ++source) {
      load(source, a);
      for (int i = 0; i < kCount; ++i) result[i] = binary<kOp>(result[i], weight(source) * a[i]);
    }
  }
}
