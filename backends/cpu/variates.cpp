// The loops have fixed lengths and no branches or calls, so that the compiler vectorises them. They
// use no fused multiply-add and no library routine, so every instruction set gives the same bits.
#include "gnomon/backends/cpu/variates.h"

#include <immintrin.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <numbers>

#include "gnomon/backends/cpu/cpu.h"

namespace gnomon::cpu {
namespace {

template <class T>
constexpr bool is_single = std::is_same_v<T, float>;
template <class T>
using Unsigned = std::conditional_t<is_single<T>, uint32_t, uint64_t>;
template <class T>
constexpr int per_block = is_single<T> ? 4 : 2;

void scalar_words(const Bits& bits, uint64_t first, uint32_t attempt, Words& words) {
  for (int i = 0; i < batch_blocks; ++i) {
    const PhiloxBlock block = bits.block(first + i, attempt);
    for (int k = 0; k < 4; ++k) words[k][i] = block[k];
  }
}

// The compiler does not find the widening multiplication by itself.
// NOLINTBEGIN(portability-simd-intrinsics)
using Lanes [[gnu::vector_size(32)]] = uint32_t;

[[gnu::target("avx2")]] inline void multiply(const Lanes& x, uint32_t by, Lanes& high, Lanes& low) {
  const __m256i factor = _mm256_set1_epi64x(by);
  const __m256i even = _mm256_mul_epu32(__m256i(x), factor);
  const __m256i odd = _mm256_mul_epu32(_mm256_srli_epi64(__m256i(x), 32), factor);
  high = Lanes(_mm256_blend_epi32(_mm256_srli_epi64(even, 32), odd, 0xAA));
  low = Lanes(_mm256_blend_epi32(even, _mm256_slli_epi64(odd, 32), 0xAA));
}
// NOLINTEND(portability-simd-intrinsics)

// `first` is a multiple of the batch's length, so nothing carries into its high word.
[[gnu::target("avx2")]] void vector_words(const Bits& bits, uint64_t first, uint32_t attempt,
                                          Words& words) {
  struct Blocks {
    Lanes a, b, c, d;
  };
  std::array<Blocks, batch_blocks / 8> groups;
  Lanes index = Lanes{0, 1, 2, 3, 4, 5, 6, 7} + low_word(first);
#pragma GCC unroll 4
  for (Blocks& x : groups) {
    x = {index, Lanes{} + high_word(first), Lanes{} + attempt, Lanes{} + bits.salt};
    index += 8;
  }
  PhiloxKey key = bits.key;
  for (int round = 0; round < philox_rounds; ++round) {
#pragma GCC unroll 4
    for (Blocks& x : groups) {
      Blocks y{};
      multiply(x.c, philox_multipliers[1], y.a, y.b);
      multiply(x.a, philox_multipliers[0], y.c, y.d);
      x = {y.a ^ x.b ^ key[0], y.b, y.c ^ x.d ^ key[1], y.d};
    }
    key = {key[0] + philox_increments[0], key[1] + philox_increments[1]};
  }
#pragma GCC unroll 4
  for (size_t g = 0; g < groups.size(); ++g) {
    std::memcpy(&words[0][8 * g], &groups[g].a, sizeof(Lanes));
    std::memcpy(&words[1][8 * g], &groups[g].b, sizeof(Lanes));
    std::memcpy(&words[2][8 * g], &groups[g].c, sizeof(Lanes));
    std::memcpy(&words[3][8 * g], &groups[g].d, sizeof(Lanes));
  }
}

// The sum of x**k * term(k), for k below `Terms`.
template <int Terms, class T, class Term>
T series(T x, Term /*term*/) {
  constexpr auto coefficients = [] {
    std::array<T, Terms> all{};
    for (int k = 0; k < Terms; ++k) all[k] = static_cast<T>(Term{}(k));
    return all;
  }();
  T total = coefficients[Terms - 1];
#pragma GCC unroll 16
  for (int k = Terms - 2; k >= 0; --k) total = total * x + coefficients[k];
  return total;
}

// The coefficient of x**n in the series of the sine or the cosine, whichever has one.
constexpr double circular_term(int n) {
  double term = n % 4 < 2 ? 1 : -1;
  for (int i = 2; i <= n; ++i) term /= i;
  return term;
}

// -log(x) for a normal x in (0, 1], within a few units in the last place.
template <class T>
T minus_log(T x) {
  using U = Unsigned<T>;
  constexpr unsigned mantissa = std::numeric_limits<T>::digits - 1;
  constexpr U unit = U{1} << mantissa;
  constexpr U one = std::bit_cast<U>(T{1});
  constexpr U root_half = std::bit_cast<U>(std::numbers::sqrt2_v<T> / 2);
  // x = m * 2**-k, with m between sqrt(1/2) and sqrt(2).
  const U moved = std::bit_cast<U>(x) + (one - root_half);
  const T m = std::bit_cast<T>((moved & (unit - 1)) + root_half);
  const T k = T{unit + (one >> mantissa)} -
              std::bit_cast<T>(std::bit_cast<U>(T{unit}) | (moved >> mantissa));
  const T s = (m - 1) / (m + 1);
  const T ratio = series<(is_single<T> ? 5 : 10)>(s * s, [](int n) { return 2.0 / (2 * n + 1); });
  return k * std::numbers::ln2_v<T> - s * ratio;
}

// The transform of Box and Muller. `along` is a place on the quarter circle around the positive x
// axis, and the two low bits of `turn` reflect it into any of the four quarters.
template <class T>
void to_normals(T positive, T along, Unsigned<T> turn, T* out) {
  using U = Unsigned<T>;
  const T radius = std::sqrt(2 * minus_log(positive));
  const T angle = (along - T{0.5}) * (std::numbers::pi_v<T> / 2);
  constexpr int terms = is_single<T> ? 5 : 9;
  const T cosine = series<terms>(angle * angle, [](int k) { return circular_term(2 * k); });
  const T sinc = series<terms>(angle * angle, [](int k) { return circular_term(2 * k + 1); });
  const U x = std::bit_cast<U>(radius * cosine) ^ (turn << (8 * sizeof(U) - 1));
  const U y = std::bit_cast<U>(radius * (sinc * angle));
  const U swap = (x ^ y) & (U{0} - ((turn >> 1U) & 1U));
  out[0] = std::bit_cast<T>(x ^ swap);
  out[1] = std::bit_cast<T>(y ^ swap);
}

float unit_float(uint32_t word) {
  return static_cast<float>(static_cast<int32_t>(word >> 8U)) * 0x1p-24F;
}

// In (0, 1]. It keeps 31 bits near 0, where the tail of a distribution comes from.
float positive_float(uint32_t word) {
  return (static_cast<float>(static_cast<int32_t>(word >> 1U)) + 0.5F) * 0x1p-31F;
}

template <Distribution D>
void transform(uint32_t a, uint32_t b, uint32_t c, uint32_t d, float* out) {
  if constexpr (D == Distribution::normal) {
    to_normals(positive_float(a), unit_float(b), b, out);
    to_normals(positive_float(c), unit_float(d), d, out + 2);
  } else {
    const auto variate = [](uint32_t word) {
      return D == Distribution::uniform ? unit_float(word) : minus_log(positive_float(word));
    };
    out[0] = variate(a);
    out[1] = variate(b);
    out[2] = variate(c);
    out[3] = variate(d);
  }
}

template <Distribution D>
void transform(uint32_t a, uint32_t b, uint32_t c, uint32_t d, double* out) {
  if constexpr (D == Distribution::normal) {
    to_normals(1 - unit_double(a, b), unit_double(c, d), d, out);
  } else {
    const auto variate = [](double u) { return D == Distribution::uniform ? u : minus_log(1 - u); };
    out[0] = variate(unit_double(a, b));
    out[1] = variate(unit_double(c, d));
  }
}

template <Distribution D, class T, auto MakeWords>
void fill_batches(const Bits& bits, T* out, int64_t start, int64_t count) {
  constexpr int64_t length = int64_t{batch_blocks} * per_block<T>;
  Words words;
  std::array<T, length> last;
  for (int64_t at = start; at < start + count; at += length) {
    const int64_t left = start + count - at;
    T* const to = left < length ? last.data() : out + at;
    MakeWords(bits, at / per_block<T>, 0, words);
    for (int64_t i = 0; i < batch_blocks; ++i) {
      transform<D>(words[0][i], words[1][i], words[2][i], words[3][i], to + i * per_block<T>);
    }
    if (left < length) std::copy_n(last.begin(), left, out + at);
  }
}

template <Distribution D, class T>
[[gnu::target("avx2"), gnu::flatten]] void fill_avx2(const Bits& bits, T* out, int64_t start,
                                                     int64_t count) {
  fill_batches<D, T, vector_words>(bits, out, start, count);
}

template <Distribution D, class T>
[[gnu::flatten]] void fill_any(const Bits& bits, T* out, int64_t start, int64_t count) {
  if (isa() == Isa::baseline) return fill_batches<D, T, scalar_words>(bits, out, start, count);
  fill_avx2<D>(bits, out, start, count);
}

}  // namespace

void fill_words(const Bits& bits, uint64_t first, uint32_t attempt, Words& words) {
  (isa() == Isa::baseline ? scalar_words : vector_words)(bits, first, attempt, words);
}

template <class T>
void fill_standard(Distribution distribution, const Bits& bits, T* out, int64_t start,
                   int64_t count) {
  using enum Distribution;
  if (distribution == uniform) return fill_any<uniform>(bits, out, start, count);
  if (distribution == normal) return fill_any<normal>(bits, out, start, count);
  fill_any<exponential>(bits, out, start, count);
}

template void fill_standard(Distribution, const Bits&, float*, int64_t, int64_t);
template void fill_standard(Distribution, const Bits&, double*, int64_t, int64_t);

std::array<double, 2> normal_pair(const PhiloxBlock& block) {
  std::array<double, 2> pair{};
  transform<Distribution::normal>(block[0], block[1], block[2], block[3], pair.data());
  return pair;
}

}  // namespace gnomon::cpu
