/* The selected sources grouped into hosts, each with its state and its coverage. */
#pragma once

#include "collector/query/coverage.h"
#include "collector/query/source_list.h"
#include "tally/audit/audit.h"

/* One agent under one name. */
struct host {
	const struct source_info *latest; /* of those selected */
	const char *display_name; /* its name, with the start of its id if it has a namesake */
	bool namesake;
	enum host_state state;
	struct coverage coverage;
	int64_t received_unix_ns;
	/* For how much of the range it ran with a wrong clock, and how far ahead that clock was. */
	int64_t misfiled_ns, skew_ns;
	/* When all captures are selected, the one that describes the host. Otherwise NULL. */
	const char *capture;
	struct source_info *const *sources;
	size_t n_sources;
};

typedef struct HostList {
	GArray *items; /* struct host, in order of name, then id */
	GStringChunk *text;
} HostList;

/* `sources` must outlive the result. */
HostList *host_list_new(const SourceList *sources, GError **error);
void host_list_free(HostList *hosts);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HostList, host_list_free)

static inline const struct host *host_list_at(const HostList *hosts, size_t index)
{
	return &g_array_index(hosts->items, struct host, index);
}

/* Whether the source is selected, and of the capture that describes the host. */
bool host_includes(const struct host *host, const struct source_info *source);
/* Adds its facts and its coverage. False if the host neither sent nor owes data in the range. */
bool host_add_to_audit(const struct host *host, TallyAudit *audit);
const char *host_state_name(enum host_state state);
