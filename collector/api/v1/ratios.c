/* GET /v1/ratios: each function's cost in every event of a sampled group. */
#include "collector/query/ratios.h"

#include "collector/api/v1/handlers.h"
#include "collector/api/v1/parameters.h"
#include "collector/api/v1/reply.h"
#include "collector/api/v1/write_answer.h"

/* Appends an event's value, and its ratio to the leader's. */
static void append_value(json_t *values, json_t *ratios, u128 value, u128 leader, bool known)
{
	json_array_append_new(values, known ? tally_json_sum(value) : json_null());
	json_array_append_new(ratios, known ? tally_json_share(value, leader) : json_null());
}

static json_t *row_json(const struct tally_ratio_row *row, bool has_total)
{
	json_t *selfs = json_array(), *self_ratios = json_array();
	json_t *totals = json_array(), *total_ratios = json_array();
	struct tally_cost leader = tally_ratio_cost(row, 0);

	for (size_t event = 0; event < row->costs->len; event++) {
		struct tally_cost cost = tally_ratio_cost(row, event);

		append_value(selfs, self_ratios, cost.self, leader.self, true);
		append_value(totals, total_ratios, cost.total, leader.total, has_total);
	}
	return json_pack("{ss ss so so so so so}", "name", row->name, "kind",
			 tally_kind_text(row->kind), "samples", tally_json_sum(row->samples),
			 "self", selfs, "total", totals, "self_ratios", self_ratios, "total_ratios",
			 total_ratios);
}

static json_t *ratios_json(const Ratios *ratios)
{
	const TallyRatioTable *table = ratios->table;
	json_t *object = answer_json(&ratios->answer);
	json_t *totals = json_array(), *total_ratios = json_array(), *rows = json_array();
	bool hides_any = false;

	for (size_t event = 0; event < table->totals->len; event++) {
		append_value(totals, total_ratios, g_array_index(table->totals, u128, event),
			     ratios->total, true);
		hides_any |= tally_ratio_cost(&table->other, event).self > 0;
	}
	for (size_t i = 0; i < table->n_rows; i++)
		json_array_append_new(rows, row_json(&table->rows[i], true));
	if (hides_any)
		json_array_append_new(rows, row_json(&table->other, false));
	json_object_set_new(object, "total", tally_json_sum(ratios->total));
	json_object_set_new(object, "whole", tally_json_sum(ratios->whole));
	json_object_set_new(object, "share_of_whole",
			    tally_json_share(ratios->total, ratios->whole));
	json_object_set_new(object, "events", texts_json(ratios->events));
	json_object_set_new(object, "totals", totals);
	json_object_set_new(object, "ratios", total_ratios);
	json_object_set_new(object, "functions", rows);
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
	return selection && ratios_query(&ratios, selection, limit, error) &&
	       reply_begin(&ratios.answer) &&
	       reply_json(request, &ratios.answer, ratios_json(&ratios));
}
