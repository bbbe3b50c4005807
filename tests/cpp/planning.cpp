// The order of work, and the places of buffers.
#include <boost/test/unit_test.hpp>
#include <numeric>
#include <random>

#include "gnomon/linker/arena.h"
#include "gnomon/linker/schedule.h"

// NOLINTBEGIN(readability-identifier-naming): Boost.Test makes a class of each test's name.
namespace gnomon {
namespace {

using Tasks = std::vector<int>;

BOOST_AUTO_TEST_SUITE(arena)

BOOST_AUTO_TEST_CASE(neighbouring_gaps_join_in_whatever_order_they_open) {
  std::array order{0, 1, 2};
  do {
    ArenaLayout layout;
    const std::array offsets{layout.take(128), layout.take(128), layout.take(128)};
    layout.take(64);
    for (const int i : order) layout.give_back(offsets.at(i), 128);

    BOOST_TEST(layout.take(384) == 0);
    BOOST_TEST(layout.size() == 448);
  } while (std::ranges::next_permutation(order).found);
}

BOOST_AUTO_TEST_CASE(a_gap_at_the_end_grows_to_fit) {
  ArenaLayout layout;
  layout.take(64);
  layout.give_back(layout.take(128), 128);

  BOOST_TEST(layout.take(256) == 64);
  BOOST_TEST(layout.size() == 320);
}

BOOST_AUTO_TEST_CASE(a_chain_of_equal_buffers_needs_room_for_two) {
  ArenaLayout layout;
  int64_t operand = layout.take(1024);
  for (int step = 0; step < 100; ++step) {
    const int64_t result = layout.take(1024);
    layout.give_back(operand, 1024);
    operand = result;
  }
  BOOST_TEST(layout.size() == 2048);
}

BOOST_AUTO_TEST_CASE(live_buffers_are_aligned_and_never_overlap) {
  std::mt19937 random(1);
  ArenaLayout layout;
  std::map<int64_t, int64_t> live;  // From offset to bytes.
  for (int step = 0; step < 5000; ++step) {
    if (random() % 40 < live.size()) {
      const auto chosen = std::next(live.begin(), static_cast<int>(random() % live.size()));
      layout.give_back(chosen->first, chosen->second);
      live.erase(chosen);
      continue;
    }
    const auto bytes = static_cast<int64_t>(random() % 500);
    const int64_t offset = layout.take(bytes);
    BOOST_REQUIRE(offset % 64 == 0 && offset + bytes <= layout.size());
    for (const auto& [other, length] : live)
      BOOST_REQUIRE(other + length <= offset || offset + bytes <= other);
    BOOST_REQUIRE(live.emplace(offset, bytes).second);
  }
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(scheduling)

BOOST_AUTO_TEST_CASE(each_goal_is_finished_before_the_next_is_begun) {
  const Dependencies two_chains{{}, {}, {0}, {1}};
  BOOST_TEST(schedule(two_chains, {2, 3}) == (Tasks{0, 2, 1, 3}));
  BOOST_TEST(schedule(two_chains, {3, 2}) == (Tasks{1, 3, 0, 2}));
}

BOOST_AUTO_TEST_CASE(every_task_comes_once_and_after_its_dependencies) {
  constexpr int count = 300;
  std::mt19937 random(2);
  Tasks hidden_order(count);
  std::iota(hidden_order.begin(), hidden_order.end(), 0);
  std::ranges::shuffle(hidden_order, random);
  Dependencies dependencies(count);
  for (int i = 1; i < count; ++i)
    dependencies[hidden_order[i]] = {hidden_order[random() % i], hidden_order[random() % i]};

  std::vector<bool> done(count);
  for (const int task : schedule(dependencies, {7, 7, 100})) {
    BOOST_REQUIRE(!done[task]);
    for (const int earlier : dependencies[task]) BOOST_REQUIRE(done[earlier]);
    done[task] = true;
  }
  BOOST_TEST(std::ranges::count(done, true) == count);
}

BOOST_AUTO_TEST_CASE(a_task_that_only_links_two_cycles_is_in_neither) {
  const Dependencies dependencies{{1}, {0, 2}, {3}, {4}, {5}, {3}, {0}};
  BOOST_TEST(
      (find_cycles(dependencies) == std::vector{true, true, false, true, true, true, false}));
}

BOOST_AUTO_TEST_CASE(a_diamond_and_a_task_that_names_itself_are_not_cycles) {
  BOOST_TEST((find_cycles({{1, 2}, {3}, {3}, {}, {4}}) == std::vector(5, false)));
}

BOOST_AUTO_TEST_CASE(no_tasks_give_an_empty_schedule) {
  BOOST_TEST(schedule({}, {}).empty());
  BOOST_TEST(find_cycles({}).empty());
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace gnomon
// NOLINTEND(readability-identifier-naming)
