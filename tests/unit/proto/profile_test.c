#include "tests/support/unit.h"

#include "tally/profile/costs.h"
#include "tests/unit/proto/stacks.h"

#define ROUNDS 100

static void assert_shown(const char *symbol, const char *expected)
{
	g_autoptr(GString) shown = g_string_new(NULL);

	tally_function_display(shown, &(struct tally_function){ TALLY_FILE(USER), "ab", "libz.so.1",
								0x1f00, symbol });
	assert_string_equal(shown->str, expected);
}

static void names_are_demangled(void **state)
{
	assert_shown("main", "main");
	assert_shown("", "libz.so.1+0x1f00");
	assert_shown("_ZN2ns6Parser4nextEi", "ns::Parser::next");
	assert_shown("_ZN2ns6Parser4nextEi.cold", "ns::Parser::next");
	assert_shown("_Z3maxIiET_S0_S0_", "max<int>");
	assert_shown("_Znwm@plt", "operator new@plt");
	assert_shown("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write");
	assert_shown("_RNvCs1234_7mycrate3foo", "mycrate::foo");
	assert_shown("_Zebra", "_Zebra");
	assert_shown("_Reset", "_Reset");
}

/* Each argument holds the one before it twice, so the whole would take 2^30 of them. */
static void a_name_that_expands_without_bound_stays_mangled(void **state)
{
	g_autoptr(GString) symbol = g_string_new("_Z1fI1pIiiE");

	for (const char *id = "123456789ABCDEFGHIJKLMNOPQRSTU"; *id; id++) {
		g_autofree char *whole = g_strconcat(symbol->str, "Evv", NULL);

		if (*id == '2')
			assert_shown(whole, "f<p<int, int>, p<p<int, int>, p<int, int> > >");
		g_string_append_printf(symbol, "S0_IS%c_S%c_E", *id, *id);
	}
	g_string_append(symbol, "Evv");
	assert_shown(symbol->str, symbol->str);
}

static void the_tree_interns(void **state)
{
	struct tally_function f = { TALLY_FILE(USER), "ab", "c", 1, "" };
	struct tally_function g = { TALLY_FILE(USER), "a", "bc", 1, "" };
	g_autoptr(TallyTree) tree = tally_tree_new();
	size_t n_nodes;

	assert_int_equal(tally_tree_add_function(tree, &f), 0);
	assert_int_equal(tally_tree_add_function(tree, &g), 1);
	assert_int_equal(tally_tree_add_function(tree, &f), 0);
	for (int pass = 0; pass < 2; pass++)
		for (uint32_t i = 0; i < 20000; i++)
			assert_int_equal(tally_tree_add_node(tree, i / 7, i % 7), i + 1);
	assert_int_equal(tally_tree_nodes(tree, &n_nodes)[15].parent, 2);
	assert_int_equal(n_nodes, 20001);
}

static struct tally_cost plain_cost(const GArray *stacks, const char *name)
{
	struct tally_cost cost = { 0 };

	for (size_t i = 0; i < stacks->len; i++) {
		const struct plain_stack *stack = &g_array_index(stacks, struct plain_stack, i);

		if (g_strv_contains(stack->frames, name))
			cost.total += stack->weight;
		if (g_str_equal(stack->frames[stack->depth - 1], name))
			cost.self += stack->weight;
	}
	return cost;
}

static u128 sum_rows(const json_t *rows, const char *key)
{
	u128 sum = 0;

	for (size_t i = 0; i < json_array_size(rows); i++)
		sum += tally_json_sum_value(json_object_get(json_array_get(rows, i), key));
	return sum;
}

