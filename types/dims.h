// Shapes, strides and lists of axes.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>

namespace gnomon {

inline constexpr int max_rank = 16;
inline constexpr int64_t max_elements = int64_t{1} << 40;

// At most `max_rank` integers, held without allocation.
class Dims {
 public:
  Dims() {}  // NOLINT(modernize-use-equals-default): `Dims{}` must not pay for zeroing the items.
  Dims(std::initializer_list<int64_t> items) : Dims(items.begin(), items.end()) {}

  template <class Iterator>
  Dims(Iterator first, Iterator last) {
    for (; first != last; ++first) push_back(*first);
  }

  static Dims filled(int count, int64_t value);
  static Dims range(int first, int last);

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int64_t* begin() { return items_.data(); }
  int64_t* end() { return begin() + size_; }
  const int64_t* begin() const { return items_.data(); }
  const int64_t* end() const { return begin() + size_; }
  int64_t& operator[](int64_t i) { return items_[i]; }
  int64_t operator[](int64_t i) const { return items_[i]; }
  int64_t back() const { return items_[size_ - 1]; }

  void push_back(int64_t item) {
    if (size_ == max_rank) refuse_rank();
    items_[size_++] = item;
  }

  bool contains(int64_t item) const { return std::find(begin(), end(), item) != end(); }
  Dims first(int count) const { return {begin(), begin() + count}; }
  Dims from(int position) const { return {begin() + position, end()}; }
  Dims without(const Dims& positions) const;

  friend Dims operator+(Dims a, const Dims& b) {
    for (const int64_t item : b) a.push_back(item);
    return a;
  }

  friend bool operator==(const Dims& a, const Dims& b) {
    if (a.size_ != b.size_) return false;
    for (int i = 0; i < a.size_; ++i) {
      if (a[i] != b[i]) return false;
    }
    return true;
  }

 private:
  [[noreturn]] static void refuse_rank();

  int size_ = 0;
  std::array<int64_t, max_rank> items_;
};

// Prints as a Python tuple.
std::ostream& operator<<(std::ostream& out, const Dims& dims);

// The number of elements. Refuses negative extents, and more than `max_elements`.
int64_t element_count(const Dims& shape);

// Counts a negative axis from the end, and refuses one out of range.
int normalise_axis(int64_t axis, int rank);

// The same for several axes, which come back sorted and must differ.
Dims normalise_axes(const Dims& axes, int rank);

}  // namespace gnomon
