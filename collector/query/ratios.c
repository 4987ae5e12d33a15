#include "collector/query/ratios.h"

#include "collector/query/answer.h"
#include "collector/query/merge.h"
#include "tally/profile/costs.h"

#define MAX_EVENTS 16

static void add_siblings(GPtrArray *events, const struct surveyed *source, unsigned group)
{
	for (size_t i = 0; i < surveyed_n_readings(source) && events->len < MAX_EVENTS; i++) {
		const struct reading *reading = surveyed_reading(source, i);

		if (reading->group == group && reading->primary &&
		    reading->facts.flags & (TALLY_FLAG(SAMPLED) | TALLY_FLAG(GROUP_READ)) &&
		    !g_ptr_array_find_with_equal_func(events, reading->event, g_str_equal, NULL))
			g_ptr_array_add(events, g_strdup(reading->event));
	}
}

/* The selection's event, then the others of its group. */
static GStrv find_events(const Selection *selection, GError **error)
{
	Selection every = *selection;
	g_autoptr(Survey) survey = NULL;
	GPtrArray *events;

	every.events = NULL;
	every.query.event = NULL;
	survey = survey_take(&every, error);
	if (!survey)
		return NULL;
	events = g_ptr_array_new_null_terminated(2, NULL, true);
	g_ptr_array_add(events, g_strdup(selection->query.event));
	for (size_t i = 0; i < survey->sources->len; i++) {
		const struct surveyed *source = survey->sources->pdata[i];

		for (size_t r = 0; r < surveyed_n_readings(source); r++) {
			const struct reading *reading = surveyed_reading(source, r);

			if (reading->primary && g_str_equal(reading->event, selection->query.event))
				add_siblings(events, source, reading->group);
		}
	}
	return (GStrv)g_ptr_array_free(events, false);
}

static TallyProfile *profile_of(const Selection *selection, const char *event, GError **error)
{
	g_autoptr(TallyProfile) profile = tally_profile_new();
	g_autoptr(Namer) namer = namer_new(profile);
	Selection one = *selection;

	one.query.event = event;
	selection_allow_cuts(&one, 0);
	return merge_stacks(namer, SIDE_MAIN, &one, false, error) ? g_steal_pointer(&profile)
								  : NULL;
}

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

static json_t *table_json(const Selection *selection, size_t limit, GError **error)
{
	g_autoptr(json_t) table = json_pack("{s[] s[] s[]}", "events", "totals", "ratios");
	json_t *rows = NULL;
	u128 hidden = 0;

	for (const char *const *event = selection->events; *event; event++) {
		g_autoptr(TallyProfile) profile = profile_of(selection, *event, error);

		if (!profile)
			return NULL;
		if (!rows) {
			rows = rows_new(profile, limit);
			json_object_set_new(table, "functions", rows);
		}
		json_array_append_new(json_object_get(table, "events"), tally_json_text(*event));
		hidden += add_column(table, profile);
	}
	if (!hidden)
		json_array_remove(rows, json_array_size(rows) - 1);
	return g_steal_pointer(&table);
}

json_t *ratios_answer(const Selection *selection, size_t limit, GError **error)
{
	g_auto(GStrv) events = find_events(selection, error);
	g_autoptr(json_t) table = NULL;
	g_autoptr(Survey) survey = NULL;
	Selection group = *selection;
	u128 total, whole = 0;
	json_t *answer;

	if (!events || (selection->match && !selection_whole(selection, false, &whole, error)))
		return NULL;
	group.events = (const char *const *)events;
	group.query.event = NULL;
	table = table_json(&group, limit, error);
	survey = table ? survey_take(&group, error) : NULL;
	answer = survey ? answer_new(survey, !json_array_size(json_object_get(table, "functions")),
				     error)
			: NULL;
	if (!answer)
		return NULL;
	json_object_set_new(answer, "event", tally_json_text(events[0]));
	json_object_set_new(answer, "unit", json_string(tally_event_unit(events[0])));
	total = tally_json_sum_value(json_array_get(json_object_get(table, "totals"), 0));
	whole = MAX(whole, total);
	json_object_set_new(answer, "total", tally_json_sum(total));
	json_object_set_new(answer, "whole", tally_json_sum(whole));
	json_object_set_new(answer, "share_of_whole", tally_json_share(total, whole));
	json_object_update(answer, table);
	return answer;
}
