// The primitives of kernels/formulas.inc on Highway's vectors. Highway's maths is silently wrong
// outside its stated ranges, so each function is fenced in here. A lane never affects another.

template <typename Real>
using LaneOf = hn::TFromV<Real>;

template <typename Real>
DAGMILL_OP Real splat(double number) {
  return hn::Set(hn::DFromV<Real>(), static_cast<LaneOf<Real>>(number));
}
template <typename Real>
DAGMILL_OP Real mul_add(Real a, Real b, Real c) {
  return hn::MulAdd(a, b, c);
}
template <typename Real>
DAGMILL_OP auto less(Real a, Real b) {
  return hn::Lt(a, b);
}
template <typename Real>
DAGMILL_OP auto equal(Real a, Real b) {
  return hn::Eq(a, b);
}
template <typename Real>
DAGMILL_OP auto is_nan(Real x) {
  return hn::IsNaN(x);
}
template <typename Mask, typename Real>
DAGMILL_OP Real select(Mask condition, Real a, Real b) {
  return hn::IfThenElse(condition, a, b);
}
template <typename Real>
DAGMILL_OP Real abs(Real x) {
  return hn::Abs(x);
}
template <typename Real>
DAGMILL_OP Real sqrt(Real x) {
  return hn::Sqrt(x);
}

template <typename Real>
DAGMILL_OP Real clamp(Real x, Real low, Real high) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  return hn::Min(high, hn::Max(low, x));  // Given a NaN, x86 returns the second operand.
#else
  return select(less(x, low), low, select(less(high, x), high, x));
#endif
}

// Applies a function of the standard library to each lane.
template <typename Real, typename Function>
HWY_NOINLINE Real by_lane(Function function, Real a, Real b) {
  constexpr hn::DFromV<Real> kTag;
  HWY_ALIGN LaneOf<Real> first[hn::MaxLanes(kTag)];
  HWY_ALIGN LaneOf<Real> second[hn::MaxLanes(kTag)];
  hn::Store(a, kTag, first);
  hn::Store(b, kTag, second);
  for (std::size_t lane = 0; lane < hn::MaxLanes(kTag); ++lane) {
    first[lane] = function(first[lane], second[lane]);
  }
  return hn::Load(kTag, first);
}

template <typename Real>
DAGMILL_OP Real pow(Real a, Real b) {
  return by_lane([](auto base, auto exponent) { return std::pow(base, exponent); }, a, b);
}

// x within the bounds, and the lower one for a NaN, so that Highway may convert it to an integer.
template <typename Real>
DAGMILL_OP Real fenced(Real x, double low, double high) {
  const Real floored = select(less(splat<Real>(low), x), x, splat<Real>(low));
  return hn::Min(floored, splat<Real>(high));
}

// Just past the bounds, Highway's own scaling underflows to 0 and overflows to infinity.
template <typename Real>
DAGMILL_OP Real exp(Real x) {
  constexpr bool kSingle = sizeof(LaneOf<Real>) == 4;
  return select(is_nan(x), x,
                hn::Exp(hn::DFromV<Real>(), fenced(x, kSingle ? -105 : -1001, kSingle ? 89 : 710)));
}

template <typename Real>
DAGMILL_OP Real expm1(Real x) {
  return select(is_nan(x), x, hn::Expm1(hn::DFromV<Real>(), fenced(x, -40, 0)));
}

template <typename Real>
DAGMILL_OP Real tanh(Real x) {
  return select(is_nan(x), x, hn::Tanh(hn::DFromV<Real>(), fenced(x, -19, 19)));
}

template <typename Real>
DAGMILL_OP Real log(Real x) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Real of_positive =
      select(less(x, splat<Real>(kInfinity)), hn::Log(hn::DFromV<Real>(), x), x);
  const Real of_rest = select(equal(x, splat<Real>(0)), splat<Real>(-kInfinity), splat<Real>(NAN));
  return select(less(splat<Real>(0), x), of_positive, of_rest);
}

template <typename Real>
DAGMILL_OP Real log1p(Real x) {
  return select(is_nan(x), x, hn::Log1p(hn::DFromV<Real>(), x));
}

