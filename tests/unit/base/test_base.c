#include "base/budget.h"
#include "base/buf.h"
#include "base/map.h"
#include "tests/unit/unit.h"

static pool_t pool;

static int end([[maybe_unused]] void **state) {
  pool_free(&pool);
  budget_set_limit(SIZE_MAX);
  assert_int_equal(budget_used(), 0);
  return 0;
}

TEST(pool_memory_is_zeroed_and_aligned) {
  for (size_t size = 1; size < 100000; size = size * 3 + 1) {
    char *memory = pool_alloc(&pool, size);
    assert_int_equal((uintptr_t)memory % sizeof(uint64_t), 0);
    assert_int_equal(memory[0] | memory[size - 1], 0);
    memset(memory, 0xFF, size);
  }
}

TEST(pool_copies_end_in_a_nul) {
  assert_string_equal(pool_copy(&pool, (span_t){"abc", 2}).base, "ab");
  assert_string_equal(pool_copy(&pool, (span_t){}).base, "");
  assert_string_equal(pool_printf(&pool, "%s-%d", "a", 1), "a-1");
}

TEST(pool_escapes_from_a_request_past_its_limit) {
  static jmp_buf escape;
  pool.escape = &escape;
  if (setjmp(escape) == 0) {
    pool_alloc(&pool, (size_t)4 << 30);
    fail();
  }
  assert_int_equal(pool.total, 0);
}

TEST(vectors_keep_their_items_and_leave_few_old_copies) {
  enum { COUNT = 100000 };
  VECTOR(int) up = {};
  VECTOR(int) down = {};
  for (int i = 0; i < COUNT; i++) {
    VECTOR_PUSH(&pool, up, i);
    VECTOR_PUSH(&pool, down, -i);
  }
  for (int i = 0; i < COUNT; i++)
    assert_true(up.items[i] == i && down.items[i] == -i);
  assert_true(pool.total < sizeof(int) * 3 * COUNT);
}

TEST(map_finds_exactly_what_was_put) {
  static int values[1000];
  map_t map = {};
  assert_null(map_get(&map, SPAN("1")));
  for (size_t i = 0; i < COUNT_OF(values); i++)
    map_put(&map, &pool, span_of(pool_printf(&pool, "%zu", i)), &values[i]);
  assert_ptr_equal(map_get(&map, SPAN("999")), &values[999]);
  assert_null(map_get(&map, SPAN("1000")));
  assert_null(map_get(&map, (span_t){}));
  map_put(&map, &pool, SPAN(""), &map);
  assert_ptr_equal(map_get(&map, (span_t){}), &map);
}

TEST(buf_is_a_queue_that_holds_no_memory_when_empty) {
  buf_t buf = {};
  buf_append(&buf, SPAN("ab"));
  buf_append_byte(&buf, 'c');
  buf_consume(&buf, 1);
  buf_printf(&buf, "%d", 42);
  assert_span(buf_span(&buf), "bc42");
  buf_consume(&buf, 4);
  assert_null(buf.memory);
}

TEST(buf_that_never_drains_does_not_grow) {
  buf_t buf = {};
  buf_append(&buf, SPAN("xyz"));
  for (int i = 0; i < 10000; i++) {
    buf_append(&buf, SPAN("abc"));
    buf_consume(&buf, 3);
  }
  assert_span(buf_span(&buf), "abc");
  assert_true(buf_extent(&buf).capacity <= 1024);
  buf_free(&buf);
}

TEST(buf_stays_failed) {
  buf_t buf = {.failed = true};
  buf_append(&buf, SPAN("a"));
  buf_consume(&buf, 0);
  assert_true(buf.failed && buf_len(&buf) == 0);
}

TEST(a_spent_budget_refuses_only_large_buffers) {
  enum { LIMIT = 1 << 20 };
  buf_t large = {}, other = {};
  budget_set_limit(LIMIT);
  assert_true(buf_try_reserve(&large, LIMIT));
  assert_false(budget_try_charge(1));
  assert_true(buf_try_reserve(&other, BUDGET_SMALL_MESSAGE));
  buf_append(&other, SPAN("kept"));
  assert_false(buf_try_reserve(&other, BUDGET_SMALL_MESSAGE));
  assert_false(other.failed);
  assert_span(buf_span(&other), "kept");
  buf_free(&large);
  assert_true(buf_try_reserve(&other, BUDGET_SMALL_MESSAGE));
  buf_free(&other);
}

TEST(a_spent_budget_refuses_only_large_pools) {
  static jmp_buf escape;
  pool.escape = &escape;
  budget_set_limit(0);
  if (setjmp(escape) == 0) {
    pool_alloc(&pool, BUDGET_SMALL_WORK);
    pool_alloc(&pool, 1);
    fail();
  }
  assert_int_equal(budget_used(), BUDGET_SMALL_WORK);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test_teardown(pool_memory_is_zeroed_and_aligned, end),
      cmocka_unit_test_teardown(pool_copies_end_in_a_nul, end),
      cmocka_unit_test_teardown(pool_escapes_from_a_request_past_its_limit, end),
      cmocka_unit_test_teardown(vectors_keep_their_items_and_leave_few_old_copies, end),
      cmocka_unit_test_teardown(map_finds_exactly_what_was_put, end),
      cmocka_unit_test_teardown(buf_is_a_queue_that_holds_no_memory_when_empty, end),
      cmocka_unit_test_teardown(buf_that_never_drains_does_not_grow, end),
      cmocka_unit_test_teardown(buf_stays_failed, end),
      cmocka_unit_test_teardown(a_spent_budget_refuses_only_large_buffers, end),
      cmocka_unit_test_teardown(a_spent_budget_refuses_only_large_pools, end),
  };
  return cmocka_run_group_tests(tests, nullptr, nullptr);
}
