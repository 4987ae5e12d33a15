/*
 * A plan: one fleet capture as the store keeps it. It decides by itself whether a host takes part,
 * so every collector that reads it gives the same answer. Read-only once stored.
 */
#pragma once

#include "collector/store/store.h"
#include "tally/wire/batch.h"
#include "tally/wire/order.h"

/* Hosts that start within this still run for the whole duration. */
#define PLAN_GRACE_NS (2 * NS_PER_S)
/* How long a plan and its reports are kept after its deadline. */
#define PLAN_KEPT_NS (NS_PER_S * 3600 * 24 * 30)
#define PLAN_ID_DIGITS (2 * (size_t)TALLY_ID_BYTES)

typedef struct Plan {
	char *id;
	int version;	   /* of the format that it is stored in */
	TallyOrder *order; /* with a name and a duration */
	char *match;	   /* or NULL */
	TallySelector *selector;
	double fraction;
	int64_t cutoff; /* a matching host takes part if its random rank is no higher */
	int64_t created_ns, deadline_ns;
	int64_t stopped_ns; /* or 0 */
	bool failed;	    /* it was stopped because every host had failed, and not by an admin */
	json_t *triggered;  /* NULL, or its one host and what set it off: see triggered.h */
} Plan;

/* From the body of POST /v1/captures. */
Plan *plan_new(const json_t *request, int64_t now_unix_ns, GError **error);
void plan_free(Plan *plan);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Plan, plan_free)

/* What an agent says of itself. The terms of `match` on its sample labels do not choose hosts. */
struct plan_host {
	GHashTable *labels; /* names to values, with "agent" and "host" */
	const char *const *sample_labels;
};

/*
 * A host is an agent id and a host name together, since cloned machines may share either. Its key
 * is the id's PLAN_ID_DIGITS digits, then the name. The caller frees it.
 */
char *plan_host_key(const struct plan_host *host);
/*
 * If the host matches, its key is added to `hosts`, a set that frees its keys. Fails if `match`
 * would filter its samples, and the capture cannot do that.
 */
bool plan_add_if_matching(const Plan *plan, const struct plan_host *host, GHashTable *hosts,
			  GError **error);
/*
 * `hosts` has the hosts known to match. Removes all but the plan's fraction of them, rounded up,
 * and sets the cutoff that picks exactly those.
 */
void plan_draw(Plan *plan, GHashTable *hosts);
bool plan_selects(const Plan *plan, const struct plan_host *host);

/* The request, with what was left out filled in. */
json_t *plan_request_json(const Plan *plan);

bool plan_save(const Plan *plan, Store *store, GError **error);
Plan *plan_load(Store *store, const char *id, GError **error);
/* Of Plan: newest first. With the id of a plan in `before`, only those that are older. */
GPtrArray *plan_load_latest(Store *store, const char *before, GError **error);
/* Of Plan: those whose deadline has not passed. Cheap, however many there have been. */
GPtrArray *plan_load_current(Store *store, GError **error);
