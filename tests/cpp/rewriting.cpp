// The rewrite driver, and graphs too deep or too tangled for a naive walk.
#include <pthread.h>

#include <boost/test/unit_test.hpp>
#include <future>

#include "gnomon/gnomon.h"
#include "gnomon/rewrites/driver.h"

// NOLINTBEGIN(readability-identifier-naming): Boost.Test makes a class of each test's name.
namespace gnomon {
namespace {

struct Fixture {
  Var rewrite(const Var& root) {
    Pass pass{.rules = {}, .device = &cpu::device(), .merges = true};
    for (const Rule& rule : rules) {
      if (rule.rewrite) pass.rules.push_back(&rule);
    }
    report = {};
    return WorkGraph(std::move(pass), report).rewrite({root})[0];
  }

  std::string failure_of(const Var& root) {
    try {
      rewrite(root);
    } catch (const InternalError& error) {
      return error.what();
    }
    return "no error";
  }

  void add(std::string name, const Var& pattern, const Var& replacement) {
    RuleSet(rules, Phase::canonicalise).add(std::move(name), pattern, replacement, Effect::exact);
  }

  const Wildcard w{"w"};
  const Var x = input("x", vector_of(DType::float64));
  const Var y = input("y", vector_of(DType::float64));
  std::deque<Rule> rules;
  Report report;
};

BOOST_FIXTURE_TEST_SUITE(driver, Fixture)

BOOST_AUTO_TEST_CASE(what_one_rule_builds_is_open_to_the_others) {
  add("square_of_root", square(sqrt(w)), w);
  add("times_itself", w * w, square(w));
  const Var root = sqrt(x) * sqrt(x);

  BOOST_TEST((rewrite(root) == x));
  BOOST_TEST(report.counts().at("times_itself") == 1);
  BOOST_TEST(report.counts().at("square_of_root") == 1);
  BOOST_TEST((root.operand(0) != root.operand(1)), "the user's graph stays unmerged");
}

BOOST_AUTO_TEST_CASE(a_repeated_wildcard_matches_only_one_variable) {
  add("times_itself", w * w, square(w));
  const Var root = x * y;
  BOOST_TEST((rewrite(root) == root));
}

BOOST_AUTO_TEST_CASE(only_a_commutative_function_matches_in_either_order) {
  add("times_one", w * 1, w);
  add("over_one", w / 1, w);
  BOOST_TEST((rewrite(1 * x) == x));
  BOOST_TEST(is_call(rewrite(1 / x), "divide"));
}

BOOST_AUTO_TEST_CASE(a_constant_matches_only_itself) {
  add("minus_zero", w - 0, w);
  BOOST_TEST((rewrite(x - 0.0) == x));
  BOOST_TEST((rewrite(x - -0.0) != x));
  BOOST_TEST((rewrite(x - 1e-300) != x));
}

BOOST_AUTO_TEST_CASE(a_rule_that_would_change_the_dtype_is_declined) {
  add("drop_comparison", w > 0, w);
  BOOST_TEST(rewrite(x > 0).dtype() == DType::bool_);
  BOOST_TEST(!report.fired("drop_comparison"));
}

BOOST_AUTO_TEST_CASE(a_cycle_is_an_error_that_names_its_rules_and_no_other) {
  add("there", sin(w), cos(w));
  add("back", cos(w), sin(w));
  add("negate_twice", -(-w), w);
  BOOST_TEST(failure_of(sin(-(-x))) == "these rewrite rules do not come to an end: back, there");
}

BOOST_AUTO_TEST_CASE(a_rule_that_grows_the_graph_for_ever_is_an_error_that_names_it) {
  add("grow", sin(w), sin(w + 1));
  BOOST_TEST(failure_of(sin(x)) == "these rewrite rules do not come to an end: grow");
}

BOOST_AUTO_TEST_CASE(a_second_pass_finds_nothing_to_do) {
  for (const Rule& rule : all_rules()) {
    if (rule.phase <= Phase::specialise) rules.push_back(rule);
  }
  const Var cost = sum(log(1 - sigmoid(x * 1)) + power(y / 4, 3) - -log(1 + exp(x))) +
                   log(sum(exp(y))) / dim(x + y, 0);
  for (const Var& root : {cost, grad(cost, x), grad(cost, y)}) {
    const Var once = rewrite(root);
    BOOST_TEST(!report.counts().empty());
    BOOST_TEST((rewrite(once) == once));
    BOOST_TEST(report.counts().empty());
  }
}

BOOST_AUTO_TEST_SUITE_END()

// With 256 KB, a walk that recursed over `depth` nodes would overflow however small its frames.
constexpr int depth = 20'000;

template <class Work>
auto on_a_small_stack(Work work) {
  std::packaged_task<decltype(work())()> task(work);
  const auto start = [](void* pending) -> void* {
    (*static_cast<decltype(task)*>(pending))();
    return nullptr;
  };
  auto result = task.get_future();
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 256 << 10);
  pthread_t thread{};
  BOOST_REQUIRE(pthread_create(&thread, &attributes, start, &task) == 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
  return result.get();
}

BOOST_AUTO_TEST_SUITE(large_graphs)

BOOST_AUTO_TEST_CASE(a_deep_graph_is_freed_down_to_its_leaf) {
  BOOST_TEST(on_a_small_stack([] {
    Var y = input("x", scalar_of(DType::float64));
    const std::weak_ptr<const Node> leaf = y.node();
    for (int i = 0; i < depth; ++i) y = y + y;
    y = {};
    return leaf.expired();
  }));
}

BOOST_AUTO_TEST_CASE(a_deep_graph_is_differentiated_compiled_and_run) {
  const Arrays out = on_a_small_stack([] {
    const Var x = input("x", scalar_of(DType::float64));
    Var y = x;
    for (int i = 1; i < depth; ++i) y = y + x;
    return function({x}, {y, grad(y, x)})({scalar_array(0.5)});
  });
  BOOST_TEST(out[0].item<double>() == depth / 2);
  BOOST_TEST(out[1].item<double>() == depth);
}

BOOST_AUTO_TEST_CASE(a_graph_with_exponentially_many_paths_is_walked_by_its_nodes) {
  const Var x = input("x", scalar_of(DType::float64));
  Var y = x;
  for (int i = 0; i < 200; ++i) y = y + y;
  const Function f = function({x}, {y, grad(y, x)});
  const Arrays out = f({scalar_array(0.25)});

  BOOST_TEST(out[0].item<double>() == 0x1p198);
  BOOST_TEST(out[1].item<double>() == 0x1p200);
  BOOST_TEST(debugprint(f).size() < 20'000U);
}

BOOST_AUTO_TEST_CASE(a_default_update_does_not_keep_its_own_variable_alive) {
  std::weak_ptr<const Node> watched;
  {
    const Shared counter = shared(scalar_array(0.0));
    counter.set_default_update(counter + 1);
    function({}, {counter})();
    BOOST_TEST(counter.get_value().item<double>() == 1);
    watched = counter.node();
  }
  BOOST_TEST(watched.expired());
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace gnomon
// NOLINTEND(readability-identifier-naming)
