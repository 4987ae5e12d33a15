/* A profile's totals and its functions' costs as JSON. */
#include <math.h>

#include "proto/profile/format.h"
#include "tally/profile/costs.h"

/* The most that dithering makes one period of a clock longer than another. */
#define LIKE_PERIODS 1.11

json_t *tally_json_share(u128 part, u128 whole)
{
	return tally_json_real(whole ? (double)part / (double)whole : NAN);
}

static json_t *name_json(const struct tally_name *name)
{
	return json_pack("{ssss}", "name", name->text, "kind", tally_kind_text(name->kind));
}

/* Sets `key` and its shares, all to null if `cost` is NULL. */
static void set_cost(json_t *row, const char *key, const struct tally_share *cost)
{
	g_autofree char *share = g_strconcat(key, "_share", NULL);
	g_autofree char *interval = g_strconcat(key, "_interval", NULL);
	g_autofree char *of_whole = g_strconcat(key, "_share_of_whole", NULL);

	json_object_set_new(row, key, cost ? tally_json_sum(cost->value) : json_null());
	json_object_set_new(row, share, tally_json_real(cost ? cost->share : NAN));
	json_object_set_new(
		row, interval,
		cost && !isnan(cost->low)
			? json_pack("[oo]", tally_json_real(cost->low), tally_json_real(cost->high))
			: json_null());
	json_object_set_new(row, of_whole, tally_json_real(cost ? cost->share_of_whole : NAN));
}

static json_t *row_json(const struct tally_function_row *row)
{
	json_t *object = name_json(row->name);

	set_cost(object, "self", &row->self);
	set_cost(object, "total", row->has_total ? &row->total : NULL);
	return object;
}

json_t *tally_costs_json(const TallyProfile *profile, const struct tally_render *render)
{
	g_autoptr(GArray) rows = tally_costs_top(profile, render);
	json_t *list = json_array();

	for (size_t i = 0; i < rows->len; i++)
		json_array_append_new(list,
				      row_json(&g_array_index(rows, struct tally_function_row, i)));
	return list;
}

static json_t *neighbours_json(const GArray *neighbours, u128 function_total)
{
	json_t *list = json_array();

	for (size_t i = 0; i < neighbours->len; i++) {
		const struct tally_neighbour *row =
			&g_array_index(neighbours, struct tally_neighbour, i);
		json_t *object = name_json(row->name);

		json_object_set_new(object, "total", tally_json_sum(row->total));
		json_object_set_new(object, "share", tally_json_share(row->total, function_total));
		json_array_append_new(list, object);
	}
	return list;
}

json_t *tally_costs_function_json(const TallyProfile *profile, const char *function,
				  const struct tally_render *render)
{
	g_auto(TallyNeighbours) found = tally_costs_neighbours(profile, function, render);
	u128 total = found.function.total.value;

	return json_pack("{so? so so}", "function",
			 found.function.name ? row_json(&found.function) : NULL, "callers",
			 neighbours_json(found.callers, total), "callees",
			 neighbours_json(found.callees, total));
}

/*
 * No stack says how far it was scaled. But where all samples were taken at about one period, what
 * the stacks that `function` picks weigh beyond that period each must come from scaling. Otherwise
 * they are taken to be like the rest.
 */
static u128 estimated_value(const TallyProfile *profile, enum tally_side side,
			    enum tally_value value)
{
	const struct sampling *sampling = &profile->sampling[side];
	u128 all = sampling->kept_weight;
	/* Numbers of samples are never scaled. */
	u128 estimated = value == VALUE_WEIGHT ? MIN(sampling->estimated_weight, all) : 0;
	u128 shown = estimated ? tally_profile_kept(profile, side, value) : 0;

	if (shown >= all || !shown)
		return shown ? estimated : 0;

	long double period = (long double)(all - estimated) / MAX(sampling->kept, 1);

	if (period > sampling->least_weight * LIKE_PERIODS)
		return (u128)roundl((long double)estimated * shown / all);

	u128 taken = (u128)roundl(period * tally_profile_kept(profile, side, VALUE_SAMPLES));

	return MIN(shown - MIN(taken, shown), estimated);
}

json_t *tally_costs_summary_json(const TallyProfile *profile, enum tally_side side,
				 const struct tally_render *render)
{
	u128 total = tally_profile_total(profile, side, render->value),
	     whole = MAX(render->whole, total);
	bool unknown = profile->sampling[side].unknown;
	json_t *lost = tally_json_sum(profile_loss(profile, side, LOSS_LOST, render->value));
	json_t *dropped = tally_json_sum(profile_loss(profile, side, LOSS_DROPPED, render->value));
	json_t *summary = json_pack(
		"{so so ss ss so so so so so so so}", "event", tally_json_text(render->event),
		"unit", tally_json_text(render_unit(profile, render, render->value)), "aggregation",
		tally_aggregation_name(render->aggregation), "value",
		tally_value_text(render->value), "total", tally_json_sum(total), "samples",
		tally_json_sum(tally_profile_total(profile, side, VALUE_SAMPLES)), "lost", lost,
		"dropped", dropped, "estimated",
		tally_json_sum(estimated_value(profile, side, render->value)), "whole",
		tally_json_sum(whole), "share_of_whole", tally_json_share(total, whole));

	if (unknown) {
		json_object_set_new(summary, "lost", json_null());
		json_object_set_new(summary, "dropped", json_null());
	}
	return summary;
}
