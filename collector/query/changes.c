#include "collector/query/changes.h"

#include <math.h>

#include "collector/query/axis.h"
#include "tally/profile/costs.h"

#define LEVEL 0.05
/* With fewer on both sides together no change could pass, and each test weakens the others. */
#define LEAST_SAMPLES 10
#define MOST_TESTED 5000

enum measure { MEASURE_SELF, MEASURE_TOTAL, MEASURES };

struct shift {
	u128 values[TALLY_SIDES], samples;
	double shares[TALLY_SIDES];
	struct noise noise;
	double p; /* NaN if it was not tested */
};

struct change {
	struct tally_name name;
	uint32_t index; /* of the name */
	struct shift of[MEASURES];
};

static double size_of(const struct shift *shift)
{
	return shift->shares[SIDE_MAIN] - shift->shares[SIDE_BASE];
}

static bool is_significant(const struct shift *shift)
{
	return shift->p < LEVEL;
}

static void fill_side(GArray *changes, const TallyProfile *profile, enum tally_side side,
		      enum tally_value value)
{
	g_autofree struct tally_cost *costs = tally_profile_costs(profile, side, value);
	g_autofree struct tally_cost *samples = tally_profile_costs(profile, side, VALUE_SAMPLES);
	double total = tally_profile_total(profile, side, value);

	for (size_t name = 0; name < changes->len; name++) {
		struct shift *of = g_array_index(changes, struct change, name).of;

		of[MEASURE_SELF].values[side] = costs[name].self;
		of[MEASURE_TOTAL].values[side] = costs[name].total;
		of[MEASURE_SELF].samples += samples[name].self;
		of[MEASURE_TOTAL].samples += samples[name].total;
		for (int measure = 0; measure < MEASURES; measure++) {
			of[measure].shares[side] = total ? of[measure].values[side] / total : 0;
			of[measure].p = NAN;
		}
	}
}

static int compare_samples(const void *left, const void *right)
{
	const struct change *a = left, *b = right;

	return COMPARE(b->of[MEASURE_TOTAL].samples, a->of[MEASURE_TOTAL].samples)
		       ?: tally_name_compare(&a->name, &b->name);
}

/* One for each function, those with most samples first. */
static GArray *list_changes(const TallyProfile *profile, enum tally_value value)
{
	size_t n_names, kept = 0;
	const struct tally_name *names = tally_profile_names(profile, &n_names);
	GArray *changes =
		g_array_set_size(g_array_new(false, true, sizeof(struct change)), n_names);
	struct change *all = (struct change *)changes->data;

	for (int side = 0; side < TALLY_SIDES; side++)
		fill_side(changes, profile, side, value);
	for (size_t name = 0; name < n_names; name++) {
		const u128 *totals = all[name].of[MEASURE_TOTAL].values;

		if (names[name].kind == KIND_PROCESS || (!totals[SIDE_MAIN] && !totals[SIDE_BASE]))
			continue;
		all[kept] = all[name];
		all[kept].name = names[name];
		all[kept++].index = name;
	}
	g_array_sort(g_array_set_size(changes, kept), compare_samples);
	return changes;
}

/* What sampling alone would give, were the samples independent. The noise is never less. */
static double sampling_variance(const struct shift *shift, const double *samples)
{
	double pooled = (shift->shares[SIDE_MAIN] * samples[SIDE_MAIN] +
			 shift->shares[SIDE_BASE] * samples[SIDE_BASE]) /
			(samples[SIDE_MAIN] + samples[SIDE_BASE]);

	return pooled * (1 - pooled) * (1 / samples[SIDE_MAIN] + 1 / samples[SIDE_BASE]);
}

struct test {
	const Axis *hosts, *time;
	double samples[TALLY_SIDES];
	size_t n_comparisons, n_significant;
};

static bool can_test(const struct test *test)
{
	return axis_is_usable(test->hosts) || axis_is_usable(test->time);
}

static bool calls_nothing(const struct change *change)
{
	return memcmp(change->of[MEASURE_SELF].values, change->of[MEASURE_TOTAL].values,
		      sizeof(change->of[MEASURE_SELF].values)) == 0;
}