static void check_function(const TallyProfile *profile, const char *name, struct tally_cost cost)
{
	struct tally_render render = { "cpu-clock", .max_rows = 2 };
	g_autoptr(json_t) answer = tally_costs_function_json(profile, name, &render);

	assert_true(sum_rows(json_object_get(answer, "callers"), "total") == cost.total);
	assert_true(sum_rows(json_object_get(answer, "callees"), "total") + cost.self ==
		    cost.total);
	for (int view = VIEW_CALLS; view <= VIEW_CALLEES; view++) {
		g_autoptr(TallyProfile) seen = tally_profile_view(profile, view, name, SIZE_MAX, 0);

		assert_true(tally_profile_total(seen, SIDE_MAIN, VALUE_WEIGHT) == cost.total);
	}
}

/* With weights whose sums pass 64 bits. */
static void costs_equal_a_plain_count(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (int round = 0; round < ROUNDS; round++) {
		g_autoptr(GArray) stacks = stacks_random(random, UINT64_C(1) << 57);
		g_autoptr(TallyProfile) profile = stacks_profile(stacks);
		g_autofree struct tally_cost *costs =
			tally_profile_costs(profile, SIDE_MAIN, VALUE_WEIGHT);
		g_autoptr(json_t) rows =
			tally_costs_json(profile, &(struct tally_render){ "e", .max_rows = 3 });
		size_t n_names;
		const struct tally_name *names = tally_profile_names(profile, &n_names);

		for (size_t name = 1; name < n_names; name++) {
			struct tally_cost expected = plain_cost(stacks, names[name].text);

			assert_memory_equal(&costs[name], &expected, sizeof(expected));
			check_function(profile, names[name].text, expected);
		}
		assert_true(sum_rows(rows, "self") ==
			    tally_profile_total(profile, SIDE_MAIN, VALUE_WEIGHT));
	}
}

static json_int_t at(const json_t *nodes, const char *key, size_t index)
{
	return json_integer_value(json_array_get(json_object_get(nodes, key), index));
}

static void pruned_trees_add_up(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(2);

	for (int round = 0; round < ROUNDS; round++) {
		g_autoptr(GArray) stacks = stacks_random(random, 1);
		g_autoptr(TallyProfile) profile = stacks_profile(stacks);
		size_t max_nodes = g_rand_int_range(random, 1, 200), n_nodes, n_named = 0;
		g_autofree char *text = stacks_render_text(profile, "json", max_nodes);
		g_autoptr(json_t) answer = json_loads(text, 0, NULL);
		const json_t *nodes = json_object_get(answer, "nodes");
		g_autofree json_int_t *sums = NULL;

		n_nodes = json_array_size(json_object_get(nodes, "parent"));
		sums = g_new0(json_int_t, n_nodes);
		for (size_t i = n_nodes; i-- > 0;) {
			const json_t *name = json_array_get(json_object_get(answer, "names"),
							    at(nodes, "name", i));

			assert_int_equal(sums[i] + at(nodes, "self", i), at(nodes, "total", i));
			if (i)
				sums[at(nodes, "parent", i)] += at(nodes, "total", i);
			n_named += !g_str_equal(json_string_value(name), TALLY_OTHER);
		}
		assert_in_range(n_named, 0, max_nodes);
		assert_int_equal(at(nodes, "total", 0),
				 tally_profile_total(profile, SIDE_MAIN, VALUE_WEIGHT));
	}
}

static TallyProfile *known_profile(void)
{
	static const struct plain_stack known[] = {
		{ { "main", "walk", "walk", "parse" }, 4, 70, 700 },
		{ { "main", "walk" }, 2, 20, 200 },
		{ { "main", "a;b" }, 2, 6, 60 },
		{ { "idle" }, 1, 4, 40 },
	};
	g_autoptr(GArray) stacks = g_array_new(false, false, sizeof(*known));

	return stacks_profile(g_array_append_vals(stacks, known, G_N_ELEMENTS(known)));
}

static void assert_folded(enum tally_view view, const char *function, size_t max_nodes,
			  const char *expected)
{
	g_autoptr(TallyProfile) profile = known_profile();
	g_autoptr(TallyProfile) seen = tally_profile_view(profile, view, function, SIZE_MAX, 0);
	g_autofree char *text = stacks_render_text(seen, "folded", max_nodes);

	assert_string_equal(text, expected);
}

