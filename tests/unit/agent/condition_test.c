/* The text of a trigger. */
#include <math.h>

#include "agent/control/condition.h"
#include "tally/base/units.h"
#include "tests/support/unit.h"

static void any_spacing_and_case_give_the_same_condition(void **state)
{
	static const char *const spaces[] = { "", " ", " \t " };
	g_autoptr(GRand) dice = g_rand_new_with_seed(1);

	for (int i = 0; i < 500; i++) {
		enum account account = g_rand_int_range(dice, 0, ACCOUNTS);
		int number = g_rand_int_range(dice, 1, 900), is_below = g_rand_boolean(dice);
		const char *space = spaces[g_rand_int_range(dice, 0, G_N_ELEMENTS(spaces))];
		g_autofree char *name =
			(i % 2 ? g_ascii_strup : g_ascii_strdown)(account_event(account), -1);
		g_autofree char *text =
			g_strdup_printf("%s%s%c%s%d%s%s", name, space, is_below ? '<' : '>', space,
					number, account == ACCOUNT_MEMORY ? "M" : "%", space);
		double threshold =
			account == ACCOUNT_MEMORY ? (double)number * MIB : number / 100.0;
		struct condition condition;

		assert_true(condition_parse(text, &condition, NULL));
		assert_true(condition.of_cgroup && condition.account == account);
		assert_int_equal(condition_holds(&condition, threshold * 0.99), is_below);
		assert_int_equal(condition_holds(&condition, threshold * 1.01), !is_below);
		assert_false(condition_holds(&condition, NAN));
	}
}

static void a_mistake_is_named(void **state)
{
	static const char *const cases[][2] = {
		{ "cpu", "a comparison" },
		{ "cpu > 0.8", "such as 80%" },
		{ "cpu > 100%", "between 0 and 100" },
		{ "cgroup-trottled > 5%", "cgroup-throttled" },
		{ "cgroup-cpu > nan%", "two cores" },
		{ "cgroup-memory > 80%", "80%" },
	};
	struct condition condition;
	GError *error = NULL;

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		assert_false(condition_parse(cases[i][0], &condition, &error));
		assert_error(error, cases[i][1]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_spacing_and_case_give_the_same_condition),
		cmocka_unit_test(a_mistake_is_named),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
