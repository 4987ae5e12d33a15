#include "collector/api/v1/write_answer.h"

#include "tally/base/text.h"

#define MAX_CAPTURES_IN_TEXT 10

json_t *texts_json(char *const *texts)
{
	json_t *array = texts ? json_array() : json_null();

	for (; texts && *texts; texts++)
		json_array_append_new(array, tally_json_text(*texts));
	return array;
}

void measure_set_json(json_t *object, struct store_measure measure)
{
	const char *aggregation = tally_aggregation_name(measure.aggregation);

	json_object_set_new(object, "unit", tally_json_text(measure.unit));
	json_object_set_new(object, "aggregation",
			    tally_json_text(measure.unit ? aggregation : NULL));
}

static json_t *available_json(const GArray *available)
{
	json_t *rows = json_array();

	for (size_t i = 0; i < available->len; i++) {
		const struct available_capture *capture =
			&g_array_index(available, struct available_capture, i);

		json_array_append_new(rows, json_pack("{so so so so so so}", "capture",
						      tally_json_text(capture->name), "events",
						      texts_json(capture->events), "sampled_events",
						      texts_json(capture->sampled_events), "hosts",
						      tally_json_sum(capture->n_hosts), "from",
						      tally_json_time(capture->from_ns), "to",
						      tally_json_time(capture->to_ns)));
	}
	return rows;
}

static char *scope_message(const Answer *answer)
{
	return g_strdup_printf("the ledger is that of %zu host%s over the whole range%s",
			       answer->n_hosts, answer->n_hosts == 1 ? "" : "s",
			       answer->filtered ? ", not of the matching samples alone: counts and "
						  "losses cannot be pinned on a process"
						: "");
}

static json_t *audit_json(const Answer *answer)
{
	g_autofree char *message = scope_message(answer);
	json_t *audit = tally_audit_write_json(answer->audit);

	json_object_set_new(audit, "scope",
			    json_pack("{so sb ss}", "hosts", tally_json_sum(answer->n_hosts),
				      "filtered", answer->filtered, "message", message));
	return audit;
}

json_t *answer_json(const Answer *answer)
{
	const Selection *selection = answer->selection;
	json_t *object = json_object();

	json_object_set_new(object, "event", tally_json_text(answer->event));
	measure_set_json(object, answer->measure);
	json_object_set_new(object, "captures", texts_json(selection->captures));
	json_object_set_new(object, "match", tally_json_text(selection->match_text));
	json_object_set_new(object, "from", tally_json_time(selection->query.from_ns));
	json_object_set_new(object, "to", tally_json_time(selection->query.to_ns));
	json_object_set_new(object, "resolution_ns", json_integer(selection->query.resolution_ns));
	if (answer->available)
		json_object_set_new(object, "available", available_json(answer->available));
	json_object_set_new(object, "audit", audit_json(answer));
	return object;
}

static void write_capture(GString *out, const struct available_capture *capture)
{
	g_string_append_printf(out, "  capture=%s from=%s to=%s", capture->name,
			       tally_time_text(capture->from_ns).text,
			       tally_time_text(capture->to_ns).text);
	for (char **event = capture->sampled_events; *event; event++) {
		g_string_append(out, " event=");
		tally_text_append_printable(out, *event);
	}
	g_string_append(out, *capture->sampled_events ? "\n" : " (counters only)\n");
}

void answer_write_text(GString *out, const Answer *answer)
{
	const GArray *available = answer->available;

	if (answer->selection->match_text) {
		g_autofree char *scope = scope_message(answer);

		g_string_append(out, "match: ");
		tally_text_append_printable(out, answer->selection->match_text);
		g_string_append_printf(out, "\n%s\n", scope);
	}
	if (!available)
		return;
	g_string_append(out, available->len ? "nothing matches; these have data:\n"
					    : "nothing matches: the collector has no data yet\n");
	for (size_t i = 0; i < MIN(available->len, MAX_CAPTURES_IN_TEXT); i++)
		write_capture(out, &g_array_index(available, struct available_capture, i));
}
