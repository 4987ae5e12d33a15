#include "collector/query/answer.h"

#include "collector/query/capture_overlap.h"
#include "collector/query/erased.h"
#include "collector/query/event_hosts.h"
#include "collector/query/levels.h"
#include "collector/query/matching.h"
#include "collector/query/plausible.h"
#include "collector/query/runtime_gaps.h"
#include "collector/query/service_accounts.h"
#include "collector/query/text_set.h"
#include "collector/query/unnamed_files.h"
#include "collector/store/damage.h"
#include "tally/audit/plausible.h"
#include "tally/base/text.h"

void answer_check_labels(const Answer *answer, const char *parameter, const char *const *labels)
{
	GHashTable *known = answer->sources->label_names;
	g_auto(GStrv) names = text_set_sorted(known, SIZE_MAX);
	g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);

	/* With no source at all, the answer says what has data instead. */
	for (; *names && *labels; labels++)
		if (!g_hash_table_contains(known, *labels) &&
		    g_hash_table_add(seen, (char *)*labels))
			tally_audit_note_unknown_label(
				answer->auditing, parameter, *labels,
				tally_text_nearest(*labels, (const char *const *)names));
}

bool answer_begin_listing(Answer *answer, Selection *selection, GError **error)
{
	struct tally_ranges range = selection_ranges(selection);

	answer->selection = selection;
	answer->event = selection->query.event;
	answer->sources = source_list_read(selection, error);
	if (!answer->sources)
		return false;
	plausible_keep_only(selection, answer->sources);
	answer->auditing = tally_audit_new();
	tally_audit_note_range(answer->auditing, &range);
	if (selection->match)
		answer_check_labels(answer, "match", tally_selector_labels(selection->match));
	answer->filtered = source_list_is_narrowed(answer->sources);
	if (answer->event)
		measure_of_event(&answer->measure, answer->sources, answer->event, NULL);
	return true;
}

bool answer_begin(Answer *answer, Selection *selection, GError **error)
{
	return answer_begin_listing(answer, selection, error) &&
	       (!answer->event ||
		measure_of_event(&answer->measure, answer->sources, answer->event, error));
}

/* The events that have samples in the range. */
static GStrv sampled_events(const SourceList *sources)
{
	g_autoptr(GHashTable) events = text_set_new();

	for (size_t i = 0; i < sources->items->len; i++) {
		const struct source_info *source = sources->items->pdata[i];

		for (size_t r = 0; r < source_info_n_readings(source); r++)
			if (source_info_reading(source, r)->facts.sum[SUM_KEPT])
				text_set_add(events, source_info_reading(source, r)->event);
	}
	return text_set_sorted(events, SIZE_MAX);
}

/*
 * Lets the audit judge stacks by the samples that the selector accepts, not by their whole hosts.
 */
static bool read_matching_facts(Answer *answer, GError **error)
{
	g_auto(GStrv) events = sampled_events(answer->sources);

	for (char **event = events; *event; event++) {
		u128 n_samples;

		if (!matching_count_samples(answer->sources, *event, &n_samples, error) ||
		    !matching_read_facts(answer->sources, *event, n_samples, error))
			return false;
	}
	return true;
}

static bool audit_runtime_gaps(const SourceList *sources, TallyAudit *audit, GError **error)
{
	g_auto(GStrv) events = sampled_events(sources);

	for (char **event = events; *event; event++)
		if (!runtime_gaps_audit(sources, *event, audit, error))
			return false;
	return true;
}

/* After all reading, since a repair may drop data while the query runs. */
static bool audit_damage(const Selection *selection, TallyAudit *audit, GError **error)
{
	struct store_query query = selection_with_left_out(selection);

	if (!damage_find(selection->context->store, &query, false, query.damaged, error))
		return false;
	if (*query.damaged)
		tally_audit_set_damaged(audit);
	return true;
}

static bool run_audit(Answer *answer, GError **error)
{
	g_autoptr(TallyAudit) audit = g_steal_pointer(&answer->auditing);

	if (answer->filtered && !answer->has_matching && !read_matching_facts(answer, error))
		return false;
	for (size_t i = 0; i < answer->hosts->items->len; i++)
		answer->n_hosts += host_add_to_audit(host_list_at(answer->hosts, i), audit);
	if (tally_audit_profiled(audit))
		event_hosts_note(audit, answer->sources, tally_audit_profiled(audit), USE_SAMPLES);
	capture_overlap_note(audit, answer->hosts);
	tally_audit_set_imports_left_out(audit, answer->sources->n_imports_left_out);
	tally_audit_set_expired(audit, answer->selection->query.expired_before_ns);
	erased_audit(answer->selection, audit);
	if (!service_accounts_audit(answer->sources, audit, error) ||
	    !audit_runtime_gaps(answer->sources, audit, error) ||
	    !audit_damage(answer->selection, audit, error))
		return false;
	answer->audit = tally_audit_evaluate(audit);
	return true;
}

bool answer_finish(Answer *answer, bool empty, GError **error)
{
	answer->hosts = host_list_new(answer->sources, error);
	if (!answer->hosts || !run_audit(answer, error))
		return false;
	if (empty)
		answer->available = available_captures(answer->selection, error);
	return !empty || answer->available;
}

bool answer_query(Answer *answer, Selection *selection, GError **error)
{
	return answer_begin(answer, selection, error) && unnamed_files_read(answer, error) &&
	       answer_finish(answer, source_list_is_empty(answer->sources), error);
}

void answer_clear(Answer *answer)
{
	g_clear_pointer(&answer->auditing, tally_audit_free);
	g_clear_pointer(&answer->audit, tally_audit_result_free);
	g_clear_pointer(&answer->available, g_array_unref);
	g_clear_pointer(&answer->hosts, host_list_free);
	g_clear_pointer(&answer->sources, source_list_free);
}

struct unfiltered {
	const Answer *answer;
	enum tally_value value;
	Snapshots snapshots;
	u128 total;
};

static bool add_to_unfiltered(void *context, const struct store_facts *row, GError **error)
{
	struct unfiltered *sum = context;
	const struct source_info *source = source_list_find(sum->answer->sources, row->source->id);
	u128 value = row->facts.sum[sum->value == VALUE_SAMPLES ? SUM_KEPT : SUM_KEPT_WEIGHT];

	if (!row->primary || !measure_equal(row->measure, sum->answer->measure))
		return true;
	if (!(source && source->selected) && !tally_facts_are_plausible(&row->facts, row->event))
		return true;
	for (int loss = 0; loss < TALLY_LOSSES; loss++)
		value += tally_loss_value(&row->facts, loss, sum->value);
	if (measure_is_level(row->measure))
		value = snapshots_divide(&sum->snapshots, row->source->id, row->event, WHOLE_RANGE,
					 value);
	sum->total += value;
	return true;
}

bool answer_unfiltered_total(const Answer *answer, enum tally_value value, u128 total, u128 *whole,
			     GError **error)
{
	struct unfiltered sum = { answer, value, snapshots_new() };
	struct store_query query = answer->selection->query;
	Store *store = answer->selection->context->store;
	bool is_level = measure_is_level(answer->measure), done;

	query.event = answer->event;
	query.match = NULL;
	done = !answer->selection->match ||
	       ((!is_level || snapshots_read(&sum.snapshots, store, &query, error)) &&
		store_facts(store, &query, add_to_unfiltered, &sum, error));
	snapshots_clear(&sum.snapshots);
	*whole = MAX(is_level ? level_round(sum.total) : sum.total, total);
	return done;
}