static void views_and_pruning_give_the_right_stacks(void **state)
{
	assert_folded(VIEW_CALLS, NULL, 0,
		      "idle 40\nmain;a:b 60\nmain;walk 200\nmain;walk;walk;parse 700\n");
	assert_folded(VIEW_CALLS, NULL, 5,
		      "[other] 40\nmain;[other] 60\nmain;walk 200\nmain;walk;walk;parse 700\n");
	assert_folded(VIEW_INVERTED, "walk", 0, "parse;walk;walk;main 700\nwalk;main 200\n");
	assert_folded(VIEW_CALLERS, "walk", 0, "walk;main 900\n");
	assert_folded(VIEW_CALLEES, "walk", 0, "walk 200\nwalk;parse 700\n");
	assert_folded(VIEW_CALLS, "absent", 0, "");
}

static void limits_stop_views_and_formats(void **state)
{
	g_autoptr(TallyProfile) profile = known_profile();

	assert_null(tally_profile_view(profile, VIEW_INVERTED, NULL, 100, 0));
	assert_null(tally_profile_view(profile, VIEW_INVERTED, NULL, SIZE_MAX, 1));
	assert_null(tally_profile_render(profile, tally_format_find("folded", NULL),
					 &(struct tally_render){ "e", .max_bytes = 20 }));
}

static void assert_interval(double weight_squares, double low, double high)
{
	g_autoptr(TallyProfile) profile = known_profile();
	struct tally_facts facts = { .sum = { [SUM_KEPT] = 100, [SUM_KEPT_WEIGHT] = 1000 },
				     .real = { [REAL_WEIGHT_SQUARES] = weight_squares } };
	g_autoptr(json_t) rows = NULL;
	const json_t *interval;

	tally_profile_add_facts(profile, SIDE_MAIN, &facts);
	rows = tally_costs_json(profile, &(struct tally_render){ "e" });
	interval = json_object_get(json_array_get(rows, 0), "self_interval");
	assert_float_equal(json_real_value(json_array_get(interval, 0)), low, 1e-3);
	assert_float_equal(json_real_value(json_array_get(interval, 1)), high, 1e-3);
}

/* Wilson's corrected intervals for 70 of 100, and for 7 of 10 where the periods were unequal. */
static void intervals_widen_with_unequal_periods(void **state)
{
	assert_interval(1e4, 0.5989, 0.7855);
	assert_interval(1e5, 0.3537, 0.9191);
}

static void no_format_depends_on_the_order_of_adding(void **state)
{
	static const char *const formats[] = { "json", "top", "folded", "pprof", "otlp", "svg" };
	g_autoptr(GRand) random = g_rand_new_with_seed(3);

	for (int round = 0; round < ROUNDS; round++) {
		g_autoptr(GArray) stacks = stacks_random(random, 1);
		g_autoptr(TallyProfile) one = stacks_profile(stacks), other = NULL;
		const char *format = formats[round % G_N_ELEMENTS(formats)];
		size_t max_nodes =
			round / G_N_ELEMENTS(formats) % 2 * g_rand_int_range(random, 1, 100);
		g_autoptr(GBytes) first = stacks_render(one, format, max_nodes), second = NULL;

		stacks_shuffle(random, stacks);
		other = stacks_profile(stacks);
		second = stacks_render(other, format, max_nodes);
		assert_true(g_bytes_equal(first, second));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_are_demangled),
		cmocka_unit_test(a_name_that_expands_without_bound_stays_mangled),
		cmocka_unit_test(the_tree_interns),
		cmocka_unit_test(costs_equal_a_plain_count),
		cmocka_unit_test(pruned_trees_add_up),
		cmocka_unit_test(views_and_pruning_give_the_right_stacks),
		cmocka_unit_test(limits_stop_views_and_formats),
		cmocka_unit_test(intervals_widen_with_unequal_periods),
		cmocka_unit_test(no_format_depends_on_the_order_of_adding),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
