#include "collector/query/capture_overlap.h"

/* The time in which one source measured one event. Strings are interned, so addresses compare. */
struct measured {
	const char *event, *capture;
	struct tally_range range;
};

static int compare_measured(const void *left, const void *right)
{
	const struct measured *a = left, *b = right;

	return strcmp(a->event, b->event) ?: COMPARE(a->range.from_ns, b->range.from_ns);
}

/* A profile holds only samples, so a capture that just counted the event adds nothing to it. */
static bool adds_to_answer(const struct reading *reading, bool is_profile)
{
	const struct tally_facts *facts = reading->matching ?: &reading->facts;

	return reading->primary && (facts->sum[SUM_KEPT] || (!is_profile && facts->sum[SUM_COUNT]));
}

/* In order of event, then of start. */
static GArray *list_measured(const struct host *host, bool is_profile)
{
	GArray *all = g_array_new(false, false, sizeof(struct measured));

	for (size_t i = 0; i < host->n_sources; i++) {
		const struct source_info *source = host->sources[i];

		if (!host_includes(host, source) || source->left_out || source->identity.imported)
			continue;
		for (size_t r = 0; r < source_info_n_readings(source); r++) {
			const struct reading *reading = source_info_reading(source, r);
			struct measured measured = { reading->event,
						     source->identity.capture,
						     { reading->facts.low[LOW_START_NS],
						       reading->facts.high[HIGH_END_NS] } };

			if (adds_to_answer(reading, is_profile))
				g_array_append_val(all, measured);
		}
	}
	g_array_sort(all, compare_measured);
	return all;
}

/* Describes the host's first overlap in `found`, or leaves that as it is and returns false. */
static bool find_overlap(const struct host *host, bool is_profile, struct tally_overlap *found)
{
	g_autoptr(GArray) all = list_measured(host, is_profile);
	const struct measured *last_to_end = NULL;

	for (size_t i = 0; i < all->len; i++) {
		const struct measured *next = &g_array_index(all, struct measured, i);

		if (last_to_end && last_to_end->event != next->event)
			last_to_end = NULL;
		if (last_to_end && last_to_end->capture != next->capture &&
		    next->range.from_ns < last_to_end->range.to_ns) {
			*found = (struct tally_overlap){ host->display_name,
							 next->event,
							 { last_to_end->capture, next->capture } };
			return true;
		}
		if (!last_to_end || next->range.to_ns > last_to_end->range.to_ns)
			last_to_end = next;
	}
	return false;
}

void capture_overlap_note(TallyAudit *audit, const HostList *hosts)
{
	struct tally_overlap first, other;
	size_t n_hosts = 0;

	for (size_t i = 0; i < hosts->items->len; i++)
		if (host_list_at(hosts, i)->n_sources > 1)
			n_hosts += find_overlap(host_list_at(hosts, i), tally_audit_profiled(audit),
						n_hosts ? &other : &first);
	if (n_hosts)
		tally_audit_note_overlap(audit, &first, n_hosts);
}
