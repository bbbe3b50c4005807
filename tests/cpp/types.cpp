// Arrays, shapes and promotion. This file also gives the executable its `main`.
#define BOOST_TEST_MODULE gnomon
#include <boost/test/unit_test.hpp>
#include <numeric>
#include <set>

#include "gnomon/types/array.h"
#include "gnomon/types/type.h"

// NOLINTBEGIN(readability-identifier-naming): Boost.Test makes a class of each test's name.
namespace gnomon {
namespace {

using Numbers = std::vector<int32_t>;

// Each element holds its own position in memory.
Array counting(const Dims& shape) {
  Numbers values(element_count(shape));
  std::iota(values.begin(), values.end(), 0);
  return array(values, shape);
}

Numbers elements(const Array& x) { return x.to_vector<int32_t>(); }

// Every order of the axes of a (2, 3, 4) block, each also cut, reversed and repeated.
Arrays many_views() {
  Arrays views;
  Dims order{0, 1, 2};
  do {
    const Array turned = counting({2, 3, 4}).shuffled(order);
    views.push_back(turned);
    for (int axis = 0; axis < 3; ++axis) {
      const int64_t length = turned.extent(axis);
      views.push_back(turned.sliced(axis, length - 1, length, -1));
      views.push_back(turned.sliced(axis, 0, (length + 1) / 2, 2));
      views.push_back(turned.sliced(axis, 1, length - 1));
      views.push_back(turned.sliced(axis, 1, 1).broadcast_to(turned.shape()));
    }
  } while (std::next_permutation(order.begin(), order.end()));
  return views;
}

std::vector<Dims> shapes_of_rank_three(int64_t count) {
  std::vector<Dims> shapes;
  for (int64_t a = 1; a <= count; ++a) {
    for (int64_t b = 1; a * b <= count; ++b) {
      if (count % (a * b) == 0) shapes.push_back({a, b, count / (a * b)});
    }
  }
  return shapes;
}

// Whether the position in memory is an affine function of the three indices.
bool has_strides(const Numbers& at, const Dims& shape) {
  const Dims units{shape[1] * shape[2], shape[2], 1};
  for (int64_t i = 0; i < std::ssize(at); ++i) {
    int64_t expected = at[0];
    for (int axis = 0; axis < 3; ++axis) {
      if (shape[axis] > 1) expected += i / units[axis] % shape[axis] * (at[units[axis]] - at[0]);
    }
    if (at[i] != expected) return false;
  }
  return true;
}

BOOST_AUTO_TEST_SUITE(arrays)

BOOST_AUTO_TEST_CASE(a_transpose_reads_columns_from_the_same_memory) {
  const Array x = counting({2, 3});
  const Array turned = x.shuffled({1, 0});

  BOOST_TEST((turned.shape() == Dims{3, 2}));
  BOOST_TEST(elements(turned) == (Numbers{0, 3, 1, 4, 2, 5}));
  BOOST_TEST(turned.data<int32_t>() == x.data<int32_t>());
  BOOST_TEST(!turned.is_dense());
}

BOOST_AUTO_TEST_CASE(slices_of_slices_compose) {
  const Array odd_descending = counting({10}).sliced(0, 9, 5, -2);

  BOOST_TEST(elements(odd_descending) == (Numbers{9, 7, 5, 3, 1}));
  BOOST_TEST(elements(odd_descending.sliced(0, 3, 2, -2)) == (Numbers{3, 7}));
  BOOST_TEST(elements(odd_descending.sliced(0, 5, 0)).empty());
}

BOOST_AUTO_TEST_CASE(broadcasting_repeats_unit_axes_and_adds_leading_ones) {
  BOOST_TEST(elements(counting({2, 1}).broadcast_to({2, 2, 2})) ==
             (Numbers{0, 0, 1, 1, 0, 0, 1, 1}));
}

BOOST_AUTO_TEST_CASE(reshaping_gives_a_view_exactly_where_strides_can_express_it) {
  for (const Array& view : many_views()) {
    const Numbers positions = elements(view);
    for (const Dims& shape : shapes_of_rank_three(view.size())) {
      BOOST_TEST_CONTEXT(concat(view.shape(), " by ", view.strides(), " as ", shape)) {
        const auto reshaped = view.reshaped(shape);
        BOOST_TEST(reshaped.has_value() == has_strides(positions, shape));
        if (reshaped) BOOST_TEST(elements(*reshaped) == positions);
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(bounds_run_from_the_lowest_element_to_the_highest) {
  for (const Array& view : many_views()) {
    const auto [least, most] = std::ranges::minmax(elements(view));
    const auto [low, high] = view.bounds();
    BOOST_TEST(low - view.buffer()->data() == 4 * least);
    BOOST_TEST(high - view.buffer()->data() == 4 * (most + 1));
  }
}

BOOST_AUTO_TEST_CASE(a_view_overlaps_itself_where_it_repeats_an_element) {
  Arrays views = many_views();
  views.push_back(counting({5}).view({3, 3}, {4, 4}));  // A sliding window.
  for (const Array& view : views) {
    const Numbers positions = elements(view);
    const std::set distinct(positions.begin(), positions.end());
    BOOST_TEST(view.may_overlap_itself() == (distinct.size() < positions.size()));
  }
}

BOOST_AUTO_TEST_CASE(a_view_keeps_lent_memory_until_it_goes) {
  int32_t memory = 0;
  int releases = 0;
  const Lender lender{[](void* keeper) { ++*static_cast<int*>(keeper); },
                      [](void*) { return true; }};
  Array view = Array(std::make_shared<Buffer>(&memory, &lender, &releases), DType::int32, {}, {})
                   .broadcast_to({3});

  BOOST_TEST(releases == 0);
  view = {};
  BOOST_TEST(releases == 1);
}

BOOST_AUTO_TEST_CASE(borrowing_sees_later_writes_and_copying_does_not) {
  Numbers memory{1, 2};
  const Array borrowed = Array::borrow(memory.data(), DType::int32, {2});
  const Array copy = borrowed.copy();
  memory[0] = 7;

  BOOST_TEST(elements(borrowed) == (Numbers{7, 2}));
  BOOST_TEST(elements(copy) == (Numbers{1, 2}));
}

BOOST_AUTO_TEST_CASE(impossible_arrays_are_refused) {
  const Array block = counting({4});
  BOOST_CHECK_THROW(Array::borrow(nullptr, DType::int32, {1}), ValueError);
  BOOST_CHECK_THROW(Array::borrow(block.data() + 1, DType::int32, {1}), ValueError);
  BOOST_CHECK_THROW(Array::empty(DType::int8, {2, -1}), ValueError);
  BOOST_CHECK_THROW(Array::empty(DType::int8, {int64_t{1} << 32, int64_t{1} << 32}), ValueError);
  BOOST_CHECK_THROW(Dims::filled(max_rank + 1, 1), ValueError);
  BOOST_CHECK_THROW(array({1.0, 2.0, 3.0}, {2, 2}), ShapeError);
  BOOST_CHECK_THROW(block.to_vector<float>(), TypeError);
}

BOOST_AUTO_TEST_SUITE_END()

// Whether every value of `from` is a value of `to`.
bool holds(DType to, DType from) {
  const auto limits = [](DType dtype) {
    return visit(dtype, []<class T>(T) {
      return std::pair{std::numeric_limits<T>::digits, std::numeric_limits<T>::is_signed};
    });
  };
  return limits(to).first >= limits(from).first && limits(to).second >= limits(from).second &&
         is_float(to) >= is_float(from);
}

BOOST_AUTO_TEST_SUITE(dtypes)

BOOST_AUTO_TEST_CASE(promotion_gives_the_narrowest_dtype_that_holds_both_or_else_float64) {
  using enum DType;
  const std::array narrowest_first{bool_,  int8,  uint8,  int16,   uint16, int32,
                                   uint32, int64, uint64, float32, float64};
  for (const DType a : narrowest_first) {
    for (const DType b : narrowest_first) {
      const auto* found = std::ranges::find_if(
          narrowest_first, [&](DType each) { return holds(each, a) && holds(each, b); });
      BOOST_TEST_INFO(concat(a, " with ", b));
      BOOST_TEST(promote(a, b) == (found == narrowest_first.end() ? float64 : *found));
    }
  }
}

BOOST_AUTO_TEST_CASE(each_dtype_is_found_again_from_its_name_and_from_its_storage) {
  for (int i = 0; i < dtype_count; ++i) {
    const auto dtype = static_cast<DType>(i);
    BOOST_TEST(parse_dtype(name_of(dtype)) == dtype);
    BOOST_TEST(visit(dtype, []<class T>(T) { return dtype_of<T>; }) == dtype);
  }
  BOOST_CHECK_THROW(parse_dtype("complex64"), TypeError);
}

BOOST_AUTO_TEST_CASE(a_type_admits_shapes_that_match_its_rank_and_known_extents) {
  const Type type{DType::float32, {unknown, 3}};
  BOOST_TEST(type.admits({0, 3}));
  BOOST_TEST(!type.admits({3, 1}));
  BOOST_TEST(!type.admits({3}));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace gnomon
// NOLINTEND(readability-identifier-naming)
