// Fits amplitude * exp(-rate * t) to samples of 3 * exp(-t / 2), by gradient descent.
#include <gnomon/gnomon.h>

#include <cmath>
#include <iostream>
#include <vector>

int main() {
  using namespace gnomon;

  const Var t = input("t", vector_of(DType::float64));
  const Var y = input("y", vector_of(DType::float64));
  const Shared amplitude = shared(scalar_array(1.0), "amplitude");
  const Shared rate = shared(scalar_array(1.0), "rate");

  const Var loss = mean(square(amplitude * exp(-rate * t) - y));
  const Vars slopes = grad(loss, Vars{amplitude, rate});
  const Function train = function(
      {t, y}, {loss},
      {.updates = {{amplitude, amplitude - 0.1 * slopes[0]}, {rate, rate - 0.1 * slopes[1]}}});

  constexpr int count = 50;
  std::vector<double> times;
  std::vector<double> heights;
  for (int i = 0; i < count; ++i) {
    times.push_back(0.1 * i);
    heights.push_back(3 * std::exp(-times.back() / 2));
  }
  const Arrays data{array(times, {count}), array(heights, {count})};
  for (int step = 0; step < 2000; ++step) train(data);

  std::cout << "amplitude " << amplitude.get_value().item<double>() << '\n'
            << "rate " << rate.get_value().item<double>() << '\n';
}
