// Boost.Math sees only finite arguments inside the domain, and no parameter so large that its
// series and continued fractions would run for long.
#include "gnomon/graph/scalar/special.h"

#include <algorithm>
#include <array>
#include <boost/math/special_functions/bessel.hpp>
#include <boost/math/special_functions/beta.hpp>
#include <boost/math/special_functions/digamma.hpp>
#include <boost/math/special_functions/erf.hpp>
#include <boost/math/special_functions/gamma.hpp>
#include <boost/math/special_functions/log1p.hpp>
#include <boost/math/special_functions/trigamma.hpp>
#include <cmath>
#include <limits>
#include <numbers>
#include <tuple>

namespace gnomon::special {
namespace {

namespace math = boost::math;
namespace policies = math::policies;
using policies::ignore_error;
using std::numbers::inv_sqrtpi;
using std::numbers::pi;
using std::numbers::sqrt2;

using Policy =
    policies::policy<policies::domain_error<ignore_error>, policies::pole_error<ignore_error>,
                     policies::overflow_error<ignore_error>, policies::rounding_error<ignore_error>,
                     policies::evaluation_error<ignore_error>, policies::promote_double<false>>;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
constexpr double highest_order = 100;

// Beyond these shape parameters, the first correction to the normal limit is all that counts. The
// second is lower because Boost's beta function errs by about a unit for each unit of its
// parameter.
constexpr double nearly_normal_gamma_from = 1e8;
constexpr double nearly_normal_beta_from = 2e5;

// The Bernoulli numbers B2, B4, ...
constexpr std::array bernoulli{1.0 / 6,       -1.0 / 30,      1.0 / 42, -1.0 / 30,
                               5.0 / 66,      -691.0 / 2730,  7.0 / 6,  -3617.0 / 510,
                               43867.0 / 798, -174611.0 / 330};

bool is_whole(double x) { return x == std::floor(x); }
bool is_pole(double x) { return x <= 0 && is_whole(x); }
bool is_order(double n, double most) { return n >= 0 && n <= most && is_whole(n); }
bool is_odd(double n) { return std::fmod(n, 2) != 0; }

// Unlike std::lgamma, it writes no global sign.
double log_gamma(double x) {
  int sign = 0;
  return ::lgamma_r(x, &sign);
}

// log(gamma(x)) less Stirling's formula, for x from 10 up.
double stirling_error(double x) {
  double sum = 0;
  for (size_t j = bernoulli.size(); j > 0; --j) {
    sum = sum / x / x + bernoulli[j - 1] / static_cast<double>(2 * j * (2 * j - 1));
  }
  return sum / x;
}

// log(1 + x) - x, also where rounding has taken x to -1 or below, or it has overflowed.
double log1p_minus(double x) {
  return x <= -1 || x == infinity ? -infinity : math::log1pmx(x, Policy());
}

// The size of polygamma(n, x) for positive x: n! times the sum of (x + k)**-(n + 1) over k >= 0.
double polygamma_size(double n, double x) {
  if (x == infinity) return 0;
  const double s = n + 1;
  double sum = 0;  // In units of x**-s.
  double term = 1;
  double a = x;
  // While a < s the terms fall geometrically, so the limit binds only where x + 1 rounds to x.
  for (int k = 1; k < 200 && a < s + 10 && term > 1e-18; ++k) {
    sum += term;
    a = x + k;
    term = std::pow(x / a, s);
  }
  if (a >= s + 10) {  // The rest, by the Euler-Maclaurin formula.
    double rest = a / n + 0.5;
    double factor = s / a / 2;
    double k = 2;
    for (const double b : bernoulli) {
      rest += b * factor;
      factor *= (s + k - 1) / a * ((s + k) / a) / ((k + 1) * (k + 2));
      k += 2;
    }
    sum += term * rest;
  }
  const double power = std::pow(x, -n);
  if (n <= 170 && std::isnormal(power)) return std::tgamma(s) * power * (sum / x);
  return std::exp(log_gamma(s) - s * std::log(x) + std::log(sum));
}

// The lower tail of a distribution that is nearly normal, by the saddle-point expansion. `score` is
// the standardised distance from the mean, and `at_mean` is the correction's limit where that is 0.
double saddle_point_tail(double log_ratio, double score, double at_mean) {
  const double root = std::copysign(std::sqrt(-2 * log_ratio), score);
  const double correction = std::abs(root) < 1e-4 ? at_mean : 1 / root - 1 / score;
  const double density = std::exp(log_ratio) * inv_sqrtpi / sqrt2;
  return std::max(std::erfc(-root / sqrt2) / 2 + density * correction, 0.0);
}

double incomplete_gamma(double a, double x, bool upper) {
  if (!(a >= 0 && x >= 0) || (a == x && (a == 0 || a == infinity))) return not_a_number;
  if (a == 0 || x == infinity) return upper ? 0 : 1;
  if (x == 0 || a == infinity) return upper ? 1 : 0;
  if (a > nearly_normal_gamma_from) {
    const double scale = (upper ? -1 : 1) / std::sqrt(a);
    return saddle_point_tail(a * log1p_minus((x - a) / a), (x - a) * scale, scale / 3);
  }
  // Boost divides by gamma(a), which overflows here. The upper function is linear in so small an a.
  constexpr double tiny = 1e-300;
  if (a < tiny) return upper ? math::gamma_q(tiny, x, Policy()) * (a / tiny) : 1;
  return upper ? math::gamma_q(a, x, Policy()) : math::gamma_p(a, x, Policy());
}

double nearly_normal_beta(double a, double b, double x) {
  const double mean = 1 / (1 + b / a);
  const double rest = 1 / (1 + a / b);
  const double distance = a < b ? x - mean : rest - (1 - x);
  const double log_ratio = a * log1p_minus(distance / mean) + b * log1p_minus(-distance / rest);
  const double score = distance / mean * std::sqrt(a) / std::sqrt(rest);
  return saddle_point_tail(log_ratio, score, (rest - mean) / (3 * std::sqrt(a * rest)));
}

}  // namespace

double erfcx(double x) {
  if (x < -27) return infinity;
  if (x < 26) {
    const double square = x * x;
    // The exponential would magnify the rounding of the square, so that is put back.
    return std::exp(square) * (std::erfc(x) * (1 + std::fma(x, x, -square)));
  }
  const double step = 0.5 / x / x;
  double series = 1;
  for (int k = 15; k > 0; k -= 2) series = 1 - k * step * series;
  return inv_sqrtpi / x * series;
}

// The derivatives obey f[k + 1] = 2 x f[k] + 2 k f[k - 1]. For large x that cancels when it is run
// upwards, and the ratios f[k] / f[k - 1] are found from above instead.
double erfcx_derivative(double n, double x) {
  if (!is_order(n, highest_order)) return not_a_number;
  const int order = static_cast<int>(n);
  if (x >= 2) {
    double ratio = 0;
    double product = erfcx(x);
    for (int k = 2 * order + 80; k > 0; --k) {
      ratio = k / (ratio / 2 - x);
      if (k <= order) product *= ratio;
    }
    return product;
  }
  double value = erfcx(x);
  double carried = -2 * inv_sqrtpi;
  for (int k = 1; k <= order; ++k) {
    const double next = 2 * x * value + carried;
    carried = 2 * k * value;
    value = next;
  }
  return value;
}

double erfinv(double y) {
  if (std::abs(y) < 1e-9) return y / (2 * inv_sqrtpi);
  if (std::abs(y) < 1) return math::erf_inv(y, Policy());
  return std::abs(y) == 1 ? y * infinity : not_a_number;
}

double gammaln(double x) { return std::isfinite(x) ? log_gamma(x) : x; }

double digamma(double x) {
  if (std::abs(x) < 1e-17) return -1 / x;
  if (is_pole(x)) return not_a_number;
  if (!std::isfinite(x)) return x;
  if (x > 0) return math::digamma(x, Policy());
  // Boost's own reflection takes the distance to the pole from 1 - x, which has been rounded.
  return math::digamma(1 - x, Policy()) - pi / std::tan(pi * (x - std::round(x)));
}

double polygamma(double n, double x) {
  if (!is_order(n, std::numeric_limits<double>::max()) || std::isnan(x)) return not_a_number;
  if (n == 0) return digamma(x);
  if (n == 1 && x > 1e-100 && x < infinity) return math::trigamma(x, Policy());
  const double sign = is_odd(n) ? 1 : -1;
  if (x > 0) return sign * polygamma_size(n, x);
  if (is_pole(x)) return sign * infinity;
  // The sum's terms to the left of 0 are the difference of two sums that start to the right of it.
  const double right = polygamma_size(n, x - std::floor(x));
  return sign * right + polygamma_size(n, std::ceil(x) - x) - polygamma_size(n, 1 - x);
}

double betaln(double a, double b) {
  if (std::isnan(a) || std::isnan(b)) return not_a_number;
  if (a > b) std::swap(a, b);
  if (is_pole(a) || is_pole(b)) {  // A pole of gamma(a + b) may cancel one of the others.
    if (!(is_whole(b) && b > 0 && a + b <= 0 && a > -infinity)) return infinity;
    std::tie(a, b) = std::minmax({1 - a - b, b});
  }
  if (b == infinity) return a == infinity ? not_a_number : std::copysign(infinity, -a);
  if (b < 10 || a + b < 10) return log_gamma(a) + log_gamma(b) - log_gamma(a + b);
  // The large terms of Stirling's formula cancel by hand.
  const double growth = std::log1p(a / b);
  const double rest = stirling_error(b) - stirling_error(a + b) - (b - 0.5) * growth;
  if (a < 10) return log_gamma(a) + (rest + a) - a * (std::log(b) + growth);
  const double constant = std::log(2 * pi / a) / 2;
  return constant + stirling_error(a) + rest - a * std::log1p(b / a);
}

double gammainc(double a, double x) { return incomplete_gamma(a, x, false); }
double gammaincc(double a, double x) { return incomplete_gamma(a, x, true); }

double betainc(double a, double b, double x) {
  if (!(a >= 0 && b >= 0 && x >= 0 && x <= 1)) return not_a_number;
  if (a == b && (a == 0 || a == infinity)) return not_a_number;
  if (x == 0 || x == 1) return x;
  if (a == 0 || b == infinity) return 1;
  if (b == 0 || a == infinity) return 0;
  if (std::min(a, b) > nearly_normal_beta_from) return nearly_normal_beta(a, b, x);
  // With one parameter this large, the distribution is a gamma's to within rounding.
  if (b > 1e18) return gammainc(a, -(b + (a - 1) / 2) * std::log1p(-x));
  if (a > 1e18) return gammaincc(b, -(a + (b - 1) / 2) * std::log(x));
  if (std::max(a, b) < 1e-20) return b / (a + b);  // All the mass is at the two ends.
  // Boost's intermediate results underflow for a smaller b, in which the function is linear.
  constexpr double tiny = 1e-50;
  if (b < tiny) return math::ibeta(a, tiny, x, Policy()) * (b / tiny);
  return math::ibeta(a, b, x, Policy());
}

double bessel_i(double n, double x) {
  if (!is_order(n, highest_order) || std::isnan(x)) return not_a_number;
  const double size = std::abs(x) > 730 ? infinity : math::cyl_bessel_i(n, std::abs(x), Policy());
  return is_odd(n) ? std::copysign(size, x) : size;
}

}  // namespace gnomon::special
