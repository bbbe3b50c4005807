#pragma once

#include <cstddef>
#include <functional>
#include <tuple>

namespace gnomon {

inline size_t mix(size_t seed, size_t value) {
  const size_t product = (seed ^ value) * 0x9e3779b97f4a7c15U;
  return (product ^ (product >> 29U)) + 1;
}

// Hashes whatever has a `hash()` or `fields()` method, is a range, or has a std::hash.
template <class T>
size_t hash_of(const T& value) {
  if constexpr (requires { value.hash(); }) {
    return value.hash();
  } else if constexpr (requires { value.fields(); }) {
    return hash_of(value.fields());
  } else if constexpr (requires { value.begin(); }) {
    size_t seed = 0;
    for (const auto& item : value) seed = mix(seed, hash_of(item));
    return seed;
  } else if constexpr (requires { std::tuple_size<T>::value; }) {
    size_t seed = 0;
    std::apply([&](const auto&... items) { ((seed = mix(seed, hash_of(items))), ...); }, value);
    return seed;
  } else {
    return std::hash<T>{}(value);
  }
}

struct Hash {
  template <class T>
  size_t operator()(const T& value) const {
    return hash_of(value);
  }
};

}  // namespace gnomon