// Highway reduces arguments up to 39,000; the standard library takes the lanes past that.
template <bool kSine, typename Real>
DAGMILL_OP Real sinusoid(Real x) {
  constexpr hn::DFromV<Real> kTag;
  const auto in_range = less(abs(x), splat<Real>(39000));
  const Real tame = hn::IfThenElseZero(in_range, x);
  const Real fast = kSine ? hn::Sin(kTag, tame) : hn::Cos(kTag, tame);
  if (HWY_LIKELY(hn::AllTrue(kTag, in_range))) return fast;
  return select(
      in_range, fast,
      by_lane([](auto angle, auto) { return kSine ? std::sin(angle) : std::cos(angle); }, x, x));
}
template <typename Real>
DAGMILL_OP Real sin(Real x) {
  return sinusoid<true>(x);
}
template <typename Real>
DAGMILL_OP Real cos(Real x) {
  return sinusoid<false>(x);
}

// The highest power first.
template <typename Real, std::size_t kCount>
DAGMILL_OP Real polynomial(Real x, const std::array<double, kCount>& coefficients) {
  Real result = splat<Real>(coefficients[0]);
  HWY_UNROLL(32)
  for (std::size_t i = 1; i < kCount; ++i) {
    result = mul_add(result, x, splat<Real>(coefficients[i]));
  }
  return result;
}

// For z >= 0, erfc(z) = exp(-z²) t P(2t - 1) with t = 2 / (2 + z). P is a Chebyshev fit (mpmath's
// chebyfit) as far as erfc underflows, z = 11 and z = 28, within 2e-8 and 8e-17.
template <typename Real>
DAGMILL_OP Real erfc(Real x) {
  static constexpr std::array kSingle = {
      3.169831737e-05,  -2.732008265e-04, 3.528866477e-04, 1.531915341e-03, -3.213326507e-03,
      -1.075527659e-02, 1.821724030e-02,  1.397362071e-01, 3.435804994e-01, 5.107913492e-01};
  static constexpr std::array kDouble = {
      2.5622823612637787e-09,  5.505489367975863e-10,  -3.438592123629807e-08,
      4.1903831410347896e-08,  1.1846354219468901e-07, -3.2544219639707915e-07,
      4.814048698703762e-08,   1.0239277680954725e-06, -1.856041866816803e-06,
      -5.712491187753109e-07,  8.075862216746727e-06,  -1.084616324373925e-05,
      -1.7079007079715226e-05, 7.223512036197839e-05,  -1.7184848884460412e-05,
      -0.0003315367396646785,  0.00041864792956470653, 0.001545306030257146,
      -0.003239592527231396,   -0.010755330944840564,  0.01822111575323861,
      0.13973604627803007,     0.3435803422069071,     0.5107913526210115};
  const Real two = splat<Real>(2);
  const Real t = two / (two + abs(x));
  const Real u = mul_add(two, t, splat<Real>(-1));
  const Real fit = sizeof(LaneOf<Real>) == 4 ? polynomial(u, kSingle) : polynomial(u, kDouble);
  const Real tail = exp(hn::Neg(x * x)) * (t * fit);
  return select(less(x, splat<Real>(0)), two - tail, tail);
}

// Near zero 1 - erfc cancels, so there it is the Taylor series: 2/√π Σ (-1)ⁿ x²ⁿ⁺¹ / (n! (2n + 1)).
template <typename Real>
DAGMILL_OP Real erf(Real x) {
  static constexpr auto kSeries = [] {
    std::array<double, sizeof(LaneOf<Real>) == 4 ? 6 : 12> series{};
    double term = 2 * std::numbers::inv_sqrtpi;
    for (std::size_t n = 0; n < series.size(); ++n) {
      series[series.size() - 1 - n] = term / static_cast<double>(2 * n + 1);
      term /= -static_cast<double>(n + 1);
    }
    return series;
  }();
  const Real far = hn::CopySign(splat<Real>(1) - erfc(abs(x)), x);
  return select(less(abs(x), splat<Real>(0.5)), x * polynomial(x * x, kSeries), far);
}
