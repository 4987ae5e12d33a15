/* GET /v1/ratios: each function's cost in every event of a sampled group. */
#include "collector/query/ratios.h"

#include "collector/api/v1/handlers.h"
#include "collector/api/v1/parameters.h"
#include "collector/api/v1/reply.h"
#include "collector/api/v1/write_answer.h"
#include "tally/profile/costs.h"

/* Appends a value to the array `key`, and its ratio to that array's first to `ratios_key`. */
static void append_value(json_t *row, const char *key, const char *ratios_key, u128 value)
{
	json_t *values = json_object_get(row, key);

	json_array_append_new(values, tally_json_sum(value));
	json_array_append_new(
		json_object_get(row, ratios_key),
		tally_json_share(value, tally_json_sum_value(json_array_get(values, 0))));
}

static json_t *row_new(const struct tally_name *name, u128 samples)
{
	return json_pack("{ss ss so s[] s[] s[] s[]}", "name", name->text, "kind",
			 tally_kind_text(name->kind), "samples", tally_json_sum(samples), "self",
			 "total", "self_ratios", "total_ratios");
}

/* The leader's top functions, and a last row for the rest. */
static json_t *rows_new(const TallyProfile *leader, size_t limit)
{
	g_autofree struct tally_cost *weights =
		tally_profile_costs(leader, SIDE_MAIN, VALUE_WEIGHT);
	g_autofree struct tally_cost *samples =
		tally_profile_costs(leader, SIDE_MAIN, VALUE_SAMPLES);
	g_autoptr(GArray) ranked = tally_costs_rank(leader, weights);
	u128 rest = tally_profile_total(leader, SIDE_MAIN, VALUE_SAMPLES);
	size_t n_names;
	const struct tally_name *names = tally_profile_names(leader, &n_names);
	json_t *rows = json_array();

	for (size_t i = 0; i < ranked->len && json_array_size(rows) < limit; i++) {
		uint32_t name = g_array_index(ranked, uint32_t, i);

		if (names[name].kind == KIND_PROCESS)
			continue;
		json_array_append_new(rows, row_new(&names[name], samples[name].self));
		rest -= samples[name].self;
	}
	json_array_append_new(rows,
			      row_new(&(struct tally_name){ TALLY_OTHER, KIND_MARKER }, rest));
	return rows;
}

/* Returns what the last row got. */
static u128 add_column(json_t *table, const TallyProfile *profile)
{
	g_autofree struct tally_cost *costs = tally_profile_costs(profile, SIDE_MAIN, VALUE_WEIGHT);
	u128 rest = tally_profile_total(profile, SIDE_MAIN, VALUE_WEIGHT);
	json_t *rows = json_object_get(table, "functions");
	json_t *other = json_array_get(rows, json_array_size(rows) - 1);

	append_value(table, "totals", "ratios", rest);
	for (size_t i = 0; i + 1 < json_array_size(rows); i++) {
		json_t *row = json_array_get(rows, i);
		uint32_t name = tally_profile_find(profile,
						   json_string_value(json_object_get(row, "name")));
		struct tally_cost cost =
			name == TALLY_NO_NAME ? (struct tally_cost){ 0 } : costs[name];

		append_value(row, "self", "self_ratios", cost.self);
		append_value(row, "total", "total_ratios", cost.total);
		rest -= cost.self;
	}
	append_value(other, "self", "self_ratios", rest);
	json_array_append_new(json_object_get(other, "total"), json_null());
	json_array_append_new(json_object_get(other, "total_ratios"), json_null());
	return rest;
}

static json_t *ratios_json(const Ratios *ratios, size_t limit)
{
	json_t *object = answer_json(&ratios->answer),
	       *rows = rows_new(ratios->profiles->pdata[0], limit);
	u128 hidden = 0;

	json_object_set_new(object, "total", tally_json_sum(ratios->total));
	json_object_set_new(object, "whole", tally_json_sum(ratios->whole));
	json_object_set_new(object, "share_of_whole",
			    tally_json_share(ratios->total, ratios->whole));
	json_object_update_new(object,
			       json_pack("{so s[] s[] so}", "events", texts_json(ratios->events),
					 "totals", "ratios", "functions", rows));
	for (size_t i = 0; i < ratios->profiles->len; i++)
		hidden += add_column(object, ratios->profiles->pdata[i]);
	if (!hidden)
		json_array_remove(rows, json_array_size(rows) - 1);
	return object;
}

bool get_ratios(TallyRequest *request, void *api, GError **error)
{
	g_autoptr(Selection) selection = NULL;
	g_auto(Ratios) ratios = { 0 };
	size_t limit = TALLY_DEFAULT_ROWS;

	if (!parameter_count(request, "limit", MAX_ROWS, &limit, error))
		return false;
	selection = parameter_selection(request, api, SELECT_ONE_EVENT, error);
	return selection && ratios_query(&ratios, selection, error) &&
	       reply_json(request, &ratios.answer, ratios_json(&ratios, limit));
}
