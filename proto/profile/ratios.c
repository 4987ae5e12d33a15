#include "tally/profile/ratios.h"

static struct tally_ratio_row row_new(const struct tally_name *name, u128 samples)
{
	return (struct tally_ratio_row){ g_strdup(name->text), name->kind, samples,
					 g_array_new(false, false, sizeof(struct tally_cost)) };
}

static void row_clear(struct tally_ratio_row *row)
{
	g_free(row->name);
	g_array_unref(row->costs);
}

TallyRatioTable *tally_ratio_table_new(const TallyProfile *leader, size_t max_rows)
{
	g_autofree struct tally_cost *weights =
		tally_profile_costs(leader, SIDE_MAIN, VALUE_WEIGHT);
	g_autofree struct tally_cost *samples =
		tally_profile_costs(leader, SIDE_MAIN, VALUE_SAMPLES);
	g_autoptr(GArray) ranked = tally_costs_rank(leader, weights, SORT_SELF);
	TallyRatioTable *table = g_new0(TallyRatioTable, 1);
	u128 rest = tally_profile_total(leader, SIDE_MAIN, VALUE_SAMPLES);
	size_t n_names;
	const struct tally_name *names = tally_profile_names(leader, &n_names);

	table->totals = g_array_new(false, false, sizeof(u128));
	table->rows = g_new0(struct tally_ratio_row, MIN(ranked->len, max_rows));
	for (size_t i = 0; i < ranked->len && table->n_rows < max_rows; i++) {
		uint32_t name = g_array_index(ranked, uint32_t, i);

		if (names[name].kind == KIND_PROCESS)
			continue;
		table->rows[table->n_rows++] = row_new(&names[name], samples[name].self);
		rest -= samples[name].self;
	}
	table->other = row_new(&(struct tally_name){ TALLY_OTHER, KIND_MARKER }, rest);
	tally_ratio_table_add_event(table, leader);
	return table;
}

void tally_ratio_table_add_event(TallyRatioTable *table, const TallyProfile *profile)
{
	g_autofree struct tally_cost *costs = tally_profile_costs(profile, SIDE_MAIN, VALUE_WEIGHT);
	struct tally_cost rest = { tally_profile_total(profile, SIDE_MAIN, VALUE_WEIGHT) };

	g_array_append_val(table->totals, rest.self);
	for (size_t i = 0; i < table->n_rows; i++) {
		uint32_t name = tally_profile_find(profile, table->rows[i].name);
		struct tally_cost cost =
			name == TALLY_NO_NAME ? (struct tally_cost){ 0 } : costs[name];

		g_array_append_val(table->rows[i].costs, cost);
		rest.self -= cost.self;
	}
	g_array_append_val(table->other.costs, rest);
}

void tally_ratio_table_free(TallyRatioTable *table)
{
	if (!table)
		return;
	for (size_t i = 0; i < table->n_rows; i++)
		row_clear(&table->rows[i]);
	row_clear(&table->other);
	g_free(table->rows);
	g_array_unref(table->totals);
	g_free(table);
}
