#include "collector/ingest/meter.h"

#include "tally/http/metrics.h"

/* Agents choose the names of events, and each is a label value. The rest count as "other". */
#define MAX_EVENTS 64

struct Meter {
	GMutex lock;
	uint64_t counts[METER_COUNTS];
	uint64_t outcomes[METER_OUTCOMES];
	GTree *events; /* name to struct tally_facts */
};

static const struct {
	const char *name, *help;
} counts[METER_COUNTS] = {
	[METER_BYTES] = { "tally_collector_upload_bytes_total", "Bytes of uploads received." },
	[METER_MALFORMED] = { "tally_collector_uploads_malformed_total",
			      "Uploads refused as malformed or too large." },
	[METER_PUSHED_BACK] = { "tally_collector_uploads_pushed_back_total",
				"Uploads put off by overload, a full disk or a failing store." },
	[METER_RATE_LIMITED] = { "tally_collector_uploads_rate_limited_total",
				 "Uploads put off because their host was past --max-host-rate." },
	[METER_STUBS] = { "tally_collector_stubs_total",
			  "Batches stored without stacks, which an agent's spool had to discard." },
	[METER_DROPPED_LABELS] = { "tally_collector_pushed_labels_dropped_total",
				   "Labels left off pushed profiles whose senders had too many." },
};

struct term {
	const char *name;
	enum tally_sum sum;
};

static const struct family {
	const char *name, *help, *label;
	struct term terms[6];
	bool in_seconds;
} families[] = {
	{ "tally_collector_samples_total",
	  "Samples in stored batches, by what became of them on their host.",
	  "state",
	  { { "kept", SUM_KEPT },
	    { "lost", SUM_LOST },
	    { "dropped", SUM_DROPPED },
	    { "excluded", SUM_EXCLUDED } } },
	{ "tally_collector_ledger_total",
	  "The ledger of stored batches, in the unit of each event.",
	  "term",
	  { { "counted", SUM_COUNT },
	    { "sampled", SUM_KEPT_WEIGHT },
	    { "lost", SUM_LOST_WEIGHT },
	    { "dropped", SUM_DROPPED_WEIGHT },
	    { "excluded", SUM_EXCLUDED_WEIGHT } } },
	{ "tally_collector_event_time_seconds_total",
	  "How long the events of stored batches were enabled, running and throttled.",
	  "state",
	  { { "enabled", SUM_ENABLED_NS },
	    { "running", SUM_RUNNING_NS },
	    { "throttled", SUM_THROTTLED_NS } },
	  .in_seconds = true },
};

const char *meter_outcome_name(Tally__Outcome outcome)
{
	static const char *const names[METER_OUTCOMES] = {
		[TALLY_OUTCOME(RETRY)] = "retry",
		[TALLY_OUTCOME(STORED)] = "stored",
		[TALLY_OUTCOME(DUPLICATE)] = "duplicate",
		[TALLY_OUTCOME(REJECTED)] = "rejected",
	};

	return names[outcome];
}

static int compare_names(const void *a, const void *b, void *unused)
{
	return strcmp(a, b);
}

Meter *meter_new(void)
{
	Meter *meter = g_new0(Meter, 1);

	g_mutex_init(&meter->lock);
	meter->events = g_tree_new_full(compare_names, NULL, g_free, g_free);
	return meter;
}

void meter_free(Meter *meter)
{
	g_tree_unref(meter->events);
	g_mutex_clear(&meter->lock);
	g_free(meter);
}

void meter_add(Meter *meter, enum meter_count count, uint64_t amount)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&meter->lock);

	meter->counts[count] += amount;
}

static struct tally_facts *totals_of(Meter *meter, const char *event)
{
	struct tally_facts *totals = g_tree_lookup(meter->events, event);

	if (!totals && g_tree_nnodes(meter->events) >= MAX_EVENTS) {
		event = "other";
		totals = g_tree_lookup(meter->events, event);
	}
	if (!totals) {
		totals = g_new0(struct tally_facts, 1);
		g_tree_insert(meter->events, g_strdup(event), totals);
	}
	return totals;
}

void meter_add_item(Meter *meter, const struct store_item *item)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&meter->lock);
	const Tally__Batch *message = item->batch->message;

	meter->outcomes[item->outcome]++;
	/* Pushed samples, whose losses are unknown, would water down the share that agents lose. */
	if (item->outcome != TALLY_OUTCOME(STORED) || message->pushed)
		return;
	meter->counts[METER_STUBS] += message->stub;
	for (size_t i = 0; i < message->n_readings; i++) {
		const char *event = tally_str(message->readings[i]->event);
		struct tally_facts facts;

		if (!(message->readings[i]->flags & TALLY_FLAG(OPENED)) ||
		    tally_batch_find_reading(message, event) != (int)i)
			continue;
		tally_facts_of(&facts, message, i, item->skew_ns);
		/* The ledger's term leaves out what scaling added. */
		facts.sum[SUM_KEPT_WEIGHT] = tally_facts_sampled_weight(&facts);
		tally_facts_add(totals_of(meter, event), &facts);
	}
}

static void write_family(Meter *meter, const struct family *family, GString *out)
{
	double unit = family->in_seconds ? NS_PER_S : 1;

	tally_metric_family(out, family->name, "counter", family->help);
	for (GTreeNode *at = g_tree_node_first(meter->events); at; at = g_tree_node_next(at)) {
		const struct tally_facts *totals = g_tree_node_value(at);

		for (const struct term *term = family->terms; term->name; term++)
			tally_metric_value(out, family->name, (double)totals->sum[term->sum] / unit,
					   "event", g_tree_node_key(at), family->label, term->name,
					   NULL);
	}
}

void meter_write(Meter *meter, GString *out)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&meter->lock);
	const char *batches = "tally_collector_batches_total";

	tally_metric_family(out, batches, "counter", "Batches received, by outcome.");
	for (unsigned i = 0; i < METER_OUTCOMES; i++)
		tally_metric_value(out, batches, meter->outcomes[i], "outcome",
				   meter_outcome_name(i), NULL);
	for (unsigned i = 0; i < METER_COUNTS; i++)
		tally_metric(out, counts[i].name, counts[i].help, meter->counts[i]);
	for (size_t i = 0; i < G_N_ELEMENTS(families); i++)
		write_family(meter, &families[i], out);
}
