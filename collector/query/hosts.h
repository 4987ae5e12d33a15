/* The fleet: each host with its state, its load and its own audit. */
#pragma once

#include "collector/query/answer.h"

struct host_report {
	const struct host *host;
	double load, coverage, agent_cpu; /* NaN where unknown */
	double lost_share; /* of its samples' weight, lost or dropped; NaN if it sampled none */
	uint64_t agent_rss_bytes; /* 0 where unknown */
	TallyAuditResult *audit;  /* NULL if it neither sent nor owes data in the range */
};

typedef struct Hosts {
	Answer answer;
	GArray *reports; /* struct host_report, up to the limit */
	size_t count;	 /* how many there would be with no limit */
	size_t n_in_state[HOST_STATES];

	/* The hosts of imports are listed beside the agents', but are no part of `answer`. */
	Selection import_selection;
	Answer imports;
} Hosts;

bool hosts_query(Hosts *result, Selection *selection, size_t limit, bool with_retired,
		 GError **error);
void hosts_clear(Hosts *result);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Hosts, hosts_clear)

/* Cheaper than hosts_query(), since it reads no facts. Adds the silent hosts' names, in order. */
bool hosts_count_states(Selection *selection, size_t n_in_state[HOST_STATES], GPtrArray *silent,
			GError **error);

/*
 * Retires a host. `id` is an agent's id, or a host name that only one agent has. Gives the id and
 * the name of the host, which the caller frees.
 */
bool hosts_retire(Selection *selection, const char *id, char **agent, char **name, GError **error);
