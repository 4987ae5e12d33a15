/* What only the static agent of `make dist` links. .scripts/dist.mk binds calls to its function. */
#include <nss.h>
#include <stdio.h>
#include <stdlib.h>

void static_left_out(void);

void static_left_out(void)
{
	fputs("tally-agent: a library asked for a feature that the static agent is built without\n"
	      "  this is a bug: please report it\n",
	      stderr);
	abort();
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
