/*
 * An order: a capture as someone asks for it. A JSON body, a config section and a query string
 * all come through here, on the collector and on the agent, so each field has one spelling and one
 * check. Whether its events and its target exist only a host can tell.
 */
#pragma once

#include "tally/base/json.h"

#define TALLY_MAX_ORDER_BYTES (16 * KIB)
#define TALLY_MAX_ORDER_NS (NS_PER_S * 3600 * 24)
#define TALLY_MAX_SERVICE_COUNTERS 64
#define TALLY_DEFAULT_ORDER_NS (30 * NS_PER_S)
#define TALLY_DEFAULT_CAPTURE "default"
/* The label of a triggered capture's run, which says what set it off. */
#define TALLY_TRIGGER_LABEL "triggered_by"

/* What was not asked for is 0 or NULL. */
typedef struct TallyOrder {
	char *name;
	GStrv events;		   /* lists in perf's syntax */
	GStrv counters;		   /* counted beside the sampled events */
	uint64_t service_counters; /* how many of the busiest cgroups get copies of the counters */
	char *mode;		   /* "sample" or "count" */
	uint64_t period, frequency;
	uint64_t pid;
	char *cpus, *cgroup;
	char *call_graph;
	GStrv include; /* selectors, of which a sample must match one */
	int64_t duration_ns;
	bool located; /* its profile is for a format with room for lines. It is not in the JSON */
} TallyOrder;

TallyOrder *tally_order_new(void);
TallyOrder *tally_order_copy(const TallyOrder *order);
void tally_order_free(TallyOrder *order);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TallyOrder, tally_order_free)

/* Sets a field, or adds to a list, and checks it against the others. Free the order if it fails. */
bool tally_order_set(TallyOrder *order, const char *field, const char *value, GError **error);
TallyOrder *tally_order_from_json(const json_t *object, GError **error);
/* What tally_order_from_json() reads back as the same order. It always has `events` and `mode`. */
json_t *tally_order_json(const TallyOrder *order);

bool tally_order_samples(const TallyOrder *order);
/* Never empty: cpu-clock unless it names others. */
const char *const *tally_order_events(const TallyOrder *order);

/* A new capture id, "KIND-20260105-101500-4fa3c1", which sorts by time and can be its name. */
char *tally_order_make_id(const char *kind, int64_t unix_ns);

/* Around the times of a link, for hosts whose clocks are a little off. */
#define TALLY_LINK_MARGIN_NS (60 * NS_PER_S)
/* A trigger's runs share a name, so a wider one would take in its neighbours. */
#define TALLY_TRIGGER_MARGIN_NS NS_PER_S

/*
 * Sets "event", "from", "to", "profile" and "counters" in `capture`: how to ask the collector at
 * `base_url` for its result. `event` may be NULL until a host has named the first one.
 */
void tally_order_add_links(const TallyOrder *order, const char *base_url, const char *event,
			   int64_t from_unix_ns, int64_t to_unix_ns, int64_t margin_ns,
			   json_t *capture);