static void test_changes(struct test *test, struct change *changes, size_t n_chosen)
{
	g_autoptr(GPtrArray) tested = g_ptr_array_new();

	for (size_t i = 0; i < n_chosen; i++) {
		/* Losses are in no unit: the ledger speaks for them. */
		if (g_str_equal(changes[i].name.text, TALLY_LOST))
			continue;
		for (int measure = 0; measure < (calls_nothing(&changes[i]) ? 1 : MEASURES);
		     measure++) {
			struct shift *shift = &changes[i].of[measure];

			if (shift->samples < LEAST_SAMPLES)
				continue;
			shift->noise = noise_add(axis_noise(test->hosts, i, measure),
						 axis_noise(test->time, i, measure));
			shift->noise.variance = fmax(shift->noise.variance,
						     sampling_variance(shift, test->samples));
			shift->p = noise_p(shift->noise, size_of(shift));
			g_ptr_array_add(tested, &shift->p);
		}
	}
	noise_correct((double **)tested->pdata, tested->len);
	test->n_comparisons = tested->len;
	for (size_t i = 0; i < n_chosen; i++) {
		if (calls_nothing(&changes[i]))
			changes[i].of[MEASURE_TOTAL] = changes[i].of[MEASURE_SELF];
		test->n_significant += is_significant(&changes[i].of[MEASURE_SELF]) ||
				       is_significant(&changes[i].of[MEASURE_TOTAL]);
	}
}

/* Real changes of self come first, since those of totals follow from them; growth before decline.
 */
static int rank_of(const struct change *change, double *size)
{
	for (int measure = 0; measure < MEASURES; measure++) {
		*size = fabs(size_of(&change->of[measure]));
		if (is_significant(&change->of[measure]))
			return 2 * measure + (size_of(&change->of[measure]) < 0);
	}
	*size = fabs(size_of(&change->of[MEASURE_SELF]));
	return 2 * MEASURES;
}

static int compare_changes(const void *left, const void *right)
{
	const struct change *a = left, *b = right;
	double a_size, b_size;
	int a_rank = rank_of(a, &a_size), b_rank = rank_of(b, &b_size);

	/* As floats, so that a rise and a fall that mirror each other tie. */
	return COMPARE(a_rank, b_rank)		       ?:
	       COMPARE((float)b_size, (float)a_size) ?:
	       COMPARE(size_of(&b->of[MEASURE_SELF]), size_of(&a->of[MEASURE_SELF])) ?:
	       compare_samples(a, b);
}

static json_t *shift_json(const struct shift *shift)
{
	double size = size_of(shift);
	json_t *interval = json_null();

	if (!isnan(shift->p)) {
		double reach = noise_reach(shift->noise, LEVEL);

		interval = json_pack("[ff]", fmax(size - reach, -1), fmin(size + reach, 1));
	}
	return json_pack("{so so sf sf sf so so sb}", "base_value",
			 tally_json_sum(shift->values[SIDE_BASE]), "value",
			 tally_json_sum(shift->values[SIDE_MAIN]), "base_share",
			 shift->shares[SIDE_BASE], "share", shift->shares[SIDE_MAIN], "change",
			 size, "interval", interval, "p", tally_json_real(shift->p), "significant",
			 is_significant(shift));
}

static json_t *rows_json(const GArray *changes, size_t limit)
{
	json_t *rows = json_array();

	for (size_t i = 0; i < MIN(changes->len, limit); i++) {
		const struct change *change = &g_array_index(changes, struct change, i);
		const struct shift *self = &change->of[MEASURE_SELF];
		const struct shift *total = &change->of[MEASURE_TOTAL];

		json_array_append_new(
			rows, json_pack("{ss ss sb so so}", "name", change->name.text, "kind",
					tally_kind_text(change->name.kind), "significant",
					is_significant(self) || is_significant(total), "self",
					shift_json(self), "total", shift_json(total)));
	}
	return rows;
}

