/* The roll call of a survey: its sources as hosts, each with its state and its coverage. */
#pragma once

#include "collector/query/coverage.h"
#include "collector/query/survey.h"
#include "tally/audit/audit.h"

/* One agent under one name. */
struct host {
	const struct surveyed *latest; /* of those selected */
	const char *shown;	       /* its name, with the start of its id if it has a namesake */
	bool namesake;
	enum host_state state;
	struct coverage coverage;
	int64_t received_unix_ns;
	/* How much of the range it ran in with a wrong clock, and how far ahead that was. */
	int64_t misfiled_ns, skew_ns;
	/* A selection of all captures follows just one of each host's, if it can the default. */
	const char *capture;
	struct surveyed *const *sources;
	size_t n_sources;
};

typedef struct Roll {
	GArray *hosts; /* in order of name, then id */
	GStringChunk *text;
} Roll;

/* The survey must outlive it. */
Roll *roll_call(const Survey *survey, GError **error);
void roll_free(Roll *roll);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Roll, roll_free)

static inline const struct host *roll_host(const Roll *roll, size_t index)
{
	return &g_array_index(roll->hosts, struct host, index);
}

bool host_follows(const struct host *host, const struct surveyed *source);
/* Adds its facts and its coverage. False if the range neither has nor lacks anything of it. */
bool host_add_to_audit(const struct host *host, TallyAudit *audit);
const char *host_state_name(enum host_state state);

/* The agent is no longer expected, until it next sends something. */
bool roll_retire(Store *store, const char *agent, int64_t now_unix_ns, GError **error);
