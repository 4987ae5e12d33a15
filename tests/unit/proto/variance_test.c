#include "tests/support/unit.h"

#include <math.h>

#include "tally/stats/variance.h"

static void students_t_matches_the_tables(void **state)
{
	static const double rows[][3] = {
		{ 1, 0.05, 12.706 }, { 3, 0.05, 3.182 },  { 10, 0.05, 2.228 },	 { 10, 0.5, 0.700 },
		{ 30, 0.01, 2.750 }, { 5, 0.001, 6.869 }, { 120, 0.001, 3.373 },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
		struct tally_variance variance = { 1e-4, rows[i][0] };

		assert_float_equal(tally_t_margin(variance, rows[i][1]) * 100, rows[i][2], 1e-3);
		assert_float_equal(tally_t_test(variance, -rows[i][2] / 100) / rows[i][1], 1, 5e-3);
	}
	assert_true(tally_t_test((struct tally_variance){ 1e-4, 5 }, 0) == 1);
	assert_true(tally_t_test((struct tally_variance){ 0, 5 }, 0) == 1);
	assert_true(tally_t_test((struct tally_variance){ 0, 5 }, 0.5) < 1e-100);
}

/* With clusters of equal weight the jackknife is the textbook variance of a mean. */
static void clusters_on_both_sides_are_their_own_controls(void **state)
{
	const double hundreds[] = { 100, 100, 100, 100, 0, 0, 0, 0 };
	const double later[] = { 0, 0, 0, 0, 100, 100, 100, 100 };
	const double before[] = { 10, 30, 50, 70, 0, 0, 0, 0 };
	const double after[] = { 11, 33, 51, 73, 0, 0, 0, 0 };
	const double elsewhere[] = { 0, 0, 0, 0, 10, 30, 50, 70 };
	struct tally_variance paired = tally_variance_paired(
		&(struct tally_cluster_weights){ { after, before }, { hundreds, hundreds }, 8 });
	struct tally_variance apart = tally_variance_paired(
		&(struct tally_cluster_weights){ { elsewhere, before }, { later, hundreds }, 8 });

	assert_float_equal(paired.value * 1e4, 4.0 / 3 / 4, 1e-6);
	assert_float_equal(paired.degrees_of_freedom, 3, 1e-6);
	assert_true(apart.value >= 2 * 0.2 / 3 / 4 && apart.value < 2.5 * 0.2 / 3 / 4);
}

static void one_cluster_is_held_against_the_spread_of_the_others(void **state)
{
	const double one[] = { 0, 0, 0, 0, 100 }, many[] = { 100, 100, 100, 100, 0 };
	const double parts[] = { 10, 30, 50, 70, 0 };
	struct tally_variance variance = tally_variance_borrowed(
		&(struct tally_cluster_weights){ { one, parts }, { one, many }, 5 }, 1);

	assert_float_equal(variance.value, 0.2 / 3 * (1 + 1.0 / 4), 1e-6);
	assert_float_equal(variance.degrees_of_freedom, 3, 1e-6);
}

static void variances_add_with_pooled_freedom(void **state)
{
	struct tally_variance sum = tally_variance_add((struct tally_variance){ 1, 4 },
						       (struct tally_variance){ 1, 4 });

	assert_float_equal(sum.value, 2, 1e-6);
	assert_float_equal(sum.degrees_of_freedom, 8, 1e-6);
	assert_float_equal(
		tally_variance_add((struct tally_variance){ 0 }, (struct tally_variance){ 3, 7 })
			.degrees_of_freedom,
		7, 1e-6);
}

static void holm_steps_down(void **state)
{
	double p[] = { 0.04, 0.01, 0.9, 0.011 }, expected[] = { 0.08, 0.04, 0.9, 0.04 };

	tally_holm_correct((double *[]){ &p[0], &p[1], &p[2], &p[3] }, 4);
	for (size_t i = 0; i < G_N_ELEMENTS(p); i++)
		assert_float_equal(p[i], expected[i], 1e-6);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(students_t_matches_the_tables),
		cmocka_unit_test(clusters_on_both_sides_are_their_own_controls),
		cmocka_unit_test(one_cluster_is_held_against_the_spread_of_the_others),
		cmocka_unit_test(variances_add_with_pooled_freedom),
		cmocka_unit_test(holm_steps_down),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