static char *test_message(const struct test *test)
{
	const char *basis = "the variation between hosts and over time";

	if (!test->samples[SIDE_MAIN] || !test->samples[SIDE_BASE])
		return g_strdup_printf("the %s has no samples, so there is nothing to compare",
				       test->samples[SIDE_MAIN] ? "base" : "selection");
	if (!can_test(test))
		return g_strdup_printf(
			"too few hosts and time buckets to tell a change from noise: it takes %d "
			"hosts on one side, or %d buckets on both; widen the ranges or the match",
			NOISE_LEAST_UNITS, NOISE_LEAST_UNITS);
	if (!axis_is_usable(test->hosts))
		basis = "the variation over time alone: too few hosts to speak for any but these";
	if (!axis_is_usable(test->time))
		basis = "the variation between hosts alone: too few time buckets to speak for any "
			"other time";
	return g_strdup_printf("%zu function%s changed by more than noise in %zu comparisons, "
			       "judged by %s",
			       test->n_significant, test->n_significant == 1 ? "" : "s",
			       test->n_comparisons, basis);
}

static json_t *test_json(const struct test *test)
{
	g_autofree char *message = test_message(test);

	return json_pack("{sb ss sf si si si si si si}", "enough", can_test(test), "message",
			 message, "level", LEVEL, "comparisons", (int)test->n_comparisons,
			 "significant", (int)test->n_significant, "hosts",
			 (int)axis_count(test->hosts, SIDE_MAIN), "base_hosts",
			 (int)axis_count(test->hosts, SIDE_BASE), "buckets",
			 (int)axis_count(test->time, SIDE_MAIN), "base_buckets",
			 (int)axis_count(test->time, SIDE_BASE));
}

static uint32_t *choose(const GArray *changes, struct chosen *chosen)
{
	uint32_t *index_of_name = g_new0(uint32_t, chosen->n_names);

	while (chosen->n < MIN(changes->len, MOST_TESTED)) {
		const struct change *change = &g_array_index(changes, struct change, chosen->n);

		if (change->of[MEASURE_TOTAL].samples < LEAST_SAMPLES)
			break;
		index_of_name[change->index] = ++chosen->n;
	}
	return index_of_name;
}

json_t *changes_json(Namer *namer, const Survey *const *surveys, enum tally_value value,
		     size_t limit, GError **error)
{
	const TallyProfile *profile = namer_profile(namer);
	g_autoptr(GArray) changes = list_changes(profile, value);
	g_autofree uint32_t *index_of_name = NULL;
	g_autoptr(Axis) hosts = NULL, time = NULL;
	struct chosen chosen = { namer, value };
	struct test test = { 0 };

	tally_profile_names(profile, &chosen.n_names);
	chosen.index_of_name = index_of_name = choose(changes, &chosen);
	test.hosts = hosts = axis_of_hosts(surveys, &chosen, error);
	test.time = time = hosts ? axis_of_time(surveys, &chosen, error) : NULL;
	if (!time)
		return NULL;
	for (int side = 0; side < TALLY_SIDES; side++)
		test.samples[side] =
			tally_profile_effective_samples(profile, side, value)
				?: (double)tally_profile_total(profile, side, VALUE_SAMPLES);
	if (can_test(&test))
		test_changes(&test, (struct change *)changes->data, chosen.n);
	g_array_sort(changes, compare_changes);
	return json_pack("{soso}", "test", test_json(&test), "changes", rows_json(changes, limit));
}

static void describe_shift(GString *out, const json_t *shift)
{
	const json_t *p = json_object_get(shift, "p");

	g_string_append_printf(out, " %7.2f%% %7.2f%% %+7.2f",
			       100 * json_real_value(json_object_get(shift, "base_share")),
			       100 * json_real_value(json_object_get(shift, "share")),
			       100 * json_real_value(json_object_get(shift, "change")));
	if (json_is_real(p))
		g_string_append_printf(out, " %8.2g%c", json_real_value(p),
				       json_is_true(json_object_get(shift, "significant")) ? '*'
											   : ' ');
	else
		g_string_append_printf(out, " %8s ", "-");
}

void changes_describe(GString *out, const json_t *changes)
{
	g_string_append_printf(out, "#%8s %8s %7s %8s  %8s %8s %7s %8s   function\n", "self was",
			       "is", "points", "p", "total was", "is", "points", "p");
	for (size_t i = 0; i < json_array_size(changes); i++) {
		const json_t *change = json_array_get(changes, i);

		describe_shift(out, json_object_get(change, "self"));
		g_string_append_c(out, ' ');
		describe_shift(out, json_object_get(change, "total"));
		g_string_append_printf(out, "  %s\n",
				       json_string_value(json_object_get(change, "name")));
	}
}
