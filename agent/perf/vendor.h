/*
 * CPU vendors' own event names, from libpfm4. The library is started at the first call, since its
 * tables cost memory that most agents never need. Any thread.
 */
#pragma once

#include "agent/perf/event.h"

/* What a name's own modifiers ask to count, as in "INST_RETIRED:ANY_P:u=0:k=1:mh". */
struct vendor_modes {
	bool has_privileges; /* it has u, k or h. If not, the next three are false */
	bool user, kernel, hypervisor;
	bool host, guest; /* both false unless it has mh or mg */
};

/* `name` is like "skl::INST_RETIRED:ANY_P". TALLY_ERROR_NOT_FOUND if there is no such event. */
bool vendor_encode(const char *name, struct encoding *encoding, struct vendor_modes *modes,
		   GError **error);

/* Calls `visit` for each event and unit mask of this host's PMUs, or of the one named `pmu`. It
 * may call vendor_encode(). */
typedef void (*vendor_visit)(void *context, const char *name, const char *description);
void vendor_each(const char *pmu, vendor_visit visit, void *context);
