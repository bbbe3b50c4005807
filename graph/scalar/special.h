// Special functions of doubles, with SciPy's values at poles and outside the domain. Each takes
// bounded time for any argument, throws nothing and is safe to call from several threads.
#pragma once

namespace gnomon::special {

double erfcx(double x);
double erfinv(double y);
double gammaln(double x);
double digamma(double x);
double betaln(double a, double b);

// Regularised, so that they lie in [0, 1].
double gammainc(double a, double x);
double gammaincc(double a, double x);
double betainc(double a, double b, double x);

// The order `n` is a whole number: any for `polygamma`, and up to 100 for the others.
double polygamma(double n, double x);
double erfcx_derivative(double n, double x);
double bessel_i(double n, double x);

}  // namespace gnomon::special
