// The locks on shared variables. Only the main thread makes assertions, as Boost.Test requires.
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <boost/test/unit_test.hpp>
#include <thread>

#include "gnomon/shared/storage.h"

// NOLINTBEGIN(readability-identifier-naming): Boost.Test makes a class of each test's name.
namespace gnomon {
namespace {

struct WouldWait {};

// Gives up where it would have to wait, so that a broken lock fails a test and does not hang it.
struct Impatient final : Caller {
  void will_block() override { throw WouldWait(); }
};

struct Fixture {
  bool another_thread_can(const Claim& claim) {
    bool succeeded = false;
    std::thread([&] { succeeded = can(claim); }).join();
    return succeeded;
  }

  bool can(const Claim& claim) {
    try {
      const Locks locks({&claim, 1}, caller);
      return true;
    } catch (const WouldWait&) {
      return false;
    }
  }

  Storage storage{scalar_array<int64_t>(0)};
  const Claim read{&storage, false};
  const Claim write{&storage, true};
  Impatient caller;
};

BOOST_FIXTURE_TEST_SUITE(locking, Fixture)

BOOST_AUTO_TEST_CASE(readers_share_a_lock_and_keep_a_writer_out) {
  const Locks held({&read, 1}, caller);
  BOOST_TEST(another_thread_can(read));
  BOOST_TEST(!another_thread_can(write));
}

BOOST_AUTO_TEST_CASE(a_writer_keeps_everyone_out_until_it_is_done) {
  {
    const Locks held({&write, 1}, caller);
    BOOST_TEST(!another_thread_can(read));
    BOOST_TEST(!another_thread_can(write));
  }
  BOOST_TEST(another_thread_can(write));
}

BOOST_AUTO_TEST_CASE(a_writer_may_enter_again_and_still_holds_the_lock_afterwards) {
  const Locks held({&write, 1}, caller);
  {
    const Locks inner({&read, 1}, caller);
    BOOST_TEST(can(write));
  }
  BOOST_TEST(!another_thread_can(read));
}

BOOST_AUTO_TEST_CASE(a_reader_that_asks_to_write_is_refused_and_leaves_no_lock_behind) {
  {
    const Locks held({&read, 1}, caller);
    BOOST_CHECK_THROW(can(write), ValueError);
  }
  BOOST_TEST(another_thread_can(write));
}

BOOST_AUTO_TEST_CASE(a_waiting_writer_goes_before_new_readers_but_not_before_re_entry) {
  struct Announcing final : Caller {
    void will_block() override {
      waits = true;
      waits.notify_all();
    }
    std::atomic<bool> waits = false;
  } patient;
  std::jthread writer;
  const Locks held({&read, 1}, caller);
  writer = std::jthread([&] {
    const Locks locks({&write, 1}, patient);
    patient.will_block();  // Ends the wait below even if the lock let it straight in.
  });
  patient.waits.wait(false);

  BOOST_TEST(!another_thread_can(read));
  BOOST_TEST(can(read));
}

BOOST_AUTO_TEST_CASE(threads_lose_no_write_and_see_none_half_done) {
  constexpr int rounds = 2000;
  Storage other(scalar_array<int64_t>(0));
  int64_t& first = *storage.value.data<int64_t>();
  int64_t& second = *other.value.data<int64_t>();
  std::atomic<int> torn = 0;
  const auto work = [&](bool writes) {
    Caller patient;
    const std::array claims{Claim{&storage, writes}, Claim{&other, writes}};
    for (int i = 0; i < rounds; ++i) {
      const Locks locks(claims, patient);
      if (first != second) ++torn;
      if (!writes) continue;
      ++first;
      if (i % 64 == 0) std::this_thread::yield();
      ++second;
    }
  };
  std::vector<std::jthread> threads;
  for (const bool writes : {true, false, true, false, true}) threads.emplace_back(work, writes);
  threads.clear();

  BOOST_TEST(torn.load() == 0);
  BOOST_TEST(first == 3 * rounds);
  BOOST_TEST(second == 3 * rounds);
}

BOOST_AUTO_TEST_CASE(the_child_of_a_fork_finds_free_what_another_thread_held) {
  const Locks held({&write, 1}, caller);
  int status = -1;
  std::thread([&] {
    const pid_t child = fork();
    if (child == 0) _exit(can(write) ? 0 : 1);
    if (child > 0) waitpid(child, &status, 0);
  }).join();

  BOOST_TEST(status == 0);
  BOOST_TEST(!another_thread_can(write));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace gnomon
// NOLINTEND(readability-identifier-naming)
