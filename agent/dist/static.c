/* What only the static agent of `make dist` links. .scripts/dist.mk binds calls to the stub. */
#include <nss.h>
#include <stdio.h>
#include <stdlib.h>

#include "agent/perf/libpfm.h"

#define BIND(name) library->name = pfm_##name;

void static_left_out(void);

void static_left_out(void)
{
	fputs("tally-agent: a library asked for a feature that the static agent is built without\n"
	      "  this is a bug: please report it\n",
	      stderr);
	abort();
}

/* Takes the place of agent/perf/libpfm.c, since this program has the library in it. */
bool libpfm_load(struct libpfm *library, GError **error)
{
	LIBPFM_FUNCTIONS(BIND)
	return true;
}

/*
 * The host's nsswitch.conf may name modules, such as sss or resolve. They are built for the host's
 * glibc, and would crash in this one. The two sources named here are part of the program.
 */
__attribute__((constructor)) static void use_built_in_name_sources(void)
{
	__nss_configure_lookup("hosts", "files dns");
	__nss_configure_lookup("services", "files");
	__nss_configure_lookup("passwd", "files");
	__nss_configure_lookup("group", "files");
}
