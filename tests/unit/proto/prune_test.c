#include "tests/support/unit.h"

#include "tally/profile/costs.h"
#include "tally/profile/prune.h"
#include "tests/support/pruned.h"
#include "tests/unit/proto/stacks.h"

/* Merges and prunes again and again, as rollups of rollups do, beside a profile never pruned. */
static void costs_stay_exact_and_the_tree_error_is_true(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(15);
	unsigned n_inexact = 0;

	for (int round = 0; round < 100; round++) {
		g_autoptr(TallyProfile) exact = tally_profile_new(), sum = tally_profile_new();

		for (int part = g_rand_int_range(random, 1, 6); part; part--) {
			g_autoptr(GArray) stacks =
				stacks_random(random, round % 2 ? UINT64_MAX / 100 : 1);
			g_autoptr(TallyProfile) whole = stacks_profile(stacks);
			g_autoptr(TallyProfile) pruned =
				tally_profile_prune(whole, g_rand_int_range(random, 1, 300));

			tally_profile_merge(exact, SIDE_MAIN, whole);
			tally_profile_merge(sum, SIDE_MAIN, pruned);
			if (g_rand_boolean(random)) {
				g_autoptr(TallyProfile) before = sum;

				sum = tally_profile_prune(before, g_rand_int_range(random, 1, 300));
			}
		}
		n_inexact += assert_pruned_from(sum, exact);
	}
	assert_in_range(n_inexact, 50, 100);
}

static void the_tree_error_is_the_heaviest_branch_that_was_pruned(void **state)
{
	const struct plain_stack plain[] = { { { "main", "walk", "walk" }, 3, 9, 900 },
					     { { "main", "parse", "zip" }, 3, 2, 50 },
					     { { "main", "zip" }, 2, 3, 20 } };
	g_autoptr(GArray) stacks = g_array_append_vals(g_array_new(false, false, sizeof(*plain)),
						       plain, G_N_ELEMENTS(plain));
	g_autoptr(TallyProfile) whole = stacks_profile(stacks);
	g_autoptr(TallyProfile) pruned = tally_profile_prune(whole, 4);
	g_autoptr(TallyProfile) again = tally_profile_prune(pruned, 4);
	g_autofree char *folded = stacks_render_text(again, "folded", 0);

	assert_string_equal(folded, "main;[other] 70\nmain;walk;walk 900\n");
	assert_true(tally_profile_tree_error(again, SIDE_MAIN, VALUE_WEIGHT) == 50);
	assert_true(tally_profile_tree_error(again, SIDE_MAIN, VALUE_SAMPLES) == 3);
	assert_pruned_from(again, whole);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(costs_stay_exact_and_the_tree_error_is_true),
		cmocka_unit_test(the_tree_error_is_the_heaviest_branch_that_was_pruned),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
