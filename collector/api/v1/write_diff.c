#include "collector/api/v1/write_diff.h"

#include <math.h>

static json_t *share_change_json(const struct tally_share_change *change)
{
	double interval[2];
	bool tested = tally_share_change_interval(change, interval);
	json_t *object = json_object();

	json_object_set_new(object, "base_value", tally_json_sum(change->values[SIDE_BASE]));
	json_object_set_new(object, "value", tally_json_sum(change->values[SIDE_MAIN]));
	json_object_set_new(object, "base_share", json_real(change->shares[SIDE_BASE]));
	json_object_set_new(object, "share", json_real(change->shares[SIDE_MAIN]));
	json_object_set_new(object, "change", json_real(tally_share_change_size(change)));
	json_object_set_new(object, "interval",
			    tested ? json_pack("[ff]", interval[0], interval[1]) : json_null());
	json_object_set_new(object, "p", tally_json_real(change->p));
	json_object_set_new(object, "significant",
			    json_boolean(tally_share_change_is_significant(change)));
	return object;
}

static json_t *function_change_json(const struct function_change *row)
{
	return json_pack("{ss ss sb so so}", "name", row->name, "kind", tally_kind_text(row->kind),
			 "significant", tally_change_is_significant(&row->change), "self",
			 share_change_json(&row->change.of[MEASURE_SELF]), "total",
			 share_change_json(&row->change.of[MEASURE_TOTAL]));
}

static json_t *summary_json(const struct tally_diff_summary *summary)
{
	g_autofree char *message = tally_diff_summary_message(summary);
	json_t *object = json_object();

	json_object_set_new(object, "enough", json_boolean(summary->by_hosts || summary->by_time));
	json_object_set_new(object, "message", json_string(message));
	json_object_set_new(object, "level", json_real(TALLY_DIFF_LEVEL));
	json_object_set_new(object, "comparisons", tally_json_sum(summary->n_comparisons));
	json_object_set_new(object, "significant", tally_json_sum(summary->n_significant));
	json_object_set_new(object, "hosts", tally_json_sum(summary->n_hosts[SIDE_MAIN]));
	json_object_set_new(object, "base_hosts", tally_json_sum(summary->n_hosts[SIDE_BASE]));
	json_object_set_new(object, "buckets", tally_json_sum(summary->n_buckets[SIDE_MAIN]));
	json_object_set_new(object, "base_buckets", tally_json_sum(summary->n_buckets[SIDE_BASE]));
	return object;
}

json_t *diff_json(const Diff *diff)
{
	json_t *rows = json_array();

	for (size_t i = 0; i < diff->changes->len; i++)
		json_array_append_new(rows, function_change_json(&g_array_index(
						    diff->changes, struct function_change, i)));
	return json_pack("{so so}", "test", summary_json(&diff->summary), "changes", rows);
}

static void write_share_change(GString *out, const struct tally_share_change *change)
{
	g_string_append_printf(out, " %7.2f%% %7.2f%% %+7.2f", 100 * change->shares[SIDE_BASE],
			       100 * change->shares[SIDE_MAIN],
			       100 * tally_share_change_size(change));
	if (isfinite(change->p))
		g_string_append_printf(out, " %8.2g%c", change->p,
				       tally_share_change_is_significant(change) ? '*' : ' ');
	else
		g_string_append_printf(out, " %8s ", "-");
}

void diff_write_table(GString *out, const Diff *diff)
{
	g_string_append_printf(out, "#%8s %8s %7s %8s  %8s %8s %7s %8s   function\n", "self was",
			       "is", "points", "p", "total was", "is", "points", "p");
	for (size_t i = 0; i < diff->changes->len; i++) {
		const struct function_change *row =
			&g_array_index(diff->changes, struct function_change, i);

		write_share_change(out, &row->change.of[MEASURE_SELF]);
		g_string_append_c(out, ' ');
		write_share_change(out, &row->change.of[MEASURE_TOTAL]);
		g_string_append_printf(out, "  %s\n", row->name);
	}
}
